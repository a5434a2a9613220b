import t from 'tap';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { GPU, grant, TOGETHER } from '../builders.ts';
import { apiError } from '../in-memory-leader.ts';
import { member, members, queueProfile, queueWith, single, teamWith } from './in-memory-queue.ts';

/** A group of 2 that has all the room, and a pod that waits for it. */
async function runningGroup() {
  const queue = queueWith(...teamWith(2));
  await queue.add(...members('g', 2), single('rival'));
  await queue.settle();
  return queue;
}

t.test(
  'a member that succeeds frees its room at once, and any other bare pod keeps it for 60 s',
  async (t) => {
    const cases = [
      ['succeeded', ({ end }) => end('g1', 'Succeeded'), 0],
      ['failed', ({ end }) => end('g1', 'Failed'), 60_000],
      ['deleted', ({ cluster, get }) => cluster.remove(get('g1')), 60_000],
      [
        'succeeded before a new leader came',
        (queue) => (queue.end('g1', 'Succeeded'), queue.changeLeader()),
        0,
      ],
      [
        'gone before a new leader came',
        (queue) => (queue.cluster.remove(queue.get('g1')), queue.changeLeader()),
        60_000,
      ],
    ];
    for (const [what, leave, kept] of cases) {
      const queue = await runningGroup();
      leave(queue);
      await queue.settle();
      if (kept > 0) {
        await queue.after(kept - 1);
        t.strictSame([queue.claims(), queue.waiting()], [[2], ['rival']], `${what}: kept`);
        await queue.after(1);
      }
      t.strictSame([queue.claims(), queue.waiting()], [[1], []], `${what}: freed`);
    }
  },
);

t.test('a replacement has the room within 60 s, and later goes first among those that wait', async (t) => {
  for (const [delay, waiting] of [
    [59_999, ['rival', 'urgent']],
    [60_000, ['again', 'urgent']],
  ]) {
    const queue = await runningGroup();
    queue.end('g1', 'Failed');
    await queue.settle();
    await queue.after(delay);
    await queue.add(single('urgent', 1, { priority: 10 }), member('g', 2, 'again'));
    await queue.settle();
    t.strictSame(queue.waiting(), waiting, `after ${delay} ms`);
    if (!waiting.includes('again')) continue;
    queue.end('rival', 'Succeeded');
    await queue.settle();
    t.strictSame(queue.waiting(), ['urgent']);
  }
});

t.test('a staged workload keeps room for its missing pods until 15 minutes after its newest', async (t) => {
  const staged = {
    apiVersion: 'leaderworkerset.x-k8s.io/v1',
    kind: 'LeaderWorkerSet',
    metadata: { namespace: 'a', name: 'set' },
    spec: {
      startupPolicy: 'LeaderReady',
      leaderWorkerTemplate: { size: 3, workerTemplate: { spec: single('worker').spec } },
    },
  };
  const labels = {
    ...TOGETHER,
    'leaderworkerset.sigs.k8s.io/name': 'set',
    'leaderworkerset.sigs.k8s.io/group-index': '0',
  };
  for (const [workerAt, left] of [
    [undefined, 1],
    [300_000, 2],
  ]) {
    const queue = queueWith(...teamWith(3, staged));
    await queue.add(single('leader', 1, { metadata: { labels } }));
    await queue.settle();
    if (workerAt) {
      await queue.after(workerAt);
      await queue.add(single('worker', 1, { metadata: { labels } }));
      await queue.settle();
    }
    await queue.after(899_999);
    t.strictSame([queue.claims(), queue.waiting()], [[3], []], `with ${left} of 3: kept`);
    await queue.after(1);
    t.strictSame(queue.claims(), [left], `with ${left} of 3: freed`);
  }
});

t.test('a released pod counts against fixed nodes for 60 s, or for good once it is bound', async (t) => {
  for (const [isBound, waiting] of [
    [false, []],
    [true, ['second']],
  ]) {
    const node = simulatedNode('n', {}, { [GPU]: 2 });
    const queue = queueWith(queueProfile({ nodePool: 'Fixed' }), grant('a', { gpu: 8 }), node);
    await queue.add(single('first', 2), single('second', 2));
    await queue.settle();
    if (isBound) queue.bind('first');
    await queue.after(59_999);
    t.strictSame(queue.waiting(), ['second']);
    await queue.after(1);
    t.strictSame(queue.waiting(), waiting, isBound ? 'bound' : 'unbound');
  }
});

t.test('a release keeps its room for 90 s through passing failures, and frees it on a refusal', async (t) => {
  const denied = (webhook, message) =>
    apiError(403, `admission webhook "${webhook}" denied the request: ${message}`);
  const cases = [
    ...[0, 409, 429, 500, 503].map((code) => [`HTTP ${code}`, apiError(code), 90_000]),
    ["Berth's own 403", denied('pods.berth.dev', 'exceeded quota: Team a'), 90_000],
    ["another webhook's 403", denied('policy.example.com', 'exceeded quota'), 0],
    ...[400, 422].map((code) => [`HTTP ${code}`, apiError(code), 0]),
  ];
  for (const [what, error, kept] of cases) {
    for (const first of [[single('first', 2)], members('first', 2)]) {
      const unit = first.length > 1 ? 'a group' : 'a pod';
      const queue = queueWith(...teamWith(2));
      queue.client.fault = (line) => line.startsWith('patch pods first') && error;
      await queue.add(...first, single('second', 2));
      await queue.settle();
      if (kept > 0) {
        await queue.after(kept - 2001);
        await queue.after(2000);
        t.ok(queue.waiting().includes('second'), `${what}, for ${unit}: kept`);
        await queue.after(2000);
      }
      t.notOk(queue.waiting().includes('second'), `${what}, for ${unit}: freed`);
    }
  }
});

t.test('a refused release backs off, and is tried again', async (t) => {
  const queue = queueWith(...teamWith(1));
  queue.client.fault = (line) => line.startsWith('patch') && apiError(403, 'not today');
  await queue.add(single('p'));
  await queue.settle();
  for (const delay of [1600, 3200, 6400, 12_800, 25_600, 30_000, 30_000]) {
    const tries = [await queue.after(delay - 1), await queue.after(1)];
    t.strictSame(tries, [[], ['patch pods p (dry run)']], `after ${delay} ms`);
  }
});
