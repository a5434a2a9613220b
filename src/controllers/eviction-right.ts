import { EVICTION_RULE } from '../api/permissions.ts';
import { isClosed } from '../api/quota-claim.ts';
import { actionsOf, deniedActions } from '../kube/access.ts';
import { anyChange, type Controller, type LeaderContext, type Result } from './controller.ts';

/** No watch tells of a change in what the authorizer allows. */
const RECHECK = 10_000;
const UNASKED_INTERVAL = 250;

/** Finds out whether Berth may evict, which the chart can withhold. It asks only while something might have to be evicted. */
export class EvictionRight implements Controller {
  readonly name = 'eviction-right';
  readonly inputs = anyChange;
  minInterval = UNASKED_INTERVAL;
  /** Absent until it has been asked. */
  isGranted?: boolean;

  constructor(private readonly leader: LeaderContext) {}

  async reconcile(): Promise<Result> {
    const { view, client } = this.leader;
    this.minInterval = UNASKED_INTERVAL;
    const matters =
      view.policies.hasSharing ||
      // A group that never becomes whole is taken back under any policy.
      view.usage.releasedMembers.keys().length > 0 ||
      view.policyCache.activeWorkloadPolicies.some(
        ({ spec }) => spec.maxPendingTime ?? spec.maxIncompleteTime,
      ) ||
      [...view.usage.unbound].some(
        ({ demand }) => demand.withTerms?.terms.maxPendingTime ?? demand.unbound?.narrowedTerms,
      ) ||
      [...view.quotaClaims.ofGroups].some(({ ofGroup }) => ofGroup && isClosed(ofGroup));
    if (!matters) return {};
    this.isGranted = (await deniedActions(client, actionsOf([EVICTION_RULE]))).length === 0;
    this.minInterval = RECHECK;
    return { requeueAfter: RECHECK };
  }
}
