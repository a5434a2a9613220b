// Whatever is not in force says why: in its status, in `berth doctor`, and in a metric.
import t from 'tap';
import { DELETE_PROTECTION } from '../src/api/dra.ts';
import { NODES, PODS } from '../src/api/resource.ts';
import { A100, labelsOf } from '../src/sandbox/fleet.ts';
import { waitFor } from '../src/sandbox/processes.ts';
import {
  claimPolicy,
  draClaim,
  draTemplate,
  gpuProfile,
  gpus,
  grant,
  localityPolicy,
  nicProfile,
  nics,
  ON_A100,
  ON_H100,
  pod,
  registration,
} from '../test/builders.ts';
import { allocated } from '../test/devices/cluster-with-room.ts';
import { FaultProxy } from './proxy.ts';
import { exampleProfile, queueOf } from './queueing.ts';
import { eventually, World } from './world.ts';

const proxy = new FaultProxy();
const world = await World.start(t, { via: (sandbox, url) => proxy.listen(t, sandbox, url) });
await world.enforce(gpuProfile(), nicProfile());
const { expectUsed } = queueOf(world);
const messageIn = async (object) => (await world.condition(object))?.message;
const doctor = async () => (await world.berth(['doctor'])).stdout;
const [replica] = world.sandbox.replicas;
async function readiness() {
  const response = await fetch(new URL('/readyz', replica.metricsUrl)).catch(() => undefined);
  return `${response?.status} ${await response?.text()}`;
}
const expectMetric = (t, sample, value) => eventually(t, () => world.metric(sample), value, sample);

t.test('a model that loses its limit takes only its own allowance out of a grant', async (t) => {
  const ns = await world.team('unlimited', { gpu: 2, 'gpu/h100': 1 });
  const lifted = await world.patch(gpuProfile(), [
    { op: 'replace', path: '/spec/models/0/limited', value: false },
  ]);
  t.match(lifted.warnings, [/^in 1 grant \(unlimited\), the allowance for gpu\/h100 is ignored/]);
  await eventually(
    t,
    () => messageIn(grant(ns, {})),
    /^counts toward its limits, but the allowance for gpu\/h100 is ignored/,
    'its status',
  );
  t.equal((await world.create(pod(ns, 'p', { gpus: 2, ...ON_H100 }))).code, 200);
  t.match(
    await doctor(),
    /warn +grants: ResourceGrant unlimited is not wholly in force.*\n.*gpu\/h100 is ignored/,
  );
  await expectMetric(t, 'berth_not_in_force{kind="ResourceGrant",reason="InPart"}', 1);
  await world.remove(pod(ns, 'p'));
  await world.enforce(gpuProfile());
});

t.test("the API server's refusal of the webhook configuration is in the conditions", async (t) => {
  proxy.fault = (line) =>
    /^PATCH .*validatingwebhookconfigurations\/berth-generated/.test(line) ? 422 : undefined;
  const late = exampleProfile('late');
  await world.apply(late);
  await eventually(t, () => world.reason(late), 'RegistrationFailed', 'its reason');
  t.match(
    await doctor(),
    /fail +policies: DeviceProfile late is not Ready \(RegistrationFailed\)\n +cannot patch validatingwebhook.*: injected fault/,
  );
  await expectMetric(t, 'berth_not_in_force{kind="DeviceProfile",reason="RegistrationFailed"}', 1);
  t.equal(await world.reason(gpuProfile()), 'Ready', 'what was in force still is');
  proxy.fault = () => undefined;
  await eventually(t, () => world.reason(late), 'Ready', 'it recovers');
});

t.test(
  'a running pod whose namespace lacks the label that says who pays is shown as unattributed',
  async (t) => {
    const ns = await world.team('unlabelled', { gpu: 2 });
    await world.mustCreate(pod(ns, 'p', { gpus: 2, ...ON_A100 }));
    await world.enforce(gpuProfile({ namespaceSelector: undefined }));
    await world.namespace(ns, {});
    await eventually(
      t,
      () => messageIn(gpuProfile()),
      /^in force, but it fails on objects in unlabelled, .*No such key: team/,
      'its status',
    );
    t.match(
      (await world.berth(['usage'])).stdout,
      /UNATTRIBUTED IN +TYPE +AMOUNT +WHY\nunlabelled +gpu +2 +spec.consumers\[0\].name: No such key: team/,
    );
    t.match(
      await doctor(),
      /warn +policies: DeviceProfile gpu is not wholly in force.*\n.*objects in unlabelled/,
    );
    await expectMetric(t, 'berth_failed_objects{policy="DeviceProfile/gpu"}', 1);
    await world.remove(pod(ns, 'p'));
    await world.enforce(gpuProfile());
  },
);

t.test('a watch that keeps opening and failing makes the view stale, and says so', async (t) => {
  const ns = await world.team('stale', { gpu: 1 });
  proxy.fault = (line) => (/^GET \/api\/v1\/pods\?.*watch=true/.test(line) ? 200 : undefined);
  proxy.cutWatches();
  await expectMetric(t, 'berth_watch_failing{kind="Pod"}', 1);
  t.match(await world.createOnce(pod(ns, 'p', { gpus: 1 })), { code: 503, message: /cannot watch pods/ });
  await eventually(t, () => messageIn(gpuProfile()), /cannot watch pods/, 'its status');
  t.match(replica.process.log, /"kind":"Pod".*the view of a kind is stale/);
  t.match(await readiness(), /^200 ready, but not in sync\nPod: cannot watch pods/);
  t.match(await doctor(), /fail +webhook: the replica that answered is not in sync: Pod: cannot watch pods/);
  proxy.fault = () => undefined;
  await expectMetric(t, 'berth_watch_failing', 0);
});

t.test('a pod that was bound while the binding webhook timed out gets its locality afterwards', async (t) => {
  const ns = await world.team('late-locality', { gpu: 1 });
  await world.enforce(localityPolicy());
  await world.mustCreate(draTemplate(ns, 'pair', [gpus(1), nics(1)]));
  proxy.fault = (line) =>
    /^GET .*resource.k8s.io.*\/late-locality\/resourceclaims\//.test(line) ? 'hang' : undefined;
  const paired = pod(ns, 'p', { templates: ['pair'] });
  await world.mustCreate(paired);
  await world.nodeOf(paired);
  const placement = async () => (await world.get(paired)).metadata.annotations['berth.dev/device-locality'];
  t.equal(await placement(), undefined);
  proxy.fault = () => undefined;
  await eventually(t, placement, /"alignment":"PCIeRoot"/, 'its annotation');
});

t.test('a pod with a grace period of centuries is charged while it exists', async (t) => {
  const ns = await world.team('graceful', { gpu: 1 });
  await world.admin.create(NODES, { metadata: { name: 'without-kubelet', labels: labelsOf(A100) } });
  const lasting = pod(ns, 'p', {
    gpus: 1,
    nodeName: 'without-kubelet',
    terminationGracePeriodSeconds: 9_999_999_999,
  });
  await world.mustCreate(lasting);
  const { metadata } = await world.admin.delete(PODS, lasting.metadata);
  t.match(metadata.deletionTimestamp, /^17/);
  // Events come in order, so once this one is counted, the deletion has been seen.
  await world.mustCreate(pod(await world.team('marker', { gpu: 1 }), 'p', { gpus: 1 }));
  await waitFor('its quota claim', async () => (await world.claims('marker')).length > 0);
  t.equal((await world.create(pod(ns, 'next', { gpus: 1 }))).code, 403);
});

t.test('a grant too large to store is refused, and a sum of large ones works', async (t) => {
  const nines = '9'.repeat(30);
  t.match(await world.create(grant('huge', { gpu: `${nines}E` })), {
    code: 422,
    message: /spec.allowances\[0\].amount: is too large/,
  });
  const ns = await world.team('huge', { gpu: nines });
  await world.enforce(grant(ns, { gpu: nines }, { name: 'huge-too' }));
  t.equal((await world.create(pod(ns, 'p', { gpus: 1, ...ON_A100 }))).code, 200);
});

t.test(
  'a DRA claim that is reserved for a holder that is gone can be freed as its refusal says',
  async (t) => {
    const ns = await world.team('stuck', { gpu: 1, 'gpu/h100': 1 });
    const claim = draClaim(ns, 'c', [gpus(1)], { metadata: { finalizers: [DELETE_PROTECTION] } });
    await world.mustCreate(claim);
    const { allocation } = allocated(claim, { pool: 'dra-a100-1' }).status;
    const reservedFor = [{ apiGroup: 'example.com', resource: 'things', name: 'gone', uid: 'gone' }];
    t.equal((await world.patch(claim, { status: { allocation, reservedFor } }, 'status')).code, 200);
    await world.remove(claim);
    const { code, message } = await world.patch(claim, { metadata: { finalizers: null } });
    t.match([code, message], [422, /delete what it is reserved for \(things\/gone\)/]);
    const [, command, body] = /kubectl (.*) '(.*)'$/.exec(message);
    t.equal((await world.kubectl([...command.split(' '), body])).code, 0);
    await eventually(t, () => world.get(claim), undefined, 'it goes');
    await expectUsed(t, ns, 0);
  },
);

t.test('over a limit under Warn, nothing says that growth is refused', async (t) => {
  await world.enforce(exampleProfile('lax', { whenExhausted: 'Warn' }));
  const ns = await world.team('lax', { lax: 1 });
  await world.mustCreate(pod(ns, 'p', { requests: { 'example.com/lax': '2' } }));
  const told = async () =>
    [
      (await world.bucket(ns, 'lax'))?.status.conditions[0],
      ...(await world.events('default', 'OverLimit')),
    ].filter((one) => /since whenExhausted is Warn$/.test(one?.message)).length;
  await eventually(t, told, 2, 'the condition and the Event');
});

t.test('deleting a profile that has queued pods warns', async (t) => {
  const profile = exampleProfile('queued', { whenExhausted: 'Queue' });
  await world.enforce(profile);
  const ns = await world.namespace('queued');
  await world.mustCreate(pod(ns, 'p', { requests: { 'example.com/queued': '1' } }));
  await expectMetric(t, 'berth_queue_length', 1);
  t.match(
    (await world.kubectl(['delete', 'dprof', 'queued'])).stderr,
    /^Warning: this releases 1 queued pod, with no limit on queued/,
  );
});

t.test(
  'as with the chart, a labelled role reaches Berth, and a tenant can read its quota claims',
  async (t) => {
    const rules = [{ apiGroups: [''], resources: ['services'], verbs: ['get', 'list', 'watch'] }];
    const labels = { 'berth.dev/aggregate-to-berth': 'true' };
    await world.apply({
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'ClusterRole',
      metadata: { name: 'services', labels },
      rules,
    });
    await world.enforce(registration('services'), claimPolicy('services', 'v1 Service', { services: 1 }));
    const tenant = await world.tenant(t, 'marker');
    t.equal((await tenant.claims('marker')).length, 1);
  },
);

t.test('a replica that cannot sync says why in its readiness, its log and doctor', async (t) => {
  const faults = { nodes: 500, deviceprofiles: 404, allowancebuckets: 500 };
  proxy.fault = (line) => faults[/^GET \S*\/(\w+)\?/.exec(line)?.[1]];
  await replica.process.stop('SIGTERM');
  const causes = [
    'DeviceProfile.berth.dev: cannot list deviceprofiles.berth.dev: the API server answers 404',
    'Node: cannot list nodes: injected fault',
    'AllowanceBucket.berth.dev: cannot list allowancebuckets.berth.dev: injected fault',
  ];
  const all = (before) => new RegExp(causes.map((cause) => before + cause).join('[^]*'));
  await eventually(t, readiness, new RegExp(`^503 waiting[^]*${all('\\n').source}`), 'its readiness');
  await eventually(t, () => replica.process.log, all('"'), 'its log');
  await eventually(t, doctor, all('fail +webhook: the replica \\S+ was not in sync \\d+ s ago: '), 'doctor');

  proxy.fault = () => undefined;
  await eventually(t, readiness, '200 ok\n', 'it recovers');
  await eventually(t, async () => (await doctor()).match(/.*not in sync.*/g), null, 'doctor agrees');
});

t.test('doctor says why a profile gets no status', async (t) => {
  proxy.fault = (line) => (/^PUT .*deviceprofiles\/mute\/status/.test(line) ? 422 : undefined);
  await world.mustCreate(exampleProfile('mute'));
  await eventually(
    t,
    doctor,
    /statuses: cannot update deviceprofiles.berth.dev\/status: injected fault[^]*mute is not Ready \(NoStatus\)/,
    'doctor',
  );
});

t.test('a replica whose list of pods hangs says so, and shows no team to any caller', async (t) => {
  proxy.fault = (line) => (line.startsWith('GET /api/v1/pods?') ? 'hang' : undefined);
  await replica.process.stop('SIGTERM');
  await eventually(
    t,
    readiness,
    '503 waiting for the first lists\nPod: the API server has yet to finish the first list\n',
    'its readiness',
  );
  t.notMatch(await (await fetch(replica.metricsUrl)).text(), /consumer_name/);
});
