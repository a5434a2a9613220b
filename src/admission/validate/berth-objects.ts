import { LABELS } from '../../api/names.ts';
import { metadataOf, type Problem } from '../../api/object.ts';
import { parseAmount } from '../../api/quantity.ts';
import { CLAIMS, isAutoCreated } from '../../api/resource-claim.ts';
import { GRANTS } from '../../api/resource-grant.ts';
import { canonical } from '../../api/text.ts';
import { grantProblems } from '../../quota/grant.ts';
import { typeTwice } from '../../quota/source.ts';
import { INPUTS } from '../../state/view.ts';
import { obstacleIn } from '../../state/obstacle.ts';
import { allowed, invalid, invalidFields, warned, type Answer } from '../answer.ts';
import type { Call, Rule } from '../call.ts';

/** What is wrong in an object is refused. What it refers to may be applied next, so its absence only warns. */
function judge(call: Call, problems: readonly Problem[], missing: () => string | undefined): Answer {
  if (problems.length > 0) return invalidFields(problems);
  const warning = obstacleIn(call.view, INPUTS) ? undefined : missing();
  return warning === undefined ? allowed() : warned(warning);
}

const typesOf = (amounts: readonly { resourceType: string }[]) =>
  amounts.map(({ resourceType }) => resourceType);

export const checkPolicy: Rule = (call) => {
  const { key, object } = call.review;
  const { rules } = call.view;
  const source = rules.shelves
    .find(({ kind }) => kind.key === key)
    ?.read(object)
    .compile();
  return source ? judge(call, source.problems, () => rules.wouldReject(key, object)) : allowed();
};

export const checkGrant: Rule = (call) => {
  const grant = GRANTS.schema.parse(call.review.object);
  return judge(
    call,
    grantProblems(grant),
    () =>
      call.context.policies.missingType(typesOf(grant.spec.allowances)) ??
      call.view.rules.misspeltKind(grant.spec.consumer.kind),
  );
};

export const checkClaim: Rule = (call) => {
  const { object, oldObject, namespace } = call.review;
  const claim = CLAIMS.schema.parse(object);
  const { requests, consumer } = claim.spec;
  if (isAutoCreated(claim) && call.fromBerth) return allowed();
  if (oldObject) {
    const same = canonical(CLAIMS.spec.parse(oldObject.spec)) === canonical(claim.spec);
    return same ? allowed() : invalid('spec', 'is immutable; delete the claim and create another');
  }
  const problems = typeTwice('spec.requests', requests);
  for (const [i, { amount }] of requests.entries()) {
    if (parseAmount(amount) === 0n)
      problems.push({ field: `spec.requests[${i}].amount`, message: 'must be positive' });
  }
  if (consumer && namespace !== call.view.installation.namespace) {
    problems.push({
      field: 'spec.consumer',
      message: "is only for Berth's namespace; here the namespace decides who pays",
    });
  }
  return judge(call, problems, () => call.context.policies.missingType(typesOf(requests)));
};

/** The label says that Berth may delete an object, and that a claim holds nothing by itself. */
export const guardAutoCreated: Rule = ({ meta, review: { oldObject }, fromBerth }) =>
  fromBerth ||
  meta.labels?.[LABELS.autoCreated] === (oldObject && metadataOf(oldObject).labels?.[LABELS.autoCreated])
    ? allowed()
    : invalid(`metadata.labels[${LABELS.autoCreated}]`, 'only Berth may set or remove this');
