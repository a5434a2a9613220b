// A backfilled unit keeps to its terms: if it starts late, if its pods are replaced, and under a new leader.
import t from 'tap';
import { groupStateOf } from '../../src/api/quota-claim.ts';
import { workloadPolicy } from '../builders.ts';
import { merged } from '../in-memory-leader.ts';
import { queueWith, single, teamWith } from '../queue/in-memory-queue.ts';
import { nodes, placementOf, placingOn } from '../queue/placing.ts';
import { start, terminate, trainJob, trainPod, trainPods } from '../queue/training.ts';
import { backfill, START } from './backfilled.ts';

const LIMITED = { activeDeadlineSeconds: 600 };
/** A minute to bind, the limit, and the default grace. */
const endsBy = START + 690;
const PROMISE = 'it was backfilled, and must have gone by 2030-01-01T00:11:30Z';
const limitOf = (queue, name) => queue.get(name).spec.activeDeadlineSeconds;
const termsOf = ({ view }, name) => view.usage.pod({ namespace: 'a', name }).demand.backfill;
const counted = async ({ metrics }) =>
  (await metrics.backfills.get()).values.map(({ labels, value }) => [labels.reason, value]);
const reasonsOf = (queue) => queue.controller().waiting.map(({ reason }) => reason.code);

/** Without nodes, so that the pod has no placement. */
async function backfilledPod(spec = {}, terms = { endsBy }) {
  const queue = queueWith(...teamWith(8));
  await backfill(queue, [single('p', 1, { ...LIMITED, ...spec })], terms);
  return Object.assign(queue, { told: queue.newEvents() });
}

const accept = (queue, name) =>
  start(queue, [name], { startTime: new Date(queue.clock.now()).toISOString() });

t.test('a release writes the terms, tells them, and is counted', async (t) => {
  const BACKFILLED = 'Normal Backfilled Pod p: Backfilled into room that is kept for others';
  for (const [terms, told, by] of [
    [{ endsBy }, 'it must have gone by 2030-01-01T00:11:30Z', 'end'],
    [{ yields: true }, 'pods that it passed may evict it once it has had its minRunTime', 'yielding'],
  ]) {
    const queue = await backfilledPod({}, terms);
    t.strictSame(
      [
        placementOf(queue.get('p')),
        termsOf(queue, 'p'),
        limitOf(queue, 'p'),
        queue.told,
        await counted(queue),
      ],
      [terms, terms, 600, [`${BACKFILLED}; ${told}`], [[by, 1]]],
    );
  }
});

t.test("the terms are Berth's alone to write", async (t) => {
  const queue = await backfilledPod();
  const noted = (note) => ({ annotations: { 'berth.dev/placement': note } });
  for (const note of [null, '{}', JSON.stringify({ endsBy: endsBy + 1 })]) {
    await queue.add(merged(queue.get('p'), { metadata: noted(note) }));
    t.strictSame(termsOf(queue, 'p'), { endsBy }, `an update to ${note}`);
  }
  await queue.add(single('copy', 1, { metadata: noted(JSON.stringify({ endsBy })) }));
  t.equal(termsOf(queue, 'copy'), undefined);
});

t.test('a pod that starts in time is left alone', async (t) => {
  const queue = await backfilledPod();
  await queue.after(60_000);
  accept(queue, 'p');
  t.strictSame([await queue.settle(), await queue.after(700_000)], [[], []]);
});

t.test('one that starts late has its limit lowered, and its manifest can still be applied', async (t) => {
  const queue = await backfilledPod({ terminationGracePeriodSeconds: 10 });
  await queue.after(200_000);
  queue.changeLeader();
  accept(queue, 'p');
  t.strictSame(
    [await queue.settle(), limitOf(queue, 'p'), queue.newEvents()],
    [
      ['patch pods p'],
      480,
      [
        `Warning BackfillShortened Pod p: It started late, so its activeDeadlineSeconds is lowered to 480: ${PROMISE}`,
      ],
    ],
  );
  await queue.add(merged(queue.get('p'), { spec: LIMITED }));
  t.equal(limitOf(queue, 'p'), 480);
});

t.test(
  'one that has not started when no time is left is evicted, and its Job counts no failure',
  async (t) => {
    for (const isBound of [false, true]) {
      const queue = await backfilledPod({ metadata: { finalizers: ['batch.kubernetes.io/job-tracking'] } });
      if (isBound) queue.bind('p');
      t.strictSame(await queue.after(658_000), []);
      t.strictSame(
        [await queue.after(1000), queue.newEvents()],
        [
          ['patch pods p', 'create pods/eviction p'],
          [`Warning BackfillExpired Pod p: Pod p has not started, and has no time left: ${PROMISE}`],
        ],
      );
    }
  },
);

t.test('without the right to evict, it is ended as it starts', async (t) => {
  const queue = await backfilledPod();
  queue.evictionRight.isGranted = false;
  t.strictSame(await queue.after(700_000), []);
  accept(queue, 'p');
  t.strictSame([await queue.settle(), limitOf(queue, 'p')], [['patch pods p'], 1]);
});

t.test('a deletion with a long grace period does not keep it past its end', async (t) => {
  const queue = await backfilledPod();
  accept(queue, 'p');
  terminate(queue, 'p', 86_400);
  t.strictSame([await queue.after(688_000), await queue.after(1000)], [[], ['create pods/eviction p']]);
  t.equal(queue.get('p').metadata.deletionTimestamp, new Date(endsBy * 1000).toISOString());
});

/** The group has its claim, and none of its pods has been released. */
async function backfilledGroup(terms = { endsBy }, workload = trainJob(2)) {
  const queue = placingOn(...nodes(2), workload);
  await backfill(queue, trainPods(2, LIMITED), terms);
  return queue;
}

async function runningGroup(...options) {
  const queue = await backfilledGroup(...options);
  await queue.settle();
  start(queue, ['t0', 't1']);
  await queue.settle();
  return queue;
}

async function replace(queue, old, name, phase = 'Failed') {
  queue.end(old, phase);
  await queue.add(trainPod(name, LIMITED));
  await queue.settle();
}

t.test("a group's terms go with its claim to every pod, and it is counted once", async (t) => {
  for (const terms of [{ endsBy }, { yields: true }]) {
    const queue = await backfilledGroup(terms);
    const [{ ofGroup }] = queue.view.quotaClaims.ofGroups;
    t.strictSame(groupStateOf(ofGroup).backfill, terms);
    await queue.after(5000);
    t.strictSame(
      [termsOf(queue, 't0'), termsOf(queue, 't1'), limitOf(queue, 't0'), (await counted(queue))[0][1]],
      [terms, terms, 600, 1],
    );
  }
});

t.test('a replacement gets the time that is left, under a new leader too', async (t) => {
  const queue = await runningGroup();
  await queue.after(200_000);
  queue.changeLeader();
  await replace(queue, 't0', 'again');
  t.strictSame([termsOf(queue, 'again'), limitOf(queue, 'again')], [{ endsBy }, 400]);
  await queue.add(merged(queue.get('again'), { spec: LIMITED }));
  t.equal(limitOf(queue, 'again'), 400, 'its manifest can be applied again');
});

t.test('so do the pods of a group that restarts whole', async (t) => {
  const queue = await runningGroup();
  await queue.after(200_000);
  await replace(queue, 't0', 'again0');
  await replace(queue, 't1', 'again1');
  for (const name of ['again0', 'again1']) queue.end(name, 'Failed');
  await queue.after(100_000);
  await queue.add(trainPod('third0', LIMITED), trainPod('third1', LIMITED));
  await queue.settle();
  t.strictSame([limitOf(queue, 'third0'), limitOf(queue, 'third1'), queue.waiting()], [300, 300, []]);
});

t.test('with no time left, a replacement waits, and the group then queues again', async (t) => {
  const queue = await runningGroup();
  await queue.add(single('rival', 8));
  await queue.after(599_000);
  await replace(queue, 't0', 'again0');
  t.ok(reasonsOf(queue).includes('BackfillOver'));
  t.strictSame([queue.waiting(), queue.claims()], [['again0', 'rival'], [16]]);
  await replace(queue, 't1', 'again1');
  t.strictSame([queue.waiting(), queue.claims()], [['again0', 'again1'], []]);
  queue.end('rival', 'Succeeded');
  await queue.settle();
  t.strictSame([queue.waiting(), termsOf(queue, 'again0'), limitOf(queue, 'again0')], [[], undefined, 600]);
});

t.test(
  'a group that has no time for its replacement is taken back after maxIncompleteTime, and loses its terms',
  async (t) => {
    const job = trainJob(2, { spec: { managedBy: 'example.com/other' } });
    const queue = placingOn(...nodes(2), job, workloadPolicy('limit', { maxIncompleteTime: '30s' }));
    await backfill(queue, trainPods(2, LIMITED), { endsBy });
    await queue.settle();
    start(queue, ['t0', 't1']);
    await queue.settle();
    await queue.after(599_000);
    await replace(queue, 't0', 'again0');
    await queue.after(29_000);
    t.strictSame([reasonsOf(queue), queue.claims()], [['BackfillOver'], [16]]);
    await queue.after(2000);
    t.match(queue.newEvents().join(), /GroupTakenBack Pod t1: .*maxIncompleteTime/);
    t.strictSame([queue.get('t1'), queue.claims()], [undefined, []]);
    await queue.add(trainPod('again1', LIMITED));
    await queue.after(60_000);
    t.strictSame([queue.waiting(), termsOf(queue, 'again0'), limitOf(queue, 'again0')], [[], undefined, 600]);
  },
);

t.test('room that is kept for a restart is given up at the end', async (t) => {
  const queue = await runningGroup();
  await queue.after(100_000);
  for (const name of ['t0', 't1']) queue.end(name, 'Failed');
  await queue.settle();
  await queue.after(589_000);
  t.strictSame(queue.claims(), [16]);
  await queue.after(1000);
  t.strictSame(queue.claims(), []);
});

t.test("the pod for a Job's next completion is not cut short, and waits", async (t) => {
  const queue = await runningGroup({ endsBy }, trainJob(2, { spec: { completions: 4 } }));
  await queue.after(200_000);
  await replace(queue, 't0', 'next0', 'Succeeded');
  t.strictSame(reasonsOf(queue), ['BackfillOver']);
  await replace(queue, 't1', 'next1', 'Succeeded');
  t.strictSame([queue.waiting(), termsOf(queue, 'next0'), limitOf(queue, 'next0')], [[], undefined, 600]);
});

t.test(
  'a group that a reservation prepays has no claim, and its released pods pass the terms on',
  async (t) => {
    const resourceRef = { apiGroup: 'batch', kind: 'Job', name: 'train' };
    const reservation = {
      apiVersion: 'berth.dev/v1alpha1',
      kind: 'ResourceClaim',
      metadata: { namespace: 'a', name: 'prepaid' },
      spec: { requests: [{ resourceType: 'gpu', amount: 16 }], resourceRef },
      status: { conditions: [{ type: 'Granted', status: 'True', reason: 'QuotaAvailable' }] },
    };
    const queue = placingOn(...nodes(2), trainJob(2), reservation);
    await backfill(queue, trainPods(2, LIMITED), { endsBy });
    await queue.settle();
    t.strictSame([queue.claims(), termsOf(queue, 't0'), termsOf(queue, 't1')], [[], { endsBy }, { endsBy }]);
  },
);
