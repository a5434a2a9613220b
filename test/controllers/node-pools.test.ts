import t from 'tap';
import { DEVICE_PROFILES } from '../../src/api/device-profile.ts';
import { CLUSTER_AUTOSCALERS, typeMetaOf } from '../../src/api/resource.ts';
import { NodePools } from '../../src/controllers/node-pools.ts';
import { QueueController } from '../../src/controllers/queue/controller.ts';
import { statusController } from '../../src/controllers/statuses.ts';
import { ApiError } from '../../src/kube/api-error.ts';
import { checkNodePools } from '../../src/operations/policy-checks.ts';
import { configMap, grant, plainProfile, pod } from '../builders.ts';
import { apiError, leaderWith, RBAC_DENIAL } from '../in-memory-leader.ts';

const OPENSHIFT = { ...typeMetaOf(CLUSTER_AUTOSCALERS), metadata: { name: 'default' } };
const STATUS = configMap('scaling', 'cluster-autoscaler-status');
const failing = () => Promise.reject(apiError(500));

/** `answers` are those of the API server, and may be changed at any time. */
function setUp(spec = {}, given = {}, ...objects) {
  const leader = leaderWith(plainProfile(spec), ...objects);
  const answers = { karpenter: () => undefined, configMaps: () => [], looks: 0, ...given };
  Object.assign(leader.client, {
    getPath: async (path) =>
      (answers.looks++, path === '/apis/karpenter.sh' && answers.karpenter()) || undefined,
    list: async () => answers.configMaps(),
  });
  const nodePools = new NodePools(leader);
  leader.start(
    nodePools,
    statusController(leader, { inForce: { has: () => true } }, {}, { statusOf() {} }, nodePools),
    new QueueController(leader, {}, nodePools),
  );
  const status = () => leader.stored(DEVICE_PROFILES, 'gpu').status?.nodePool;
  const after = async (delay) => {
    await leader.clock.advance(delay);
    return `${status()?.inEffect} ${status()?.reason} ${leader.view.inventory.showsNoAutoscaler}`;
  };
  return { ...leader, answers, status, after };
}
const [FIXED, SEEN, BLIND] = [
  'Fixed NoAutoscalerSeen true',
  'Unknown AutoscalerSeen false',
  'Unknown CannotLook false',
];

t.test('an unset nodePool is Fixed only if every look is answered, and none finds a trace', async (t) => {
  const action = { verb: 'list', group: '', resource: 'configmaps', onlyNamed: STATUS.metadata.name };
  const refused = () => Promise.reject(new ApiError(action, 403, RBAC_DENIAL));
  const cases = [
    [{}, [], FIXED, 'sees no node autoscaler'],
    [{ karpenter: () => ({}) }, [], SEEN, "Karpenter's API"],
    [{ configMaps: () => [STATUS] }, [], SEEN, 'ConfigMap scaling/cluster-autoscaler-status'],
    [{}, [OPENSHIFT], SEEN, "OpenShift's ClusterAutoscaler"],
    [{ configMaps: refused }, [OPENSHIFT], SEEN, "OpenShift's ClusterAutoscaler"],
    [{ configMaps: refused }, [], BLIND, 'resourceNames: [cluster-autoscaler-status], verbs: [list]}'],
    [{ karpenter: failing }, [], BLIND, 'HTTP 500'],
  ];
  for (const [answers, objects, expected, message] of cases) {
    const { after, status, stored } = setUp({}, answers, ...objects);
    t.equal(await after(1000), expected);
    t.match(status().message, message);
    const client = { forEach: async (_, visit) => visit(stored(DEVICE_PROFILES, 'gpu')) };
    const [finding] = await checkNodePools(client);
    t.equal(finding.status, expected === BLIND ? 'warn' : 'ok');
    t.match(finding.remedy ?? finding.message, message);
  }
});

t.test('Berth looks only while an enforcing profile leaves nodePool unset', async (t) => {
  const { after, answers, cluster } = setUp({ whenExhausted: 'Warn' });
  t.strictSame([await after(1000), answers.looks], ['undefined undefined false', 0]);
  cluster.store(plainProfile());
  t.strictSame([await after(1000), answers.looks], [FIXED, 1]);
  cluster.store(plainProfile({ nodePool: 'Autoscaled' }));
  t.strictSame([await after(600_000), answers.looks], ['Autoscaled Stated false', 1]);
});

t.test('a later autoscaler is noticed within a minute, and only a change drops the caches', async (t) => {
  const { after, answers, view } = setUp();
  const cache = new WeakMap();
  const cached = () => view.inventory.cached(cache, 'key', () => ({}));
  await after(1000);
  const [revision, before] = [view.inventory.revision, cached()];
  await after(60_000);
  t.strictSame([view.inventory.revision, cached() === before], [revision, true]);
  answers.configMaps = () => [STATUS];
  t.equal(await after(60_000), SEEN);
  t.strictSame([view.inventory.revision, cached() === before], [revision + 1, false]);
});

t.test('an answer outlasts a passing error, and not a lasting one', async (t) => {
  const { after, answers } = setUp();
  await after(1000);
  answers.configMaps = failing;
  t.equal(await after(290_000), FIXED);
  t.equal(await after(20_000), BLIND);
  answers.configMaps = () => [];
  t.equal(await after(6000), FIXED);
});

for (const ending of ['resolve', 'reject']) {
  t.test(`the queue waits for the first look to ${ending}`, async (t) => {
    const ends = {};
    const look = new Promise((resolve, reject) => Object.assign(ends, { resolve, reject }));
    const spec = { whenExhausted: 'Queue' };
    const { after, cluster, view } = setUp(spec, { karpenter: () => look }, grant('a', { gpu: 1 }));
    await cluster.apply(pod('a', 'p', { gpus: 1 }));
    await after(3000);
    t.equal(view.usage.queued.size, 1);
    ends[ending](ending === 'reject' ? apiError(500) : {});
    await after(1000);
    t.equal(view.usage.queued.size, 0);
  });
}
