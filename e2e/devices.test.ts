// Device-aware quota and the guards, with the real scheduler.
import t from 'tap';
import { DELETE_PROTECTION, EXTENDED_RESOURCE_CLAIM } from '../src/api/dra.ts';
import { DRA_CLAIMS } from '../src/api/resource.ts';
import { addNode, deviceClasses, H100, labelsOf, pairedSlices, simulatedNode } from '../src/sandbox/fleet.ts';
import {
  draClaim,
  draTemplate,
  exactly,
  gpuProfile,
  gpus,
  IS_A100,
  IS_H100,
  localityPolicy,
  nicProfile,
  ON_A100,
  ON_H100,
  pod,
  range,
  reservation,
} from '../test/builders.ts';
import { addWebhook } from './other-webhook.ts';
import { eventually, tally, waitFor, World } from './world.ts';

const world = await World.start(t, { replicas: 2, featureGates: 'DRAExtendedResource=true' });
await world.enforce(gpuProfile({ limitMemory: true }), nicProfile(), localityPolicy());
const team = (name, allowances) =>
  world.team(name, { 'gpu/memory': '100Ti', 'gpu/h100': 100, ...allowances });
const refused = (type) => ({ code: 403, message: new RegExp(`^exceeded quota: Team \\S+, ${type}: `) });
const draClaims = (ns) => world.admin.list(DRA_CLAIMS, { namespace: ns });
const emptyNamespace = async (ns) =>
  world.remove(...(await world.pods(ns)).map(({ metadata }) => pod(ns, metadata.name)));

/** Each test gives its devices back, as the fleet is small. */
const test = (name, ns, allowances, body) =>
  t.test(name, async (t) => {
    await body(t, await team(ns, allowances));
    await emptyNamespace(ns);
  });

test(
  'extended resources and DRA claims share one total, and a shared DRA claim counts once',
  'total',
  { gpu: 4 },
  async (t, ns) => {
    const sharers = range(3).map((i) => pod(ns, `sharer-${i}`, { claims: ['shared'] }));
    await world.mustCreate(pod(ns, 'plugin', { gpus: 2 }), draClaim(ns, 'shared', [gpus(2)]), ...sharers);
    for (const sharer of sharers) await world.nodeOf(sharer);
    t.equal(await world.used(ns), 4);
    await world.mustCreate(draTemplate(ns, 'one', [gpus(1)]));
    for (const more of [
      pod(ns, 'more', { gpus: 1 }),
      draClaim(ns, 'more', [gpus(1)]),
      pod(ns, 'more', { templates: ['one'] }),
    ]) {
      t.match(await world.create(more), refused('gpu'));
    }
  },
);

test(
  'with no H100 room, a request for one is refused, and any other lands elsewhere',
  'no-h100',
  { gpu: 4, 'gpu/h100': 0 },
  async (t, ns) => {
    await world.mustCreate(
      draTemplate(ns, 'any', [gpus(1)]),
      draTemplate(ns, 'h100', [gpus(1, { selector: IS_H100 })]),
    );
    for (const spec of [{ gpus: 1, ...ON_H100 }, { gpus: 1, nodeName: 'h100-1' }, { templates: ['h100'] }]) {
      t.match(await world.create(pod(ns, 'p', spec)), refused('gpu/h100'));
    }
    for (const [i, spec] of [
      { gpus: 1 },
      { gpus: 1 },
      { templates: ['any'] },
      { templates: ['any'] },
    ].entries()) {
      await world.mustCreate(pod(ns, `p${i}`, spec));
      t.match(await world.nodeOf(pod(ns, `p${i}`)), /a100/);
    }
  },
);

test(
  'alternatives cost the dearest of them, and then what was allocated',
  'alternatives',
  { gpu: 2 },
  async (t, ns) => {
    const firstAvailable = [
      { name: 'h100', ...exactly(1, { selector: IS_H100 }) },
      { name: 'a100', ...exactly(2, { selector: IS_A100 }) },
    ];
    await world.mustCreate(draClaim(ns, 'either', [{ name: 'gpu', firstAvailable }]));
    t.equal(await world.used(ns), 2);
    await world.mustCreate(pod(ns, 'p', { claims: ['either'], ...ON_H100 }));
    await eventually(t, () => world.used(ns), 1, 'once the H100 is allocated');
  },
);

test('a request for All costs the devices of the largest node', 'all', { gpu: 8 }, async (t, ns) => {
  await world.mustCreate(draClaim(ns, 'all', [gpus('All')]));
  t.equal(await world.used(ns), 8);
});

test('memory is multiplied by the count', 'memory', { gpu: 8, 'gpu/memory': '64Gi' }, async (t, ns) => {
  const message = 'exceeded quota: Team memory, gpu/memory: requested 80Gi, used 0, limited 64Gi';
  t.match(await world.create(pod(ns, 'p', { gpus: 2, ...ON_A100 })), { code: 403, message });
  t.match(await world.create(draClaim(ns, 'c', [gpus(2, { selector: IS_A100 })])), { code: 403, message });
  await world.mustCreate(
    pod(ns, 'mig', { requests: { 'nvidia.com/mig-1g.10gb': 2 } }),
    pod(ns, 'one', { gpus: 1 }),
  );
  t.match(await world.nodeOf(pod(ns, 'one')), /a100/);
  t.equal(await world.used(ns, 'gpu/memory'), 60 * 2 ** 30);
});

test(
  "only the scheduler's own DRA claim for extended resources is free, and its pod counts once",
  'extended',
  { gpu: 1 },
  async (t, ns) => {
    const tenant = await world.tenant(t, ns);
    const annotations = { [EXTENDED_RESOURCE_CLAIM]: 'true' };
    const denied = {
      code: 403,
      message: `only a scheduler may set or remove the annotation ${EXTENDED_RESOURCE_CLAIM}`,
    };
    t.match(await tenant.create(draClaim(ns, 'dressed', [gpus(4)], { metadata: { annotations } })), denied);
    const other = draClaim(ns, 'other', [gpus(1, { className: 'unlisted' })]);
    await tenant.mustCreate(other);
    t.match(await tenant.patch(other, { metadata: { annotations } }), denied);

    const real = pod(ns, 'real', { requests: { 'example.com/dra-gpu': 1 } });
    await world.patch(deviceClasses()[0], { spec: { extendedResourceName: 'example.com/dra-gpu' } });
    const tooMany = pod(ns, 'two', { requests: { 'example.com/dra-gpu': 2 } });
    await eventually(
      t,
      async () => (await world.create(tooMany, { query: { dryRun: 'All' } })).code,
      403,
      "the class's name belongs to the profile",
    );
    await tenant.mustCreate(real);
    t.match(await world.nodeOf(real), /^dra-/);
    t.ok(
      (await draClaims(ns)).some(
        ({ metadata, status }) => metadata.annotations?.[EXTENDED_RESOURCE_CLAIM] && status.allocation,
      ),
    );
    await eventually(
      t,
      async () => (await world.claims(ns)).map(({ spec }) => spec.resourceRef.kind),
      ['Pod'],
      'one quota claim',
    );
    t.equal(await world.used(ns), 1);
  },
);

test(
  "pods with another tool's gate cost nothing until it lifts it",
  'gated',
  { gpu: 8, 'gpu/h100': 0 },
  async (t, ns) => {
    const gated = range(100).map((i) => pod(ns, `p${i}`, { gpus: 1, gates: ['kueue.x-k8s.io/admission'] }));
    t.strictSame(tally((await Promise.all(gated.map((one) => world.create(one)))).map(({ code }) => code)), {
      200: 100,
    });
    await eventually(t, () => world.used(ns), 0, 'they cost nothing');
    const lift = (i) => world.patch(gated[i], { spec: { schedulingGates: null } });
    for (const i of range(8)) t.equal((await lift(i)).code, 200);
    t.match(await lift(8), refused('gpu'));
    t.match(await world.nodeOf(gated[7]), /a100/, 'it is steered as its gate lifts');
    t.strictSame(
      tally((await world.pods(ns)).map(({ spec }) => spec.schedulingGates?.map(({ name }) => name).join())),
      { undefined: 8, 'kueue.x-k8s.io/admission': 92 },
    );
  },
);

test(
  '20 pods with no selector, sent at once, are all scheduled with at most 2 on H100s',
  'burst',
  { gpu: 20, 'gpu/h100': 2 },
  async (t, ns) => {
    const pods = range(20).map((i) => pod(ns, `p${i}`, { gpus: 1 }));
    t.strictSame(tally((await Promise.all(pods.map((one) => world.create(one)))).map(({ code }) => code)), {
      200: 20,
    });
    const onH100 = (await Promise.all(pods.map(world.nodeOf))).filter((node) => node.includes('h100')).length;
    t.ok(onH100 <= 2, `${onH100} on H100s`);
    await eventually(t, () => world.used(ns, 'gpu/h100'), onH100, 'the charge shrinks to the fact');
  },
);

test(
  'a class that the profile does not list is stopped at allocation',
  'backstop',
  { gpu: 1 },
  async (t, ns) => {
    await world.apply({
      apiVersion: 'resource.k8s.io/v1',
      kind: 'DeviceClass',
      metadata: { name: 'sneaky' },
      spec: { selectors: [{ cel: { expression: "device.driver == 'gpu.nvidia.com'" } }] },
    });
    const user = pod(ns, 'p', { claims: ['c'] });
    await world.mustCreate(draClaim(ns, 'c', [gpus(2, { className: 'sneaky' })]), user);
    await eventually(
      t,
      async () => (await world.condition(user))?.message,
      /exceeded quota: Team backstop, gpu: requested 2,/,
      'the pod says why it is Pending',
    );
    t.equal(await world.usedOnceShown(ns), 0);
  },
);

test(
  'a reservation prepays the DRA claims of the pod that it names',
  'prepaid',
  { gpu: 2 },
  async (t, ns) => {
    const claim = reservation(ns, 'mine', { gpu: 2 }, 'named');
    await world.mustCreate(claim, draTemplate(ns, 'two', [gpus(2)]));
    await eventually(t, () => world.used(ns), 2, 'reserved');
    await eventually(
      t,
      async () =>
        (await world.create(pod(ns, 'other', { templates: ['two'] }), { query: { dryRun: 'All' } })).code,
      403,
      'another pod',
    );
    await world.mustCreate(pod(ns, 'named', { templates: ['two'] }));
    await world.nodeOf(pod(ns, 'named'));
    t.equal(await world.used(ns), 2);
  },
);

test(
  'a NIC that a later webhook adds is annotated, and the pod is charged once',
  'reinvoked',
  { gpu: 1 },
  async (t, ns) => {
    const patch = ['requests', 'limits'].map((list) => ({
      op: 'add',
      path: `/spec/containers/0/resources/${list}/rdma~1ib`,
      value: '1',
    }));
    await addWebhook(t, world, 'Mutating', { team: ns }, () => ({ patch }));
    await waitFor(
      'the other webhook',
      async () => (await world.create(pod(ns, 'p'), { query: { dryRun: 'All' } })).warnings.length > 0,
    );
    const { object } = await world.create(pod(ns, 'p', { gpus: 1 }));
    t.strictSame(JSON.parse(object.metadata.annotations['berth.dev/locality']).devices, { gpu: 1, nic: 1 });
    t.equal(object.spec.tolerations.filter(({ key }) => key === 'nvidia.com/gpu').length, 1);
    t.equal(await world.used(ns), 1);
  },
);

test(
  'a manifest that Berth changed can be applied twice, either way',
  'reapplied',
  { gpu: 8, 'gpu/h100': 0 },
  async (t, ns) => {
    const nodeSelectorTerms = [{ matchExpressions: [{ key: 'zone', operator: 'DoesNotExist' }] }];
    const own = {
      tolerations: [{ key: 'mine', operator: 'Exists' }],
      affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
    };
    for (const [way, flags] of [
      ['client', []],
      ['server', ['--server-side']],
    ]) {
      for (const object of [
        pod(ns, way, { gpus: 1, ...own }),
        draClaim(ns, way, [gpus(1), gpus(1, { className: 'dra.net' }, 'nic')]),
      ]) {
        const specs = [];
        for (const round of [1, 2, 3]) {
          const { code, stderr } = await world.kubectl(['apply', ...flags, '-f', '-'], object);
          t.equal(code, 0, `${object.kind}, ${way}-side, round ${round}: ${stderr}`);
          specs.push(JSON.stringify({ ...(await world.get(object)).spec, nodeName: undefined }));
        }
        t.match(specs[0], /H100/);
        t.equal(new Set(specs).size, 1);
      }
    }
  },
);

test(
  "a tenant with the edit role cannot forge Berth's keys, free an allocated DRA claim or write a status",
  'guards',
  { gpu: 4 },
  async (t, ns) => {
    const tenant = await world.tenant(t, ns);
    const forged = {
      annotations: { 'berth.dev/locality': 'forged', 'berth.dev/deferred': 'true', 'berth.dev/x': 'y' },
      labels: { 'berth.dev/x': 'y' },
    };
    const reserved = ({ metadata }) =>
      JSON.stringify(
        Object.entries({ ...metadata.annotations, ...metadata.labels }).filter(([key]) =>
          /^berth.dev\/(locality|deferred|x)/.test(key),
        ),
      );
    const paired = pod(ns, 'paired', { gpus: 1, requests: { 'rdma/ib': 1 }, metadata: forged });
    const created = reserved((await tenant.create(paired)).object);
    t.match(
      created,
      /^\[\["berth.dev\/locality","{\\"policy\\":\\"pairs[^\]]*\][^\]]*"\]\]$/,
      'values are overwritten on create',
    );
    t.equal(
      reserved((await tenant.patch(paired, { metadata: forged })).object),
      created,
      'and restored on update',
    );
    t.equal(
      reserved((await tenant.patch(paired, { metadata: { annotations: null } })).object),
      created,
      'even when removed',
    );

    const claim = draClaim(ns, 'c', [gpus(1)], { metadata: forged });
    t.equal(reserved((await tenant.create(claim)).object), '[]', 'a DRA claim cannot defer itself');
    await tenant.mustCreate(pod(ns, 'user', { claims: ['c'] }));
    await world.nodeOf(pod(ns, 'user'));
    await tenant.remove(claim);
    t.match(await tenant.patch(claim, { metadata: { finalizers: null } }), {
      code: 422,
      message: 'metadata.finalizers: cannot be removed while devices are allocated',
    });
    t.strictSame((await world.get(claim)).metadata.finalizers, [DELETE_PROTECTION]);
    await tenant.remove(pod(ns, 'user'));
    await eventually(
      t,
      () => world.get(claim),
      undefined,
      'Kubernetes itself still can, once the pod has gone',
    );

    const bucket = await world.bucket(ns);
    t.equal((await tenant.patch(bucket, { status: { holds: [] } }, 'status')).code, 403);
    t.equal((await tenant.patch(reservation(ns, 'any', {}), { status: {} }, 'status')).code, 403);
  },
);

test(
  'a DRA claim is kept off an exhausted model that joins the cluster later',
  'later',
  { gpu: 1, 'gpu/h100': 0 },
  async (t, ns) => {
    await world.remove(
      ...pairedSlices('dra-h100-1', H100, 8),
      ...pairedSlices('dra-mig-1', H100, 1).slice(0, 1),
    );
    await waitFor(
      'Berth to see them go',
      async () =>
        (
          await world.create(draClaim(ns, 'c', [gpus(1, { selector: IS_H100 })]), {
            query: { dryRun: 'All' },
          })
        ).code === 200,
    );
    await world.mustCreate(draClaim(ns, 'c', [gpus(1)]));
    await addNode(world.admin, simulatedNode('new', { ...labelsOf(H100), fresh: 'yes' }));
    await world.apply(...pairedSlices('new', H100, 2));
    const user = pod(ns, 'p', { claims: ['c'], nodeSelector: { fresh: 'yes' } });
    await world.mustCreate(user);
    await eventually(
      t,
      async () => (await world.condition(user))?.message,
      /cannot allocate all claims/,
      'the scheduler honours the exclusion selector',
    );
  },
);
