import type { Occupant } from '../devices/footprint.ts';
import type { PodIndex, PodRecord } from './pod-record.ts';

const NONE: readonly Occupant[] = Object.freeze([]);

const isOccupant = (pod: PodRecord | undefined): pod is PodRecord & Occupant =>
  pod?.node !== undefined && pod.footprint !== undefined;

const hasAntiAffinity = ({ footprint }: Occupant): boolean =>
  (footprint.antiAffinity ?? footprint.unreadAntiAffinity) !== undefined;

/** Every pod that takes room on a node. A node can get its devices later, so the pods of all nodes are kept. */
export class Occupants implements PodIndex {
  /** Those with required anti-affinity, whether or not it was read. */
  readonly withAntiAffinity = new Set<Occupant>();
  /**
   * Hears of a node whenever a pod leaves it, or a pod's footprint there changes. Listeners run in the middle of an
   * update to the view, so they must not throw.
   */
  readonly listeners = new Set<(node: string) => void>();
  readonly #byNode = new Map<string, Occupant[]>();
  /** The arrays that a caller may hold. */
  readonly #given = new WeakSet<readonly Occupant[]>();

  /** It returns the same array until a pod comes, goes or changes its footprint, so callers can cache by it. */
  on(node: string): readonly Occupant[] {
    const pods = this.#byNode.get(node) ?? NONE;
    this.#given.add(pods);
    return pods;
  }

  replace(oldRecord: PodRecord | undefined, nextRecord: PodRecord | undefined): void {
    const [old, next] = [oldRecord, nextRecord].map((pod) => (isOccupant(pod) ? pod : undefined));
    if (old) this.withAntiAffinity.delete(old);
    if (next && hasAntiAffinity(next)) this.withAntiAffinity.add(next);

    if (old && old.node === next?.node && old.footprint === next.footprint) {
      // No reader can tell the two apart, and the old record must be freed.
      const pods = this.#byNode.get(old.node) ?? [];
      pods[pods.indexOf(old)] = next;
      return;
    }
    if (old) this.#change(old.node, (pods) => pods.splice(pods.indexOf(old), 1));
    if (next) this.#change(next.node, (pods) => pods.push(next));
    if (old) for (const listener of this.listeners) listener(old.node);
  }

  /** Edits a node's array, or a copy of it if a caller may hold it. */
  #change(node: string, edit: (pods: Occupant[]) => void): void {
    const current = this.#byNode.get(node) ?? [];
    const pods = this.#given.has(current) ? [...current] : current;
    edit(pods);
    if (pods.length > 0) this.#byNode.set(node, pods);
    else this.#byNode.delete(node);
  }
}
