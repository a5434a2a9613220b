import type { Pausable } from '../../api/pausable.ts';
import type { NamespacedName } from '../../api/resource.ts';
import { isShared, type Account } from '../../quota/account.ts';
import { sharingProfilesIn } from '../../quota/fitting.ts';
import { accountsToKeep, type Allocated } from '../allocator.ts';
import type { Candidate, Planning } from '../candidate.ts';
import { fitMembers, needsOf } from '../fit-members.ts';
import { eligibleNames, type HeldNodes } from '../held-nodes.ts';
import { waitingForNodes, type NodeNeed } from '../node-need.ts';
import { eligibleNodes } from '../node-room.ts';
import type { TrialOptions } from '../planned-room.ts';
import type { Obstacle, Reason, RoomReason } from '../reason.ts';
import type { Reclaim } from '../steps.ts';
import { isSelfInflicted } from './obstacles.ts';
import type { Reclaimer } from './reclaimer.ts';
import { isSameCost, roomsOnOneModel, shortfallOf, type Steered } from './steering-options.ts';
import type { TeamLine } from './team-line.ts';

/** What becomes of an entitled unit. */
export interface Entitled {
  result: Allocated | Reason;
  reclaim?: Reclaim;
}

/** Hands out a pool's room and its nodes during one plan: to entitled units, by eviction if need be, and to borrowers. */
export class Lender {
  /** By signature. Room only shrinks and use only grows during a plan, so an equal unit would get the same answer. */
  readonly #notEntitled = new Set<string>();
  readonly #waitingToBorrow = new Map<string, Reason>();

  constructor(
    private readonly planning: Planning,
    private readonly reclaimer: Reclaimer,
    private readonly heldNodes: HeldNodes,
  ) {}

  /** Returns `undefined` for a unit that does not fit its team's own limits or, if it is preemptible, its share. */
  *serveEntitled(candidate: Candidate, line: TeamLine): Pausable<Entitled | undefined> {
    const { snapshot, allocator } = this.planning;
    if (this.#notEntitled.has(candidate.signature) && !allocator.mayBePrepaid(candidate)) return undefined;
    const withinShare = isPreemptible(candidate);
    const costsDiffer = sharingProfilesIn(candidate.context).some(
      ({ profile }) => profile.costsDifferByModel,
    );
    const inFreeRoom = yield* this.#steer(candidate, { withinShare });
    const placed = inFreeRoom && (yield* this.#place(candidate, inFreeRoom));
    if (placed && 'result' in placed) return placed;

    // A pod that may land on any model is charged for each, so it is also steered as if room were made on only one.
    const isTotal = (account: Account) =>
      isShared(account) && snapshot.policies.profileOwning(account.type)?.name === account.type;
    const rooms: TrialOptions[] = costsDiffer
      ? [{ isEmptied: isTotal }, ...roomsOnOneModel(candidate), { isEmptied: isShared }]
      : inFreeRoom
        ? []
        : [{ isEmptied: isShared }];
    const ways = inFreeRoom ? [inFreeRoom] : [];
    for (const room of rooms) {
      const way = yield* this.#steer(candidate, { ...room, withinShare });
      if (way && !ways.some((other) => isSameCost(other, way))) ways.push(way);
    }
    // The way that lacks the least takes the fewest evictions.
    const lackOf = (way: Steered) => (way === inFreeRoom ? -1 : shortfallOf(way, allocator.room));
    ways.sort((a, b) => lackOf(a) - lackOf(b));
    const [first] = ways;
    if (!first) {
      if (!allocator.mayBePrepaid(candidate)) this.#notEntitled.add(candidate.signature);
      return undefined;
    }
    // Nothing is evicted while a model beyond its share stands idle.
    const idle =
      withinShare &&
      costsDiffer &&
      !this.reclaimer.memory.claimants.has(candidate.key) &&
      !this.#blockingBudget(line) &&
      (yield* this.#steer(candidate, {}));
    const borrowed = idle && (yield* this.#place(candidate, idle));
    if (borrowed && 'result' in borrowed) return borrowed;

    let obstacle: Obstacle | undefined;
    for (const way of ways) {
      const outcome = yield* this.reclaimer.reclaim(candidate, line.account.key, way);
      if (outcome.isUnderWay) return { result: outcome.reason, reclaim: outcome.step };
      if (obstacle?.code !== 'DisruptionBudgets') obstacle = outcome.obstacle;
    }
    return { result: { ...(yield* this.#keepFor(first, !isSelfInflicted(obstacle))), obstacle } };
  }

  /** A borrower that waits holds up only the later borrowers of its own team. */
  *serveBorrower(candidate: Candidate, line: TeamLine): Pausable<Allocated | Reason> {
    const budget = this.#blockingBudget(line);
    if (budget) return { code: 'OwnDisruptionBudget', budget };
    const known = this.#waitingToBorrow.get(candidate.signature);
    if (known) return known;
    const result = yield* this.#lend(candidate, line);
    if ('code' in result) this.#waitingToBorrow.set(candidate.signature, result);
    return result;
  }

  *#lend(candidate: Candidate, line: TeamLine): Pausable<Allocated | Reason> {
    const { snapshot, allocator } = this.planning;
    const asBorrower = (reason: RoomReason): Reason => ({ ...reason, beyondShareOf: line.account.consumer });
    const after = allocator.room.trial({ isKept: ({ key }) => line.keptAccounts.has(key) });
    const fitted = yield* fitMembers(candidate.members, candidate.context, after);
    const [lacking] = fitted.lacking;
    if (lacking) {
      const reason = allocator.whyLacking(lacking, fitted, after);
      const toKeep = accountsToKeep(fitted.lacking);
      allocator.keep(toKeep);
      for (const { key } of toKeep) line.keptAccounts.add(key);
      return lacking.shared ? asBorrower(reason) : reason;
    }
    const needs = yield* needsOf(fitted, candidate.context);
    const inventory = snapshot.nodes?.inventory;
    const mayUse = (need: NodeNeed) => (inventory ? eligibleNames(need, inventory) : new Set<string>());
    if (needs[0] && [...line.keptNodes].some((node) => needs[0] && mayUse(needs[0]).has(node)))
      return { code: 'BehindForNodes' };
    const placed = yield* this.#place(candidate, { fitted, needs, after });
    if ('result' in placed) return placed.result;
    for (const node of mayUse(placed.unplaced)) line.keptNodes.add(node);
    return asBorrower(waitingForNodes(placed.unplaced, needs.length));
  }

  #blockingBudget(line: TeamLine): NamespacedName | undefined {
    return this.reclaimer.obstacles.blockingBudgetOf(line.account);
  }

  /** Returns `undefined` if it lacks room, or would be steered off every node that could hold it. */
  *#steer({ members, context }: Candidate, options: TrialOptions): Pausable<Allocated | undefined> {
    const { snapshot, allocator } = this.planning;
    const after = allocator.room.trial(options);
    const fitted = yield* fitMembers(members, context, after);
    if (fitted.lacking.length > 0) return undefined;
    const needs = yield* needsOf(fitted, context);
    const inventory = snapshot.nodes?.inventory;
    return inventory && needs.some((need) => eligibleNodes(need, inventory).length === 0)
      ? undefined
      : { fitted, needs, after };
  }

  /** Takes the room and the nodes for a unit that has room, if it has nodes too. */
  *#place(
    { key }: Candidate,
    allocated: Allocated,
  ): Pausable<{ result: Allocated | Reason } | { unplaced: NodeNeed }> {
    const { allocator } = this.planning;
    const { fitted, needs } = allocated;
    const nodes = needs.length > 0 ? yield* allocator.nodeRoom() : undefined;
    const { unplaced, taken = [] } = nodes ? yield* nodes.place(needs) : {};
    if (unplaced) return { unplaced };
    allocator.room.take(fitted.charges);
    return { result: this.heldNodes.whyHeld(key, needs, taken) ?? allocated };
  }

  /** Keeps what is free for an entitled unit that waits, and says what it lacks. No later unit can reclaim on a kept node. */
  *#keepFor(way: Steered, keepsNodes: boolean): Pausable<RoomReason> {
    const { allocator } = this.planning;
    const { fitted, needs } = way;
    const after = allocator.room.trial();
    after.take(fitted.charges);
    const lacking = fitted.cost.find(
      ({ account }) => isShared(account) && after.tally(account).total > after.limit(account),
    );
    const shortage = lacking && allocator.whyLacking(lacking.account, fitted, after);
    this.reclaimer.keepRoom(way);
    const nodes = needs.length > 0 ? yield* allocator.nodeRoom() : undefined;
    const { unplaced } = nodes ? yield* nodes.place(needs) : {};
    if (unplaced && keepsNodes) nodes?.keepFor(needs);
    return shortage ?? (unplaced ? waitingForNodes(unplaced, needs.length) : { code: 'BehindForQuota' });
  }
}

export const isPreemptible = ({ unit }: Candidate): boolean => unit.pods[0]?.demand.preemptible === true;
