import { SHARES_FIT } from '../api/device-profile.ts';
import type { BerthObject } from '../api/kind.ts';
import { conditionOf, type ConditionUpdate } from '../api/status.ts';
import type { CompiledPolicy } from '../quota/compiled-policy.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import { kindsNotSynced } from '../state/not-synced.ts';
import { INPUT_KINDS } from '../state/kind-caches.ts';
import type { View } from '../state/view.ts';

function conditionFor(view: View, policy: CompiledProfile): ConditionUpdate {
  const faults = view.pools.faults(policy, view.clock.now());
  if (!faults[0])
    return {
      type: SHARES_FIT,
      status: 'True',
      reason: 'SharesFit',
      message: 'no pool or department has less than its shares add up to',
    };
  return {
    type: SHARES_FIT,
    status: 'False',
    reason: faults[0].reason,
    message: faults.map(({ message }) => message).join('; also, '),
  };
}

/** Gives the `SharesFit` condition of each profile. One that has had it keeps it, so that a stale `False` cannot remain. */
export function sharesFit(view: View): (compiled: CompiledPolicy, object: BerthObject) => ConditionUpdate[] {
  const known = new WeakMap<CompiledPolicy, { inputs: string; condition: ConditionUpdate }>();
  return (compiled, { status }) => {
    const policy = view.policies.profiles.find((one) => one === compiled);
    if (
      !policy ||
      !(policy.sharing ?? conditionOf(status, SHARES_FIT)) ||
      kindsNotSynced(view.kinds, INPUT_KINDS)
    )
      return [];
    // The sum walks every team, so it is made again only after a change, or as a grant starts or ends.
    const inputs = [view.grants.nextDate(view.clock.now()), view.kinds.versionsOf(INPUT_KINDS)].join();
    const old = known.get(policy);
    const condition = old?.inputs === inputs ? old.condition : conditionFor(view, policy);
    known.set(policy, { inputs, condition });
    return [condition];
  };
}
