// Starts a waiting unit in room that is kept for those ahead of it, where that delays none of them.
import type { Pausable } from '../../api/pausable.ts';
import type { Backfill } from '../../api/placement.ts';
import type { Account } from '../../quota/account.ts';
import type { Charge } from '../../quota/price.ts';
import { assign, type Assignment } from '../assignment.ts';
import type { Capacity } from '../capacity.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import {
  costsDifferByModel,
  isPreemptible,
  keptFrom,
  leavesKeptFree,
  protectionIn,
  type Turn,
} from '../units.ts';
import { BINDING_TIME } from './ends.ts';
import { isCovered } from '../victims/disruption-budgets.ts';
import { strictestOf } from './backfill-terms.ts';
import type { KeptNodes } from './kept-nodes.ts';
import type { KeptQuota } from './kept-quota.ts';
import type { Passer } from './passing.ts';
import { holdingTimeOfUnit, type Waiter } from './waiter.ts';

/** How many units may be given quota and then find no node, since each such try weighs the kept nodes again. */
const FAILED_TRIES = { inLine: 32, inPlan: 1024 };

export interface Backfilled {
  assignment: Assignment;
  terms?: Backfill;
  /** When it will have gone. */
  end: number;
  /** The keys of the units that have kept nodes, and some of whose quota it has taken. */
  passed: readonly string[];
}

/** When a borrower that starts now could have been evicted, if nothing protects it beyond its `minRunTime`. */
function evictedBy({ unit, standing }: Turn, snapshot: QueueSnapshot): number | undefined {
  const budgets =
    standing === 'borrower' && snapshot.mayEvict ? snapshot.disruptionBudgets?.(unit.namespace) : undefined;
  if (!budgets || unit.pods.some(({ demand }) => isCovered(demand.evictable, budgets))) return undefined;
  const { minRunTime, maxGracePeriodSeconds } = protectionIn(unit.cost, snapshot);
  return snapshot.time + BINDING_TIME + minRunTime + maxGracePeriodSeconds * 1000;
}

export class Backfiller {
  /** By signature: the shortest unit that could not be backfilled. Room only shrinks, so no longer one can. */
  readonly #shortestFailed = new Map<string, number>();
  readonly #failedTries = new Map<string, number>();
  #allFailedTries = 0;

  constructor(
    private readonly capacity: Capacity,
    private readonly keptQuota: KeptQuota,
    private readonly keptNodes: KeptNodes,
  ) {}

  *start(waiter: Waiter): Pausable<Backfilled | undefined> {
    const [{ turn, line }, { snapshot }] = [waiter, this.capacity];
    const { unit, team, standing } = turn;
    const end = snapshot.time + holdingTimeOfUnit(unit);
    const hasFailed = end >= (this.#shortestFailed.get(unit.signature) ?? NaN);
    const hasTries =
      (this.#failedTries.get(line) ?? 0) < FAILED_TRIES.inLine && this.#allFailedTries < FAILED_TRIES.inPlan;
    // Those go first anyway, and so pass nobody.
    if (unit.isMember === true || turn.victims || waiter.kept.lack.coming || hasFailed || !hasTries)
      return undefined;
    const passer = {
      key: unit.key,
      order: waiter.order,
      team,
      isBorrower: standing === 'borrower',
      cost: unit.cost,
      end,
      evictedBy: evictedBy(turn, snapshot),
    };
    const started = this.#couldHaveQuota(turn, passer)
      ? yield* this.#tryEachVariant(waiter, passer)
      : undefined;
    if (!started) this.#shortestFailed.set(unit.signature, end);
    return started;
  }

  #roomFor(passer: Passer, account: Account): bigint {
    return this.keptQuota.roomFor(passer, account, -this.capacity.started.overdraft(account));
  }

  /** Most units fail here, before they are priced. */
  #couldHaveQuota(turn: Turn, passer: Passer): boolean {
    const { unit } = turn;
    const isExact = !costsDifferByModel(unit);
    const hasRoom = ({ account, amount }: Charge) =>
      !(isExact || unit.context.policies.isTotal(account.type)) ||
      this.#roomFor(passer, account) - keptFrom(turn, account) >= (isExact ? amount : 1n);
    return this.capacity.growthOf(unit, unit).every(hasRoom);
  }

  *#tryEachVariant(waiter: Waiter, passer: Passer): Pausable<Backfilled | undefined> {
    const { turn, line } = waiter;
    const { unit, standing, level } = turn;
    const supposition = {
      roomIn: (account: Account) => this.#roomFor(passer, account),
      withinShareAt: standing === 'entitled' && isPreemptible(unit) ? level : undefined,
      leavesKeptFree: leavesKeptFree(turn),
    };
    for (const variant of unit.variants) {
      const assignment = yield* assign(variant, this.capacity.started, supposition);
      if (assignment.lacking.length > 0) continue;
      const onNodes = yield* this.#takeNodes(waiter, assignment, passer);
      if (onNodes) {
        const { terms, passed } = this.keptQuota.take(passer, assignment.cost);
        return { assignment, terms: strictestOf(...terms, ...onNodes), end: passer.end, passed };
      }
      this.#failedTries.set(line, (this.#failedTries.get(line) ?? 0) + 1);
      this.#allFailedTries++;
    }
    return undefined;
  }

  /** Takes the quota too. Returns the terms of the kept room that it could use, or `undefined` if it found no nodes. */
  *#takeNodes(
    { turn, kept, seats }: Waiter,
    assignment: Assignment,
    passer: Passer,
  ): Pausable<Backfill[] | undefined> {
    const [{ capacity }, needs] = [this, assignment.members.flatMap(({ need }) => need ?? [])];
    const room = needs.length > 0 ? yield* capacity.nodes.room() : undefined;
    if (!room) return (yield* capacity.take(turn, assignment)) ? undefined : [];
    const own = seats.map(([, allocation]) => allocation);
    const { allocations, terms } = this.keptNodes.offerTo(passer, needs, own, room);
    if (kept.lack.unplaced && allocations.length === 0) return undefined;
    const lent = [...allocations, ...own];
    if (yield* room.lending(lent, capacity.take(turn, assignment))) return undefined;
    this.keptNodes.giveUp(passer.key, seats, room);
    return terms;
  }
}
