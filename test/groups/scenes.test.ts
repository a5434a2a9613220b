// Each promise of the simulation of groups, in a scene where it is at stake. All the others are checked throughout.
import t from 'tap';
import { follow } from './following.ts';
import { NODE_SIZE } from './model-nodes.ts';
import { addWorkload } from './model-workload.ts';
import { addSingle } from './random-run.ts';
import { isWhole, releasedOf, runningOf } from './true-state.ts';
import { BORROWER, MINUTE, worldOf } from './world.ts';

/** Team a has a Job of two pods, each of which fills a node. There are two nodes, and no team has a smaller share. */
async function sceneWith(
  options = {},
  { maxIncompleteTime = undefined, nodeCount = 2, shares = [2, 2] } = {},
) {
  const world = worldOf(1, { nodeCount, shares, pool: 100, maxIncompleteTimes: { a: maxIncompleteTime } });
  const minutes = (count) => world.run(count * MINUTE);
  follow(world);
  await world.run(2000);
  const group = addWorkload(world, 'a', { kind: 'Job', size: 2, gpus: NODE_SIZE, ...options });
  await minutes(3);
  return {
    ...world,
    group,
    minutes,
    single: (team) => addSingle(world, team, NODE_SIZE),
    crash: () => world.nodes.crash(runningOf(group)[0], 60 * MINUTE),
    changeLeader: () => world.leadership.crash(world.leadership.term.replica),
    unreached: (...outcomes) => outcomes.filter((outcome) => !world.sim.outcomes.includes(outcome)),
  };
}

const podsReleased = (...workloads) => workloads.map((one) => releasedOf(one).length);

t.test('quota and a node are kept through a back-off of 10 minutes and a change of leader', async (t) => {
  const { group, single, crash, changeLeader, minutes, unreached } = await sceneWith({
    backOff: 10 * MINUTE,
  });
  const rivals = [single('a'), single('b')];
  crash();
  await minutes(4);
  changeLeader();
  await minutes(7);
  t.strictSame(podsReleased(group, ...rivals), [2, 0, 0]);
  t.strictSame(unreached('kept for a replacement, while others wait', 'listed with PodFailed'), []);
});

t.test('they are given up after 15 minutes', async (t) => {
  const { single, crash, minutes, unreached } = await sceneWith({ backOff: 60 * MINUTE });
  const rival = single('a');
  crash();
  await minutes(14.5);
  t.strictSame(podsReleased(rival), [0]);
  await minutes(2);
  t.strictSame([podsReleased(rival), unreached('kept room lapsed')], [[1], []]);
});

t.test('they are given up at once if the Job no longer wants the pod that it has lost', async (t) => {
  const { group, nodes, single, minutes } = await sceneWith({ backOff: 60 * MINUTE });
  const rival = single('a');
  nodes.crash(runningOf(group).find(({ metadata }) => metadata.name.startsWith('w0-1')));
  await minutes(1);
  group.scaleDown();
  await minutes(1);
  t.strictSame(podsReleased(group, rival), [1, 1]);
});

t.test('a member that takes 20 minutes to end keeps them for its replacement', async (t) => {
  const { group, nodes, single, minutes } = await sceneWith({ kind: 'StatefulSet', timeToEnd: 20 * MINUTE });
  const rivals = [single('a'), single('b')];
  nodes.delete(runningOf(group)[1]);
  await minutes(21);
  t.strictSame(podsReleased(group, ...rivals), [2, 0, 0]);
});

t.test('they are kept for a later stage', async (t) => {
  const { group, single, minutes, unreached } = await sceneWith({ kind: 'StatefulSet', badIndex: 0 });
  const rivals = [single('a'), single('b')];
  await minutes(5);
  group.options.badIndex = undefined;
  await minutes(2);
  t.strictSame(podsReleased(group, ...rivals), [2, 0, 0]);
  t.strictSame(unreached('kept for a later stage, while others wait'), []);
});

t.test('when a node dies, the spare one is kept for the replacement', async (t) => {
  const scene = await sceneWith({ backOff: 5 * MINUTE }, { nodeCount: 3 });
  const { group, nodes, single, minutes, unreached } = scene;
  nodes.kill(runningOf(group)[0].spec.nodeName);
  await minutes(6);
  const rival = single('b');
  await minutes(5);
  t.strictSame([isWhole(group), podsReleased(rival)], [true, [0]]);
  t.strictSame(unreached('listed with NodeNotReady', 'listed with PodTerminating'), []);
});

t.test('the replacement of a drained member reclaims a node', async (t) => {
  const { group, nodes, single, minutes, unreached } = await sceneWith({ backOff: MINUTE }, { nodeCount: 3 });
  const borrower = single(BORROWER);
  await minutes(2);
  nodes.drain(runningOf(group)[0].spec.nodeName);
  await minutes(3);
  t.strictSame([isWhole(group), podsReleased(borrower), unreached('borrower evicted')], [true, [0], []]);
});

t.test('a group that was never whole is taken back after 30 minutes, whoever leads', async (t) => {
  const { group, single, changeLeader, minutes, unreached } = await sceneWith({ badIndex: 1 });
  const rival = single('b');
  await minutes(10);
  changeLeader();
  await minutes(20);
  t.strictSame([podsReleased(group, rival), unreached('taken back after 30 minutes')], [[0, 1], []]);
});

for (const [outcome, options, act] of [
  ['spared: nobody waits', { badIndex: 1 }, () => {}],
  ['spared: bare pods', { kind: 'Bare', badIndex: 1 }, ({ single }) => single('b')],
  ['spared: making progress', { slowStart: 60 * MINUTE, hasInit: true }, ({ single }) => single('b')],
  [
    'spared: has been whole',
    { kind: 'StatefulSet' },
    ({ single, crash, changeLeader }) => (single('b'), crash(), changeLeader()),
  ],
])
  t.test(`after 30 minutes an incomplete group is ${outcome}`, async (t) => {
    const scene = await sceneWith(options);
    act(scene);
    await scene.minutes(32);
    t.strictSame([podsReleased(scene.group), scene.unreached(outcome)], [[2], []]);
  });

t.test(
  'under maxIncompleteTime a group is taken back again and again, and waits longer each time',
  async (t) => {
    const { group, crash, minutes, unreached } = await sceneWith({}, { maxIncompleteTime: 2 * MINUTE });
    Object.assign(group.options, { badIndex: 0, backOff: 0 });
    crash();
    await minutes(18);
    const outcomes = ['once', 'never'].map((when) => `taken back after maxIncompleteTime, ${when} whole`);
    t.strictSame(unreached(...outcomes, 'started after several take-backs'), []);
  },
);

t.test("a pod beyond its group's size passes no earlier pod", async (t) => {
  const scene = await sceneWith({ kind: 'Operator' }, { nodeCount: 3, shares: [3, 3] });
  const { group, single, minutes, unreached } = scene;
  const holder = single('a');
  await minutes(1);
  const earlier = single('a');
  await minutes(1);
  group.surplus++;
  for (const leaving of [holder, earlier]) {
    await minutes(1);
    t.strictSame(podsReleased(leaving, group), [1, 2]);
    leaving.stop();
  }
  await minutes(1);
  t.strictSame(unreached('surplus pod released'), []);
});

t.test('a group whose replacement came after its room was given up keeps room for the next', async (t) => {
  const { group, single, crash, minutes } = await sceneWith({ backOff: 16 * MINUTE });
  crash();
  await minutes(17);
  const rival = single('a');
  group.options.backOff = 3 * MINUTE;
  crash();
  await minutes(4);
  t.strictSame(podsReleased(group, rival), [2, 0]);
});

t.test('a group that loses all its pods at once keeps their room', async (t) => {
  const { group, single, crash, minutes, unreached } = await sceneWith({ backOff: 5 * MINUTE });
  const rivals = [single('a'), single('b')];
  crash();
  crash();
  await minutes(6);
  t.strictSame([podsReleased(group, ...rivals), unreached('kept with no pod left')], [[2, 0, 0], []]);
});

t.test("the spare node is kept from the moment that a dead node's member is deleted", async (t) => {
  const { group, nodes, single, minutes } = await sceneWith({ backOff: 5 * MINUTE }, { nodeCount: 3 });
  nodes.kill(runningOf(group)[0].spec.nodeName);
  await minutes(5.01);
  const rival = single('b');
  await minutes(6);
  t.strictSame([isWhole(group), podsReleased(rival)], [true, [0]]);
});

t.test('a group with no pod left keeps a node for a new pod that waits for the others', async (t) => {
  const { group, nodes, single, minutes } = await sceneWith({ backOff: 5 * MINUTE }, { nodeCount: 4 });
  const [first, second] = runningOf(group);
  nodes.drain(first.spec.nodeName);
  await minutes(3);
  nodes.drain(second.spec.nodeName);
  await minutes(3);
  const rival = single('b');
  await minutes(3);
  t.strictSame([isWhole(group), podsReleased(rival)], [true, [0]]);
});

t.test('a group is not taken back for the pod that its Job has just been scaled down by', async (t) => {
  const { group, minutes } = await sceneWith({ slowStart: 60 * MINUTE }, { maxIncompleteTime: 2 * MINUTE });
  group.scaleDown();
  await minutes(1);
  t.ok(isWhole(group));
});

t.test(
  "a Job's last member keeps its room, though the Job was slow to count another's success",
  async (t) => {
    const { group, nodes, crash, minutes, unreached } = await sceneWith({ backOff: 5 * MINUTE });
    const { reconcile } = group;
    group.reconcile = () => {};
    nodes.succeed(runningOf(group)[0]);
    await minutes(0.05);
    group.reconcile = reconcile;
    await minutes(3);
    crash();
    await minutes(6);
    t.strictSame([isWhole(group), unreached('kept with no pod left')], [true, []]);
  },
);

t.test('a surplus pod that has started gives its group no further place', async (t) => {
  const scene = await sceneWith({ kind: 'Operator', backOff: 60 * MINUTE }, { nodeCount: 3, shares: [3, 3] });
  const { group, single, crash, minutes } = scene;
  group.surplus++;
  await minutes(1);
  const earlier = single('a');
  await minutes(1);
  group.surplus++;
  await minutes(1);
  crash();
  await minutes(1);
  t.strictSame(podsReleased(group, earlier), [2, 1]);
});

t.test('a member that takes 20 minutes to end keeps its room under a new leader too', async (t) => {
  const scene = await sceneWith({ kind: 'StatefulSet', timeToEnd: 20 * MINUTE });
  const { group, nodes, single, changeLeader, minutes } = scene;
  const rival = single('a');
  nodes.delete(runningOf(group)[1]);
  await minutes(1);
  changeLeader();
  await minutes(20);
  t.strictSame(podsReleased(group, rival), [2, 0]);
});

t.test('a new leader keeps the room of a group whose pods have all gone', async (t) => {
  const { group, nodes, single, changeLeader, minutes } = await sceneWith({ backOff: 5 * MINUTE });
  const rival = single('a');
  for (const member of runningOf(group)) nodes.delete(member);
  await minutes(1);
  changeLeader();
  await minutes(5);
  t.strictSame(podsReleased(group, rival), [2, 0]);
});
