// Plays the part of the leader: it plans whenever something has changed, and carries out each step at once.
import { keptUnderDeny } from '../../controllers/kept-room.ts';
import { describeReason, isHopeless, type Reason } from '../../queue/reason.ts';
import type { QueueAction, Step, Wait } from '../../queue/steps.ts';
import { releaseToWrite, startToWrite } from '../../queue/time/backfill-terms.ts';
import { Backlog } from './backlog.ts';
import type { Plan, SimulatedCluster } from './cluster.ts';
import type { LiveRun, Workloads } from './workloads.ts';

/** Far more than any chain of steps takes. It turns a fault of the planner into an error, where it would hang. */
const MAX_PLANS_AT_ONCE = 10_000;

/** A later job that is just like one that waits for such a reason would be told the same. */
const SHARED_REASONS = new Set<Reason['code']>([
  'LacksQuota',
  'BehindForQuota',
  'KeptFree',
  'LacksNodes',
  'BehindForNodes',
  'HoursSpent',
  'ExceedsLimit',
  'NoNodeFits',
  'NodesReserved',
]);

/** Whether a later job that is just like this one could get something else than the same wait. */
const standsAlone = ({ reason, keepsQuota }: Wait): boolean =>
  keepsQuota ??
  (!SHARED_REASONS.has(reason.code) || ('topology' in reason && reason.topology?.until !== undefined));

const restsOnOthers = ({ isEntitled, start, pods }: Wait): boolean =>
  isEntitled === true ||
  (start !== undefined && 'at' in start) ||
  pods[0]?.demand.withTerms?.terms.priority !== undefined;

export class SimulatedLeader {
  readonly backlog: Backlog<LiveRun>;
  /** When to plan though nothing has happened, in seconds since the epoch. */
  nextPlanAt = Infinity;
  /** Whether a grant has yet to start or end, so that what is hopeless now may not stay so. */
  limitsMayChange = true;
  #waiting: Wait[] = [];
  #plannedRevision?: number;

  constructor(
    private readonly cluster: SimulatedCluster,
    private readonly workloads: Workloads,
    private readonly isExhaustive = false,
  ) {
    this.backlog = new Backlog(isExhaustive);
  }

  /** Plans until nothing more changes. */
  settle(): void {
    const { view, clock } = this.cluster;
    for (let plans = 0; plans < MAX_PLANS_AT_ONCE; plans++) {
      const isCurrent = view.usage.revision === this.#plannedRevision && clock.time < this.nextPlanAt;
      if (isCurrent && !this.backlog.hasNews) return;
      this.#create(this.backlog.reveal());
      this.#plannedRevision = view.usage.revision;
      if (this.#isNeeded()) this.#plan();
      else this.#note([], Infinity);
    }
    throw new Error(`the planner does not come to rest at ${new Date(clock.now()).toISOString()}`);
  }

  /** Gives each run that still waits the reason for that. */
  explainWaits(): void {
    for (const { pods, reason } of this.#waiting) {
      const live = this.workloads.runOf(pods[0]);
      if (live) live.run.reason = describeReason(reason);
    }
  }

  #isNeeded(): boolean {
    const { view, memory, clock } = this.cluster;
    const { queued, unbound } = view.usage;
    return (
      queued.size + unbound.size + memory.reclaims.claimants.size > 0 ||
      view.nodeReservations.bookedAfter(clock.now()).length > 0
    );
  }

  #create(shown: readonly LiveRun[]): void {
    const { cluster, workloads } = this;
    for (const live of shown)
      workloads.adopt(
        live,
        workloads.manifestsOf(live).map((pod) => cluster.store(pod)),
      );
  }

  #plan(): void {
    const plan = this.cluster.plan();
    const missed = this.#missedBy(plan);
    if (missed.length > 0) {
      this.#create(missed);
      return;
    }
    this.cluster.memory = plan.memory;
    for (const step of plan.steps) this.#carryOut(step);
    const waiting = plan.steps.filter((step) => step.type === 'wait');
    this.#note(waiting, plan.validUntil);
    if (this.isExhaustive || !this.#wentAsPlanned(plan)) return;
    this.#plannedRevision = this.cluster.view.usage.revision;
  }

  /**
   * Whether another plan would only repeat this one. It has counted the pods that it released, so it would if each has
   * the node that it chose, and no unit that waits could evict them, or has an estimate that rests on them.
   */
  #wentAsPlanned({ steps, memory }: Plan): boolean {
    const { policies } = this.cluster.view;
    const rebalances = policies.profiles.some(({ sharing }) => sharing && sharing.rebalanceAfter < Infinity);
    const isAsPlanned = (step: Step) => {
      if (step.type === 'wait') return !rebalances && !restsOnOthers(step) && !this.#isHopeless(step);
      if (step.type !== 'release') return false;
      const node = this.workloads.runOf(step.pod)?.pods.get(step.pod.name)?.node;
      return node !== undefined && node === (step.placement?.node ?? node);
    };
    return memory.reclaims.claimants.size === 0 && steps.every(isAsPlanned);
  }

  #note(waiting: Wait[], nextPlanAt: number): void {
    const { view } = this.cluster;
    this.#waiting = waiting;
    this.nextPlanAt = nextPlanAt;
    view.waitingUnderDeny.keepForGroups(keptUnderDeny(view, waiting), Infinity);
  }

  #isHopeless({ reason }: Wait): boolean {
    return !this.limitsMayChange && isHopeless(reason);
  }

  #missedBy({ steps }: Plan): LiveRun[] {
    const [leaving, keeping] = [new Array<LiveRun>(), new Array<LiveRun>()];
    for (const step of steps) {
      const live = 'pods' in step ? this.workloads.runOf(step.pods[0]) : undefined;
      if (live && (step.type !== 'wait' || this.#isHopeless(step))) leaving.push(live);
      else if (live && step.type === 'wait' && standsAlone(step)) keeping.push(live);
    }
    return this.backlog.missedBy(leaving, keeping);
  }

  #carryOut(step: Step): void {
    if (step.type !== 'wait') {
      this.#act(step);
      return;
    }
    const live = this.workloads.runOf(step.pods[0]);
    if (live && step.start && 'at' in step.start) live.run.estimate ??= Math.round(step.start.at / 1000);
    if (!live || !this.#isHopeless(step)) return;
    this.backlog.remove(live);
    this.workloads.giveUp(live, describeReason(step.reason));
  }

  #act(step: QueueAction): void {
    const { cluster, workloads } = this;
    switch (step.type) {
      case 'release':
      case 'startGroup': {
        const live = workloads.runOf(step.pods[0]);
        if (!live) return;
        this.backlog.remove(live);
        if (step.backfill && step.backfill.reservation === undefined) live.run.isBackfilled = true;
        if (step.type === 'release') workloads.release(live, releaseToWrite(step, cluster.clock.now()));
        else this.#startGroup(live, startToWrite(step, cluster.clock.now()));
        return;
      }
      case 'updateGroupClaim':
        cluster.updateGroupClaim(step);
        return;
      case 'deleteGroupClaim':
        cluster.removeGroupClaim(step.claim.metadata);
        return;
      case 'evict':
      case 'reclaim':
        for (const victim of step.type === 'evict' ? [step] : step.victims) {
          const live = workloads.runOf(victim.overdue ?? victim.others[0]);
          if (live) workloads.evict(live, victim);
        }
        return;
      case 'shorten': {
        const live = workloads.runOf(step.pod);
        if (live) workloads.shorten(live, step);
        return;
      }
      case 'reportStranded':
        return;
    }
  }

  #startGroup(live: LiveRun, { claim, members: [first] }: Extract<Step, { type: 'startGroup' }>): void {
    live.claim = claim?.metadata;
    if (claim) this.cluster.grantGroupClaim(claim);
    else if (first) this.workloads.release(live, first);
  }
}
