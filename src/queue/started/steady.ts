// Most started groups are whole, and just as they were in the last plan. Their upkeep need not be worked out again.
import { groupStateOf, type QuotaClaim } from '../../api/quota-claim.ts';
import { isEnforced } from '../../quota/fitting.ts';
import { totalsByAccount } from '../../quota/price.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import { isActive, podsOutside, wasSizedFor } from '../groups.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { Roster } from './roster.ts';
import type { StartedGroup } from './started-group.ts';

/** All that the upkeep of a steady group reads. Each is replaced when it changes. */
function inputsOf({ group }: Roster, claim: QuotaClaim, snapshot: QueueSnapshot): unknown[] {
  const { groups, nodes, ledger } = snapshot;
  return [
    claim,
    snapshot.context(group.namespace),
    nodes?.inventory.revision,
    group.ref.workload && groups.workload(group.ref.workload.uid),
    podsOutside(group, groups),
    ledger.isReserved(group.key),
    ...groups.membersOf(group.key),
  ];
}

/** A claim that is smaller than what its pods hold grows once their consumer is within its limit. */
const isPrepaid = (pods: readonly PodEntry[], target: string, { quota }: QueueSnapshot): boolean =>
  [...totalsByAccount(pods.flatMap(({ price }) => price.lineItems.filter(isEnforced))).values()].every(
    ({ account }) => {
      const { held = 0n, prepaid = 0n } = quota.tally(account)?.sums(target) ?? {};
      return held <= prepaid;
    },
  );

/** For a group that needs no step. Returns its inputs if only a change to one of those can give it a need. */
export function steadyInputsOf(
  { roster, completeness, vacancies }: StartedGroup,
  snapshot: QueueSnapshot,
): unknown[] | undefined {
  const { claim, pods, group } = roster;
  if (!claim || !completeness?.wasWhole || completeness.shortfall || vacancies?.length !== 0)
    return undefined;
  const { isForming, backfill } = groupStateOf(claim);
  const isSteady =
    !(isForming ?? backfill) &&
    !snapshot.ledger.isReserved(group.key) &&
    isPrepaid(pods, group.key, snapshot) &&
    claim.spec.requests.every(({ resourceType }) => snapshot.ledger.isSynced(resourceType)) &&
    pods.every(
      (pod) =>
        isActive(pod) && !pod.demand.unbound && wasSizedFor(pod, claim) && !snapshot.pods.draClaimsOf(pod)[0],
    );
  return isSteady ? inputsOf(roster, claim, snapshot) : undefined;
}

export function isStillSteady(
  { roster, steadyInputs }: StartedGroup,
  claim: QuotaClaim,
  snapshot: QueueSnapshot,
): boolean {
  if (!steadyInputs) return false;
  const inputs = inputsOf(roster, claim, snapshot);
  return inputs.length === steadyInputs.length && inputs.every((one, i) => one === steadyInputs[i]);
}
