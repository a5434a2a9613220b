// Quota for any kind.
import t from 'tap';
import { DEFAULT_INSTALLATION } from '../src/api/names.ts';
import { GRANTS } from '../src/api/resource-grant.ts';
import { addNode, SIMULATED, simulatedNode } from '../src/sandbox/fleet.ts';
import { grantRules } from '../src/sandbox/installation.ts';
import {
  amounts,
  berth,
  claimPolicy,
  configMap,
  container,
  deployment,
  GPU,
  grant,
  namespace,
  plainProfile,
  pod,
  registration,
  reservation,
} from '../test/builders.ts';
import { eventually, waitFor, World } from './world.ts';

const world = await World.start(t);
const only = (team) => ({ namespaceSelector: { matchLabels: { team } } });
const allowReading = (group, resource) =>
  world.apply(
    ...grantRules(DEFAULT_INSTALLATION, { name: `read-${resource}` }, [
      { apiGroups: [group], resources: [resource], verbs: ['get', 'list', 'watch'] },
    ]),
  );
await world.enforce(plainProfile());
t.jobs = 4;

t.test('a policy that counts pods still counts one that has Succeeded', async (t) => {
  await world.enforce(registration('pods'), claimPolicy('pods', 'v1 Pod', { pods: 1 }, only('succeeded')));
  const ns = await world.team('succeeded', { gpu: 4, pods: 1 });
  const job = pod(ns, 'job', {
    restartPolicy: 'Never',
    containers: [container('main', { [GPU]: 4 }, { command: ['sleep', '0'] })],
  });
  await world.mustCreate(job);
  await eventually(
    t,
    async () => [(await world.get(job)).status.phase, await world.used(ns), await world.used(ns, 'pods')],
    ['Succeeded', 0, 1],
    'usage',
  );
  t.match(
    (await world.create(pod(ns, 'next'))).message,
    /^exceeded quota: Team succeeded, pods: requested 1, used 1, limited 1\b/,
  );
});

t.test('a resize is refused past the limit, and shrinks only once its status follows', async (t) => {
  await world.enforce(
    registration('cpu'),
    claimPolicy('cpu', 'v1 Pod', { cpu: "{{ podRequests[?'cpu'].orValue(quantity('0')) }}" }, only('resize')),
  );
  const ns = await world.team('resize', { cpu: 4 });
  const node = simulatedNode('by-hand');
  delete node.metadata.labels[SIMULATED];
  await addNode(world.admin, node);
  const worker = pod(ns, 'worker', { requests: { cpu: 2 }, nodeName: 'by-hand' });
  const report = (cpu) =>
    world.patch(
      worker,
      {
        status: {
          phase: 'Running',
          containerStatuses: [container('main', { cpu }, { imageID: '', state: { running: {} } })],
        },
      },
      'status',
    );
  const resize = (cpu) =>
    world.patch(
      worker,
      [{ op: 'replace', path: '/spec/containers/0/resources', value: container('', { cpu }).resources }],
      'resize',
    );
  await world.mustCreate(worker);
  t.equal((await report(2)).code, 200);
  t.match(await resize(6), {
    code: 403,
    message: /^exceeded quota: Team resize, cpu: requested 4, used 2, limited 4\b/,
  });
  t.equal((await resize(1)).code, 200);
  t.match((await world.create(pod(ns, 'next', { requests: { cpu: 3 } }))).message, /used 2,/);
  await report(1);
  await eventually(t, () => world.used(ns, 'cpu'), 1, 'it costs 1');
  t.equal((await resize('1500m')).code, 200);
  await eventually(t, () => world.used(ns, 'cpu'), '1500m', 'a fraction shows as a quantity');
});

t.test('a kind that cannot be listed stops only its own policy, until the rule is added', async (t) => {
  const policy = claimPolicy('services', 'v1 Service', { services: 1 }, only('unlistable'));
  await world.apply(registration('services'), policy);
  await eventually(t, () => world.reason(policy), 'MissingPermission', 'the policy is not Ready');
  t.equal(
    (await world.condition(policy)).message,
    'not permitted to list services; add the rule {apiGroups: [""], resources: [services], verbs: [get, list, watch]} to its role',
  );
  const ns = await world.team('unlistable', { gpu: 1, services: 1 });
  const service = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { namespace: ns, name: 's' },
    spec: { ports: [{ port: 80 }] },
  };
  await eventually(
    t,
    async () => (await world.create(service, { query: { dryRun: 'All' } })).message,
    /^not permitted to list services/,
    'its kind gets the cause',
  );
  await world.mustCreate(pod(ns, 'p', { gpus: 1 }));
  await world.remove(pod(ns, 'p'));
  await eventually(t, () => world.used(ns), 0, 'GPU pods are admitted and released');
  await allowReading('', 'services');
  await eventually(t, () => world.reason(policy), 'Ready', 'it recovers');
  t.equal((await world.create(service)).code, 200);
});

t.test(
  'several policies all charge, all or nothing, as an object grows, shrinks and changes consumer',
  async (t) => {
    const payer = { consumer: { kind: 'Team', name: '{{ trigger.metadata.labels.payer }}' } };
    await world.enforce(
      registration('keys'),
      registration('bytes', { unit: 'Bytes' }),
      claimPolicy(
        'keys',
        'v1 ConfigMap',
        { keys: '{{ size(trigger.data) }}' },
        { ...only('maps'), claim: payer },
      ),
      claimPolicy('bytes', 'v1 ConfigMap', { bytes: '{{ trigger.data.size }}' }, only('maps')),
      grant('sponsor', { keys: 2 }),
    );
    const ns = await world.team('maps', { keys: 2, bytes: '2Ki' });
    const map = configMap(ns, 'm', { size: '1Ki' }, { labels: { payer: ns } });
    const usage = async () => [
      await world.used(ns, 'keys'),
      await world.used(ns, 'bytes'),
      await world.used('sponsor', 'keys'),
    ];
    await world.mustCreate(map);
    const refusal = 'exceeded quota: Team maps, bytes: requested 2Ki, used 1Ki, limited 2Ki';
    // The figures are those of the view, which shows the new object a moment after it is stored.
    const grow = async () =>
      (await world.patch(map, { data: { size: '3Ki', more: '' } })).message?.slice(0, refusal.length);
    await eventually(t, grow, refusal, 'growth past one of the limits is refused');
    await eventually(t, usage, [1, 1024, 0], 'a refusal charges nothing', 5000);
    t.equal((await world.patch(map, { data: { size: '2Ki', more: '' } })).code, 200);
    await eventually(t, usage, [2, 2048, 0], 'growth');
    t.equal((await world.patch(map, { metadata: { labels: { payer: 'nobody' } } })).code, 403);
    t.equal(
      (await world.patch(map, { metadata: { labels: { payer: 'sponsor' } }, data: { size: '1' } })).code,
      200,
    );
    await eventually(t, usage, [0, 1, 2], 'shrinkage, and another consumer');
    await eventually(
      t,
      async () => (await world.claims(ns)).map(({ status }) => status?.allocations[0].consumer.name).sort(),
      ['maps', 'sponsor'],
      'one quota claim a policy',
    );
    t.match(await world.patch(map, { data: { size: 'lots' } }), {
      code: 422,
      message: 'ClaimCreationPolicy bytes: spec.claim.requests[0].amount: "lots" is not a quantity',
    });
  },
);

t.test(
  'an object on which an expression already fails is counted in the status, and can be updated',
  async (t) => {
    const ns = await world.namespace('broken');
    const old = deployment(ns, 'old', 0);
    await world.mustCreate(old);
    const policy = claimPolicy(
      'weights',
      'apps/v1 Deployment',
      { weight: '{{ trigger.metadata.labels.weight }}' },
      only(ns),
    );
    await world.enforce(registration('weight'), policy);
    await eventually(t, async () => (await world.get(policy)).status.failedObjects, 1, 'failedObjects');
    t.equal((await world.patch(old, { spec: { minReadySeconds: 1 } })).code, 200);
    t.equal((await world.create(deployment(ns, 'new', 0))).code, 422);
    await world.patch(policy, { spec: { disabled: true } });
    await eventually(t, () => world.reason(policy), 'Disabled', 'disabled');
    await eventually(
      t,
      async () => (await world.create(deployment(ns, 'new', 0))).code,
      200,
      'it no longer applies',
    );
  },
);

t.test('a write to the scale subresource is charged as the whole scaled object', async (t) => {
  const amount = '{{ trigger.spec.replicas * size(trigger.spec.template.spec.containers) }}';
  await world.enforce(
    registration('containers'),
    claimPolicy('containers', 'apps/v1 Deployment', { containers: amount }, only('scale')),
  );
  const ns = await world.team('scale', { containers: 4 });
  const app = deployment(ns, 'app', 1, { containers: [container('a'), container('b')] });
  await world.mustCreate(app);
  const scale = (replicas) => world.patch(app, { spec: { replicas } }, 'scale');
  t.match((await scale(3)).message, /requested 4, used 2, limited 4\b/);
  t.equal((await scale(2)).code, 200);
  t.equal(await world.used(ns, 'containers'), 4);
  t.equal((await scale(0)).code, 200);
  await eventually(t, () => world.used(ns, 'containers'), 0, 'scaled to zero');
});

t.test(
  'a cluster-scoped custom kind is governed from when its CRD is installed until it is removed',
  async (t) => {
    const crd = {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'pools.example.com' },
      spec: {
        group: 'example.com',
        scope: 'Cluster',
        names: { kind: 'Pool', plural: 'pools' },
        versions: [
          {
            name: 'v1',
            served: true,
            storage: true,
            subresources: { scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' } },
            schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
          },
        ],
      },
    };
    const pool = (name, size) => ({
      apiVersion: 'example.com/v1',
      kind: 'Pool',
      metadata: { name },
      spec: { size },
    });
    const consumer = { kind: 'Team', name: 'ops' };
    const policy = claimPolicy(
      'pools',
      'example.com/v1 Pool',
      { machines: '{{ trigger.spec.size }}' },
      { claim: { consumer } },
    );
    await allowReading('example.com', 'pools');
    await world.apply(registration('machines'), policy, grant('ops', { machines: 3 }));
    await eventually(
      t,
      async () => (await world.condition(policy))?.message,
      /does not serve Pool in example.com\/v1/,
      'before',
    );
    await world.apply(crd);
    await eventually(t, () => world.reason(policy), 'Ready', 'after');

    const resourceRef = { apiGroup: 'example.com', kind: 'Pool', name: 'later' };
    const prepaid = berth(
      'ResourceClaim',
      'later',
      { consumer, requests: amounts({ machines: 1 }), resourceRef },
      { namespace: 'berth-system' },
    );
    await world.mustCreate(pool('first', 2), prepaid);
    await eventually(t, () => world.reason(prepaid), 'QuotaAvailable', 'a reservation');
    t.equal((await world.patch(pool('first'), { spec: { replicas: 3 } }, 'scale')).code, 403);
    t.equal((await world.create(pool('later', 1))).code, 200);
    const claimed = async () =>
      (await world.claims('berth-system')).map(({ spec }) => spec.resourceRef.name).sort();
    await eventually(t, claimed, ['first', 'later'], "quota claims are in Berth's namespace");

    await world.remove(crd, prepaid);
    await eventually(t, () => world.reason(policy), 'ValidationFailed', 'removed');
    await eventually(
      t,
      async () => [await world.used('ops', 'machines'), await claimed()],
      [0, []],
      'released',
    );
  },
);

t.test('a generated grant follows its trigger, and goes with it', async (t) => {
  const policy = berth('GrantCreationPolicy', 'gold-tier', {
    trigger: { apiVersion: 'v1', kind: 'Namespace' },
    matchConditions: [{ name: 'gold', expression: "trigger.metadata.?labels.tier.orValue('') == 'gold'" }],
    grant: {
      name: 'gold-{{ trigger.metadata.name }}',
      consumer: { kind: 'Team', name: '{{ trigger.metadata.name }}' },
      allowances: amounts({ gpu: '{{ trigger.metadata.labels.size }}' }),
    },
  });
  await world.enforce(policy);
  const limit = async () => (await world.bucket('rich'))?.status?.limit;
  await world.apply(namespace('rich', { tier: 'gold', size: '2' }));
  await eventually(t, limit, 2, 'earned');
  t.ok(await world.admin.get(GRANTS, { name: 'gold-rich' }));
  await world.apply(namespace('rich', { tier: 'gold', size: '5' }));
  await eventually(t, limit, 5, 'followed');
  await world.apply(namespace('rich', { tier: 'lead' }));
  await eventually(t, limit, undefined, 'gone, and its bucket too');
});

t.test('a grant starts and ends on time, with no other event', async (t) => {
  const ns = await world.namespace('timed');
  const [start, end] = [4000, 9000].map((delay) => Date.now() + delay);
  const timed = grant(
    ns,
    { gpu: 1 },
    { notBefore: new Date(start).toISOString(), notAfter: new Date(end).toISOString() },
  );
  const waiting = reservation(ns, 'waiting', { gpu: 1 });
  await world.mustCreate(timed, waiting);
  await eventually(t, () => world.reason(timed), 'NotYetValid', 'before');
  await eventually(t, () => world.reason(waiting), 'QuotaAvailable', 'a denied reservation is retried');
  t.ok(Date.now() >= start);
  await eventually(t, () => world.reason(timed), 'Expired', 'after');
  t.ok(Date.now() >= end);
  await eventually(
    t,
    async () => (await world.bucket(ns)).status.conditions[0].status,
    'True',
    'now over its limit',
  );
});

t.test('a relabelled namespace takes its usage to the new team', async (t) => {
  const ns = await world.team('before', { gpu: 2 });
  await world.mustCreate(pod(ns, 'p', { gpus: 2 }));
  await world.apply(namespace(ns, { team: 'after' }));
  await eventually(t, async () => [await world.used('before'), await world.used('after')], [0, 2], 'moved');
});

t.test('a workload whose pods cannot fit gets a warning, and its refusals one Event', async (t) => {
  const ns = await world.team('apps', { gpu: 2 });
  const { code, warnings } = await world.create(deployment(ns, 'web', 3, { gpus: 1 }));
  t.strictSame(
    [code, warnings],
    [
      200,
      [
        '1 of the 3 pods of Deployment web will be refused until there is room: Team apps, gpu: requested 3, used 0, limited 2',
      ],
    ],
  );
  const [event] = await waitFor('an Event', async () =>
    (await world.events(ns, 'QuotaExceeded')).length ? world.events(ns, 'QuotaExceeded') : undefined,
  );
  t.match(event, { type: 'Warning', involvedObject: { kind: 'ReplicaSet' }, message: /^exceeded quota/ });
  await waitFor(
    'more refusals',
    async () => (await world.events(ns, 'FailedCreate')).reduce((sum, { count }) => sum + count, 0) > 3,
  );
  t.equal((await world.events(ns, 'QuotaExceeded')).length, 1);
});

t.test('kubectl shows each kind with its columns and short names', async (t) => {
  const ns = await world.team('columns', { gpu: 2 });
  await world.mustCreate(pod(ns, 'p0', { gpus: 1 }));
  const table = async (...args) => (await world.kubectl(['get', ...args])).stdout.replace(/ +/g, ' ');
  await eventually(
    t,
    () => table('qbucket', '-l', `berth.dev/consumer-name=${ns}`),
    /LIMIT ALLOCATED AVAILABLE CLAIMS OVER-LIMIT AGE\n\S+ Team columns gpu 2 1 1 1 False/,
    'buckets',
  );
  await eventually(
    t,
    () => table('quotaclaims', '-n', ns),
    /Pod p0 gpu 1 True QuotaAvailable/,
    'quota claims',
  );
  t.match(await table('dprof'), /gpu Enforced Deny True Ready/);
  t.match(await table('berth', '-n', ns), /resourcegrant.berth.dev\/columns Team columns True GrantActive/);
  t.equal((await world.kubectl(['get', 'lpol,qgrant,qclaim,rreg,claimpol,grantpol'])).code, 0);
});
