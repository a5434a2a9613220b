import { isIPv6, SocketAddress } from 'node:net';
import { z } from 'zod';
import { getOrCreate, Index, Interner } from '../api/collections.ts';
import type { JsonObject, ObjectIdentity } from '../api/object.ts';
import type { NamespacedName } from '../api/resource.ts';
import type { Indexer } from './indexer.ts';

/** The one spelling of an IP address. A socket that listens on both families shows IPv4 callers as `::ffff:a.b.c.d`. */
export function canonicalAddress(text: string): string {
  if (isIPv6(text))
    return new SocketAddress({ address: text, family: 'ipv6' }).address.replace(/^::ffff:(?=.*\.)/, '');
  // Kubernetes accepts leading zeros, and reads them as decimal.
  return text.replace(/\b0+(?=\d)/g, '');
}

const networkFields = z.object({
  metadata: z.object({ creationTimestamp: z.string().nullish() }),
  spec: z.object({ hostNetwork: z.boolean().optional(), serviceAccountName: z.string().optional() }),
  status: z.object({
    phase: z.string().optional(),
    podIPs: z.array(z.object({ ip: z.string() })),
    conditions: z
      .array(z.object({ type: z.string(), status: z.string(), lastTransitionTime: z.string().nullish() }))
      .optional(),
  }),
});

/** A cluster can have 150,000 of these, so they hold no arrays, and share their strings. */
export interface AddressedPod extends NamespacedName {
  /** It is `undefined` on the host's network, where an address is the node's, and says nothing of who calls. */
  serviceAccount?: string;
  /** A pod has at most one address of each family, and none before it starts or once it has finished. */
  address?: string;
  secondAddress?: string;
  /** When its network was set up, in seconds since the epoch. */
  since: number;
}

const FIELDS = ['serviceAccount', 'address', 'secondAddress', 'since'] as const;

/** Finds the pod that has an IP address. */
export class PodAddresses implements Indexer<AddressedPod> {
  readonly #byAddress = new Index<AddressedPod>();
  readonly #byNamespace = new Map<string, Map<string, AddressedPod>>();
  readonly #strings = new Interner<string>();

  /**
   * The pods that an address may belong to. A pod's status can outlast its network, as on a node that is down, so
   * of several that show one address, this gives the last to get it. There is more than one only in a tie.
   */
  at(address: string): AddressedPod[] {
    const pods = this.#byAddress.get(canonicalAddress(address));
    const latest = pods.reduce((time, { since }) => Math.max(time, since), 0);
    return pods.filter(({ since }) => since === latest);
  }

  /** It never throws, since a pod that one indexer cannot read is left out of usage too. */
  read(object: JsonObject, { namespace, name }: ObjectIdentity): AddressedPod {
    const { metadata, spec, status } = networkFields.safeParse(object).data ?? {};
    if (!status || status.phase === 'Succeeded' || status.phase === 'Failed')
      return { namespace, name, since: 0 };
    const [address, secondAddress] = status.podIPs.map(({ ip }) => canonicalAddress(ip));
    const networkReady = status.conditions?.find(
      (one) => one.type === 'PodReadyToStartContainers' && one.status === 'True',
    );
    const pod = {
      namespace: this.#strings.share(namespace),
      name,
      serviceAccount: spec?.hostNetwork
        ? undefined
        : this.#strings.share(spec?.serviceAccountName ?? 'default'),
      address,
      secondAddress,
      since: Date.parse(networkReady?.lastTransitionTime ?? metadata?.creationTimestamp ?? '') / 1000 || 0,
    };
    // A second list then needs no second copy of the index.
    const known = this.#byNamespace.get(namespace)?.get(name);
    return known && FIELDS.every((field) => known[field] === pod[field]) ? known : pod;
  }

  store(pod: AddressedPod): void {
    if (this.#byNamespace.get(pod.namespace)?.get(pod.name) === pod) return;
    this.remove(pod);
    if (pod.address === undefined) return;
    getOrCreate(this.#byNamespace, pod.namespace, () => new Map()).set(pod.name, pod);
    this.#index(pod, 'add');
  }

  remove({ namespace, name }: NamespacedName): void {
    const pods = this.#byNamespace.get(namespace);
    const pod = pods?.get(name);
    if (!pods || !pod) return;
    pods.delete(name);
    if (pods.size === 0) this.#byNamespace.delete(namespace);
    this.#index(pod, 'delete');
  }

  listKeys(): NamespacedName[] {
    return [...this.#byNamespace.values()].flatMap((pods) => [...pods.values()]);
  }

  #index(pod: AddressedPod, change: 'add' | 'delete'): void {
    for (const address of [pod.address, pod.secondAddress])
      if (address !== undefined) this.#byAddress[change](address, pod);
  }
}
