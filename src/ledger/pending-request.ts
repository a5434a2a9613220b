import type { Cancel, Clock } from '../kube/clock.ts';
import type { Hold } from './hold.ts';
import type { LedgerVerdict } from './verdict.ts';

/** How long a request waits for holds to settle, or for the view to catch up, before it is told to retry. */
const MAX_WAIT = 1000;

export interface BucketRequest {
  hold: Hold;
  dryRun: boolean;
  timeLeft: number;
}

/**
 * An admission request that is waiting on a bucket. It is answered exactly once, at the latest when its
 * deadline passes.
 */
export class PendingRequest {
  readonly hold: Hold;
  readonly dryRun: boolean;
  /** Whether a bucket write with its hold has been sent. If so, a refusal must withdraw the hold. */
  sent = false;
  /** Why it could not proceed when it was last judged. */
  #delayed?: { verdict: LedgerVerdict; cancel: Cancel };
  #cancelDeadline?: Cancel;

  constructor(
    { hold, dryRun, timeLeft }: BucketRequest,
    private readonly clock: Clock,
    outOfTime: () => LedgerVerdict,
    private readonly onAnswer: (verdict: LedgerVerdict) => void,
  ) {
    this.hold = hold;
    this.dryRun = dryRun;
    this.#cancelDeadline = clock.after(timeLeft, () => {
      this.answer(this.#delayed?.verdict ?? outOfTime());
    });
  }

  answer(verdict: LedgerVerdict): void {
    if (!this.#cancelDeadline) return;
    this.#cancelDeadline();
    this.#cancelDeadline = undefined;
    this.resume();
    this.onAnswer(verdict);
  }

  /**
   * Leaves the request waiting. Unless `resume` is called within MAX_WAIT of the first delay, it is answered
   * with the latest verdict.
   */
  delay(verdict: LedgerVerdict): void {
    const giveUp = () => {
      this.answer(this.#delayed?.verdict ?? verdict);
    };
    this.#delayed = { verdict, cancel: this.#delayed?.cancel ?? this.clock.after(MAX_WAIT, giveUp) };
  }

  resume(): void {
    this.#delayed?.cancel();
    this.#delayed = undefined;
  }
}
