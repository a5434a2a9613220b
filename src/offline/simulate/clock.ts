import TinyQueue from 'tinyqueue';
import { generator } from '../../api/random.ts';
import type { Cancel, Clock } from '../../kube/clock.ts';

interface Timer {
  at: number;
  order: number;
  run?: () => void;
}

/** A clock that moves only when it is told to. Its own methods take seconds since the epoch, and those of `Clock` milliseconds. */
export class SimulatedClock implements Clock {
  readonly #timers = new TinyQueue<Timer>([], (a, b) => a.at - b.at || a.order - b.order);
  #order = 0;

  constructor(public time: number) {}

  readonly now = (): number => this.time * 1000;
  readonly monotonic = this.now;
  readonly random = generator(1);

  after(delay: number, run: () => void): Cancel {
    return this.at(this.time + delay / 1000, run);
  }

  at(at: number, run: () => void): Cancel {
    const timer: Timer = { at, order: this.#order++, run };
    this.#timers.push(timer);
    return () => (timer.run = undefined);
  }

  /** It is infinite if no timer is set. */
  get nextTimerAt(): number {
    while (this.#timers.length > 0 && !this.#timers.peek()?.run) this.#timers.pop();
    return this.#timers.peek()?.at ?? Infinity;
  }

  /** Moves the clock, and then runs all that is due. */
  advanceTo(time: number): void {
    this.time = time;
    while (this.nextTimerAt <= time) this.#timers.pop()?.run?.();
  }
}
