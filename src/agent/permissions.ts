import { DEVICE_PROFILES } from '../api/device-profile.ts';
import { ANNOTATIONS, FREE_LABEL_PREFIX } from '../api/keys.ts';
import type { JsonObject } from '../api/object.ts';
import type { PolicyRule } from '../api/permissions.ts';
import { quote } from '../cel/compiler.ts';
import { sameExcept } from '../registration/patch-limits.ts';

export const AGENT_RULES: PolicyRule[] = [
  { apiGroups: [''], resources: ['nodes', 'pods'], verbs: ['list', 'watch', 'patch'] },
  { apiGroups: [DEVICE_PROFILES.group], resources: [DEVICE_PROFILES.plural], verbs: ['list', 'watch'] },
];

/**
 * A ValidatingAdmissionPolicy that confines the agent to its own node and to Berth's keys, which RBAC cannot
 * express.
 */
export function agentPolicy(username: string): JsonObject {
  const onlyKeys = "the agent may change only Berth's own labels and annotations";
  return {
    failurePolicy: 'Fail',
    matchConstraints: {
      resourceRules: [
        { apiGroups: [''], apiVersions: ['v1'], resources: ['nodes', 'pods'], operations: ['UPDATE'] },
      ],
    },
    matchConditions: [
      { name: 'from-the-agent', expression: `request.userInfo.username == ${quote(username)}` },
    ],
    variables: [
      { name: 'isNode', expression: 'request.kind.kind == "Node"' },
      {
        name: 'node',
        expression: 'variables.isNode ? oldObject.metadata.name : dyn(oldObject.spec).?nodeName.orValue("")',
      },
      {
        name: 'annotation',
        expression: `variables.isNode ? ${quote(ANNOTATIONS.numaDevices)} : ${quote(ANNOTATIONS.deviceLocality)}`,
      },
    ],
    validations: [
      {
        expression:
          'request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([]) == [variables.node]',
        message: "the agent may change only its own node and that node's pods",
      },
      { expression: sameExcept('', 'k == "metadata"'), message: onlyKeys },
      {
        expression: sameExcept('.metadata', 'k in ["labels", "annotations", "managedFields"]'),
        message: onlyKeys,
      },
      { expression: sameExcept('.metadata.?annotations', 'k == variables.annotation'), message: onlyKeys },
      {
        expression: sameExcept(
          '.metadata.?labels',
          `(variables.isNode && k.startsWith(${quote(FREE_LABEL_PREFIX)}))`,
        ),
        message: onlyKeys,
      },
    ].map((validation) => ({ ...validation, reason: 'Forbidden' })),
  };
}
