import { messageOf } from '../api/object.ts';
import { hasCode } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { every } from '../kube/clock.ts';
import type { Ledger } from '../ledger/ledger.ts';
import type { View } from '../state/view.ts';
import type { EventRecorder } from '../telemetry/events.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { Metrics } from '../telemetry/metrics.ts';

/** What a reconciler works with, for one term of leadership. */
export interface LeaderContext {
  view: View;
  ledger: Ledger;
  client: KubeClient;
  events: EventRecorder;
  metrics: Metrics;
  log: Logger;
  signal: AbortSignal;
}

export interface Controller {
  name: string;
  /** It runs this soon after the view changes, and at least once in `latest`. Both are in milliseconds. */
  minInterval: number;
  resyncPeriod: number;
  /** Compares what is with what should be, and writes only the difference. */
  reconcile(): Promise<void>;
}

/** Runs a controller until the term ends. An error that repeats is logged once. */
export async function runController(
  controller: Controller,
  { view, log, signal }: LeaderContext,
): Promise<void> {
  const state = { due: 0, lastError: '' };
  const onChange = () => (state.due = 0);
  view.listeners.add(onChange);
  await every(view.clock, controller.minInterval, signal, async () => {
    if (view.clock.monotonic() < state.due) return;
    state.due = view.clock.monotonic() + controller.resyncPeriod;
    try {
      await controller.reconcile();
      state.lastError = '';
    } catch (error) {
      // A missing permission has its own log line.
      const known = messageOf(error) === state.lastError || (hasCode(error, 403) && error.unauthorized);
      if (!known)
        log.warn({ controller: controller.name, cause: messageOf(error) }, 'reconciling failed; will retry');
      state.lastError = messageOf(error);
    }
  });
  view.listeners.delete(onChange);
}

/** Does each piece of work in turn while the term lasts. One that fails holds up no other, and is thrown at the end. */
export async function forEachWhileLeading<T>(
  { signal }: LeaderContext,
  items: Iterable<T>,
  work: (item: T) => Promise<unknown>,
) {
  const failures: unknown[] = [];
  for (const item of items) {
    if (signal.aborted) return;
    try {
      await work(item);
    } catch (error) {
      // The object has changed or gone since it was seen, and that change will be reconciled.
      if (!hasCode(error, 404, 409)) failures.push(error);
    }
  }
  if (failures.length > 0) throw failures[0];
}
