import { getOrCreate } from '../../api/collections.ts';
import type { Clock } from '../../kube/clock.ts';

/** One namespace's slow or refused writes can take only a part of the requests that may be open at once. */
const AT_ONCE = { inNamespace: 32, inAll: 256 };
/** How long a write counts as in flight if the view never shows it. */
const MAX_LAG = 30_000;

/** Says whether the view shows a step's writes. */
export type IsVisible = () => boolean;

/** Runs the steps of the current plan concurrently, in order within each namespace, and tracks them until the view shows them. */
export class Dispatcher<Step extends { key: string; namespace: string }> {
  readonly #waiting = new Map<string, Step[]>();
  readonly #running = new Map<string, number>();
  readonly #inFlight = new Map<string, { action: Step; isOver: () => boolean }>();
  readonly #tasks = new Set<Promise<void>>();

  constructor(
    private readonly clock: Clock,
    /** `isAlone` is true if nothing else is running in the namespace. It must not reject. */
    private readonly run: (action: Step, isAlone: boolean) => Promise<IsVisible>,
  ) {}

  /** Drops the last plan's steps that have not begun, and returns those that are still in flight. */
  beginPlan(): Map<string, Step> {
    this.#waiting.clear();
    for (const [key, { isOver }] of this.#inFlight) if (isOver()) this.#inFlight.delete(key);
    return new Map([...this.#inFlight].map(([key, { action }]) => [key, action]));
  }

  /** Whether any step of the last plan has yet to begin. */
  get hasBacklog(): boolean {
    return [...this.#waiting.values()].some((actions) => actions.length > 0);
  }

  add(action: Step): void {
    getOrCreate(this.#waiting, action.namespace, (): Step[] => []).push(action);
    this.#fill(action.namespace);
  }

  /** Resolves once no step is running. */
  async idle(): Promise<void> {
    while (this.#tasks.size > 0) await Promise.all(this.#tasks);
  }

  #fill(namespace: string): void {
    const waiting = this.#waiting.get(namespace) ?? [];
    const running = () => this.#running.get(namespace) ?? 0;
    // A namespace with nothing running always gets a turn.
    while (running() === 0 || (running() < AT_ONCE.inNamespace && this.#tasks.size < AT_ONCE.inAll)) {
      const action = waiting.shift();
      if (!action) return;
      const flight = { action, isOver: () => false };
      this.#inFlight.set(action.key, flight);
      this.#running.set(namespace, running() + 1);
      const task = this.run(action, running() === 1).then((isVisible) => {
        const deadline = this.clock.monotonic() + MAX_LAG;
        flight.isOver = () => isVisible() || this.clock.monotonic() > deadline;
        this.#tasks.delete(task);
        if (running() > 1) this.#running.set(namespace, running() - 1);
        else this.#running.delete(namespace);
        this.#fill(namespace);
      });
      this.#tasks.add(task);
    }
  }
}
