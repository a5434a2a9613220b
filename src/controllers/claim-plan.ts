import { ANNOTATIONS, LABELS, type Installation } from '../api/names.ts';
import { includesAll } from '../api/object.ts';
import { amountToJson, parseAmount } from '../api/quantity.ts';
import { objectKey, parseKindKey, type ObjectRef } from '../api/resource.ts';
import { bucketName } from '../quota/account.ts';
import { claimNamespace, derivedName } from '../quota/claim-name.ts';
import type { Bill, Charge } from '../quota/price.ts';
import { fingerprintOf, type ClaimRecord, type Claims } from '../state/claims.ts';
import type { Entry } from '../state/usage.ts';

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

/** Every consumer of a type is charged the same amount. */
const amountsOf = ({ charges }: Bill) =>
  new Map(charges.map(({ account, amount }) => [account.type, amount]));

function claimFor(entry: Entry, bill: Bill, namespace: string, name: string) {
  const { group, kind } = parseKindKey(entry.kind);
  return {
    metadata: {
      namespace,
      name,
      labels: { ...bill.rendering?.labels, [LABELS.autoCreated]: 'true' },
      annotations: { ...bill.rendering?.annotations, [ANNOTATIONS.source]: bill.source.key },
    },
    spec: {
      requests: [...amountsOf(bill)].map(([resourceType, amount]) => ({
        resourceType,
        amount: amountToJson(amount),
      })),
      resourceRef: { apiGroup: group, kind, name: entry.name, uid: entry.uid },
    },
    status: { allocations: allocationsOf(bill.charges) },
  };
}
export type WantedClaim = ReturnType<typeof claimFor>;

/** What to do for one bill. With no `write`, the record is right as it is. */
export interface Step {
  /** Absent where this object's claim was resolved before. */
  resolution?: Resolution;
  /** The claim of Berth's own that stands for this bill: to keep, to update, or to replace if it is not granted. */
  existing?: ClaimRecord;
  write?: WantedClaim;
}

/** A hand-written claim stands for a bill if it reserves some of its types, and enough of each of those. */
function covers({ handWritten, granted }: ClaimRecord, bill: Bill): boolean {
  const amounts = amountsOf(bill);
  const shared = handWritten?.spec.requests.filter(({ resourceType }) => amounts.has(resourceType)) ?? [];
  const enough = shared.every(
    ({ resourceType, amount }) => parseAmount(amount) >= (amounts.get(resourceType) ?? 0n),
  );
  return granted && shared.length > 0 && enough;
}

function stepFor(entry: Entry, bill: Bill, claims: Claims, installation: Installation): Step {
  if (claims.naming(entry).some((claim) => covers(claim, bill))) return { resolution: 'existing_granted' };

  const namespace = claimNamespace(entry, installation);
  const names = [bill.rendering?.name ?? [], derivedName(bill.source, entry)].flat();
  const found = names.map((name) => claims.named({ namespace, name }));
  const existing = found.find(
    (claim) =>
      claim?.subject &&
      !claim.handWritten &&
      objectKey(claim.subject) === objectKey(entry) &&
      (claim.marks?.annotations?.[ANNOTATIONS.source] ?? bill.source.key) === bill.source.key,
  );
  if (!existing) {
    const name = names[found.indexOf(undefined)];
    const resolution = found[0] ? 'name_conflict' : 'not_found';
    return { resolution, write: name === undefined ? undefined : claimFor(entry, bill, namespace, name) };
  }

  const write = claimFor(entry, bill, namespace, existing.name);
  if (!existing.granted) return { resolution: 'stale_deleted', existing, write };
  const { labels, annotations } = write.metadata;
  const described =
    includesAll(existing.marks?.labels, labels) && includesAll(existing.marks?.annotations, annotations);
  return {
    resolution: existing.subjectUid === entry.uid ? undefined : 'existing_granted',
    existing,
    write: described && existing.fingerprint === fingerprintOf(write) ? undefined : write,
  };
}

/** What makes an object's claims say what it is charged. `released` are Berth's own that record nothing any more. */
export function planClaims(
  object: ObjectRef,
  entry: Entry | undefined,
  claims: Claims,
  installation: Installation,
) {
  const steps = entry?.price.bills.map((bill) => stepFor(entry, bill, claims, installation)) ?? [];
  const released = claims
    .naming(object)
    .filter((claim) => !claim.handWritten && !steps.some(({ existing }) => existing === claim));
  return { steps, released };
}
