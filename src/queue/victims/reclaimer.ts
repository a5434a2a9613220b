import { getOrCreate } from '../../api/collections.ts';
import type { Consumer } from '../../api/fields.ts';
import type { Pausable } from '../../api/pausable.ts';
import { larger, smaller } from '../../api/quantity.ts';
import type { NamespacedName } from '../../api/resource.ts';
import { consumerKey, isShared, teamOf, type Account } from '../../quota/account.ts';
import { TallyWithHolds } from '../../quota/tally.ts';
import type { Assignment } from '../assignment.ts';
import type { Capacity, Lack } from '../capacity.ts';
import { nodeHoldOf } from '../nodes/holds.ts';
import { deviceCountOf, type NodeNeed } from '../nodes/need.ts';
import type { Obstacle, Reason } from '../reason.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { Reclaim } from '../steps.ts';
import type { Turn, Unit } from '../units.ts';
import { BINDING_TIME, type Upkeep } from '../upkeep.ts';
import { loansOf, type Loan } from './loans.ts';
import { awaitsVictims, carriedOver, SearchTurns, type ReclaimMemory } from './memory.ts';
import { diagnose, teamsWithStuckPods, whyNoEviction } from './obstacles.ts';
import { evictionOf, type Want } from './rules.ts';
import { VictimSearch } from './search.ts';
import { VictimSet } from './set.ts';

/** The unit waits in any case: with `reason` if room is on its way, and with `obstacle` if none could be made. */
interface Outcome {
  reason?: Reason;
  step?: Reclaim;
  obstacle?: Obstacle;
}

/** Makes room by eviction for the entitled units of one plan. */
export class Reclaimer {
  #victims?: VictimSet;
  #stuckTeams?: ReadonlySet<string>;
  readonly #blockingBudgets = new Map<string, NamespacedName>();
  readonly #unsettledByAccount = new Map<string, bigint>();

  private constructor(
    private readonly snapshot: QueueSnapshot,
    private readonly upkeep: Upkeep,
    private readonly capacity: Capacity,
    readonly memory: ReturnType<typeof carriedOver>,
    private readonly searches: SearchTurns,
  ) {}

  /** Takes up the reclaims of earlier plans. */
  static *resume(
    snapshot: QueueSnapshot,
    upkeep: Upkeep,
    capacity: Capacity,
    old: ReclaimMemory,
  ): Pausable<Reclaimer> {
    const loans = old.claimants.size + old.stuck.size > 0 ? yield* loansOf(snapshot, upkeep) : undefined;
    const memory = carriedOver(old, loans ?? new Map(), snapshot);
    const reclaimer = new Reclaimer(
      snapshot,
      upkeep,
      capacity,
      memory,
      new SearchTurns(old.searched, memory.searched),
    );
    if (loans) reclaimer.#victims = reclaimer.#victimSetOf(loans);
    for (const [key, { hold }] of memory.claimants) capacity.holds.set(key, hold);
    return reclaimer;
  }

  /** One of a team's PodDisruptionBudgets that this plan has found to block a reclaim. */
  blockingBudgetOf(team: Consumer): NamespacedName | undefined {
    return this.#blockingBudgets.size > 0 ? this.#blockingBudgets.get(consumerKey(team)) : undefined;
  }

  /** Tries each option in turn. If room can be made for one, its quota and nodes are taken. */
  *makeRoom({ unit, team }: Turn, lacks: readonly Lack[]): Pausable<Outcome> {
    let obstacle: Obstacle | undefined;
    for (const { assignment } of lacks) {
      const outcome = yield* this.#search(unit, team?.key ?? '', assignment);
      if (!outcome.obstacle) return outcome;
      if (outcome.obstacle.code === 'DisruptionBudgets')
        for (const { team: holder, ...budget } of outcome.obstacle.budgets)
          this.#blockingBudgets.set(consumerKey(holder), budget);
      if (obstacle?.code !== 'DisruptionBudgets') obstacle = outcome.obstacle;
    }
    if (lacks[0]) this.#writeOff(lacks[0].assignment);
    return { obstacle };
  }

  *#search(unit: Unit, team: string, assignment: Assignment): Pausable<Outcome> {
    const { snapshot, capacity, memory } = this;
    const earlier = memory.claimants.get(unit.key);
    const isBarred = memory.barred.has(unit.key);
    const request = `${unit.signature} ${assignment.cost.map(({ account, amount }) => `${account.type} ${amount}`).join()}`;
    const known = earlier ? undefined : this.searches.begin(team, request);
    if (known) return { obstacle: known };

    const victims = (this.#victims ??= this.#victimSetOf(yield* loansOf(snapshot, this.upkeep)));
    if (assignment.needs.length > 0) yield* victims.findOnNodes();
    const isAwaiting = earlier !== undefined && awaitsVictims(earlier, victims.loans, snapshot.now);
    this.#stuckTeams ??= teamsWithStuckPods(snapshot, this.upkeep.memory);
    const forbidden = whyNoEviction(snapshot, isBarred, this.#stuckTeams.has(team));
    const want = this.#wantOf(assignment);
    const undo = capacity.undoLog.checkpoint();
    const search = new VictimSearch({ ...want, mayEvict: !isAwaiting && !forbidden }, victims);
    const own = [...(earlier?.victims ?? [])].flatMap((victim) => victims.loans.get(victim) ?? []);
    if (yield* search.run(own.filter((loan) => loan.isEnding && !victims.has(loan)))) {
      capacity.quota.take(assignment.charges);
      return this.#begin(unit, search, want.needs, victims);
    }
    undo();
    if (isAwaiting) return { obstacle: { code: 'AwaitsVictims' } };
    const obstacle = forbidden ?? (yield* diagnose(want, victims));
    if (!isBarred) this.searches.failed(team, request, obstacle);
    return { obstacle };
  }

  /** A unit for which no room could be made keeps its quota. Later units must not evict for that part of their overdraft. */
  #writeOff(assignment: Assignment): void {
    for (const { account, amount } of this.#wantOf(assignment).overdrafts) {
      const growth = assignment.cost.find((one) => one.account.key === account.key)?.amount ?? 0n;
      const unmet = amount - (this.#victims?.coming(account) ?? 0n);
      this.#victims?.writeOff(account, larger(0n, smaller(growth, unmet)));
    }
  }

  #wantOf({ charges, cost, needs }: Assignment): Want {
    const after = this.capacity.quota.after(charges);
    const shared = cost.map(({ account }) => account).filter(isShared);
    const teams = shared.flatMap((account) => teamOf(account) ?? []);
    return {
      overdrafts: shared.map((account) => ({
        account,
        amount: after.overdraft(account) - this.#unsettled(account),
      })),
      needs,
      pools: new Set(shared.flatMap((account) => account.shared?.pool ?? [])),
      ownUse: new Map(teams.map((team) => [team.key, after.use(team).total])),
      mayEvict: true,
    };
  }

  /** The holds of writes that are not the queue's own. Most have failed, so nothing is evicted to make up for them. */
  #unsettled(account: Account): bigint {
    return getOrCreate(this.#unsettledByAccount, account.key, () => {
      const { snapshot } = this;
      const withHolds = new TallyWithHolds(snapshot.ledger.tallyWithHolds(account));
      const live = new TallyWithHolds(snapshot.quota.tally(account));
      for (const step of snapshot.progress.inFlight.values())
        for (const charge of 'charges' in step ? step.charges : [])
          if (charge.account.key === account.key)
            for (const tally of [withHolds, live]) tally.raise(charge.key, charge.amount);
      return larger(0n, withHolds.total - live.total);
    });
  }

  /** Remembers a successful search, holds its nodes, and makes the step for the victims that are not ending yet. */
  #begin(
    { key, namespace, pods, cost }: Unit,
    { victims, taken }: VictimSearch,
    needs: readonly NodeNeed[],
    victimSet: VictimSet,
  ): Outcome {
    const { now, progress } = this.snapshot;
    const { holds } = this.capacity;
    for (const { loan } of victims)
      for (const { node } of victimSet.allocationsOf(loan)) holds.vacating.add(node);
    victimSet.nodes?.reopen();
    const [claimant] = pods;
    // The room is coming from the victims of earlier units, or as holds settle.
    if (victims.length === 0 || !claimant) return { reason: { code: 'RoomBeingFreed' } };

    const earlier = this.memory.claimants.get(key);
    const isNew = victims.some(({ loan, cause }) => cause ?? !earlier?.victims.has(loan.key));
    const grace = Math.max(...victims.map(({ loan }) => loan.sharing.maxGracePeriodSeconds)) * 1000;
    const hold = nodeHoldOf(taken, needs);
    this.memory.claimants.set(key, {
      pods,
      victims: new Set(victims.map(({ loan }) => loan.key)),
      hold,
      podSize: needs.reduce((most, need) => Math.max(most, deviceCountOf(need)), 0),
      overdueAt: earlier && !isNew ? earlier.overdueAt : now + grace + BINDING_TIME,
    });
    holds.set(key, hold);
    const evictions = victims.flatMap((victim) => evictionOf(victim, cost));
    const step: Reclaim = { type: 'reclaim', key: `reclaim/${key}`, namespace, claimant, victims: evictions };
    const isDue = evictions.length > 0 && !progress.inFlight.has(step.key);
    return { reason: { code: 'Reclaiming' }, step: isDue ? step : undefined };
  }

  #victimSetOf(loans: Map<string, Loan>): VictimSet {
    for (const key of this.memory.stuck) loans.delete(key);
    return new VictimSet(loans, this.capacity);
  }
}
