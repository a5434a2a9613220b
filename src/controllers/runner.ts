import { backoff, type Cancel } from '../kube/clock.ts';
import { kindsNotSynced } from '../state/not-synced.ts';
import type { Controller, LeaderContext } from './controller.ts';

/** A requeue that may be put off waits this many times as long as the work took, and so uses 0.25% of a core. */
const IDLE_REST_FACTOR = 400;

/** Decides when one controller is reconciled. It holds at most one timer, and none while there is nothing to wait for. */
class Runner {
  /** Whether to reconcile even if the inputs are as they were. */
  #isWoken = true;
  #mayHaveChanged = true;
  #inputs: readonly unknown[] = [];
  #failures = 0;
  /** The work of the last two reconciles, latest first. */
  #work: number[] = [];
  // These three are on the monotonic clock.
  #lookedAt = -Infinity;
  #restsUntil = -Infinity;
  #requeueAt = Infinity;
  #timer?: { at: number; cancel: Cancel };
  #running?: Promise<void>;

  constructor(
    readonly controller: Controller,
    private readonly leader: LeaderContext,
    private readonly onReconciled: () => void,
  ) {}

  readonly noteChange = (): void => {
    this.#mayHaveChanged = true;
    this.#schedule();
  };

  start(): void {
    this.controller.watch?.(() => {
      this.#isWoken = true;
      this.noteChange();
    });
    this.leader.view.changes.listeners.add(this.noteChange);
    this.#schedule();
  }

  /** Resolves once a reconcile that is under way has ended. */
  async stop(): Promise<void> {
    this.leader.view.changes.listeners.delete(this.noteChange);
    this.#timer?.cancel();
    await this.#running;
  }

  #schedule(): void {
    const { view, signal } = this.leader;
    if (this.#running || signal.aborted) return;
    const at = Math.max(
      this.#mayHaveChanged ? 0 : this.#requeueAt,
      this.#lookedAt + this.controller.minInterval,
      this.#restsUntil,
    );
    if (at === (this.#timer?.at ?? Infinity)) return;
    this.#timer?.cancel();
    const cancel = view.clock.after(Math.max(0, at - view.clock.monotonic()), () => {
      this.#timer = undefined;
      // A timer can fire a moment early, so the time that it was set for is what counts.
      if (at >= this.#requeueAt) this.#isWoken = true;
      // It begins only once `#running` is set, since a reconcile can wake its own controller.
      this.#running = Promise.resolve().then(async () => {
        await this.#reconcileIfDue();
        this.#running = undefined;
        this.#lookedAt = view.clock.monotonic();
        this.#schedule();
      });
    });
    this.#timer = { at, cancel };
  }

  async #reconcileIfDue(): Promise<void> {
    const { controller } = this;
    const { view, failures } = this.leader;
    const { clock } = view;
    this.#mayHaveChanged = false;
    if (kindsNotSynced(view.kinds, controller.needs ?? [])) {
      // The view tells its listeners when a kind is synced again.
      this.#isWoken = true;
      this.#requeueAt = Infinity;
      return;
    }
    try {
      const inputs = controller.inputs?.() ?? [];
      const areSame =
        inputs.length === this.#inputs.length && inputs.every((one, i) => one === this.#inputs[i]);
      if (areSame && !this.#isWoken) return;
      this.#inputs = inputs;
      this.#isWoken = false;
      const { requeueAfter = Infinity, atLatest = requeueAfter, work = 0 } = await controller.reconcile();
      this.#failures = 0;
      // One reconcile can be slow by chance, as when the process was not scheduled.
      this.#work = [work, ...this.#work.slice(0, 1)];
      const idleRest = Math.min(...this.#work) * IDLE_REST_FACTOR;
      this.#requeueAt = clock.monotonic() + Math.max(requeueAfter, Math.min(idleRest, atLatest));
    } catch (error) {
      failures.report(controller.name, error);
      // A change still wakes it sooner: one tenant's object that keeps failing must not delay the others.
      this.#requeueAt = clock.monotonic() + backoff(clock, this.#failures++);
    }
    this.#restsUntil = clock.monotonic() + (this.#work[0] ?? 0) * (controller.restFactor ?? 0);
    this.onReconciled();
  }
}

/** Runs controllers until leadership is lost. Each is reconciled at once, and after that only when it has asked to be. */
export async function runControllers(
  controllers: readonly Controller[],
  leader: LeaderContext,
): Promise<void> {
  const { signal } = leader;
  if (signal.aborted) return;
  const runners: Runner[] = controllers.map(
    (controller) =>
      new Runner(controller, leader, () => {
        for (const other of runners) if (other.controller.follows?.includes(controller)) other.noteChange();
      }),
  );
  for (const runner of runners) runner.start();
  await new Promise((resolve) => {
    signal.addEventListener('abort', resolve);
  });
  await Promise.all(runners.map((runner) => runner.stop()));
}
