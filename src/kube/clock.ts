export type Cancel = () => void;

/** Time and randomness, injected so that a simulation can control both. All durations are in milliseconds. */
export interface Clock {
  /** Since the epoch. */
  now(): number;
  /** Unaffected by changes to the wall clock. Use it for durations. */
  monotonic(): number;
  after(delay: number, run: () => void): Cancel;
  random(): number;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(delay, run) {
    const timer = setTimeout(run, delay);
    return () => {
      clearTimeout(timer);
    };
  },
  random: () => Math.random(),
};

export function onAbort(signal: AbortSignal, run: () => void): Cancel {
  signal.addEventListener('abort', run);
  return () => {
    signal.removeEventListener('abort', run);
  };
}

/** Ends early, and without an error, when the signal aborts. */
export function sleep(clock: Clock, delay: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const finish = () => {
      cancel();
      signal?.removeEventListener('abort', finish);
      resolve();
    };
    const cancel = clock.after(delay, finish);
    signal?.addEventListener('abort', finish);
  });
}

/** The wait before another try: it doubles from 100 ms up to `limit`, with jitter. */
export const backoff = (clock: Clock, failures: number, limit = 5000): number =>
  Math.min(100 * 2 ** failures, limit) * (0.5 + clock.random() / 2);

/** Runs `work` now and then once a period, until the signal aborts. */
export async function every(
  clock: Clock,
  period: number,
  signal: AbortSignal,
  work: () => unknown,
): Promise<void> {
  while (!signal.aborted) {
    await work();
    await sleep(clock, period, signal);
  }
}
