import { getOrCreate, groupBy, Index } from '../../api/collections.ts';
import { getOrMake, type Pausable } from '../../api/pausable.ts';
import type { Account } from '../../quota/account.ts';
import { isQueued, type PodEntry } from '../../quota/usage-entry.ts';
import type { Assignment } from '../assignment.ts';
import { type QueueSnapshot } from '../snapshot.ts';
import { hasStarted, isActive, type Group } from '../groups.ts';
import { UndoLog } from '../undo-log.ts';
import type { Turn, Unit } from '../units.ts';
import { Patience, type PatienceMemory } from '../racks/patience.ts';
import { pin } from './pin.ts';
import { releasedAt, type Upkeep } from '../upkeep.ts';
import type { PendingRoom } from '../victims/memory.ts';
import { AntiAffinityTerms } from './anti-affinity.ts';
import { ConstraintLimit } from './constraint-limit.ts';
import type { Siblings } from './draining.ts';
import { eligibleNames } from './filters.ts';
import { waitsForNode, type NodeNeed, type Surroundings, type Unplaced } from './need.ts';
import type { Allocation } from './free-room.ts';
import { neverFits } from './never-fits.ts';
import { Occupancy } from './occupancy.ts';
import { Placements } from './placement.ts';
import { NodeRoom } from './room.ts';
import type { Seat } from './timetable.ts';
import { Seating, type Limits } from './seating.ts';
import { RackPlan } from '../racks/plan.ts';
import { currentOf, membersThatLeft, needOfReleased, onTheirWay } from './released.ts';
import { surroundingsOf, withAccess, type Subject } from './surroundings.ts';
import { ReservationRights } from '../reservations/rights.ts';

export interface NodeMemory {
  /** What was kept for each unit that waits, by its key, in the order in which they were served. */
  kept: ReadonlyMap<string, readonly NodeNeed[]>;
  /** The keys of those among them that had no room yet. */
  lackedNodes: ReadonlySet<string>;
  /** Where each unit that has an estimate is expected to run, by its key. One that lacks quota has not kept those nodes. */
  foreseen: ReadonlyMap<string, readonly NodeNeed[]>;
  /** The uids of the stranded pods that have been reported. */
  reported: ReadonlySet<string>;
  patience: PatienceMemory;
}

export const NO_NODE_MEMORY: NodeMemory = {
  kept: new Map(),
  lackedNodes: new Set(),
  foreseen: new Map(),
  reported: new Set(),
  patience: { since: new Map(), waiting: new Set() },
};

const sharesAny = (a: ReadonlySet<string>, b: ReadonlySet<string>): boolean => {
  for (const name of a) if (b.has(name)) return true;
  return false;
};

interface Built {
  room: NodeRoom;
  placements: Placements;
  racks: RackPlan;
}

/** The nodes' part of one plan. Where nothing is known of the nodes, no member has a need, and it does nothing. */
export class NodePlan {
  readonly undoLog = new UndoLog();
  /** What the next plan must know. */
  readonly memory;
  readonly patience: Patience;
  #built?: Built;
  readonly #rights: ReservationRights;
  readonly #constraintLimit = new ConstraintLimit();
  /** The claimants whose nodes are held only once the started groups have had their turns. */
  readonly #unheld: string[] = [];
  #isPastMembers = false;
  /** The keys of the members of started groups that have taken nodes. */
  readonly #takenBy = new Set<string>();
  readonly #heldForMembers = new Map<string, NodeNeed[]>();
  /** The pods that nodes are kept for, by the key of their started group. */
  readonly #keptForGroups = new Index<NodeNeed>();
  readonly #couldHold = new Map<string, boolean>();
  /** By team: the nodes of its borrowers that wait, which its later ones must leave. */
  readonly #keptFromBorrowers = new Map<Account | undefined, Set<ReadonlySet<string>>>();

  private constructor(
    private readonly snapshot: QueueSnapshot,
    private readonly upkeep: Upkeep,
    readonly old: NodeMemory & { kept: Map<string, readonly NodeNeed[]> },
    private readonly claimants: ReadonlyMap<string, PendingRoom>,
    readonly occupancy?: Occupancy,
  ) {
    this.#rights = new ReservationRights(snapshot);
    this.patience = new Patience(old.patience, snapshot, claimants);
    this.memory = {
      kept: new Map<string, readonly NodeNeed[]>(),
      lackedNodes: new Set<string>(),
      foreseen: new Map<string, readonly NodeNeed[]>(),
      reported: new Set<string>(),
      patience: this.patience.memory,
    };
  }

  static *begin(
    snapshot: QueueSnapshot,
    upkeep: Upkeep,
    old: NodeMemory,
    claimants: ReadonlyMap<string, PendingRoom>,
  ): Pausable<NodePlan> {
    const occupancy =
      snapshot.nodes &&
      new Occupancy(snapshot.nodes, snapshot.pods, yield* AntiAffinityTerms.of(snapshot), snapshot.time);
    const stillWaits = ({ pod }: NodeNeed) => pod !== undefined && isQueued(currentOf(pod, snapshot));
    const kept = new Map(
      [...old.kept].filter(([key, needs]) => !snapshot.progress.inFlight.has(key) && needs.some(stillWaits)),
    );
    return new NodePlan(snapshot, upkeep, { ...old, kept }, new Map(claimants), occupancy);
  }

  readonly surroundingsOf = (subject: Subject): Surroundings | undefined =>
    this.occupancy &&
    withAccess(
      surroundingsOf(subject, this.occupancy.antiAffinity, this.#constraintLimit, this.snapshot),
      this.#rights.of(subject),
    );

  /** The need of a pod that has been released, and has no node yet. */
  needOf(pod: PodEntry): NodeNeed | undefined {
    return needOfReleased(pod, this.snapshot, this.surroundingsOf)();
  }

  /** Whether any node could hold a pod once what runs has ended. */
  *couldEverHold(need: NodeNeed): Pausable<boolean> {
    const { occupancy } = this;
    return yield* getOrMake(this.#couldHold, need.keys.whole, function* () {
      return !(occupancy && (yield* neverFits(occupancy, [need])));
    });
  }

  /** The nodes, less the room of the pods on their way to one: released lately, or being released. Call it before a checkpoint. */
  *room(): Pausable<NodeRoom | undefined> {
    return (yield* this.#build())?.room;
  }

  *racks(): Pausable<RackPlan | undefined> {
    return (yield* this.#build())?.racks;
  }

  *beginTurn({ unit }: Turn): Pausable<void> {
    this.undoLog.commit();
    if (this.old.kept.has(unit.key)) (yield* this.room())?.beginTurn(unit.key);
  }

  /** For a unit that is to have another turn: until then, others go on avoiding the nodes that the last plan kept for it. */
  postponeTurn({ unit: { key } }: Turn): void {
    const needs = this.old.kept.get(key);
    if (needs) this.#built?.room.rememberKept(key, needs);
  }

  /** A unit's pods, with the nodes that the last plan meant them to have. */
  assignedTo(key: string): readonly NodeNeed[] | undefined {
    return this.old.foreseen.get(key) ?? this.old.kept.get(key);
  }

  /** Pins a started group's pod to its group's domain, and has a unit's pods try the nodes that were assigned to them. */
  *prepare({ key, startedGroup }: Unit, { needs }: Pick<Assignment, 'needs'>): Pausable<void> {
    const racks = needs[0]?.levels ? yield* this.racks() : undefined;
    if (racks && startedGroup && needs[0]) yield* racks.sites.pinPod(startedGroup, needs[0]);
    for (const [i, { node }] of this.assignedTo(key)?.entries() ?? []) {
      const need = needs[i];
      if (need) need.node ??= node;
    }
  }

  /** Takes the nodes of an assignment and works out each member's placement, or takes none. */
  *take(
    { unit, standing, team }: Turn,
    assignment: Assignment,
  ): Pausable<(Unplaced & { isBehind?: true }) | undefined> {
    const all = assignment.members.flatMap(({ need }) => need ?? []);
    const built = all.length > 0 ? yield* this.#build() : undefined;
    if (!built) return undefined;
    const { room, placements, racks } = built;
    yield* this.prepare(unit, assignment);
    const [first] = assignment.needs;
    const keptFromIt = standing === 'borrower' && first ? this.#keptFromBorrowers.get(team) : undefined;
    if (
      first &&
      [...(keptFromIt ?? [])].some((names) =>
        sharesAny(names, eligibleNames(first, room.occupancy.inventory)),
      )
    )
      return { need: first, isBehind: true };
    const loose = all.filter((need) => !waitsForNode(need));
    for (const [need] of groupBy(loose, ({ keys }) => keys.whole).values())
      if (yield* placements.isShutOut(need)) return { need, isBehind: true };

    const limits = { isBarred: this.#barredFor(unit, room) };
    const unplaced = yield* racks.place(unit, assignment.needs, limits, this.old.foreseen.has(unit.key));
    if (unplaced) return unplaced;
    if (unit.isMember) this.#takenBy.add(unit.key);
    for (const need of loose) yield* new Seating(room, 'onItsWay').all([need]);
    for (const member of assignment.members) {
      const terms = member.priced.at(-1)?.terms?.length ?? 0;
      member.placement = member.need && (yield* placements.of(member.need, terms));
    }
    return undefined;
  }

  /** Keeps nodes for a unit that waits, and returns the first of its pods that has no room now. */
  *keep({ unit }: Turn, assignment: Assignment): Pausable<Unplaced | undefined> {
    const { needs } = assignment;
    const racks = needs.length > 0 ? yield* this.racks() : undefined;
    yield* this.prepare(unit, assignment);
    const group = unit.isMember ? unit.startedGroup : undefined;
    const stays = needs[0]?.pinned ? unit.startedGroup : group;
    const wasForeseen =
      needs.length > 1 && !stays && !needs[0]?.awaitsLoans && this.old.foreseen.has(unit.key);
    const unplaced =
      racks &&
      (yield* wasForeseen
        ? racks.keepForeseen(needs, 0)
        : racks.keep(needs, { siblings: stays && this.#roomOf(stays) }));
    if (needs[0]?.node === undefined) return unplaced;
    this.memory.kept.set(unit.key, needs);
    if (group) this.#keptForGroups.add(group.key, needs[0]);
    if (unplaced) this.memory.lackedNodes.add(unit.key);
    return unplaced;
  }

  /** Keeps a node for a started group's vacancy. With the key of the `unit` that is to fill it, it does so until that one's turn. */
  *keepVacant(group: Group, need: NodeNeed, unit?: string): Pausable<void> {
    const room = yield* this.room();
    if (!room) return;
    yield* new Seating(room, 'kept', { siblings: this.#roomOf(group) }).all([need]);
    this.#keptForGroups.add(group.key, need);
    if (unit === undefined) return;
    const held = getOrCreate(this.#heldForMembers, unit, (): NodeNeed[] => []);
    held.push(need);
    this.old.kept.set(unit, held);
    room.handTo(unit, need);
  }

  /** Whether this plan has taken or kept nodes for a unit, or holds those that evictions have freed for it. */
  isServing(unit: string | undefined): boolean {
    return (
      unit !== undefined &&
      (this.#takenBy.has(unit) || this.memory.kept.has(unit) || this.claimants.has(unit))
    );
  }

  /** A started group's replacement goes before every other unit, even one that room was made for. So this comes after those. */
  holdForClaimants(): void {
    this.#isPastMembers = true;
    const room = this.#built?.room;
    for (const key of room ? this.#unheld.splice(0) : []) {
      room?.promises.forgetKept(key);
      room?.hold(key, this.old.kept.get(key) ?? []);
    }
  }

  /** The room that is kept for a started group, which its eviction would free too. */
  keptForGroup(group: string): Allocation[] {
    return this.#keptForGroups.get(group).flatMap((need) => this.#built?.room.promises.keptFor(need) ?? []);
  }

  /** Keeps the room that evictions are making for a unit. */
  *keepComing({ unit }: Turn, { needs }: Assignment, seats: readonly Seat[]): Pausable<void> {
    if (seats.length === 0) return;
    (yield* this.room())?.keepComing(seats);
    this.memory.lackedNodes.add(unit.key);
    this.memory.kept.set(unit.key, needs);
  }

  keepFromBorrowers(team: Account | undefined, need: NodeNeed): void {
    const sets = getOrCreate(this.#keptFromBorrowers, team, () => new Set<ReadonlySet<string>>());
    if (this.occupancy) sets.add(eligibleNames(need, this.occupancy.inventory));
  }

  *fitsKeptRoom(need: NodeNeed): Pausable<boolean> {
    return (yield* this.room())?.fitsKeptRoom(need) ?? false;
  }

  /** A claimant goes early only for the room that is being made for it, so it leaves what is kept for those that it passes. */
  #barredFor({ key, isMember }: Unit, { promises }: NodeRoom): Limits['isBarred'] {
    if (isMember || !this.claimants.has(key)) return undefined;
    const own = new Set(this.old.kept.get(key)?.map(({ node }) => node));
    return (node) => promises.wasKept(node) && !own.has(node);
  }

  /** What a group's running pods have, by node. */
  #roomOf({ key }: Group): Siblings {
    const { occupancy, snapshot } = this;
    return (node) =>
      (snapshot.nodes?.devicePodsOn(node) ?? [])
        .filter((pod) => isActive(pod) && snapshot.pods.chargeKeyOf(pod).target === key)
        .flatMap((pod) => occupancy?.heldBy(pod) ?? []);
  }

  *#build(): Pausable<Built | undefined> {
    const { snapshot, occupancy } = this;
    if (this.#built || !occupancy) return this.#built;
    // A pod is either among the occupants or on its way, so both are read with no pause between.
    const left = membersThatLeft(this.upkeep, snapshot);
    const released = [
      ...onTheirWay(snapshot, this.upkeep.memory, this.surroundingsOf),
      ...left.map((pod) => needOfReleased(pod, snapshot, this.surroundingsOf)),
    ];
    yield* occupancy.freeze(left);
    const room = new NodeRoom(occupancy, snapshot, this.undoLog);
    const siblingsOf = (group: Group) => this.#roomOf(group);
    const racks = new RackPlan(room, { snapshot, started: this.upkeep.memory.groups, siblingsOf });
    this.#built = { room, placements: new Placements(room), racks };
    for (const needOf of released) {
      const need = needOf();
      const depth = need?.pod?.demand.unbound?.domainDepth;
      if (need && depth) pin(need, occupancy.topologyOf(need)?.domainOf(need.node, depth));
      if (need?.pod) need.releasedAt = releasedAt(need.pod, this.upkeep.memory, snapshot);
      if (need) yield* new Seating(room, 'onItsWay').all([need]);
      yield;
    }
    for (const [key, needs] of this.old.kept) {
      const pod = needs[0]?.pod;
      const group = pod && this.upkeep.groupOf(pod);
      if (this.claimants.has(key) && group && hasStarted(group)) room.hold(key, needs);
      else {
        if (this.claimants.has(key)) this.#unheld.push(key);
        room.rememberKept(key, needs);
      }
      yield;
    }
    if (this.#isPastMembers) this.holdForClaimants();
    return this.#built;
  }
}
