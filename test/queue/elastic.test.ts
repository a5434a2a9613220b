// A group that can start with fewer than all its pods.
import t from 'tap';
import { grant, range } from '../builders.ts';
import { single } from './in-memory-queue.ts';
import { nodes, placingOn } from './placing.ts';
import { MINUTE, run, start, trainJob, trainPod, trainPods } from './training.ts';

const annotations = { 'berth.dev/group-min-size': '2' };

t.test('an elastic group starts once its minimum fits, with as many pods as fit', async (t) => {
  for (const [room, waiting] of [
    [1, ['later', 't0', 't1', 't2', 't3']],
    [2, ['later', 't2', 't3']],
    [3, ['later', 't3']],
    [4, ['later']],
  ])
    for (const limit of ['nodes', 'quota']) {
      const [count, gpu] = limit === 'nodes' ? [room, 100] : [9, room * 8];
      // One pod stays, so that the minimum could fit later even where it does not now.
      const queue = placingOn(...nodes(count + 1), grant('a', { gpu: gpu + 8 }), trainJob(4));
      const leaving = range(room).map((i) => single(`leaving${i}`, 8));
      await run(queue, [single('holder', 8), ...leaving]);
      await queue.add(...trainPods(4, { annotations }), single('later', 8));
      await queue.settle();
      for (const { metadata } of leaving) queue.end(metadata.name, 'Succeeded');
      await queue.settle();
      t.strictSame(
        [queue.waiting(), queue.claims()],
        [waiting, room > 1 ? [room * 8] : []],
        `${limit} for ${room}`,
      );
    }
});

t.test('the rest follow one at a time, and it is whole with its minimum', async (t) => {
  const queue = placingOn(...nodes(3), trainJob(4));
  await run(queue, [single('holder', 8)]);
  await queue.add(...trainPods(4, { annotations }));
  await queue.settle();
  start(queue, ['t0', 't1']);
  await queue.after(2 * MINUTE);
  t.strictSame(queue.controller().incomplete, []);
  queue.end('holder', 'Succeeded');
  await queue.settle();
  t.strictSame(queue.waiting(), ['t3']);
});

t.test('its master and its lowest ranks go first, in whatever order they were made', async (t) => {
  const queue = placingOn(...nodes(3), trainJob(12));
  const workers = range(11).map((i) => trainPod(`t-worker-${10 - i}`, { annotations }));
  await queue.add(...workers, trainPod('t-master-0', { annotations }));
  await queue.planOnce();
  await queue.settle();
  const released = [...queue.view.usage.unbound].map(({ name }) => name).sort();
  t.strictSame(released, ['t-master-0', 't-worker-0', 't-worker-1']);
});

t.test("a pod that waits to join does not take a lost master's place", async (t) => {
  for (const changesLeader of [false, true]) {
    const queue = placingOn(...nodes(2), trainJob(4));
    const names = ['master-0', 'worker-0', 'worker-1', 'worker-2'];
    await queue.add(...names.map((name) => trainPod(name, { annotations })));
    await queue.settle();
    start(queue, names.slice(0, 2));
    await queue.settle();
    queue.cluster.remove(queue.get('master-0'));
    if (changesLeader) queue.changeLeader();
    await queue.settle();
    await queue.add(trainPod('master-0', { annotations }));
    await queue.settle();
    t.strictSame(queue.waiting(), ['worker-1', 'worker-2']);
  }
});

t.test('one that loses all its pods keeps the nodes beyond its minimum too', async (t) => {
  const queue = placingOn(...nodes(4), trainJob(4));
  await run(queue, trainPods(4, { annotations }));
  await queue.submit(single('rival', 8));
  for (const i of range(4)) queue.end(`t${i}`, 'Failed');
  await queue.settle();
  await queue.add(...range(4).map((i) => trainPod(`again${i}`, { annotations })));
  await queue.settle();
  t.strictSame(queue.waiting(), ['rival']);
});
