// The files that are made from the source. `npm run generate` writes them, and a test fails when one is stale.
import { format } from 'prettier';
import { stringify } from 'yaml';
import { AGENT_RULES, agentPolicy } from '../src/agent/permissions.ts';
import { crdOf } from '../src/api/crd.ts';
import { KINDS } from '../src/api/kinds.ts';
import {
  DELETION_RULES,
  EVICTION_RULE,
  permissionsOf,
  UNINSTALL_WORKLOAD_RULES,
  WORKLOAD_RULES,
} from '../src/api/permissions.ts';
import { fixedWebhooks } from '../src/registration/fixed-webhooks.ts';
import { flowControlOf } from '../src/registration/flow-control.ts';
import { podStatusPolicy, workloadPatchPolicy } from '../src/registration/patch-limits.ts';
import { referencePages } from './reference.ts';

const HEADER = '# Made by `npm run generate`. Change the source, not this file.\n';
const yaml = (...documents) =>
  HEADER +
  documents
    .map((one) => stringify(one, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false }))
    .join('---\n');

// The chart replaces these with its own values.
const [NAME, NAMESPACE] = ['BERTH_NAME', 'BERTH_NAMESPACE'];
const service = { name: NAME, namespace: NAMESPACE, port: 443 };

export async function generatedFiles() {
  const pages = Object.entries(referencePages()).map(async ([name, text]) => [
    `docs/reference/${name}.md`,
    await format(text, { parser: 'markdown' }),
  ]);
  return {
    ...Object.fromEntries(await Promise.all(pages)),
    ...Object.fromEntries(
      KINDS.map((kind) => [`charts/berth/generated/crds/${kind.plural}.yaml`, yaml(crdOf(kind))]),
    ),
    'charts/berth/generated/permissions.yaml': yaml({
      ...permissionsOf(NAME),
      eviction: [EVICTION_RULE, ...DELETION_RULES, ...WORKLOAD_RULES],
      uninstall: UNINSTALL_WORKLOAD_RULES,
    }),
    'charts/berth/generated/workload-patches.yaml': yaml(
      workloadPatchPolicy({ name: NAME, namespace: NAMESPACE }),
    ),
    'charts/berth/generated/pod-status.yaml': yaml(podStatusPolicy({ name: NAME, namespace: NAMESPACE })),
    'charts/berth/generated/agent.yaml': yaml({
      rules: AGENT_RULES,
      policy: agentPolicy(`system:serviceaccount:${NAMESPACE}:${NAME}-agent`),
    }),
    'charts/berth/generated/flow-control.yaml': yaml(...flowControlOf({ name: NAME, namespace: NAMESPACE })),
    'charts/berth/generated/webhooks.yaml': yaml(
      fixedWebhooks({ service }, `system:serviceaccount:${NAMESPACE}:${NAME}`),
    ),
  };
}
