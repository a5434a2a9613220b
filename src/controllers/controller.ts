import { hasCode } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { sleep } from '../kube/clock.ts';
import type { Ledger } from '../ledger/ledger.ts';
import type { View } from '../state/view.ts';
import type { EventRecorder } from '../telemetry/events.ts';
import type { FailureLog } from '../telemetry/failure-log.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { Metrics } from '../telemetry/metrics.ts';

/**
 * What the controllers are given while this replica is the leader. `signal` aborts when it loses the Lease.
 */
export interface LeaderContext {
  view: View;
  ledger: Ledger;
  client: KubeClient;
  events: EventRecorder;
  metrics: Metrics;
  log: Logger;
  failures: FailureLog;
  signal: AbortSignal;
  /** Called once for each unit that the queue evicts, with the uid of one of its pods, for the history of jobs. */
  onEvicted?: (uid: string, reason: string) => void;
}

/** The longest that a controller runs before it lets admissions through, in milliseconds. */
export const TIME_SLICE = 5;

/** What a reconcile tells the runner. Times are in milliseconds. */
export interface Result {
  /** When to reconcile again if nothing wakes the controller first. By default, never. */
  requeueAfter?: number;
  /** Lets the runner put that off for up to this long, in proportion to `work`. */
  atLatest?: number;
  /** How long the reconcile kept the processor, without its waits. */
  work?: number;
}

/** A controller says what it needs and what wakes it. The timers, the back-off and the rate are runner.ts's. */
export interface Controller {
  name: string;
  /** The kinds that must be synced. Until they are, it is not reconciled. */
  needs?: readonly string[];
  /** It is woken when one of these values is no longer the same. They are read after the view has changed. */
  inputs?(): readonly unknown[];
  /** The controllers whose state is among its inputs, which are also read after each of their reconciles. */
  follows?: readonly object[];
  /** Called once, for a controller that is woken by something outside the view. */
  watch?(wake: () => void): void;
  /** The least time between two reconciles, in milliseconds. It may vary. */
  readonly minInterval: number;
  /** However often it is woken, it rests this many times as long as its last `work`. */
  restFactor?: number;
  /** Compares what is with what should be, and writes only the difference. If it throws, it is retried. */
  reconcile(): Promise<Result>;
}

/** The `inputs` of a controller that every change wakes. */
export const anyChange = (): unknown[] => [Symbol()];

/**
 * Runs `work` on each item in order, and stops if leadership is lost. A failure does not stop later items;
 * the first is thrown at the end. Returns the milliseconds that the items took before their first wait.
 */
export async function forEachWhileLeading<T>(
  { view: { clock }, signal }: Pick<LeaderContext, 'view' | 'signal'>,
  items: Iterable<T>,
  work: (item: T) => unknown,
): Promise<number> {
  let busyFor = 0;
  const failures: unknown[] = [];
  let sliceStart = clock.monotonic();
  for (const item of items) {
    // Work that needs no write never waits, and would keep admissions out until the last item.
    if (clock.monotonic() - sliceStart > TIME_SLICE) {
      await sleep(clock, 0);
      sliceStart = clock.monotonic();
    }
    if (signal.aborted) return busyFor;
    try {
      const began = clock.monotonic();
      const working = work(item);
      busyFor += clock.monotonic() - began;
      await working;
    } catch (error) {
      // The object changed or was deleted after the view saw it. Its watch event will trigger another
      // reconcile.
      if (!hasCode(error, 404, 409)) failures.push(error);
    }
  }
  if (failures.length > 0) throw failures[0];
  return busyFor;
}
