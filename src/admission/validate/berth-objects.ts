import { LABELS } from '../../api/keys.ts';
import { NODE_RESERVATIONS } from '../../api/node-reservation.ts';
import { metadataOf, type FieldProblem } from '../../api/object.ts';
import { MAX_AMOUNT, parseAmount } from '../../api/quantity.ts';
import { isAutoCreated, isGroupClaim, QUOTA_CLAIMS, type QuotaClaim } from '../../api/quota-claim.ts';
import { GRANTS } from '../../api/resource-grant.ts';
import { canonicalJson } from '../../api/text.ts';
import { WORKLOADS } from '../../api/workload-kinds.ts';
import { bookNodes, warningsOf } from '../../booking/bookings.ts';
import { reservationProblems } from '../../booking/problems.ts';
import { modelLabelWarnings } from '../../devices/unlisted-models.ts';
import { duplicateTypeProblems } from '../../quota/compiled-policy.ts';
import { describeIgnored, describeUnmatched, grantFault, grantProblems } from '../../quota/grant.ts';
import { describeUnbudgeted } from '../../quota/hours.ts';
import { sharingWarnings } from '../../quota/sharing-problems.ts';
import { kindsNotSynced } from '../../state/not-synced.ts';
import { HARDWARE_KINDS, INPUT_KINDS } from '../../state/kind-caches.ts';
import { uncappedClassWarnings } from '../../terms/priority.ts';
import { idleDefaultWarnings, idleLevelsWarnings } from '../../terms/topology-warnings.ts';
import type { AdmissionRequest, Rule } from '../request.ts';
import { allowed, invalid, invalidFields, warned, type AdmissionResponse } from '../response.ts';
import { effectsOfGrantEdit } from './grant-effects.ts';
import { effectsOfPolicyEdit } from './policy-effects.ts';

/**
 * Refuses an object that is invalid in itself. A missing reference only warns, because that object may be
 * applied next.
 */
function refuseOrWarn(
  request: AdmissionRequest,
  problems: readonly FieldProblem[],
  warnings: () => (string | undefined)[],
): AdmissionResponse {
  if (problems.length > 0) return invalidFields(problems);
  return kindsNotSynced(request.view.kinds, INPUT_KINDS)
    ? allowed()
    : warned(...warnings().filter((text) => text !== undefined));
}

const typesOf = (amounts: readonly { resourceType: string }[]) =>
  amounts.map(({ resourceType }) => resourceType);

/** Each policy is evaluated on every object that it may govern, and adds to the webhook configurations. */
export const MAX_POLICIES_OF_A_KIND = 256;

export const checkPolicy: Rule = (request) => {
  const { view, review, meta } = request;
  const { policyCache } = view;
  const edit = { kind: review.key, name: meta.name, object: review.object };
  const stored = policyCache.stores.find(({ kind }) => kind.key === review.key);
  const store = stored?.edited(edit);
  const policy = store?.items.get(meta.name)?.policy;
  if (!store || !policy) return allowed();
  if (policy.problems.length > 0) return invalidFields(policy.problems);
  if (store.kind.needsWebhook && !review.oldObject && store.items.size > MAX_POLICIES_OF_A_KIND)
    return invalid(
      'metadata.name',
      `Berth takes at most ${MAX_POLICIES_OF_A_KIND} ${store.kind.plural}; merge or delete some`,
    );
  const next = policyCache.preview(edit);
  const tooLarge = request.whyUnregistrable(next);
  if (tooLarge !== undefined) return invalid('spec', tooLarge);
  return refuseOrWarn(request, [], () => [
    store.rejection(meta.name, next.policies),
    ...effectsOfPolicyEdit(view, next.policies, policy),
    ...next.policies.profiles
      .filter(({ key }) => key === policy.key)
      .flatMap((own) => [
        ...modelLabelWarnings(own.profile, view.inventory),
        ...idleLevelsWarnings(own),
        ...sharingWarnings(own.profile),
      ]),
    ...next.workloadPolicies
      .filter(({ key }) => key === policy.key)
      .flatMap((own) => [...idleDefaultWarnings(own, next.policies), ...uncappedClassWarnings(own.spec)]),
  ]);
};

/** A deletion is never refused, and goes ahead while Berth is down. */
export const warnOfDeletion: Rule = (request) => {
  const { view, review, meta } = request;
  return refuseOrWarn(request, [], () =>
    review.key === GRANTS.key
      ? effectsOfGrantEdit(view, { name: meta.name })
      : effectsOfPolicyEdit(view, view.policyCache.preview({ kind: review.key, name: meta.name }).policies, {
          kind: review.kind.kind,
          name: meta.name,
        }),
  );
};

const oversizedAmounts = (field: string, amounts: readonly { amount: string | number }[]): FieldProblem[] =>
  amounts.flatMap(({ amount }, i) =>
    parseAmount(amount) > MAX_AMOUNT
      ? [
          {
            field: `${field}[${i}].amount`,
            message: 'is too large; with its suffix written out, it may have at most 30 digits',
          },
        ]
      : [],
  );

export const checkGrant: Rule = (request) => {
  const grant = GRANTS.schema.parse(request.review.object);
  const { view } = request;
  const problems = [...grantProblems(grant), ...oversizedAmounts('spec.allowances', grant.spec.allowances)];
  return refuseOrWarn(request, problems, () => [
    grantFault(grant, view.policies) ??
      describeIgnored(grant, view.policies) ??
      describeUnbudgeted(grant, view.policies) ??
      describeUnmatched(grant, view.policies) ??
      view.policyCache.misspeltKind(grant.spec.consumer.kind),
    ...effectsOfGrantEdit(view, { name: grant.metadata.name, next: grant }),
  ]);
};

/** It warns of what the leader would put in the status. */
export const checkNodeReservation: Rule = (request) => {
  const { view, review } = request;
  const reservation = NODE_RESERVATIONS.schema.parse(review.object);
  return refuseOrWarn(request, reservationProblems(reservation), () => {
    if (kindsNotSynced(view.kinds, HARDWARE_KINDS)) return [];
    const others = view.nodeReservations
      .all()
      .filter(({ metadata }) => metadata.name !== reservation.metadata.name);
    return [
      ...bookNodes([...others, reservation], {
        view,
        now: view.clock.now(),
        mayEvict: true,
        mayDelete: true,
      }),
    ]
      .filter((booking) => booking.reservation === reservation)
      .flatMap(warningsOf);
  });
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
  const problems = [
    ...duplicateTypeProblems('spec.requests', requests),
    ...oversizedAmounts('spec.requests', requests),
  ];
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
  return refuseOrWarn(request, problems, () => [
    request.context.policies.missingType(typesOf(requests)) ?? missingApiGroup(quotaClaim),
  ]);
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
