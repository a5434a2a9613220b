import { onAbort, sleep } from '../kube/clock.ts';
import type { View } from '../state/view.ts';
import type { Ledger } from './ledger.ts';

/** The time between two rounds while any bucket has a hold, a block or a status to mend, in milliseconds. */
const ROUND = 250;
/** No watch tells of a budget's new period, of a clock that is set, or of anything while the watch of buckets fails. */
const LONGEST_REST = 5000;

/** Decides when the ledger is maintained. Once no bucket needs anything, it rests until something changes. */
export class MaintenanceLoop {
  #leadership?: AbortSignal;
  #hasChanged = false;
  #resting?: AbortController;

  constructor(
    private readonly ledger: Pick<Ledger, 'maintain' | 'bucketListeners'>,
    private readonly view: Pick<View, 'clock' | 'changes' | 'grants'>,
  ) {}

  /** Does the leader's part too, until the signal aborts. */
  lead(leadership: AbortSignal): void {
    this.#leadership = leadership;
    this.#wake();
  }

  async run(signal: AbortSignal): Promise<void> {
    const { ledger } = this;
    const { clock, changes } = this.view;
    const sources = [changes.listeners, ledger.bucketListeners];
    for (const listeners of sources) listeners.add(this.#wake);
    const cancel = onAbort(signal, this.#wake);
    while (!signal.aborted) {
      const began = clock.now();
      this.#hasChanged = false;
      const isAtRest = await ledger.maintain(this.#leadership?.aborted === false);
      await sleep(clock, ROUND, signal);
      if (isAtRest) await this.#rest(began);
    }
    cancel();
    for (const listeners of sources) listeners.delete(this.#wake);
  }

  /** A grant that starts or ends after the last round began changes a limit, and so ends the rest. */
  async #rest(lastRound: number): Promise<void> {
    if (this.#hasChanged) return;
    const { clock, grants } = this.view;
    const untilDate = Math.max(0, grants.nextDate(lastRound) - clock.now());
    this.#resting = new AbortController();
    await sleep(clock, Math.min(untilDate, LONGEST_REST), this.#resting.signal);
    this.#resting = undefined;
  }

  readonly #wake = (): void => {
    this.#hasChanged = true;
    this.#resting?.abort();
  };
}
