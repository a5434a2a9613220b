// Why no room can be made for an entitled unit.
import type { Pausable } from '../../api/pausable.ts';
import { teamOf } from '../../quota/account.ts';
import { awaitLoansAt } from '../nodes/room.ts';
import type { Obstacle } from '../reason.ts';
import { withDraClaims, type QueueSnapshot } from '../snapshot.ts';
import { type UpkeepMemory, isStuck } from '../upkeep.ts';
import { BINDING_TIME } from '../time/ends.ts';
import type { Victim } from './harm.ts';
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

/** What to call some victims, if none of them borrows the unit's room. */
function causeOfAll(victims: readonly Victim[]): { cause?: 'LowerPriority' | 'Rebalance' } {
  const codes = victims.flatMap(({ cause }) => cause?.code ?? []);
  const others = codes.filter((code) => code === 'LowerPriority' || code === 'Rebalance');
  const [cause] = others;
  return cause && others.length === codes.length ? { cause } : {};
}

/** Finds what protects the victims, by searching again without each protection. It points the unit's pods at their nodes. */
export function* diagnose(want: Want, victims: VictimSet): Pausable<Obstacle> {
  const { snapshot } = victims.capacity;
  /** The victims, each with the budgets that it would exceed, or `undefined` if there is still too little room. */
  function* without(...waived: Obstacle['code'][]) {
    const found = yield* VictimSearch.suppose({ ...want, waived }, victims, (search) => ({
      seats: [...search.seats],
      victims: search.victims.map((one) => ({
        ...one,
        budgets: one.cause ? victims.exceededPdbs(one.loan) : [],
      })),
    }));
    // It keeps the nodes of these victims, or new loans would go there, and have their `minRunTime` again.
    awaitLoansAt(found?.seats ?? []);
    return found?.victims;
  }

  const loans = [...victims.loans.values()];
  const hasPdbs = loans.some(({ namespace }) => snapshot.disruptionBudgets?.(namespace).length);
  const covered = (hasPdbs ? yield* without('DisruptionBudgets') : [])?.filter(({ budgets }) => budgets[0]);
  if (covered?.length) {
    const teams = new Map(
      covered.flatMap(({ cause, budgets }) => {
        const team = cause && teamOf(cause.held.account)?.consumer;
        return team ? budgets.map((budget) => [budget, team] as const) : [];
      }),
    );
    const disruptionBudgets = [...teams].map(([{ metadata }, team]) => ({
      namespace: metadata.namespace,
      name: metadata.name,
      team,
    }));
    return { code: 'DisruptionBudgets', disruptionBudgets, ...causeOfAll(covered) };
  }
  const waived: Obstacle['code'][] = ['DisruptionBudgets'];
  for (const [code, protects] of PROTECTIONS) {
    if (!loans.some(protects)) continue;
    waived.push(code);
    const found = yield* without(...waived);
    if (!found) continue;
    const until = found.reduce((latest, { loan }) => Math.max(latest, loan.youngUntil ?? 0), 0);
    return {
      code,
      ...causeOfAll(found.filter(({ loan }) => protects(loan))),
      ...(code === 'MinRunTime' && until > 0 && { until: Math.ceil(until / 1000) * 1000 }),
      ...(found.some(({ budgets }) => budgets[0]) && !want.overridesBudgets && { alsoProtected: true }),
    };
  }
  return { code: 'NoVictims' };
}
