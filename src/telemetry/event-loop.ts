import { monitorEventLoopDelay } from 'node:perf_hooks';
import { every, sleep, type Clock } from '../kube/clock.ts';
import type { Metrics } from './metrics.ts';

/** Milliseconds between samples for `nodejs_eventloop_lag_*`. Each wakes the process, and at Node's default of 10 they take 0.5% of a core. */
export const NODE_METRICS_RESOLUTION = 40;
/** Berth's own metric is for stalls that would delay a review, which are longer. */
const RESOLUTION = 100;

/** Records the longest stall of the event loop in each second, until the signal aborts. */
export async function followEventLoop(clock: Clock, metrics: Metrics, signal: AbortSignal): Promise<void> {
  const delays = monitorEventLoopDelay({ resolution: RESOLUTION });
  delays.enable();
  await every(clock, 1000, signal, async () => {
    // A stall that has only just ended is recorded by a timer that has yet to run.
    await sleep(clock, 2 * RESOLUTION, signal);
    metrics.eventLoopLag.observe(Math.max(0, delays.max / 1e6 - RESOLUTION) / 1000);
    delays.reset();
  });
  delays.disable();
}
