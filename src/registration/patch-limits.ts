// ValidatingAdmissionPolicies say which objects and fields a right covers, which RBAC cannot.
import { ANNOTATIONS, LABELS } from '../api/keys.ts';
import { exemptNamespaces, usernameOf, type Installation } from '../api/names.ts';
import type { JsonObject, Path } from '../api/object.ts';
import { DISRUPTION_TARGET } from '../api/pod.ts';
import { DEADLINE_FIELD, SUSPENDABLE_KINDS } from '../api/workload-marks.ts';
import { quote } from '../cel/compiler.ts';

/**
 * CEL that is true if `object` and `oldObject` have the same map at `path`, apart from keys for which
 * `exempt` holds.
 */
export function sameExcept(path: string, exempt: string): string {
  const asMap = (map: string) => (path.includes('?') ? `${map}.orValue({})` : `dyn(${map})`);
  const [a, b] = [asMap(`object${path}`), asMap(`oldObject${path}`)];
  const covers = (one: string, other: string) =>
    `${one}.all(k, ${exempt} || (k in ${other} && ${one}[k] == ${other}[k]))`;
  return `${covers(a, b)} && ${covers(b, a)}`;
}

const isAmong = (value: string, values: readonly string[]) => `${value} in [${values.map(quote).join(', ')}]`;
const fieldAt = (path: Path) => path.map((step) => `.?${step}`).join('');
const has = (side: string, annotation: string) =>
  `${side}.metadata.?annotations[?${quote(annotation)}].hasValue()`;

/** Confines Berth, and the chart's Job that uninstalls it, to a workload's suspend flag, a Job's deadline, and the marks. */
export function workloadPatchPolicy(installation: Installation): JsonObject {
  const accounts = [installation, { ...installation, name: `${installation.name}-uninstall` }];
  const kindOfRequest = 'request.kind.kind + "." + request.kind.group';
  const flags = SUSPENDABLE_KINDS.map(
    ({ kind, group, suspendFlag }) => `${quote(`${kind}.${group}`)}: ${quote(suspendFlag.join('.'))}`,
  );
  const paths = [...new Map(SUSPENDABLE_KINDS.map(({ suspendFlag: path }) => [path.join('.'), path]))];
  const isSuspended = (side: string) =>
    paths
      .map(
        ([name, path]) => `(variables.flag == ${quote(name)} && dyn(${side})${fieldAt(path)}.orValue(false))`,
      )
      .join(' || ');
  // Each map on the way to a flag must be unchanged, but for the next step to this kind's flag, and a Job's deadline.
  const maps = new Map(
    paths
      .flatMap(([, path]) => path.slice(1).map((_, i) => path.slice(0, i + 1)))
      .map((at) => [at.join('.'), at]),
  );
  const keepsSpec = [...maps].map(([name, at]) => {
    const field = `${quote(`${name}.`)} + k`;
    const isDeadline = `(variables.isJob && ${field} == ${quote(DEADLINE_FIELD.join('.'))})`;
    const same = sameExcept(
      fieldAt(at),
      `(variables.flag + ".").startsWith(${field} + ".") || ${isDeadline}`,
    );
    return `!variables.flag.startsWith(${quote(`${name}.`)}) || (${same})`;
  });
  const [marked, wasMarked] = [
    has('object', ANNOTATIONS.suspension),
    has('oldObject', ANNOTATIONS.suspension),
  ];
  const deadline = fieldAt(DEADLINE_FIELD);
  const onlyThese =
    "Berth may change only a workload's suspend flag, a Job's activeDeadlineSeconds, and its own marks";
  return {
    failurePolicy: 'Fail',
    matchConstraints: {
      resourceRules: SUSPENDABLE_KINDS.map(({ group, plural }) => ({
        apiGroups: [group],
        apiVersions: ['*'],
        resources: [plural],
        operations: ['UPDATE'],
      })),
    },
    matchConditions: [
      { name: 'from-berth', expression: isAmong('request.userInfo.username', accounts.map(usernameOf)) },
    ],
    variables: [
      { name: 'flag', expression: `{${flags.join(', ')}}[${kindOfRequest}]` },
      { name: 'isJob', expression: `${kindOfRequest} == "Job.batch"` },
      { name: 'suspended', expression: isSuspended('object') },
      { name: 'wasSuspended', expression: isSuspended('oldObject') },
    ],
    validations: [
      {
        expression: `!(${isAmong('request.namespace', exemptNamespaces(installation))})`,
        message: 'Berth may not change a workload in a namespace that it does not govern',
      },
      ...[
        sameExcept('', isAmong('k', ['metadata', 'spec'])),
        sameExcept('.metadata', isAmong('k', ['labels', 'annotations', 'managedFields', 'generation'])),
        sameExcept('.metadata.?labels', isAmong('k', [LABELS.marked])),
        sameExcept('.metadata.?annotations', isAmong('k', [ANNOTATIONS.suspension, ANNOTATIONS.deadline])),
        ...keepsSpec,
      ].map((expression) => ({ expression, message: onlyThese })),
      {
        expression: `variables.suspended && !variables.wasSuspended ? ${marked} : (${wasMarked} || !${marked})`,
        message: `Berth must add ${ANNOTATIONS.suspension} as it suspends a workload, and at no other time`,
      },
      {
        expression: `variables.suspended || !variables.wasSuspended || ${wasMarked}`,
        message: `Berth may resume only a workload that has ${ANNOTATIONS.suspension}`,
      },
      {
        expression: `dyn(object)${deadline} == dyn(oldObject)${deadline} || ${has('object', ANNOTATIONS.deadline)} || ${has('oldObject', ANNOTATIONS.deadline)}`,
        message: `Berth may change a deadline only with ${ANNOTATIONS.deadline}`,
      },
    ].map((validation) => ({ ...validation, reason: 'Forbidden' })),
  };
}

/**
 * Confines Berth's writes of a pod's status to one condition, on a preemptible pod. It must not cover deletions: the API
 * server reads a request's namespace before any match condition, so nobody could delete a pod that has outlived its own.
 */
export function podStatusPolicy(installation: Installation): JsonObject {
  const rule = { apiGroups: [''], apiVersions: ['v1'], resources: ['pods/status'], operations: ['UPDATE'] };
  const otherConditions = (side: string) =>
    `${side}.?status.?conditions.orValue([]).filter(c, c.type != ${quote(DISRUPTION_TARGET)})`;
  return {
    failurePolicy: 'Fail',
    matchConstraints: { resourceRules: [rule] },
    matchConditions: [
      { name: 'from-berth', expression: isAmong('request.userInfo.username', [usernameOf(installation)]) },
    ],
    validations: [
      {
        // Inside a string of the terms, the quotes would be escaped.
        expression: `oldObject.metadata.?annotations[?${quote(ANNOTATIONS.workload)}].orValue("").contains(${quote('"preemptible":true')})`,
        message: 'Berth may change the status of only a preemptible pod',
      },
      ...[
        sameExcept('.metadata', isAmong('k', ['managedFields'])),
        sameExcept('.status', isAmong('k', ['conditions'])),
        `${otherConditions('object')} == ${otherConditions('oldObject')}`,
      ].map((expression) => ({
        expression,
        message: `Berth may change only the condition ${DISRUPTION_TARGET} of a pod's status`,
      })),
    ].map((validation) => ({ ...validation, reason: 'Forbidden' })),
  };
}
