// What a new pod asks of the topology, by its annotations or by its WorkloadPolicy.
import t from 'tap';
import { draClaim, draTemplate, gpus, inGroup, nicProfile, pod, workloadPolicy } from '../builders.ts';
import { BERTH_USER, fleet } from '../cluster.ts';
import { answerOf, asking, at, LEVELS, member, racked, rackedProfile, topologyIn } from './racked-cluster.ts';

const ALL = { require: 'block', prefer: 'rack', waitFor: '30m', segmentSize: 2, segmentIn: 'rack' };
const policyOf = (topology) => workloadPolicy('training', { topology });
const withStatus = (inEffect, reason) => ({
  ...rackedProfile({ nodePool: undefined }),
  status: { nodePool: { inEffect, reason, message: '' } },
});
const release = (cluster, { object }) =>
  cluster.store({ ...object, spec: { ...object.spec, schedulingGates: undefined } });

t.test('the annotations become terms', async (t) => {
  const result = await racked().apply(member('p', ALL));
  t.equal(answerOf(result), 'ok');
  t.strictSame(topologyIn(result), ALL);
});

t.test('bad values and levels are refused', async (t) => {
  const noName = (text) => `must be the name of one level, such as rack, and is "${text}"`;
  const noNumber = (text) => `must be a positive whole number, and is "${text}"`;
  const cases = [
    [{ require: '' }, 'require', noName('')],
    [{ require: 'Rack' }, 'require', `${noName('Rack')}; did you mean "rack"?`],
    [{ prefer: ' rack ' }, 'prefer', `${noName(' rack ')}; did you mean "rack"?`],
    [{ require: 'block, rack' }, 'require', noName('block, rack')],
    [
      { require: 'example.com/rack' },
      'require',
      `${noName('example.com/rack')}; the level of that node label is "rack"`,
    ],
    [{ require: 'x'.repeat(100_000) }, 'require', noName('x'.repeat(64))],
    ...['', '0', '-2', '2.0', ' 2', '0x2', '1e1', 'two'].map((text) => [
      { segmentSize: text },
      'segmentSize',
      noNumber(text),
    ]),
    [
      { segmentSize: '9'.repeat(400) },
      'segmentSize',
      'must be at most 10000, the largest group that Berth takes',
    ],
    [
      { prefer: 'rack', waitFor: '30' },
      'waitFor',
      '"30" is not a duration such as 90s, 15m or 1h30m; the largest unit is h',
    ],
    [{ prefer: 'rack', waitFor: '0s' }, 'waitFor', 'must be at least 1s'],
    [{ prefer: 'rack', waitFor: '999999999h' }, 'waitFor', 'must be at most 2147483647s'],
    [{ prefer: 'rack', waitFor: '1s'.repeat(40) }, 'waitFor', 'is too long; write it as 30m or 1h30m'],
    [{ waitFor: '30m' }, 'waitFor', 'needs berth.dev/prefer-topology, which names the level to wait for'],
    [
      { segmentIn: 'rack' },
      'segmentIn',
      'needs berth.dev/segment-size, which says how many pods a segment has',
    ],
    [{ require: 'zone' }, 'require', 'DeviceProfile gpu has no level "zone"; choose from block, rack'],
    [
      { prefer: 'node' },
      'prefer',
      'DeviceProfile gpu has no level "node"; choose from block, rack; a single node cannot be asked for',
    ],
    [
      { segmentSize: 2, segmentIn: 'rakc' },
      'segmentIn',
      'DeviceProfile gpu has no level "rakc"; choose from block, rack; did you mean "rack"?',
    ],
    [
      { require: 'rack', prefer: 'rack' },
      'prefer',
      'is the same level as berth.dev/require-topology; name a narrower one, or remove one of the two',
    ],
    [
      { require: 'rack', prefer: 'block' },
      'prefer',
      'must be narrower than the required level, rack; the levels of DeviceProfile gpu are block, rack, the widest first',
    ],
  ];
  const cluster = racked({}, policyOf({ require: 'block' }));
  for (const [request, field, message] of cases)
    t.equal(answerOf(await cluster.apply(member('p', request))), `422 ${at(field)}: ${message}`);
  t.equal(
    answerOf(await racked({ topology: undefined }).apply(member('p', { segmentSize: 2 }))),
    `422 ${at('segmentSize')}: DeviceProfile gpu has no levels; remove this, or have an admin list them in its spec.topology`,
  );
});

t.test('the levels are those of the first profile that the pod uses and that has some', async (t) => {
  const nics = nicProfile({ quota: 'Enforced', topology: [{ name: 'leaf', nodeLabel: 'leaf' }] });
  const paired = member('p', { require: 'leaf' }, { requests: { 'rdma/ib': 1 } });
  t.equal(answerOf(await racked({ topology: undefined }, nics).apply(paired)), 'ok');
  t.match(answerOf(await racked({}, nics).apply(paired)), 'DeviceProfile gpu has no level "leaf"');
});

t.test('a misspelt or misplaced key gets a hint, and a lone pod a warning', async (t) => {
  const lone = async (metadata) => answerOf(await racked().apply(pod('a', 'p', { gpus: 1, metadata })));
  t.match(
    await lone({ annotations: { 'berth.dev/required-topology': 'rack' } }),
    /^ok .* did you mean "berth.dev\/require-topology"\?$/,
  );
  t.match(
    await lone({ labels: { 'berth.dev/segment-size': '2' } }),
    /^ok .* it belongs in metadata.annotations$/,
  );
  t.equal(
    await lone(asking({ require: 'rack' }, {})),
    'ok | berth.dev/require-topology does nothing for a pod that is in no group; add the label berth.dev/together: "true", or berth.dev/group',
  );
});

t.test(
  'where Berth does not place a pod, a preference is warned of and a requirement is refused',
  async (t) => {
    const unset = 'DeviceProfile gpu does not state nodePool: Fixed, and Berth';
    const cases = [
      [
        rackedProfile({ nodePool: 'Autoscaled' }),
        {},
        'DeviceProfile gpu has nodePool: Autoscaled, and not Fixed',
      ],
      [
        rackedProfile({ nodePool: 'Autoscaled', topology: undefined }),
        {},
        'DeviceProfile gpu has nodePool: Autoscaled, and not Fixed',
      ],
      [withStatus('Unknown', 'AutoscalerSeen'), {}, `${unset} sees a node autoscaler`],
      [withStatus('Unknown', 'CannotLook'), {}, `${unset} cannot look for a node autoscaler`],
      [rackedProfile(), { schedulerName: 'volcano' }, 'the scheduler volcano chooses its node'],
      [rackedProfile(), { gates: ['kueue.x-k8s.io/topology'] }, 'Kueue chooses its node'],
    ];
    for (const [profile, options, why] of cases) {
      const answer = async (request) =>
        answerOf(await racked({}, profile).apply(member('p', request, options)));
      t.equal(
        await answer({ prefer: 'rack' }),
        `ok | berth.dev/prefer-topology does nothing for this pod: ${why}`,
      );
      for (const [field, value] of Object.entries({ require: 'rack', segmentSize: 2 }))
        t.equal(
          await answer({ [field]: value }),
          `422 ${at(field)}: Berth cannot meet this, as it does not place this pod: ${why}`,
        );
    }
    t.equal(
      answerOf(await racked({ whenExhausted: 'Warn' }).apply(member('p', { require: 'rack' }))),
      'ok | berth.dev/require-topology does nothing for this pod: it uses no DeviceProfile that has quota and is not in Warn',
    );
  },
);

t.test(
  'an unset nodePool is Fixed until its status says otherwise, and no status changes the terms',
  async (t) => {
    const stated = { ...withStatus('Unknown', 'AutoscalerSeen'), spec: rackedProfile().spec };
    const fixed = [
      rackedProfile({ nodePool: undefined }),
      withStatus('Fixed', 'NoAutoscalerSeen'),
      withStatus('Autoscaled', 'Stated'),
      stated,
    ];
    for (const profile of fixed) t.equal(answerOf(await racked({}, profile).apply(member('p', ALL))), 'ok');
    for (const profile of [...fixed, withStatus('Unknown', 'AutoscalerSeen')]) {
      const result = await racked({}, profile, policyOf(ALL)).apply(member('p'));
      t.strictSame([answerOf(result), topologyIn(result)], ['ok', { ...ALL, isFromPolicy: true }]);
    }
  },
);

t.test('segments must divide a group of bare pods, and its minimum', async (t) => {
  const elastic = (min) => {
    const metadata = asking({ segmentSize: 2 }, inGroup('g', 8));
    metadata.annotations['berth.dev/group-min-size'] = String(min);
    return pod('a', 'p', { gpus: 8, metadata });
  };
  const refusal = (size, pods) =>
    `422 ${at('segmentSize')}: segments of ${size} do not divide ${pods}; use a multiple of ${size}, or another size, or first create the pods that are in no segment`;
  const cases = [
    [member('p', { segmentSize: 4 }), 'ok'],
    [member('p', { segmentSize: 3 }), refusal(3, 'the 4 pods of group g')],
    [member('p', { segmentSize: 8 }), refusal(8, 'the 4 pods of group g')],
    [elastic(4), 'ok'],
    [elastic(3), refusal(2, "the group's minimum of 3 pods")],
  ];
  for (const [object, expected] of cases) t.equal(answerOf(await racked().apply(object)), expected);

  const cluster = racked();
  await cluster.apply(member('server', {}, { size: 5, gpus: 1 }));
  t.equal(
    answerOf(await cluster.apply(member('p', { segmentSize: 5 }, { size: 5 }))),
    refusal(5, 'the 5 pods of group g, less 1 of other pod sets'),
  );
  t.equal(answerOf(await cluster.apply(member('p', { segmentSize: 4 }, { size: 5 }))), 'ok');
});

t.test('the members of one pod set must agree', async (t) => {
  const cluster = racked();
  const first = await cluster.apply(member('first', { require: 'rack' }));
  const answer = async (object) => answerOf(await cluster.apply(object, { dryRun: true }));
  const refusal = (own) =>
    `422 metadata.annotations: pods of one role with the same devices must ask the same of the topology; this has ${own}, and the pod first of group g has require-topology rack`;
  const changed = (labels) => {
    const object = member('p');
    Object.assign(object.metadata.labels, labels);
    return object;
  };
  t.equal(await answer(member('p', { require: 'rack' })), 'ok');
  t.equal(await answer(member('p', { require: 'block' })), refusal('require-topology block'));
  t.equal(await answer(member('p')), refusal('no topology'));
  t.equal(await answer(member('p', {}, { gpus: 4 })), 'ok', 'other devices');
  t.equal(await answer(changed({ 'training.kubeflow.org/replica-type': 'master' })), 'ok', 'another role');
  t.equal(await answer(changed({ 'berth.dev/group': 'h' })), 'ok', 'another group');
  cluster.store({ ...first.object, status: { phase: 'Failed' } });
  t.equal(await answer(member('p')), 'ok', 'a pod that has ended');
});

t.test('a pod of a started group is admitted whatever became of its policy or profile', async (t) => {
  for (const next of [{ require: 'block' }, { segmentSize: 3 }, undefined]) {
    const cluster = racked({}, policyOf({ require: 'rack' }));
    release(cluster, await cluster.apply(member('first')));
    await cluster.apply(policyOf(next));
    t.equal(answerOf(await cluster.apply(member('p'))), 'ok');
  }
  const cluster = racked();
  const first = await cluster.apply(member('first', { require: 'rack' }));
  await cluster.apply(rackedProfile({ topology: LEVELS.slice(0, 1) }));
  t.equal(
    answerOf(await cluster.apply(member('p', { require: 'rack' }))),
    `ok | ${at('require')}: DeviceProfile gpu has no level "rack"; choose from block`,
  );
  const lifted = { ...first.object, spec: { ...first.object.spec, schedulingGates: [] } };
  t.equal(
    answerOf(await cluster.apply(lifted, { userInfo: { username: BERTH_USER } })),
    'ok',
    'no update is judged',
  );
});

t.test("a pod takes what suits it of a policy's default", async (t) => {
  const fromPolicy = (request) => ({ ...request, isFromPolicy: true });
  const { require, ...inRack } = ALL;
  const cases = [
    ['all of it', {}, member('p'), fromPolicy(ALL)],
    ['one annotation of its own', {}, member('p', { prefer: 'block' }), { prefer: 'block' }],
    ['no group', {}, pod('a', 'p', { gpus: 1 }), undefined],
    ['no levels', { topology: undefined }, member('p', {}, { size: 3 }), undefined],
    [
      'other levels',
      { topology: [{ name: 'leaf', nodeLabel: 'leaf' }] },
      member('p', {}, { size: 3 }),
      undefined,
    ],
    ['only blocks', { topology: LEVELS.slice(0, 1) }, member('p', {}, { size: 3 }), fromPolicy({ require })],
    ['only racks', { topology: LEVELS.slice(1) }, member('p'), fromPolicy(inRack)],
    [
      'racks that are wider',
      { topology: LEVELS.toReversed() },
      member('p'),
      fromPolicy({ require, segmentSize: 2, segmentIn: 'rack' }),
    ],
    ['Autoscaled', { nodePool: 'Autoscaled' }, member('p', {}, { size: 3 }), undefined],
    ['another scheduler', {}, member('p', {}, { size: 3, schedulerName: 'volcano' }), undefined],
  ];
  for (const [what, spec, object, expected] of cases) {
    const result = await racked(spec, policyOf(ALL)).apply(object);
    t.strictSame([answerOf(result), topologyIn(result)], ['ok', expected], what);
  }
});

t.test("a group smaller than a policy's segment is one segment", async (t) => {
  const answer = async (size, ...more) =>
    answerOf(await racked({}, policyOf({ segmentSize: 4 }), ...more).apply(member('p', {}, { size })));
  for (const size of [1, 3, 4, 8]) t.equal(await answer(size), 'ok');
  t.match(
    await answer(6),
    `422 ${at('segmentSize')}: WorkloadPolicy training gives segments of 4, which do not divide the 6 pods of group g; use a multiple of 4, or set this to a size that divides them`,
  );
  t.equal(await answer(6, withStatus('Unknown', 'AutoscalerSeen')), 'ok');
});

t.test("a pod's DRA claim inherits terms with a topology, and another pod may still name it", async (t) => {
  const cluster = racked({}, ...fleet(), draTemplate('a', 't', [gpus(1)]));
  const { object: owner } = await cluster.apply(
    member('p', ALL, { gpus: undefined, templates: ['t'], size: 2 }),
  );
  const metadata = {
    annotations: { 'resource.kubernetes.io/pod-claim-name': 't' },
    ownerReferences: [
      { apiVersion: 'v1', kind: 'Pod', name: 'p', uid: owner.metadata.uid, controller: true },
    ],
  };
  const claim = await cluster.apply(draClaim('a', 'p-t', [gpus(1)], { metadata }));
  t.strictSame([answerOf(claim), topologyIn(claim)], ['ok', ALL]);
  t.strictSame(
    cluster.view.usage.members.get('Group.berth.dev/a/g').map(({ name }) => name),
    ['p'],
  );
  t.equal(answerOf(await cluster.apply(pod('a', 'other', { claims: ['p-t'] }))), 'ok');
});

t.test(
  "an annotation of Kueue's that has been left behind gets a warning, where the profile has levels",
  async (t) => {
    const key = 'kueue.x-k8s.io/podset-required-topology';
    const left = pod('a', 'p', { gpus: 1, metadata: { annotations: { [key]: 'example.com/rack' } } });
    t.match(answerOf(await racked().apply(left)), `ok | ${key} leaves this pod's node to Kueue`);
    t.equal(answerOf(await racked({ topology: undefined }).apply(left)), 'ok');
  },
);
