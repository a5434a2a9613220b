// Small borrowers could take each device as it frees, so that a large one never starts. So in each pool the first borrower
// in the order keeps room from the later ones, once it has waited for `minRunTime`. Once it has some, it stays first.
import type { Pausable } from '../api/pausable.ts';
import { teamOf, type Account } from '../quota/account.ts';
import type { Assignment } from './assignment.ts';
import type { Capacity, Lack } from './capacity.ts';
import { awaitLoansAt } from './nodes/room.ts';
import { hasTimePassed } from './snapshot.ts';
import { protectionIn, type Turn, type Unit } from './units.ts';
import type { Reclaimer } from './victims/reclaimer.ts';

/** One that has some of its room stays first. Until then it has nothing to lose, and the order may change. */
export type FirstBorrower = 'hasRoom' | 'hasNone';

/** Where a borrower would have room once some loans have ended. */
interface Prospect {
  /** When it is to be searched for again, on the snapshot's monotonic clock. */
  validUntil: number;
  /** That of the inventory. */
  revision?: number;
  /** One for each of its pods. Absent if it would have no room. */
  nodes?: (string | undefined)[];
}

export interface FirstBorrowerMemory {
  /** By the key of the unit. */
  units: ReadonlyMap<string, FirstBorrower>;
  /** By the unit and its option. */
  prospects: ReadonlyMap<string, Prospect>;
}

export const NO_FIRST_BORROWERS: FirstBorrowerMemory = { units: new Map(), prospects: new Map() };

/**
 * A loan may never end, and room that is kept meanwhile is lent to nobody. So a borrower counts only on loans that are
 * younger than this, or than half its own wait. In the end that is longer than any job that does end.
 */
const LONGEST_LOAN_AWAITED = 12 * 3_600_000;
/** How many borrowers one plan tries, since each search weighs every node. */
const SEARCHES = 16;
/** A search looks hours ahead, and takes longer than the rest of a plan. So its answer stands for this long, or for `minRunTime` if that is less. */
const SEARCH_STANDS = 10 * 60_000;

const poolsIn = ({ cost }: Pick<Unit, 'cost'>): Account[] =>
  cost.map(({ account }) => account).filter(teamOf);

export class FirstBorrowers {
  /** For the next plan. */
  readonly memory = { units: new Map<string, FirstBorrower>(), prospects: new Map<string, Prospect>() };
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
    const before = this.old.units.get(unit.key);
    // One that has come within a share may be beyond it again before it starts.
    if (standing === 'entitled' && before) this.#add(unit, before);
    if (!mayBeFirst || lack.coming || lack.unplaced?.isBehind) return lack;
    const created = Date.parse(unit.pods[0]?.demand.queued.created ?? '');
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
      const hasRoom = poolsIn(assignment).every((pool) => quota.overdraft(pool, pool.keptFree) < 0n);
      const { nodes } = yield* this.#prospectOf(turn, assignment, created, hasRoom);
      if (!nodes) continue;
      awaitLoansAt(assignment.needs.map((need, i) => [need, { node: nodes[i] }]));
      this.#add(unit, hasRoom ? 'hasRoom' : (before ?? 'hasNone'));
      return { ...option, obstacle: lack.obstacle, isFirstBorrower: true };
    }
    return lack;
  }

  /** An earlier search that failed does not stand while the pool `hasRoom`, which a later borrower would take. */
  *#prospectOf(turn: Turn, assignment: Assignment, created: number, hasRoom: boolean): Pausable<Prospect> {
    const [{ unit }, { needs, cost }, { snapshot }] = [turn, assignment, this.capacity];
    const key = [
      unit.key,
      needs[0]?.keys.whole,
      ...cost.map(({ account, amount }) => account.key + String(amount)),
    ].join();
    const revision = snapshot.nodes?.inventory.revision;
    let prospect = this.old.prospects.get(key);
    if (hasRoom && !prospect?.nodes) prospect = undefined;
    if (!prospect || prospect.revision !== revision || snapshot.hasPassed(prospect.validUntil)) {
      const startedAfter = snapshot.time - Math.max(LONGEST_LOAN_AWAITED, (snapshot.time - created) / 2);
      const seats = yield* this.reclaimer.roomOnceLoansEnd(turn, assignment, startedAfter);
      const nodeOf = new Map(seats?.map(([need, { node }]) => [need, node]));
      const validUntil = snapshot.now + Math.min(SEARCH_STANDS, protectionIn(unit.cost, snapshot).minRunTime);
      prospect = { validUntil, revision, nodes: seats && needs.map((need) => nodeOf.get(need)) };
    }
    this.memory.prospects.set(key, prospect);
    return prospect;
  }

  #add(unit: Unit, state: FirstBorrower | undefined): void {
    if (state) this.memory.units.set(unit.key, state);
    for (const { key } of poolsIn(unit)) this.#pools.add(key);
  }
}
