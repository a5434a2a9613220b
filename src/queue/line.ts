import type { Pausable } from '../api/pausable.ts';
import type { Backfill } from '../api/placement.ts';
import { accountOf, isShared, shareAt, sharesPaidBy, type Account } from '../quota/account.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import { assign, releaseOf, type Assignment } from './assignment.ts';
import { AwaitedShares } from './awaited-shares.ts';
import { BorrowersAhead } from './borrowers-ahead.ts';
import type { Capacity, Kept } from './capacity.ts';
import type { FirstBorrowers } from './first-borrowers.ts';
import { desiredGroupClaim } from './group-claim.ts';
import { Keepers } from './keepers.ts';
import { type Reason } from './reason.ts';
import { ShareTree, type Share } from './shares.ts';
import { deletionOf } from './started/claim-upkeep.ts';
import {
  lineOf,
  type DeleteGroupClaim,
  type Release,
  type StartGroup,
  type UnitInLine,
  type Wait,
} from './steps.ts';
import { backfillOfGroup } from './time/backfill-terms.ts';
import type { Waiting } from './time/waiter.ts';
import { isPreemptible, rankInTeam, type Turn, type Unit } from './units.ts';
import { hasFreedRoom, stageOf } from './victims/memory.ts';
import type { Reclaimer } from './victims/reclaimer.ts';
import { withDeadline } from './reservations/keeping-off.ts';

/** It yields `undefined` wherever its caller may pause. */
type Turns<T = void> = Generator<Turn | Waiting | undefined, T>;

/** Whose turn is next. It also gives each decision its place in the line. */
export class Line {
  /** Why each member of a started group waits, by uid. */
  readonly waitingMembers = new Map<string, Reason>();
  readonly #tree: ShareTree;
  /** The team of each unit that pays into a pool. */
  readonly #teams = new Map<Unit, Share>();
  /** How many units have been given a place, by the key of their first account. */
  readonly #lengths = new Map<string, number>();
  // Room only shrinks and use only grows during a plan, so these hold for every later unit of the same signature.
  /** The highest level at which it has been found not to be entitled. */
  readonly #notEntitled = new Map<string, number>();
  readonly #reasons = { inOrder: new Map<string, Kept>(), borrower: new Map<string, Kept>() };
  readonly #byPriority = new Map<Unit, Turn['byPriority']>();
  /** The capacity's revision when the current turn began. */
  #revision = 0;

  constructor(
    private readonly capacity: Capacity,
    private readonly reclaimer: Reclaimer,
    private readonly firstBorrowers: FirstBorrowers,
  ) {
    this.#tree = new ShareTree(capacity);
  }

  /**
   * First come the units that need nothing of a pool, which include started groups, in queue order. Then their other
   * members, those with a reservation, those that room is being made for, and the rest in the fair order.
   * A unit that is known to wait gets no turn, and is yielded as `Waiting` instead.
   */
  *turns(units: Iterable<Unit | undefined>): Turns {
    const early: Unit[] = [];
    const claimants = new Map<string, Unit | undefined>();
    for (const key of this.reclaimer.claimants.keys()) claimants.set(key, undefined);
    for (const unit of units) {
      const isSent = unit && this.capacity.snapshot.progress.inFlight.has(unit.key);
      if (isSent) this.#positionOf(unit);
      const joined = unit && !isSent ? yield* this.#join(unit) : undefined;
      yield;
      if (!unit || isSent) continue;
      if (!joined) yield* this.#turnsOutsideTeams(unit);
      else if (joined.isEarly) early.push(unit);
      else if (claimants.has(unit.key)) claimants.set(unit.key, unit);
      else joined.team.units.push(unit);
    }

    const { teams } = this.#tree;
    for (const { units } of teams) units.sort((a, b) => rankInTeam(a) - rankInTeam(b));
    const demoted: Unit[] = [];
    for (const unit of [...early, ...claimants.values()])
      if (unit && !(yield* this.#earlyTurns(unit))) demoted.push(unit);
    for (const unit of demoted.reverse()) this.#teams.get(unit)?.units.unshift(unit);

    yield* this.#turnsInFairOrder();
  }

  /** Each pass descends the tree, and leaves the units that it does not serve for the next. */
  *#turnsInFairOrder(): Turns {
    const { teams } = this.#tree;
    const levels = teams.reduce((most, { policy }) => Math.max(most, levelsOf(policy)), 0);
    const ahead = new BorrowersAhead(this.firstBorrowers.old, teams);
    // Those within their team's share, and then their department's.
    for (let level = 0; level < levels; level++) yield* this.#turnsWithinShares(level, ahead);
    // The first borrowers, and then those of their departments that were put off for them.
    for (const unit of ahead.take()) yield this.#turnToBorrow(unit);
    for (let level = 1; ahead.hasPutOff && level < levels; level++) yield* this.#turnsWithinShares(level);
    // The rest are beyond the share at every level.
    for (const unit of this.#tree.inFairOrder(levels)) yield this.#turnToBorrow(unit);
  }

  /** For a unit that has no option as an entitled one. `turns` sees its new standing, and gives it another turn. */
  demote(turn: Turn): void {
    this.capacity.nodes.postponeTurn(turn);
    turn.standing = isPreemptible(turn.unit) ? 'borrower' : 'inOrder';
    if (!this.#mayBePrepaid(turn.unit)) this.#notEntitled.set(turn.unit.signature, turn.level);
  }

  /** A unit that is `backfilled` has been given its place already. */
  admit(
    { unit, standing }: Turn,
    assignment: Assignment,
    backfilled?: { position: number; terms?: Backfill },
  ): Release | StartGroup | DeleteGroupClaim | undefined {
    const [{ group, context }, { charges, members }] = [unit, assignment];
    const needs = members.flatMap(({ need }) => need ?? []);
    const taking = Object.assign(this.#positionOf(unit, standing, backfilled?.position), {
      charges,
      needs,
      backfill: withDeadline(backfilled?.terms, members),
    });
    const releases = members.flatMap(releaseOf);
    const started = group ?? unit.startedGroup;
    const groupBackfill = started && backfillOfGroup(started);
    if (groupBackfill) for (const release of releases) release.groupBackfill = groupBackfill;
    if (!group)
      return (
        releases[0] &&
        Object.assign(taking, releases[0], { type: 'release' as const, isPrepaid: unit.isPrepaid })
      );
    const claim = desiredGroupClaim(group, assignment, context, this.capacity.snapshot.quota);
    // A group that needs more than it kept does not restart, and queues again like a new one.
    if (claim && unit.isMember && group.claim)
      return deletionOf(group.key, group.claim, this.capacity.snapshot);
    return { ...taking, type: 'startGroup', group, members: releases, claim };
  }

  wait(turn: Turn, kept: Kept): Waiting {
    const [{ unit, standing }, { reason, hasAllQuota }] = [turn, kept];
    const isRepeatable = standing === 'borrower' ? !hasAllQuota : this.#revision === this.capacity.revision;
    if (isRepeatable) this.#reasonsFor(unit, standing)?.set(unit.signature, kept);
    const step = this.#waitOf(unit, standing, reason);
    if (hasAllQuota) step.keepsQuota = true;
    return { step, turn, kept };
  }

  /**
   * Returns `undefined` for a unit that pays into no pool, or whose group's claim has already paid for it. One with a
   * reservation is early, as is any other member of a started group.
   */
  *#join(unit: Unit): Pausable<{ team: Share; isEarly: boolean } | undefined> {
    const own = this.#sharesOf(unit);
    if (!own) return undefined;
    const isPrepaid =
      this.#mayBePrepaid(unit) &&
      !(yield* assign(unit, this.capacity.quota, { isKept: isShared })).lacking[0];
    if (isPrepaid && unit.isMember) return undefined;
    const team = this.#tree.teamAt(own.path, own.policy);
    this.#teams.set(unit, team);
    return { team, isEarly: isPrepaid || unit.isMember === true };
  }

  /** A member whose quota is prepaid may still lack a node, and may then reclaim one if its group could have. */
  *#turnsOutsideTeams(unit: Unit): Turns {
    const { quota } = this.capacity;
    const own = unit.isMember ? this.#sharesOf(unit) : undefined;
    const isWithinShare = (_: Account, level: number) =>
      !isPreemptible(unit) ||
      unit.cost.every(({ account }) => {
        const share = shareAt(account, level);
        return !share || quota.use(share).total <= quota.limit(share);
      });
    const level = own?.path.findIndex(isWithinShare) ?? -1;
    if (level < 0 || !(yield* this.#isServed(this.#turn(unit, 'entitled', level))))
      yield this.#turn(unit, 'inOrder');
  }

  /** Returns whether it has started or waits. A claimant has the room that is being made for it, whatever its standing. */
  *#earlyTurns(unit: Unit): Turns<boolean> {
    if (!hasFreedRoom(this.reclaimer.claimants.get(unit.key))) return yield* this.#turnsAt(0, unit);
    const team = this.#teams.get(unit);
    for (let level = 0; level < levelsOf(team?.policy); level++)
      if (yield* this.#turnsAt(level, unit)) return true;
    const awaited = new AwaitedShares(0, this.capacity.quota, this.reclaimer);
    if (team && (yield* awaited.addIfAwaiting(unit, team))) this.#byPriority.set(unit, 'awaitsShare');
    yield this.#turn(unit, 'borrower');
    return true;
  }

  /** Those that turn out not to be entitled at this level go back to their teams, as do those that wait for a borrower `ahead`. */
  *#turnsWithinShares(level: number, ahead?: BorrowersAhead): Turns {
    const keepers = new Keepers(this.capacity.nodes.old, this.#tree.teams);
    const seen = new Set<Unit>();
    const awaited = new AwaitedShares(level, this.capacity.quota, this.reclaimer);
    for (const next of this.#tree.inFairOrder(level))
      for (const unit of [...keepers.takeThoseAhead(next), next]) {
        const team = this.#teams.get(unit);
        if (!team || seen.has(unit)) continue;
        seen.add(unit);
        const hasTurn = level < levelsOf(team.policy) && !ahead?.putOff(unit, team.above[level - 1]);
        if (hasTurn && awaited.isOutranked(unit, team)) this.#byPriority.set(unit, 'isOutranked');
        else if (hasTurn && (yield* this.#turnsAt(level, unit))) continue;
        else if (hasTurn && (yield* awaited.addIfAwaiting(unit, team)))
          this.#byPriority.set(unit, 'awaitsShare');
        team.units.push(unit);
        yield;
      }
  }

  #turnToBorrow(unit: Unit): Turn | Waiting {
    const turn = this.#turn(unit, 'borrower');
    return 'step' in turn ? turn : { ...turn, mayBeFirst: this.firstBorrowers.mayBeFirst(unit) };
  }

  /** Returns whether it has started or waits. A firm unit that is not entitled waits in order. */
  *#turnsAt(level: number, unit: Unit): Turns<boolean> {
    const isWorthTrying = (this.#notEntitled.get(unit.signature) ?? -1) < level || this.#mayBePrepaid(unit);
    if (!unit.notReady && isWorthTrying && (yield* this.#isServed(this.#turn(unit, 'entitled', level))))
      return true;
    if (isPreemptible(unit)) return false;
    yield this.#turn(unit, 'inOrder');
    return true;
  }

  *#isServed(turn: Turn | Waiting): Turns<boolean> {
    yield turn;
    return 'step' in turn || turn.standing === 'entitled';
  }

  #turn(unit: Unit, standing: Turn['standing'], level = 0): Turn | Waiting {
    this.#revision = this.capacity.revision;
    const team =
      this.#teams.get(unit)?.total ?? (standing === 'entitled' ? this.#sharesOf(unit)?.path[0] : undefined);
    const pdb = team && this.reclaimer.blockingPdbOf(team.consumer);
    const pending = this.reclaimer.claimants.get(unit.key);
    const isClaimant = pending !== undefined;
    const isBarred = pdb && standing === 'borrower' && !isClaimant;
    const reason: Reason | undefined =
      unit.notReady ?? (isBarred ? { code: 'OwnDisruptionBudget', disruptionBudget: pdb } : undefined);
    if (reason) return { step: this.#waitOf(unit, standing, reason) };
    // While its victims end, to take other room would waste their eviction.
    const mayBorrow = isPreemptible(unit) && !pdb && (!pending || pending.freedAt !== undefined);
    const byPriority = this.#byPriority.get(unit);
    const turn = { unit, standing, level, team, mayBorrow, victims: pending && stageOf(pending), byPriority };
    const kept = isClaimant ? undefined : this.#reasonsFor(unit, standing)?.get(unit.signature);
    return kept ? { step: this.#waitOf(unit, standing, kept.reason), turn, kept } : turn;
  }

  /** For a unit that pays into a pool: the accounts of its team and of those above that, in the profile's total. */
  #sharesOf({ cost }: Unit): { path: [Account, ...Account[]]; policy: CompiledProfile } | undefined {
    const [team, ...above] = sharesPaidBy(cost);
    const policy = team && this.capacity.snapshot.quota.policies.profileOwning(team.type);
    if (!policy) return undefined;
    const inTotal = (share: Account) =>
      share.type === policy.name ? share : accountOf(share.consumer, policy.name);
    return { path: [inTotal(team), ...above.map(inTotal)], policy };
  }

  #reasonsFor(unit: Unit, standing: Turn['standing']): Map<string, Kept> | undefined {
    if (standing === 'entitled' || (standing === 'inOrder' && this.#mayBePrepaid(unit))) return undefined;
    return this.#reasons[standing];
  }

  #mayBePrepaid({ startedGroup, isMember, members }: Unit): boolean {
    return (
      (startedGroup ?? isMember) !== undefined ||
      members.some(({ objects }) =>
        objects.some(({ key }) => this.capacity.snapshot.ledger.isReserved(key.target)),
      )
    );
  }

  #waitOf(unit: Unit, standing: Turn['standing'], reason: Reason): Wait {
    if (unit.isMember) this.waitingMembers.set(unit.key, reason);
    // A spread would give each step a hidden class of its own.
    const wait: Wait = Object.assign(this.#positionOf(unit, standing), { type: 'wait' as const, reason });
    if (reason.code === 'NodesReserved') wait.start = unit.reservedStart;
    return wait;
  }

  /** Gives a unit the next place in its team's line under `sharing`, and else in that of its first account that is not a user's. */
  #positionOf(unit: Unit, standing?: Turn['standing'], given?: number): UnitInLine {
    const { key, namespace, kind, name, pods, cost } = unit;
    const line = lineOf(unit);
    const position = given ?? (this.#lengths.get(line) ?? 0) + 1;
    if (given === undefined) this.#lengths.set(line, position);
    return { key, namespace, kind, name, pods, cost, position, isEntitled: standing === 'entitled' };
  }
}

const levelsOf = (policy: CompiledProfile | undefined): number => policy?.sharing?.levels ?? 1;
