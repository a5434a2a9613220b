// What a workload's templates ask of the topology, when the workload is applied.
import t from 'tap';
import { podRankOf } from '../../src/api/pod-rank.ts';
import { workloadKindOf } from '../../src/api/workload-kinds.ts';
import { podsMadeBy } from '../../src/offline/check/made-objects.ts';
import { GPU, inGroup, TOGETHER, workloadPolicy } from '../builders.ts';
import {
  answerOf,
  asking,
  at,
  jobOf,
  member,
  racked,
  rackedProfile,
  template,
  workload,
} from './racked-cluster.ts';

const TEMPLATE = 'spec.template';
const IN_FOURS = asking({ segmentSize: 4 });
const PLAIN = { labels: TOGETHER };
const HOW = 'add the label berth.dev/together: "true", or berth.dev/group';

const answer = async (object, ...more) => answerOf(await racked({}, ...more).apply(object));
const indivisible = (path, pods, size = 4) =>
  `${at('segmentSize', path)}: segments of ${size} do not divide ${pods}; use a multiple of ${size}, or another size`;
const role = (replicas, metadata, options?) => ({ replicas, template: template(metadata, options) });
const pytorch = (Master, Worker, spec = {}) =>
  workload('kubeflow.org/v1 PyTorchJob', { ...spec, pytorchReplicaSpecs: { Master, Worker } });
const lws = (size, metadata, more = {}) =>
  workload('leaderworkerset.x-k8s.io/v1 LeaderWorkerSet', {
    replicas: 3,
    leaderWorkerTemplate: { size, workerTemplate: template(metadata), ...more },
  });
const jobSet = (...jobs) =>
  workload('jobset.x-k8s.io/v1alpha2 JobSet', {
    replicatedJobs: jobs.map(([name, replicas, pods, metadata]) => ({
      name,
      replicas,
      template: { spec: jobOf(pods, metadata).spec },
    })),
  });
const servers = (replicas, metadata, type = 'apps/v1 StatefulSet') =>
  workload(type, role(replicas, metadata));
const podsOf = (object) => podsMadeBy(workloadKindOf(object), object);

t.test("a mistake in a template's annotations refuses its workload", async (t) => {
  t.equal(await answer(jobOf(4, asking({ require: 'block', prefer: 'rack', waitFor: '5m' }))), 'ok');
  t.equal(
    await answer(jobOf(4, asking({ require: 'row' }))),
    `422 ${at('require', TEMPLATE)}: DeviceProfile gpu has no level "row"; choose from block, rack`,
  );
  t.equal(
    await answer(jobOf(4, asking({ segmentSize: 'x' }))),
    `422 ${at('segmentSize', TEMPLATE)}: must be a positive whole number, and is "x"`,
  );
  const autoscaled = rackedProfile({ nodePool: 'Autoscaled' });
  t.match(await answer(jobOf(4, IN_FOURS), autoscaled), /^422 .*Berth cannot meet this/);
  t.match(
    await answer(jobOf(4, asking({ prefer: 'rack' })), autoscaled),
    /^ok \| berth.dev\/prefer-topology does nothing/,
  );
  const scheduling = { schedulingPolicy: { gang: {} }, schedulingConstraints: { topology: [{ key: 'x' }] } };
  t.match(
    await answer(jobOf(4, asking({ require: 'rack' }, {}), { scheduling })),
    /^422 .*its PodGroup's topology chooses its node$/,
  );
  const misplaced = {
    ...jobOf(4, PLAIN),
    metadata: asking({ require: 'rack' }, { name: 'w', namespace: 'a' }),
  };
  t.equal(
    await answer(misplaced),
    'ok | the annotation berth.dev/require-topology does nothing on a workload; put it on the pod template',
  );
  t.match(
    await answer(jobOf(4, { ...PLAIN, annotations: { 'berth.dev/segmentSize': '4' } })),
    /^ok .*did you mean "berth.dev\/segment-size"\?$/,
  );
});

t.test("a Volcano Job's pods have its scheduler, so Berth does not place them", async (t) => {
  const volcano = (metadata, spec = {}) =>
    workload('batch.volcano.sh/v1alpha1 Job', { ...spec, tasks: [role(6, metadata)] });
  const required = asking({ require: 'rack' });
  t.match(await answer(volcano(required)), /^422 .*the scheduler volcano chooses its node$/);
  t.equal(await answer(volcano(required, { schedulerName: 'default-scheduler' })), 'ok');
  t.equal(await answer(volcano(PLAIN), workloadPolicy('training', { topology: { segmentSize: 4 } })), 'ok');
});

t.test('a TrainJob is judged with its runtime, and only warned without it', async (t) => {
  const nodes = (metadata) => ({
    name: 'node',
    template: {
      metadata: { labels: { 'trainer.kubeflow.org/trainjob-ancestor-step': 'trainer' } },
      spec: { template: { metadata, spec: { containers: [{ name: 'node' }] } } },
    },
  });
  const runtime = workload(
    'trainer.kubeflow.org/v1alpha1 TrainingRuntime',
    { template: { spec: { replicatedJobs: [nodes(PLAIN)] } } },
    'r',
  );
  const trainJob = (numNodes) =>
    workload('trainer.kubeflow.org/v1alpha1 TrainJob', {
      runtimeRef: { kind: 'TrainingRuntime', name: 'r' },
      trainer: { numNodes, resourcesPerNode: { limits: { [GPU]: 8 } } },
      podTemplateOverrides: [{ targetJobs: [{ name: 'node' }], metadata: asking({ segmentSize: 4 }, {}) }],
    });
  t.equal(await answer(trainJob(8), runtime), 'ok');
  t.equal(await answer(trainJob(6), runtime), `422 ${indivisible('', 'the 6 pods of the role node')}`);
  t.match(await answer(trainJob(8)), /^ok \| .*these pods are in none/);
});

t.test('a requirement needs a group', async (t) => {
  const loose = asking({ require: 'rack' }, {});
  const noGroup = (field, path = TEMPLATE) =>
    `${at(field, path)}: is for a group, and these pods are in none; ${HOW}`;
  const idle = (key) => `ok | berth.dev/${key} does nothing for a pod that is in no group; ${HOW}`;
  t.equal(await answer(jobOf(4, loose)), `422 ${noGroup('require')}`);
  t.equal(await answer(jobOf(4, loose, { suspend: true })), `422 ${noGroup('require')}`);
  t.equal(await answer(jobOf(4, asking({ segmentSize: 2 }, {}))), `422 ${noGroup('segmentSize')}`);
  t.match(
    await answer(pytorch(role(1, loose), role(1, loose))),
    /^422 .*Master.*are in none.*Worker.*are in none/,
  );
  t.equal(await answer(jobOf(1, loose)), idle('require-topology'));
  t.equal(await answer(jobOf(4, asking({ prefer: 'rack' }, {}))), idle('prefer-topology'));
  t.equal(await answer(jobOf(4, loose), workloadPolicy('all', { together: true })), 'ok');

  const matchConditions = [
    {
      name: 'owner',
      expression: "trigger.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'StatefulSet')",
    },
  ];
  const byOwner = workloadPolicy('owned', { together: true, matchConditions });
  t.equal(
    await answer(servers(4, loose), byOwner),
    `ok | ${noGroup('require')}`,
    'a policy may yet match its pods',
  );
  t.equal(await answer(jobOf(4, loose), byOwner), `422 ${noGroup('require')}`);
});

t.test('segments are counted in each role, after a leader with the same request', async (t) => {
  const worker = 'spec.pytorchReplicaSpecs.Worker.template';
  const inGroupOf = (size) => asking({ segmentSize: 4 }, inGroup('g', size));
  const withMin = (min) =>
    asking({ segmentSize: 4 }, { ...PLAIN, annotations: { 'berth.dev/group-min-size': String(min) } });
  const gang = (minCount) => ({ scheduling: { schedulingPolicy: { gang: { minCount } } } });
  const cases = [
    [jobOf(8, IN_FOURS), 'ok'],
    [jobOf(6, IN_FOURS), `422 ${indivisible(TEMPLATE, 'the 6 pods of the group')}`],
    [jobOf(2, IN_FOURS), `422 ${indivisible(TEMPLATE, 'the 2 pods of the group')}`],
    [jobOf(6, IN_FOURS, { suspend: true }), `422 ${indivisible(TEMPLATE, 'the 6 pods of the group')}`],
    [{ ...jobOf(8, IN_FOURS, { completions: 8 }), status: { succeeded: 1 } }, 'ok'],
    [pytorch(role(1, IN_FOURS), role(7, IN_FOURS)), 'ok'],
    [
      pytorch(role(1, IN_FOURS), role(8, IN_FOURS)),
      `422 ${indivisible(worker, 'the 9 pods of the roles master, worker')}`,
    ],
    [pytorch(role(1, PLAIN), role(8, IN_FOURS)), 'ok'],
    [
      pytorch(role(1, PLAIN), role(7, IN_FOURS)),
      `422 ${indivisible(worker, 'the 7 pods of the role worker')}`,
    ],
    [pytorch(role(1, IN_FOURS, { gpus: undefined }), role(8, IN_FOURS)), 'ok'],
    [lws(4, IN_FOURS), 'ok'],
    [lws(5, IN_FOURS, { leaderTemplate: template(PLAIN) }), 'ok'],
    [
      lws(5, IN_FOURS),
      `422 ${indivisible('spec.leaderWorkerTemplate.workerTemplate', 'the 5 pods of the roles leader, worker')}`,
    ],
    [jobSet(['a', 2, 2, IN_FOURS], ['b', 1, 3, asking({ require: 'rack' })]), 'ok'],
    [
      jobSet(['a', 1, 4, IN_FOURS], ['b', 1, 2, IN_FOURS]),
      `422 ${indivisible('spec.replicatedJobs[1].template.spec.template', 'the 2 pods of the role b')}`,
    ],
    [servers(1, IN_FOURS, 'apps/v1 DaemonSet'), 'ok'],
    [jobOf(8, withMin(4)), 'ok'],
    [jobOf(8, withMin(6)), `422 ${indivisible(TEMPLATE, "the group's minimum of 6 pods")}`],
    [
      jobOf(8, asking({ segmentSize: 4 }, {}), gang(6)),
      `422 ${indivisible(TEMPLATE, "the group's minimum of 6 pods")}`,
    ],
    [pytorch(role(1, PLAIN), role(8, IN_FOURS), { elasticPolicy: { minReplicas: 5 } }), 'ok'],
    [
      pytorch(role(1, PLAIN), role(8, IN_FOURS), { elasticPolicy: { minReplicas: 4 } }),
      `422 ${indivisible(worker, "the group's minimum of 4 pods, less 1 of other pod sets")}`,
    ],
    [jobOf(2, inGroupOf(8)), 'ok'],
    [jobOf(6, inGroupOf(6)), `422 ${indivisible(TEMPLATE, 'the 6 pods of the group')}`],
    [jobOf(8, inGroupOf(9)), `ok | ${indivisible(TEMPLATE, 'the 9 pods of the group')}`],
  ];
  for (const [object, expected] of cases) t.equal(await answer(object), expected);
});

t.test("a policy's segments", async (t) => {
  const policy = workloadPolicy('training', { together: true, topology: { segmentSize: 4 } });
  for (const pods of [1, 3, 8]) t.equal(await answer(jobOf(pods, {}), policy), 'ok');
  t.equal(
    await answer(jobOf(6, {}), policy),
    `422 ${at('segmentSize', TEMPLATE)}: WorkloadPolicy training gives segments of 4, which do not divide the 6 pods of the group; use a multiple of 4, or set this to a size that divides them`,
  );
  t.equal(await answer(jobOf(6, asking({ segmentSize: 3 }, {})), policy), 'ok');
  for (const spec of [{ topology: undefined }, { nodePool: 'Autoscaled' }])
    t.equal(await answer(jobOf(6, {}), policy, rackedProfile(spec)), 'ok');

  const cluster = racked();
  const { object } = await cluster.apply(jobOf(6, PLAIN));
  await cluster.apply(policy);
  for (const pod of podsOf(object))
    t.equal(answerOf(await cluster.apply(pod)), 'ok', 'a Job that is older gets its pods');
});

t.test('a workload that exists can be scaled and edited, unless the edit is the mistake', async (t) => {
  const cluster = racked();
  const applied = async (object) => answerOf(await cluster.apply(object));
  t.equal(await applied(servers(4, IN_FOURS)), 'ok');
  const scaled = await cluster.apply(servers(6, IN_FOURS));
  t.equal(answerOf(scaled), `ok | ${indivisible(TEMPLATE, 'the 6 pods of the group')}`);
  for (const pod of podsOf(scaled.object).slice(1)) t.equal(await applied(pod), 'ok');
  t.match(await applied(servers(6, asking({ segmentSize: 5 }))), /^422 .*segments of 5/);

  const disagrees = /^ok \| .*this has segment-size 3, and the pod w-1 of StatefulSet w has segment-size 4$/;
  const edited = await cluster.apply(servers(6, asking({ segmentSize: 3 })));
  t.match(answerOf(edited), disagrees);
  t.match(await applied(podsOf(edited.object)[0]), disagrees, 'its rollout can go on');

  await cluster.apply(rackedProfile({ nodePool: 'Autoscaled' }));
  t.match(
    await applied(servers(0, asking({ segmentSize: 3 }))),
    /^ok \| its pods may be refused: .*Berth cannot meet this/,
  );
});

t.test('a template must agree with the other members of its pod set', async (t) => {
  const cluster = racked();
  await cluster.apply(member('first', { require: 'rack' }));
  const joining = (request) => jobOf(3, asking(request, inGroup('g', 4)));
  t.match(
    answerOf(await cluster.apply(joining({ require: 'block' }))),
    /^422 spec.template.metadata.annotations: .* this has require-topology block, and the pod first of group g has require-topology rack$/,
  );
  t.equal(answerOf(await cluster.apply(joining({ require: 'rack' }))), 'ok');
  t.match(
    await answer(jobSet(['a', 1, 4, PLAIN], ['a', 1, 4, IN_FOURS])),
    /^422 .* this has segment-size 4, and spec.replicatedJobs\[0\].template.spec.template has no topology$/,
  );
});

t.test('check gives pods the roles and ranks that their controllers would', async (t) => {
  const ranks = (object) =>
    podsOf(object)
      .map(({ metadata }) => podRankOf(metadata.labels))
      .map(({ role, isLeader, job, index }) =>
        [isLeader && '*', role, job, index].filter((part) => (part ?? '') !== '').join('/'),
      )
      .join(' ');
  const cases = [
    [jobOf(2, {}, { completionMode: 'Indexed' }), '0 1'],
    [jobOf(2, {}), ' '],
    [servers(2, {}), '0 1'],
    [jobSet(['a', 2, 2, {}]), 'a/0/0 a/0/1 a/1/0 a/1/1'],
    [pytorch(role(1, {}), role(2, {})), '*/master/0 worker/0 worker/1'],
    [
      workload('kubeflow.org/v2beta1 MPIJob', {
        mpiReplicaSpecs: { Launcher: role(1, {}), Worker: role(1, {}) },
      }),
      '*/launcher/0 worker/0',
    ],
    [lws(2, {}), Array(3).fill('*/leader/0 worker/0').join(' ')],
    [
      workload('ray.io/v1 RayCluster', {
        headGroupSpec: role(1, {}),
        workerGroupSpecs: [{ groupName: 'g', ...role(2, {}) }],
      }),
      '*/headgroup g g',
    ],
    [
      workload('batch.volcano.sh/v1alpha1 Job', { tasks: [{ name: 'ps', ...role(1, {}) }, role(1, {})] }),
      'ps/0 default1/0',
    ],
  ];
  for (const [object, expected] of cases) t.equal(ranks(object), expected, object.kind);
});
