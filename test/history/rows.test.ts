// How pods become rows.
import t from 'tap';
import { draClaim, gpus, nicProfile, nics, ON_H100, range } from '../builders.ts';
import { at, inGroup, ledCluster } from './model-cluster.ts';

/** Plays a scene from second 1, and gives its rows. */
async function rowsOf(scene) {
  const api = await ledCluster();
  await scene(api);
  await api.pass(10);
  return api.list().rows;
}
const brief = ({ submitted, started, duration, pods, gpus, outcome, reason }) =>
  [at(submitted), at(started), duration, `${pods}x${gpus}`, outcome, reason]
    .filter((one) => one !== undefined)
    .join(' ');

const ENDINGS = [
  ['it succeeds', (api) => api.finish('p'), '10 1x1 Succeeded'],
  ['it exits with an error', (api) => api.finish('p', 3), '10 1x1 Failed exit code 3'],
  ['it runs out of memory', (api) => api.finish('p', 137, 'OOMKilled'), '10 1x1 Failed OOMKilled'],
  ['its reason is no word', (api) => api.finish('p', 1, 'see b/secret'), '10 1x1 Failed exit code 1'],
  [
    'it passes its deadline',
    (api) => api.patch('p', { status: { phase: 'Failed', reason: 'DeadlineExceeded' } }),
    '10 1x1 Failed DeadlineExceeded',
  ],
  [
    'it succeeds, and is deleted later',
    async (api) => (api.finish('p'), await api.pass(5), api.delete('p')),
    '10 1x1 Succeeded',
  ],
  [
    'it exits cleanly because it is deleted',
    async (api) => (api.delete('p', 30), await api.pass(4), api.finish('p')),
    '14 1x1 Deleted',
  ],
  [
    'its node never answers its deletion',
    async (api) => (api.delete('p', 30), await api.pass(40), api.leader.cluster.view.repricer.tick()),
    '40 1x1 Deleted',
  ],
  [
    'the scheduler preempts it',
    (api) => (api.disrupt('p', 'PreemptionByScheduler', 'for b/secret'), api.delete('p')),
    '10 1x1 Evicted preempted by the scheduler for a pod of a higher PriorityClass',
  ],
  [
    'its kubelet evicts it',
    (api) => api.patch('p', { status: { phase: 'Failed', reason: 'Evicted' } }),
    '10 1x1 Evicted evicted by its kubelet',
  ],
  [
    'Berth answers late that it suspended it',
    async (api) => {
      const { uid } = api.pods.get('p').metadata;
      api.delete('p');
      await api.pass(1);
      api.leader.recorder.noteEviction(uid, 'for a loan');
    },
    '10 1x1 Evicted for a loan',
  ],
  [
    'it succeeds before an eviction takes effect',
    (api) => (
      api.leader.recorder.noteEviction(api.pods.get('p').metadata.uid, 'for a loan'),
      api.finish('p')
    ),
    '10 1x1 Succeeded',
  ],
];
for (const [what, end, expected] of ENDINGS)
  t.test(`a pod waits for 5 s, and runs until ${what}`, async (t) => {
    const rows = await rowsOf(async (api) => {
      api.create('a', 'p');
      await api.pass(5);
      api.bind('p');
      await api.pass(10);
      await end(api);
    });
    t.strictSame(rows.map(brief), [`1 6 ${expected}`]);
  });

t.test('a row is named after its workload, and has its terms and its model', async (t) => {
  const owned = (kind, name, labels?) => ({
    metadata: { labels, ownerReferences: [{ apiVersion: 'v1', kind, name, controller: true }] },
  });
  const rows = await rowsOf((api) => {
    api.flash('a', 'p', {
      terms: { user: 'ann', priority: -3, preemptible: true },
      activeDeadlineSeconds: 60,
    });
    api.flash('a', 'p', owned('ReplicaSet', 'web-5d9', { 'pod-template-hash': '5d9' }));
    api.flash('a', 'p', owned('Job', 'é'.repeat(5000)));
    for (const options of [ON_H100, {}]) {
      api.create('a', 'never', options);
      api.delete('never');
    }
    api.flash('a', 'no-devices', { gpus: undefined });
    api.flash('a', 'no-profile', { gpus: undefined, requests: { 'example.com/dongle': 1 } });
    api.flash('ungoverned', 'p');
  });
  t.match(rows, [
    { kind: 'Pod', name: 'p', user: 'ann', priority: -3, preemptible: true, timeLimit: 60, model: 'a100' },
    { kind: 'Deployment', name: 'web', preemptible: false },
    { kind: 'Job', name: `${'é'.repeat(125)}...` },
    { name: 'never', model: 'h100', started: undefined, duration: undefined },
    { name: 'never', model: undefined },
  ]);
  t.equal(rows.length, 5);
});

t.test('NICs are not added in, and a pod keeps its devices when its DRA claim goes first', async (t) => {
  const rows = await rowsOf((api) => {
    const { cluster } = api.leader;
    const claim = draClaim('a', 'both', [gpus(2), nics(4)]);
    cluster.store(nicProfile({ quota: 'Enforced' }, 'a-nic'));
    cluster.store(claim);
    api.create('a', 'p', { gpus: undefined, claims: ['both'] });
    api.bind('p');
    cluster.remove(claim);
    api.finish('p');
  });
  t.match(rows, [{ gpus: 2, outcome: 'Succeeded' }]);
});

t.test('a pod that has only NICs says so, and so is not taken for a GPU job', async (t) => {
  const rows = await rowsOf((api) => {
    api.leader.cluster.store(nicProfile({ quota: 'Enforced' }));
    api.leader.cluster.store(draClaim('a', 'nics', [nics(4)]));
    api.create('a', 'p', { gpus: undefined, claims: ['nics'] });
    api.bind('p');
    api.finish('p');
  });
  t.match(rows, [{ gpus: 4, model: 'nic/*' }]);
});

t.test("a time in a pod's status cannot be before the pod was made", async (t) => {
  const conditions = [{ type: 'PodScheduled', status: 'True', lastTransitionTime: '0001-01-01T00:00:00Z' }];
  const rows = await rowsOf((api) => {
    api.create('a', 'p', { gates: [], nodeName: 'a100-1' });
    api.patch('p', { status: { conditions } });
    api.finish('p');
  });
  t.strictSame(rows.map(brief), ['1 1 0 1x1 Succeeded']);
});

const PODS = ['p0', 'p1', 'p2'];
const all = (api, verb, names = PODS, ...args) => names.forEach((name) => api[verb](name, ...args));
const make = (api, names, more?) =>
  names.forEach((name) => api.create('a', name, { gpus: 2, ...inGroup('g', more) }));

/** Three pods that were made at 1, of which the last is bound at 6. It is then 16. */
async function running(api) {
  make(api, PODS);
  await api.pass(3);
  all(api, 'bind', ['p0', 'p1']);
  await api.pass(2);
  api.bind('p2');
  await api.pass(10);
}

const GROUPS = [
  [
    'lasts until its last pod ends',
    async (api) => (
      await running(api),
      api.finish('p0'),
      await api.pass(5),
      all(api, 'finish', ['p1', 'p2'])
    ),
    ['1 6 15 3x6 Succeeded'],
  ],
  [
    'goes on through a failure and a drain that are made good',
    async (api) => {
      await running(api);
      api.finish('p0', 1);
      api.disrupt('p1', 'EvictionByEvictionAPI');
      api.delete('p1');
      make(api, ['r0', 'r1']);
      all(api, 'bind', ['r0', 'r1']);
      await api.pass(5);
      all(api, 'finish', ['r0', 'r1', 'p2']);
    },
    ['1 6 15 3x6 Succeeded'],
  ],
  [
    'fails as the pod did after which the rest were deleted',
    async (api) => (await running(api), api.finish('p1', 137, 'OOMKilled'), all(api, 'delete', ['p0', 'p2'])),
    ['1 6 10 3x6 Failed OOMKilled'],
  ],
  [
    'starts a new row with pods that were made while it was being evicted',
    async (api) => {
      await running(api);
      api.leader.recorder.noteEviction(api.pods.get('p0').metadata.uid, 'for a loan');
      api.delete('p0', 30);
      make(api, ['r0']);
      all(api, 'delete', ['p1', 'p2'], 30);
      make(api, ['r1', 'r2']);
      await api.pass(2);
      all(api, 'bind', ['r0', 'r1', 'r2']);
      await api.pass(3);
      all(api, 'delete');
      await api.pass(10);
      all(api, 'finish', ['r0', 'r1', 'r2']);
    },
    ['1 6 15 3x6 Evicted for a loan', '16 18 13 3x6 Succeeded'],
  ],
  [
    'never started, if one pod was never bound',
    async (api) => (make(api, PODS), all(api, 'bind', ['p0', 'p1']), all(api, 'delete')),
    ['1 3x6 Deleted'],
  ],
  [
    'is one row if it is deleted while it waits',
    async (api) => (make(api, PODS), await api.pass(3), all(api, 'delete')),
    ['1 3x6 Deleted'],
  ],
  [
    'starts with its minimum, and does not count a pod that stays gated',
    async (api) => {
      make(api, PODS, { minSize: 1 });
      api.bind('p0');
      await api.pass(5);
      api.bind('p1');
      await api.pass(5);
      all(api, 'delete');
    },
    ['1 1 10 2x4 Deleted'],
  ],
  [
    'has the size of its parallelism, however many completions it has',
    async (api) => {
      await running(api);
      for (const i of range(6)) {
        api.finish(`p${i}`);
        make(api, [`p${i + 3}`]);
        api.bind(`p${i + 3}`);
      }
      all(api, 'finish', ['p6', 'p7', 'p8']);
    },
    ['1 6 10 3x6 Succeeded'],
  ],
];
for (const [what, scene, expected] of GROUPS)
  t.test(`a group ${what}`, async (t) => t.strictSame((await rowsOf(scene)).map(brief), expected));

t.test('a group has a model only if every pod ran on it', async (t) => {
  const modelOf = async (node) => {
    const [row] = await rowsOf(async (api) => {
      await running(api);
      api.delete('p0');
      make(api, ['r0']);
      api.bind('r0', node);
      all(api, 'finish', ['r0', 'p1', 'p2']);
    });
    return [row.kind, row.name, row.model];
  };
  t.strictSame(await modelOf('a100-1'), ['Job', 'g', 'a100']);
  t.strictSame(await modelOf('h100-1'), ['Job', 'g', undefined]);
});
