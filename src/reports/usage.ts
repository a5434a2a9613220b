import type { AllowanceBucket } from '../api/allowance-bucket.ts';
import type { Consumer } from '../api/fields.ts';
import { amountToJson, parseAmount, type DisplayUnit } from '../api/quantity.ts';
import { isGroupClaim, type QuotaClaim } from '../api/quota-claim.ts';
import type { ResourceGrant } from '../api/resource-grant.ts';
import type { ResourceRegistration } from '../api/resource-registration.ts';
import { parseKindKey } from '../api/resource.ts';
import { compareText } from '../api/text.ts';
import type { Step } from '../queue/steps.ts';
import { accountOf } from '../quota/account.ts';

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
  /** In queue order. `kind` is `Pod`, or that of a group. */
  waiting?: {
    namespace: string;
    kind: string;
    name: string;
    pods: number;
    position: number;
    amount: Amount;
    reason: string;
  }[];
}

export interface UsageInputs {
  buckets: readonly AllowanceBucket[];
  grants: readonly ResourceGrant[];
  registrations: readonly ResourceRegistration[];
  quotaClaims: readonly QuotaClaim[];
  /** The planner's steps. */
  queue: readonly Step[];
}

/** `consumer` is a name, or `Kind/name`. With one, holders and waiting pods are listed too: all, or those in `namespace`. */
export function usageReport(
  { buckets: all, grants, registrations, quotaClaims, queue }: UsageInputs,
  consumer?: string,
  namespace?: string,
): { buckets: BucketUsage[]; consumers: string[] } {
  const ends = new Map(grants.map(({ metadata, spec }) => [metadata.name, spec.notAfter]));
  const wanted = ({ kind, name }: Consumer) =>
    consumer === undefined || consumer === name || consumer.toLowerCase() === `${kind}/${name}`.toLowerCase();

  const buckets = all
    .filter(({ spec }) => wanted(spec.consumer))
    .map(({ metadata, spec, status }): BucketUsage => {
      const { key } = accountOf(spec.consumer, spec.resourceType);
      const waiting = queue.flatMap((step) => {
        if (!('cost' in step)) return [];
        const { namespace, kind, name, pods, position, cost } = step;
        const amount = cost.find(({ account }) => account.key === key)?.amount;
        const reason = step.type === 'wait' ? step.reason.message : 'about to be released';
        return amount === undefined
          ? []
          : [{ namespace, kind: parseKindKey(kind).kind, name, pods: pods.length, position, amount, reason }];
      });
      const expiries = (status?.grants ?? []).flatMap(({ name, amount }) =>
        [ends.get(name) ?? []].flat().map((at) => ({ grant: name, at, amount })),
      );
      const holders = quotaClaims.flatMap(({ metadata: meta, spec: { resourceRef }, status: held }) =>
        (held?.allocations ?? [])
          .filter(({ bucket }) => bucket === metadata.name)
          .map(({ amount }) => ({
            namespace: meta.namespace,
            ...(resourceRef?.uid
              ? { kind: resourceRef.kind, name: resourceRef.name }
              : { kind: isGroupClaim({ metadata: meta }) ? 'group claim' : 'reservation', name: meta.name }),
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
            .map((one) => ({ ...one, amount: amountToJson(one.amount) })),
        }),
      };
    });
  const keyOf = (bucket: BucketUsage) => accountOf(bucket.consumer, bucket.resourceType).key;
  return {
    buckets: buckets.sort((a, b) => compareText(keyOf(a), keyOf(b))),
    consumers: all.map(({ spec }) => spec.consumer.name),
  };
}
