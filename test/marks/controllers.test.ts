import t from 'tap';
import { PENDING_AT_MOST } from '../../src/controllers/queue/pending-estimates.ts';
import { range, TOGETHER, workloadPolicy } from '../builders.ts';
import { disruptionBudget, PREEMPTIBLE } from '../sharing/builders.ts';
import { firm } from '../sharing/in-memory-pool.ts';
import { isGated, jobsWith } from './in-memory-jobs.ts';

const LENT_GROUP = { ...TOGETHER, ...PREEMPTIBLE };
const evictions = (world) =>
  world.client.writes.filter((line) => /^create pods.eviction \S+$/.test(line)).length;
const count = (world, line) => world.requests.filter((one) => one === line).length;

/** Runs a preemptible Job on the whole pool, and then has its owner ask for this many GPUs. */
async function reclaiming(
  t,
  { size = 2, labels = LENT_GROUP, wanted = 2, before = undefined, ...options } = {},
) {
  const world = jobsWith();
  t.teardown(world.kill);
  world.addJob('j', size, { labels, ...options });
  await world.pass(3);
  await before?.(world);
  const owner = firm('a', 'owner', wanted);
  await world.add(owner);
  return Object.assign(world, { ownerRuns: () => !isGated(world.stored(owner)) });
}

t.test('a suspension has the Events and metrics of an eviction', async (t) => {
  const world = await reclaiming(t);
  await world.pass(2);
  const reasons = world.newEvents().map((line) => line.split(' ').slice(1, 3).join(' '));
  t.strictSame(
    reasons.filter((one) => !one.startsWith('QuotaQueued')),
    ['SuspendedToEvict Job', 'QuotaReclaimed Pod', 'QuotaReclaimed Pod'],
  );
  const valuesOf = async (metric) =>
    (await metric.get()).values
      .filter(({ value }) => value > 0)
      .map(({ labels, value }) => [...Object.values(labels), value]);
  t.strictSame(await valuesOf(world.metrics.evictions), [['reclaim', 2]]);
  t.strictSame(await valuesOf(world.metrics.suspensions), [
    ['suspended', 1],
    ['resumed', 1],
  ]);
  t.strictSame([world.ownerRuns(), evictions(world)], [true, 0]);
});

t.test(
  'a firm group that has passed maxPendingTime is suspended too, and its pods are made again',
  async (t) => {
    const world = jobsWith({ objects: [workloadPolicy('limits', { maxPendingTime: '10s' })] });
    t.teardown(world.kill);
    world.hasNodes = false;
    world.addJob('j', 2, { namespace: 'a' });
    await world.pass(15);
    const names = world.podsOf('j').map(({ metadata }) => metadata.name);
    t.strictSame([names, evictions(world), world.job('j').status.failed], [['j-2', 'j-3'], 0, 0]);
    t.equal(world.newEvents().filter((line) => line.startsWith('Warning PendingTooLong Pod')).length, 2);
  },
);

t.test("a Job's owner is suspended in its place, if it can be", async (t) => {
  for (const [apiVersion, kind, expected] of [
    ['jobset.x-k8s.io/v1alpha2', 'JobSet', [true, 0]],
    ['argoproj.io/v1alpha1', 'Workflow', [undefined, 1]],
  ]) {
    const owner = { apiVersion, kind, metadata: { namespace: 'b', name: 'j', uid: 'outer' }, spec: {} };
    const ownerReferences = [{ apiVersion, kind, name: 'j', uid: 'outer', controller: true }];
    const before = (world) => world.cluster.store(owner);
    const world = await reclaiming(t, {
      size: 1,
      labels: PREEMPTIBLE,
      metadata: { ownerReferences },
      before,
    });
    await world.pass(1);
    const { spec } = world.cluster.get({
      kind: `${kind}.${apiVersion.split('/')[0]}`,
      namespace: 'b',
      name: 'j',
    });
    t.strictSame([spec.suspend, evictions(world), world.job('j').spec.suspend], [...expected, false], kind);
  }
});

t.test('the Eviction API is used', async (t) => {
  for (const [what, options, evicted, seconds] of [
    ['for one pod of a sweep', { labels: PREEMPTIBLE, wanted: 1 }, 1, 1],
    ['for a Job that Kueue manages', { metadata: { labels: { 'kueue.x-k8s.io/queue-name': 'q' } } }, 2, 1],
    ['if an admission policy refuses the suspension', { before: (world) => (world.patchError = 403) }, 2, 1],
    ['once a webhook has failed for long enough', { before: (world) => (world.patchError = 500) }, 2, 45],
    [
      "once the Job's controller has had its time",
      { before: (world) => (world.isControllerUp = false) },
      2,
      45,
    ],
    [
      'if a tenant undoes the suspension at once',
      {
        before: (world) =>
          (world.onRequest = (line) =>
            line === 'patch jobs' && world.edit('j', 'tenant', { spec: { suspend: false } })),
      },
      2,
      1,
    ],
    [
      'without the right to patch',
      { before: (world) => ((world.client.isAllowed = false), world.kill(), world.elect()) },
      2,
      1,
    ],
  ]) {
    const world = await reclaiming(t, options);
    if (seconds > 1) await world.pass(20);
    const early = evictions(world);
    await world.pass(seconds, world.ownerRuns);
    t.strictSame([early, evictions(world), world.ownerRuns()], [0, evicted, true], what);
  }
});

t.test('a grace period is cut, even by a leader that did not suspend the Job', async (t) => {
  for (const isKilled of [false, true]) {
    const world = await reclaiming(t, { terminationGracePeriodSeconds: 3600 });
    world.podsLinger = true;
    world.onRequest = (line) =>
      isKilled && line === 'patch jobs' && count(world, line) === 1 && (world.kill(), world.elect());
    await world.pass(3);
    const sent = world.client.bodies.filter(({ deleteOptions }) => deleteOptions && !deleteOptions.dryRun);
    t.strictSame(
      [
        [
          ...new Set(
            sent.map(({ metadata, deleteOptions }) => `${metadata.name} ${deleteOptions.gracePeriodSeconds}`),
          ),
        ],
        world.job('j').status.failed,
      ],
      [['j-0 120', 'j-1 120'], 0],
    );
    if (!isKilled) t.equal(sent.length, 2, 'once for each pod');
  }
});

t.test('a PodDisruptionBudget', async (t) => {
  const protect = (world, allowed) =>
    world.cluster.store(disruptionBudget('b', 'keep', { app: 'x' }, { allowed }));

  t.test('that protects a pod without devices keeps the Job from being suspended', async (t) => {
    const world = await reclaiming(t, {
      async before(world) {
        const { ownerReferences } = world.podsOf('j')[0].metadata;
        const launcher = firm('b', 'launcher', undefined, {
          gpus: undefined,
          terminationGracePeriodSeconds: 30,
          metadata: { labels: { app: 'x' }, ownerReferences },
        });
        world.adopt('j', launcher);
        world.start(launcher);
        protect(world, 0);
      },
    });
    // No controller here reads the Job's deadline, and the Event waits for that for as long as it may.
    await world.pass(5 + PENDING_AT_MOST / 1000);
    t.strictSame([world.job('j').metadata.generation, evictions(world)], [1, 0]);
    t.match(world.newEvents().join('\n'), /QuotaQueued Pod owner: .*refused/);
    protect(world, 1);
    t.ok(await world.pass(45, world.ownerRuns));
    t.strictSame([evictions(world), world.job('j').status.failed], [0, 0]);
  });

  t.test('is not spent twice while its status lags behind a suspension', async (t) => {
    const world = jobsWith();
    t.teardown(world.kill);
    for (const name of ['j', 'k']) world.addJob(name, 1, { labels: { ...PREEMPTIBLE, app: 'x' } });
    protect(world, 1);
    await world.pass(3);
    for (const name of ['first', 'second']) {
      await world.add(firm('a', name));
      await world.pass(2);
    }
    t.equal(['j', 'k'].filter((name) => world.job(name).metadata.generation > 1).length, 1);
  });
});

t.test("a Job's deadline", async (t) => {
  const start = (t) => {
    const world = jobsWith({ shares: [2, 1], pool: 3 });
    t.teardown(() => world.kill());
    return world;
  };
  const lasting = { labels: {}, spec: { activeDeadlineSeconds: 10 } };
  const hasFailed = (world) => world.job('j').status.conditions.some(({ type }) => type === 'Failed');

  t.test('costs no request if the Job is released at once, or has a pod that runs', async (t) => {
    const world = start(t);
    await world.pass(1);
    world.addJob('j', 2, lasting);
    world.addJob('k', 2, { ...lasting, namespace: 'a' });
    await world.pass(9);
    t.strictSame(
      [world.podsOf('j').map(isGated), world.requests.filter((line) => line.endsWith('jobs'))],
      [[false, true], []],
    );
  });

  t.test('runs only after the wait, through two changes of leader', async (t) => {
    const world = start(t);
    const blocker = firm('b', 'blocker');
    await world.add(blocker);
    await world.pass(1);
    world.kill();
    world.addJob('j', 1, lasting);
    for (const down of [5, 20]) {
      await world.pass(down);
      world.elect();
      await world.pass(5);
      world.kill();
    }
    world.cluster.remove(world.stored(blocker));
    world.elect();
    await world.pass(9);
    t.strictSame(
      [world.podsOf('j').map(isGated), hasFailed(world)],
      [[false], false],
      'it has its ten seconds',
    );
    t.ok(await world.pass(4, () => hasFailed(world)), 'and no more');
    await world.pass(1);
    t.strictSame([world.job('j').spec.activeDeadlineSeconds, world.job('j').metadata.labels], [10, {}]);
  });

  t.test('costs one read of each Job that waits and has none', async (t) => {
    const world = start(t);
    for (const i of range(40)) world.addJob(`j${i}`, 1, { labels: {}, gpus: 2 });
    await world.pass(30);
    t.strictSame([count(world, 'get jobs'), count(world, 'patch jobs')], [40, 0]);
  });
});
