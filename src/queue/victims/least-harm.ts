// The victims that do the least harm, for one node or for a pool. It takes the best next victim until there is room,
// and then goes back over its choices, the latest first, for as long as another could do better.
import type { Pausable } from '../../api/pausable.ts';
import { compareRanks, type Rank } from '../rank.ts';
import { evictedSizeOf, tieBreakOf, type Victim } from './harm.ts';
import type { Loan } from './loans.ts';
import type { VictimSet } from './set.ts';

/** The most steps, forward or back, after the first way has ended. */
const FURTHER_STEPS = 256;

export interface Goal {
  /** Loans that differ only in priority and age share a line, with the first to go at the front. */
  lines: readonly (readonly Loan[])[];
  /** It is asked after each change, before `victimOf` is. */
  isMet(): boolean;
  /** What a loan would be, if it were chosen next and is of any use. */
  victimOf(loan: Loan): Victim | undefined;
  /** Set if only this node's room matters. */
  node?: string;
}

/** A set of victims on the way to the goal. */
interface Step {
  harms: number;
  devices: number;
  /** The victims that have been tried after it, by line. */
  tried: Map<number, Victim>;
  undo(): void;
}

const costOf = ({ harms, devices }: Step, next?: Victim): Rank =>
  next ? [harms | next.harms, devices + evictedSizeOf(next)] : [harms, devices];

/** Returns `undefined` if it finds no set that meets the goal. It leaves `victims` as it was. */
export function* leastHarmful(goal: Goal, victims: VictimSet): Pausable<Victim[] | undefined> {
  const [{ lines }, { undoLog }] = [goal, victims.capacity.nodes];
  const undoAll = undoLog.checkpoint();
  const steps: Step[] = [{ harms: 0, devices: 0, tried: new Map(), undo: undoAll }];
  const chosen: Victim[] = [];
  const taken = lines.map(() => 0);
  /** The sets that have been left, each as how many it took of each line. */
  const left = new Set<string>();
  const isOneSize = lines.every(([loan]) => loan?.size === lines[0]?.[0]?.size);
  let best: { victims: Victim[]; cost: Rank } | undefined;

  function mayBeBetter(step: Step, victim: Victim): boolean {
    if (!best) return true;
    if (compareRanks(costOf(step, victim), best.cost) >= 0) return false;
    for (const other of step.tried.values())
      if (other.harms === victim.harms && evictedSizeOf(other) === evictedSizeOf(victim)) return false;
    return true;
  }

  function nextAfter(step: Step): { line: number; victim: Victim } | undefined {
    // A loan that is ending costs nothing, so no way without it is better.
    for (const { cause } of step.tried.values()) if (!cause) return undefined;
    let next: { line: number; victim: Victim; rank: Rank } | undefined;
    for (const [line, loans] of lines.entries()) {
      const loan = step.tried.has(line) ? undefined : loans[taken[line] ?? 0];
      const victim = loan && goal.victimOf(loan);
      if (!victim || !mayBeBetter(step, victim)) continue;
      const rank = [victim.harms, ...tieBreakOf(victim)];
      if (!next || compareRanks(rank, next.rank) < 0) next = { line, victim, rank };
    }
    return next;
  }

  function advance(step: Step, line: number, victim: Victim): void {
    const [undo, before] = [undoLog.checkpoint(), taken[line] ?? 0];
    step.tried.set(line, victim);
    chosen.push(victim);
    taken[line] = before + 1;
    undoLog.record(() => {
      chosen.pop();
      taken[line] = before;
    });
    if (left.size > 0 && left.has(taken.join())) {
      undo();
      return;
    }
    victims.change(victim.loan, 1, goal.node);
    const [harms = 0, devices = 0] = costOf(step, victim);
    steps.push({ harms, devices, tried: new Map(), undo });
  }

  for (let step, further = 0; (step = steps.at(-1)) && further < FURTHER_STEPS; yield) {
    if (left.size > 0) further++;
    const isMet = goal.isMet();
    if (isMet) best = { victims: [...chosen], cost: costOf(step) };
    if (isMet && step.harms === 0 && isOneSize) break;
    const next = isMet ? undefined : nextAfter(step);
    if (next) advance(step, next.line, next.victim);
    else {
      left.add(taken.join());
      steps.pop()?.undo();
    }
  }
  undoAll();
  return best?.victims;
}
