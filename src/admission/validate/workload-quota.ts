import { LABELS } from '../../api/keys.ts';
import { larger, smaller, sumAmounts, type Amounts } from '../../api/quantity.ts';
import { objectKey } from '../../api/resource.ts';
import { LABELLED_GROUP } from '../../api/terms.ts';
import { totalCount, type WorkloadKind } from '../../api/workload-kinds.ts';
import { holdsLoans, sharesOf, type Account } from '../../quota/account.ts';
import { fit, type RoomByAccount } from '../../quota/fitting.ts';
import { totalsByAccount } from '../../quota/price.ts';
import { describeShortage } from '../../quota/shortage.ts';
import { minSizeOf } from '../../quota/workload.ts';
import { typeNotSynced } from '../../state/not-synced.ts';
import { priorityTermOf } from '../../terms/priority.ts';
import type { AdmissionRequest } from '../request.ts';
import { needsSurgePod } from './rollout.ts';
import { podSetsOf, type PricedPodSet } from './workload-pods.ts';

const CONSEQUENCES = {
  Deny: 'will be refused until there is room',
  Queue: 'will wait in the queue',
  Warn: 'would be refused, but whenExhausted is Warn',
  Group: 'will wait in the queue until there is room for them all',
};

const REMEDIES = {
  pastLimit: '; that is more than the limit, so ask for less or raise the grant',
  inPart: `; to start all its pods or none, give them the label ${LABELS.together}: "true"`,
  inPartAndPastLimit: `; to start all its pods or none, ask for less or raise the grant, and give them the label ${LABELS.together}: "true"`,
};

/** Has the first pod of each set pay for the DRA claims that they all share. */
const withSharedClaims = (podSets: readonly PricedPodSet[]): PricedPodSet[] =>
  podSets.flatMap((podSet) => {
    const { candidates, shared, count } = podSet;
    if (shared.length === 0 || count === 0) return podSet;
    return [
      { ...podSet, candidates: [...candidates, ...shared], shared: [], count: 1 },
      { ...podSet, shared: [], count: count - 1 },
    ];
  });

/** The most that these pods can cost, by account key. */
export function worstCost({ view, context }: AdmissionRequest, podSets: readonly PricedPodSet[]): Amounts {
  return sumAmounts(
    withSharedClaims(podSets).map(({ candidates, count }) => {
      const charges = totalsByAccount(
        fit(candidates, context, (account) => view.quota.limit(account).amount).lineItems,
      );
      return new Map([...charges].map(([key, { amount }]) => [key, amount * BigInt(count)]));
    }),
  );
}

/**
 * Whether the queue may evict loans for a preemptible pod or group that lacks room in `account`. It does for one that has a
 * priority, or stays within the share of its team or of a level above. `asked` is what that costs, by account key.
 */
function mayGetRoomByEviction(
  { view: { quota } }: AdmissionRequest,
  { preemptible, facts }: PricedPodSet,
  { account, paid, asked }: { account: Account; paid: readonly Account[]; asked: Amounts },
): boolean {
  const fitsIn = (one: Account, amount = 0n) => amount <= quota.limit(one).amount;
  const loans = account.shared ? quota.lent(account) : (quota.tally(account)?.total ?? 0n);
  if (!preemptible || !holdsLoans(account) || loans === 0n || !fitsIn(account, asked.get(account.key)))
    return false;
  if (priorityTermOf(facts.meta, facts.policy?.spec) !== undefined) return true;
  return (
    account.caps !== 'team' &&
    paid.some((pool) =>
      sharesOf(pool).some((share) =>
        fitsIn(share, (quota.useOf(share)?.total ?? 0n) + (asked.get(pool.key) ?? 0n)),
      ),
    )
  );
}

/** Fits pods in order, and describes the first shortage. `returned` is room that counts as free. */
function firstShortage(request: AdmissionRequest, given: readonly PricedPodSet[], returned: Amounts | 'all') {
  const { view, context } = request;
  const podSets = withSharedClaims(given);
  const taken = new Map<string, bigint>();
  // A firm pod takes back what was lent.
  const isFirm = podSets.every(({ preemptible }) => !preemptible);
  const usedIn = (account: Account) =>
    (view.quota.tally(account)?.total ?? 0n) - (isFirm ? view.quota.lent(account) : 0n);
  const room: RoomByAccount = (account) => {
    const used = usedIn(account);
    const prepaid = view.quota.tally(account)?.sums(objectKey(request.ref)) ?? { held: 0n, prepaid: 0n };
    const free = view.quota.limit(account).amount - used + larger(0n, prepaid.prepaid - prepaid.held);
    const freed = returned === 'all' ? used : smaller(used, returned.get(account.key) ?? 0n);
    return free + freed - (taken.get(account.key) ?? 0n);
  };
  let fitting = 0;
  for (const [i, podSet] of podSets.entries()) {
    for (let done = 0; done < podSet.count;) {
      const {
        lineItems,
        lacking: [short],
      } = fit(podSet.candidates, context, room);
      if (short && (typeNotSynced(view, short.account.type) ?? request.hasUnevaluatedSelectors))
        return undefined;
      if (short) {
        const { account, amount } = short;
        const later = worstCost(request, podSets.slice(i + 1)).get(account.key) ?? 0n;
        const requested = (taken.get(account.key) ?? 0n) + amount * BigInt(podSet.count - done) + later;
        const policy = lineItems.find(({ charges }) =>
          charges.some((charge) => charge.account.key === account.key),
        )?.policy;
        const consequence =
          (short.enforced ? podSet.consequence : undefined) ?? policy?.whenExhausted ?? 'Deny';
        const asked =
          consequence === 'Group'
            ? worstCost(request, podSets)
            : sumAmounts([taken, worstCost(request, [{ ...podSet, count: 1 }])]);
        const paid = lineItems.flatMap(({ charges }) => charges.map((charge) => charge.account));
        return {
          fitting,
          consequence,
          account,
          mayGetRoomByEviction: mayGetRoomByEviction(request, podSet, { account, paid, asked }),
          shortage: describeShortage(view.quota, { account, requested, used: usedIn(account) }),
        };
      }
      // Room only shrinks, so the pods that follow are steered as this one is for as long as they fit that way.
      const charges = [...totalsByAccount(lineItems).values()];
      const alike = charges.reduce(
        (most, { account, amount }) => smaller(most, room(account) / amount),
        BigInt(podSet.count - done),
      );
      for (const { account, amount } of charges)
        taken.set(account.key, (taken.get(account.key) ?? 0n) + amount * alike);
      done += Number(alike);
      fitting += Number(alike);
    }
  }
  return undefined;
}

type Short = NonNullable<ReturnType<typeof firstShortage>>;

const causeOf = (short: Short) =>
  `${short.mayGetRoomByEviction ? ', though Berth may make room by evicting preemptible pods' : ''}: ${short.shortage}`;

/** Under a limit of 0, neither a smaller request nor a group would help. */
const remedyFor = ({ view }: AdmissionRequest, { account }: Short, remedy: keyof typeof REMEDIES) =>
  view.quota.limit(account).amount === 0n ? `; ask for a grant of ${account.type}` : REMEDIES[remedy];

function headline({ kind }: WorkloadKind, name: string, lacking: number, count: number): string {
  const owner = kind === 'CronJob' ? `each Job of CronJob ${name}` : `${kind} ${name}`;
  if (kind === 'DaemonSet') return `the pods of ${owner}`;
  return count === 1 ? `the pod of ${owner}` : `${lacking} of the ${count} pods of ${owner}`;
}

/** The first `count` pods of these sets. */
function firstPods(podSets: readonly PricedPodSet[], count: number): PricedPodSet[] {
  return podSets.map((podSet, i) => ({
    ...podSet,
    count: Math.min(podSet.count, Math.max(0, count - totalCount(podSets.slice(0, i)))),
  }));
}

/** The fewest of these pods with which their group starts, if that is not all of them. */
function elasticMinimum({ review }: AdmissionRequest, kind: WorkloadKind, podSets: readonly PricedPodSet[]) {
  const isDeclared = podSets.some(({ declaredGroup }) => declaredGroup);
  const minSize = podSets[0]?.minSize ?? (isDeclared ? undefined : minSizeOf(kind, review.object, podSets));
  return minSize !== undefined && minSize < totalCount(podSets) ? minSize : undefined;
}

/** Says which of a workload's pods will not fit, or that its rollout will stall for lack of room. */
export async function quotaWarning(
  request: AdmissionRequest,
  kind: WorkloadKind,
  next: PricedPodSet[],
): Promise<string | undefined> {
  const { review, meta } = request;
  // On an update the old pods will be replaced, so count their room as free, at their highest possible cost.
  const returned = worstCost(request, await podSetsOf(request, kind, review.oldObject));
  const short = firstShortage(request, next, returned);
  const count = totalCount(next);
  const minSize = short?.consequence === 'Group' ? elasticMinimum(request, kind, next) : undefined;
  if (short && minSize !== undefined) {
    const fewest = firstPods(next, minSize);
    const lacking = firstShortage(request, fewest, returned);
    if (!lacking)
      return `${headline(kind, meta.name, count - short.fitting, count)} ${CONSEQUENCES.Queue}, and the rest start without them${causeOf(short)}`;
    const remedy = firstShortage(request, fewest, 'all') ? remedyFor(request, lacking, 'pastLimit') : '';
    return `${headline(kind, meta.name, count, count)} ${CONSEQUENCES.Queue} until there is room for ${minSize} of them${causeOf(lacking)}${remedy}`;
  }
  if (short) {
    const isGroup = short.consequence === 'Group';
    const isOneGroup =
      isGroup &&
      !kind.groupCount &&
      next.every(({ declaredGroup }) => declaredGroup?.kind !== LABELLED_GROUP);
    const mayStartInPart = !isGroup && short.consequence !== 'Warn' && count > 1 && !kind.hasIndependentPods;
    const isPastLimit = (isOneGroup || mayStartInPart) && firstShortage(request, next, 'all');
    const remedy = mayStartInPart
      ? remedyFor(request, short, isPastLimit ? 'inPartAndPastLimit' : 'inPart')
      : isPastLimit
        ? remedyFor(request, short, 'pastLimit')
        : '';
    const consequence = isGroup && count === 1 ? 'Queue' : short.consequence;
    return `${headline(kind, meta.name, isGroup ? count : count - short.fitting, count)} ${CONSEQUENCES[consequence]}${causeOf(short)}${remedy}`;
  }
  const surge = needsSurgePod(review)
    ? firstShortage(
        request,
        next.map((podSet) => ({ ...podSet, count: Math.min(podSet.count, 1) })),
        new Map(),
      )
    : undefined;
  return surge && surge.consequence !== 'Warn'
    ? `this rollout will stall, as Deployment ${meta.name} starts a new pod before it stops an old one; set maxSurge: 0 and maxUnavailable: 1, or make room in ${surge.shortage}`
    : undefined;
}
