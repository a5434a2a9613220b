// `berth import` on a cluster. Other tools' kinds are stand-in CRDs: none of their controllers runs.
import t from 'tap';
import { parseManifests } from '../src/sandbox/manifests.ts';
import { draClaim, GPU, gpus, pod } from '../test/builders.ts';
import { clusterQuota, foreign, GPUS, quota } from '../test/offline/import/import-text.ts';
import { BERTH, run, waitFor, World } from './world.ts';

const world = await World.start(t);

async function serve(apiVersion, kind, scope = 'Cluster') {
  const [group, version] = apiVersion.split('/');
  const plural = `${kind.toLowerCase().replace(/y$/, 'ie')}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  await world.mustCreate(
    foreign('apiextensions.k8s.io/v1', 'CustomResourceDefinition')(
      `${plural}.${group}`,
      {
        group,
        scope,
        names: { kind, plural },
        versions: [{ name: version, served: true, storage: true, schema }],
      },
      { annotations: { 'api-approved.kubernetes.io': 'unapproved, a stand-in for tests' } },
    ),
  );
  await waitFor(`${kind} to be served`, async () => (await world.kubectl(['get', plural])).code === 0);
  return foreign(apiVersion, kind);
}

const KUEUE = 'kueue.x-k8s.io/v1beta1';
const clusterQueue = await serve(KUEUE, 'ClusterQueue');
const localQueue = await serve(KUEUE, 'LocalQueue', 'Namespaced');
const flavor = await serve(KUEUE, 'ResourceFlavor');
const topology = await serve('kueue.x-k8s.io/v1alpha1', 'Topology');
await serve('quota.openshift.io/v1', 'ClusterResourceQuota');

for (const name of ['queued', 'other', 'scoped', 'claims']) await world.namespace(name, {});
await world.mustCreate({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name: 'owned', annotations: { owner: 'ada' } },
});
const flavors = [{ name: 'any', resources: [{ name: GPU, nominalQuota: 2 }] }];
const natives = [
  quota('scoped', { [GPUS]: '1' }, { scopes: ['NotTerminating'] }),
  quota('scoped', { pods: '0' }, { scopes: ['NotBestEffort'] }, 'none'),
  quota('claims', { 'gpu.nvidia.com.deviceclass.resource.k8s.io/devices': '1' }),
];
await world.mustCreate(
  ...natives,
  flavor('any', { topologyName: 'dc' }),
  topology('dc', { levels: [{ nodeLabel: 'example.com/row' }, { nodeLabel: 'kubernetes.io/hostname' }] }),
  ...['queued', 'other'].flatMap((name) => [
    clusterQueue(`${name}-queue`, { cohort: 'lab', namespaceSelector: {}, resourceGroups: [{ flavors }] }),
    localQueue('jobs', { clusterQueue: `${name}-queue` }, { namespace: name }),
  ]),
  clusterQuota('ada', { labels: null, annotations: { owner: 'ada' } }, { pods: '0' }),
);

await t.test('a kind that the user may not list is a note, and one that is not served is not', async (t) => {
  await world.kubectl(['create', 'clusterrole', 'quotas', '--verb=list', '--resource=resourcequotas']);
  await world.kubectl([
    'create',
    'clusterrolebinding',
    'quotas',
    '--clusterrole=quotas',
    '--serviceaccount=scoped:default',
  ]);
  const kubeconfig = await world.kubeconfigOf({ namespace: 'scoped', name: 'default' });
  const { stdout, stderr } = await waitFor('the role to apply', async () => {
    const result = await run([...BERTH, 'import', '-A', `--kubeconfig=${kubeconfig}`]);
    return result.code === 0 && result;
  });
  t.match(stdout, 'name: imported-scoped');
  t.match(stderr, /no ClusterQueue.kueue.x-k8s.io was read, .*: not permitted to list/);
  t.notMatch(stderr, /Tenant|volcano|milo/);
});

await t.test(
  'discover and import, both applied, give one profile for the GPUs, and every limit holds',
  async (t) => {
    const printed = async (...args) => parseManifests((await world.berth(args)).stdout);
    const discovered = await printed('discover');
    await world.enforce(...discovered);
    const imported = await printed('import', '-A');
    await world.enforce(...imported);
    t.strictSame(await printed('import', '-A'), imported, 'a second import changes nothing');
    await world.remove(...natives);
    await world.enforce(...(await printed('discover')));

    const { items } = JSON.parse((await world.kubectl(['get', 'deviceprofiles', '-o', 'json'])).stdout);
    t.strictSame(
      items.map(({ metadata }) => metadata.name),
      ['gpu', 'nic'],
    );
    t.match(items[0].spec, {
      whenExhausted: 'Queue',
      sharing: { pool: 'Cohort' },
      models: discovered[0].spec.models,
    });
    t.strictSame(items[0].spec.topology, [{ name: 'row', nodeLabel: 'example.com/row' }]);

    const refusal = async (object) => (await world.create(object)).message;
    t.match(
      await refusal(pod('scoped', 'a', { gpus: 2 })),
      /Namespace scoped, requests.nvidia.com-gpu.notterminating: requested 2/,
    );
    t.equal((await world.create(pod('scoped', 'b', { gpus: 2, activeDeadlineSeconds: 60 }))).code, 200);
    t.match(await refusal(pod('scoped', 'c', { requests: { cpu: '1' } })), /pods.notbesteffort: requested 1/);
    t.match(await refusal(pod('owned', 'd')), /ClusterResourceQuota ada, pods: requested 1/);
    t.match(
      await refusal(draClaim('claims', 'e', [gpus(2)])),
      /Namespace claims, gpu.nvidia.com.devices: requested 2/,
    );

    const [within, past] = [pod('queued', 'f', { gpus: 2 }), pod('queued', 'g', { gpus: 2 })];
    await world.mustCreate(within);
    await waitFor(
      'the first pod to be released',
      async () => !(await world.get(within)).spec.schedulingGates,
    );
    await world.mustCreate(past);
    const [waiting] = await waitFor('the second to wait', async () => {
      const { status } = JSON.parse(
        (await world.kubectl(['get', 'quotasummary', 'gpu', '-n', 'queued', '-o', 'json'])).stdout || '{}',
      );
      return status?.waiting?.length > 0 && status.waiting;
    });
    t.match(waiting, { name: 'g', reason: 'ClusterQueue queued-queue' });
  },
);
