import { smaller } from '../api/quantity.ts';
import { DRA_CLAIM, POD } from '../api/resource.ts';
import type { NodeSelectorTerm } from '../api/selector.ts';
import { compareText } from '../api/text.ts';
import { describeAccount, type Account } from '../quota/account.ts';
import {
  enforcingProfiles,
  fit,
  isEnforced,
  type FitCandidate,
  type FitResult,
  type RoomByAccount,
} from '../quota/fitting.ts';
import { describeFailure, totalsByAccount, type PricingContext } from '../quota/price.ts';
import type { QuotaReader } from '../quota/quota-reader.ts';
import { describeShortage } from '../quota/shortage.ts';
import { chargeKeyOf, TallyWithHolds, type ChargeKey } from '../quota/tally.ts';
import type { UsageEntry } from '../quota/usage-entry.ts';

/** Release the pod, with its deferred DRA claims and these node terms; or say why it waits. `topic` changes when the cause does. */
export type Decision =
  { draClaims: UsageEntry[]; terms?: NodeSelectorTerm[] } | { topic: string; message: string } | undefined;

/** By priority, then by age. Creation times are whole seconds, so versions order the pods within one. */
export const queueOrder = (a: UsageEntry, b: UsageEntry): number =>
  (b.demand.queued?.priority ?? 0) - (a.demand.queued?.priority ?? 0) ||
  compareText(a.demand.queued?.created ?? '', b.demand.queued?.created ?? '') ||
  a.version - b.version;

/** What must fit together for a gated pod to run. */
export const candidatesOf = (pod: UsageEntry, draClaims: readonly UsageEntry[]): FitCandidate[] => [
  { kind: POD, demand: { pod: pod.demand.pod }, steerable: true },
  ...draClaims.map(({ demand }) => ({ kind: DRA_CLAIM, demand, steerable: false })),
];

const enforcedLack = ({ lacking }: FitResult) => lacking.filter(({ enforced }) => enforced);

/** What the queue reads of the cluster. */
export interface QueueSnapshot extends QuotaReader {
  draClaimsOf(pod: UsageEntry): UsageEntry[];
  isSynced(type: string): boolean;
  /** The most that an object may cost in an account, beside live objects and holds. */
  room(account: Account, chargeKey: ChargeKey): bigint;
}

/** One pass over the queue, in order. Room that a waiting pod lacks is kept from the pods behind it. */
export class QueuePass {
  /** The accounts whose room is kept for a pod that waits. */
  readonly #kept = new Set<string>();

  constructor(private readonly snapshot: QueueSnapshot) {}

  /** Gives nothing for a pod that cannot be judged yet. */
  decide(pod: UsageEntry, context: PricingContext): Decision {
    const { snapshot } = this;
    const { otherGates = [], templates = 0 } = pod.demand.queued ?? {};
    const made = snapshot.draClaimsOf(pod);
    const draClaims = made.filter((claim) => claim.demand.deferred);
    const awaitsClaims =
      made.length < templates &&
      enforcingProfiles(context).some(({ profile }) => profile.spec.deviceClasses?.length);
    const candidates = candidatesOf(pod, draClaims);

    const ever = fit(candidates, context, (account) => snapshot.limit(account).amount);
    const failure = ever.failures.find(isEnforced);
    const charges = [...totalsByAccount(ever.lineItems.filter(isEnforced)).values()];
    if (failure) return { topic: 'failure', message: describeFailure(failure) };
    if (charges.length === 0 && !awaitsClaims) return { draClaims };
    // Berth's gate goes last. Lifted earlier, it would promise room that the pod does not hold.
    if (otherGates.length > 0)
      return {
        topic: 'gates',
        message: `waiting for other scheduling gates first: ${otherGates.join(', ')}`,
      };
    if (awaitsClaims || charges.some(({ account }) => !snapshot.isSynced(account.type))) return undefined;
    const [never] = enforcedLack(ever);
    if (never) {
      const shortage = describeShortage(snapshot, { account: never.account, requested: never.amount });
      return { topic: 'limit', message: `needs more than its limit, and holds up no other pod: ${shortage}` };
    }

    const chargeKey = chargeKeyOf(pod, undefined, context.installation);
    // What is prepaid for a pod takes nothing from one ahead of it, which may be waiting for this pod to finish.
    const prepaid: RoomByAccount = (account) => {
      const live = new TallyWithHolds(snapshot.tally(account));
      return live.room(chargeKey, live.total);
    };
    const room: RoomByAccount = (account) =>
      this.#kept.has(account.key)
        ? smaller(prepaid(account), snapshot.room(account, chargeKey))
        : snapshot.room(account, chargeKey);
    const now = fit(candidates, context, room);
    const lacking = enforcedLack(now);
    const [first] = lacking;
    const terms = now.demands[0]?.pod?.terms;
    if (!first) return { draClaims, terms: terms === pod.demand.pod?.terms ? undefined : terms };

    const behind =
      this.#kept.has(first.account.key) && first.amount <= snapshot.room(first.account, chargeKey);
    for (const { account } of lacking) this.#kept.add(account.key);
    return behind
      ? {
          topic: 'behind',
          message: `waiting behind an earlier or higher-priority pod for ${describeAccount(first.account)}`,
        }
      : {
          topic: first.account.key,
          message: `waiting for room: ${describeShortage(snapshot, { account: first.account, requested: first.amount })}`,
        };
  }
}
