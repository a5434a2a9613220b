import { isIPv6, SocketAddress } from 'node:net';
import { secondsOf } from '../api/calendar.ts';
import { Index } from '../api/collections.ts';
import { hasFinished, type Pod } from '../api/pod.ts';
import type { NamespacedName } from '../api/resource.ts';

/** The one spelling of an IP address. A socket that listens on both families shows IPv4 callers as `::ffff:a.b.c.d`. */
export function canonicalAddress(text: string): string {
  if (isIPv6(text))
    return new SocketAddress({ address: text, family: 'ipv6' }).address.replace(/^::ffff:(?=.*\.)/, '');
  // Kubernetes accepts leading zeros, and reads them as decimal.
  return text.replace(/\b0+(?=\d)/g, '');
}

/** A cluster can have 150,000 of these, so they hold no arrays. */
export interface PodNetwork {
  /** It is `undefined` on the host's network, where an address is the node's, and says nothing of who calls. */
  serviceAccount?: string;
  /** A pod has at most one address of each family, and none before it starts or once it has finished. */
  address?: string;
  secondAddress?: string;
  /** When its network was set up, in seconds since the epoch. */
  since: number;
}

export type AddressedPod = NamespacedName & PodNetwork;

export function networkOf(parsed: Pod): PodNetwork {
  const { metadata, spec, status } = parsed;
  if (!status?.podIPs || hasFinished(parsed)) return { since: 0 };
  const [address, secondAddress] = status.podIPs.map(({ ip }) => canonicalAddress(ip));
  const networkReady = status.conditions?.find(
    (one) => one.type === 'PodReadyToStartContainers' && one.status === 'True',
  );
  return {
    serviceAccount: spec.hostNetwork ? undefined : (spec.serviceAccountName ?? 'default'),
    address,
    secondAddress,
    since: secondsOf(networkReady?.lastTransitionTime ?? metadata.creationTimestamp ?? '') || 0,
  };
}

/** Finds the pod that has an IP address. */
export class PodAddresses {
  readonly #byAddress = new Index<AddressedPod>();

  /**
   * The pods that an address may belong to. A pod's status can outlast its network, as on a node that is down, so
   * of several that show one address, this gives the last to get it. There is more than one only in a tie.
   */
  at(address: string): AddressedPod[] {
    const pods = this.#byAddress.get(canonicalAddress(address));
    const latest = pods.reduce((time, { since }) => Math.max(time, since), 0);
    return pods.filter(({ since }) => since === latest);
  }

  replace(old: AddressedPod | undefined, next: AddressedPod | undefined): void {
    if (old) this.#index(old, 'delete');
    if (next) this.#index(next, 'add');
  }

  #index(pod: AddressedPod, change: 'add' | 'delete'): void {
    for (const address of [pod.address, pod.secondAddress])
      if (address !== undefined) this.#byAddress[change](address, pod);
  }
}
