import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { larger, smaller } from '../../api/quantity.ts';
import { objectKey } from '../../api/resource.ts';
import { teamOf, type Account } from '../../quota/account.ts';
import { TallyWithHolds } from '../../quota/tally.ts';
import type { Candidate, Planning } from '../candidate.ts';
import { costIn } from '../fit-members.ts';
import { groupRefOf } from '../groups.ts';
import { nodeHoldOf, type HeldNodes } from '../held-nodes.ts';
import { deviceCountOf, type NodeNeed } from '../node-need.ts';
import type { Obstacle, Reason } from '../reason.ts';
import type { Reclaim } from '../steps.ts';
import { BINDING_TIME } from '../unbound-pods.ts';
import { LoansOnNodes } from './loans-on-nodes.ts';
import { evictionOf, loansOf, type Loan, type LoanInputs } from './loans.ts';
import { Obstacles } from './obstacles.ts';
import { awaitsVictims, carriedOver, type ReclaimMemory } from './reclaim-memory.ts';
import type { Steered } from './steering-options.ts';
import { VictimSearch, type Want } from './victim-search.ts';
import { VictimSet, type Claimant } from './victim-set.ts';

/** Each search weighs every node, so a team's further units wait for the next plan. */
const SEARCHES_PER_TEAM = 32;

export interface ReclaimInputs extends LoanInputs {
  heldNodes: HeldNodes;
}

/**
 * The unit waits in any case. `isUnderWay` is false if no room could be made.
 */
type ReclaimResult =
  { isUnderWay: true; reason: Reason; step?: Reclaim } | { isUnderWay: false; obstacle: Obstacle };

const reclaimKeyOf = (unit: string): string => `reclaim/${unit}`;

/** Makes room by eviction for the entitled units of one plan. */
export class Reclaimer {
  #state: ReturnType<typeof carriedOver> = { claimants: new Map(), stuck: new Set(), barred: new Map() };
  readonly obstacles: Obstacles;
  #victimSet?: VictimSet;
  #nodes?: LoansOnNodes;
  readonly #unsettledByAccount = new Map<string, bigint>();
  /** How many searches each team has had in this plan. */
  readonly #searches = new Map<string, number>();
  /** Failed searches, by the unit's signature and cost. Victims only get fewer during a plan, so an equal unit would fail too. */
  readonly #failures = new Map<string, ReclaimResult>();

  constructor(
    private readonly planning: Planning,
    private readonly inputs: ReclaimInputs,
  ) {
    this.obstacles = new Obstacles(planning.snapshot, inputs.unboundSince);
  }

  get memory(): ReclaimMemory {
    return this.#state;
  }

  /** Takes up the reclaims of earlier plans. */
  *resume(old: ReclaimMemory): Pausable<void> {
    const hasReclaims = old.claimants.size + old.stuck.size > 0;
    const loans = hasReclaims ? yield* this.#loans() : new Map<string, Loan>();
    this.#state = carriedOver(old, loans, this.planning.snapshot);
    if (hasReclaims) this.#victimSet = this.#victimSetOf(loans);
    for (const [key, { hold }] of this.#state.claimants) this.inputs.heldNodes.set(key, hold);
  }

  /** If this succeeds, the unit's room and nodes are taken. `team` is the key of its team's account. */
  *reclaim(candidate: Candidate, team: string, steered: Steered): Pausable<ReclaimResult> {
    const { key, signature } = candidate;
    const { snapshot, allocator } = this.planning;
    const earlier = this.#state.claimants.get(key);
    const failureKey = `${signature} ${steered.fitted.cost.map(({ account, amount }) => `${account.type} ${amount}`).join()}`;
    const searches = this.#searches.get(team) ?? 0;
    const known = earlier ? undefined : this.#failures.get(failureKey);
    if (known) return known;
    if (!earlier && searches >= SEARCHES_PER_TEAM)
      return {
        isUnderWay: false,
        obstacle: { code: 'AwaitsTurn' },
      };
    if (!earlier) this.#searches.set(team, searches + 1);

    const victimSet = (this.#victimSet ??= this.#victimSetOf(yield* this.#loans()));
    const isAwaiting = earlier !== undefined && awaitsVictims(earlier, victimSet.loans, snapshot.now);
    const forbidden = this.obstacles.whyNoEviction(team, this.#state.barred.has(key));
    const { claimant, want } = this.#searchInputsOf(steered);
    const nodes = steered.needs.length > 0 ? yield* this.#loansOnNodes(victimSet) : this.#nodes;
    const search = new VictimSearch(
      { ...claimant, mayEvict: !isAwaiting && !forbidden },
      want,
      victimSet,
      nodes,
    );
    const own = [...(earlier?.victims ?? [])].flatMap((victim) => victimSet.loans.get(victim) ?? []);
    if (yield* search.run(own.filter((loan) => loan.isEnding && !victimSet.has(loan)))) {
      allocator.room.take(steered.fitted.charges);
      return this.#begin(candidate, search, want.needs, nodes);
    }
    search.undo();
    if (isAwaiting) return { isUnderWay: false, obstacle: { code: 'AwaitsVictims' } };
    const obstacle =
      forbidden ??
      (yield* this.obstacles.diagnose(
        (waivers) => new VictimSearch({ ...claimant, waivers }, want, victimSet, nodes),
        victimSet,
      ));
    const failure: ReclaimResult = { isUnderWay: false, obstacle };
    if (!this.#state.barred.has(key)) this.#failures.set(failureKey, failure);
    return failure;
  }

  /** Takes the quota of a unit for which no room could be made, so that what is free is kept for it. */
  keepRoom(steered: Steered): void {
    const { room } = this.planning.allocator;
    for (const { account, amount } of this.#searchInputsOf(steered).want.overdrafts) {
      const growth = costIn(steered.fitted, account);
      const unmet = amount - (this.#victimSet?.coming(account) ?? 0n);
      this.#victimSet?.writeOff(account, larger(0n, smaller(growth, unmet)));
    }
    room.take(steered.fitted.charges);
  }

  #searchInputsOf({ fitted, needs }: Steered): { claimant: Claimant; want: Want } {
    const { snapshot, allocator } = this.planning;
    const after = allocator.room.trial();
    after.take(fitted.charges);
    const shared = fitted.cost.map(({ account }) => account).filter((account) => account.shared);
    const teams = shared.flatMap((account) => teamOf(account) ?? []);
    const overdrafts = shared.map((account) => ({
      account,
      amount: after.tally(account).total - after.limit(account) - this.#unsettled(account),
    }));
    return {
      claimant: {
        pools: new Set(shared.flatMap((account) => account.shared?.pool ?? [])),
        ownUse: new Map(teams.map((team) => [team.key, after.use(team).total])),
        mayEvict: snapshot.mayEvict === true,
      },
      want: { overdrafts, needs },
    };
  }

  /** The holds of writes that are not the queue's own. Most have failed, so nothing is evicted to make up for them. */
  #unsettled(account: Account): bigint {
    return getOrCreate(this.#unsettledByAccount, account.key, () => {
      const { snapshot } = this.planning;
      const [withHolds, live] = [snapshot.tallyWithHolds(account), snapshot.tally(account)].map(
        (one) => new TallyWithHolds(one),
      );
      for (const step of snapshot.progress.inFlight.values())
        for (const charge of 'charges' in step ? step.charges : [])
          if (charge.account.key === account.key)
            for (const tally of [withHolds, live]) tally?.raise(charge.key, charge.amount);
      return larger(0n, (withHolds?.total ?? 0n) - (live?.total ?? 0n));
    });
  }

  /** Remembers a successful search, holds its nodes, and makes the step for the victims that are not ending yet. */
  #begin(
    { key, unit, cost }: Candidate,
    { victims, taken }: VictimSearch,
    needs: readonly NodeNeed[],
    nodes: LoansOnNodes | undefined,
  ): ReclaimResult {
    const { now } = this.planning.snapshot;
    const { heldNodes } = this.inputs;
    for (const { loan } of victims)
      for (const { node } of nodes?.allocationsOf(loan) ?? []) heldNodes.vacating.add(node);
    nodes?.room.reopen();
    const [claimant] = unit.pods;
    // The room is coming from the victims of earlier units, or as holds settle.
    if (victims.length === 0 || !claimant)
      return {
        isUnderWay: true,
        reason: { code: 'RoomBeingFreed' },
      };

    const earlier = this.#state.claimants.get(key);
    const isNew = victims.some(({ loan, excess }) => excess ?? !earlier?.victims.has(loan.key));
    const grace = Math.max(...victims.map(({ loan }) => loan.sharing.maxGracePeriodSeconds)) * 1000;
    const hold = nodeHoldOf(
      taken.map(({ node }) => node),
      needs,
    );
    this.#state.claimants.set(key, {
      pods: unit.pods,
      victims: new Set(victims.map(({ loan }) => loan.key)),
      hold,
      podSize: needs.reduce((most, need) => Math.max(most, deviceCountOf(need)), 0),
      overdueAt: earlier && !isNew ? earlier.overdueAt : now + grace + BINDING_TIME,
    });
    heldNodes.set(key, hold);
    const evictions = victims.flatMap(({ loan, excess }) =>
      excess
        ? [
            evictionOf(
              loan,
              excess.account,
              cost.some(({ account }) => teamOf(account)?.key === teamOf(excess.account)?.key),
            ),
          ]
        : [],
    );
    const step: Reclaim = {
      type: 'reclaim',
      key: reclaimKeyOf(key),
      namespace: unit.namespace,
      claimant,
      victims: evictions,
    };
    return {
      isUnderWay: true,
      reason: { code: 'Reclaiming' },
      step: evictions.length > 0 ? step : undefined,
    };
  }

  #loans(): Pausable<Map<string, Loan>> {
    const { snapshot, evictions } = this.planning;
    const keys = new Set(
      [...evictions.values()].map(({ key, overdue, others }) =>
        overdue && others.length === 0 && !groupRefOf(overdue) ? objectKey(overdue) : key,
      ),
    );
    return loansOf(snapshot, this.inputs, (key) => keys.has(key));
  }

  #victimSetOf(loans: Map<string, Loan>): VictimSet {
    for (const key of this.#state.stuck) loans.delete(key);
    return new VictimSet(loans, this.planning.snapshot, this.planning.allocator.room);
  }

  *#loansOnNodes(victimSet: VictimSet): Pausable<LoansOnNodes | undefined> {
    const { snapshot, allocator } = this.planning;
    const room = yield* allocator.nodeRoom();
    if (this.#nodes || !room || !snapshot.nodes) return this.#nodes;
    const nodes = (this.#nodes = new LoansOnNodes(room, snapshot.nodes.inventory));
    for (const loan of victimSet.loans.values()) {
      if (!victimSet.has(loan)) nodes.add(loan);
      yield;
    }
    return nodes;
  }
}
