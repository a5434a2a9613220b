// What the author of a job is told on apply, since only its controller hears of its pods.
import t from 'tap';
import { grant, inGroup, job, plainProfile, pod, reservation } from '../builders.ts';
import { clusterWith } from '../cluster.ts';

const warningsOf = async (object, ...more) =>
  (await clusterWith(plainProfile(), grant('a', { gpu: 4 }), ...more).apply(object)).warnings;

t.test('a mistyped key in a pod template is named on the workload', async (t) => {
  t.strictSame(await warningsOf(job('a', 'w', 2, { gpus: 1, labels: { 'berth.dev/togther': 'true' } })), [
    'the label berth.dev/togther is not one that Berth takes, and will be removed from its pods; did you mean "berth.dev/together"?',
  ]);
});

t.test('a group that could never fit is told so, and one that must only wait is not', async (t) => {
  const waits = 'pods of Job w will wait in the queue until there is room for them all: Team a, gpu:';
  t.strictSame(await warningsOf(job('a', 'w', 5, { gpus: 1 })), [
    `5 of the 5 ${waits} requested 5, used 0, limited 4; that is more than the limit, so ask for less or raise the grant`,
  ]);
  t.strictSame(await warningsOf(job('a', 'w', 4, { gpus: 1 }), pod('a', 'p', { gpus: 1 })), [
    `4 of the 4 ${waits} requested 4, used 1, limited 4`,
  ]);
});

t.test('a workload is warned if it makes fewer pods than its labelled group waits for', async (t) => {
  const sized = (size) => {
    const object = job('a', 'w', 2, { gpus: 1 });
    object.spec.template.metadata = inGroup('g', size);
    return object;
  };
  t.strictSame(await warningsOf(sized(4)), ['group g waits for 4 pods, and Job w runs only 2 at once']);
  t.strictSame(await warningsOf(sized(2)), []);
});

t.test("a reservation is warned if it leaves out its workload's API group", async (t) => {
  const naming = (resourceRef) => {
    const object = reservation('a', 'r', { gpu: 1 });
    return { ...object, spec: { ...object.spec, resourceRef: { name: 'w', ...resourceRef } } };
  };
  t.match((await warningsOf(naming({ kind: 'Job' }))).join(), /did you mean apiGroup: batch\?$/);
  for (const ref of [{ kind: 'Job', apiGroup: 'batch' }, { kind: 'Pod' }, { kind: 'ReplicationController' }])
    t.strictSame(await warningsOf(naming(ref)), [], ref.kind);
});
