import pMap from 'p-map';
import { groupBy } from '../api/collections.ts';
import type { JsonObject } from '../api/object.ts';
import { nameKey } from '../api/resource.ts';
import type { KubeClient } from '../kube/client.ts';
import { sleep } from '../kube/clock.ts';
import type { FailureLog } from '../telemetry/failure-log.ts';
import type { View } from './view.ts';

const NAMESPACES_AT_ONCE = 8;
const RETRY_DELAY = 2000;

/** Lists the objects of each namespace that has come under a creation policy, because the view keeps no raw objects. */
export async function recountNamespaces(
  view: View,
  client: KubeClient,
  failures: FailureLog,
  signal: AbortSignal,
): Promise<void> {
  const { usage, kinds, clock } = view;
  const recount = async (namespace: string) => {
    for (const [kind, entries] of groupBy(usage.uncounted.get(namespace), (entry) => entry.kind)) {
      const { served, unreadable } = kinds.get(kind) ?? {};
      const visit = (object: JsonObject) => {
        view.repricer.recount(kind, object);
      };
      if (served) await client.forEach(served, visit, { namespace, signal });
      // No version of these will ever match the view's, and they are already reported as left out.
      for (const entry of entries)
        if (unreadable?.has(nameKey(entry))) usage.uncounted.delete(namespace, entry);
    }
  };
  try {
    await pMap(usage.uncounted.keys(), recount, { concurrency: NAMESPACES_AT_ONCE, stopOnError: false });
  } catch (error) {
    if (!signal.aborted)
      failures.report('recount', error instanceof AggregateError ? error.errors[0] : error);
    await sleep(clock, RETRY_DELAY, signal);
  }
}
