// A group gets quota for all its pods, or for none.
import t from 'tap';
import { DRA_CLAIMS } from '../src/api/resource.ts';
import { grantRules } from '../src/sandbox/installation.ts';
import {
  amounts,
  berth,
  deployment,
  draTemplate,
  GPU,
  gpuProfile,
  gpus,
  inGroup,
  job,
  localityPolicy,
  nicProfile,
  nics,
  pod,
  TOGETHER,
} from '../test/builders.ts';
import { addLargeNode, exampleProfile, nameOf, podsOf, queueOf, watchHolders } from './queueing.ts';
import { eventually, tally, waitFor, World } from './world.ts';

const world = await World.start(t);
await addLargeNode(world, { 'example.com/tpu': 1000 });
await world.enforce(
  gpuProfile({ whenExhausted: 'Queue' }),
  exampleProfile('tpu', { whenExhausted: 'Deny' }),
  nicProfile(),
  localityPolicy({ namespaceSelector: { matchLabels: { team: 'paired' } } }),
);
const { running, released, expectReleased, expectUsed, told, end } = queueOf(world);
const holders = watchHolders(t, world);

const member = (ns, name, size, more = {}) =>
  pod(ns, name, { gpus: 1, metadata: inGroup('g', size), ...more });
const groupClaims = async (ns) =>
  (await world.claims(ns)).filter(({ metadata }) => metadata.labels?.['berth.dev/group-claim']);
const deleteWithPods = (ns, what) => world.kubectl(['delete', what, '-n', ns, '--wait=false']);
t.jobs = 4;

for (const [mode, type, resource] of [
  ['Queue', 'gpu', GPU],
  ['Deny', 'tpu', 'example.com/tpu'],
]) {
  t.test(`under ${mode}, two Jobs that each need the whole limit take turns`, async (t) => {
    const ns = await world.team(`turns-${type}`, { [type]: 64 });
    await Promise.all(
      ['a', 'b'].map((name) => world.mustCreate(job(ns, name, 8, { requests: { [resource]: 8 } }))),
    );
    const [first] = await waitFor('a release', async () => (await released(ns))[0]);
    const second = first === 'a' ? 'b' : 'a';
    await expectReleased(t, ns, ...podsOf(first, 8));
    await told(t, ns, second, /^waiting for room: .*: requested 64, used 64, limited 64\b/);
    await end('Succeeded', ...(await running(ns)));
    await expectReleased(t, ns, ...podsOf(second, 8));
    await end('Succeeded', ...(await running(ns)));
    await expectUsed(t, ns, 0, type);
    await eventually(t, () => groupClaims(ns), [], 'their claims go');
    t.equal(holders.peak(ns), 8);
    t.equal(
      holders
        .order(ns)
        .map(([name]) => name)
        .join(''),
      first.repeat(8) + second.repeat(8),
    );
    t.ok(
      holders.states(ns).every((pods) => new Set(pods.map((one) => nameOf(one)[0])).size <= 1),
      'they never overlap',
    );
  });
}

t.test("a failed member's room goes to its replacement, and all is freed with the Job", async (t) => {
  const ns = await world.team('replaced', { gpu: 3 });
  await world.mustCreate(job(ns, 'j', 3, { gpus: 1 }));
  await expectReleased(t, ns, ...podsOf('j', 3));
  await world.mustCreate(pod(ns, 'one', { gpus: 1 }), pod(ns, 'two', { gpus: 2 }));
  await told(t, ns, 'one', /^waiting for room/);
  await end('Failed', (await running(ns))[0]);
  await expectReleased(t, ns, ...podsOf('j', 3));
  await deleteWithPods(ns, 'job/j');
  // Room that was kept for replacements would outlast this wait.
  await expectReleased(t, ns, 'one', 'two');
  t.strictSame(await groupClaims(ns), []);
  t.strictSame(holders.order(ns).slice(3, 4), ['j-0']);
});

t.test('a suspended Job gives up its room, and on resuming waits for all of it', async (t) => {
  const ns = await world.team('suspended', { gpu: 2 });
  const train = job(ns, 'j', 2, { gpus: 1 });
  await world.mustCreate(train);
  await expectReleased(t, ns, ...podsOf('j', 2));
  await world.mustCreate(pod(ns, 'one', { gpus: 1 }));
  await world.patch(train, { spec: { suspend: true } });
  await expectReleased(t, ns, 'one');
  t.strictSame(await groupClaims(ns), []);
  await world.patch(train, { spec: { suspend: false } });
  await told(t, ns, 'j', /^waiting for room: .*requested 2, used 1, limited 2\b/);
  t.strictSame(await released(ns), ['one']);
  await world.remove(pod(ns, 'one'));
  await expectReleased(t, ns, ...podsOf('j', 2));
});

t.test('a member that succeeds frees its room at once', async (t) => {
  const ns = await world.team('succeeds', { gpu: 2 });
  await world.mustCreate(member(ns, 'a', 2), member(ns, 'b', 2));
  await expectReleased(t, ns, 'a', 'b');
  await world.mustCreate(pod(ns, 'next', { gpus: 1 }));
  await told(t, ns, 'next', /^waiting for room/);
  await end('Succeeded', member(ns, 'a', 2));
  await expectReleased(t, ns, 'b', 'next');
  t.strictSame((await groupClaims(ns))[0].spec.requests, amounts({ gpu: 1 }));
});

t.test('a group that lacks a pod says so, and holds up nobody', async (t) => {
  const ns = await world.team('lacking', { gpu: 4 });
  await world.mustCreate(...podsOf('m', 3).map((name) => member(ns, name, 4)), pod(ns, 'later', { gpus: 4 }));
  await told(t, ns, 'm-0', /^waiting for the rest of its pods: 3 of 4 exist$/);
  await expectReleased(t, ns, 'later');
  await world.mustCreate(member(ns, 'm-3', 4));
  await told(t, ns, 'm-0', /^waiting for room/);
  await world.remove(pod(ns, 'later'));
  await expectReleased(t, ns, ...podsOf('m', 4));
});

t.test('a workload that makes its pods in stages starts, with room kept for the rest', async (t) => {
  const ns = await world.team('staged', { gpu: 3 });
  const set = { ...deployment(ns, 's', 3, { gpus: 1 }), kind: 'StatefulSet' };
  Object.assign(set.spec.template.metadata.labels, TOGETHER);
  // The controller makes no second pod until the first has been ready for this long.
  set.spec.minReadySeconds = 3600;
  await world.mustCreate(set);
  await expectReleased(t, ns, 's-0');
  await world.mustCreate(pod(ns, 'other', { gpus: 1 }));
  await told(t, ns, 'other', /^waiting for room: .*used 3, limited 3\b/);
  await world.patch(set, { spec: { minReadySeconds: 0 } });
  await expectReleased(t, ns, ...podsOf('s', 3));
  await expectUsed(t, ns, 3);
});

for (const [what, labels] of Object.entries({ grouped: TOGETHER, plain: {} })) {
  t.test(`a reservation that names a ${what} Job prepays its pods, which count once`, async (t) => {
    const ns = await world.team(`prepaid-${what}`, { tpu: 64 });
    const resourceRef = { apiGroup: 'batch', kind: 'Job', name: 'big' };
    const claim = berth(
      'ResourceClaim',
      'r',
      { requests: amounts({ tpu: 64 }), resourceRef },
      { namespace: ns },
    );
    const requests = { 'example.com/tpu': 16 };
    await world.mustCreate(claim);
    await expectUsed(t, ns, 64, 'tpu');
    t.equal((await world.create(pod(ns, 'other', { requests }))).code, 403);
    await world.mustCreate(job(ns, 'big', 4, { labels, requests }));
    await expectReleased(t, ns, ...podsOf('big', 4));
    t.strictSame([await world.used(ns, 'tpu'), await groupClaims(ns)], [64, []]);
  });
}

t.test('a group of DRA claims is steered and paired, and waits whole', async (t) => {
  const ns = await world.team('paired', { gpu: 4, 'gpu/h100': 2 });
  await world.mustCreate(draTemplate(ns, 'pair', [gpus(2), nics(2)]), pod(ns, 'holder', { gpus: 1 }));
  await expectReleased(t, ns, 'holder');
  await world.mustCreate(job(ns, 'j', 2, { templates: ['pair'] }));
  await told(t, ns, 'j', /^waiting for room: Team paired, gpu: requested 4, used 1, limited 4\b/);
  t.strictSame(await released(ns), ['holder']);
  await world.remove(pod(ns, 'holder'));
  await expectReleased(t, ns, 'j-0', 'j-1');
  const nodes = await Promise.all((await running(ns)).map(world.nodeOf));
  t.strictSame(nodes, ['dra-a100-1', 'dra-a100-1'], 'there are too few H100s for both');
  for (const { status } of await world.admin.list(DRA_CLAIMS, { namespace: ns })) {
    const roots = status.allocation.devices.results.map(({ device }) => device.at(-1));
    t.strictSame(Object.values(tally(roots)), [2, 2], 'each GPU shares a PCIe root with a NIC');
  }
  await expectUsed(t, ns, 4);
});

t.test("a group's pods all get the model that has room for them all", async (t) => {
  const ns = await world.team('steered', { gpu: 6, 'gpu/h100': 2 });
  await world.mustCreate(job(ns, 'j', 3, { gpus: 2 }));
  await expectReleased(t, ns, ...podsOf('j', 3));
  const held = (await running(ns)).filter(({ spec }) =>
    /"In","values":\["NVIDIA-A100/.test(JSON.stringify(spec.affinity)),
  );
  t.equal(held.length, 3);
  await expectUsed(t, ns, 6);
});

const inKueueGroup = (labels) => ({
  labels: { 'kueue.x-k8s.io/pod-group-name': 'k', ...labels },
  annotations: { 'kueue.x-k8s.io/pod-group-total-count': '3' },
});

t.test(
  "a Kueue pod group waits for Kueue's gates, but not for quota for a pod without devices",
  async (t) => {
    const ns = await world.team('kueue', { gpu: 2 });
    const options = { metadata: inKueueGroup(TOGETHER), gates: ['kueue.x-k8s.io/admission'] };
    const [a, b] = ['a', 'b'].map((name) => pod(ns, name, { gpus: 1, ...options }));
    const driver = pod(ns, 'driver', options);
    const admit = (one) => world.patch(one, [{ op: 'remove', path: '/spec/schedulingGates/0' }]);
    await world.mustCreate(a, b, driver);
    await told(t, ns, 'a', /^waiting for other scheduling gates first: kueue.x-k8s.io\/admission$/);
    await Promise.all([driver, a].map(admit));
    await world.mustCreate(pod(ns, 'later', { gpus: 1 }));
    await expectReleased(t, ns, 'driver', 'later');
    await admit(b);
    await told(t, ns, 'a', /^waiting for room: .*requested 2, used 1, limited 2\b/);
    await world.remove(pod(ns, 'later'));
    await expectReleased(t, ns, 'a', 'b', 'driver');
  },
);

t.test("Kueue's labels alone make no group", async (t) => {
  const ns = await world.team('kueue-alone', { gpu: 1 });
  await world.mustCreate(
    ...['a', 'b', 'c'].map((name) => pod(ns, name, { gpus: 1, metadata: inKueueGroup() })),
  );
  await expectReleased(t, ns, 'a');
});

t.test('members that disagree on their size are told so', async (t) => {
  const ns = await world.team('disagree', { gpu: 4 });
  await world.mustCreate(member(ns, 'a', 2), member(ns, 'b', 3));
  await told(t, ns, 'a', /disagree on their terms: a has size 2, .* and b has size 3/);
  t.strictSame(await released(ns), []);
  await world.remove(member(ns, 'b', 3));
  await world.mustCreate(member(ns, 'c', 2));
  await expectReleased(t, ns, 'a', 'c');
});

t.test("a tenant cannot lift a member's gate, set its terms, or write a group's claim", async (t) => {
  const ns = await world.team('tenant', { gpu: 2, tpu: 1 });
  const mayReserve = [{ apiGroups: ['berth.dev'], resources: ['resourceclaims'], verbs: ['*'] }];
  await world.apply(
    ...grantRules({ namespace: ns, name: 'default' }, { namespace: ns, name: 'reserve' }, mayReserve),
  );
  const tenant = await world.tenant(t, ns);
  const a = member(ns, 'a', 2);
  await tenant.mustCreate(a);
  t.match(await tenant.patch(a, { spec: { schedulingGates: null } }), {
    code: 403,
    message: /only Berth may lift/,
  });

  const termsOf = ({ metadata }) => metadata.annotations?.['berth.dev/workload'];
  const terms = termsOf(await world.get(a));
  for (const value of ['{}', null]) {
    const { object } = await tenant.patch(a, { metadata: { annotations: { 'berth.dev/workload': value } } });
    t.equal(termsOf(object), terms, 'its terms are restored');
  }
  await tenant.mustCreate(member(ns, 'b', 2));
  await expectReleased(t, ns, 'a', 'b');
  const metadata = { annotations: { 'berth.dev/workload': terms } };
  for (const resource of [GPU, 'example.com/tpu']) {
    const { object } = await tenant.create(pod(ns, 'forged', { requests: { [resource]: 1 }, metadata }), {
      query: { dryRun: 'All' },
    });
    t.equal(termsOf(object), undefined, 'copied terms are removed');
  }

  const [claim] = await groupClaims(ns);
  const copy = berth('ResourceClaim', 'copy', claim.spec, { namespace: ns, labels: claim.metadata.labels });
  const onlyBerth = { code: 403, message: /only Berth may write a group's claim/ };
  t.match(await tenant.create(copy), onlyBerth);
  t.match(await tenant.patch(claim, { spec: { requests: amounts({ gpu: 3 }) } }), onlyBerth);
  t.match(await tenant.patch(claim, { metadata: { labels: null } }), {
    message: /cannot be added or removed/,
  });
  await tenant.mustCreate(member(ns, 'extra', 2));
  await told(t, ns, 'extra', /^waiting for room/);
  t.equal(holders.peak(ns), 2);
});
