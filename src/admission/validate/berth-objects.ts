import { LABELS } from '../../api/keys.ts';
import { metadataOf, type FieldProblem } from '../../api/object.ts';
import { parseAmount } from '../../api/quantity.ts';
import { isAutoCreated, isGroupClaim, QUOTA_CLAIMS, type QuotaClaim } from '../../api/quota-claim.ts';
import { GRANTS } from '../../api/resource-grant.ts';
import { canonicalJson } from '../../api/text.ts';
import { WORKLOADS } from '../../api/workload-kinds.ts';
import { duplicateTypeProblems } from '../../quota/compiled-policy.ts';
import { grantProblems } from '../../quota/grant.ts';
import { kindsNotSynced } from '../../state/not-synced.ts';
import { INPUT_KINDS } from '../../state/view.ts';
import type { AdmissionRequest, Rule } from '../request.ts';
import { allowed, invalid, invalidFields, warned, type AdmissionResponse } from '../response.ts';

/**
 * Refuses an object that is invalid in itself. A missing reference only warns, because that object may be
 * applied next.
 */
function refuseOrWarn(
  request: AdmissionRequest,
  problems: readonly FieldProblem[],
  missing: () => string | undefined,
): AdmissionResponse {
  if (problems.length > 0) return invalidFields(problems);
  const warning = kindsNotSynced(request.view, INPUT_KINDS) ? undefined : missing();
  return warning === undefined ? allowed() : warned(warning);
}

const typesOf = (amounts: readonly { resourceType: string }[]) =>
  amounts.map(({ resourceType }) => resourceType);

export const checkPolicy: Rule = (request) => {
  const { key, object } = request.review;
  const { policyCache } = request.view;
  const policy = policyCache.stores
    .find(({ kind }) => kind.key === key)
    ?.read(object)
    .compile();
  return policy
    ? refuseOrWarn(request, policy.problems, () => policyCache.wouldReject(key, object))
    : allowed();
};

export const checkGrant: Rule = (request) => {
  const grant = GRANTS.schema.parse(request.review.object);
  return refuseOrWarn(
    request,
    grantProblems(grant),
    () =>
      request.context.policies.missingType(typesOf(grant.spec.allowances)) ??
      request.view.policyCache.misspeltKind(grant.spec.consumer.kind),
  );
};

/** A reservation for a Job of the core group would prepay nothing, and keep its room from the real Job. */
function missingApiGroup({ spec: { resourceRef } }: QuotaClaim): string | undefined {
  const meant =
    resourceRef?.apiGroup === '' && [...WORKLOADS.values()].find(({ kind }) => kind === resourceRef.kind);
  return meant && meant.group !== ''
    ? `spec.resourceRef names a ${meant.kind} of the core API group, so it will prepay nothing; did you mean apiGroup: ${meant.group}?`
    : undefined;
}

export const checkQuotaClaim: Rule = (request) => {
  const { object, oldObject, namespace } = request.review;
  const quotaClaim = QUOTA_CLAIMS.schema.parse(object);
  const { requests, consumer } = quotaClaim.spec;
  if ((isAutoCreated(quotaClaim) || isGroupClaim(quotaClaim)) && request.fromBerth) return allowed();
  if (oldObject) {
    const same = canonicalJson(QUOTA_CLAIMS.spec.parse(oldObject.spec)) === canonicalJson(quotaClaim.spec);
    return same ? allowed() : invalid('spec', 'is immutable; delete the quota claim and create another');
  }
  const problems = duplicateTypeProblems('spec.requests', requests);
  for (const [i, { amount }] of requests.entries()) {
    if (parseAmount(amount) === 0n)
      problems.push({ field: `spec.requests[${i}].amount`, message: 'must be positive' });
  }
  if (consumer && namespace !== request.view.installation.namespace) {
    problems.push({
      field: 'spec.consumer',
      message: "is only for Berth's namespace; here the namespace decides who pays",
    });
  }
  return refuseOrWarn(
    request,
    problems,
    () => request.context.policies.missingType(typesOf(requests)) ?? missingApiGroup(quotaClaim),
  );
};

/**
 * Only Berth may set `berth.dev/auto-created`. Berth deletes objects that have it, and does not count quota
 * claims that have it.
 */
export const guardAutoCreated: Rule = ({ meta, review: { oldObject }, fromBerth }) =>
  fromBerth ||
  meta.labels?.[LABELS.autoCreated] === (oldObject && metadataOf(oldObject).labels?.[LABELS.autoCreated])
    ? allowed()
    : invalid(`metadata.labels[${LABELS.autoCreated}]`, 'only Berth may set or remove this');
