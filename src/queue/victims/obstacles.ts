// Why no room can be made for an entitled unit.
import type { Pausable } from '../../api/pausable.ts';
import { teamOf } from '../../quota/account.ts';
import type { Obstacle } from '../reason.ts';
import { withDraClaims, type QueueSnapshot } from '../snapshot.ts';
import { type UpkeepMemory, isStuck, BINDING_TIME } from '../upkeep.ts';
import { PROTECTIONS } from './rules.ts';
import { VictimSearch } from './search.ts';
import type { VictimSet } from './set.ts';
import type { Want } from './want.ts';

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
  /** The victims, and the budgets that they would exceed, or `undefined` if there is still too little room. */
  function* without(...waived: Obstacle['code'][]) {
    const [undo, search] = [undoLog.checkpoint(), new VictimSearch({ ...want, waived }, victims)];
    const exceeded =
      (yield* search.run([])) &&
      search.victims.flatMap(({ loan, cause }) => {
        const team = cause && teamOf(cause.held.account)?.consumer;
        return team ? victims.exceededPdbs(loan).map((budget) => [budget, team] as const) : [];
      });
    const found = exceeded
      ? { loans: search.victims.map(({ loan }) => loan), budgets: new Map(exceeded) }
      : undefined;
    undo();
    return found;
  }

  const loans = [...victims.loans.values()];
  const hasPdbs = loans.some(({ namespace }) => snapshot.disruptionBudgets?.(namespace).length);
  const exceeded = hasPdbs ? (yield* without('DisruptionBudgets'))?.budgets : undefined;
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
    if (!loans.some(protects)) continue;
    waived.push(code);
    const found = yield* without(...waived);
    if (!found) continue;
    const until = found.loans.reduce((latest, { youngUntil = 0 }) => Math.max(latest, youngUntil), 0);
    return {
      code,
      ...(code === 'MinRunTime' && until > 0 && { until: Math.ceil(until / 1000) * 1000 }),
      ...(found.budgets.size > 0 && !want.overridesBudgets && { alsoProtected: true }),
    };
  }
  return { code: 'NoVictims' };
}
