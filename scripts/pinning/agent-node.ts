// A real kubelet with the agent beside it, and one pod that the agent has reported on.
import { RealKubelet } from '../../e2e/kubelet/real-kubelet.ts';
import { BERTH, waitFor } from '../../e2e/world.ts';
import { AGENT_RULES } from '../../src/agent/permissions.ts';
import { grantRules } from '../../src/sandbox/installation.ts';
import { GPU, ON_A100 } from '../../test/builders.ts';
import { tokenless } from './manifests.ts';

const ACCOUNT = { namespace: 'berth-system', name: 'berth-agent' };
const NIC = 'rdma/ib';
const name = 'with-agent';

export async function addAgentNode(world, scope) {
  const node = { apiVersion: 'v1', kind: 'Node', metadata: { name } };
  const kubelet = await new RealKubelet(world, name, { [GPU]: [0, 0], [NIC]: [0, 1] }).start(scope);
  await world.patch(node, { metadata: { labels: ON_A100.nodeSelector } });
  await world.apply(
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: ACCOUNT },
    ...grantRules(ACCOUNT, { name: ACCOUNT.name }, AGENT_RULES),
  );
  const { processes } = world.sandbox;
  processes.start('agent', [
    ...BERTH,
    'agent',
    `--node-name=${name}`,
    `--kubelet-socket=${kubelet.socket}`,
    `--sysfs=${kubelet.dir}/sys`,
    `--kubeconfig=${await world.kubeconfigOf(ACCOUNT)}`,
    '--address=127.0.0.1',
    `--metrics-port=${await processes.freePort()}`,
  ]);
  const annotation = async (object, key) => JSON.parse((await world.get(object)).metadata.annotations[key]);
  const report = () => annotation(node, 'berth.dev/numa-devices');
  await waitFor("the agent's report", async () => (await report()).devices.length === 3);

  const pod = tokenless('vision', 'reported', {
    gpus: 1,
    requests: { [NIC]: 1 },
    nodeSelector: { 'kubernetes.io/hostname': name, ...ON_A100.nodeSelector },
  });
  await world.mustCreate(pod);
  await waitFor('the agent to report on the pod', async () => {
    const { alignment } = await annotation(pod, 'berth.dev/device-locality');
    return alignment === 'NUMA' && (await report()).pods.length === 1;
  });
}
