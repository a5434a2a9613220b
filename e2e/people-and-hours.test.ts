// examples/whole-cluster.yaml, from its admin's side and from a researcher's.
import t from 'tap';
import { addNode, simulatedNode } from '../src/sandbox/fleet.ts';
import { readExample } from '../src/sandbox/manifests.ts';
import { GPU, grant, job, MODEL_LABEL, pod, range } from '../test/builders.ts';
import { preemptible } from '../test/sharing/builders.ts';
import { reclaimedIn } from './lending.ts';
import { lifeOf, reportOnceIdle, sleeper } from './metered-pods.ts';
import { queueOf } from './queueing.ts';
import { BERTH, eventually, run, waitFor, World } from './world.ts';

const world = await World.start(t, { replicas: 2, fleet: false });
const on = (product) => ({ nodeSelector: { [MODEL_LABEL]: product } });
const [H100S, L4S] = [on('NVIDIA-H100-80GB-HBM3'), on('NVIDIA-L4-SHARED')];
for (const i of range(8))
  await addNode(world.admin, simulatedNode(`h100-${i}`, H100S.nodeSelector, { [GPU]: 8 }));
await addNode(world.admin, simulatedNode('l4', L4S.nodeSelector, { [GPU]: 16 }));
const example = readExample('whole-cluster.yaml');
example.find(({ kind }) => kind === 'DeviceProfile').spec.sharing.minRunTime = '1s';
await world.enforce(...example);
const team = (name, labels = {}) => world.namespace(name, { team: name, ...labels });
const { expectReleased, told } = queueOf(world);
const berthAs = async (ns, ...args) =>
  run([...BERTH, ...args, `--kubeconfig=${await world.kubeconfigOf({ namespace: ns, name: 'default' })}`]);
const bind = (ns, role, account = 'default') =>
  world.kubectl([
    'create',
    'rolebinding',
    role,
    '-n',
    ns,
    `--clusterrole=${role}`,
    `--serviceaccount=${ns}:${account}`,
  ]);

await t.test('a loan of the whole pool is returned to a team that has only the default', async (t) => {
  const [sweep, owner] = [await team('sweep'), await team('owner')];
  const loans = range(8).map((i) => preemptible(sweep, `p${i}`, { gpus: 8, ...H100S }));
  await world.mustCreate(...loans);
  await Promise.all(loans.map(world.nodeOf));
  await world.mustCreate(pod(owner, 'firm', { gpus: 8, ...H100S }));
  await world.nodeOf(pod(owner, 'firm'));
  await eventually(t, async () => (await reclaimedIn(world, sweep)).length, 1, 'one victim');
  await world.remove(...loans, pod(owner, 'firm'));
});

t.jobs = 4;

t.test('a researcher with the view role sees the default limit, the line and the reason', async (t) => {
  const ns = await team('vision');
  await bind(ns, 'view');
  await world.mustCreate(
    pod(ns, 'running', { gpus: 8, ...H100S }),
    job(ns, 'train', 2, { gpus: 1, ...H100S }),
  );
  const usage = async () => (await berthAs(ns, 'usage', '-n', ns)).stdout;
  const expected =
    /Team\/vision +gpu +█{20} +8 +8 \(default\)[^]*Pod vision\/running +gpu +8 +Running +\d+s +-[^]*Job vision\/train +1 +2 +gpu +2 +waiting for room: Team vision/;
  await eventually(t, usage, expected, 'berth usage');
  t.match((await world.berth(['usage', '-n', ns])).stdout, expected, 'as an admin sees it');
  t.match(await berthAs(ns, 'usage'), { code: 1, stderr: 'add -n NAMESPACE' });
  t.match(await berthAs(ns, 'usage', '-n', 'sweep'), { code: 1, stdout: /^$/ });
  const asViewer = `--as=system:serviceaccount:${ns}:default`;
  await eventually(
    t,
    async () => (await world.kubectl(['get', 'quotasummary', '-n', ns, asViewer])).stdout,
    /^NAME +USAGE +WAITING +INCOMPLETE +UPDATED +AGE\ngpu +Team vision gpu: 8\/8, .*each User gpu: 2, .* 1 +0 /,
    'the summary',
  );
  t.equal(await world.bucket('*'), undefined, 'a default has no bucket');
});

t.test(
  "a hub's users each have the default limit from their first pod, and a notebook past it is refused",
  async (t) => {
    const ns = await team('hub', { app: 'hub' });
    await world.mustCreate({
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { namespace: ns, name: 'hub' },
    });
    await bind(ns, 'edit', 'hub');
    const hub = await world.as(t, { namespace: ns, name: 'hub' });
    await waitFor('the role to apply', () => hub.pods(ns));
    const notebook = (user, name) =>
      pod(ns, name, { gpus: 1, ...H100S, metadata: { annotations: { 'hub.jupyter.org/username': user } } });
    const [ada, bob] = ['Some.User@example.org', 'oidc:12 34'];
    await hub.mustCreate(notebook(ada, 'a0'), notebook(ada, 'a1'), notebook(bob, 'b0'));
    await expectReleased(t, ns, 'a0', 'a1', 'b0');
    await eventually(
      t,
      async () => (await hub.create(notebook(ada, 'a2'), { query: { dryRun: 'All' } })).message,
      /^exceeded quota: User Some.User@example.org, gpu: requested 1, used 2, limited 2/,
      'the third',
    );
    await eventually(
      t,
      async () => (await world.berth(['usage', '-n', ns])).stdout,
      /User\/oidc:12 34 +gpu +\S+ +1 +2 \(default\)[^]*Pod hub\/b0 +gpu +1 +Running +\S+ +oidc:12 34/,
      'usage names the user',
    );

    for (const resource of ['quotasummaries', 'usagerecords', 'pastuserecords'])
      for (const verb of ['create', 'update', 'patch', 'delete'])
        t.equal(
          (
            await world.kubectl([
              'auth',
              'can-i',
              verb,
              resource,
              '-n',
              ns,
              '--as=system:serviceaccount:hub:hub',
            ])
          ).stdout,
          'no\n',
          `${verb} ${resource}`,
        );
  },
);

t.test('four shared GPUs count as one, and a report prices each as a device', async (t) => {
  const ns = await team('light');
  const brief = sleeper(ns, 'brief', 10, L4S, 4);
  await world.mustCreate(brief);
  await eventually(t, () => world.used(ns), 1, 'its weight');
  const [start, end] = await lifeOf(world, brief);
  const ran = end - start;
  const settled = (await reportOnceIdle(world, ns, 'Team,model')).rows.find(({ Team }) => Team === ns);
  t.match(settled, { model: 'l4-shared', resourceType: 'gpu', currency: 'USD' });
  t.ok(Math.abs(settled.hours * 3600 - ran) <= 2.01, `${settled.hours} h, for a pod that ran ${ran} s`);
  t.ok(Math.abs(settled.cost - settled.hours * 4 * 1.2) < 1e-5, `it cost ${settled.cost}`);
});

t.test('a spent budget keeps new pods waiting until a top-up, and leaves running ones', async (t) => {
  const ns = await world.team('thrifty', { 'gpu/hours': '5m' });
  await world.mustCreate(pod(ns, 'first', { gpus: 4, ...H100S }));
  await eventually(
    t,
    async () => (await world.bucket(ns, 'gpu/hours'))?.status?.available,
    0,
    'its bucket shows that',
  );
  const next = pod(ns, 'next', { gpus: 1, ...H100S });
  await eventually(
    t,
    async () => (await world.create(next, { query: { dryRun: 'All' } })).warnings.join(),
    /the budget of 0.005 is spent/,
    'a warning',
  );
  await world.mustCreate(next);
  await told(
    t,
    ns,
    'next',
    /^waiting for hours: Team thrifty, gpu\/hours: the budget of 0.005 is spent; it renews on \d{4}-(01|04|07|10)-01 \(UTC\)$/,
  );
  await expectReleased(t, ns, 'first');
  await eventually(
    t,
    async () =>
      (await world.metric('berth_consumer_hours_spent{consumer_kind="Team",consumer_name="thrifty"')) >=
      0.005,
    true,
    'its metric',
  );
  await world.enforce(grant(ns, { 'gpu/hours': 100 }, { name: 'top-up', notAfter: '2099-01-01T00:00:00Z' }));
  await expectReleased(t, ns, 'first', 'next');
});
