import type { KubeClient } from '../kube/client.ts';
import { every, sleep, type Clock } from '../kube/clock.ts';
import type { FailureLog } from '../telemetry/failure-log.ts';
import type { KindCache } from './kind-cache.ts';
import { METERED_KINDS } from './observation.ts';
import type { View } from './view.ts';

/** In milliseconds: how long a watch may be quiet before it is checked, and how long the check watches. */
const QUIET = 1000;
const TIMEOUT = 5000;

/** While this task fails, metering stands still. */
export const QUIET_WATCH_TASK = 'metering-watch-check';

async function check(clock: Clock, client: KubeClient, cache: KindCache, signal: AbortSignal) {
  const started = clock.monotonic();
  if (!cache.served || !cache.hasSynced || cache.watchError || started - cache.lastHeardAt < QUIET) return;
  const query = { resourceVersion: String(cache.version), timeoutSeconds: String(QUIET / 1000) };
  let changes = 0;
  await client.watch(cache.served, { query, timeout: TIMEOUT, signal }, { event: () => changes++ });
  if (changes === 0)
    cache.lastHeardAt = Math.max(cache.lastHeardAt, Math.min(clock.monotonic(), started + QUIET));
}

/**
 * A watch that has stalled looks like one with nothing to say, and metering must know which it is. So while a profile
 * is metered, a quiet watch is checked with a brief second one from the same resourceVersion. If that ends with no
 * event, the view is current, and the kind counts as heard from.
 */
export async function checkQuietWatches(
  view: View,
  client: KubeClient,
  failures: Pick<FailureLog, 'report'>,
  signal: AbortSignal,
): Promise<void> {
  await Promise.all(
    METERED_KINDS.map((kind) =>
      every(view.clock, QUIET / 4, signal, async () => {
        const cache =
          (await view.changes.until(() => view.policies.meteringProfiles[0], signal)) && view.kinds.get(kind);
        // A check that fails proves nothing. The silence then goes on, and becomes a blind spot.
        if (!cache) return;
        await check(view.clock, client, cache, signal).catch((error: unknown) => {
          if (!signal.aborted) failures.report(QUIET_WATCH_TASK, error);
          return sleep(view.clock, QUIET, signal);
        });
      }),
    ),
  );
}
