// Small borrowers could take each device as it frees, so that a large one never starts. So in each pool the first borrower
// in the order keeps room from the later ones, once it has waited for `minRunTime`. Once it has some, it stays first.
import type { Pausable } from '../api/pausable.ts';
import { teamOf, type Account } from '../quota/account.ts';
import type { Capacity, Lack } from './capacity.ts';
import { awaitLoansAt } from './nodes/room.ts';
import { hasTimePassed } from './snapshot.ts';
import { protectionIn, type Turn, type Unit } from './units.ts';
import type { Reclaimer } from './victims/reclaimer.ts';

/** One that has some of its room stays first. Until then it has nothing to lose, and the order may change. */
export type FirstBorrower = 'hasRoom' | 'hasNone';
/** By the key of the unit. */
export type FirstBorrowerMemory = ReadonlyMap<string, FirstBorrower>;

/**
 * A loan may never end, and room that is kept meanwhile is lent to nobody. So a borrower counts only on loans that are
 * younger than this, or than half its own wait. In the end that is longer than any job that does end.
 */
const LONGEST_LOAN_AWAITED = 12 * 3_600_000;
/** How many borrowers one plan tries, since each search weighs every node. */
const SEARCHES = 16;

const poolsIn = ({ cost }: Pick<Unit, 'cost'>): Account[] =>
  cost.map(({ account }) => account).filter(teamOf);

export class FirstBorrowers {
  /** For the next plan. */
  readonly memory = new Map<string, FirstBorrower>();
  /** The keys of the pools' accounts that have their first borrower. */
  readonly #pools = new Set<string>();
  #searches = 0;

  constructor(
    private readonly capacity: Capacity,
    private readonly reclaimer: Reclaimer,
    readonly old: FirstBorrowerMemory,
  ) {}

  mayBeFirst(unit: Unit): boolean {
    return this.#searches < SEARCHES && !poolsIn(unit).some(({ key }) => this.#pools.has(key));
  }

  /** What a unit that waits is to keep: what it would have anyway, or the best of its `options` if it is a first borrower. */
  *lackToKeep(turn: Turn, lack: Lack, options: readonly Lack[]): Pausable<Lack> {
    const [{ unit, standing, mayBeFirst }, { quota, snapshot }] = [turn, this.capacity];
    const before = this.old.get(unit.key);
    // One that has come within a share may be beyond it again before it starts.
    if (standing === 'entitled' && before) this.#add(unit, before);
    if (!mayBeFirst || lack.coming || lack.unplaced?.isBehind) return lack;
    const created = Date.parse(unit.pods[0]?.demand.queued.created ?? '');
    const startedAfter = snapshot.time - Math.max(LONGEST_LOAN_AWAITED, (snapshot.time - created) / 2);
    for (const option of options) {
      const { assignment } = option;
      if (this.capacity.shortagesOf(assignment).some(({ account }) => account.caps !== 'teams')) continue;
      if (assignment.lacking.length > 0) continue;
      if (!hasTimePassed(created + protectionIn(unit.cost, snapshot).minRunTime, snapshot)) {
        // It is first, and keeps nothing yet. No later one may keep room from it.
        this.#add(unit, undefined);
        break;
      }
      this.#searches++;
      const seats = yield* this.reclaimer.roomOnceLoansEnd(turn, assignment, startedAfter);
      if (!seats) continue;
      awaitLoansAt(seats);
      const hasRoom = poolsIn(assignment).every((pool) => quota.overdraft(pool, pool.keptFree) < 0n);
      this.#add(unit, hasRoom ? 'hasRoom' : (before ?? 'hasNone'));
      return { ...option, obstacle: lack.obstacle, isFirstBorrower: true };
    }
    return lack;
  }

  #add(unit: Unit, state: FirstBorrower | undefined): void {
    if (state) this.memory.set(unit.key, state);
    for (const { key } of poolsIn(unit)) this.#pools.add(key);
  }
}
