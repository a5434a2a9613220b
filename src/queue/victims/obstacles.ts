// Why no room can be made for an entitled unit.
import type { Pausable } from '../../api/pausable.ts';
import { teamOf } from '../../quota/account.ts';
import type { Obstacle } from '../reason.ts';
import { withDraClaims, type QueueSnapshot } from '../snapshot.ts';
import { type UpkeepMemory, isStuck, BINDING_TIME } from '../upkeep.ts';
import { PROTECTIONS, type Want } from './rules.ts';
import { VictimSearch } from './search.ts';
import type { VictimSet } from './set.ts';

/** The keys of their accounts. Room that is made for such a team may well be wasted. Under `Autoscaled`, waiting for a node is normal. */
export function teamsWithStuckPods(snapshot: QueueSnapshot, memory: UpkeepMemory): Set<string> {
  const keys = [...snapshot.pods.unbound]
    .filter((pod) => isStuck(pod, memory, snapshot))
    .flatMap((pod) => withDraClaims(pod, snapshot.pods))
    .flatMap(({ price }) => price.lineItems.flatMap(({ charges }) => charges))
    .flatMap(({ account }) => teamOf(account) ?? [])
    .filter(({ type }) => snapshot.quota.policies.profileOwning(type)?.profile.spec.nodePool !== 'Autoscaled')
    .map(({ key }) => key);
  return new Set(keys);
}

export function whyNoEviction(
  { mayEvict, disruptionBudgets }: QueueSnapshot,
  bar: Obstacle | undefined,
  hasStuckPod: boolean,
): Obstacle | undefined {
  if (!mayEvict) return { code: mayEvict === undefined ? 'CheckingRight' : 'MayNotEvict' };
  if (!disruptionBudgets) return { code: 'DisruptionBudgetsUnread' };
  return hasStuckPod ? { code: 'TeamHasStuckPod', seconds: BINDING_TIME / 1000 } : bar;
}

/** Finds what protects the victims, by searching again without each protection. */
export function* diagnose(want: Want, victims: VictimSet): Pausable<Obstacle> {
  const [{ snapshot }, { undoLog }] = [victims.capacity, victims.capacity.nodes];
  /** The budgets that the victims would exceed, or `undefined` if there is still too little room. */
  function* without(...waived: Obstacle['code'][]) {
    const [undo, search] = [undoLog.checkpoint(), new VictimSearch({ ...want, waived }, victims)];
    const exceeded =
      (yield* search.run([])) &&
      search.victims.flatMap(({ loan, cause }) => {
        const team = cause && teamOf(cause.account)?.consumer;
        return team ? victims.exceededPdbs(loan).map((budget) => [budget, team] as const) : [];
      });
    undo();
    return exceeded ? new Map(exceeded) : undefined;
  }

  const loans = [...victims.loans.values()];
  const hasPdbs = loans.some(({ namespace }) => snapshot.disruptionBudgets?.(namespace).length);
  const exceeded = hasPdbs ? yield* without('DisruptionBudgets') : undefined;
  if (exceeded?.size) {
    const disruptionBudgets = [...exceeded].map(([{ metadata }, team]) => ({
      namespace: metadata.namespace,
      name: metadata.name,
      team,
    }));
    return { code: 'DisruptionBudgets', disruptionBudgets };
  }
  const waived: Obstacle['code'][] = ['DisruptionBudgets'];
  for (const [code, protects] of PROTECTIONS) {
    if (code === 'DisruptionBudgets' || !loans.some((loan) => protects(loan, want, victims))) continue;
    waived.push(code);
    const pdbs = yield* without(...waived);
    if (pdbs) return { code, ...(pdbs.size > 0 && { alsoProtected: true }) };
  }
  return { code: 'NoVictims' };
}
