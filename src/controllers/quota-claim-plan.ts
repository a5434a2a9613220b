import { ANNOTATIONS, LABELS } from '../api/keys.ts';
import type { Installation } from '../api/names.ts';
import { includesAll } from '../api/object.ts';
import { amountToJson, parseAmount } from '../api/quantity.ts';
import { objectKey, parseKindKey, type ObjectRef } from '../api/resource.ts';
import { bucketName } from '../quota/account.ts';
import type { Charge, LineItem } from '../quota/price.ts';
import { derivedName, quotaClaimNamespace } from '../quota/quota-claim-name.ts';
import type { UsageEntry } from '../quota/usage-entry.ts';
import { fingerprintOf, type QuotaClaimIndex, type QuotaClaimRecord } from '../state/quota-claims.ts';

export const RESOLUTIONS = [
  'not_found',
  'existing_granted',
  'stale_deleted',
  'name_conflict',
  'delete_failed',
  'get_failed',
] as const;
export type Resolution = (typeof RESOLUTIONS)[number];

export const allocationsOf = (charges: readonly Charge[]) =>
  charges.map(({ account, amount }) => ({
    resourceType: account.type,
    consumer: account.consumer,
    amount: amountToJson(amount),
    bucket: bucketName(account),
  }));

/**
 * A line item's amount of each type. Every consumer of a type is charged the same amount, so one entry stands
 * for them all.
 */
const amountsOf = ({ charges }: LineItem) =>
  new Map(charges.map(({ account, amount }) => [account.type, amount]));

function desiredQuotaClaim(entry: UsageEntry, lineItem: LineItem, namespace: string, name: string) {
  const { group, kind } = parseKindKey(entry.kind);
  return {
    metadata: {
      namespace,
      name,
      labels: { ...lineItem.rendered?.labels, [LABELS.autoCreated]: 'true' },
      annotations: { ...lineItem.rendered?.annotations, [ANNOTATIONS.source]: lineItem.policy.key },
    },
    spec: {
      requests: [...amountsOf(lineItem)].map(([resourceType, amount]) => ({
        resourceType,
        amount: amountToJson(amount),
      })),
      resourceRef: { apiGroup: group, kind, name: entry.name, uid: entry.uid },
    },
    status: { allocations: allocationsOf(lineItem.charges) },
  };
}
export type DesiredQuotaClaim = ReturnType<typeof desiredQuotaClaim>;

/** What to do about one line item's quota claim. Without `write`, the stored quota claim is already right. */
export interface QuotaClaimStep {
  /** The label for the resolutions metric. Absent if this object's quota claim was resolved earlier. */
  resolution?: Resolution;
  /**
   * Berth's existing quota claim for this line item. It is kept, updated, or replaced if it is not granted.
   */
  existing?: QuotaClaimRecord;
  write?: DesiredQuotaClaim;
}

/**
 * Whether a granted reservation makes Berth's own quota claim unnecessary: it has some of the line item's
 * types, and enough of each of those.
 */
function covers({ handWritten, granted }: QuotaClaimRecord, lineItem: LineItem): boolean {
  const amounts = amountsOf(lineItem);
  const shared = handWritten?.spec.requests.filter(({ resourceType }) => amounts.has(resourceType)) ?? [];
  const enough = shared.every(
    ({ resourceType, amount }) => parseAmount(amount) >= (amounts.get(resourceType) ?? 0n),
  );
  return granted && shared.length > 0 && enough;
}

function stepFor(
  entry: UsageEntry,
  lineItem: LineItem,
  quotaClaims: QuotaClaimIndex,
  installation: Installation,
): QuotaClaimStep {
  if (quotaClaims.byTarget(entry).some((quotaClaim) => covers(quotaClaim, lineItem)))
    return { resolution: 'existing_granted' };

  const namespace = quotaClaimNamespace(entry, installation);
  const names = [lineItem.rendered?.name ?? [], derivedName(lineItem.policy, entry)].flat();
  const found = names.map((name) => quotaClaims.get({ namespace, name }));
  const existing = found.find(
    (quotaClaim) =>
      quotaClaim?.target &&
      !quotaClaim.handWritten &&
      !quotaClaim.ofGroup &&
      objectKey(quotaClaim.target) === objectKey(entry) &&
      (quotaClaim.labelsAndAnnotations?.annotations?.[ANNOTATIONS.source] ?? lineItem.policy.key) ===
        lineItem.policy.key,
  );
  if (!existing) {
    const name = names[found.indexOf(undefined)];
    const resolution = found[0] ? 'name_conflict' : 'not_found';
    return {
      resolution,
      write: name === undefined ? undefined : desiredQuotaClaim(entry, lineItem, namespace, name),
    };
  }

  const write = desiredQuotaClaim(entry, lineItem, namespace, existing.name);
  if (!existing.granted) return { resolution: 'stale_deleted', existing, write };
  const { labels, annotations } = write.metadata;
  const described =
    includesAll(existing.labelsAndAnnotations?.labels, labels) &&
    includesAll(existing.labelsAndAnnotations?.annotations, annotations);
  return {
    resolution: existing.targetUid === entry.uid ? undefined : 'existing_granted',
    existing,
    write: described && existing.fingerprint === fingerprintOf(write) ? undefined : write,
  };
}

/**
 * Plans the writes that make an object's quota claims match its charges. `obsolete` are Berth's quota claims
 * that match no charge any more.
 */
export function planQuotaClaims(
  object: ObjectRef,
  entry: UsageEntry | undefined,
  quotaClaims: QuotaClaimIndex,
  installation: Installation,
) {
  const steps =
    entry?.price.lineItems.map((lineItem) => stepFor(entry, lineItem, quotaClaims, installation)) ?? [];
  const obsolete = quotaClaims
    .byTarget(object)
    .filter(
      (quotaClaim) =>
        !quotaClaim.handWritten &&
        !quotaClaim.ofGroup &&
        !steps.some(({ existing }) => existing === quotaClaim),
    );
  return { steps, obsolete };
}
