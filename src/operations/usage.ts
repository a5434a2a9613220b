import { BUCKETS } from '../api/allowance-bucket.ts';
import { QUOTA_GATE } from '../api/keys.ts';
import { DEFAULT_INSTALLATION } from '../api/names.ts';
import { gatesOf, pod } from '../api/pod.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { REGISTRATIONS } from '../api/resource-registration.ts';
import { kindKey, PODS } from '../api/resource.ts';
import type { KubeClient } from '../kube/client.ts';
import { systemClock } from '../kube/clock.ts';
import { discover } from '../kube/discovery.ts';
import { listIfServed } from '../kube/list.ts';
import { candidatesOf, queueOrder, QueuePass } from '../queue/queue-pass.ts';
import { fit } from '../quota/fitting.ts';
import { totalsByAccount } from '../quota/price.ts';
import { usageReport, type WaitingPod } from '../reports/usage.ts';
import { queueSnapshotOf } from '../state/queue-snapshot.ts';
import { View } from '../state/view.ts';
import { ALWAYS_WATCHED } from '../state/watches.ts';
import { errorsAsWarnings, type Warn } from '../telemetry/logger.ts';

/**
 * Explaining why pods wait needs a full view of the cluster, so one is loaded only if some pod has Berth's
 * gate.
 */
async function readQueue(client: KubeClient, warn: Warn): Promise<WaitingPod[]> {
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
  const pass = new QueuePass(queueSnapshotOf(view));
  return [...view.usage.queued].sort(queueOrder).flatMap((entry) => {
    const context = view.context(entry.namespace);
    if (!context) return [];
    const decision = pass.decide(entry, context);
    const candidates = candidatesOf(entry, view.usage.draClaimsOf(entry));
    const { lineItems } = fit(candidates, context, (account) => view.limit(account).amount);
    return [
      {
        entry,
        charges: totalsByAccount(lineItems),
        reason: decision && 'message' in decision ? decision.message : 'about to be released',
      },
    ];
  });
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
