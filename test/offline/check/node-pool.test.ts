import t from 'tap';
import { stringify } from 'yaml';
import { evaluate } from '../../../src/offline/check/evaluation.ts';
import { setUp } from '../../../src/offline/check/set-up.ts';
import { Mistakes } from '../../../src/offline/input/input-error.ts';
import { parseInputs } from '../../../src/offline/input/manifests.ts';
import { simulatedNode } from '../../../src/sandbox/fleet.ts';
import { configMap, GPU, grant, namespace, plainProfile, pod } from '../../builders.ts';
import { clusterWith } from '../../cluster.ts';
import { BOUND, inZone, volume, volumeClaim } from '../../volume-builders.ts';

async function viewOf(...objects) {
  const text = [plainProfile(), ...objects].map((one) => stringify(one, { version: '1.1' })).join('---\n');
  const cluster = clusterWith();
  await setUp(
    cluster,
    parseInputs(text, 'f', () => {}),
    new Mistakes(),
  );
  return cluster.view;
}

t.test('check takes the nodes as fixed if it has some, and no object of an autoscaler', async (t) => {
  const node = simulatedNode('n');
  const object = (apiVersion, kind, spec = {}) => ({ apiVersion, kind, metadata: { name: 'default' }, spec });
  const cases = [
    ['no node', [], false],
    ['a node', [node, configMap('a', 'other')], true],
    ["Karpenter's NodePool", [node, object('karpenter.sh/v1', 'NodePool')], false],
    [
      'its CRD',
      [node, object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', { group: 'karpenter.sh' })],
      false,
    ],
    ["cluster-autoscaler's status", [node, configMap('a', 'cluster-autoscaler-status')], false],
    ["OpenShift's", [node, object('autoscaling.openshift.io/v1', 'ClusterAutoscaler')], false],
  ];
  for (const [what, objects, expected] of cases)
    t.equal((await viewOf(...objects)).inventory.showsNoAutoscaler, expected, what);
});

t.test(
  'check reads claims and volumes first, and concludes nothing from a claim that it lacks',
  async (t) => {
    const { volumes } = await viewOf(volumeClaim('a', 'given', 'v', BOUND), volume('v', inZone('x')));
    t.strictSame(
      ['given', 'absent'].map((name) => volumes.reader({ namespace: 'a', name })),
      [{ state: 'bound', terms: inZone('x') }, { state: 'unjudged' }],
    );
  },
);

t.test("check keeps a pod to its volume's nodes, unless it sees an autoscaler", async (t) => {
  const using = (name, claimName) =>
    pod('a', name, { gpus: 1, volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }] });
  const objects = [
    namespace('a'),
    plainProfile({ whenExhausted: 'Queue' }),
    grant('a', { gpu: 8 }),
    ...['x', 'y'].map((zone) => simulatedNode(zone, { zone }, { [GPU]: 1 })),
    using('first', 'given'),
    using('second', 'given'),
    using('third', 'absent'),
    volumeClaim('a', 'given', 'v', BOUND),
    volume('v', inZone('y')),
  ];
  const ignore = () => {};
  const verdicts = async (...more) => {
    const text = [...objects, ...more].map((one) => stringify(one, { version: '1.1' })).join('---\n');
    const { results } = await evaluate(parseInputs(text, 'f', ignore), 'a', ignore);
    return results.filter(({ kind }) => kind === 'Pod').map(({ verdict }) => verdict);
  };
  t.strictSame(await verdicts(), ['admitted', 'queued', 'admitted']);
  t.strictSame(await verdicts(configMap('a', 'cluster-autoscaler-status')), [
    'admitted',
    'admitted',
    'admitted',
  ]);
});
