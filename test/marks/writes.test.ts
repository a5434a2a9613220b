import t from 'tap';
import { deadlineMarkOf } from '../../src/api/workload-marks.ts';
import { isSafeToResume, nextWrite, suspendingPatch } from '../../src/queue/marks/suspension.ts';
import { clusterWith } from '../cluster.ts';
import { merged } from '../in-memory-leader.ts';
import { aJob, aPod, aTfJob, at, kindOf, managing, patched, timeAt, withCondition } from './builders.ts';

const applied = (suspend) => ({
  metadata: {
    annotations: {
      'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify({ spec: { suspend } }),
    },
  },
});
const marksOf = ({ metadata }) =>
  Object.keys({ ...metadata.labels, ...metadata.annotations }).filter((key) => key.startsWith('berth.dev/'));

/** As Berth leaves it at `START`, and then with these merge patches. */
function suspended(object, ...changes) {
  const operations = suspendingPatch(kindOf(object), object, { now: at(0), isReclaim: true });
  return [{ metadata: { generation: 2 } }, ...changes].reduce(merged, patched(object, operations));
}

/** Makes every write that the workload needs. */
function settled(object, facts, writes = []) {
  const write = nextWrite(kindOf(object), object, facts);
  if (writes.length > 3) throw new Error('it never rests');
  return write ? settled(patched(object, write.operations), facts, [...writes, write]) : { object, writes };
}

t.test('whose suspension it is', async (t) => {
  const ours = managing('suspend', 'berth');
  const garbled = { metadata: { annotations: { 'berth.dev/suspension': '{' } } };
  for (const [what, object, ends, isSuspended] of [
    ["Berth's", suspended(aJob(), ours), 'resumed', false],
    ['other fields were edited', suspended(aJob(), ours, { metadata: { generation: 9 } }), 'resumed', false],
    ['resumed, and suspended again', suspended(aJob(), managing('suspend', 'kubectl-patch')), 'left', true],
    ['applied on the server too', suspended(aJob(), managing('suspend', 'berth', 'kubectl')), 'left', true],
    ['applied on the client too', suspended(aJob(applied(false)), ours, applied(true)), 'left', true],
    ['applied so long ago, and resumed', suspended(aJob(applied(true)), ours), 'resumed', false],
    [
      'given to Kueue',
      suspended(aJob(), ours, { metadata: { labels: { 'kueue.x-k8s.io/queue-name': 'q' } } }),
      'left',
      true,
    ],
    ['no managers, and one edit', suspended(aJob(), { metadata: { generation: 3 } }), 'resumed', false],
    ['no managers, and two edits', suspended(aJob(), { metadata: { generation: 4 } }), 'left', true],
    ['resumed by its user', suspended(aJob(), { spec: { suspend: false } }), undefined, false],
    ['a copy', suspended(aJob(), ours, { metadata: { uid: 'copy' } }), undefined, true],
    ['a mark that is no JSON', suspended(aJob(), ours, garbled), undefined, true],
  ]) {
    const { object: after, writes } = settled(object, { now: at(1), mayResume: true });
    t.strictSame([writes[0].ends, after.spec.suspend, marksOf(after)], [ends, isSuspended, []], what);
  }
  t.equal(
    nextWrite(kindOf(aJob()), suspended(aJob(), ours), { now: at(1) }),
    undefined,
    'not before it is safe',
  );
});

t.test("the label goes in the write that gives up Berth's fields, and no sooner", async (t) => {
  const object = suspended(aJob(), managing('suspend', 'berth'));
  const { object: after, writes } = settled(object, { now: at(1), mayResume: true });
  t.strictSame(marksOf(patched(object, writes[0].operations)), ['berth.dev/marked']);
  t.strictSame([writes.length, after.metadata.managedFields], [2, [{ manager: 'berth', fieldsV1: {} }]]);
});

t.test('when it is safe to resume', async (t) => {
  const [job, tfJob] = [suspended(aJob(), withCondition('Suspended')), suspended(aTfJob())];
  const [live, ending] = [aPod('p'), aPod('p', { metadata: { deletionTimestamp: timeAt(600) } })];
  for (const [what, object, pods, seconds, expected] of [
    ['a pod is live', job, [live], 299, false],
    ['for five minutes', job, [live], 300, true],
    ['the mark is from the far future', job, [live], -1000, true],
    ["a Job's pod is ending", job, [ending], 1, true],
    ['its controller has not seen it', suspended(aJob()), [], 1, false],
    ['it has completed', suspended(aJob(), withCondition('Complete')), [], 1, true],
    ["a TFJob's pod is ending", tfJob, [ending], 630, false],
    ['well past its grace', tfJob, [ending], 631, true],
    ['it has gone', tfJob, [], 1, true],
  ])
    t.equal(isSafeToResume(kindOf(object), object, pods, at(seconds)), expected, what);
});

const lasting = (activeDeadlineSeconds) => ({ spec: { activeDeadlineSeconds } });
const restarted = (seconds) => ({ status: { startTime: timeAt(seconds) } });
const waits = (since, now) => ({ waitingSince: at(since), now: at(now) });
const runs = (now) => ({ now: at(now) });
/** A step is a merge patch by someone else, or the facts that Berth then acts on. */
const after = (...steps) =>
  steps.reduce((job, step) => (step.now ? settled(job, step).object : merged(job, step)), aJob(lasting(10)));
const HELD = [waits(0, 2)];
const RELEASED = [...HELD, runs(15)];
const forged = (mark) => ({
  metadata: { annotations: { 'berth.dev/deadline': JSON.stringify({ startTime: timeAt(0), ...mark }) } },
});

t.test('a deadline of 10 s', async (t) => {
  for (const [what, steps, deadline, isMarked] of [
    ['a short wait', [waits(0, 1.9), runs(2)], 10, false],
    ['a longer one', HELD, undefined, true],
    ['its end', RELEASED, 25, true],
    ['a second wait', [...RELEASED, waits(20, 22), runs(50)], 55, true],
    ['a new leader, who thinks that the wait began later', [...HELD, waits(9, 12), runs(15)], 25, true],
    ['the Job ends', [...RELEASED, withCondition('Complete'), runs(20)], 10, false],
    ['uninstall, while it waits', [...HELD, { ...waits(0, 15), isFinal: true }], 25, false],
    ['suspended while it waits', [...HELD, { spec: { suspend: true } }, runs(15)], undefined, true],
    [
      'resumed, with the old startTime still',
      [...HELD, withCondition('Suspended'), runs(15)],
      undefined,
      true,
    ],
    ['resumed, and waiting again', [...HELD, restarted(100), waits(100, 102), runs(107)], 17, true],
    ['suspended and resumed after its release', [...RELEASED, restarted(100), runs(100)], 10, false],
    ['edited while it waits, past the webhook', [...HELD, lasting(60), waits(0, 5), runs(15)], 75, true],
    ['edited afterwards, past the webhook', [...RELEASED, lasting(60), runs(20)], 75, true],
    ['removed afterwards', [...RELEASED, lasting(null), runs(20)], undefined, false],
    ['the Job has none', [lasting(null), ...HELD], undefined, false],
    [
      'a mark claims a wait from before its start',
      [lasting(null), forged({ seconds: 10, waited: 1e6, since: 0 }), runs(5)],
      15,
      true,
    ],
    ['a mark makes no sense', [forged({ seconds: -1 }), runs(5)], 10, false],
  ]) {
    const job = after(...steps);
    t.strictSame([job.spec.activeDeadlineSeconds, marksOf(job).length], [deadline, isMarked ? 2 : 0], what);
  }
  const job = suspended(after(...RELEASED));
  t.match(
    [job.spec.activeDeadlineSeconds, deadlineMarkOf(job.metadata)],
    [undefined, { seconds: 10 }],
    'Berth suspends it',
  );
});

t.test("the webhook keeps the wait out of a user's write", async (t) => {
  const replaced = { metadata: { labels: null, annotations: null } };
  for (const [what, steps, change, deadline, own] of [
    ['a second apply while it waits', HELD, lasting(10), undefined, 10],
    ['a second apply afterwards', RELEASED, lasting(10), 25, 10],
    ['a new deadline while it waits', HELD, lasting(60), undefined, 60],
    ['a new deadline afterwards', RELEASED, lasting(60), 75, 60],
    ['kubectl replace', RELEASED, { ...lasting(10), ...replaced }, 25, 10],
    ['another field', RELEASED, { spec: { parallelism: 2 } }, 25, 10],
    ['a deadline that the API server will refuse', HELD, lasting(-1), -1, 10],
    ['a Job that never waited', [], lasting(60), 60, undefined],
  ]) {
    const old = after(...steps);
    const { object } = await clusterWith(old).apply(merged(old, change));
    t.strictSame(
      [object.spec.activeDeadlineSeconds, deadlineMarkOf(object.metadata)?.seconds],
      [deadline, own],
      what,
    );
    t.strictSame((await clusterWith(old).apply(object)).patch, [], 'and a second call changes nothing');
  }
});
