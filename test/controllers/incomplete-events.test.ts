import t from 'tap';
import { objectKey } from '../../src/api/resource.ts';
import { IncompleteEvents } from '../../src/controllers/queue/incomplete-events.ts';
import { groupRefOf } from '../../src/queue/groups.ts';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { GPU, range } from '../builders.ts';
import { incompleteGroup } from '../incomplete-groups.ts';
import { members, queueWith, teamWith } from '../queue/in-memory-queue.ts';

const MINUTE = 60_000;
const train = (cause?) => incompleteGroup('a', 'train', cause && { cause });
const failing = (reason, pod = 'train-2') => train({ code: 'PodFailing', pod, reason });
const warning = (cause) =>
  `Warning GroupIncomplete Job train: 2 of the 3 pods that it needs are running: ${cause}`;
const PULL = warning('pod train-2 is in ImagePullBackOff');
const WHOLE = 'Normal GroupWhole Job train: all the pods that it needs are running';

function setUp() {
  const leader = queueWith(...teamWith(8));
  const plan = { incomplete: [], whole: [], wholeGroups: () => plan.whole };
  leader.start(new IncompleteEvents(leader, plan));
  /** Gives the Events of a time in which every plan finds this. */
  async function during(time, { incomplete = [], whole = [] }) {
    Object.assign(plan, { incomplete, whole });
    for (const wake of leader.view.changes.listeners) wake();
    await leader.clock.advance(time);
    return leader.newEvents();
  }
  return {
    ...leader,
    during,
    lacking: (time, group = train()) => during(time, { incomplete: [group] }),
    whole: (time, group = train()) => during(time, { whole: [group] }),
  };
}

t.test('a workload is told that it is incomplete, of each new cause, and that it is whole', async (t) => {
  const { lacking, whole, clock } = setUp();
  t.strictSame(await whole(MINUTE), [], 'nothing for a group that starts well');
  t.strictSame(await lacking(5000), [PULL]);
  t.strictSame(await lacking(5000, { ...train(), running: 1 }), [], 'new figures');
  t.strictSame(await lacking(1000, train({ code: 'PodsMissing', count: 1 })), [], 'a cause that passes');
  t.strictSame(await lacking(5000, train({ code: 'PodUnscheduled', pod: 'p' })), [
    warning('pod p has no node'),
  ]);
  t.strictSame(await whole(5000), [WHOLE]);
  t.strictSame([await whole(120 * MINUTE), clock.timers.size], [[], 0], 'and then it rests');
});

t.test('the Warning is renewed every 30 minutes, and names another pod once that has lasted', async (t) => {
  const { lacking } = setUp();
  t.strictSame(await lacking(65 * MINUTE), [PULL, PULL, PULL]);
  const other = failing('ImagePullBackOff', 'train-1');
  t.strictSame(await lacking(9 * MINUTE, other), []);
  t.strictSame(await lacking(2 * MINUTE, other), [warning('pod train-1 is in ImagePullBackOff')]);
});

t.test('a group that has left the list is said to be whole only once it is', async (t) => {
  const { lacking, whole, during } = setUp();
  await lacking(5000);
  t.strictSame(await during(5 * MINUTE, {}), [], 'taken back, or deleted');
  const { ref } = train();
  t.strictSame(
    await whole(MINUTE, { ...train(), ref: { ...ref, workload: { ...ref.workload, uid: 'new' } } }),
    [],
    'another Job of its name',
  );
  t.strictSame(await whole(5000), [WHOLE]);
});

t.test('an hour of a crash loop brings a few Events, and the last is never that it is whole', async (t) => {
  const { lacking, whole } = setUp();
  const events = [];
  for (const i of range(60))
    events.push(
      ...(await lacking(10_000, failing('Error', `p${i}`))),
      ...(await lacking(30_000, failing('CrashLoopBackOff', `p${i}`))),
      ...(await whole(20_000)),
    );
  t.strictSame(
    events.map((event) => event.split(' ').at(-1)),
    ['Error', 'CrashLoopBackOff', 'running', 'Error', 'CrashLoopBackOff', 'Error', 'CrashLoopBackOff'],
  );
  t.strictSame([await whole(9 * MINUTE), await whole(MINUTE)], [[], [WHOLE]]);
});

t.test('a group with no workload is told on its oldest pod that is left', async (t) => {
  const { add, end, view, lacking, whole } = setUp();
  await add(...members('g', 3));
  end('g0', 'Failed');
  const ref = groupRefOf([...view.usage.queued][0]);
  const group = { ...train(), key: objectKey({ ...ref, namespace: 'a' }), ref };
  t.match(await lacking(5000, group), [/^Warning GroupIncomplete Pod g1: /]);
  t.match(await whole(5000, group), [/^Normal GroupWhole Pod g1: /]);
});

t.test('groups that fail together are all told, at the rate of their namespace', async (t) => {
  const { during } = setUp();
  const incomplete = range(60).map((i) => incompleteGroup('a', `j${i}`));
  const [first, rest] = [await during(500, { incomplete }), await during(MINUTE, { incomplete })];
  t.strictSame([first.length, new Set([...first, ...rest]).size, rest.length], [25, 60, 35]);
});

t.test(
  'with the real planner, a group is whole when its pod runs, and not when its pods are deleted',
  async (t) => {
    for (const [what, expected] of [
      ['runs', ['Normal GroupWhole Pod g0: all the pods that it needs are running']],
      ['is deleted', []],
    ]) {
      const queue = queueWith(...teamWith(2, simulatedNode('n', {}, { [GPU]: 2 })));
      const events = new IncompleteEvents(queue, queue.controller());
      const after = async (delay) => {
        await queue.after(delay);
        await queue.reconcile(events);
        await queue.clock.advance();
        return queue.newEvents().filter((event) => / Group(Incomplete|Whole) /.test(event));
      };
      await queue.add(...members('g', 2));
      await queue.settle();
      for (const name of ['g0', 'g1']) queue.bind(name);
      queue.end('g0', 'Running');
      const containerStatuses = [{ name: 'main', state: { waiting: { reason: 'ImagePullBackOff' } } }];
      queue.cluster.store({ ...queue.get('g1'), status: { phase: 'Pending', containerStatuses } });
      t.strictSame(await after(10_000), [
        'Warning GroupIncomplete Pod g0: 1 of the 2 pods that it needs are running: pod g1 is in ImagePullBackOff',
      ]);
      const listed = queue.controller().incomplete;
      t.match(listed, [{ accounts: [{ consumer: { name: 'a' }, type: 'gpu' }] }]);
      await after(10_000);
      t.equal(queue.controller().incomplete, listed, 'a plan that finds the same wakes no writer');

      if (what === 'runs') queue.end('g1', 'Running');
      else for (const name of ['g0', 'g1']) queue.cluster.remove(queue.get(name));
      t.strictSame([...(await after(1000)), ...(await after(5000))], expected, what);
    }
  },
);
