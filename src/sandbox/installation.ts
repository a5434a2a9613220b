import { z } from 'zod';
import { crdOf } from '../api/crd.ts';
import { PREFIX } from '../api/keys.ts';
import { KINDS } from '../api/kinds.ts';
import { usernameOf, type Installation } from '../api/names.ts';
import type { JsonObject, StringMap } from '../api/object.ts';
import {
  DELETION_RULES,
  EVICTION_RULE,
  permissionsOf,
  WORKLOAD_RULES,
  type PolicyRule,
} from '../api/permissions.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { QUOTA_SUMMARIES } from '../api/quota-summary.ts';
import {
  MUTATING_CONFIGURATIONS,
  SERVICE_ACCOUNTS,
  typeMetaOf,
  VALIDATING_CONFIGURATIONS,
} from '../api/resource.ts';
import type { LabelSelector } from '../api/selector.ts';
import { BUILT_IN_WORKLOADS } from '../api/workload-kinds.ts';
import type { KubeClient } from '../kube/client.ts';
import { fixedWebhooks } from '../registration/fixed-webhooks.ts';
import { flowControlOf } from '../registration/flow-control.ts';
import { podStatusPolicy, workloadPatchPolicy } from '../registration/patch-limits.ts';

const RBAC = 'rbac.authorization.k8s.io';

/** A role and its binding to a ServiceAccount: cluster-wide, unless the role has a namespace. */
export function grantRules(
  account: Installation,
  metadata: { name: string; namespace?: string },
  rules: PolicyRule[] | { clusterRoleSelectors: LabelSelector[] },
): JsonObject[] {
  const kind = metadata.namespace ? 'Role' : 'ClusterRole';
  const apiVersion = `${RBAC}/v1`;
  const roleRef = { apiGroup: RBAC, kind, name: metadata.name };
  return [
    { apiVersion, kind, metadata, ...(Array.isArray(rules) ? { rules } : { aggregationRule: rules }) },
    {
      apiVersion,
      kind: `${kind}Binding`,
      metadata,
      roleRef,
      subjects: [{ kind: 'ServiceAccount', ...account }],
    },
  ];
}

/** A ValidatingAdmissionPolicy and its binding. */
function enforcePolicy(name: string, spec: JsonObject): JsonObject[] {
  const common = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name } };
  return [
    { ...common, kind: 'ValidatingAdmissionPolicy', spec },
    {
      ...common,
      kind: 'ValidatingAdmissionPolicyBinding',
      spec: { policyName: name, validationActions: ['Deny'] },
    },
  ];
}

const clusterRole = (name: string, labels: StringMap, rules: PolicyRule[]): JsonObject => ({
  apiVersion: `${RBAC}/v1`,
  kind: 'ClusterRole',
  metadata: { name, labels },
  rules,
});

const readable = ({ group, plural }: { group: string; plural: string }): PolicyRule => ({
  apiGroups: [group],
  resources: [plural],
  verbs: ['get', 'list', 'watch'],
});

const GOVERNED = { [`${PREFIX}aggregate-to-berth`]: 'true' };

/** Kinds to try ClaimCreationPolicies on. In a real cluster the admin adds such a role for each governed kind. */
const GOVERNABLE = [
  { group: 'discovery.k8s.io', plural: 'endpointslices' },
  { group: '', plural: 'configmaps' },
  ...BUILT_IN_WORKLOADS,
];

/** What the chart installs, less the Deployment, with the webhook reached by URL. */
export function installationOf(installation: Installation, url: string): JsonObject[] {
  const { name, namespace } = installation;
  const permissions = permissionsOf(name);
  const webhooks = fixedWebhooks({ url }, usernameOf(installation));
  const governable = GOVERNABLE.map(readable);
  return [
    ...KINDS.map(crdOf),
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
    { ...typeMetaOf(SERVICE_ACCOUNTS), metadata: installation },
    ...grantRules(installation, { name }, permissions.cluster),
    ...enforcePolicy(`${name}-evict`, workloadPatchPolicy(installation)),
    ...enforcePolicy(`${name}-status`, podStatusPolicy(installation)),
    ...grantRules(installation, { name: `${name}-evict` }, [
      EVICTION_RULE,
      ...DELETION_RULES,
      ...WORKLOAD_RULES,
    ]),
    ...grantRules(installation, installation, permissions.namespace),
    ...grantRules(
      installation,
      { name: `${name}-governed` },
      { clusterRoleSelectors: [{ matchLabels: GOVERNED }] },
    ),
    clusterRole(`${name}-sandbox`, GOVERNED, governable),
    clusterRole(
      `${name}-read-claims`,
      { [`${RBAC}/aggregate-to-view`]: 'true' },
      [QUOTA_CLAIMS, QUOTA_SUMMARIES].map(readable),
    ),
    ...flowControlOf(installation),
    { ...typeMetaOf(MUTATING_CONFIGURATIONS), metadata: { name }, webhooks: webhooks.mutating },
    { ...typeMetaOf(VALIDATING_CONFIGURATIONS), metadata: { name }, webhooks: webhooks.validating },
  ];
}

const tokenRequest = z.object({ status: z.object({ token: z.string() }) });

/** With `boundObjectRef`, the token is a pod's, and names that pod's node. */
export async function tokenOf(
  admin: KubeClient,
  account: Installation,
  boundObjectRef?: JsonObject,
): Promise<string> {
  const spec = { expirationSeconds: 365 * 86_400, boundObjectRef };
  const request = {
    apiVersion: 'authentication.k8s.io/v1',
    kind: 'TokenRequest',
    metadata: { ...account },
    spec,
  };
  return tokenRequest.parse(await admin.create(SERVICE_ACCOUNTS, request, { subresource: 'token' })).status
    .token;
}
