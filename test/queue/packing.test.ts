// Which of the nodes that have room a pod gets.
import t from 'tap';
import { A100, H100, labelsOf } from '../../src/sandbox/fleet.ts';
import { claimPolicy, gpuProfile, grant, inGroup, MODEL_LABEL, range, registration } from '../builders.ts';
import { queueProfile, single } from './in-memory-queue.ts';
import { node, nodes, placingOn, replicaOf, requiredOf, running } from './placing.ts';

const cpu = (count) => ({ requests: { cpu: String(count) } });

t.test('24 pods of one GPU take 3 of 8 nodes, together or one at a time', async (t) => {
  const pods = range(24).map((i) => single(`p${i}`, 1, cpu(8)));
  t.equal(new Set(await placingOn(...nodes(8)).submit(...pods)).size, 3);
  const [queue, used] = [placingOn(...nodes(8)), new Set()];
  for (const [i, one] of pods.entries()) {
    used.add(...(await queue.submit(one)));
    if (i % 2) queue.bindAsPlaced(one.metadata.name);
  }
  t.equal(used.size, 3);
});

t.test('the choice among nodes', async (t) => {
  const asLoan = { metadata: { annotations: { 'berth.dev/workload': '{"preemptible":true}' } } };
  const limited = (seconds) => ({ activeDeadlineSeconds: seconds });
  const prefers = {
    preferredDuringSchedulingIgnoredDuringExecution: [
      { weight: 1, preference: { matchExpressions: [{ key: 'fast', operator: 'Exists' }] } },
    ],
  };
  for (const [what, objects, spec] of [
    [
      'the fewest free devices',
      [node('other'), node('it'), running('x', 'other', 2), running('y', 'it', 5)],
      {},
    ],
    [
      'firm with firm',
      [node('other'), node('it'), running('x', 'other', 2, asLoan), running('y', 'it', 2)],
      {},
    ],
    [
      'like end times together',
      [
        node('other'),
        node('it'),
        running('x', 'other', 2, limited(90_000)),
        running('y', 'it', 2, limited(3000)),
      ],
      limited(3600),
    ],
    [
      'no limit with no limit',
      [node('other'), node('it'), running('x', 'other', 2, limited(3000)), running('y', 'it', 2)],
      {},
    ],
    [
      'not where it would leave devices without CPU',
      [node('other'), node('it'), running('x', 'other', 1, cpu(80))],
      cpu(16),
    ],
    ['but there if there is no choice', [node('it'), running('x', 'it', 1, cpu(80))], cpu(16)],
    [
      'not the node of all the other replicas',
      [node('other'), node('it'), running('x', 'other', 1, { metadata: replicaOf('web', 'h') })],
      { metadata: replicaOf('web', 'h') },
    ],
    [
      'a node that the pod prefers, though it is empty',
      [node('other'), node('it', { labels: { fast: '' } }), running('x', 'other', 2)],
      { affinity: { nodeAffinity: prefers } },
    ],
    [
      'not one that the scheduler would avoid',
      [
        node('other', { spec: { taints: [{ key: 'soon', effect: 'PreferNoSchedule' }] } }),
        node('it'),
        running('x', 'other', 2),
      ],
      {},
    ],
  ])
    t.strictSame(await placingOn(...objects).submit(single('p', 1, spec)), ['it'], what);
});

t.test("a Deployment's replicas take two nodes, and are packed from then on", async (t) => {
  const replicas = range(12).map((i) => single(`p${i}`, 1, { metadata: replicaOf('web', 'h') }));
  const placed = await placingOn(...nodes(4)).submit(...replicas);
  t.strictSame([placed.slice(0, 2), new Set(placed).size], [['n0', 'n1'], 2]);
});

t.test('under Autoscaled a pod only prefers a partly used node, and waits for none', async (t) => {
  const queue = placingOn(queueProfile({ nodePool: 'Autoscaled' }), ...nodes(2), running('x', 'n1', 6));
  t.strictSame(await queue.submit(single('p', 2), single('q', 8), single('r', 8)), ['n1', 'n0', 'released']);
  t.strictSame(
    ['p', 'q', 'r'].map((name) => requiredOf(queue.get(name))),
    [undefined, undefined, undefined],
  );
});

t.test('the members of a pod set get one model', async (t) => {
  const group = (size, gpus = 8, prefix = 'g', of = size) =>
    range(size).map((i) => single(`${prefix}${i}`, gpus, { metadata: inGroup('g', of) }));
  const fleet = (...more) =>
    placingOn(
      gpuProfile({ whenExhausted: 'Queue', nodePool: 'Fixed' }),
      grant('a', { gpu: 100, 'gpu/h100': 100 }),
      ...range(4).map((i) => node(`${'ah'[i % 2]}${i >> 1}`, { labels: labelsOf(i % 2 ? H100 : A100) })),
      ...more,
    );
  const onH100 = { key: MODEL_LABEL, operator: 'In', values: [labelsOf(H100)[MODEL_LABEL]] };

  const queue = fleet(running('x', 'a1', 1));
  t.strictSame(await queue.submit(...group(2)), ['h0', 'h1'], 'the one that has room for all');
  t.strictSame(requiredOf(queue.get('g0')), [{ matchExpressions: [onH100] }]);
  queue.bindAsPlaced('g0', 'g1');
  queue.end('g1', 'Failed');
  t.strictSame(
    await queue.submit(single('again', 8, { metadata: inGroup('g', 2) })),
    ['h1'],
    'and so does a replacement',
  );

  const split = fleet(running('x', 'a1', 1), running('y', 'h1', 1));
  t.strictSame(await split.submit(...group(2)), ['LacksNodes', 'LacksNodes'], 'it waits for that');
  t.equal(new Set(await fleet().submit(...group(3))).size, 3, 'unless no one model could ever hold them');
  const mixed = fleet();
  await mixed.submit(...group(3));
  mixed.bindAsPlaced('g0', 'g1', 'g2');
  const lone = ['g0', 'g1', 'g2'].find((name) => mixed.outcomeOf(name) === 'h0');
  mixed.end(lone, 'Failed');
  t.match(
    await mixed.submit(single('again', 8, { metadata: inGroup('g', 3) })),
    [/^h/],
    'and then a replacement is not held to one either',
  );
  const twoSets = await fleet().submit(...group(2, 8, 'x', 4), ...group(2, 7, 'y', 4));
  t.strictSame(
    twoSets.map(([model]) => model),
    ['a', 'a', 'h', 'h'],
    'two sets may each get another',
  );
});

t.test('they do so beside a policy that prices each pod by itself', async (t) => {
  const queue = placingOn(
    queueProfile({ nodePool: 'Fixed', modelLabel: 'model' }),
    registration('seats'),
    claimPolicy('seats', 'v1 Pod', { seats: '{{ has(namespaceObject.metadata.labels.team) ? 1 : 2 }}' }),
    grant('a', { gpu: 100, seats: 100 }),
    ...['a0', 'a1', 'h0'].map((name) => node(name, { labels: { model: name[0] } })),
    running('x', 'a1', 1),
  );
  const group = range(2).map((i) => single(`g${i}`, 8, { metadata: inGroup('g', 2) }));
  t.strictSame(await queue.submit(...group), ['LacksNodes', 'LacksNodes']);
});
