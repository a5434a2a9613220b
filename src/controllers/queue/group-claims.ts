// The writes to a group's claim. Each is conditional on the version that was planned from, and returns the new one.
import { isDeepStrictEqual } from 'node:util';
import { metadataOf } from '../../api/object.ts';
import {
  CLOSED,
  grantedCondition,
  isGranted,
  QUOTA_CLAIMS,
  CLOSING_CONDITIONS,
  reclaimReasonOf,
  type QuotaClaim,
} from '../../api/quota-claim.ts';
import { versionOf, type ResourceVersion } from '../../api/resource-version.ts';
import { objectKey, PODS } from '../../api/resource.ts';
import { mergeConditions, type ConditionUpdate } from '../../api/status.ts';
import { termsOf } from '../../api/terms.ts';
import { ApiError } from '../../kube/api-error.ts';
import { METADATA_LIST } from '../../kube/client.ts';
import type { DeleteGroupClaim, DesiredGroupClaim, Evict } from '../../queue/steps.ts';
import { reservationDemand } from '../../quota/object-demand.ts';
import { priceOf, totalsByAccount } from '../../quota/price.ts';
import type { LeaderContext } from '../controller.ts';
import { allocationsOf } from '../quota-claim-plan.ts';

type Deps = Pick<LeaderContext, 'view' | 'client'>;

function manifestOf({ metadata, spec }: QuotaClaim) {
  const { namespace, name, resourceVersion, labels, annotations, finalizers } = metadata;
  return { metadata: { namespace, name, resourceVersion, labels, annotations, finalizers }, spec };
}

async function setGranted(
  { view, client }: Deps,
  claim: QuotaClaim,
  condition: ConditionUpdate,
  ...others: ConditionUpdate[]
): Promise<ResourceVersion> {
  const context = view.contexts.of(claim.metadata.namespace);
  const lineItems =
    context && condition.status === 'True'
      ? priceOf(QUOTA_CLAIMS.key, reservationDemand(claim), context).lineItems
      : [];
  const status = {
    ...mergeConditions(claim.status, [condition, ...others], claim.metadata.generation, view.clock.now()),
    allocations: allocationsOf([...totalsByAccount(lineItems).values()]),
  };
  return versionOf(
    await client.update(QUOTA_CLAIMS, { ...manifestOf(claim), status }, { subresource: 'status' }),
  );
}

/** Creates or updates a claim, and grants it. That passes through the webhook, where the ledger gives all of it or none. */
export async function grantGroupClaim(
  deps: Deps,
  { metadata, spec }: DesiredGroupClaim,
  existing: QuotaClaim | undefined,
): Promise<ResourceVersion> {
  const { client } = deps;
  const stored = existing
    ? await client.update(QUOTA_CLAIMS, { metadata: { ...manifestOf(existing).metadata, ...metadata }, spec })
    : await client.create(QUOTA_CLAIMS, { metadata, spec });
  const claim = QUOTA_CLAIMS.schema.parse(stored);
  if (isGranted(claim) && isDeepStrictEqual(existing?.spec, spec)) return versionOf(stored);
  return setGranted(deps, claim, grantedCondition('held for the pods of this group'));
}

export const closeGroupClaim = (
  deps: Deps,
  claim: QuotaClaim,
  { message, cause, reclaim }: Evict,
): Promise<ResourceVersion> =>
  setGranted(
    deps,
    claim,
    { type: 'Granted', status: 'False', reason: CLOSED, message },
    ...(cause === 'Reclaim' || cause === 'Incomplete'
      ? [{ ...CLOSING_CONDITIONS[cause], ...(reclaim && { reason: reclaimReasonOf(reclaim) }), message }]
      : []),
  );

export async function deleteGroupClaim({ client }: Deps, { metadata }: QuotaClaim): Promise<void> {
  await client.delete(QUOTA_CLAIMS, metadata, {
    preconditions: { uid: metadata.uid, resourceVersion: metadata.resourceVersion },
  });
}

/**
 * A claim is all that tells a new leader to finish evicting its group, and that leader's view may be from before
 * the group was released. So this throws if a member has changed since the plan that would delete the claim.
 */
export async function confirmMembers(
  { client }: Deps,
  { key, namespace, podsVersion }: DeleteGroupClaim,
): Promise<void> {
  for (const pod of await client.list(PODS, { namespace, accept: METADATA_LIST })) {
    const group = termsOf(metadataOf(pod))?.group;
    if (group && objectKey({ ...group, namespace }) === key && versionOf(pod) > podsVersion)
      throw new ApiError({ verb: 'list', group: '', resource: 'pods' }, 409, `a pod of ${key} has changed`);
  }
}
