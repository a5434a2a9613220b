import { BUCKETS } from '../api/allowance-bucket.ts';
import type { Consumer } from '../api/fields.ts';
import { DEFAULT_INSTALLATION, QUOTA_GATE } from '../api/names.ts';
import { gatesOf, pod } from '../api/pod.ts';
import { amountToJson, parseAmount, type DisplayUnit } from '../api/quantity.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { REGISTRATIONS } from '../api/resource-registration.ts';
import { kindKey, PODS } from '../api/resource.ts';
import { compareText } from '../api/text.ts';
import { candidatesOf, queueOrder, QueuePass } from '../queue/queue-pass.ts';
import type { KubeClient } from '../kube/client.ts';
import { systemClock } from '../kube/clock.ts';
import { discover } from '../kube/discovery.ts';
import { accountOf } from '../quota/account.ts';
import { fit } from '../quota/fitting.ts';
import { totalsByAccount } from '../quota/price.ts';
import { View } from '../state/view.ts';
import { ALWAYS_WATCHED } from '../state/watches.ts';
import { listIfServed } from './cluster.ts';
import { warnings } from './terminal.ts';

type Amount = string | number;

export interface BucketUsage {
  consumer: Consumer;
  resourceType: string;
  unit: DisplayUnit;
  used: Amount;
  limit: Amount;
  queued: Amount;
  nextExpiry?: { grant: string; at: string; amount: Amount };
  holders?: { namespace: string; kind: string; name: string; amount: Amount }[];
  waiting?: { namespace: string; name: string; amount: Amount; reason: string }[];
}

/**
 * Explaining why pods wait needs a full view of the cluster, so one is loaded only if some pod has Berth's
 * gate.
 */
async function readQueue(client: KubeClient) {
  const pending = await client.list(PODS, {
    query: { fieldSelector: 'spec.nodeName=,status.phase=Pending' },
  });
  if (!pending.some((one) => gatesOf(pod.parse(one)).includes(QUOTA_GATE))) return [];
  const view = new View(DEFAULT_INSTALLATION, systemClock, warnings);
  for (const kind of ALWAYS_WATCHED) {
    const cache = view.addKind(kindKey(kind));
    const served = await discover(client, kind);
    cache.setServed(served ?? null);
    const list = served && cache.beginList();
    if (served && list) list.commit(Number(await client.forEach(served, list.add)));
  }
  const pass = new QueuePass(view, (account, chargeKey) => view.room(account, chargeKey));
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

/** `consumer` is a name, or `Kind/name`. With one, holders and waiting pods are listed too: all, or those in `namespace`. */
export async function readUsage(
  client: KubeClient,
  consumer?: string,
  namespace?: string,
): Promise<{ buckets: BucketUsage[]; consumers: string[] }> {
  if (!(await discover(client, BUCKETS))) throw new Error('Berth is not installed in this cluster');
  const [all, grants, registrations, claims, queue] = await Promise.all([
    listIfServed(client, BUCKETS, BUCKETS.schema),
    listIfServed(client, GRANTS, GRANTS.schema),
    listIfServed(client, REGISTRATIONS, REGISTRATIONS.schema),
    consumer === undefined ? [] : listIfServed(client, QUOTA_CLAIMS, QUOTA_CLAIMS.schema, { namespace }),
    readQueue(client),
  ]);
  const ends = new Map(grants.map(({ metadata, spec }) => [metadata.name, spec.notAfter]));
  const wanted = ({ kind, name }: Consumer) =>
    consumer === undefined || consumer === name || consumer.toLowerCase() === `${kind}/${name}`.toLowerCase();

  const buckets = all
    .filter(({ spec }) => wanted(spec.consumer))
    .map(({ metadata, spec, status }): BucketUsage => {
      const { key } = accountOf(spec.consumer, spec.resourceType);
      const waiting = queue.flatMap(({ entry, charges, reason }) =>
        [charges.get(key) ?? []].flat().map(({ amount }) => ({ ...entry, amount, reason })),
      );
      const expiries = (status?.grants ?? []).flatMap(({ name, amount }) =>
        [ends.get(name) ?? []].flat().map((at) => ({ grant: name, at, amount })),
      );
      const holders = claims.flatMap(({ metadata: meta, spec: { resourceRef }, status: held }) =>
        (held?.allocations ?? [])
          .filter(({ bucket }) => bucket === metadata.name)
          .map(({ amount }) => ({
            namespace: meta.namespace,
            ...(resourceRef?.uid
              ? { kind: resourceRef.kind, name: resourceRef.name }
              : { kind: 'reservation', name: meta.name }),
            amount,
          })),
      );
      const registered = registrations.find((one) => one.metadata.name === spec.resourceType)?.spec.unit;
      return {
        ...spec,
        unit: registered ?? (spec.resourceType.endsWith('/memory') ? 'Bytes' : 'Count'),
        used: status?.allocated ?? 0,
        limit: status?.limit ?? 0,
        queued: amountToJson(waiting.reduce((sum, { amount }) => sum + amount, 0n)),
        nextExpiry: expiries.sort((a, b) => Date.parse(a.at) - Date.parse(b.at))[0],
        ...(consumer !== undefined && {
          holders: holders.sort((a, b) => Number(parseAmount(b.amount) - parseAmount(a.amount))),
          waiting: waiting
            .filter((one) => namespace === undefined || one.namespace === namespace)
            .map((one) => ({
              namespace: one.namespace,
              name: one.name,
              amount: amountToJson(one.amount),
              reason: one.reason,
            })),
        }),
      };
    });
  const keyOf = (bucket: BucketUsage) => accountOf(bucket.consumer, bucket.resourceType).key;
  return {
    buckets: buckets.sort((a, b) => compareText(keyOf(a), keyOf(b))),
    consumers: all.map(({ spec }) => spec.consumer.name),
  };
}
