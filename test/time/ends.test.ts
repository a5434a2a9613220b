// When a pod will have gone, by its own limit and by its Job's.
import t from 'tap';
import { JobDeadlineReader } from '../../src/controllers/job-deadline-reader.ts';
import { jobDeadlineOf } from '../../src/queue/marks/deadline.ts';
import { endOf, holdingTimeOf } from '../../src/queue/time/ends.ts';
import { range } from '../builders.ts';
import { apiError, merged } from '../in-memory-leader.ts';
import { jobsWith } from '../marks/in-memory-jobs.ts';
import { queueWith, single, teamWith } from '../queue/in-memory-queue.ts';
import { placementOf } from '../queue/placing.ts';
import { trainJob, trainPod } from '../queue/training.ts';
import { runningOn } from '../sharing/builders.ts';
import { firm } from '../sharing/in-memory-pool.ts';
import { backfill, START } from './backfilled.ts';

const at = (seconds) => new Date((START + seconds) * 1000).toISOString();
const demandOf = ({ view }, name, namespace = 'a') => view.usage.pod({ namespace, name }).demand;
const endIn = (queue, name) => endOf(demandOf(queue, name), queue.clock.now()) / 1000 - START;

t.test("a pod's end is its limit and its grace, from when its kubelet accepted it", async (t) => {
  const limited = { spec: { activeDeadlineSeconds: 100 } };
  const noted = (endsBy) => ({
    metadata: { annotations: { 'berth.dev/placement': JSON.stringify({ endsBy }) } },
  });
  for (const [what, changes, expected] of [
    ['no limit', [], Infinity],
    ['from its binding, until it is accepted', [limited], 130],
    ['accepted later', [limited, { status: { startTime: at(20) } }], 150],
    ['its own grace', [limited, { spec: { terminationGracePeriodSeconds: 600 } }], 700],
    ['no grace', [limited, { spec: { terminationGracePeriodSeconds: 0 } }], 100],
    ['being deleted', [limited, { metadata: { deletionTimestamp: at(10) } }], 10],
    ['with no node yet', [limited, { spec: { nodeName: null } }], 190],
    ['backfilled', [limited, noted(START + 90)], 90],
    ['a note that cannot be read', [limited, noted('soon')], 130],
  ]) {
    const queue = queueWith(...teamWith(8));
    queue.cluster.store(changes.reduce(merged, runningOn(single('p'), 'n', START * 1000)));
    t.equal(endIn(queue, 'p'), expected, what);
  }
});

const jobWith = (spec, mark?, startTime = at(0)) => {
  const annotations = mark && { 'berth.dev/deadline': JSON.stringify({ startTime: at(0), ...mark }) };
  const object = trainJob(2, { spec });
  return { ...object, metadata: { ...object.metadata, annotations }, status: { startTime } };
};

t.test('the time that a Job has left does not count its waits', async (t) => {
  for (const [what, object, expected] of [
    ['no deadline', jobWith({}), undefined],
    ['running', jobWith({ activeDeadlineSeconds: 100 }), { left: 60, endsAt: START + 100 }],
    ['overdue', jobWith({ activeDeadlineSeconds: 10 }), { left: 0, endsAt: START + 10 }],
    ['suspended', jobWith({ activeDeadlineSeconds: 100, suspend: true }), { left: 100 }],
    ['waiting', jobWith({}, { seconds: 100, waited: 5, since: START + 15 }), { left: 90 }],
    [
      'resumed, and waiting',
      jobWith({}, { seconds: 100, waited: 5, since: START + 15 }, at(30)),
      { left: 100 },
    ],
    [
      'after a wait',
      jobWith({ activeDeadlineSeconds: 125 }, { seconds: 100, waited: 25 }),
      { left: 85, endsAt: START + 125 },
    ],
  ])
    t.strictSame(jobDeadlineOf(object, (START + 40) * 1000), expected, what);
});

const ofJob = (name, spec = {}) =>
  merged(trainPod(name, { gpus: 1, ...spec }), { metadata: { labels: null } });

/** The Job has three pods that run, and the team has one GPU left. */
function reading(t, spec) {
  const pods = range(3).map((i) => runningOn(ofJob(`t${i}`), 'n', START * 1000));
  const queue = queueWith(...teamWith(4, jobWith(spec), ...pods));
  const reads = [];
  queue.client.fault = (line) => void (line.startsWith('get jobs') && reads.push(line));
  void queue.start(new JobDeadlineReader(queue));
  t.teardown(queue.resign);
  const addWaiter = () => queue.add(single('waiter', 4));
  return { ...queue, reads, addWaiter };
}

t.test('a Job with no deadline is read once, and only when a pod waits', async (t) => {
  const queue = reading(t, {});
  await queue.after(60_000);
  t.equal(queue.reads.length, 0);
  await queue.addWaiter();
  await queue.after(60_000);
  for (const name of ['t0', 't1', 't2']) queue.cluster.remove(queue.get(name));
  await queue.clock.advance(5000);
  queue.cluster.store(runningOn(ofJob('t3'), 'n', queue.clock.now()));
  await queue.after(3_600_000);
  t.strictSame([queue.reads, endIn(queue, 't3')], [['get jobs train'], Infinity]);
});

t.test("a Job's deadline ends its pods, and is read again since it can be raised", async (t) => {
  const queue = reading(t, { activeDeadlineSeconds: 100 });
  await queue.addWaiter();
  await queue.after(10_000);
  queue.cluster.store(runningOn(ofJob('t0', { activeDeadlineSeconds: 50 }), 'n', START * 1000));
  t.strictSame([endIn(queue, 't0'), endIn(queue, 't1'), queue.reads.length], [80, 130, 1]);
  queue.cluster.store(jobWith({ activeDeadlineSeconds: 5000 }));
  await queue.after(100_000);
  t.strictSame([endIn(queue, 't1'), queue.reads.length], [5030, 2]);
  queue.resign();
  t.equal(endIn(queue, 't1'), Infinity, 'a replica that no longer leads would not hear of a change');
});

t.test('it gives the pod that waits an estimate, though no pod has a limit of its own', async (t) => {
  const queue = reading(t, { activeDeadlineSeconds: 1000 });
  await queue.addWaiter();
  await queue.after(10_000);
  t.strictSame(queue.controller().waiting[0].start, { at: (START + 1030) * 1000 });
  queue.cluster.store(jobWith({}));
  await queue.after(300_000);
  t.strictSame(
    [queue.controller().waiting[0].start, queue.view.usage.withEnds.size],
    [{ unknown: 'NoTimeLimit' }, 0],
  );
});

t.test('a Job that Berth may not read is not asked for again', async (t) => {
  const queue = reading(t, { activeDeadlineSeconds: 100 });
  queue.client.fault = (line) => line.startsWith('get jobs') && queue.reads.push(line) && apiError(403);
  await queue.addWaiter();
  await queue.after(600_000);
  t.strictSame([queue.reads.length, endIn(queue, 't0'), queue.warnings], [1, Infinity, []]);
});

t.test('a Job that waits has all its deadline ahead of it, and ends later by its wait', async (t) => {
  const world = jobsWith();
  t.teardown(world.kill);
  const holder = firm('a', 'holder', 2);
  await world.add(holder);
  await world.pass(1);
  world.addJob('j', 1, { namespace: 'a', labels: {}, spec: { activeDeadlineSeconds: 100 } });
  await world.pass(50);
  const { name } = world.podsOf('j')[0].metadata;
  t.equal(holdingTimeOf(demandOf(world, name)), (60 + 100 + 30) * 1000);
  world.cluster.remove(world.stored(holder));
  await world.pass(5);
  const { spec, status } = world.job('j');
  t.ok(spec.activeDeadlineSeconds >= 150);
  t.equal(endIn(world, name), Date.parse(status.startTime) / 1000 - START + spec.activeDeadlineSeconds + 30);
});

t.test(
  "a pod that is backfilled on its Job's deadline gets the time that is left as its own limit",
  async (t) => {
    const queue = reading(t, { activeDeadlineSeconds: 1000 });
    await queue.addWaiter();
    await queue.after(100_000);
    queue.cluster.remove(queue.get('waiter'));
    await backfill(queue, [ofJob('p')], { endsBy: START + 2000 });
    t.strictSame(
      [queue.get('p').spec.activeDeadlineSeconds, placementOf(queue.get('p')).endsBy],
      [900, START + 2000],
    );
  },
);
