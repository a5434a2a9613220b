import { classPriorityOf } from '../../api/pod.ts';
import { DRA_CLAIM, POD } from '../../api/resource.ts';
import { termsOf } from '../../api/terms.ts';
import { describeGroup } from '../../queue/groups.ts';
import { payerOf, type Account } from '../../quota/account.ts';
import type { Demand } from '../../quota/demand.ts';
import { fit, type FitCandidate } from '../../quota/fitting.ts';
import { demandOf } from '../../quota/object-demand.ts';
import { podDemand } from '../../quota/pod-demand.ts';
import { TallyWithHolds } from '../../quota/tally.ts';
import { typeNotSynced } from '../../state/not-synced.ts';
import { waitsUnderDeny } from '../../state/waiting-under-deny.ts';
import type { AdmissionRequest, Rule } from '../request.ts';
import { allowed, awaitingSelectors, notSyncedResponse } from '../response.ts';
import { unchargedDraClaims } from './dra-claim-templates.ts';
import { refuseForShortage } from './shortage.ts';

interface Arrival {
  candidates: FitCandidate[];
  countsWith: Demand['countsWith'];
  /** Whether it will wait under `Deny` itself. If not, the ledger judges it too. */
  waits: boolean;
  /** That of its PriorityClass. */
  priority: number;
}

async function arrivalOf(request: AdmissionRequest): Promise<Arrival | undefined> {
  const { view, review, context } = request;
  if (review.key === DRA_CLAIM) {
    // One that is made for a pod was judged with that pod.
    if (view.waitingUnderDeny.isEmpty || (await request.ownerPod())) return undefined;
    const demand = demandOf(DRA_CLAIM, review.object, context);
    const candidates = [{ kind: DRA_CLAIM, demand, steerable: false }];
    return { candidates, countsWith: demand.countsWith, waits: false, priority: 0 };
  }
  if (view.waitingUnderDeny.isEmpty && !termsOf(request.meta)?.whenExhausted) return undefined;
  const demand = podDemand(review.object, context, request.pod(), request.podRequests());
  const waits = waitsUnderDeny(demand);
  if (demand.deferred && !waits) return undefined;
  const candidates = [
    // Without a gate, it has been steered as far as it will be.
    { kind: POD, demand: demand.queued?.released ?? demand, steerable: waits },
    ...unchargedDraClaims(await request.deviceRequests(), [], payerOf(demand)),
  ];
  return { candidates, countsWith: demand.countsWith, waits, priority: classPriorityOf(request.pod()) };
}

/**
 * With `sharing` or `nodePool: Fixed`, a pod is gated even under `Deny`, and the ledger then charges it nothing. This
 * refuses it if firm pods, running or gated like it, leave it no room; and it keeps their room from a create that
 * has no gate. From both it keeps the room of the groups that wait. It takes no hold: of two that race, one may wait in
 * the queue instead.
 */
export const denyBeyondFirmRoom: Rule = async (request) => {
  const { view, review, context, ref } = request;
  const { quota, waitingUnderDeny } = view;
  const arrival = review.oldObject || view.usage.get(ref) ? undefined : await arrivalOf(request);
  if (!arrival) return allowed();
  const { candidates, countsWith, waits, priority } = arrival;

  const reclaimable = (account: Account) => (waits ? quota.lent(account) : 0n);
  const held = (account: Account) => (quota.tally(account)?.total ?? 0n) - reclaimable(account);
  const chargeKey = request.chargeKey(countsWith);
  // Those that wait can take only what is free, and so nothing that a reservation has prepaid.
  const kept = (account: Account) =>
    waitingUnderDeny.keptIn(account, priority, quota.limit(account).amount - held(account));
  const roomOf = (account: Account) =>
    new TallyWithHolds(quota.tally(account)).room(
      chargeKey,
      quota.limit(account).amount + reclaimable(account) - kept(account),
    );
  const short = fit(candidates, context, roomOf).lacking.find(
    ({ enforced, account }) =>
      enforced && (waits || waitingUnderDeny.amountIn(account) > 0n || kept(account) > 0n),
  );
  if (!short) return allowed();

  const { account, amount: requested } = short;
  const notSynced = typeNotSynced(view, account.type);
  if (notSynced) return notSyncedResponse(notSynced);
  if (request.mayBeOverpriced(account)) return awaitingSelectors(account);
  const waiting = waitingUnderDeny.amountIn(account);
  const waitingPod = waitingUnderDeny.largestIn(account, review.namespace);
  const forGroups = kept(account) - waiting;
  const own = waitingUnderDeny
    .groupsAheadIn(account, priority)
    .find(({ namespace }) => namespace === review.namespace);
  return refuseForShortage(request, {
    account,
    requested,
    used: held(account) + waiting,
    waiting,
    waitingPod,
    ...(forGroups > 0n && { kept: { amount: forGroups, group: own && describeGroup(own.group) } }),
  });
};
