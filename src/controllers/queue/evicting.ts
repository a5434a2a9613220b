import { ONE_UNIT } from '../../api/quantity.ts';
import { QUOTA_CLAIMS } from '../../api/quota-claim.ts';
import { POD, PODS, typeMetaOf } from '../../api/resource.ts';
import { hasCode, ignoreCodes, ApiError } from '../../kube/api-error.ts';
import { MAX_SILENCE } from '../../kube/reflector.ts';
import { groupRefOf } from '../../queue/groups.ts';
import { withDraClaims } from '../../queue/snapshot.ts';
import type { Evict } from '../../queue/steps.ts';
import { teamOf } from '../../quota/account.ts';
import type { EvictablePod } from '../../quota/evictable.ts';
import type { LineItem } from '../../quota/price.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import { kindsNotSynced } from '../../state/not-synced.ts';
import type { LeaderContext } from '../controller.ts';
import { closeGroupClaim, deleteGroupClaim } from './group-claims.ts';
import { overridesBudgetsOf, removePod } from './pod-removal.ts';

/** A failure of Berth's own, which is retried like the API server's with that code. */
export const cannotEvict = (code: 409 | 429, why: string): ApiError =>
  new ApiError({ verb: 'create', group: '', resource: 'pods/eviction' }, code, why);

/** Eviction cannot be undone, and no ledger checks it. So it needs the Lease, and a view that is known to be current. */
export function requireCurrentView({ view, signal }: LeaderContext): void {
  const silence = view.clock.monotonic() - (view.kinds.get(POD)?.lastHeardAt ?? -Infinity);
  if (signal.aborted || kindsNotSynced(view.kinds, [POD, QUOTA_CLAIMS.key]) || silence >= MAX_SILENCE)
    throw cannotEvict(409, 'this replica has lost the Lease, or its view is stale');
}

/** Counts how long a pod had run on each profile's devices. */
function countLostWork({ view, metrics }: LeaderContext, pod: PodEntry, charged: readonly LineItem[]): void {
  const { boundAt = Infinity } = pod.demand.evictable ?? {};
  const seconds = Math.max(0, view.clock.now() - boundAt) / 1000;
  for (const { policy, charges } of charged) {
    const total = charges.find(({ account }) => account.type === policy.name && teamOf(account));
    if (total)
      metrics.evictedDeviceSeconds.inc(
        { resource_type: policy.name },
        (seconds * Number(total.amount)) / Number(ONE_UNIT),
      );
  }
}

/** The reason of the Event, and the label of the metric. */
export const EVICTION_NAMES = {
  Reclaim: { event: 'QuotaReclaimed', metric: 'reclaim' },
  PendingTooLong: { event: 'PendingTooLong', metric: 'max_pending_time' },
  Stranded: { event: 'PlacementFailed', metric: 'placement' },
  OutOfTime: { event: 'BackfillExpired', metric: 'backfill_expired' },
  Incomplete: { event: 'GroupTakenBack', metric: 'incomplete' },
} satisfies Record<Evict['cause'], unknown>;

/** The label of the metric for a reclaim, by its cause. */
export const RECLAIM_METRICS = {
  AboveShare: EVICTION_NAMES.Reclaim.metric,
  Backfilled: 'backfilled',
  LowerPriority: 'lower_priority',
  Rebalance: 'rebalance',
  Reserved: 'node_reservation',
};

/** Whether a step is for one pod that has never run, and whose workload is to go on. */
export const isForUnstartedPod = ({ cause }: Evict): boolean => cause === 'Stranded' || cause === 'OutOfTime';

/** The overdue pod is last. */
export const victimsOf = ({ others, overdue }: Evict): PodEntry[] => [
  ...others,
  ...(overdue ? [overdue] : []),
];

/** A pod that is to go, as a PodDisruptionBudget sees it. */
export interface Disruption {
  uid: string;
  evictable: EvictablePod;
  bySuspension: boolean;
  /** Set if it goes whatever its budgets allow. */
  overridesBudgets: boolean;
}

/** A way to have the victims of one step deleted by their workload's controller, which then counts no failure. */
export interface Suspension {
  /** Every released pod that it would end. There are none if the workload is suspended already. */
  disruptions: Disruption[];
  /** Those of them that are no victims, such as a launcher. */
  companions: PodEntry[];
  carryOut(): Promise<'suspended' | 'underWay' | 'refused'>;
}

/** Returns what counts a pod as evicted, and tells it so. The pod's charge is read now, while it still has one. */
function reporterOf(leader: LeaderContext, step: Evict, pod: PodEntry): () => void {
  const { view, events, metrics } = leader;
  const cause = EVICTION_NAMES[step.cause];
  const charged = withDraClaims(pod, view.usage).flatMap(({ price }) => price.lineItems);
  const { namespace, name, uid } = pod;
  return () => {
    metrics.evictions.inc({
      reason: step.reclaim ? RECLAIM_METRICS[step.reclaim.cause] : cause.metric,
    });
    if (overridesBudgetsOf(step, pod)) metrics.budgetOverrides.inc();
    if (step.reclaim) countLostWork(leader, pod, charged);
    events.record({
      about: { ...typeMetaOf(PODS), namespace, name, uid },
      type: 'Warning',
      reason: cause.event,
      message: step.message,
    });
  };
}

/** A group goes on without a member that never started. */
function noteInHistory({ onEvicted }: LeaderContext, step: Evict, pod: PodEntry | undefined): void {
  if (pod && !(isForUnstartedPod(step) && groupRefOf(pod))) onEvicted?.(pod.uid, step.message);
}

/**
 * Whether a pod is being kept from going, as opposed to a request having failed. No budget refuses a deletion, so there
 * a 429 is only a busy API server, and it is admission or the authorizer that refuses.
 */
const isRefusal = (error: unknown, step: Evict, pod: PodEntry): error is ApiError =>
  overridesBudgetsOf(step, pod) ? hasCode(error, 400, 403, 422) : hasCode(error, 429);

/** Evicts a pod or a group. The caller has checked a `suspension` against PodDisruptionBudgets, since nothing else will. */
export async function evict(leader: LeaderContext, step: Evict, suspension?: Suspension): Promise<void> {
  const { overdue, others, openClaim, closedClaim, reclaim } = step;
  const isGroup = others.length > 0 || openClaim !== undefined;
  const isLoneLoan = reclaim && !openClaim && !closedClaim && others.length === 1;
  const isLoneAndUnbound = isLoneLoan ? others[0]?.demand.unbound !== undefined : !isGroup;

  requireCurrentView(leader);
  if (overdue && isGroup && !suspension) {
    // Nothing is evicted if a PodDisruptionBudget protects any member.
    for (const pod of others) await ignoreCodes(removePod(leader, pod, step, { dryRun: true }), 404);
    await removePod(leader, overdue, step, { onlyIfUnchanged: true, dryRun: true });
  }
  requireCurrentView(leader);
  if (openClaim) await closeGroupClaim(leader, openClaim, step);
  if (suspension) {
    const reporters = victimsOf(step).map((pod) => reporterOf(leader, step, pod));
    const outcome = await suspension.carryOut();
    if (outcome === 'suspended') {
      for (const report of reporters) report();
      noteInHistory(leader, step, victimsOf(step)[0]);
    }
    if (outcome !== 'refused') return;
  }
  let refusal: ApiError | undefined;
  let evicted = 0;
  for (const pod of victimsOf(step)) {
    requireCurrentView(leader);
    const report = reporterOf(leader, step, pod);
    try {
      // Without a version, a 409 means that another pod has taken the name.
      const sent = isLoneAndUnbound
        ? removePod(leader, pod, step, { onlyIfUnchanged: true })
        : ignoreCodes(removePod(leader, pod, step), 404, 409);
      if (!(await sent)) continue;
      report();
      if (evicted++ === 0) noteInHistory(leader, step, pod);
    } catch (error) {
      if (!isRefusal(error, step, pod)) throw error;
      refusal = error;
    }
  }
  if (refusal) await giveUpEviction(leader, step, refusal);
}

/** A group of which only some pods could go, and its PodDisruptionBudget, recover only if replacements run, which a closed claim prevents. */
export async function giveUpEviction(
  leader: LeaderContext,
  { closedClaim }: Evict,
  refusal: ApiError,
): Promise<never> {
  if (closedClaim) await deleteGroupClaim(leader, closedClaim);
  throw refusal;
}
