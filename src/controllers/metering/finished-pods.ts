import { z } from 'zod';
import { secondsOf } from '../../api/calendar.ts';
import { identityOf, type JsonObject } from '../../api/object.ts';
import { withValue } from '../../api/patch.ts';
import { PODS } from '../../api/resource.ts';
import type { BlindSpot } from '../../metering/progress.ts';
import { podDemand, type PodDemand } from '../../quota/pod-demand.ts';
import type { PricingContext } from '../../quota/price.ts';
import type { Meter } from '../../state/meter.ts';
import type { LeaderContext } from '../controller.ts';

const statuses = z
  .array(
    z.object({
      state: z.object({ terminated: z.object({ finishedAt: z.string().nullish() }).optional() }).optional(),
    }),
  )
  .default([]);
const finished = z.object({
  status: z.object({ initContainerStatuses: statuses, containerStatuses: statuses }),
});

function finishedAtOf(object: JsonObject): number {
  const { initContainerStatuses, containerStatuses } = finished.parse(object).status;
  const times = [...initContainerStatuses, ...containerStatuses].flatMap(
    ({ state }) => state?.terminated?.finishedAt ?? [],
  );
  return Math.max(0, ...times.map(secondsOf));
}

/** Absent for a pod that cannot be read. The view leaves such a pod out, and it must not stop the others being counted. */
function demandWhileRunning(object: JsonObject, context: PricingContext): PodDemand | undefined {
  try {
    return podDemand(withValue(object, ['status', 'phase'], 'Running'), context);
  } catch {
    return undefined;
  }
}

/** Adds to the journal the pods that finished while nobody was watching, and have not been deleted. */
export async function addFinishedPods(
  { client, view }: LeaderContext,
  { journal, lastKnown }: Meter,
  missed: readonly BlindSpot[],
): Promise<void> {
  const add = (object: JsonObject) => {
    const { uid, namespace } = identityOf(object);
    const end = finishedAtOf(object);
    const spot = missed.find(({ from, to }) => from < end && end <= to);
    if (!spot || journal.hasUseAfter(uid, spot.from)) return;
    const demand = demandWhileRunning(object, view.contexts.of(namespace) ?? view);
    if (!demand) return;
    const start = Math.max(demand.inUseSince ?? end, spot.from);
    if (start >= end) return;
    journal.set(uid, lastKnown.usesOf(namespace, demand), start);
    journal.set(uid, [], end);
  };
  for (const phase of missed.length > 0 ? ['Succeeded', 'Failed'] : [])
    await client.forEach(PODS, add, { query: { fieldSelector: `status.phase=${phase}` } });
}
