// `berth usage`, the dashboard, the summary and the Event all show the leader's one plan.
import t from 'tap';
import { secondsOf, timeOf } from '../src/api/calendar.ts';
import { QUOTA_SUMMARIES } from '../src/api/quota-summary.ts';
import { NODES } from '../src/api/resource.ts';
import { addNode } from '../src/sandbox/fleet.ts';
import { ClusterReader } from '../src/dashboard/cluster-reader.ts';
import {
  berth,
  claimPolicy,
  inGroup,
  job,
  plainProfile,
  pod,
  range,
  registration,
} from '../test/builders.ts';
import { LEVELS, nodeAt } from '../test/racked-nodes.ts';
import { addLargeNode, NO_LIMIT, queueOf } from './queueing.ts';
import { BERTH, eventually, run, waitFor, World } from './world.ts';

const world = await World.start(t, { fleet: false });
const { expectReleased, told } = queueOf(world);
const seats = (count) =>
  claimPolicy(
    'seats',
    'v1 Pod',
    { seat: `{{ 'nvidia.com/gpu' in podRequests ? ${count} : 0 }}` },
    { namespaceSelector: { matchLabels: { team: 'edited' } } },
  );
await world.enforce(plainProfile({ whenExhausted: 'Queue' }), registration('seat'), seats(2));
const dashboard = new ClusterReader(world.admin, undefined, () => {});
t.teardown(() => dashboard.close());

async function usage(ns, kubeconfig = world.sandbox.plane.kubeconfig) {
  const { stdout } = await run([...BERTH, 'usage', '-n', ns, '-o', 'json', `--kubeconfig=${kubeconfig}`]);
  return JSON.parse(stdout);
}

const reasonsIn = async (ns) => ({
  usage: (await usage(ns)).buckets[0].waiting[0]?.reason,
  dashboard: (await dashboard.team('Team', ns)).waiting[0]?.reason,
  summary: (await world.admin.get(QUOTA_SUMMARIES, { namespace: ns, name: 'gpu' }))?.status.waiting[0]
    ?.reason,
  event: (await world.events(ns, 'QuotaQueued'))
    .sort((a, b) => Number(BigInt(a.metadata.resourceVersion) - BigInt(b.metadata.resourceVersion)))
    .at(-1)?.message,
});

await t.test(
  'every reader gives one reason after a ClaimCreationPolicy is edited while a pod waits',
  async (t) => {
    const ns = await world.team('edited', { gpu: 1, seat: 1 });
    await world.mustCreate(pod(ns, 'p', { gpus: 1 }));
    const reasons = () => reasonsIn(ns);
    const fromAll = (seats) => {
      const reason = `needs more than its limit, and holds up no other pod: Team edited, seat: requested ${seats}, used 0, limited 1`;
      return { usage: reason, dashboard: reason, summary: reason, event: reason };
    };
    await eventually(t, reasons, fromAll(2), 'before');

    await world.enforce(seats(3));
    const queued = async () =>
      (await dashboard.team('Team', ns)).accounts.map(({ type, queued }) => `${type} ${queued.text}`);
    await eventually(t, queued, ['gpu 1', 'seat 3'], 'the new cost');
    await eventually(t, reasons, fromAll(3), 'after');
  },
);

await t.test('a tenant sees the whole of a line that is longer than its summary', async (t) => {
  const ns = await world.team('long', { gpu: 1 });
  await world.tenant(t, ns);
  const kubeconfig = await world.kubeconfigOf({ namespace: ns, name: 'default' });
  await world.mustCreate(...range(53).map((i) => pod(ns, `p${i}`, { gpus: 2 })));
  const line = async () => {
    const [{ queued, waiting } = { waiting: [] }] = (await usage(ns, kubeconfig)).buckets;
    return { queued, places: waiting.map(({ position, code }) => `${position} ${code}`) };
  };
  await eventually(
    t,
    line,
    { queued: 106, places: range(53).map((i) => `${i + 1} ExceedsLimit`) },
    'the line',
  );
});

await t.test('every reader names the pod that keeps a group incomplete, until it runs', async (t) => {
  await addLargeNode(world);
  const ns = await world.team('stuck', { gpu: 2 });
  await world.apply({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'RoleBinding',
    metadata: { namespace: ns, name: 'view' },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' },
    subjects: [{ kind: 'ServiceAccount', namespace: ns, name: 'default' }],
  });
  const viewer = await world.kubeconfigOf({ namespace: ns, name: 'default' });
  const train = job(ns, 'train', 2, { gpus: 1 });
  const [container] = train.spec.template.spec.containers;
  const working = { ...container };
  container.image = 'registry.invalid/train';
  await world.mustCreate(train);
  const [mended, stuck] = await waitFor('its pods', async () => {
    const pods = await world.pods(ns);
    return pods.length === 2 && pods.every(({ spec }) => spec.nodeName) && pods;
  });
  const mend = async (one) => {
    const patch = JSON.stringify({ spec: { containers: [{ name: working.name, image: working.image }] } });
    t.equal((await world.kubectl(['patch', 'pod', '-n', ns, one.metadata.name, '-p', patch])).stderr, '');
  };
  await mend(mended);

  const published = async () => ({
    summary: (await world.admin.get(QUOTA_SUMMARIES, { namespace: ns, name: 'gpu' }))?.status.incomplete.map(
      ({ reason }) => reason,
    ),
    dashboard: (await dashboard.team('Team', ns)).incomplete.map(({ reason }) => reason),
    metric: await world.metric(
      'berth_incomplete_groups{consumer_kind="Team",consumer_name="stuck",code="PodFailing"}',
    ),
  });
  const events = async (reason) =>
    (await world.events(ns, reason)).map(
      ({ type, involvedObject: { kind, name }, message }) => `${type} ${kind} ${name}: ${message}`,
    );
  const commands = () =>
    Promise.all([
      usage(ns, viewer),
      world.berth(['doctor']),
      world.kubectl(['get', 'quotasummary', '-n', ns]),
    ]);

  const { name } = stuck.metadata;
  const reason = `1 of the 2 pods that it needs are running: pod ${name} is in ImagePullBackOff`;
  await eventually(t, published, { summary: [reason], dashboard: [reason], metric: 1 }, 'incomplete');
  await eventually(t, () => events('GroupIncomplete'), [`Warning Job train: ${reason}`], 'the Warning');
  t.match(await commands(), [
    {
      incomplete: [
        { kind: 'Job', name: 'train', code: 'PodFailing', pod: name, reason, takenBackFrom: /Z$/ },
      ],
    },
    {
      code: 0,
      stdout: RegExp(
        `warn  groups: Job stuck/train has been incomplete since \\S+ ${reason}\n.*describe pod`,
      ),
    },
    { stdout: /WAITING +INCOMPLETE .*\ngpu .* 0 +1 / },
  ]);

  await mend(stuck);
  await eventually(t, published, { summary: [], dashboard: [], metric: 0 }, 'whole');
  await eventually(
    t,
    () => events('GroupWhole'),
    ['Normal Job train: all the pods that it needs are running'],
    'the Normal Event',
  );
  const [{ incomplete }, doctor] = await commands();
  t.equal(incomplete, undefined);
  t.match(doctor.stdout, 'ok    groups: no summary reports');
});

await t.test(
  "every reader has a holder's end as a start, and only a pod that ends by then passes",
  async (t) => {
    const ns = await world.team('timed', { gpu: 4 });
    const limited = (name, gpus, hours) =>
      pod(ns, name, { gpus, activeDeadlineSeconds: hours * 3600, terminationGracePeriodSeconds: 20 });
    const holder = limited('holder', 2, 2);
    await world.mustCreate(holder);
    await world.nodeOf(holder);
    const startTime = await waitFor('its start', async () => (await world.get(holder)).status.startTime);
    await world.mustCreate(limited('large', 4, 1));

    const starts = async () => {
      const [event] = (await world.events(ns, 'QuotaQueued')).filter(
        ({ involvedObject }) => involvedObject.name === 'large',
      );
      const summary = await world.admin.get(QUOTA_SUMMARIES, { namespace: ns, name: 'gpu' });
      return [
        summary?.status.waiting[0],
        (await dashboard.team('Team', ns)).waiting[0],
        event && JSON.parse(event.metadata.annotations['berth.dev/place']),
      ].map((one) => one?.expectedStart);
    };
    const end = timeOf(secondsOf(startTime) + 2 * 3600 + 20);
    await eventually(t, starts, [end, end, end], 'its time limit and grace after its start');
    await told(t, ns, 'large', `^waiting for room: .*; it is expected to start at ${end}$`);

    await world.mustCreate(limited('long', 1, 3));
    await world.mustCreate(limited('short', 1, 1));
    await expectReleased(t, ns, 'holder', 'short');
    t.match(
      (await world.berth(['usage', ns])).stdout,
      new RegExp(`^Pod timed/large +1 +1 +gpu +4 +${end} \\(in \\w+\\) +waiting for room`, 'm'),
      'which is no later for it',
    );
    await world.remove(holder);
    await world.remove(limited('short', 1, 1));
    await expectReleased(t, ns, 'large');
  },
);

await t.test(
  'every reader gives one reason for a wait for a rack, and doctor names the group once it is split',
  async (t) => {
    const RACK = LEVELS[1].nodeLabel;
    await world.enforce(plainProfile({ whenExhausted: 'Queue', nodePool: 'Fixed', topology: LEVELS }));
    for (const name of ['r0', 'r1']) await addNode(world.admin, nodeAt(name, 'b1/r1'));
    const ns = await world.team('racked', { gpu: 24 });
    const holder = pod(ns, 'holder', { gpus: 8, nodeName: 'r0', terminationGracePeriodSeconds: 0 });
    const { labels, annotations } = inGroup('g', 2);
    const metadata = { labels, annotations: { ...annotations, 'berth.dev/require-topology': 'rack' } };
    const members = range(2).map((i) =>
      pod(ns, `g${i}`, { gpus: 8, metadata, nodeSelector: { [RACK]: 'r1' } }),
    );
    await world.mustCreate(holder, ...members);
    const reason =
      'waiting for room for 2 pods in one rack: the best rack has room for 1; room is kept for it on r0, r1' +
      NO_LIMIT;
    const fromAll = { usage: reason, dashboard: reason, summary: reason, event: reason };
    await eventually(t, () => reasonsIn(ns), fromAll, 'while it waits');

    await world.remove(holder);
    for (const member of members) {
      await world.nodeOf(member);
      const text = (await world.get(member)).metadata.annotations['berth.dev/device-locality'];
      t.strictSame(JSON.parse(text).topology, { block: 'b1', rack: 'r1' });
    }
    await world.admin.patch(NODES, { name: 'r1' }, { metadata: { labels: { [RACK]: 'r2' } } });
    t.match(
      (await world.berth(['doctor'])).stdout,
      'warn  topology: Group racked/g requires one rack, and its nodes are now in 2: r0 in b1/r1; r1 in b1/r2\n',
    );
  },
);

await t.test('a NodeReservation is checked, booked and shown, and a failed node is replaced', async (t) => {
  const nodes = { k0: 'b2/r1', k1: 'b2/r2', k2: 'b2/r2', k3: 'b2/r2' };
  for (const [name, path] of Object.entries(nodes)) await addNode(world.admin, nodeAt(name, path));
  const ns = await world.team('booker', { gpu: 8 });
  const launch = (spec = {}) =>
    berth('NodeReservation', 'launch', {
      profile: 'gpu',
      start: '2100-01-01T09:00:00+01:00',
      end: '2100-01-02T08:00:00Z',
      nodeSelector: { matchLabels: { [LEVELS[0].nodeLabel]: 'b2' } },
      nodes: 2,
      within: 'rack',
      for: { kind: 'Team', name: ns },
      ...spec,
    });
  t.match(await world.create(launch({ end: '2100-01-01T08:00:00Z' })), {
    code: 422,
    message: /spec.end: must be after spec.start/,
  });
  t.match(await world.create(launch({ start: '2100-01-01T08:00:00' })), {
    code: 422,
    message: /spec.start.* must be of type date-time/,
  });
  t.match(await world.create(launch()), {
    code: 200,
    warnings: [/the nodes have 16 gpu, and the limit of Team booker is as low as 8/],
  });

  const booked = async () => (await world.get(launch())).status?.nodes;
  await eventually(t, booked, ['k1', 'k2'], 'in one rack');
  t.match(
    (await world.kubectl(['get', 'nres'])).stdout,
    /^launch +booker .* Draining +2 +True +True +Booked/m,
  );
  await world.admin.patch(NODES, { name: 'k1' }, { spec: { unschedulable: true } });
  await eventually(t, booked, ['k2', 'k3'], 'after a cordon');

  await world.mustCreate(pod(await world.namespace('outside', {}), 'p', { gpus: 1, nodeName: 'k3' }));
  await world.admin.delete(NODES, { name: 'k2' });
  await eventually(t, () => world.reason(launch()), 'NodesFailed', 'with no node to spare');
  await eventually(
    t,
    () => world.metric('berth_booked_nodes_pods_in_the_way{reservation="launch"'),
    1,
    'the metric',
  );
  const { stdout } = await world.berth(['doctor']);
  t.match(
    stdout,
    /fail +bookings: NodeReservation launch is not Booked \(NodesFailed\)\n.*out of service: k1/,
  );
  t.match(
    stdout,
    'bookings: NodeReservation launch has 1 pod in the way: outside/p on k3 (not placed by Berth)',
  );
  t.match(stdout, /ok +CRDs: all/);
  await world.remove(launch());
});

await t.test(
  'with no leader, usage says so, and still lists a pod of which nothing is published',
  async (t) => {
    const [replica] = world.sandbox.replicas;
    replica.restarts = false;
    await replica.process.stop('SIGTERM');
    const text = async () => (await world.berth(['usage', 'long'])).stdout;
    await eventually(t, text, /Pod long\/p52 +\d+ [^]*No replica of Berth is leading/, 'the note');
    // Berth is not called for a namespace that it does not govern, so this pod is admitted while it is down.
    await world.mustCreate(pod(await world.namespace('plain', {}), 'late', { gates: ['berth.dev/quota'] }));
    t.match((await usage('plain')).alsoWaiting, [{ name: 'late', reason: /^no reason is published yet/ }]);
  },
);
