import { getOrCreate } from '../api/collections.ts';
import type { Pausable } from '../api/pausable.ts';
import { accountOf, isShared, lineAccountOf, teamOf, type Account } from '../quota/account.ts';
import { assign, releaseOf, type Assignment } from './assignment.ts';
import type { Capacity } from './capacity.ts';
import { desiredGroupClaim } from './group-claim.ts';
import { Keepers } from './keepers.ts';
import { type Reason } from './reason.ts';
import { inFairOrder, shareOf, type Share } from './shares.ts';
import { deletionOf } from './started/claim-upkeep.ts';
import type { DeleteGroupClaim, Release, StartGroup, UnitInLine, Wait } from './steps.ts';
import { isPreemptible, rankInTeam, type Turn, type Unit } from './units.ts';
import type { Reclaimer } from './victims/reclaimer.ts';

/** Whose turn is next. It also gives each decision its place in the line. */
export class Line {
  /** Why each member of a started group waits, by uid. */
  readonly waitingMembers = new Map<string, Reason>();
  readonly #root = shareOf([]);
  /** By the key of the team's account in its profile's total. */
  readonly #teams = new Map<string, Share>();
  /** The units that pay into a pool, by key. */
  readonly #sharing = new Map<string, { unit: Unit; team: Share }>();
  /** How many units have been given a place, by the key of their first account. */
  readonly #lengths = new Map<string, number>();
  // Room only shrinks and use only grows during a plan, so these hold for every later unit of the same signature.
  readonly #notEntitled = new Set<string>();
  readonly #reasons = { inOrder: new Map<string, Reason>(), borrower: new Map<string, Reason>() };
  /** The capacity's revision when the current turn began. */
  #revision = 0;

  constructor(
    private readonly capacity: Capacity,
    private readonly reclaimer: Reclaimer,
  ) {}

  /**
   * First come the units that need nothing of a pool, which include started groups, in queue order. Then their other
   * members, those with a reservation, those that room is being made for, the other entitled ones, and the borrowers. A unit that is known
   * to wait gets no turn, and its `Wait` is yielded instead.
   */
  *turns(units: Iterable<Unit | undefined>): Generator<Turn | Wait | undefined> {
    const early = new Set<Unit>();
    for (const unit of units) {
      const isSent = unit && this.capacity.snapshot.progress.inFlight.has(unit.key);
      if (isSent) this.#positionOf(unit);
      if (!unit || isSent || (yield* this.#joinsTeam(unit, early))) yield;
      else yield* this.#turnOutsideTeams(unit);
    }

    for (const key of this.reclaimer.claimants.keys()) {
      const claimant = this.#sharing.get(key)?.unit;
      if (claimant) early.add(claimant);
    }
    for (const team of this.#teams.values()) team.units.sort((a, b) => rankInTeam(a) - rankInTeam(b));

    const { quota } = this.capacity;
    for (const unit of early) yield* this.#turnIfEntitled(unit);
    const keepers = new Keepers(this.capacity.nodes.old, (key) => this.#sharing.get(key));
    for (const next of inFairOrder(this.#root, 'units', quota))
      for (const unit of [...keepers.takeThoseAhead(next), next]) {
        if (early.has(unit)) continue;
        early.add(unit);
        yield* this.#turnIfEntitled(unit);
      }
    for (const unit of inFairOrder(this.#root, 'borrowers', quota)) yield this.#turn(unit, 'borrower');
  }

  /** For a unit that has no option as an entitled one. `turns` sees its new standing, and gives it another turn. */
  demote(turn: Turn): void {
    turn.standing = isPreemptible(turn.unit) ? 'borrower' : 'inOrder';
    if (!this.#mayBePrepaid(turn.unit)) this.#notEntitled.add(turn.unit.signature);
  }

  admit(
    { unit, standing }: Turn,
    assignment: Assignment,
  ): Release | StartGroup | DeleteGroupClaim | undefined {
    const [{ group, context }, { charges, members }] = [unit, assignment];
    const needs = members.flatMap(({ need }) => need ?? []);
    const taking = Object.assign(this.#positionOf(unit, standing), { charges, needs });
    const releases = members.flatMap(releaseOf);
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

  wait({ unit, standing }: Turn, reason: Reason): Wait {
    const isRepeatable = standing === 'borrower' || this.#revision === this.capacity.revision;
    if (isRepeatable) this.#reasonsFor(unit, standing)?.set(unit.signature, reason);
    return this.#waitOf(unit, standing, reason);
  }

  /** Returns false for a unit that pays into no pool, or whose group's claim has already paid for it. One with a reservation joins `early`, as does any other member of a started group. */
  *#joinsTeam(unit: Unit, early: Set<Unit>): Pausable<boolean> {
    const team = this.#totalOf(unit);
    const policy = team && this.capacity.snapshot.quota.policies.profileOwning(team.type);
    if (!policy) return false;
    const isPrepaid =
      this.#mayBePrepaid(unit) &&
      !(yield* assign(unit, this.capacity.quota, { isKept: isShared })).lacking[0];
    if (isPrepaid && unit.isMember) return false;
    const share = getOrCreate(this.#teams, team.key, () => {
      const made = shareOf(policy.profile.types.map((type) => accountOf(team.consumer, type)));
      this.#root.children.push(made);
      return made;
    });
    this.#sharing.set(unit.key, { unit, team: share });
    if (isPrepaid || unit.isMember) early.add(unit);
    else share.units.push(unit);
    return true;
  }

  /** A member whose quota is prepaid may still lack a node, and may then reclaim one if its group could have. */
  *#turnOutsideTeams(unit: Unit): Generator<Turn | Wait> {
    const { quota } = this.capacity;
    const teams = unit.isMember ? unit.cost.flatMap(({ account }) => teamOf(account) ?? []) : [];
    const isWithinShare = (team: Account) => quota.use(team).total <= quota.limit(team);
    if (teams.length > 0 && (!isPreemptible(unit) || teams.every(isWithinShare))) {
      const turn = this.#turn(unit, 'entitled');
      yield turn;
      if ('reason' in turn || turn.standing === 'entitled') return;
    }
    yield this.#turn(unit, 'inOrder');
  }

  *#turnIfEntitled(unit: Unit): Generator<Turn | Wait | undefined> {
    if (!unit.notReady && (!this.#notEntitled.has(unit.signature) || this.#mayBePrepaid(unit))) {
      const turn = this.#turn(unit, 'entitled');
      yield turn;
      if ('reason' in turn || turn.standing === 'entitled') return;
    }
    if (isPreemptible(unit)) this.#sharing.get(unit.key)?.team.borrowers.push(unit);
    yield isPreemptible(unit) ? undefined : this.#turn(unit, 'inOrder');
  }

  #turn(unit: Unit, standing: Turn['standing']): Turn | Wait {
    this.#revision = this.capacity.revision;
    const team =
      this.#sharing.get(unit.key)?.team.accounts[0] ??
      (standing === 'entitled' ? this.#totalOf(unit) : undefined);
    const pdb = team && this.reclaimer.blockingPdbOf(team.consumer);
    const reason: Reason | undefined =
      unit.notReady ??
      (pdb && standing === 'borrower' ? { code: 'OwnDisruptionBudget', disruptionBudget: pdb } : undefined) ??
      this.#reasonsFor(unit, standing)?.get(unit.signature);
    if (reason) return this.#waitOf(unit, standing, reason);
    const mayBorrow = isPreemptible(unit) && !pdb && !this.reclaimer.claimants.has(unit.key);
    return { unit, standing, team, mayBorrow };
  }

  /** For a unit that pays into a pool: its team's account in the profile's total. */
  #totalOf(unit: Unit): Account | undefined {
    const team = sharingTeamOf(unit);
    const policy = team && this.capacity.snapshot.quota.policies.profileOwning(team.type);
    return policy && accountOf(team.consumer, policy.name);
  }

  #reasonsFor(unit: Unit, standing: Turn['standing']): Map<string, Reason> | undefined {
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
    return Object.assign(this.#positionOf(unit, standing), { type: 'wait' as const, reason });
  }

  /** Gives a unit the next place in its team's line under `sharing`, and else in that of its first account that is not a user's. */
  #positionOf(unit: Unit, standing?: Turn['standing']): UnitInLine {
    const { key, namespace, kind, name, pods, cost } = unit;
    const line = lineAccountOf(cost)?.key ?? namespace;
    const position = (this.#lengths.get(line) ?? 0) + 1;
    this.#lengths.set(line, position);
    return { key, namespace, kind, name, pods, cost, position, isEntitled: standing === 'entitled' };
  }
}

/** For a unit that pays into a pool: its team's account. */
const sharingTeamOf = ({ cost }: Unit) =>
  cost.find(({ account }) => account.shared)?.account.shared?.shares[0];
