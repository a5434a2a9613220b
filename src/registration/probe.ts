import { PROBE_PROBLEM, probeWarning } from '../admission/admit.ts';
import { LABELS } from '../api/keys.ts';
import { GRANTS } from '../api/resource-grant.ts';
import type { KubeClient } from '../kube/client.ts';

/**
 * Creates a ResourceGrant as a dry run, with a label that the probe webhooks match. Returns whether all the
 * named ones answered. `onProblem` hears why a replica that answered is not in sync, even if the create then fails.
 */
export async function probe(
  client: KubeClient,
  label: string,
  names: readonly string[],
  onProblem?: (problem: string) => unknown,
): Promise<boolean> {
  const warnings = new Set<string>();
  const grant = {
    metadata: { generateName: 'berth-probe-', labels: { [LABELS.probe]: label } },
    spec: { consumer: { kind: 'Probe', name: 'probe' }, allowances: [{ resourceType: 'probe', amount: 0 }] },
  };
  const onWarning = (text: string) => {
    if (text.startsWith(PROBE_PROBLEM)) onProblem?.(text.slice(PROBE_PROBLEM.length));
    else warnings.add(text);
  };
  await client.create(GRANTS, grant, { query: { dryRun: 'All' }, onWarning });
  return names.every((name) => warnings.has(probeWarning(name)));
}
