// Namespaces outside a profile, grants with dates, and autoscalers: what an admin is told, and what a tenant is not.
import t from 'tap';
import { configMap, draTemplate, gpus, grant, namespace, plainProfile, pod } from '../test/builders.ts';
import { poolGrant, sharingSpec } from '../test/sharing/builders.ts';
import { CHROMIUM, launchBrowser, openPage, startDashboard } from './browser.ts';
import { BERTH, eventually, run, waitFor, World } from './world.ts';

const world = await World.start(t);
await world.namespace('lab', {});
const strays = [pod('lab', 'plugin', { gpus: 3 }), pod('lab', 'dra', { templates: ['two'] })];
await world.mustCreate(draTemplate('lab', 'two', [gpus(2)]), ...strays);
await Promise.all(strays.map(world.nodeOf));
const profile = plainProfile(sharingSpec());
await world.enforce(profile, poolGrant({ gpu: 80 }), grant('*', { gpu: 32 }, { name: 'every-team' }));
for (const name of ['vision', 'speech']) await world.namespace(name);
const doctor = async () => (await world.berth(['doctor'])).stdout;

await t.test('a deadline adds to the default, and a second one that overbooks the pool warns', async (t) => {
  const deadline = (team, spec) => grant(team, { gpu: 16 }, { notAfter: '2100-03-01T00:00:00Z', ...spec });
  await world.enforce(deadline('vision'));
  await eventually(t, async () => (await world.bucket('vision'))?.status?.limit, 48, 'the limit');

  const overbooked = 'will have 80 for shares of 96 from 2100-02-15T00:00:00Z until 2100-03-01T00:00:00Z';
  const { warnings } = await world.create(deadline('speech', { notBefore: '2100-02-15T00:00:00Z' }));
  t.match(warnings.join(), overbooked);
  await eventually(t, doctor, RegExp(`warn .* will be too small for its shares\n.*${overbooked}`), 'doctor');
});

await t.test('an admin sees the devices that nobody pays for, and a tenant does not', async (t) => {
  const held = { amount: 5, namespaceCount: 1, namespaces: [{ name: 'lab', amount: 5 }] };
  await eventually(t, async () => (await world.get(profile)).status.ungoverned, held, 'the status', 90_000);

  const tenant = await world.kubeconfigOf({ namespace: 'vision', name: 'default' });
  await world.tenant(t, 'vision');
  const [table, json, findings, ofTenant] = await Promise.all([
    world.berth(['usage']),
    world.berth(['usage', '-o', 'json']),
    doctor(),
    run([...BERTH, 'usage', '-n', 'vision', '-o', 'json', `--kubeconfig=${tenant}`]),
  ]);
  t.match(table.stdout, /UNGOVERNED IN .*\nlab +gpu +5 +DeviceProfile gpu does not govern/);
  t.strictSame(JSON.parse(json.stdout).ungoverned, [{ namespace: 'lab', resourceType: 'gpu', amount: 5 }]);
  t.match(findings, /warn +namespaces: nobody pays for 5 gpu in 1 namespace .*: lab \(5\)/);
  t.strictSame(Object.keys(JSON.parse(ofTenant.stdout)), ['buckets', 'shares']);
  t.notMatch(ofTenant.stdout + ofTenant.stderr, /\blab\b/);
});

await t.test('so does the dashboard', { skip: !CHROMIUM && 'there is no chromium on PATH' }, async (t) => {
  const [browser, { address }] = await Promise.all([
    launchBrowser(t),
    startDashboard(t, world.sandbox.plane.kubeconfig),
  ]);
  const { rowsOf } = await openPage(browser, address);
  await eventually(t, async () => (await rowsOf('Nobody pays for')).join(), /^lab\|gpu\|5\|/, 'the row');
});

await t.test("a profile's status and doctor say what an unset nodePool means, and why", async (t) => {
  const taken = async () =>
    Object.values((await world.get(profile)).status.nodePool ?? {})
      .sort()
      .join(' ');
  /** Berth looks again at once when a profile comes to depend on the answer. */
  const lookAgain = async () => {
    await world.patch(profile, { spec: { nodePool: 'Autoscaled' } });
    await eventually(t, taken, /^Autoscaled Stated /, 'stated');
    await world.patch(profile, { spec: { nodePool: null } });
  };
  await eventually(t, taken, /^Fixed NoAutoscalerSeen /, 'no autoscaler');
  t.match(await doctor(), /ok +nodes: DeviceProfile gpu takes its node pool as Fixed: .* no node autoscaler/);

  await world.mustCreate(configMap('lab', 'cluster-autoscaler-status'));
  await lookAgain();
  await eventually(t, taken, /^AutoscalerSeen Unknown .* lab\/cluster-autoscaler-status/, 'its ConfigMap');

  await world.apply({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'nodepools.karpenter.sh' },
    spec: {
      group: 'karpenter.sh',
      scope: 'Cluster',
      names: { kind: 'NodePool', plural: 'nodepools' },
      versions: [
        { name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } },
      ],
    },
  });
  await waitFor('its API', () => world.admin.getPath('/apis/karpenter.sh'));
  await lookAgain();
  await eventually(t, taken, /^AutoscalerSeen Unknown .* Karpenter's API/, 'Karpenter');
});

await t.test('Berth is called when the labels of a namespace change, and only then', async (t) => {
  const calls = async () =>
    (await world.kubectl(['get', '--raw', '/metrics'])).stdout.match(
      /^apiserver_admission_webhook_request_total\{.*"namespace-labels.berth.dev".*/gm,
    );
  await world.mustCreate(namespace('new'));
  await world.patch(namespace('new'), { metadata: { annotations: { note: 'not a label' } } });
  t.equal(await calls(), null);
  await world.patch(namespace('new'), { metadata: { labels: { floor: '2' } } });
  t.equal((await calls()).length, 1);
});

await t.test('taking a label off warns, and is admitted while Berth is down', async (t) => {
  const unlabel = (...flags) => world.kubectl(['label', 'namespace', 'vision', 'team-', ...flags]);
  await eventually(
    t,
    async () => (await unlabel('--dry-run=server')).stderr,
    /^Warning: this takes the namespace vision out of DeviceProfile gpu, so .* becomes unlimited/,
    'the warning',
  );
  await Promise.all(world.sandbox.replicas.map((replica) => replica.process.stop()));
  t.strictSame(await unlabel(), { code: 0, stdout: 'namespace/vision unlabeled\n', stderr: '' });
});
