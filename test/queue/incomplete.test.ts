// Which started groups are incomplete, why, and when they are taken back.
import t from 'tap';
import { QUOTA_CLAIMS } from '../../src/api/quota-claim.ts';
import { describeIncomplete } from '../../src/queue/incomplete-group.ts';
import { podStartOf } from '../../src/quota/pod-start.ts';
import { inGroup, workloadPolicy } from '../builders.ts';
import { single } from './in-memory-queue.ts';
import { node, nodes, placingOn } from './placing.ts';
import { MINUTE, nodeOf, run, start, trainJob, trainPod, trainPods, waitingWith } from './training.ts';

const STATE = 'berth.dev/group-state';
/** Berth evicts the pods of a Job that it may not suspend, which is the simpler to see. */
const JOB = trainJob(2, { spec: { managedBy: 'example.com/other' } });

const told = (queue) => queue.controller().incomplete.map((one) => describeIncomplete(one));
const evictedBy = (writes) =>
  writes.filter((line) => /^create pods\/eviction \S+$/.test(line)).map((line) => line.split(' ')[2]);

/** A Job on both nodes, whose second pod has this status. */
async function started(status, objects = [], pods = trainPods(2)) {
  const queue = placingOn(...nodes(2), JOB, ...objects);
  await queue.add(...pods);
  await queue.settle();
  start(queue, ['t0']);
  start(queue, ['t1'], status);
  await queue.settle();
  return queue;
}

const NO_IMAGE = waitingWith('ImagePullBackOff');

t.test("a pod's status says whether it runs, is starting or is failing", async (t) => {
  const init = (one) => ({ ...waitingWith('PodInitializing'), initContainerStatuses: [one] });
  const cases = [
    [{ phase: 'Running' }, 'running'],
    [{ ...waitingWith('CrashLoopBackOff'), phase: 'Running' }, 'failing', 'CrashLoopBackOff'],
    [waitingWith('ContainerCreating'), 'starting', 'ContainerCreating'],
    [init({ state: { running: {} } }), 'starting', 'PodInitializing'],
    [init({ state: { running: {} }, restartCount: 3 }), 'failing', 'Init:Error'],
    [init({ state: { waiting: { reason: 'ErrImagePull' } } }), 'failing', 'ErrImagePull'],
    [waitingWith('\u001b[2J'), 'failing', 'Error'],
    [{ phase: 'Pending' }, 'failing'],
    [
      {
        phase: 'Failed',
        containerStatuses: [{ state: { terminated: { exitCode: 137, reason: 'OOMKilled' } } }],
      },
      'failing',
      'OOMKilled',
    ],
  ];
  for (const [status, state, reason] of cases) {
    const found = podStartOf({ status });
    t.strictSame([found.state, found.reason], [state, reason]);
  }
});

t.test('an incomplete group is told of, with the pod and the cause', async (t) => {
  const down = (queue) => {
    const one = node(nodeOf(queue, 't1'));
    queue.cluster.store({
      ...one,
      status: { ...one.status, conditions: [{ type: 'Ready', status: 'Unknown' }] },
    });
  };
  const cases = [
    [(queue) => start(queue, ['t1'], NO_IMAGE), 'pod t1 is in ImagePullBackOff'],
    [(queue) => queue.end('t1', 'Failed'), 'pod t1 has failed, and has not been replaced'],
    [(queue) => queue.cluster.remove(queue.get('t1')), '1 pod does not exist'],
    [down, 'pod t1 is on node n1, which is not ready'],
  ];
  for (const [harm, cause] of cases) {
    const queue = await started();
    harm(queue);
    await queue.settle();
    await queue.after(5000);
    t.strictSame(told(queue), [`1 of the 2 pods that it needs are running: ${cause}`]);
  }
});

t.test('a group that is only starting is told of after a minute, and no longer once it runs', async (t) => {
  const queue = await started(waitingWith('ContainerCreating'));
  await queue.after(MINUTE - 1);
  t.strictSame(told(queue), []);
  await queue.after(1001);
  t.match(told(queue), [/pod t1 is still starting \(ContainerCreating\)$/]);
  start(queue, ['t1']);
  await queue.settle();
  t.strictSame(told(queue), []);
});

t.test(
  'a member that has succeeded counts, even once it is deleted and the leader has changed',
  async (t) => {
    const queue = placingOn(...nodes(2));
    await run(
      queue,
      ['g0', 'g1'].map((name) => single(name, 8, { metadata: inGroup('g', 2) })),
    );
    queue.end('g1', 'Succeeded');
    await queue.settle();
    queue.cluster.remove(queue.get('g1'));
    queue.changeLeader();
    await queue.settle();
    await queue.after(2 * MINUTE);
    t.strictSame(told(queue), []);
  },
);

t.test(
  'a group that has never been whole is taken back after 30 minutes, under a new leader too',
  async (t) => {
    const queue = await started(NO_IMAGE);
    await queue.submit(single('rival', 8));
    await queue.after(20 * MINUTE);
    queue.changeLeader();
    await queue.settle();
    t.strictSame(evictedBy(await queue.after(10 * MINUTE - 1)), []);
    t.strictSame(evictedBy(await queue.after(1001)), ['t0', 't1']);
  },
);

t.test('it is left alone while', async (t) => {
  const bare = ['t0', 't1'].map((name) => single(name, 8, { metadata: inGroup('g', 2) }));
  const withRival = async (queue, rival = single('rival', 8)) => (await queue.submit(rival), queue);
  const cases = {
    'nobody waits': () => started(NO_IMAGE),
    'the pod that waits could not use its nodes': async () => {
      const queue = await started(NO_IMAGE);
      queue.cluster.store(node('other', { labels: { pool: 'other' } }));
      await run(queue, [single('holder', 8)]);
      return withRival(queue, single('rival', 8, { nodeSelector: { pool: 'other' } }));
    },
    'it is pulling an image': async () => withRival(await started(waitingWith('ContainerCreating'))),
    'nothing would make its pods again': async () =>
      withRival(await started(NO_IMAGE, [workloadPolicy('limit', { maxIncompleteTime: '5m' })], bare)),
    'it has been whole': async () => {
      const queue = await started();
      await queue.after(MINUTE);
      start(queue, ['t1'], NO_IMAGE);
      queue.changeLeader();
      return withRival(queue);
    },
    'an earlier release started it': async () => {
      const queue = await started(NO_IMAGE);
      const claim = queue.stored(QUOTA_CLAIMS, [...queue.view.quotaClaims.ofGroups][0].name, 'a');
      const { instance, podsVersion } = JSON.parse(claim.metadata.annotations[STATE]);
      const annotations = { [STATE]: JSON.stringify({ instance, podsVersion }) };
      queue.cluster.store({ ...claim, metadata: { ...claim.metadata, annotations } });
      queue.changeLeader();
      return withRival(queue);
    },
  };
  for (const [what, setUp] of Object.entries(cases)) {
    const queue = await setUp();
    t.strictSame([evictedBy(await queue.after(60 * MINUTE)), told(queue).length], [[], 1], what);
  }
});

t.test('a pod that waits in an init container does not shield one that cannot start', async (t) => {
  const queue = await started(NO_IMAGE);
  start(queue, ['t0'], {
    ...waitingWith('PodInitializing'),
    initContainerStatuses: [{ name: 'wait', state: { running: {} } }],
  });
  await queue.submit(single('rival', 8));
  t.strictSame(evictedBy(await queue.after(31 * MINUTE)), ['t0', 't1']);
});

t.test(
  'maxIncompleteTime takes back a group that has been whole, and it waits longer each time',
  async (t) => {
    const queue = await started(undefined, [workloadPolicy('limit', { maxIncompleteTime: '5m' })]);
    await queue.after(60 * MINUTE);
    let names = ['t0', 't1'];
    for (const pause of [MINUTE, 2 * MINUTE, 4 * MINUTE]) {
      start(queue, [names[1]], NO_IMAGE);
      await queue.settle();
      t.strictSame(evictedBy(await queue.after(5 * MINUTE - 1)), []);
      t.strictSame(evictedBy(await queue.after(1001)), names);
      for (const name of names) if (queue.get(name)) queue.cluster.remove(queue.get(name));
      names = names.map((name) => `${name}x`);
      await queue.add(...names.map((name) => trainPod(name)));
      await queue.after(pause - 1);
      t.match(queue.controller().waiting, [{ reason: { code: 'TakenBack' } }]);
      await queue.after(1);
      t.strictSame(queue.waiting(), []);
      start(queue, [names[0]]);
    }
  },
);
