import { isDeepStrictEqual } from 'node:util';
import { NODE_RESERVATIONS } from '../../api/node-reservation.ts';
import { messageOf } from '../../api/object.ts';
import { QUOTA_CLAIMS } from '../../api/quota-claim.ts';
import { DISRUPTION_BUDGET, DRA_CLAIM, POD } from '../../api/resource.ts';
import { USAGE_RECORDS } from '../../api/usage-record.ts';
import { devicesByNode } from '../../devices/device.ts';
import { sleep } from '../../kube/clock.ts';
import type { Group } from '../../queue/groups.ts';
import { isSameCost } from '../../queue/options.ts';
import { NO_MEMORY, plan } from '../../queue/planner.ts';
import type { QueueAction, Wait } from '../../queue/steps.ts';
import type { PastUse } from '../../quota/fair-order.ts';
import { chargedGroupsOf, type ChargedGroup } from '../../reports/published-group.ts';
import { isWhole } from '../../queue/started/started-group.ts';
import { PastUseTracker } from '../../state/past-use-tracker.ts';
import { queueSnapshotOf } from '../../state/queue-snapshot.ts';
import { HARDWARE_KINDS, INPUT_KINDS } from '../../state/kind-caches.ts';
import { TIME_SLICE, type Controller, type LeaderContext, type Result } from '../controller.ts';
import type { EvictionRights } from '../eviction-right.ts';
import { Attempts } from './attempts.ts';
import { Dispatcher, type IsVisible } from './dispatcher.ts';
import { PendingEstimates } from './pending-estimates.ts';
import { ReclaimRunner } from './reclaiming.ts';
import { SharingMetrics } from './sharing-metrics.ts';
import { StandingEvents } from './standing-events.ts';
import { ALREADY_VISIBLE, StepRunner } from './step-runner.ts';
import type { Resumer } from './suspending.ts';
import { WAITING_EVENTS } from './waiting-events.ts';
import { WorkloadCache } from './workloads.ts';

/** Thousands of pods can start to wait at once, and each should hear why within seconds. */
const EVENT_RATE = { burst: 200, perSecond: 100 };
/** While a long queue drains, a new plan would mostly repeat the last one, and take the processor from its releases. */
const MIN_INTERVAL = { usual: 50, withBacklog: 1000 };
/**
 * No watch tells of a deadline or a workload's size, so a cheap plan is soon made again. A costly one waits for its
 * next deadline, but for no longer than `busy` while steps or reclaims are under way, or `idle` otherwise.
 */
const NEXT_PLAN = { soonest: 500, busy: 10_000, idle: 60_000 };
/** Deadlines may come close together, as when many loans reach their minRunTime. They then take about 5% of a core. */
const REST_FACTOR = 20;
/** With this many units, a plan counts as costly however fast the last one was. */
const LONG_QUEUE = 100;

const isSameWait = (a: Wait, b: Wait | undefined): boolean =>
  a.position === b?.position &&
  a.pods.length === b.pods.length &&
  a.pods.every((pod, i) => pod === b.pods[i]) &&
  isSameCost(a, b) &&
  isDeepStrictEqual(a.reason, b.reason) &&
  isDeepStrictEqual(a.start, b.start);

/** Carries out the planner's steps. Each release passes through the webhook, and it is the ledger there that decides. */
export class QueueController implements Controller {
  readonly name = 'queue';
  readonly needs = [
    ...INPUT_KINDS,
    ...HARDWARE_KINDS,
    POD,
    DRA_CLAIM,
    QUOTA_CLAIMS.key,
    NODE_RESERVATIONS.key,
  ];
  readonly follows: object[];
  readonly #leader: LeaderContext;
  readonly #workloads: WorkloadCache;
  readonly #attempts: Attempts;
  readonly #dispatcher: Dispatcher<QueueAction>;
  readonly #waitingEvents: StandingEvents<Wait>;
  readonly #pendingEstimates: PendingEstimates;
  readonly #reclaims: ReclaimRunner;
  readonly #steps: StepRunner;
  readonly #sharingMetrics: SharingMetrics;
  #memory = NO_MEMORY;
  #lacksMoreThanDevices = false;
  /** The units that wait, in order. Absent until there has been a plan, and replaced only by one that differs. */
  waiting?: readonly Wait[];
  /** The started groups that lack pods, oldest first. It too is replaced only by a list that differs. */
  incomplete: readonly ChargedGroup[] = [];
  #wake: () => void = () => undefined;

  constructor(
    leader: LeaderContext,
    private readonly evictionRight: EvictionRights,
    private readonly nodePools: { isPending?: boolean } = {},
    resumer: Resumer = { isGranted: false },
    private readonly pastUse: { of: PastUse; isPending?: boolean } = new PastUseTracker(leader.view),
  ) {
    const { view, client, events } = leader;
    this.#leader = { ...leader, events: events.withRate(EVENT_RATE) };
    this.follows = [evictionRight, nodePools, pastUse];
    this.#workloads = new WorkloadCache({ view, apiReader: client }, () => {
      this.#wake();
    });
    this.#attempts = new Attempts(view.clock);
    this.#dispatcher = new Dispatcher(view.clock, (action, isAlone) => this.#attempt(action, isAlone));
    this.#waitingEvents = new StandingEvents(this.#leader.events, view.clock, WAITING_EVENTS);
    this.#pendingEstimates = new PendingEstimates(view);
    this.#reclaims = new ReclaimRunner(this.#leader, resumer);
    this.#steps = new StepRunner(this.#leader, this.#attempts, this.#workloads, this.#reclaims);
    this.#sharingMetrics = new SharingMetrics(leader.metrics, view.clock, leader.log);
    view.occupants.listeners.add(this.#noteRoomOn);
    leader.signal.addEventListener('abort', () => {
      view.occupants.listeners.delete(this.#noteRoomOn);
      leader.metrics.reclaimBlocked.reset();
    });
  }

  /** A pod without devices matters only to a unit that lacks more of a node than those. */
  readonly #noteRoomOn = (name: string): void => {
    const { inventory } = this.#leader.view;
    if (!this.#lacksMoreThanDevices) return;
    if (inventory.nodes.get(name)?.resources.length || devicesByNode(inventory.matching([])).has(name))
      this.#wake();
  };

  get minInterval(): number {
    return this.#dispatcher.hasBacklog ? MIN_INTERVAL.withBacklog : MIN_INTERVAL.usual;
  }

  /** Pods without devices, and the heartbeats of nodes, leave these as they are. */
  inputs(): unknown[] {
    const { view } = this.#leader;
    return [
      view.usage.revision,
      view.inventory.revision,
      view.volumes.revision,
      view.nodeReservations.revision,
      view.kinds.versionsOf([...INPUT_KINDS, QUOTA_CLAIMS.key, DISRUPTION_BUDGET, USAGE_RECORDS.key]),
      this.evictionRight.isGranted,
      this.evictionRight.mayDelete,
      this.nodePools.isPending,
      this.pastUse.isPending,
    ];
  }

  /** The end of a step wakes it, and so does a workload that has changed. */
  watch(wake: () => void): void {
    this.#wake = wake;
  }

  /** Plans, and starts each step as it is decided. It does not wait for them: one slow release must hold up no other. */
  async reconcile(): Promise<Result> {
    if (this.nodePools.isPending || this.pastUse.isPending) return {};
    const { view, ledger, signal } = this.#leader;
    const inFlight = this.#dispatcher.beginPlan();
    let [sliceStart, busyFor] = [view.clock.monotonic(), 0];
    this.#workloads.refresh(this.#memory.groups.values());
    if (this.#workloads.isCatchingUp) return { requeueAfter: NEXT_PLAN.soonest };
    const { refusalOf, hasFailed } = this.#attempts;
    const progress = {
      inFlight,
      refusalOf,
      hasFailed,
      wasEvictionRefused: this.#reclaims.wasEvictionRefused,
    };
    let deadline = Infinity;
    const onDeadline = (at: number) => (deadline = Math.min(deadline, at));
    const options = {
      workloads: this.#workloads,
      ledger,
      progress,
      mayEvict: this.evictionRight.isGranted,
      mayDelete: this.evictionRight.mayDelete,
    };
    const planning = plan(
      queueSnapshotOf(view, { ...options, pastUse: this.pastUse.of, onDeadline }),
      this.#memory,
    );

    const attempted = new Set(inFlight.keys());
    const waiting: Wait[] = [];
    const withholdUnsure = this.#pendingEstimates.beginPlan(onDeadline);
    let isAsBefore = true;
    let next = planning.next();
    for (; !next.done; next = planning.next()) {
      const step = next.value;
      if (step && (step.type !== 'wait' || step.reason.code === 'ReleaseRefused')) attempted.add(step.key);
      if (step) this.#sharingMetrics.note(step);
      if (step?.type === 'wait') {
        withholdUnsure(step);
        isAsBefore &&= isSameWait(step, this.waiting?.[waiting.length]);
        waiting.push(step);
        this.#waitingEvents.note(step);
      } else if (step && this.#attempts.isDue(step.key)) this.#dispatcher.add(step);
      if (view.clock.monotonic() - sliceStart < TIME_SLICE) continue;
      busyFor += view.clock.monotonic() - sliceStart;
      await sleep(view.clock, 0);
      if (signal.aborted) return {};
      sliceStart = view.clock.monotonic();
    }
    this.#memory = next.value;
    this.#lacksMoreThanDevices = waiting.some(({ reason }) => 'lacks' in reason);
    if (!isAsBefore || waiting.length !== this.waiting?.length) this.waiting = waiting;
    const incomplete = chargedGroupsOf(this.#memory.incomplete, view.usage);
    if (!isDeepStrictEqual(incomplete, this.incomplete)) this.incomplete = incomplete;
    this.#attempts.keepOnly((key) => attempted.has(key));
    // A unit whose release is being retried may yet wait for the same cause.
    this.#waitingEvents.endRound((key) => attempted.has(key));
    this.#sharingMetrics.endPlan(new Set([...attempted, ...waiting.map(({ key }) => key)]));
    const work = busyFor + view.clock.monotonic() - sliceStart;
    if (this.#attempts.isRetrying || this.#waitingEvents.isBehind)
      return { work, requeueAfter: NEXT_PLAN.soonest };
    const isEmpty =
      waiting.length + attempted.size + view.quotaClaims.ofGroups.size === 0 &&
      view.usage.withDemand().length === 0;
    if (isEmpty) return { work };
    const { reclaims } = this.#memory;
    const isBusy = attempted.size > 0 || reclaims.claimants.size + reclaims.searched.size > 0;
    const untilDeadline = Math.max(deadline - view.clock.monotonic(), work * REST_FACTOR);
    const atLatest = Math.min(untilDeadline, isBusy ? NEXT_PLAN.busy : NEXT_PLAN.idle);
    const rests = waiting.length >= LONG_QUEUE && !isBusy;
    return { work, requeueAfter: Math.max(NEXT_PLAN.soonest, rests ? atLatest : 0), atLatest };
  }

  /** The started groups that had the pods that they need in the last plan. */
  wholeGroups(): Group[] {
    return [...this.#memory.groups.values()].filter(isWhole).map(({ roster }) => roster.group);
  }

  /** Resolves once every step that has begun has ended. */
  idle(): Promise<void> {
    return this.#dispatcher.idle();
  }

  async #attempt(action: QueueAction, isAlone: boolean): Promise<IsVisible> {
    const passed = this.#attempts.passedDryRuns(action.key);
    try {
      if (this.#leader.signal.aborted) return ALREADY_VISIBLE;
      const isVisible = await this.#steps.run(action, isAlone, passed);
      this.#attempts.succeeded(action.key);
      if (isVisible !== ALREADY_VISIBLE && (action.type === 'release' || action.type === 'startGroup'))
        this.#sharingMetrics.started(action.key);
      return isVisible;
    } catch (error) {
      this.#attempts.failed(action.key, error, passed);
      const level = this.#attempts.wasRefused(action.key) ? 'info' : 'debug';
      this.#leader.log[level](
        { step: action.type, namespace: action.namespace, key: action.key, cause: messageOf(error) },
        'a step of the queue failed; will retry',
      );
      return ALREADY_VISIBLE;
    } finally {
      this.#wake();
    }
  }
}
