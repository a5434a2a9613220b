import { getOrCreate, groupBy } from '../api/collections.ts';
import type { KeptRoom } from '../api/kept-room.ts';
import { gatesBeforeBerths } from '../api/pod.ts';
import { larger, parseAmount, smaller } from '../api/quantity.ts';
import { DRA_CLAIM, nameKey, POD, type NamespacedName } from '../api/resource.ts';
import type { GroupRef } from '../api/terms.ts';
import type { Clock } from '../kube/clock.ts';
import { groupRefOf } from '../queue/groups.ts';
import { bucketName, type Account } from '../quota/account.ts';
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

/** What one waiting group keeps in one account. */
export interface KeptForGroup {
  namespace: string;
  group: GroupRef;
  amount: bigint;
}

/**
 * What the pods and groups that wait under `Deny` will be charged, so that later creates are refused as if those ran. No
 * limit rests on it. A pod is priced when the sums are next read, so a create does not pay for the length of the queue.
 * Only a plan can tell whether a group could start, so for groups it goes by what the leader last published.
 */
export class WaitingUnderDeny {
  /** By the pod's namespace and name. */
  readonly #unpriced = new Map<string, QueuedPod>();
  /** By namespace, and then by the pod's name. */
  readonly #charges = new Map<string, Map<string, Charge[]>>();
  readonly #byAccount = new Map<string, bigint>();
  /** By the name of the bucket, in the order of the queue. */
  #groups = new Map<string, { kept: KeptRoom; amount: bigint }[]>();
  #groupsLapseAt = 0;

  constructor(
    private readonly usage: UsageIndex,
    private readonly contexts: PricingContexts,
    private readonly quotaClaims: QuotaClaimIndex,
    private readonly clock: Clock,
  ) {
    usage.entryListeners.add(({ kind, namespace, name, demand }) => {
      // A pod's DRA claims count with it, and so does a reservation that names it.
      const target = kind === POD ? { kind, name } : demand.countsWith;
      if (target?.kind === POD) this.#noteChange({ namespace, name: target.name });
    });
  }

  get isEmpty(): boolean {
    return this.#unpriced.size + this.#charges.size === 0 && !this.#hasGroups;
  }

  get #hasGroups(): boolean {
    return this.#groups.size > 0 && this.clock.monotonic() < this.#groupsLapseAt;
  }

  /** Replaces what is kept for groups. Unless a leader renews it, it lapses after `validFor` milliseconds. */
  keepForGroups(published: readonly KeptRoom[], validFor: number): void {
    const amounts = published.flatMap((kept) =>
      Object.entries(kept.amounts).map(([bucket, amount]) => ({ bucket, kept, amount: parseAmount(amount) })),
    );
    this.#groups = groupBy(amounts, ({ bucket }) => bucket);
    this.#groupsLapseAt = this.clock.monotonic() + validFor;
  }

  /**
   * The groups that still wait for room in an account, and that a new pod would queue behind. `priority` is that of its
   * PriorityClass. `berth.dev/priority` passes no group, not even its own team's: that group would keep its place while it
   * was starved, and hold up the other teams behind it.
   */
  groupsAheadIn(account: Account, priority: number): KeptForGroup[] {
    const listed = this.#hasGroups ? this.#groups.get(bucketName(account)) : undefined;
    return (listed ?? []).flatMap(({ kept, amount }) => {
      const group = kept.priority >= priority ? this.#stillWaiting(kept) : undefined;
      return group ? [{ namespace: kept.namespace, group, amount }] : [];
    });
  }

  /** All that a new pod of this priority must leave of an account. `free` is the most: nothing else can be kept. */
  keptIn(account: Account, priority: number, free: bigint): bigint {
    const groups = this.groupsAheadIn(account, priority);
    const wanted = groups.reduce((sum, { amount }) => sum + amount, this.amountIn(account));
    return smaller(wanted, larger(0n, free));
  }

  /** For the pods alone. */
  amountIn(account: Account): bigint {
    for (const [key, pod] of this.#unpriced) {
      const charges = this.#chargesOf(pod);
      getOrCreate(this.#charges, pod.namespace, () => new Map<string, Charge[]>()).set(pod.name, charges);
      this.#add(charges, 1n);
      this.#unpriced.delete(key);
    }
    return this.#byAccount.get(account.key) ?? 0n;
  }

  /** The name of the pod of a namespace that counts the most in an account, as of the last `amountIn`. */
  largestIn({ key }: Account, namespace: string): string | undefined {
    let largest: { name: string; amount: bigint } | undefined;
    for (const [name, charges] of this.#charges.get(namespace) ?? []) {
      const amount = charges.find(({ account }) => account.key === key)?.amount;
      if (amount && amount > (largest?.amount ?? 0n)) largest = { name, amount };
    }
    return largest?.name;
  }

  /** The view is newer than what was published. Once a group has a granted claim, that holds its room. */
  #stillWaiting({ namespace, pod: name, uid }: KeptRoom): GroupRef | undefined {
    const pod = this.usage.pod({ namespace, name });
    const group = isQueued(pod) && pod.uid === uid ? groupRefOf(pod) : undefined;
    const claims = group ? this.quotaClaims.byTarget({ ...group, namespace }) : [];
    return claims.some(({ ofGroup, granted }) => ofGroup && granted) ? undefined : group;
  }

  #noteChange(named: NamespacedName): void {
    const [key, pod] = [nameKey(named), this.usage.pod(named)];
    const inNamespace = this.#charges.get(named.namespace);
    this.#add(inNamespace?.get(named.name) ?? [], -1n);
    if (inNamespace?.delete(named.name) && inNamespace.size === 0) this.#charges.delete(named.namespace);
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
