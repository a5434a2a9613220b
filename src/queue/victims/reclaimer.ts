import type { Consumer } from '../../api/fields.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { NamespacedName } from '../../api/resource.ts';
import { consumerKey, sharesOf, type Account } from '../../quota/account.ts';
import type { Assignment } from '../assignment.ts';
import { type Capacity, type Lack } from '../capacity.ts';
import type { Seat } from '../nodes/timetable.ts';
import { keepsFromShare, type Obstacle } from '../reason.ts';
import type { Reclaim } from '../steps.ts';
import { isLoan, isOwner, type Turn, type Unit } from '../units.ts';
import { BINDING_TIME } from '../time/ends.ts';
import { loansOf, type Loan } from './loans.ts';
import {
  awaitsVictims,
  barOf,
  hasFreedRoom,
  ownerOf,
  type PendingRoom,
  type ResumedReclaims,
} from './memory.ts';
import { diagnose, teamsWithStuckPods, whyNoEviction } from './obstacles.ts';
import { Prospects } from './prospects.ts';
import { mayReclaim } from './rights.ts';
import { evictionOf } from './rules.ts';
import { VictimSearch } from './search.ts';
import { VictimSet } from './set.ts';
import type { Want } from './want.ts';
import { Wants } from './wants.ts';

/** The unit waits in any case. Its `lack` says whether room is on its way, or why none could be made. */
interface Outcome {
  lack: Lack;
  step?: Reclaim;
}

const LAST_RESORT_AFTER = new Set<Obstacle['code']>(['NoVictims', 'DisruptionBudgets', 'EvictionRefused']);

/** Equal for two searches that would fail alike. */
function requestOf(
  { signature, startedGroup }: Unit,
  { needs, cost }: Assignment,
  rights: readonly unknown[],
): string {
  const domain = startedGroup ? needs[0]?.pinned?.domain.id : undefined;
  const models = new Set([domain, ...needs.map(({ model }) => model)].filter(Boolean));
  return `${signature} ${rights.join()} ${[...models].join()} ${cost.map(({ account, amount }) => `${account.type} ${amount}`).join()}`;
}

/** Makes room by eviction for the units of one plan. */
export class Reclaimer {
  #victims?: VictimSet;
  #knownProspects?: Prospects;
  #stuckTeams?: ReadonlySet<string>;
  readonly #blockingPdbs = new Map<string, NamespacedName>();
  /** By the key of a loan: the unit that an earlier plan had it evicted for. */
  readonly #evictedFor = new Map<string, string>();
  readonly wants: Wants;

  constructor(
    private readonly capacity: Capacity,
    private readonly reclaims: ResumedReclaims,
  ) {
    this.wants = new Wants(capacity, (account) => this.#victims?.coming(account) ?? 0n);
    for (const [unit, { victims, evicting }] of reclaims.memory.claimants)
      for (const victim of victims) if (evicting.has(victim)) this.#evictedFor.set(victim, unit);
  }

  /** The units that room is being made for, by key. */
  get claimants(): ReadonlyMap<string, PendingRoom> {
    return this.reclaims.memory.claimants;
  }

  /** One of a team's PodDisruptionBudgets that this plan has found to block a reclaim. */
  blockingPdbOf(team: Consumer): NamespacedName | undefined {
    return this.#blockingPdbs.size > 0 ? this.#blockingPdbs.get(consumerKey(team)) : undefined;
  }

  /** The loans of a team, by its account in a profile's total. */
  *loansOf(team: Account): Pausable<readonly Loan[]> {
    return (yield* this.#prospects()).loansOf(team);
  }

  *allLoans(): Pausable<Iterable<Loan>> {
    return (yield* this.#victimSet()).loans.values();
  }

  /** Tries each option in turn, until room can be made for one. */
  *makeRoom(turn: Turn, lacks: readonly [Lack, ...Lack[]]): Pausable<Outcome> {
    const { unit } = turn;
    let [first] = lacks;
    const [{ snapshot, quota }, { clocks }] = [this.capacity, this.reclaims];
    const wantsShare = isOwner(turn);
    if (!mayReclaim(turn, snapshot) || (turn.standing === 'borrower' && first.unplaced?.isBehind))
      return { lack: first };
    const overridesBudgets = wantsShare && clocks.resume(unit);
    let obstacle: Obstacle | undefined;
    for (const lack of lacks) {
      const { assignment } = lack;
      const isCapKept = assignment.cost.some(({ account }) => account.caps && quota.isKept(account));
      if (assignment.lacking.length > 0 || (turn.mayBeFirst && isCapKept)) continue;
      const want = { ...this.wants.of(turn, assignment), overridesBudgets, sparesOwners: true };
      let outcome = yield* this.#search(turn, assignment, want);
      // A department's share is taken from a team that is within its own only where no loan will soon do.
      const isLastResort = 'code' in outcome && LAST_RESORT_AFTER.has(outcome.code);
      if (isLastResort && want.pools.some((pool) => sharesOf(pool).length > 1))
        outcome = yield* this.#search(turn, assignment, { ...want, sparesOwners: false });
      if ('lack' in outcome) return outcome;
      // The best option may be to take what is free, or another model. One that awaits its victims keeps their room.
      if (outcome.code === 'AwaitsVictims' && !(yield* this.#isForItsVictims(first))) first = lack;
      if (wantsShare && keepsFromShare(outcome))
        for (const { team: holder, ...pdb } of outcome.disruptionBudgets)
          this.#blockingPdbs.set(consumerKey(holder), pdb);
      if (obstacle?.code !== 'DisruptionBudgets') obstacle = outcome;
    }
    if (wantsShare) return { lack: { ...first, obstacle: obstacle && clocks.withEnd(unit, obstacle) } };
    // It is usual for a borrower to have nothing to evict.
    return { lack: obstacle?.code === 'NoVictims' ? first : { ...first, obstacle } };
  }

  *#isForItsVictims({ assignment: { lacking, needs } }: Lack): Pausable<boolean> {
    const room = needs.length > 0 ? yield* this.capacity.nodes.room() : undefined;
    return (
      lacking.length === 0 && needs.every((need) => need.node === undefined || room?.assignedNodeOf(need))
    );
  }

  /** The seats that a borrower would have once the loans of other teams that started after a time have ended, if it would fit then. */
  *roomOnceLoansEnd(turn: Turn, assignment: Assignment, startedAfter: number): Pausable<Seat[] | undefined> {
    const [{ nodes }, victims] = [this.capacity, yield* this.#victimSet()];
    yield* nodes.prepare(turn.unit, assignment);
    if (assignment.needs.length > 0) yield* victims.findOnNodes();
    const want: Want = {
      ...this.wants.of(turn, assignment, 'all'),
      causes: ['AboveShare'],
      supposesEndsAfter: startedAfter,
      waived: ['MinRunTime', 'EvictionRefused', 'DisruptionBudgets'],
    };
    const seatsFor = (supposed: Want) => VictimSearch.suppose(supposed, victims, ({ seats }) => [...seats]);
    // A team fills its share again, and so frees no quota. But its next pods can go to other nodes.
    const hasQuota = yield* seatsFor({ ...want, needs: [], sparesOwners: true });
    return hasQuota && (yield* seatsFor({ ...want, overdrafts: [] }));
  }

  *#search(turn: Turn, assignment: Assignment, want: Want): Pausable<Outcome | Obstacle> {
    const [{ unit, standing }, team] = [turn, turn.team?.key ?? ''];
    const [{ snapshot, upkeep, nodes }, { memory, searches }] = [this.capacity, this.reclaims];
    const earlier = memory.claimants.get(unit.key);
    const isEarly = standing === 'borrower' && hasFreedRoom(earlier);
    // Room that is coming anyway is no reason for a borrower to go before the others.
    const mustEvict = standing === 'borrower' && (!earlier || earlier.isStalled);
    if (mustEvict && !(yield* this.#prospects()).hasAny(turn.team, want)) return { code: 'NoVictims' };
    yield* nodes.prepare(unit, assignment);
    const bar = barOf(unit, team, memory, snapshot);
    const request = requestOf(unit, assignment, [
      bar?.code,
      want.overridesBudgets,
      want.sparesOwners,
      isLoan(turn),
      ...want.causes,
    ]);
    const known = earlier ? undefined : searches.begin(team, request);
    if (known) return known;

    const victims = yield* this.#victimSet();
    if (assignment.needs.length > 0) yield* victims.findOnNodes();
    const isAwaiting = earlier !== undefined && awaitsVictims(earlier, victims.loans, snapshot);
    this.#stuckTeams ??= teamsWithStuckPods(snapshot, upkeep.memory);
    const forbidden = whyNoEviction(snapshot, bar, this.#stuckTeams.has(team));
    const undo = nodes.undoLog.checkpoint();
    // A borrower goes before the owners only for the room that it has made, and may make no more until its usual turn.
    const causes = isAwaiting || forbidden || isEarly ? [] : want.causes;
    const isForAnother = ({ key }: Loan) =>
      !unit.isMember && (this.#evictedFor.get(key) ?? unit.key) !== unit.key;
    const search = new VictimSearch({ ...want, causes, isForAnother }, victims);
    const own = [...(earlier?.victims ?? [])].flatMap((victim) => victims.loans.get(victim) ?? []);
    const hasRoom = yield* search.run(own.filter((loan) => loan.isEnding && !victims.has(loan)));
    if (hasRoom && (!mustEvict || search.victims.some(({ cause }) => cause)))
      return this.#begin(turn, assignment, search);
    undo();
    if (hasRoom) return searches.failed(team, request, { code: 'NoVictims' });
    if (isAwaiting) {
      // A later claimant's victims on its node still count as running. To keep another node would take that from a third.
      for (const need of assignment.needs) need.awaitsLoans = true;
      return { code: 'AwaitsVictims' };
    }
    // A member can come before a claimant, and the loans on the nodes that are held for that one are not tried.
    if (!forbidden && unit.isMember && victims.nodes?.hasHolds) return { code: 'AwaitsSearch' };
    const obstacle = forbidden ?? (yield* diagnose(want, victims));
    if (earlier) memory.claimants.set(unit.key, { ...earlier, isStalled: true });
    return searches.failed(team, request, obstacle);
  }

  /** Remembers a successful search, and makes the step for the victims that are not ending yet. */
  #begin(turn: Turn, assignment: Assignment, { victims, seats }: VictimSearch): Outcome {
    const [{ unit }, team] = [turn, turn.team?.key ?? ''];
    // An elastic group starts without the pods beyond its minimum.
    const pods = assignment.members.flatMap(({ member }) => member.pod ?? []);
    const [{ key, namespace }, { now, progress, groups, nodes }] = [unit, this.capacity.snapshot];
    const [claimant] = pods;
    // The room is coming from the victims of earlier units, or as holds settle.
    const isByOthers = isLoan(turn) && !turn.victims && victims.every(({ cause }) => !cause);
    if (victims.length === 0 || isByOthers || !claimant)
      return { lack: { assignment, coming: { seats, hasVictims: false } } };

    const { claimants } = this.reclaims.memory;
    const earlier = claimants.get(key);
    const isNew = victims.some(({ loan, cause }) => cause ?? !earlier?.victims.has(loan.key));
    const grace = Math.max(...victims.map(({ loan }) => loan.sharing.maxGracePeriodSeconds)) * 1000;
    claimants.set(key, {
      pods,
      victims: new Set(victims.map(({ loan }) => loan.key)),
      team,
      evicting: new Set([
        ...(earlier?.evicting ?? []),
        ...victims.flatMap(({ loan, cause }) => (cause ? loan.key : [])),
      ]),
      hasEvicted: earlier?.hasEvicted ?? false,
      unjudged: assignment.members.some(({ need }) => need?.isJudged === false) ? ownerOf(unit) : undefined,
      overdueAt: earlier && !isNew ? earlier.overdueAt : now + grace + BINDING_TIME,
    });
    const evictions = victims.flatMap(evictionOf);
    const lack = { assignment, coming: { seats, hasVictims: true } };
    if (evictions.length === 0 || progress.inFlight.has(`reclaim/${key}`)) return { lack };
    const view = { claimsVersion: groups.version, unseenNodes: nodes?.unseen() ?? [] };
    return {
      lack,
      step: { type: 'reclaim', key: `reclaim/${key}`, namespace, claimant, victims: evictions, view },
    };
  }

  *#prospects(): Pausable<Prospects> {
    return (this.#knownProspects ??= new Prospects(yield* this.#victimSet()));
  }

  *#victimSet(): Pausable<VictimSet> {
    if (this.#victims) return this.#victims;
    const loans = this.reclaims.loans ?? (yield* loansOf(this.capacity.snapshot, this.capacity.upkeep));
    for (const key of this.reclaims.memory.lingering) loans.delete(key);
    return (this.#victims = new VictimSet(loans, this.capacity));
  }
}
