import { gatesBeforeBerths } from '../api/pod.ts';
import { DRA_CLAIM, nameKey, POD, type NamespacedName } from '../api/resource.ts';
import type { Account } from '../quota/account.ts';
import { leastCharges } from '../quota/fitting.ts';
import type { PodDemand } from '../quota/pod-demand.ts';
import type { Charge } from '../quota/price.ts';
import { isQueued, type QueuedPod } from '../quota/usage-entry.ts';
import type { PricingContexts } from './pricing-contexts.ts';
import type { QuotaClaimIndex } from './quota-claims.ts';
import type { UsageIndex } from './usage.ts';

/** Whether a pod was admitted under `Deny`, and waits for nothing but Berth: for a node, or for what is lent. */
export const waitsUnderDeny = ({ queued, withTerms }: PodDemand): boolean =>
  queued !== undefined &&
  withTerms?.terms.whenExhausted === 'Deny' &&
  gatesBeforeBerths(queued.gates).length === 0;

/**
 * What the pods that wait under `Deny` will be charged, so that later creates are refused as if those ran. No limit
 * rests on it. A pod is priced when the sums are next read, so a create does not pay for the length of the queue.
 */
export class WaitingUnderDeny {
  // These two are by the pod's namespace and name.
  readonly #unpriced = new Map<string, QueuedPod>();
  readonly #charges = new Map<string, Charge[]>();
  readonly #byAccount = new Map<string, bigint>();

  constructor(
    private readonly usage: UsageIndex,
    private readonly contexts: PricingContexts,
    private readonly quotaClaims: QuotaClaimIndex,
  ) {
    usage.entryListeners.add(({ kind, namespace, name, demand }) => {
      // A pod's DRA claims count with it, and so does a reservation that names it.
      const target = kind === POD ? { kind, name } : demand.countsWith;
      if (target?.kind === POD) this.#noteChange({ namespace, name: target.name });
    });
  }

  get isEmpty(): boolean {
    return this.#unpriced.size + this.#charges.size === 0;
  }

  amountIn(account: Account): bigint {
    for (const [key, pod] of this.#unpriced) {
      const charges = this.#chargesOf(pod);
      this.#charges.set(key, charges);
      this.#add(charges, 1n);
      this.#unpriced.delete(key);
    }
    return this.#byAccount.get(account.key) ?? 0n;
  }

  /** The name of the pod of a namespace that counts the most in an account, as of the last `amountIn`. */
  largestIn({ key }: Account, namespace: string): string | undefined {
    const prefix = nameKey({ namespace, name: '' });
    let largest: { name: string; amount: bigint } | undefined;
    for (const [pod, charges] of this.#charges) {
      const amount = pod.startsWith(prefix)
        ? charges.find(({ account }) => account.key === key)?.amount
        : undefined;
      if (amount && amount > (largest?.amount ?? 0n)) largest = { name: pod.slice(prefix.length), amount };
    }
    return largest?.name;
  }

  #noteChange(named: NamespacedName): void {
    const [key, pod] = [nameKey(named), this.usage.pod(named)];
    this.#add(this.#charges.get(key) ?? [], -1n);
    this.#charges.delete(key);
    if (isQueued(pod) && waitsUnderDeny(pod.demand)) this.#unpriced.set(key, pod);
    else this.#unpriced.delete(key);
  }

  #add(charges: readonly Charge[], sign: bigint): void {
    for (const { account, amount } of charges) {
      const sum = (this.#byAccount.get(account.key) ?? 0n) + sign * amount;
      if (sum === 0n) this.#byAccount.delete(account.key);
      else this.#byAccount.set(account.key, sum);
    }
  }

  #chargesOf(pod: QueuedPod): Charge[] {
    const context = this.contexts.of(pod.namespace);
    const isPrepaid =
      pod.demand.countsWith ?? this.quotaClaims.byTarget(pod).some(({ handWritten }) => handWritten);
    if (!context || isPrepaid) return [];
    const draClaims = this.usage.draClaimsOf(pod).filter(({ demand }) => demand.deferred);
    return leastCharges(
      [
        { kind: POD, demand: pod.demand.queued.released, steerable: true },
        ...draClaims.map(({ demand }) => ({ kind: DRA_CLAIM, demand, steerable: false })),
      ],
      context,
    );
  }
}
