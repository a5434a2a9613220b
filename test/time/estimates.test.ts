// When the planner expects each waiting unit to start. A unit that has yet to start is allowed a minute to bind.
import t from 'tap';
import { noteJob } from '../../src/controllers/job-deadline-reader.ts';
import { GPU, gpuProfile, grant, MODEL_LABEL, namespace, ON_A100, ON_H100, range } from '../builders.ts';
import { node, nodes, ungoverned } from '../queue/placing.ts';
import { run, trainJob, trainPod } from '../queue/training.ts';
import { PREEMPTIBLE, preemptible } from '../sharing/builders.ts';
import { firm, loans, poolWith } from '../sharing/in-memory-pool.ts';
import { groupOf, job, startOf, timedQueue } from './timed-queue.ts';

for (const [scarce, objects] of [
  ['quota', [...nodes(4), grant('a', { gpu: 8 })]],
  ['nodes', nodes(1)],
  ['both', [...nodes(1), grant('a', { gpu: 8 })]],
]) {
  t.test(`each starts when enough has ended, and those ahead of it have run (${scarce})`, async (t) => {
    const queue = timedQueue(...objects);
    await queue.submit(job('short', 4, 60), job('long', 4, 120));
    await queue.submit(job('half', 4, 300), job('whole', 8, 100), job('next', 8, 100));
    t.strictSame(['half', 'whole', 'next'].map(queue.startOf), [60, 361, 462]);
  });

  t.test(`there is none behind a pod with no limit, running or waiting (${scarce})`, async (t) => {
    const queue = timedQueue(...objects);
    await queue.submit(job('limited', 4, 60), job('endless', 4));
    await queue.submit(job('half', 4), job('next', 4, 100));
    t.strictSame(['half', 'next'].map(queue.startOf), [60, 'NoTimeLimit']);
  });
}

t.test('an end that is too late to be written is no end', async (t) => {
  const queue = timedQueue(...nodes(1));
  await queue.submit(job('holder', 4, 10, { terminationGracePeriodSeconds: 9_999_999_999_999 }));
  t.strictSame(await queue.submit(job('whole', 8, 60), job('short', 1, 5)), []);
  t.equal(queue.startOf('whole'), 'NoTimeLimit');
});

t.test("no pod is said to lack a limit while its Job's deadline has yet to be read", async (t) => {
  for (const [what, spec, seconds, ending] of [
    ['it has one', { activeDeadlineSeconds: 600 }, 4, /expected to start at 2030-01-01T00:10:30Z$/],
    ['it has none', {}, 4, /a pod with no time limit$/],
    ['it is not read in time', undefined, 15, /a pod with no time limit$/],
  ]) {
    const queue = timedQueue(...nodes(1), trainJob(1));
    await run(queue, [trainPod('holder')]);
    await queue.submit(job('next', 8));
    t.strictSame([queue.startOf('next'), queue.newEvents()], [undefined, []], what);
    if (spec)
      noteJob(queue.view, { ...trainJob(1, { spec }), status: { startTime: '2030-01-01T00:00:00Z' } });
    await queue.after(seconds * 1000);
    t.match(queue.newEvents(), [ending], what);
  }
});

t.test('a grace period counts, and so does a deletion', async (t) => {
  const queue = timedQueue(...nodes(1));
  await queue.submit(job('slow', 8, 60, { terminationGracePeriodSeconds: 600 }), job('next', 8));
  t.equal(queue.startOf('next'), 70);
  const slow = queue.get('slow');
  queue.cluster.store({ ...slow, metadata: { ...slow.metadata, deletionTimestamp: '2030-01-01T00:10:00Z' } });
  await queue.settle();
  t.equal(queue.startOf('next'), 10);
});

t.test('free devices on different nodes do not add up', async (t) => {
  const queue = timedQueue(...nodes(2), grant('a', { gpu: 16 }));
  await queue.submit(job('a', 5, 60), job('b', 5, 90), job('c', 3, 200), job('d', 3, 300));
  await queue.submit(job('whole', 8));
  t.ok(queue.startOf('whole') >= 200);
});

t.test('a group starts when the last of the nodes that free soonest does', async (t) => {
  const queue = timedQueue(...nodes(4));
  await queue.submit(job('endless', 8), job('a', 8, 300), job('b', 8, 60), job('c', 8, 120));
  await queue.submit(...groupOf('g', 2, 8, 30), ...groupOf('h', 3, 8, 30));
  t.strictSame(['g', 'h'].map(queue.startOf), [120, 300]);
});

t.test('a pod without devices that has the CPU may stay for ever', async (t) => {
  const queue = timedQueue(...nodes(1), ungoverned('hog', 'n0', { requests: { cpu: '90' } }));
  await queue.submit(job('limited', 8, 60), job('next', 8, 60, { requests: { cpu: '20' } }));
  t.equal(queue.startOf('next'), 'NoTimeLimit');
});

t.test('a pod that can use either model starts with the first that frees', async (t) => {
  const on = ({ nodeSelector }) => ({ labels: { [MODEL_LABEL]: nodeSelector[MODEL_LABEL] } });
  const queue = timedQueue(
    gpuProfile({ whenExhausted: 'Queue', nodePool: 'Fixed', extendedResources: [GPU] }),
    grant('a', { gpu: 8, 'gpu/h100': 4 }),
    node('h', on(ON_H100)),
    node('a', on(ON_A100)),
  );
  await queue.submit(job('h100', 4, undefined, ON_H100), job('a100', 4, 60, ON_A100));
  await queue.submit(job('any', 4, 10));
  t.equal(queue.startOf('any'), 60);
});

t.test('only the first eight of a line get one', async (t) => {
  const queue = timedQueue(...nodes(1));
  await queue.submit(...range(10).map((i) => job(`j${i}`, 8, 59)));
  t.strictSame(['j8', 'j9'].map(queue.startOf), [479, 'NotAtFront']);
});

t.test('an estimate stays as the clock ticks, and past a holder that outlasts its end', async (t) => {
  const queue = timedQueue(...nodes(1));
  await queue.submit(job('first', 8, 60), job('next', 8, 600), job('last', 8));
  const before = queue.controller().waiting;
  for (const minutes of [30, 29, 2, 10]) {
    await queue.later(minutes);
    t.equal(queue.controller().waiting, before);
  }
});

t.test('an owner starts once the loans have had their minRunTime and their grace', async (t) => {
  const pool = poolWith({ shares: [2, 0], pool: 2, sharing: { minRunTime: '10m', maxGracePeriod: '2m' } });
  await pool.run(loans('b', 2));
  await pool.submit(firm('a', 'owner', 2));
  t.equal(Math.floor(startOf(pool, 'owner')), 12);
});

t.test('one that must also wait for a firm pod counts on evicting a loan with no limit', async (t) => {
  const objects = [node('n', { gpus: 2 }), node('other', { gpus: 1 })];
  const pool = poolWith({ shares: [2, 0, 1], pool: 3, nodePool: 'Fixed', objects });
  await pool.run([job('limited', 1, 60, { ns: 'c' }), ...loans('b', 1)]);
  await pool.submit(firm('a', 'owner', 2));
  t.equal(
    Math.round(startOf(pool, 'owner')),
    62,
    'the eviction comes only then, and has two minutes of grace',
  );
});

t.test('an owner counts on the whole minRunTime of a loan that has no node yet', async (t) => {
  const pool = poolWith({ shares: [2, 0], pool: 2, sharing: { minRunTime: '10m', maxGracePeriod: '2m' } });
  await pool.submit(...loans('b', 2));
  await pool.submit(firm('a', 'owner', 2));
  t.equal(Math.floor(startOf(pool, 'owner')), 13);
});

t.test('a second owner may need a younger loan than the first does', async (t) => {
  const pool = poolWith({ shares: [5, 0], pool: 5, sharing: { minRunTime: '10m', maxGracePeriod: '2m' } });
  await pool.run([preemptible('b', 'older', { gpus: 1 })]);
  await pool.after(5 * 60_000);
  await pool.run([preemptible('b', 'younger', { gpus: 3 })]);
  await pool.submit(firm('a', 'first', 2), firm('a', 'second', 2));
  const starts = ['first', 'second'].map((name) => Math.floor(startOf(pool, name)));
  t.strictSame(starts, [12, 17]);
});

t.test("a borrower behind its team's borrower starts after that one has run", async (t) => {
  const pool = poolWith({ shares: [0, 2], pool: 2, sharing: { minRunTime: '1h' } });
  await pool.run([job('holder', 2, 30, { ns: 'b' })]);
  const borrower = (name, gpus) => job(name, gpus, 10, { metadata: { labels: PREEMPTIBLE } });
  await pool.submit(borrower('first', 2), borrower('second', 1));
  t.strictSame(
    ['first', 'second'].map((name) => Math.round(startOf(pool, name))),
    [30, 41],
  );
});

t.test("the first of its line is too far back if it waits behind the rest of another team's", async (t) => {
  const queue = timedQueue(...nodes(2), namespace('b', { team: 'b' }), grant('b', { gpu: 8 }));
  await queue.submit(...range(12).map((i) => job(`p${i}`, 8, 60)), job('first', 8, 60, { ns: 'b' }));
  t.equal(queue.startOf('first'), 'NotAtFront');
});
