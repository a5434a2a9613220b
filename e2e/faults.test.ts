// Faults on two replicas and two API servers, under creates and deletes. A watch of the pods measures the peak.
import t from 'tap';
import { BUCKETS } from '../src/api/allowance-bucket.ts';
import { DEFAULT_INSTALLATION } from '../src/api/names.ts';
import { QUOTA_CLAIMS } from '../src/api/quota-claim.ts';
import { LEASES, PODS } from '../src/api/resource.ts';
import { sleep, systemClock as clock } from '../src/kube/clock.ts';
import { eventHandlerStore, listAndWatch } from '../src/kube/reflector.ts';
import { HOLD_TIME } from '../src/ledger/settling.ts';
import { plainProfile, pod, range } from '../test/builders.ts';
import { FaultProxy } from './proxy.ts';
import { eventually, waitFor, World } from './world.ts';

const LIMIT = 12;
const proxies = [new FaultProxy(), new FaultProxy()];
const world = await World.start(t, {
  replicas: 2,
  apiServers: 2,
  fleet: false,
  via: (sandbox, url, i) => proxies[i].listen(t, sandbox, url),
});
const { replicas, plane } = world.sandbox;
await world.enforce(plainProfile());
const ns = await world.team('churn', { gpu: LIMIT });
const ample = await world.team('ample', { gpu: 10_000 });

const watching = new AbortController();
const live = new Set();
let [peak, lists] = [0, 0];
const sink = eventHandlerStore(
  ({ metadata }) => {
    if (metadata.namespace !== ns) return;
    // A deletion with no grace is two events, and the first already puts the pod past its deadline.
    if (metadata.deletionGracePeriodSeconds === 0) live.delete(metadata.name);
    else peak = Math.max(peak, live.add(metadata.name).size);
  },
  ({ metadata }) => live.delete(metadata.name),
);
const countingLists = { ...sink, beginList: () => (lists++, sink.beginList()) };
const watch = listAndWatch(world.admin, PODS, countingLists, { clock, signal: watching.signal });
t.teardown(() => (watching.abort(), watch));

const answers = { 200: 0, 403: 0 };
let churning = new AbortController();
let names = 0;

/** Creators outnumber the deleter, so the bucket stays full. Names recur, as a StatefulSet's do. */
function churn() {
  const { signal } = (churning = new AbortController());
  const loop = async (act) => {
    for (; !signal.aborted; await sleep(clock, 100 + Math.random() * 200, signal))
      await act().catch(() => {});
  };
  const create = (i) => async () => {
    const { code } = await world.onServer(i).createOnce(pod(ns, `p${names++ % (2 * LIMIT)}`, { gpus: 1 }));
    answers[code] = (answers[code] ?? 0) + 1;
  };
  return Promise.all([
    ...range(6).map((i) => loop(create(i))),
    loop(() => world.remove(pod(ns, [...live][0] ?? 'none'))),
  ]);
}
let load = churn();
t.teardown(() => (churning.abort(), load));

/** Waits until more pods have been admitted, then checks the peak. */
async function carriesOn(t) {
  const before = answers[200];
  await waitFor('more admissions', () => answers[200] >= before + 10, { timeout: 90_000 });
  t.ok(peak <= LIMIT, `the peak was ${peak}`);
}

/** For a fault that leaves one replica answering 429: every kept-alive connection may lead to that one. */
async function endures(t) {
  const answered = () => Object.values(answers).reduce((sum, count) => sum + count);
  const before = answered();
  await waitFor('more answers', () => answered() >= before + 40, { timeout: 90_000 });
  t.ok(peak <= LIMIT, `the peak was ${peak}`);
}

const leads = async ({ metricsUrl }) => /^berth_leader 1/m.test(await (await fetch(metricsUrl)).text());
const replicaThat = (leading) =>
  waitFor('a settled leader', async () => {
    const roles = await Promise.all(replicas.map(leads));
    return replicas.every(({ ready }) => ready) && roles.includes(true) && replicas[roles.indexOf(leading)];
  });

async function exactAtRest(t) {
  churning.abort();
  await load;
  const state = async () => {
    const pods = (await world.pods(ns)).map(({ metadata }) => metadata.uid).sort();
    const claims = (await world.claims(ns))
      .filter(({ status }) => status)
      .map(({ spec }) => spec.resourceRef.uid)
      .sort();
    const { allocated, holds } = (await world.bucket(ns)).status;
    return { unaccounted: allocated - pods.length, claimsMatch: pods.join() === claims.join(), holds };
  };
  await eventually(
    t,
    state,
    { unaccounted: 0, claimsMatch: true, holds: [] },
    'usage and quota claims equal the live pods',
    90_000,
  );
}

await t.test('with no fault, the bucket fills to its limit', async (t) => {
  await waitFor('refusals', () => answers[403] > 10);
  await carriesOn(t);
  t.equal(peak, LIMIT);
  t.match((await world.bucket(ns)).metadata.resourceVersion, /^\d{19}$/, 'resourceVersions are as on GKE');
});

const inAmple = (gpus) => pod(ample, `a${names++}`, { gpus, schedulerName: 'none' });
const restOfAmple = async () => inAmple(10_000 - (await world.pods(ample)).length);
const blocks = async () => (await world.bucket(ample)).status.blocks;
const blockOwners = async () => (await blocks()).map(({ replica }) => replica);

/** Pods sent at once need several connections, so both replicas get some. */
const untilBothHaveBlocks = () =>
  waitFor('a block for each replica', async () => {
    await Promise.all(range(8).map((i) => world.onServer(i).mustCreate(inAmple(1))));
    const owners = await blockOwners();
    return owners.length === 2 && owners;
  });

await t.test('a replica that is told to stop returns its blocks first', async (t) => {
  const replica = await replicaThat(false);
  // A replica has one identity in the Lease and in its blocks.
  const leader = (await world.admin.get(LEASES, DEFAULT_INSTALLATION)).spec.holderIdentity;
  const others = (owners) => owners.filter((owner) => owner !== leader);
  t.equal(others(await untilBothHaveBlocks()).length, 1, 'it has a block');
  const exited = replica.process.stop('SIGTERM');
  // Draining can take longer than a block takes to go idle, and an idle block goes back in any case.
  await eventually(t, async () => others(await blockOwners()), [], 'it is returned before it is idle', 3000);
  await exited;
  t.strictSame(others(await blockOwners()), [], 'and no other is taken');
  await carriesOn(t);
});

await t.test(
  "the limit holds when a replica is killed, and that replica's block stays set aside",
  async (t) => {
    const replica = await replicaThat(false);
    await untilBothHaveBlocks();
    await replica.process.stop();
    const rest = await restOfAmple();
    const answer = async () => (await world.createOnce(rest)).message;
    await eventually(t, answer, /^waiting for another replica to return the room/, 'its block stays');
    await carriesOn(t);
  },
);

await t.test('the limit holds, and pods are admitted, when the leader is killed', async (t) => {
  await (await replicaThat(true)).process.stop();
  await carriesOn(t);
});

await t.test('the limit holds, and pods are admitted, while an API server restarts', async (t) => {
  const server = plane.apiServers[1];
  await server.process.stop();
  await carriesOn(t);
  await server.process.start().until('be ready', () => server.admin.getPath('/readyz'));
  await carriesOn(t);
});

await t.test(
  'the limit holds through a stalled watch, and a leader frozen past the hold time is replaced',
  async (t) => {
    const leader = await replicaThat(true);
    const proxy = proxies[1 - replicas.indexOf(leader)];
    const watches = () => proxy.requests.filter((line) => /\/pods\?.*watch=true/.test(line)).length;
    const before = watches();
    proxy.stalled = /\/pods\?/;
    await endures(t);
    proxy.stalled = undefined;

    process.kill(leader.process.pid, 'SIGSTOP');
    const thaw = Date.now() + HOLD_TIME + 3000;
    await waitFor('the stalled watch to be replaced', () => watches() > before);
    await waitFor('the hold time to pass', () => Date.now() > thaw);
    process.kill(leader.process.pid, 'SIGCONT');
    await carriesOn(t);
    t.not(await replicaThat(true), leader, 'the other replica has taken over');
  },
);

await t.test('after the faults, usage and quota claims are exact', async (t) => {
  await exactAtRest(t);
  t.equal(lists, 1, 'the judge missed no event');
});

await t.test("the killed replica's block expires, and its room can be had", async (t) => {
  await eventually(t, blocks, [], 'no block is left', 120_000);
  t.equal((await world.create(await restOfAmple())).code, 200);
});

await t.test('a bucket and quota claims that are deleted by hand come back exact', async (t) => {
  load = churn();
  await carriesOn(t);
  for (const { metadata } of (await world.claims(ns)).slice(-5))
    await world.admin.delete(QUOTA_CLAIMS, metadata);
  // Holds go with their bucket, so strictness is promised again only from the next bucket on.
  churning.abort();
  await load;
  await world.admin.delete(BUCKETS, (await world.bucket(ns)).metadata);
  load = churn();
  await carriesOn(t);
  await exactAtRest(t);
  t.comment(JSON.stringify(answers));
});
