// A group that waits for a domain: what it keeps, what it is told, and for how long it prefers one.
import t from 'tap';
import { grant, inGroup, range } from '../builders.ts';
import { single } from './in-memory-queue.ts';
import {
  asking,
  cordon,
  holders,
  IN_ONE_RACK,
  namesOf,
  racked,
  rackedProfile,
  rackOf,
  racksOf,
} from './racks.ts';
import { ungoverned } from './placing.ts';
import { MINUTE } from './training.ts';

function group(size, keys, name = 'g', spec = {}) {
  const { labels, annotations } = inGroup(name, size);
  const metadata = { labels, annotations: { ...annotations, ...asking(keys) } };
  return range(size).map((i) => single(name === 'g' ? `t${i}` : `${name}${i}`, 8, { metadata, ...spec }));
}

t.test(
  'a group that requires a rack waits, keeps the one that frees soonest, and lets others have the rest',
  async (t) => {
    const queue = racked({ a1: 3, a2: 3 }, ...holders(['a1-0', 'a1-1', 'a2-0']));
    await queue.submit(...group(3, IN_ONE_RACK));
    t.equal(
      queue.whyWaits('g'),
      'waiting for room for 3 pods in one rack: the best rack has room for 2; room is kept for it on a2-0, a2-1, a2-2',
    );
    t.strictSame(await queue.submit(single('s0', 8), single('s1', 8)), ['a1-2', 'BehindForNodes']);
    queue.end('on-a2-0', 'Succeeded');
    await queue.settle();
    t.strictSame([racksOf(queue, namesOf(3)), queue.waiting()], [['a2', 'a2', 'a2'], ['s1']]);
  },
);

t.test('known ends go before the fewest pods to end', async (t) => {
  const limited = holders(['a1-0', 'a1-1'], 8, { activeDeadlineSeconds: 600 });
  const queue = racked({ a1: 2, a2: 2 }, ...limited, ...holders(['a2-0']));
  await queue.submit(...group(2, IN_ONE_RACK));
  t.match(queue.whyWaits('g'), /kept for it on a1-0, a1-1$/);
});

t.test('it stays with its rack while no other would free sooner', async (t) => {
  const queue = racked({ a1: 2, a2: 2 }, ...holders(['a1-0', 'a1-1', 'a2-0']));
  await queue.submit(...group(2, IN_ONE_RACK));
  queue.end('on-a1-0', 'Succeeded');
  t.strictSame(await queue.submit(single('s0', 8)), ['a1-0']);
});

t.test('a group that needs no rack keeps one, if that frees as soon as any other nodes', async (t) => {
  const all = ['a1-0', 'a2-0', 'a2-1', 'b1-0'];
  const alike = racked({ a1: 1, a2: 2, b1: 1 }, ...holders(all));
  await alike.submit(...group(2, {}));
  t.match(alike.whyWaits('g'), /kept for it on a2-0, a2-1$/);
  const oneFree = racked({ a1: 1, a2: 2, b1: 1 }, ...holders(all.slice(1)));
  await oneFree.submit(...group(2, {}));
  t.match(oneFree.whyWaits('g'), /kept for it on a1-0, a2-0$/);
});

t.test('two groups that wait keep a rack each', async (t) => {
  const queue = racked({ a1: 2, a2: 2 }, ...holders(['a1-0', 'a2-0']));
  await queue.submit(...group(2, IN_ONE_RACK), ...group(2, IN_ONE_RACK, 'h'));
  t.match([queue.whyWaits('g'), queue.whyWaits('h')], [/on a1-0, a1-1$/, /on a2-0, a2-1$/]);
});

t.test('a wait for segments says how many of them have room', async (t) => {
  const queue = racked({ a1: 2, a2: 2, a3: 2 }, ...holders(['a2-0', 'a3-0']));
  await queue.submit(...group(4, { 'segment-size': 2 }));
  t.match(
    queue.whyWaits('g'),
    'waiting for room for 4 pods with each 2 in one rack: only 2 of them fit that way; room is kept',
  );
});

t.test('a requirement that no domain could ever meet says so, and holds up nobody', async (t) => {
  for (const nodePool of ['Fixed', undefined]) {
    const queue = racked({ a1: 2, a2: 3 });
    await queue.add(...group(4, IN_ONE_RACK));
    queue.cluster.store(rackedProfile({ nodePool }));
    queue.view.inventory.showsNoAutoscaler = true;
    t.strictSame(await queue.submit(single('s0', 8)), ['a1-0']);
    t.match(
      queue.whyWaits('g'),
      'could ever hold 4 pods in one rack: the best rack would have room for 3, so it holds up no other pod',
    );
  }
});

t.test('a rack that a cordon leaves too small is waited for', async (t) => {
  const queue = racked({ a1: 2, a2: 3 });
  cordon(queue, 'a2-0');
  await queue.submit(...group(3, IN_ONE_RACK));
  t.match(queue.whyWaits('g'), 'waiting for nodes that are cordoned or not ready');
});

t.test('a requirement waits while its profile cannot place by it', async (t) => {
  for (const spec of [{ topology: undefined }, { nodePool: 'Autoscaled' }]) {
    const queue = racked({ a1: 2 });
    await queue.add(...group(2, IN_ONE_RACK));
    queue.cluster.store(rackedProfile(spec));
    await queue.settle();
    t.equal(queue.outcomeOf('t0'), 'TopologyNotInForce');
  }
});

const PREFERRING = { 'require-topology': 'block', 'prefer-topology': 'rack', 'prefer-topology-for': '30m' };
const scattered = (...objects) =>
  racked({ a1: 2, a2: 2, b1: 2 }, ...holders(['a1-0', 'a2-0', 'b1-0']), ...objects);

t.test(
  'a group waits so long for the rack that it prefers, and then takes the block that it requires',
  async (t) => {
    for (const changesLeader of [false, true]) {
      const queue = scattered();
      await queue.settle();
      await queue.submit(...group(2, PREFERRING));
      await queue.after(20 * MINUTE);
      if (changesLeader) queue.changeLeader();
      await queue.after(10 * MINUTE - 1000);
      t.strictSame(queue.waiting(), namesOf(2));
      await queue.after(1000);
      t.strictSame(racksOf(queue, namesOf(2)), ['a1', 'a2']);
    }
  },
);

t.test('it takes the rack if that frees in time', async (t) => {
  const queue = scattered();
  await queue.submit(...group(2, PREFERRING));
  t.match(queue.whyWaits('g'), /one rack: the best rack has room for 1; after \S+Z it no longer waits/);
  queue.end('on-b1-0', 'Succeeded');
  await queue.after(MINUTE);
  t.strictSame(racksOf(queue, namesOf(2)), ['b1', 'b1']);
});

t.test('a wait for quota does not use up that time', async (t) => {
  const queue = scattered(grant('a', { gpu: 24 }));
  await queue.settle();
  await queue.after(MINUTE);
  await queue.submit(...group(2, PREFERRING));
  await queue.after(60 * MINUTE);
  queue.cluster.store(grant('a', { gpu: 40 }));
  await queue.settle();
  await queue.after(29 * MINUTE);
  t.strictSame(queue.waiting(), namesOf(2));
  await queue.after(MINUTE);
  t.strictSame(queue.waiting(), []);
});

t.test('it does not wait without a time, nor for a rack that could never hold it', async (t) => {
  t.strictSame((await scattered().submit(...group(2, { 'prefer-topology': 'rack' }))).map(rackOf), [
    'a1',
    'a2',
  ]);
  t.strictSame((await racked({ a1: 2, a2: 2 }).submit(...group(3, PREFERRING))).map(rackOf), [
    'a1',
    'a1',
    'a2',
  ]);
});

t.test('a new Event follows when a preference ends, and not when a figure changes', async (t) => {
  const queue = racked({ a1: 3, a2: 3 }, ...holders(['a1-0', 'a1-1', 'a1-2', 'a2-0', 'a2-1', 'a2-2']));
  const told = async (delay) => {
    await queue.after(delay);
    await queue.clock.advance();
    return queue
      .newEvents()
      .map((line) => line.replace(/^Normal QuotaQueued Pod t0: |; room is kept.*/g, ''));
  };
  await queue.settle();
  await queue.add(...group(3, { ...PREFERRING, 'prefer-topology-for': '20m' }));
  const until = '; after 2030-01-01T00:20:00Z it no longer waits for its preferred level';
  const wait = (level, room) =>
    `waiting for room for 3 pods in one ${level}: the best ${level} has room for ${room}`;
  t.strictSame(await told(0), [wait('rack', 0) + until]);
  queue.end('on-a1-0', 'Succeeded');
  t.strictSame(await told(5 * MINUTE), []);
  t.strictSame(await told(15 * MINUTE), [wait('block', 1)]);
});

t.test('a rack where pods without devices are in the way is not the one that it keeps', async (t) => {
  const hogs = ['a1-0', 'a1-1'].map((name) => ungoverned(name, name, { requests: { cpu: '90' } }));
  for (const keys of [{}, IN_ONE_RACK]) {
    const queue = racked({ a1: 2, a2: 2 }, ...hogs, ...holders(['a2-0', 'a2-1']));
    await queue.submit(...group(2, keys, 'g', { requests: { cpu: '32' } }));
    t.match(queue.whyWaits('g'), /kept for it on a2-0, a2-1$/);
  }
});
