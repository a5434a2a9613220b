// Under `nodePool: Fixed`: where steering, taints and the order of the pods meet the check for nodes.
import t from 'tap';
import { claimFrom } from '../../src/offline/check/made-objects.ts';
import { planAtOnce } from '../../src/queue/planner.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import {
  A100,
  deviceClasses,
  GPU_DRIVER,
  gpuDevice,
  H100,
  labelsOf,
  simulatedNode,
  sliceOf,
} from '../../src/sandbox/fleet.ts';
import {
  deployment,
  draClaim,
  draTemplate,
  GPU,
  gpuProfile,
  gpus,
  grant,
  inGroup,
  namespace,
  ON_H100,
  pod,
  TOGETHER,
} from '../builders.ts';
import { queueWith, single } from './in-memory-queue.ts';

const fixed = (spec = {}) => gpuProfile({ whenExhausted: 'Queue', nodePool: 'Fixed', ...spec });
const node = (name, card, count) => simulatedNode(name, labelsOf(card), { [GPU]: count });

t.test('the pods that a staged workload has yet to make tolerate what its first pod does', async (t) => {
  const taint = { key: GPU, effect: 'NoSchedule' };
  const type = { apiVersion: 'apps/v1', kind: 'StatefulSet' };
  const owner = { ...deployment('a', 'db', 2, { gpus: 1 }), ...type };
  owner.metadata.uid = 'db';
  const queue = queueWith(
    fixed({ tolerations: [{ ...taint, operator: 'Exists' }] }),
    grant('a', { gpu: 2 }),
    { ...node('n', A100, 8), spec: { taints: [taint] } },
    owner,
  );
  const ownerReferences = [{ ...type, name: 'db', uid: 'db', controller: true }];
  await queue.add(single('db-0', 1, { metadata: { labels: TOGETHER, ownerReferences } }));
  await queue.settle();
  t.strictSame([queue.claims(), queue.waiting()], [[2], []]);
});

t.test('pods that no profile governs take up their nodes', async (t) => {
  const stray = pod('lab', 'stray', { gpus: 6, nodeName: 'n' });
  const queue = queueWith(fixed(), grant('a', { gpu: 8 }), node('n', A100, 8), namespace('lab', {}), stray);
  await queue.add(single('p', 4));
  await queue.settle();
  t.strictSame(queue.waiting(), ['p']);
  queue.cluster.remove(stray);
  await queue.settle();
  t.strictSame(queue.waiting(), []);
});

t.test('so do the DRA claims that no profile governs', async (t) => {
  const stray = {
    ...draClaim('lab', 'stray', [gpus(1)]),
    status: {
      allocation: {
        devices: { results: [{ request: 'gpu', driver: GPU_DRIVER, pool: 'n', device: 'gpu-0' }] },
      },
    },
  };
  const queue = queueWith(
    fixed(),
    grant('a', { gpu: 8 }),
    ...deviceClasses(),
    simulatedNode('n', {}, {}),
    sliceOf('n', GPU_DRIVER, [gpuDevice('gpu-0', A100)]),
    namespace('lab', {}),
    stray,
    draTemplate('a', 'one', [gpus(1)]),
  );
  await queue.add(pod('a', 'p', { templates: ['one'] }));
  await queue.add(claimFrom(draTemplate('a', 'one', [gpus(1)]), queue.get('p'), 'one'));
  await queue.settle();
  t.strictSame(queue.waiting(), ['p']);
  queue.cluster.remove(stray);
  await queue.settle();
  t.strictSame(queue.waiting(), []);
});

t.test('a group that needs one node of each model starts, in whatever order they are listed', async (t) => {
  const nodes = [node('x', A100, 4), node('y', H100, 4)];
  for (const listed of [nodes, nodes.toReversed()]) {
    const queue = queueWith(fixed(), grant('a', { gpu: 8, 'gpu/h100': 4 }), ...listed);
    await queue.add(...['p', 'q'].map((name) => single(name, 4, { metadata: inGroup('g', 2) })));
    await queue.settle();
    t.strictSame(queue.waiting(), []);
  }
});

t.test("a pod that only one model's nodes can hold waits for that model's quota, and keeps it", async (t) => {
  const queue = queueWith(
    fixed(),
    grant('a', { gpu: 16, 'gpu/h100': 8 }),
    node('x', A100, 4),
    node('y', H100, 8),
  );
  for (const one of [single('running', 1, ON_H100), single('large', 8), single('small', 1, ON_H100)]) {
    await queue.add(one);
    await queue.settle();
  }
  t.strictSame(queue.waiting(), ['large', 'small']);
  t.match(
    queue.newEvents().join(),
    'large: waiting for room: Team a, gpu/h100: requested 8, used 1, limited 8',
  );
});

t.test(
  'a pod that would fit on a kept node is told that it is behind, and not that no node has room',
  async (t) => {
    const busy = pod('a', 'busy', { gpus: 2, nodeName: 'n' });
    const queue = queueWith(fixed(), grant('a', { gpu: 32 }), node('n', A100, 8), busy);
    await queue.add(single('whole', 8), single('small', 1), single('large', 7));
    const { steps } = planAtOnce(queueSnapshotOf(queue.view, {}));
    t.strictSame(
      steps.map(({ reason }) => reason.code),
      ['LacksNodes', 'BehindForNodes', 'LacksNodes'],
    );
  },
);
