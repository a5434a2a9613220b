// Faults that the sharing simulation found, each cut down to one case.
import t from 'tap';
import { withValue } from '../../src/api/patch.ts';
import { withoutPausing } from '../../src/api/pausable.ts';
import { QUOTA_CLAIMS } from '../../src/api/quota-claim.ts';
import { typeMetaOf } from '../../src/api/resource.ts';
import { confirmMembers } from '../../src/controllers/queue/group-claims.ts';
import { NO_MEMORY, planAtOnce } from '../../src/queue/planner.ts';
import { QuotaRoom } from '../../src/queue/quota-room.ts';
import { loansOf } from '../../src/queue/victims/loans.ts';
import { accountOf } from '../../src/quota/account.ts';
import { Tally } from '../../src/quota/tally.ts';
import { A100, deviceClasses, GPU_DRIVER, gpuDevice, sliceOf } from '../../src/sandbox/fleet.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { draTemplate, gpus, inGroup, pod, range } from '../builders.ts';
import { apiError } from '../in-memory-leader.ts';
import { claimFor } from '../locality/generated-claims.ts';
import { node, nodes, placingOn, running, ungoverned } from '../queue/placing.ts';
import { disruptionBudget, preemptible, runningOn } from './builders.ts';
import { firm, loans, NOTHING, poolWith } from './in-memory-pool.ts';

t.test(
  'a group that restarts while an evicted pod is still ending has a minRunTime of its own',
  async (t) => {
    const pool = poolWith({ shares: [4, 0, 4], pool: 4 });
    const members = (prefix) =>
      loans('b', 2, { metadata: inGroup('train', 2), terminationGracePeriodSeconds: 30 }, prefix);
    const [old, replacements, owner] = [members('old'), members('new'), firm('a', 'owner', 4)];
    await pool.run(old);
    await pool.age();
    t.strictSame((await pool.submit(owner)).evicted, ['old0', 'old1']);

    for (const gone of [owner, old[0]]) pool.cluster.remove(pool.stored(gone));
    await pool.run(replacements);
    pool.cluster.remove(pool.stored(old[1]));
    // Team a must pause, since its reclaim started nothing.
    t.strictSame(await pool.submit(firm('c', 'next', 4)), NOTHING);
    // The group's claim shrinks after a minute too, so closing it may take a second try.
    const later = [await pool.outcomeAfter(61_000), await pool.outcomeAfter(2000)];
    t.strictSame(
      later.flatMap(({ evicted }) => evicted),
      ['new0', 'new1'],
    );
  },
);

t.test("a closed claim is not deleted by a plan that has yet to see its group's pods change", async (t) => {
  const member = (name, resourceVersion) => ({
    metadata: {
      resourceVersion,
      annotations: { 'berth.dev/workload': JSON.stringify({ group: { kind: 'Job.batch', name } }) },
    },
  });
  const client = { list: async () => [member('train', '20'), member('other', '30')] };
  const confirm = (podsVersion) =>
    confirmMembers({ client }, { key: 'Job.batch/b/train', namespace: 'b', podsVersion });
  await t.rejects(confirm(19n), { code: 409 });
  await t.resolves(confirm(20n));
});

t.test("the hold of a failed release does not make a pod entitled beyond its team's share", async (t) => {
  const [team, own] = [
    accountOf({ kind: 'Team', name: 'a' }, 'gpu'),
    accountOf({ kind: 'Cluster', name: 'all' }, 'gpu'),
  ];
  const pool = { ...own, shared: { shares: [team], pool: own.key } };
  const [key, withHold] = [{ target: 'Pod/a/p', holder: 'Pod/a/p' }, new Tally()];
  withHold.set(key, 2000n);
  const room = { tally: () => withHold, use: () => undefined };
  t.strictSame(
    [undefined, 0].map((withinShareAt) => new QuotaRoom(room, { withinShareAt }).heldBy(pool, key)),
    [2000n, 0n],
  );
});

/** Calls `act` just before the first write with this line. */
function justBefore({ client }, line, act) {
  client.fault = (sent) => {
    if (sent !== line) return;
    client.fault = () => undefined;
    act();
  };
}

for (const [when, loan, line] of [
  [
    'the dry run of its group',
    loans('b', 2, { metadata: inGroup('g', 2) }),
    'create pods/eviction b0 (dry run)',
  ],
  ['its eviction', [preemptible('b', 'b0', { gpus: 2 })], 'create pods/eviction b0'],
])
  t.test(`a loan that had no node, and is bound just before ${when}, gets its minRunTime`, async (t) => {
    const pool = poolWith({ shares: [2, 0], pool: 2 });
    await pool.submit(...loan);
    await pool.age();
    justBefore(pool, line, () => {
      for (const one of loan) pool.cluster.store(runningOn(pool.stored(one), 'n', pool.clock.now()));
    });
    await pool.submit(firm('a', 'owner', 2));
    await pool.after(50_000);
    t.strictSame([loan.every(pool.stored), pool.waiting()], [true, ['owner']]);
    await pool.after(11_000);
    t.strictSame([loan.some(pool.stored), pool.waiting()], [false, []]);
  });

t.test('a claimant whose eviction has failed does not take the victim of a later one', async (t) => {
  const pool = poolWith({ shares: [1, 0, 1], pool: 2 });
  await pool.run(loans('b', 2));
  await pool.age();
  await pool.add(firm('a', 'first'), firm('c', 'second'));
  const plan = (memory?) => planAtOnce(queueSnapshotOf(pool.view, { mayEvict: true }), memory);
  const victimsIn = ({ steps }) =>
    steps.flatMap(({ victims = [] }) => victims.map(({ others }) => others[0].name));
  const before = plan();
  const [failed, evicted] = victimsIn(before);
  const ending = pool.stored({ metadata: { namespace: 'b', name: evicted } });
  const deletionTimestamp = new Date(pool.clock.now() + 30_000).toISOString();
  pool.cluster.store({ ...ending, metadata: { ...ending.metadata, deletionTimestamp } });
  const after = plan(before.memory);
  t.strictSame(
    [victimsIn(after), after.steps.find(({ type }) => type === 'reclaim')?.claimant.name],
    [[failed], before.steps.find(({ type }) => type === 'reclaim').claimant.name],
  );
});

t.test('a leader that wakes from a pause does not evict by its old plan', async (t) => {
  const pool = poolWith({ shares: [1, 1], pool: 2 });
  const { client, clock, cluster, view } = pool;
  const [older, newer] = loans('b', 2);
  for (const one of [older, newer]) await pool.run([one]);
  await pool.age();
  const { get } = client;
  client.get = async (...args) => {
    const answer = await get(...args);
    await new Promise((resolve) => clock.after(20_000, resolve));
    // Another leader has taken team b down to its share meanwhile.
    cluster.remove(pool.stored(older));
    view.kinds.get('Pod').bookmark(0n);
    client.get = get;
    return answer;
  };
  t.strictSame(await pool.submit(firm('a', 'owner')), { evicted: [], released: ['owner'] });
});

t.test('a claim that has outlasted its pods does not put its team above its share', async (t) => {
  const pool = poolWith({ shares: [2, 2], pool: 4 });
  const group = loans('b', 2, { metadata: inGroup('g', 2) }, 'g');
  await pool.run(group);
  await pool.run(loans('b', 2));
  await pool.age();
  pool.client.fault = (line) => line.startsWith('delete resourceclaims') && apiError(500);
  for (const one of group) pool.cluster.remove(pool.stored(one));
  await pool.settle();
  t.strictSame([await pool.submit(firm('a', 'owner', 2)), pool.claims()], [NOTHING, [2]]);
  pool.client.fault = () => undefined;
  t.strictSame(await pool.outcomeAfter(5000), { evicted: [], released: ['owner'] });
});

t.test('a new leader evicts nothing until it has seen the claims that the last one closed', async (t) => {
  const pool = poolWith({ shares: [2, 2], pool: 4 });
  await pool.run(loans('b', 2, { metadata: inGroup('g', 2) }, 'g'));
  await pool.run(loans('b', 2));
  await pool.age();
  const [{ ofGroup: claim }] = pool.view.quotaClaims.ofGroups;
  const closed = {
    ...typeMetaOf(QUOTA_CLAIMS),
    ...claim,
    metadata: { ...claim.metadata, resourceVersion: `${BigInt(claim.metadata.resourceVersion) + 1n}` },
    status: { conditions: [{ type: 'Granted', status: 'False', reason: 'Closed' }] },
  };
  const { list } = pool.client;
  pool.client.list = async (resource, options) =>
    resource === QUOTA_CLAIMS ? [closed] : list(resource, options);
  t.strictSame(await pool.submit(firm('a', 'owner', 2)), NOTHING);
  pool.cluster.store(closed);
  t.strictSame((await pool.outcomeAfter(5000)).evicted, ['g0', 'g1']);
});

t.test(
  'nothing is evicted while pods are priced without their node, unless that node has gone',
  async (t) => {
    const pool = poolWith({ shares: [1, 1], pool: 2 });
    await pool.run(loans('b', 2), 'new');
    await pool.age();
    const { get } = pool.client;
    pool.client.get = async (resource, target) =>
      target.name === 'new' ? { metadata: target } : get(resource, target);
    t.strictSame(await pool.submit(firm('a', 'owner')), NOTHING);
    pool.client.get = get;
    t.equal((await pool.outcomeAfter(5000)).evicted.length, 1);
  },
);

t.test(
  'a group that is still being released is no victim if a disruption budget could not bear all of it',
  async (t) => {
    const labels = { keep: 'true' };
    const pool = poolWith({
      shares: [2, 0],
      pool: 2,
      objects: [disruptionBudget('b', 'keep', labels, { allowed: 1 })],
    });
    const metadata = { ...inGroup('g', 2), labels: { ...inGroup('g', 2).labels, ...labels } };
    const group = loans('b', 2, { metadata }, 'g');
    pool.client.fault = (line) => line === 'patch pods g1' && apiError(500);
    await pool.submit(...group);
    pool.start(pool.stored(group[0]));
    await pool.age();
    t.strictSame((await pool.submit(firm('a', 'owner', 2))).evicted, []);
  },
);

t.test('a group with no nodes yet is a victim under a disruption budget only once it is stuck', async (t) => {
  const labels = { keep: 'true' };
  const objects = [disruptionBudget('b', 'keep', labels, { allowed: 0 })];
  const pool = poolWith({ shares: [2, 0], pool: 2, sharing: { minRunTime: '1s' }, objects });
  const metadata = { ...inGroup('g', 2), labels: { ...inGroup('g', 2).labels, ...labels } };
  await pool.submit(...loans('b', 2, { metadata }, 'g'));
  await pool.after(5000);
  t.strictSame(await pool.submit(firm('a', 'owner', 2)), NOTHING);
  t.strictSame((await pool.outcomeAfter(60_000)).evicted, ['g0', 'g1']);
});

/** The releases of a plan that is made while these are in flight. */
function releasesBeside({ view }, ...sent) {
  const progress = { inFlight: new Map(sent.map((step) => [step.key, step])) };
  return planAtOnce(queueSnapshotOf(view, { progress })).steps.filter(({ type }) => type === 'release');
}

/** A node with four DRA devices and 96 CPUs, and pods that ask for two devices. */
function draQueue() {
  const devices = range(4).map((i) => gpuDevice(`gpu-${i}`, A100));
  const hardware = [...deviceClasses(), node('n', { gpus: 0 }), sliceOf('n', GPU_DRIVER, devices)];
  const queue = placingOn(...hardware, draTemplate('a', 'two', [gpus(2)]));
  const results = range(2).map((i) => ({
    request: 'gpu',
    driver: GPU_DRIVER,
    pool: 'n',
    device: `gpu-${i}`,
  }));
  return {
    ...queue,
    async addPod(name, cpu) {
      await queue.add(pod('a', name, { templates: ['two'], requests: { cpu } }));
      await queue.add(claimFor(queue.get(name), 'two', [gpus(2)]));
    },
    allocate: (name) =>
      queue.cluster.store({
        ...claimFor(queue.get(name), 'two', [gpus(2)]),
        status: { allocation: { devices: { results } } },
      }),
  };
}

t.test("a pod's DRA devices count once, though its allocation is seen before its release", async (t) => {
  const queue = draQueue();
  await queue.addPod('first', '1');
  const [first] = releasesBeside(queue);
  queue.allocate('first');
  await queue.addPod('second', '1');
  t.match(releasesBeside(queue, first), [{ name: 'second', placement: { node: 'n' } }]);
});

t.test('a pod whose DRA devices are allocated keeps its CPU until it is bound', async (t) => {
  const queue = draQueue();
  await queue.addPod('first', '60');
  await queue.settle();
  queue.allocate('first');
  await queue.addPod('second', '60');
  await queue.settle();
  t.strictSame(queue.waiting(), ['second']);
  t.match(queue.whyWaits('second'), /cpu/i);
});

t.test("a bound pod's DRA devices count, though its allocation has yet to be seen", async (t) => {
  const queue = draQueue();
  for (const name of ['first', 'second']) await queue.addPod(name, '1');
  await queue.settle();
  queue.bindAsPlaced('first', 'second');
  queue.allocate('first');
  await queue.addPod('third', '1');
  await queue.settle();
  t.strictSame(queue.waiting(), ['third']);
});

t.test('a group whose DRA claims are charged before its release is no loan that is ending', async (t) => {
  const devices = range(4).map((i) => gpuDevice(`gpu-${i}`, A100));
  const hardware = [...deviceClasses(), node('n', { gpus: 0 }), sliceOf('n', GPU_DRIVER, devices)];
  const pool = poolWith({
    shares: [4, 0],
    pool: 4,
    nodePool: 'Fixed',
    objects: [...hardware, draTemplate('b', 'two', [gpus(2)])],
  });
  const members = loans('b', 2, { gpus: 0, templates: ['two'], metadata: inGroup('train', 2) });
  await pool.add(...members);
  await pool.add(...members.map((one) => claimFor(pool.stored(one), 'two', [gpus(2)])));
  pool.client.fault = (line) => /^patch pods b\d$/.test(line) && apiError(500);
  await pool.settle();
  t.strictSame([pool.claims(), pool.waiting()], [[4], ['b0', 'b1']]);
  const snapshot = queueSnapshotOf(pool.view, { mayEvict: true });
  const found = withoutPausing(loansOf(snapshot, { evictions: new Map(), memory: NO_MEMORY }));
  t.strictSame([...found.keys()], []);
});

t.test('a group that loses its node before any pod is released gives its quota back', async (t) => {
  const queue = placingOn(node('n'));
  await queue.add(...range(2).map((i) => pod('a', `g${i}`, { gpus: 4, metadata: inGroup('g', 2) })));
  await queue.planOnce();
  t.strictSame(queue.claims(), [8]);
  queue.cluster.store(node('n', { spec: { unschedulable: true } }));
  await queue.settle();
  t.strictSame([queue.claims(), queue.waiting()], [[], ['g0', 'g1']]);
});

t.test('so does one whose node has lost the CPU for one of its pods', async (t) => {
  const queue = placingOn(node('n'));
  const options = { gpus: 4, requests: { cpu: '40' }, metadata: inGroup('g', 2) };
  await queue.add(...range(2).map((i) => pod('a', `g${i}`, options)));
  await queue.planOnce();
  queue.cluster.store(ungoverned('hog', 'n', { requests: { cpu: '40' } }));
  await queue.settle();
  t.strictSame([queue.claims(), queue.waiting()], [[], ['g0', 'g1']]);
});

t.test('its claim stays if the pods were released unseen, as by an earlier leader', async (t) => {
  const queue = placingOn(node('n'));
  await queue.add(...range(2).map((i) => pod('a', `g${i}`, { gpus: 4, metadata: inGroup('g', 2) })));
  await queue.planOnce();
  const unseen = { metadata: { ...queue.get('g0').metadata, resourceVersion: '999999' } };
  queue.client.list = async () => [unseen];
  queue.cluster.store(node('n', { spec: { unschedulable: true } }));
  await queue.planOnce();
  t.strictSame(queue.claims(), [8]);
});

t.test('a release that is in flight keeps its node, though that seems full for one plan', async (t) => {
  const queue = placingOn(...nodes(2));
  await queue.add(pod('a', 'first', { gpus: 8 }));
  const [first] = releasesBeside(queue);
  const passing = queue.cluster.store(running('passing', 'n0', 8));
  await queue.add(pod('a', 'second', { gpus: 8 }));
  t.strictSame(releasesBeside(queue, first), []);
  queue.cluster.remove(passing);
  t.strictSame(
    [first, ...releasesBeside(queue, first)].map(({ placement }) => placement.node),
    ['n0', 'n1'],
  );
});

t.test('two claimants whose victims share a node both keep that node', async (t) => {
  const pool = poolWith({ shares: [4, 0, 4], pool: 100, nodePool: 'Fixed', objects: nodes(2, { gpus: 4 }) });
  await pool.run(loans('b', 4, { terminationGracePeriodSeconds: 30 }), 'n0');
  await pool.run([firm('c', 'stays', 3)], 'n1');
  await pool.age();
  const { evicted } = await pool.submit(firm('a', 'first', 2), firm('a', 'second', 2));
  t.strictSame(evicted, ['b0', 'b1', 'b2', 'b3']);
  t.match(pool.waitOf('first'), { kept: { names: ['n0'] } });
});

t.test('a claimant that has stalled does not take the room that is made for a later one', async (t) => {
  const pool = poolWith({ shares: [2, 2, 0], pool: 2, sharing: { minRunTime: '10s' } });
  const slow = { gpus: 2, terminationGracePeriodSeconds: 30 };
  const [lent, own] = [preemptible('c', 'lent', slow), preemptible('b', 'own', slow)];
  await pool.run([lent]);
  await pool.age();
  t.strictSame((await pool.submit(firm('a', 'first', 2))).evicted, ['lent']);
  // Its room goes to a loan within its team's share, which only that team can evict.
  await pool.add(own);
  pool.start(withValue(pool.stored(own), ['spec', 'schedulingGates'], []));
  pool.cluster.remove(lent);
  await pool.settle();
  await pool.after(15_000);
  t.strictSame((await pool.submit(firm('b', 'second', 2))).evicted, ['own']);
  pool.cluster.remove(own);
  t.strictSame([...new Set((await pool.outcomeAfter(0)).released)], ['second']);
});
