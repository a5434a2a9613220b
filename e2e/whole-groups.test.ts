// A group that has started keeps its quota and its nodes, and one that stays incomplete gives them back.
import t from 'tap';
import { SIMULATED } from '../src/sandbox/fleet.ts';
import { deployment, inGroup, job, TOGETHER, workloadPolicy } from '../test/builders.ts';
import { poolOf, reclaimedIn } from './lending.ts';
import { nameOf, podsOf, queueOf, watchHolders } from './queueing.ts';
import { eventually, waitFor, World } from './world.ts';

const world = await World.start(t, { fleet: false });
const { running, released, expectReleased, told, end } = queueOf(world);
const holders = watchHolders(t, world);
t.jobs = 7;

/** Nodes of 8 devices for one test alone. Each pod takes a whole one, unless it says otherwise. Shares are in nodes. */
async function clusterOf(type, nodeCount, shares) {
  const pool = await poolOf(world, type, {
    nodePool: 'Fixed',
    nodes: Array(nodeCount).fill(8),
    shares: shares.map((share) => 8 * share),
    pool: 1000,
  });
  return {
    ...pool,
    single: (ns, name, options?) => pool.firm(ns, name, { count: 8, ...options }),
    jobOf: (ns, name, size, options?) => job(ns, name, size, pool.asking({ count: 8, ...options })),
  };
}

const started = async (ns) =>
  (await running(ns)).filter(
    ({ metadata, status }) => status.phase === 'Running' && !metadata.deletionTimestamp,
  );
const expectRunning = (t, ns, ...names) =>
  eventually(t, async () => (await started(ns)).map(nameOf).sort(), names, `running: ${names.join()}`);
const podNamed = (ns, name) =>
  waitFor(name, async () => (await world.pods(ns)).find((one) => nameOf(one) === name));
const deleteWithPods = (ns, what) => world.kubectl(['delete', what, '-n', ns, '--wait=false']);

t.test('a group of three nodes survives the drain of one, while borrowers fill the rest', async (t) => {
  const { teams, jobOf, borrower, settled } = await clusterOf('drain', 4, [3, 0]);
  const [owner, guest] = teams;
  await world.mustCreate(jobOf(owner, 'train', 3));
  await expectRunning(t, owner, ...podsOf('train', 3));
  await world.mustCreate(...podsOf('loan', 3).map((name) => borrower(guest, name, { count: 4 })));
  await settled(guest, 2);
  const [lost, ...others] = await started(owner);
  const [{ spec: lent }] = await started(guest);

  const { code, stderr } = await world.kubectl(['drain', lost.spec.nodeName]);
  t.equal(code, 0, stderr);
  await expectRunning(t, owner, ...podsOf('train', 3));
  const members = await started(owner);
  t.equal(members.find((one) => nameOf(one) === nameOf(lost))?.spec.nodeName, lent.nodeName);
  t.strictSame(
    members.filter((one) => nameOf(one) !== nameOf(lost)).map(({ metadata }) => metadata.uid),
    others.map(({ metadata }) => metadata.uid),
    'the other members ran on',
  );
  await eventually(t, () => reclaimedIn(world, guest), podsOf('loan', 2), 'the borrowers are told');
  t.strictSame(holders.order(guest).sort(), podsOf('loan', 2), 'and the one that waited got nothing');
});

/** Each ends a member. The Job makes another after a back-off of 10 s. */
const LOSSES = {
  'through the back-off after a crash': (member) => end('Failed', member),
  async 'while a member outlasts its grace period'(member) {
    const { namespace, name } = member.metadata;
    const node = { apiVersion: 'v1', kind: 'Node', metadata: { name: member.spec.nodeName } };
    const setKubelet = (value) => world.patch(node, { metadata: { labels: { [SIMULATED]: value } } });
    await setKubelet(null);
    await world.kubectl(['delete', 'pod', name, '-n', namespace, '--grace-period=1', '--wait=false']);
    const deadline = Date.parse((await world.get(member)).metadata.deletionTimestamp);
    await waitFor('its grace period to be long over', () => Date.now() > deadline + 8000);
    await end('Failed', member);
    await world.remove(member);
    await setKubelet('true');
  },
};

for (const [i, [when, lose]] of Object.entries(LOSSES).entries()) {
  t.test(`a group keeps its quota and its node ${when}`, async (t) => {
    const { teams, jobOf, single, firm } = await clusterOf(`kept${i}`, 2, [2, 1]);
    const [owner, other] = teams;
    await world.mustCreate(jobOf(owner, 'train', 2, { spec: { podReplacementPolicy: 'Failed' } }));
    await expectRunning(t, owner, ...podsOf('train', 2));
    await world.mustCreate(firm(owner, 'for-quota'), single(other, 'for-node'));
    await told(t, owner, 'for-quota', /^waiting for room/);
    await told(t, other, 'for-node', /^waiting for nodes/);

    const [member] = await started(owner);
    await lose(member);
    await expectRunning(t, owner, ...podsOf('train', 2));
    const releasedSince = () => [...holders.order(owner).slice(2), ...holders.order(other)];
    await eventually(t, releasedSince, [nameOf(member)], 'only its replacement was released');

    await deleteWithPods(owner, 'job/train');
    await expectRunning(t, owner, 'for-quota');
    await expectRunning(t, other, 'for-node');
  });
}

t.test('a group whose member cannot pull its image is taken back after maxIncompleteTime', async (t) => {
  const { teams, jobOf, single } = await clusterOf('stuck', 2, [2, 1]);
  const [owner, other] = teams;
  const namespaceSelector = { matchLabels: { team: owner } };
  await world.enforce(workloadPolicy('stuck', { namespaceSelector, maxIncompleteTime: '8s' }));
  await world.mustCreate(single(other, 'first'));
  await expectReleased(t, other, 'first');
  const train = jobOf(owner, 'train', 2);
  train.spec.template.spec.containers[0].image = 'registry.invalid/train';
  await world.mustCreate(train);
  const mended = [{ op: 'replace', path: '/spec/containers/0/image', value: 'train' }];
  await world.patch(await podNamed(owner, 'train-0'), mended);
  await world.remove(single(other, 'first'));
  await expectRunning(t, owner, 'train-0');
  await world.mustCreate(single(other, 'next'));
  await told(t, other, 'next', /^waiting for nodes/);

  await expectRunning(t, other, 'next');
  await eventually(
    t,
    async () => (await world.events(owner, 'GroupTakenBack')).map(({ message }) => message).join('\n'),
    /1 of the 2 pods that it needs are running: pod train-1-\w+ is in ImagePullBackOff/,
    'it is told the pod and the cause',
  );
  await told(t, owner, 'train', /taken back/);
  t.strictSame(await released(owner), []);
});

t.test(
  'of two staged workloads that each need most of the nodes, one runs whole and then the other',
  async (t) => {
    const { teams, asking } = await clusterOf('staged', 4, [6]);
    const [ns] = teams;
    const setOf = (name) => {
      const set = { ...deployment(ns, name, 3, asking({ count: 8 })), kind: 'StatefulSet' };
      Object.assign(set.spec.template.metadata.labels, TOGETHER);
      return set;
    };
    await Promise.all(['a', 'b'].map((name) => world.mustCreate(setOf(name))));
    const [first] = await waitFor('a release', async () => (await released(ns))[0]);
    const second = first === 'a' ? 'b' : 'a';
    await expectRunning(t, ns, ...podsOf(first, 3));
    await told(t, ns, second, /^waiting for nodes with free devices for 3 pods/);
    await deleteWithPods(ns, `statefulset/${first}`);
    await expectRunning(t, ns, ...podsOf(second, 3));
    await eventually(t, () => holders.order(ns), [...podsOf(first, 3), ...podsOf(second, 3)], 'in turn');
  },
);

t.test('an elastic group starts once its minimum fits, and the rest follow one by one', async (t) => {
  const { teams, jobOf, single } = await clusterOf('elastic', 4, [4, 3]);
  const [owner, other] = teams;
  const holding = podsOf('holder', 3).map((name) => single(other, name));
  await world.mustCreate(...holding);
  await expectRunning(t, other, ...podsOf('holder', 3));
  const stretch = jobOf(owner, 'stretch', 4);
  stretch.spec.template.metadata.annotations = { 'berth.dev/group-min-size': '2' };
  await world.mustCreate(stretch);
  await told(t, owner, 'stretch', /^waiting for nodes with free devices for 2 pods/);
  t.strictSame(await released(owner), []);
  for (const [i, holder] of holding.entries()) {
    await world.remove(holder);
    await eventually(t, async () => (await started(owner)).length, 2 + i, `${2 + i} run`);
    await eventually(t, () => holders.peak(owner), 2 + i, 'and no more were released');
  }
});

t.test("a pod beyond its group's size waits its turn like any other", async (t) => {
  const { teams, single } = await clusterOf('surplus', 3, [2]);
  const [ns] = teams;
  const member = (name) => single(ns, name, { metadata: inGroup('g', 1) });
  await world.mustCreate(member('member'), single(ns, 'holder'));
  await expectRunning(t, ns, 'holder', 'member');
  await world.mustCreate(single(ns, 'earlier'));
  await told(t, ns, 'earlier', /^waiting for room/);
  await world.mustCreate(member('surplus'));
  await told(t, ns, 'surplus', /^waiting /);
  await world.remove(single(ns, 'holder'));
  await expectReleased(t, ns, 'earlier', 'member');
  await world.remove(single(ns, 'earlier'));
  await expectReleased(t, ns, 'member', 'surplus');
});
