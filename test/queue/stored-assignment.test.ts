// What a group's claim records of its members, and what later plans make of it.
import t from 'tap';
import { packAssignment, shortDigest, unpackAssignment } from '../../src/api/packed-assignment.ts';
import { withValue } from '../../src/api/patch.ts';
import { QUOTA_CLAIMS } from '../../src/api/quota-claim.ts';
import { planAtOnce } from '../../src/queue/planner.ts';
import { A100, H100, labelsOf, simulatedNode } from '../../src/sandbox/fleet.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { GPU, gpuProfile, grant, inGroup, ON_H100, pod, range } from '../builders.ts';
import { member, members, queueWith, single } from './in-memory-queue.ts';

const STATE = 'berth.dev/group-state';
const node = (name, card, count) => simulatedNode(name, labelsOf(card), { [GPU]: count });
const FIXED = gpuProfile({ whenExhausted: 'Queue', nodePool: 'Fixed' });

/** Plans once, so that the group has its claim and none of its pods has been released. Then the leader changes. */
async function justStarted(objects, pods, profile = FIXED) {
  const queue = queueWith(profile, ...objects);
  await queue.add(...pods);
  await queue.planOnce();
  queue.changeLeader();
  return queue;
}

const plannedNodes = ({ view }) =>
  planAtOnce(queueSnapshotOf(view, { workloads: new Map() })).steps.map(
    ({ name, needs, reason }) => `${name} ${reason?.code ?? needs[0].node}`,
  );

function changeState(queue, change) {
  const [{ name }] = queue.view.quotaClaims.ofGroups;
  const claim = queue.stored(QUOTA_CLAIMS, name, 'a');
  const state = JSON.stringify(change(JSON.parse(claim.metadata.annotations[STATE])));
  queue.cluster.store({ ...claim, metadata: { ...claim.metadata, annotations: { [STATE]: state } } });
}

t.test('a new leader steers each member as it was assigned, in whatever order they come', async (t) => {
  // Only the older may have the one H100, though another gate puts it behind the younger.
  const queue = await justStarted(
    [grant('a', { gpu: 2, 'gpu/h100': 1 }), node('h', H100, 8), node('a', A100, 8)],
    [member('g', 2, 'older'), member('g', 2, 'younger')],
    gpuProfile({ whenExhausted: 'Queue' }),
  );
  const older = queue.get('older');
  const gates = [...older.spec.schedulingGates, { name: 'example.com/other' }];
  queue.cluster.store(withValue(older, ['spec', 'schedulingGates'], gates));
  t.equal((await queue.settle()).at(-1), 'patch pods younger');
  queue.cluster.store(older);
  t.strictSame(await queue.settle(), ['patch pods older']);
  t.strictSame(
    ['older', 'younger'].map((name) => [
      queue.get(name).spec.schedulingGates,
      'affinity' in queue.get(name).spec,
    ]),
    [
      [[], false],
      [[], true],
    ],
  );
});

t.test('each member keeps its node, though one that is tried earlier has come free', async (t) => {
  const holder = pod('a', 'holder', { gpus: 2, nodeName: 'first' });
  const queue = await justStarted(
    [grant('a', { gpu: 8 }), node('first', A100, 2), node('second', A100, 2), holder],
    members('g', 2),
  );
  queue.cluster.remove(holder);
  t.strictSame(plannedNodes(queue), ['g0 second', 'g1 second']);

  await queue.settle();
  await queue.add(pod('a', 'later', { gpus: 2 }));
  t.strictSame(plannedNodes(queue), ['later first'], 'until it is bound');

  queue.bind('g0', 'first');
  t.strictSame(plannedNodes(queue), ['later LacksNodes'], 'and then the pod is right');
});

t.test('a group that loses a node before its release starts on another, or not at all', async (t) => {
  for (const [spare, waiting] of [
    [[node('spare', A100, 1)], []],
    [[], ['g0', 'g1']],
  ]) {
    const gone = node('first', A100, 1);
    const queue = await justStarted([grant('a', { gpu: 8 }), gone, node('second', A100, 1)], members('g', 2));
    queue.cluster.remove(gone);
    for (const one of spare) queue.cluster.store(one);
    await queue.settle();
    t.strictSame(queue.waiting(), waiting);
  }
});

t.test('a group starts whole from a claim that has no assignment, or one that cannot be read', async (t) => {
  const sized = (name, gpus, priority = 0) => single(name, gpus, { metadata: inGroup('g', 2), priority });
  const models = FIXED.spec.models.map((model) => ({ ...model, limited: true }));
  for (const [what, limits, pods, waiting] of [
    [
      'one is pinned',
      { gpu: 2, 'gpu/h100': 1, 'gpu/a100': 1 },
      [sized('free', 1, 10), member('g', 2, 'pinned', ON_H100)],
      [],
    ],
    [
      'priorities differ',
      { gpu: 5, 'gpu/h100': 3, 'gpu/a100': 2 },
      [sized('big', 3), sized('small', 2, 10)],
      [],
    ],
    [
      'a surplus pod',
      { gpu: 2, 'gpu/h100': 2 },
      [sized('m0', 1), sized('m1', 1), sized('surplus', 2, 10)],
      ['surplus'],
    ],
  ])
    for (const assignment of [undefined, 'of a later release']) {
      const queue = await justStarted(
        [
          { ...FIXED, spec: { ...FIXED.spec, models } },
          grant('a', limits),
          node('h', H100, 8),
          node('a', A100, 8),
        ],
        pods,
      );
      changeState(queue, (state) => ({ ...state, assignment }));
      await queue.settle();
      t.strictSame(queue.waiting(), waiting, `${what}, with ${assignment}`);
    }
});

t.test('10,000 pods on as many nodes with the longest names fit in an annotation', async (t) => {
  const charges = new Map([['gpu', 8000n]]);
  const pods = range(10_000).map((i) => ({ uid: `uid-${i}`, charges, node: `${i}`.padEnd(253, 'n') }));
  const packed = packAssignment(pods);
  t.ok(JSON.stringify(packed).length < 190_000);
  const names = new Map(pods.map((one) => [shortDigest(one.node), one.node]));
  t.strictSame(
    pods.filter(
      ({ uid, node: name }) => names.get(unpackAssignment(packed).get(shortDigest(uid)).node) !== name,
    ),
    [],
  );
  const eachDifferent = pods.map((one, i) => ({ ...one, charges: new Map([['gpu', BigInt(i + 1)]]) }));
  t.equal(packAssignment(eachDifferent), undefined, 'what would not fit is left out');
});
