import { getOrCreate } from '../../api/collections.ts';
import type { Consumer } from '../../api/fields.ts';
import type { Pausable } from '../../api/pausable.ts';
import { larger, smaller } from '../../api/quantity.ts';
import type { NamespacedName } from '../../api/resource.ts';
import { consumerKey, isShared, teamOf, type Account } from '../../quota/account.ts';
import { TallyWithHolds } from '../../quota/tally.ts';
import type { Assignment } from '../assignment.ts';
import type { Capacity, Lack } from '../capacity.ts';
import type { Obstacle } from '../reason.ts';
import type { Reclaim } from '../steps.ts';
import type { Turn, Unit } from '../units.ts';
import { BINDING_TIME } from '../upkeep.ts';
import { loansOf } from './loans.ts';
import { awaitsVictims, barOf, ownerOf, type ResumedReclaims } from './memory.ts';
import { diagnose, teamsWithStuckPods, whyNoEviction } from './obstacles.ts';
import { evictionOf, type Want } from './rules.ts';
import { VictimSearch } from './search.ts';
import { VictimSet } from './set.ts';

/** The unit waits in any case. Its `lack` says whether room is on its way, or why none could be made. */
interface Outcome {
  lack: Lack;
  step?: Reclaim;
}

/** Makes room by eviction for the entitled units of one plan. */
export class Reclaimer {
  #victims?: VictimSet;
  #stuckTeams?: ReadonlySet<string>;
  readonly #blockingPdbs = new Map<string, NamespacedName>();
  readonly #unsettledByAccount = new Map<string, bigint>();

  constructor(
    private readonly capacity: Capacity,
    private readonly reclaims: ResumedReclaims,
  ) {}

  /** The units that room is being made for, by key. */
  get claimants(): ReadonlyMap<string, unknown> {
    return this.reclaims.memory.claimants;
  }

  /** One of a team's PodDisruptionBudgets that this plan has found to block a reclaim. */
  blockingPdbOf(team: Consumer): NamespacedName | undefined {
    return this.#blockingPdbs.size > 0 ? this.#blockingPdbs.get(consumerKey(team)) : undefined;
  }

  /** Tries each option in turn, until room can be made for one. */
  *makeRoom({ unit, team }: Turn, lacks: readonly [Lack, ...Lack[]]): Pausable<Outcome> {
    let obstacle: Obstacle | undefined;
    for (const { assignment } of lacks) {
      const outcome = yield* this.#search(unit, team?.key ?? '', assignment);
      if ('lack' in outcome) return outcome;
      if (outcome.code === 'DisruptionBudgets')
        for (const { team: holder, ...pdb } of outcome.disruptionBudgets)
          this.#blockingPdbs.set(consumerKey(holder), pdb);
      if (obstacle?.code !== 'DisruptionBudgets') obstacle = outcome;
    }
    this.#writeOff(lacks[0].assignment, yield* this.#victimSet());
    return { lack: { ...lacks[0], obstacle } };
  }

  *#search(unit: Unit, team: string, assignment: Assignment): Pausable<Outcome | Obstacle> {
    const [{ snapshot, upkeep, nodes }, { memory, searches }] = [this.capacity, this.reclaims];
    yield* nodes.prepare(unit, assignment);
    const earlier = memory.claimants.get(unit.key);
    const bar = barOf(unit, team, memory, snapshot);
    const domain = unit.startedGroup ? assignment.needs[0]?.pinned?.domain.id : undefined;
    const models = [domain, ...assignment.needs.map(({ model }) => model)].filter(Boolean);
    const request = `${unit.signature} ${bar?.code ?? ''} ${[...new Set(models)].join()} ${assignment.cost.map(({ account, amount }) => `${account.type} ${amount}`).join()}`;
    const known = earlier ? undefined : searches.begin(team, request);
    if (known) return known;

    const victims = yield* this.#victimSet();
    if (assignment.needs.length > 0) yield* victims.findOnNodes();
    const isAwaiting = earlier !== undefined && awaitsVictims(earlier, victims.loans, snapshot.now);
    this.#stuckTeams ??= teamsWithStuckPods(snapshot, upkeep.memory);
    const forbidden = whyNoEviction(snapshot, bar, this.#stuckTeams.has(team));
    const want = this.#wantOf(assignment);
    const undo = nodes.undoLog.checkpoint();
    const search = new VictimSearch({ ...want, mayEvict: !isAwaiting && !forbidden }, victims);
    const own = [...(earlier?.victims ?? [])].flatMap((victim) => victims.loans.get(victim) ?? []);
    if (yield* search.run(own.filter((loan) => loan.isEnding && !victims.has(loan))))
      return this.#begin(unit, team, assignment, search);
    undo();
    if (isAwaiting) return { code: 'AwaitsVictims' };
    // A member can come before a claimant, and the loans on the nodes that are held for that one are not tried.
    if (!forbidden && unit.isMember && victims.nodes?.hasHolds) return { code: 'AwaitsSearch' };
    const obstacle = forbidden ?? (yield* diagnose(want, victims));
    if (earlier) memory.claimants.set(unit.key, { ...earlier, isStalled: true });
    searches.failed(team, request, obstacle);
    return obstacle;
  }

  /** A unit for which no room could be made keeps its quota. Later units must not evict for that part of their overdraft. */
  #writeOff(assignment: Assignment, victims: VictimSet): void {
    for (const { account, amount } of this.#wantOf(assignment).overdrafts) {
      const growth = assignment.cost.find((one) => one.account.key === account.key)?.amount ?? 0n;
      const unmet = amount - victims.coming(account);
      victims.writeOff(account, larger(0n, smaller(growth, unmet)));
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
      const { snapshot } = this.capacity;
      const withHolds = new TallyWithHolds(snapshot.ledger.tallyWithHolds(account));
      const live = new TallyWithHolds(snapshot.quota.tally(account));
      for (const step of snapshot.progress.inFlight.values())
        for (const charge of 'charges' in step ? step.charges : [])
          if (charge.account.key === account.key)
            for (const tally of [withHolds, live]) tally.raise(charge.key, charge.amount);
      return larger(0n, withHolds.total - live.total);
    });
  }

  /** Remembers a successful search, and makes the step for the victims that are not ending yet. */
  #begin(unit: Unit, team: string, assignment: Assignment, { victims, seats }: VictimSearch): Outcome {
    // An elastic group starts without the pods beyond its minimum.
    const pods = assignment.members.flatMap(({ member }) => member.pod ?? []);
    const [{ key, namespace, cost }, { now, progress, groups, nodes }] = [unit, this.capacity.snapshot];
    const [claimant] = pods;
    // The room is coming from the victims of earlier units, or as holds settle.
    if (victims.length === 0 || !claimant)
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
    const evictions = victims.flatMap((victim) => evictionOf(victim, cost));
    const lack = { assignment, coming: { seats, hasVictims: true } };
    if (evictions.length === 0 || progress.inFlight.has(`reclaim/${key}`)) return { lack };
    const view = { claimsVersion: groups.version, unseenNodes: nodes?.unseen() ?? [] };
    return {
      lack,
      step: { type: 'reclaim', key: `reclaim/${key}`, namespace, claimant, victims: evictions, view },
    };
  }

  *#victimSet(): Pausable<VictimSet> {
    if (this.#victims) return this.#victims;
    const loans = this.reclaims.loans ?? (yield* loansOf(this.capacity.snapshot, this.capacity.upkeep));
    for (const key of this.reclaims.memory.lingering) loans.delete(key);
    return (this.#victims = new VictimSet(loans, this.capacity));
  }
}
