import { DELETION_RULES, EVICTION_RULE, type PolicyRule } from '../api/permissions.ts';
import { isClosed } from '../api/quota-claim.ts';
import { actionsOf, deniedActions } from '../kube/access.ts';
import { anyChange, type Controller, type LeaderContext, type Result } from './controller.ts';

/** No watch tells of a change in what the authorizer allows. */
const RECHECK = 10_000;
const UNASKED_INTERVAL = 250;

/** Both are absent until the authorizer has been asked. */
export interface EvictionRights {
  /** Whether Berth may use the Eviction API. */
  isGranted?: boolean;
  /** Whether it may also delete a pod, and set its condition first. */
  mayDelete?: boolean;
}

/** Finds out whether Berth may evict and delete pods, which the chart can withhold. It asks only while something might have to be evicted. */
export class EvictionRight implements Controller, EvictionRights {
  readonly name = 'eviction-right';
  readonly inputs = anyChange;
  minInterval = UNASKED_INTERVAL;
  isGranted?: boolean;
  mayDelete?: boolean;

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
    const may = async (rules: PolicyRule[]) => (await deniedActions(client, actionsOf(rules))).length === 0;
    const mayEvict = await may([EVICTION_RULE]);
    // They are set together, so that no plan finishes a group's deletion with only one of them known.
    [this.isGranted, this.mayDelete] = [mayEvict, mayEvict && (await may(DELETION_RULES))];
    this.minInterval = RECHECK;
    return { requeueAfter: RECHECK };
  }
}
