// Which domains a group gets, when there is room.
import t from 'tap';
import { A100, H100, labelsOf } from '../../src/sandbox/fleet.ts';
import { gpuProfile, inGroup, range } from '../builders.ts';
import { single } from './in-memory-queue.ts';
import { HOSTNAME, node, placementOf, placingOn, preferredOf, requiredOf, ungoverned } from './placing.ts';
import {
  asking,
  BLOCK,
  holders,
  IN_ONE_RACK,
  LEVELS,
  namesOf,
  RACK,
  racked,
  rackedProfile,
  rackOf,
  racks,
  racksOf,
  rankedPod,
  rankedPods,
} from './racks.ts';
import { nodeOf, trainJob, trainPod, trainPods } from './training.ts';

async function racksFor(sizes, count, keys = {}, ...objects) {
  const queue = racked(sizes, trainJob(count), ...objects);
  return (await queue.submit(...rankedPods(count, keys))).map(rackOf).join(' ');
}

t.test('with no annotation, a group takes the fewest domains, and then the tightest', async (t) => {
  t.equal(await racksFor({ a1: 8, a2: 3, a3: 4 }, 3), 'a2 a2 a2', 'the tightest rack');
  t.equal(
    await racksFor({ a1: 5, a2: 3, a3: 3 }, 6),
    'a2 a2 a2 a3 a3 a3',
    'the tightest pair, and not the largest rack',
  );
  t.equal(
    await racksFor({ a1: 3, b1: 3, c1: 2, c2: 1, c3: 1 }, 4),
    'c1 c1 c2 c3',
    'one block before two racks',
  );
  t.equal(
    await racksFor({ a1: 2, b1: 2, b2: 2 }, 4),
    'b1 b1 b2 b2',
    'racks of one name in two blocks are two',
  );
  t.equal(await racksFor({ a1: 3, a2: 4 }, 2, {}, ...holders(['a2-0'])), 'a2 a2', 'a whole rack stays whole');
});

t.test('small pods take the fewest nodes, and the fullest', async (t) => {
  const queue = racked({ a1: 2, a2: 2 }, trainJob(4), ...holders(['a1-0'], 6), ...holders(['a2-1'], 3));
  t.strictSame(await queue.submit(...rankedPods(4, {}, { gpus: 1 })), Array(4).fill('a2-1'));
});

t.test('neighbouring ranks get neighbouring nodes, in whatever order their pods were made', async (t) => {
  const queue = racked({ a1: 6, a2: 6 }, trainJob(12));
  await queue.submit(...[7, 2, 11, 0, 5, 10, 3, 8, 1, 6, 9, 4].map((i) => rankedPod(`x${11 - i}`, i)));
  t.strictSame(
    range(12).map((i) => nodeOf(queue, `x${11 - i}`)),
    racks({ a1: 6, a2: 6 }).map(({ metadata }) => metadata.name),
  );
});

t.test('each segment is inside one domain, in as few blocks as will do', async (t) => {
  const sizes = { a1: 3, a2: 3, a3: 1, b1: 2, b2: 5 };
  t.equal(await racksFor(sizes, 6, { 'segment-size': 2 }), 'b1 b1 b2 b2 b2 b2');
  t.equal(await racksFor(sizes, 6, { 'segment-size': 3, 'segment-topology': 'rack' }), 'a1 a1 a1 a2 a2 a2');
  const inBlock = { 'require-topology': 'block', 'segment-size': 2 };
  t.equal(await racksFor({ a1: 3, a2: 3, b1: 2, b2: 2, b3: 2 }, 6, inBlock), 'b1 b1 b2 b2 b3 b3');
});

t.test('a pod that differs goes in the rack of the others, which is chosen to hold it too', async (t) => {
  for (const keys of [{}, IN_ONE_RACK]) {
    const queue = racked({ a1: 1, a2: 3, a3: 4 }, trainJob(4));
    const master = rankedPod('master', 0, keys, { gpus: 4, requests: { cpu: '60' } });
    await queue.submit(master, ...rankedPods(4, keys).slice(1));
    t.strictSame(racksOf(queue, ['master', 't1', 't2', 't3']), Array(4).fill('a3'));
  }
});

t.test('of two models, a group gets the one that spreads it least', async (t) => {
  const queue = placingOn(
    gpuProfile({ whenExhausted: 'Queue', nodePool: 'Fixed', topology: LEVELS, models: undefined }),
    ...racks({ a1: 2, a2: 2 }, { labels: labelsOf(A100) }),
    ...racks({ b1: 4 }, { labels: labelsOf(H100) }),
    trainJob(4),
  );
  t.strictSame((await queue.submit(...rankedPods(4))).map(rackOf), Array(4).fill('b1'));
});

t.test("a pod's own preference goes before the fewest domains", async (t) => {
  const preference = { matchExpressions: [{ key: BLOCK, operator: 'In', values: ['a'] }] };
  const affinity = {
    nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, preference }] },
  };
  const queue = racked({ a1: 1, a2: 1, b1: 2 }, trainJob(2));
  t.strictSame(await queue.submit(...rankedPods(2, {}, { affinity })), ['a1-0', 'a2-0']);
});

t.test('a group is placed by racks where the scheduler must preempt placeholders for it', async (t) => {
  const sizes = { a1: 1, a2: 3, a3: 2 };
  const placeholders = racks(sizes).map(({ metadata: { name } }) =>
    ungoverned(name, name, { gpus: 8, priority: -10 }),
  );
  for (const keys of [{}, IN_ONE_RACK]) t.equal(await racksFor(sizes, 2, keys, ...placeholders), 'a3 a3');
});

t.test('single pods fill used racks first', async (t) => {
  const queue = racked({ a1: 2, a2: 4, a3: 3 }, ...holders(['a2-0', 'a3-0']));
  const placed = await queue.submit(...range(6).map((i) => single(`s${i}`, 8)));
  t.equal(placed.map(rackOf).join(' '), 'a3 a3 a2 a2 a2 a1');
  t.notOk(requiredOf(queue.get('s0'))?.[0].matchExpressions.some(({ key }) => key === RACK));
});

t.test('an elastic group gets the rack that holds most of its pods', async (t) => {
  const keys = { ...IN_ONE_RACK, 'group-min-size': 2 };
  t.equal(await racksFor({ a1: 2, a2: 4, a3: 3 }, 5, keys), 'a2 a2 a2 a2 LacksNodes');
});

const inDomain = (block, rack?) => [
  { key: BLOCK, operator: 'In', values: [block] },
  ...(rack ? [{ key: RACK, operator: 'In', values: [rack] }] : []),
];
const domainTermsOf = (pod) =>
  requiredOf(pod)?.[0].matchExpressions?.filter(({ key }) => key !== HOSTNAME) ?? [];

t.test("a release requires the whole path of a pod's domain, and never only one host", async (t) => {
  const queue = racked({ a1: 2, a2: 1, b1: 2 }, trainJob(3));
  await queue.submit(...trainPods(3));
  t.strictSame(
    namesOf(3).map((name) => domainTermsOf(queue.get(name))),
    [inDomain('a', 'r1'), inDomain('a', 'r1'), inDomain('a')],
  );
  t.match(placementOf(queue.get('t0')), { node: 'a1-0', domainLabels: [BLOCK, RACK] });
});

t.test('a bare pod gets a domain that it did not ask for only as a preference', async (t) => {
  for (const [keys, required] of [
    [{}, []],
    [{ 'require-topology': 'block' }, inDomain('a')],
  ]) {
    const queue = racked({ a1: 2, b1: 3 });
    const { labels, annotations } = inGroup('g', 2);
    const metadata = { labels, annotations: { ...annotations, ...asking(keys) } };
    await queue.submit(single('g0', 8, { metadata }), single('g1', 8, { metadata }));
    t.strictSame(domainTermsOf(queue.get('g0')), required);
    t.strictSame(preferredOf(queue.get('g0'))[1].preference.matchExpressions, inDomain('a', 'r1'));
  }
});

t.test(
  'a node that lacks a label, or has an unknown value, holds a required group only by itself',
  async (t) => {
    const unplaced = range(2).flatMap((i) => [
      node(`bare${i}`),
      node(`unknown${i}`, { labels: { [BLOCK]: 'a', [RACK]: 'unknown' } }),
    ]);
    const submit = async (keys, gpus) => {
      const queue = placingOn(rackedProfile(), ...unplaced, trainJob(2));
      await queue.add(...rankedPods(2, keys, { gpus }));
      await queue.settle();
      return queue;
    };
    t.strictSame((await submit(IN_ONE_RACK, 8)).waiting(), namesOf(2));
    const inBlock = await submit({ 'require-topology': 'block' }, 8);
    t.strictSame(namesOf(2).map(inBlock.outcomeOf), ['unknown0', 'unknown1']);
    const small = await submit(IN_ONE_RACK, 4);
    for (const name of namesOf(2))
      t.strictSame(requiredOf(small.get(name))[0].matchExpressions.at(-1), {
        key: HOSTNAME,
        operator: 'In',
        values: [nodeOf(small, 't0')],
      });
  },
);

t.test('an elastic group that can start with one pod still gets the rack that holds most', async (t) => {
  const queue = racked({ a1: 1, a2: 3 }, trainJob(4));
  const outcomes = await queue.submit(...rankedPods(4, { ...IN_ONE_RACK, 'group-min-size': 1 }));
  t.strictSame(outcomes.slice(0, 3).map(rackOf), ['a2', 'a2', 'a2']);
});

t.test('segments of two sizes get the racks that they fill', async (t) => {
  const queue = racked({ a1: 4, a2: 3 }, trainJob(7));
  const role = (name, count, size) =>
    range(count).map((i) =>
      trainPod(`${name}${i}`, {
        labels: { 'training.kubeflow.org/replica-type': name },
        annotations: asking({ 'segment-size': size }),
      }),
    );
  t.equal(
    (await queue.submit(...role('x', 3, 3), ...role('y', 4, 2))).map(rackOf).join(' '),
    'a2 a2 a2 a1 a1 a1 a1',
  );
});
