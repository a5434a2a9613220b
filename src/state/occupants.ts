import { getOrCreate, Index } from '../api/collections.ts';
import type { JsonObject, ObjectIdentity } from '../api/object.ts';
import { hasFinished, pod } from '../api/pod.ts';
import type { NamespacedName } from '../api/resource.ts';
import { footprintOf, type Occupant } from '../devices/footprint.ts';
import { podRequests } from '../quota/pod-requests.ts';
import type { Indexer } from './indexer.ts';

type PodRecord = Occupant | NamespacedName;

/** Every pod that takes room on a node. A node can get its devices later, so the pods of all nodes are kept. */
export class Occupants implements Indexer<PodRecord> {
  /** Those with required anti-affinity, whether or not it was read. */
  readonly withAntiAffinity = new Set<Occupant>();
  /** Hears of a node whenever a pod leaves it, or changes. */
  readonly listeners = new Set<(node: string) => void>();
  readonly #byNode = new Index<Occupant>();
  readonly #lists = new Map<string, readonly Occupant[]>();
  readonly #byNamespace = new Map<string, Map<string, Occupant>>();

  /** It returns the same array until the node's pods change, so callers can cache by it. */
  on(node: string): readonly Occupant[] {
    return getOrCreate(this.#lists, node, () => this.#byNode.get(node));
  }

  read(object: JsonObject, { namespace, name }: ObjectIdentity): PodRecord {
    const parsed = pod.parse(object);
    const node = parsed.spec.nodeName;
    return node && !hasFinished(parsed)
      ? { namespace, name, node, footprint: footprintOf(parsed, podRequests(parsed)) }
      : { namespace, name };
  }

  store(record: PodRecord): void {
    this.remove(record);
    if (!('node' in record)) return;
    getOrCreate(this.#byNamespace, record.namespace, () => new Map()).set(record.name, record);
    this.#index(record, 'add');
  }

  remove({ namespace, name }: NamespacedName): void {
    const pods = this.#byNamespace.get(namespace);
    const old = pods?.get(name);
    if (!pods || !old) return;
    pods.delete(name);
    if (pods.size === 0) this.#byNamespace.delete(namespace);
    this.#index(old, 'delete');
    for (const listener of this.listeners) listener(old.node);
  }

  listKeys(): NamespacedName[] {
    return [...this.#byNamespace.values()].flatMap((pods) => [...pods.values()]);
  }

  #index(occupant: Occupant, change: 'add' | 'delete'): void {
    const { node, footprint } = occupant;
    this.#byNode[change](node, occupant);
    this.#lists.delete(node);
    if (footprint.antiAffinity ?? footprint.unreadAntiAffinity) this.withAntiAffinity[change](occupant);
  }
}
