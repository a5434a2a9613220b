import t from 'tap';
import { workloadPolicy } from '../builders.ts';
import { apiError } from '../in-memory-leader.ts';
import { member, members, queueWith, single, teamWith } from './in-memory-queue.ts';
import { node, nodes, placingOn } from './placing.ts';

const LIMIT = 300_000;
const evicts = (name) => `create pods/eviction ${name}`;
const CLOSES = 'update resourceclaims/status';
/** Leaves out dry runs, and the hashed name of the claim. */
const real = (writes) =>
  writes.filter((line) => !line.endsWith('(dry run)')).map((line) => line.replace(/ group-.*/, ''));

async function released(...pods) {
  const queue = queueWith(...teamWith(3, workloadPolicy('limits', { maxPendingTime: '5m' })));
  await queue.add(...pods);
  await queue.settle();
  return queue;
}

/** A group of 3 in which only `g1` has no node. */
async function stuckGroup() {
  const queue = await released(...members('g', 3));
  for (const name of ['g0', 'g2']) queue.bind(name);
  return queue;
}

t.test('a pod is evicted once it has held quota without a node for maxPendingTime', async (t) => {
  const queue = await released(single('stuck'), single('bound'), single('queued', 3));
  queue.bind('bound');
  const { uid, resourceVersion } = queue.get('stuck').metadata;
  t.strictSame(await queue.after(LIMIT - 1), []);
  t.strictSame(await queue.after(1), [evicts('stuck')]);
  t.strictSame(queue.client.bodies[0].deleteOptions, { preconditions: { uid, resourceVersion } });
  t.match(queue.newEvents().at(-1), /^Warning PendingTooLong Pod stuck: .* 5m .* WorkloadPolicy limits$/);
});

t.test('time in the queue does not count, and a new leader counts afresh', async (t) => {
  const queue = await released(single('first', 3), single('second', 3));
  queue.bind('first');
  await queue.after(2 * LIMIT);
  queue.end('first', 'Succeeded');
  await queue.settle();
  t.strictSame(await queue.after(LIMIT - 1), []);
  queue.changeLeader();
  await queue.settle();
  t.strictSame([await queue.after(LIMIT - 1), await queue.after(1)], [[], [evicts('second')]]);
});

t.test("a group's claim is closed before any eviction, and each eviction names a uid", async (t) => {
  const queue = await stuckGroup();
  const uids = Object.fromEntries(['g0', 'g1', 'g2'].map((name) => [name, queue.get(name).metadata.uid]));
  const writes = real(await queue.after(LIMIT));
  t.strictSame(writes, [CLOSES, ...['g0', 'g2', 'g1'].map(evicts), 'delete resourceclaims']);
  for (const { metadata, deleteOptions } of queue.client.bodies)
    t.equal(deleteOptions.preconditions.uid, uids[metadata.name]);
});

t.test('nothing is evicted if the claim cannot be closed, or a budget protects a member', async (t) => {
  for (const failing of [CLOSES, evicts('g2')]) {
    const queue = await stuckGroup();
    queue.client.fault = (line) => line.startsWith(failing) && apiError(429);
    t.strictSame(real(await queue.after(LIMIT)), failing === CLOSES ? [CLOSES] : [], failing);
  }
});

t.test('a budget that allows only some evictions does not keep the replacements gated', async (t) => {
  const queue = await stuckGroup();
  queue.client.fault = (line) => line === evicts('g2') && apiError(429);
  t.strictSame(real(await queue.after(LIMIT)), [CLOSES, ...['g0', 'g2', 'g1'].map(evicts)]);
  await queue.add(member('g', 3, 'again'));
  await queue.after(10_000);
  await queue.after(10_000);
  t.strictSame([queue.claims(), queue.waiting(), queue.get('g2').spec.nodeName], [[], [], 'n']);
});

t.test('a new leader finishes an eviction, and releases no replacement meanwhile', async (t) => {
  const queue = await stuckGroup();
  queue.client.fault = (line) => line === evicts('g2') && apiError(500);
  await queue.after(LIMIT);
  await queue.add(member('g', 3, 'again'));
  queue.changeLeader();
  queue.client.fault = () => undefined;
  t.strictSame(real(await queue.settle()).sort(), [evicts('g1'), evicts('g2'), 'delete resourceclaims']);
  t.strictSame(queue.waiting(), ['again']);
});

const DOUBTS = [
  ['has lost the lease', (queue) => queue.resign()],
  ['has a failing watch of pods', (queue) => queue.breakWatch('Pod')],
  ['has a failing watch of quota claims', (queue) => queue.breakWatch('ResourceClaim.berth.dev')],
  ['has heard nothing of pods for 40 s', ({ view }) => (view.kinds.get('Pod').lastHeardAt -= 40_000)],
];

t.test('a replica that cannot be sure, or has no right to, evicts nothing', async (t) => {
  for (const [what, doubt] of [...DOUBTS, ['may not', (queue) => (queue.evictionRight.isGranted = false)]]) {
    for (const queue of [await released(single('stuck')), await stuckGroup()]) {
      await queue.after(LIMIT - 1);
      doubt(queue);
      await queue.clock.advance(1);
      t.strictSame(await queue.settle(), [], what);
    }
  }
});

t.test('a replica stops evicting a group as soon as it cannot be sure', async (t) => {
  for (const [what, doubt] of DOUBTS) {
    for (const [last, expected] of [
      [`${evicts('g1')} (dry run)`, []],
      [CLOSES, [CLOSES]],
    ]) {
      const queue = await stuckGroup();
      queue.client.fault = (line) => void (line.startsWith(last) && doubt(queue));
      t.strictSame(real(await queue.after(LIMIT)), expected, `${what} after ${last}`);
    }
  }
});

t.test("a started group's replacement that waits for a node has that limit too", async (t) => {
  const queue = placingOn(workloadPolicy('limits', { maxPendingTime: '5m' }), ...nodes(2, { gpus: 1 }));
  await queue.submit(...members('g', 2));
  queue.bindAsPlaced('g0', 'g1');
  queue.cluster.store(node('n1', { gpus: 1, spec: { unschedulable: true } }));
  queue.end('g1', 'Failed');
  await queue.add(member('g', 2, 'again'));
  await queue.settle();
  t.strictSame(queue.waiting(), ['again']);
  t.strictSame(await queue.after(LIMIT - 1), []);
  t.match((await queue.after(1)).join(), /eviction g0,.*eviction again/);
});
