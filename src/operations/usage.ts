import { z } from 'zod';
import { BUCKETS } from '../api/allowance-bucket.ts';
import { QUOTA_GATE } from '../api/keys.ts';
import { DEFAULT_INSTALLATION } from '../api/names.ts';
import { metadata } from '../api/object.ts';
import { gatesOf, pod } from '../api/pod.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { REGISTRATIONS } from '../api/resource-registration.ts';
import { EVENTS, kindKey, PODS } from '../api/resource.ts';
import { readWorkloads } from '../controllers/queue/workloads.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { systemClock } from '../kube/clock.ts';
import { discover } from '../kube/discovery.ts';
import { listIfServed } from '../kube/list.ts';
import { planAtOnce, REFUSED } from '../queue/planner.ts';
import { NO_PROGRESS } from '../queue/snapshot.ts';
import type { Step } from '../queue/steps.ts';
import { usageReport } from '../reports/usage.ts';
import { queueSnapshotOf } from '../state/queue-snapshot.ts';
import { View } from '../state/view.ts';
import { ALWAYS_WATCHED } from '../state/watches.ts';
import { errorsAsWarnings, type Warn } from '../telemetry/logger.ts';

/**
 * Explaining why pods wait needs a full view of the cluster, so one is loaded only if some pod has Berth's
 * gate.
 */
async function readQueue(client: KubeClient, warn: Warn): Promise<Step[]> {
  const pending = await client.list(PODS, {
    query: { fieldSelector: 'spec.nodeName=,status.phase=Pending' },
  });
  if (!pending.some((one) => gatesOf(pod.parse(one)).includes(QUOTA_GATE))) return [];
  const view = new View(DEFAULT_INSTALLATION, systemClock, errorsAsWarnings(warn));
  for (const kind of ALWAYS_WATCHED) {
    const cache = view.addKind(kindKey(kind));
    const served = await discover(client, kind);
    cache.setServed(served ?? null);
    const list = served && cache.beginList();
    if (served && list) list.commit(Number(await client.forEach(served, list.add)));
  }
  const refusals = await readRefusals(client);
  const refusalOf = (key: string) =>
    refusals.get(key) ??
    view.usage.members
      .get(key)
      .map(({ uid }) => refusals.get(uid))
      .find(Boolean);
  const workloads = await readWorkloads({ view, apiReader: client });
  return planAtOnce(queueSnapshotOf(view, { workloads, progress: { ...NO_PROGRESS, refusalOf } })).steps;
}

const queuedEvent = z.object({
  metadata,
  involvedObject: z.object({ uid: z.string().default('') }),
  message: z.string().default(''),
});

/** Only the leader learns that another webhook refuses a release. It says so in an Event, which this finds by pod uid. */
async function readRefusals(client: KubeClient): Promise<Map<string, string>> {
  const all =
    (await ignoreCodes(client.list(EVENTS, { query: { fieldSelector: 'reason=QuotaQueued' } }), 403)) ?? [];
  const events = all
    .map((event) => queuedEvent.parse(event))
    .sort((a, b) => Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion));
  const latest = new Map(events.map(({ involvedObject, message }) => [involvedObject.uid, message]));
  return new Map(
    [...latest].flatMap(([uid, message]) =>
      message.startsWith(REFUSED) ? [[uid, message.slice(REFUSED.length)]] : [],
    ),
  );
}

/** Reads from a cluster what `usageReport` needs, and returns that report. */
export async function readUsage(client: KubeClient, warn: Warn, consumer?: string, namespace?: string) {
  if (!(await discover(client, BUCKETS))) throw new Error('Berth is not installed in this cluster');
  const [buckets, grants, registrations, quotaClaims, queue] = await Promise.all([
    listIfServed(client, BUCKETS, BUCKETS.schema),
    listIfServed(client, GRANTS, GRANTS.schema),
    listIfServed(client, REGISTRATIONS, REGISTRATIONS.schema),
    consumer === undefined ? [] : listIfServed(client, QUOTA_CLAIMS, QUOTA_CLAIMS.schema, { namespace }),
    readQueue(client, warn),
  ]);
  return usageReport({ buckets, grants, registrations, quotaClaims, queue }, consumer, namespace);
}
