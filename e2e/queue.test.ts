// whenExhausted: Queue.
import t from 'tap';
import { DEFAULT_INSTALLATION } from '../src/api/names.ts';
import { VOLCANO_GATE } from '../src/api/pod.ts';
import { DRA_CLAIMS } from '../src/api/resource.ts';
import { systemClock } from '../src/kube/clock.ts';
import { View } from '../src/state/view.ts';
import { Watches } from '../src/state/watches.ts';
import {
  claimPolicy,
  draTemplate,
  gpuProfile,
  gpus,
  grant,
  ON_H100,
  plainProfile,
  pod,
  registration,
  reservation,
} from '../test/builders.ts';
import { strictLog } from '../test/cluster.ts';
import { inZone, volume, volumeClaim } from '../test/volume-builders.ts';
import { NO_LIMIT } from './queueing.ts';
import { eventually, World } from './world.ts';

const world = await World.start(t);
await world.enforce(gpuProfile({ whenExhausted: 'Queue' }));
await world.priorityClass('urgent', 1000);

const released = async (ns) =>
  (await world.pods(ns)).filter(({ spec }) => !spec.schedulingGates).map(({ metadata }) => metadata.name);
const expectReleased = (t, ns, ...names) =>
  eventually(t, () => released(ns), names, `released: ${names.join()}`);
const told = (t, ns, name, cause) =>
  eventually(
    t,
    async () =>
      (await world.events(ns, 'QuotaQueued'))
        .filter((event) => event.involvedObject.name === name)
        .map(({ message }) => message)
        .join('\n'),
    cause,
    `why ${name} waits`,
  );
t.jobs = 3;

t.test('a pod is created gated, and released when room appears', async (t) => {
  const ns = await world.team('gated', { gpu: 2, 'gpu/h100': 0 });
  await world.mustCreate(pod(ns, 'first', { gpus: 2 }));
  await expectReleased(t, ns, 'first');
  const { object } = await world.create(pod(ns, 'second', { gpus: 1 }));
  t.strictSame(object.spec.schedulingGates, [{ name: 'berth.dev/quota' }]);
  await told(
    t,
    ns,
    'second',
    new RegExp(`^waiting for room: Team gated, gpu: requested 1, used 2, limited 2${NO_LIMIT}$`),
  );
  t.equal(
    (await world.patch(object, { spec: { schedulingGates: null } })).code,
    403,
    'lifting the gate by hand is charged',
  );
  t.equal(
    (await world.create(pod(ns, 'pinned', { gpus: 1, nodeName: 'a100-1' }))).code,
    403,
    'a pod with nodeName cannot wait',
  );
  await world.remove(pod(ns, 'first'));
  t.match(await world.nodeOf(object), /a100/, 'it is steered on release');
});

t.test(
  'priority comes first, then age; small pods do not starve a large one; one that can never fit blocks none',
  async (t) => {
    const ns = await world.team('order', { gpu: 4, 'gpu/h100': 4 });
    const sized = (name, count, more?) => pod(ns, name, { gpus: count, ...more });
    await world.mustCreate(sized('a-huge', 5), sized('b', 2), sized('c', 1));
    await expectReleased(t, ns, 'b', 'c');
    await told(t, ns, 'a-huge', /^needs more than its limit, and holds up no other pod/);
    await world.mustCreate(sized('z-large', 4), sized('d-small', 1));
    await told(
      t,
      ns,
      'd-small',
      new RegExp(`^waiting behind an earlier or higher-priority pod for Team order, gpu${NO_LIMIT}$`),
    );
    await world.mustCreate(sized('urgent', 1, { priorityClassName: 'urgent' }));
    await expectReleased(t, ns, 'b', 'c', 'urgent');
    await world.remove(sized('b'), sized('c'), sized('urgent'));
    await expectReleased(t, ns, 'z-large');
    await world.remove(sized('z-large'));
    await expectReleased(t, ns, 'd-small');
  },
);

t.test('a pod that waits for H100s keeps them, and lets others past onto other models', async (t) => {
  const ns = await world.team('models', { gpu: 8, 'gpu/h100': 2 });
  await world.mustCreate(
    pod(ns, 'a', { gpus: 1, ...ON_H100 }),
    pod(ns, 'b', { gpus: 2, ...ON_H100 }),
    pod(ns, 'c', { gpus: 1 }),
  );
  await expectReleased(t, ns, 'a', 'c');
  t.match(JSON.stringify((await world.get(pod(ns, 'c'))).spec.affinity), /NotIn.*H100/);
});

t.test('the DRA claim of a gated pod is deferred, and charged on release', async (t) => {
  const ns = await world.team('dra', { gpu: 2, 'gpu/h100': 0 });
  const deferred = async () =>
    (await world.admin.list(DRA_CLAIMS, { namespace: ns })).map(
      ({ metadata }) => metadata.annotations['berth.dev/deferred'],
    );
  await world.mustCreate(draTemplate(ns, 'two', [gpus(2)]), pod(ns, 'a', { templates: ['two'] }));
  t.match(await world.nodeOf(pod(ns, 'a')), /a100/);
  // A pod holds up no other until Kubernetes has made its DRA claim, so this one could have gone first.
  await world.mustCreate(pod(ns, 'b', { templates: ['two'] }));
  await told(t, ns, 'b', /^waiting for room/);
  t.strictSame([await deferred(), await world.used(ns)], [[undefined, 'true'], 2]);
  await world.remove(pod(ns, 'a'));
  t.match(await world.nodeOf(pod(ns, 'b')), /a100/);
  await eventually(t, deferred, [undefined], 'the mark is lifted');
});

t.test("Berth's gate waits for another tool's, and never touches it", async (t) => {
  const ns = await world.team('both', { gpu: 1 });
  const both = pod(ns, 'p', { gpus: 1, gates: ['example.com/other'] });
  await world.mustCreate(both);
  await told(t, ns, 'p', /^waiting for other scheduling gates first: example.com\/other$/);
  t.strictSame((await world.get(both)).spec.schedulingGates, [
    { name: 'example.com/other' },
    { name: 'berth.dev/quota' },
  ]);
  await world.patch(both, [{ op: 'remove', path: '/spec/schedulingGates/0' }]);
  await expectReleased(t, ns, 'p');
});

t.test("Berth's gate goes before Volcano's, and whoever leaves only that one is charged", async (t) => {
  const ns = await world.team('volcano', { gpu: 1, 'gpu/h100': 1 });
  const onlyVolcanos = [{ name: VOLCANO_GATE }];
  const [first, second] = ['first', 'second'].map((name) =>
    pod(ns, name, { gpus: 1, schedulerName: 'volcano', gates: [VOLCANO_GATE] }),
  );
  await world.mustCreate(first);
  await eventually(t, async () => (await world.get(first)).spec.schedulingGates, onlyVolcanos, 'released');
  await world.mustCreate(second);
  await told(t, ns, 'second', /^waiting for room: Team volcano, gpu: requested 1, used 1, limited 1\b/);
  t.equal((await world.patch(second, { spec: { schedulingGates: onlyVolcanos } })).code, 403);
  t.equal((await world.patch(first, { spec: { schedulingGates: null } })).code, 200);
});

t.test("with Berth's rights, a view follows a volume claim as Kubernetes binds and deletes it", async (t) => {
  const ns = await world.namespace('volumes');
  const { admin: client } = await world.as(t, DEFAULT_INSTALLATION);
  const view = new View(DEFAULT_INSTALLATION, systemClock, strictLog);
  const watching = new AbortController();
  const watches = new Watches(view, client, strictLog, { report() {} }).run(watching.signal);
  t.teardown(() => (watching.abort(), watches));
  const expectAnswer = (expected, what) =>
    eventually(t, () => view.volumes.reader?.({ namespace: ns, name: 'data' }), expected, what);

  const claim = volumeClaim(ns, 'data', undefined, { finalizers: ['example.com/kept'] });
  await expectAnswer({ state: 'missing' }, 'before it exists');
  await world.mustCreate(volume('disk', inZone('x')), claim);
  await expectAnswer({ state: 'bound', terms: inZone('x') }, 'once it is bound');
  await world.patch(volume('disk'), { metadata: { labels: { 'topology.kubernetes.io/zone': 'x' } } });
  await expectAnswer({ state: 'unjudged' }, 'with a zone label');
  await world.remove(claim);
  await expectAnswer({ state: 'missing' }, 'while it is being deleted');
});

t.test('gates lift when the profile stops enforcing; under Deny they stay until the pod fits', async (t) => {
  const changes = {
    deleted: (profile) => world.remove(profile),
    warn: (profile) => world.patch(profile, { spec: { whenExhausted: 'Warn' } }),
    none: (profile) => world.patch(profile, { spec: { quota: 'None' } }),
    async deny(profile, t) {
      await world.enforce({ ...profile, spec: { ...profile.spec, whenExhausted: 'Deny' } });
      t.strictSame(await released('lift-deny'), []);
      await world.apply(grant('lift-deny', { deny: 1 }));
    },
  };
  for (const [name, change] of Object.entries(changes)) {
    const resource = `example.com/${name}`;
    const profile = plainProfile(
      { whenExhausted: 'Queue', extendedResources: [resource], deviceClasses: undefined, drivers: undefined },
      name,
    );
    await world.enforce(profile);
    const ns = await world.namespace(`lift-${name}`);
    await world.mustCreate(pod(ns, 'p', { requests: { [resource]: 1 } }));
    await told(t, ns, 'p', /needs more than its limit/);
    await change(profile, t);
    await expectReleased(t, ns, 'p');
  }
});

t.test('a prepaid pod passes one that waits for its reservation', async (t) => {
  const ns = await world.team('prepaid', { gpu: 4 });
  await world.mustCreate(reservation(ns, 'r', { gpu: 4 }, 'trainer'));
  await eventually(t, () => world.used(ns), 4, 'reserved');
  await world.mustCreate(pod(ns, 'older', { gpus: 1 }), pod(ns, 'trainer', { gpus: 4 }));
  await expectReleased(t, ns, 'trainer');
});

t.test('a pod that waits for room under a policy keeps its DRA claim deferred', async (t) => {
  const namespaceSelector = { matchLabels: { team: 'cpu' } };
  await world.enforce(
    registration('cpu'),
    claimPolicy('cpu', 'v1 Pod', { cpu: "{{ podRequests[?'cpu'].orValue(0) }}" }, { namespaceSelector }),
  );
  const ns = await world.team('cpu', { gpu: 1, cpu: 1 });
  await world.mustCreate(
    draTemplate(ns, 'one', [gpus(1)]),
    pod(ns, 'p', { templates: ['one'], requests: { cpu: 2 } }),
  );
  await told(t, ns, 'p', /^needs more than its limit.*: Team cpu, cpu: requested 2, used 0, limited 1$/);
  t.equal(await world.usedOnceShown(ns), 0);
  await world.apply(grant(ns, { gpu: 1, cpu: 2 }));
  await expectReleased(t, ns, 'p');
});
