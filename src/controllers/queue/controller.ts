import { messageOf } from '../../api/object.ts';
import { QUOTA_CLAIMS } from '../../api/quota-claim.ts';
import { DRA_CLAIM, POD } from '../../api/resource.ts';
import { sleep } from '../../kube/clock.ts';
import { NO_MEMORY, plan } from '../../queue/planner.ts';
import type { QueueAction, Wait } from '../../queue/steps.ts';
import { kindsNotSynced } from '../../state/not-synced.ts';
import { queueSnapshotOf } from '../../state/queue-snapshot.ts';
import { HARDWARE_KINDS, INPUT_KINDS } from '../../state/view.ts';
import { TIME_SLICE, type Controller, type LeaderContext } from '../controller.ts';
import { Attempts } from './attempts.ts';
import { Dispatcher, type IsVisible } from './dispatcher.ts';
import { Pacing } from './pacing.ts';
import { ReclaimRunner } from './reclaiming.ts';
import { SharingMetrics } from './sharing-metrics.ts';
import { ALREADY_VISIBLE, StepRunner } from './step-runner.ts';
import { WaitingEvents } from './waiting-events.ts';
import { WorkloadCache } from './workloads.ts';

/** Thousands of pods can start to wait at once, and each should hear why within seconds. */
const EVENT_RATE = { burst: 200, perSecond: 100 };

/** Carries out the planner's steps. Each release passes through the webhook, and it is the ledger there that decides. */
export class QueueController implements Controller {
  readonly name = 'queue';
  readonly minInterval = 50;
  readonly resyncPeriod = 500;
  readonly #leader: LeaderContext;
  readonly #workloads: WorkloadCache;
  readonly #attempts: Attempts;
  readonly #dispatcher: Dispatcher;
  readonly #waitingEvents: WaitingEvents;
  readonly #reclaims: ReclaimRunner;
  readonly #steps: StepRunner;
  readonly #sharingMetrics: SharingMetrics;
  #memory = NO_MEMORY;
  readonly #pacing: Pacing;
  /** The units that the last plan left waiting, in order. Absent until there has been one. */
  waiting?: readonly Wait[];
  /** Set by `runController`, to ask for a plan when the view has not changed. */
  wake: () => unknown = () => undefined;

  constructor(
    leader: LeaderContext,
    private readonly evictionRight: { isGranted?: boolean },
  ) {
    const { view, client, events } = leader;
    this.#leader = { ...leader, events: events.withRate(EVENT_RATE) };
    this.#pacing = new Pacing(view);
    this.#workloads = new WorkloadCache({ view, apiReader: client }, this.#planSoon);
    this.#attempts = new Attempts(view.clock);
    this.#dispatcher = new Dispatcher(view.clock, (action, isAlone) => this.#attempt(action, isAlone));
    this.#waitingEvents = new WaitingEvents(this.#leader.events, view.clock);
    this.#reclaims = new ReclaimRunner(this.#leader);
    this.#steps = new StepRunner(this.#leader, this.#attempts, this.#workloads, this.#reclaims);
    this.#sharingMetrics = new SharingMetrics(leader.metrics, view.clock);
    leader.signal.addEventListener('abort', () => {
      leader.metrics.reclaimBlocked.reset();
    });
  }

  /** Plans, and starts each step as it is decided. It does not wait for them: one slow release must hold up no other. */
  async reconcile(): Promise<void> {
    const { view, ledger, signal } = this.#leader;
    if (!this.#pacing.isDue(this.#dispatcher.hasBacklog)) return;
    const inFlight = this.#dispatcher.beginPlan();
    if (kindsNotSynced(view, [...INPUT_KINDS, ...HARDWARE_KINDS, POD, DRA_CLAIM, QUOTA_CLAIMS.key])) return;
    let [sliceStart, busyFor] = [view.clock.monotonic(), 0];
    this.#pacing.beginPlan();
    this.#workloads.refresh();
    const progress = {
      inFlight,
      refusalOf: (key: string) => this.#attempts.refusalOf(key),
      hasFailed: (key: string) => this.#attempts.hasFailed(key),
      isSpared: this.#reclaims.isSpared,
    };
    const planning = plan(
      queueSnapshotOf(view, {
        workloads: this.#workloads,
        ledger,
        progress,
        mayEvict: this.evictionRight.isGranted,
      }),
      this.#memory,
    );

    const attempted = new Set(inFlight.keys());
    const waiting: Wait[] = [];
    let next = planning.next();
    for (; !next.done; next = planning.next()) {
      const step = next.value;
      if (step && (step.type !== 'wait' || step.reason.code === 'ReleaseRefused')) attempted.add(step.key);
      if (step) this.#sharingMetrics.note(step);
      if (step?.type === 'wait') {
        waiting.push(step);
        this.#waitingEvents.note(step);
      } else if (step && this.#attempts.isDue(step.key)) this.#dispatcher.add(step);
      if (view.clock.monotonic() - sliceStart < TIME_SLICE) continue;
      busyFor += view.clock.monotonic() - sliceStart;
      await sleep(view.clock, 0);
      if (signal.aborted) return;
      sliceStart = view.clock.monotonic();
    }
    this.#memory = next.value;
    this.waiting = waiting;
    this.#pacing.endPlan(busyFor + view.clock.monotonic() - sliceStart);
    this.#attempts.keepOnly((key) => attempted.has(key));
    this.#waitingEvents.endPlan((key) => attempted.has(key));
    this.#sharingMetrics.endPlan((key) => inFlight.has(key));
    if (this.#attempts.isRetrying || this.#waitingEvents.isBehind) this.#pacing.invalidate();
  }

  readonly #planSoon = (): void => {
    this.#pacing.invalidate();
    this.wake();
  };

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
      this.#planSoon();
    }
  }
}
