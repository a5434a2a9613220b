// Under `Deny` a pod need not pass through the queue. So the leader tells every replica what its plan keeps for groups.
import { getOrCreate } from '../api/collections.ts';
import type { KeptRoom } from '../api/kept-room.ts';
import { amountToJson, larger } from '../api/quantity.ts';
import { POD } from '../api/resource.ts';
import { bucketName, isShared, type Account } from '../quota/account.ts';
import type { Charge } from '../quota/price.ts';
import type { QuotaReader } from '../quota/quota-reader.ts';
import type { Reason } from './reason.ts';
import type { Wait } from './steps.ts';

/** The Lease is written whole every 2 s. This is room for about 200 groups. */
const MAX_LENGTH = 32_000;

/** A unit with any other reason is not ready, or could never start. */
const WAITS_FOR_ROOM = new Set<Reason['code']>([
  'LacksQuota',
  'BehindForQuota',
  'LacksNodes',
  'BehindForNodes',
  'Reclaiming',
  'RoomBeingFreed',
]);

const isFirmGroup = ({ kind, pods }: Wait): boolean => kind !== POD && !pods[0]?.demand.preemptible;

/** What a group will add to each account, beyond what a reservation holds for it. Who gets a pool's room is for the fair order to say. */
function growthOf({ key, cost }: Wait, quota: QuotaReader): Charge[] {
  return cost.flatMap(({ account, amount }) => {
    const { held = 0n, prepaid = 0n } = quota.tally(account)?.sums(key) ?? {};
    const growth = amount - larger(0n, prepaid - held);
    return growth > 0n && !isShared(account) ? [{ account, amount: growth }] : [];
  });
}

/** Namespaces take turns, so that one with many groups leaves room in the list for the others. */
function withinLength(all: readonly KeptRoom[]): KeptRoom[] {
  const counts = new Map<string, number>();
  const turns = all.map((kept) => {
    const turn = counts.get(kept.namespace) ?? 0;
    counts.set(kept.namespace, turn + 1);
    return { kept, turn };
  });
  let length = 0;
  const left = turns
    .sort((a, b) => a.turn - b.turn)
    .filter(({ kept }) => (length += JSON.stringify(kept).length + 1) < MAX_LENGTH);
  const included = new Set(left.map(({ kept }) => kept));
  return all.filter((kept) => included.has(kept));
}

/** The quota that waiting groups keep from later pods, in the order of the queue. */
export function keptRoomOf(waiting: readonly Wait[], quota: QuotaReader): KeptRoom[] {
  /** By the key of the account, and then by the priority of the groups' PriorityClasses. */
  const sums = new Map<string, Map<number, bigint>>();
  const keptIn = ({ key }: Account, lowest = -Infinity) =>
    [...(sums.get(key) ?? [])].reduce(
      (sum, [priority, amount]) => (priority >= lowest ? sum + amount : sum),
      0n,
    );
  const lacks = ({ account, amount }: Charge) =>
    (quota.tally(account)?.total ?? 0n) + keptIn(account) + amount > quota.limit(account).amount;
  const all: KeptRoom[] = [];
  for (const wait of waiting) {
    const [pod] = wait.pods;
    if (!pod || !isFirmGroup(wait) || !WAITS_FOR_ROOM.has(wait.reason.code)) continue;
    const growth = growthOf(wait, quota);
    // Room in the team's account is of no use to a user at their own limit.
    const ofUser = growth.filter((charge) => charge.account.ofUser && lacks(charge));
    const priority = wait.pods.reduce(
      (most, { demand }) => Math.max(most, demand.queued.priority),
      -Infinity,
    );
    // Where earlier groups keep the whole limit, one more changes nothing, unless a pod could pass them and not it. One
    // of a lower class can be ahead, by its `berth.dev/priority` or its team's turn.
    const kept = (ofUser.length > 0 ? ofUser : growth).filter(
      ({ account }) => keptIn(account, priority) < quota.limit(account).amount,
    );
    if (kept.length === 0) continue;
    for (const { account, amount } of kept) {
      const byPriority = getOrCreate(sums, account.key, () => new Map<number, bigint>());
      byPriority.set(priority, (byPriority.get(priority) ?? 0n) + amount);
    }
    all.push({
      namespace: pod.namespace,
      pod: pod.name,
      uid: pod.uid,
      priority,
      amounts: Object.fromEntries(
        kept.map(({ account, amount }) => [bucketName(account), amountToJson(amount)]),
      ),
    });
  }
  return withinLength(all);
}
