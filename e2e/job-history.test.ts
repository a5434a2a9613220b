// `berth jobs`, for an admin and for the view role, through an eviction and a killed leader.
import { parse } from 'csv-parse/sync';
import t from 'tap';
import { JOB_RECORDS } from '../src/api/job-record.ts';
import { DEFAULT_INSTALLATION } from '../src/api/names.ts';
import { LEASES, PODS } from '../src/api/resource.ts';
import { draTemplate, gpuProfile, gpus, inGroup, job, nicProfile, nics } from '../test/builders.ts';
import { ON_A100, ON_H100, pod, withPriority, workloadPolicy } from '../test/builders.ts';
import { poolOf } from './lending.ts';
import { leaderOf, queueOf } from './queueing.ts';
import { BERTH, eventually, run, waitFor, World } from './world.ts';

const world = await World.start(t, { replicas: 2 });
await world.enforce(
  gpuProfile({ whenExhausted: 'Queue' }),
  nicProfile({ quota: 'Enforced', whenExhausted: 'Warn' }),
  workloadPolicy('users', {
    namespaceSelector: { matchLabels: { team: 'viewed' } },
    user: "{{ trigger.metadata.annotations['user'] }}",
  }),
);
const { end, told } = queueOf(world);

const listed = async (ns) => JSON.parse((await world.berth(['jobs', '-n', ns, '-o', 'json'])).stdout);
/** Starting the command is slow, so the wait is on the summary, which is written after the records. */
async function published(ns, count, profile = 'gpu') {
  const summary = { apiVersion: 'berth.dev/v1alpha1', kind: 'QuotaSummary' };
  const read = () => world.get({ ...summary, metadata: { namespace: ns, name: profile } });
  await waitFor(`${count} rows in ${ns}`, async () => (await read())?.status.recent?.length >= count, {
    timeout: 60_000,
  });
}
const onceEnded = (ns, count) => published(ns, count).then(() => listed(ns));
const brief = ({ rows }) =>
  rows.map(({ kind, name, pods, gpus, outcome }) => `${kind}/${name} ${pods}x ${gpus} ${outcome}`).sort();
const isRunning = (one) =>
  waitFor('it to run', async () => (await world.get(one)).status.phase === 'Running');
const evict = ({ metadata }) =>
  world.admin.create(
    PODS,
    { apiVersion: 'policy/v1', kind: 'Eviction', metadata },
    { subresource: 'eviction' },
  );

async function outcomes(t) {
  const ns = await world.team('ends', { gpu: 8, 'gpu/h100': 8, nic: 8 });
  await world.apply(draTemplate(ns, 'pair', [gpus(1), nics(1)]));
  const [done, oom, drained] = ['done', 'oom', 'drained'].map((name) =>
    pod(ns, name, { gpus: 1, ...ON_A100, metadata: withPriority(-5) }),
  );
  const [dra, never] = [pod(ns, 'dra', { templates: ['pair'] }), pod(ns, 'never', { gpus: 9, ...ON_H100 })];
  const late = job(ns, 'late', 1, {
    gpus: 1,
    labels: {},
    activeDeadlineSeconds: 1,
    spec: { backoffLimit: 0 },
  });
  await world.mustCreate(done, oom, drained, dra, late, never, pod(ns, 'no-devices'));
  await Promise.all([done, oom, drained, dra].map(isRunning));
  await end('Succeeded', done, dra);
  const killed = { name: 'main', image: 'image:1', imageID: '', ready: false, restartCount: 0 };
  const state = { terminated: { exitCode: 137, reason: 'OOMKilled' } };
  await world.patch(
    oom,
    { status: { phase: 'Failed', containerStatuses: [{ ...killed, state }] } },
    'status',
  );
  await evict(drained);
  await world.remove(never, pod(ns, 'no-devices'));

  const { rows, gaps } = await onceEnded(ns, 6);
  t.match(Object.fromEntries(rows.map((row) => [row.name, row])), {
    done: { kind: 'Pod', gpus: 1, model: 'a100', priority: -5, outcome: 'Succeeded', duration: Number },
    oom: { outcome: 'Failed', reason: 'OOMKilled' },
    drained: { outcome: 'Evicted', reason: /drain/ },
    dra: { gpus: 1, model: /^[ah]100$/, outcome: 'Succeeded' },
    late: { kind: 'Job', timeLimit: 1, outcome: 'Failed', reason: 'DeadlineExceeded' },
    never: { gpus: 9, model: 'h100', outcome: 'Deleted', started: undefined, duration: undefined },
  });
  t.strictSame([rows.length, gaps], [6, []]);
}

async function groupWithReplacement(t) {
  const ns = await world.team('group', { gpu: 4 });
  const [first, second, spare] = ['a', 'b', 'c'].map((name) =>
    pod(ns, name, { gpus: 2, metadata: inGroup('train', 2) }),
  );
  await world.mustCreate(first, second);
  await Promise.all([first, second].map(isRunning));
  const { creationTimestamp } = (await world.get(first)).metadata;
  await world.remove(first);
  await world.mustCreate(spare);
  await isRunning(spare);
  await end('Succeeded', second, spare);
  const listing = await onceEnded(ns, 1);
  t.strictSame(brief(listing), ['Group/train 2x 4 Succeeded']);
  t.equal(listing.rows[0].submitted, creationTimestamp);
}

async function viewRole(t) {
  const ns = await world.team('viewed', { gpu: 1 });
  const user = '=cmd|"x",\u001b[31m';
  const metadata = { annotations: { user } };
  const owner = { apiVersion: 'none.example/v1', kind: 'Odd', name: '@sum(1)\n', uid: 'u', controller: true };
  const odd = pod(ns, 'odd', { gpus: 1, metadata: { ...metadata, ownerReferences: [owner] } });
  const [runs, waits] = ['runs', 'waits'].map((name) =>
    pod(ns, name, { gpus: 1, metadata: { annotations: { user: 'ann' } } }),
  );
  await world.kubectl([
    'create',
    'rolebinding',
    'v',
    '-n',
    ns,
    '--clusterrole=view',
    `--serviceaccount=${ns}:default`,
  ]);
  await world.mustCreate(odd);
  await end('Succeeded', odd);
  await world.mustCreate(runs);
  await isRunning(runs);
  await world.mustCreate(waits);
  await told(t, ns, 'waits', 'waiting for room');
  const forAdmin = await onceEnded(ns, 1);

  const kubeconfig = await world.kubeconfigOf({ namespace: ns, name: 'default' });
  const asViewer = (...args) => run([...BERTH, 'jobs', ...args, `--kubeconfig=${kubeconfig}`]);
  const [csv, table, all, other] = await Promise.all([
    asViewer('-n', ns, '-o', 'csv'),
    asViewer('-n', ns, '--user', user),
    asViewer(),
    asViewer('-n', 'ends'),
  ]);
  t.match(forAdmin.rows, [{ name: owner.name, user }, { outcome: 'Running' }, { outcome: 'Waiting' }]);
  t.match(parse(csv.stdout, { columns: true }), [
    { kind: 'Odd', name: "'@sum(1)\\u000a", user: `'=cmd|"x",\\u001b[31m`, outcome: 'Succeeded' },
    { name: 'runs', gpus: '1', outcome: 'Running' },
    { name: 'waits', started: /^$/, outcome: 'Waiting', reason: /waiting for room/ },
  ]);
  t.match(csv.stderr, /^note: .* only the namespace's last 50/);
  t.match(
    table.stdout,
    /^JOB +USER .* WAITED +RAN +OUTCOME +REASON\nOdd\/@sum\(1\)\\u000a .*\\u001b.* Succeeded\n$/,
  );
  t.match(all, { code: 1, stderr: /add -n NAMESPACE/ });
  t.match(other, { code: 1, stdout: /^$/, stderr: /ask for the view role there/ });
}

async function withLoan() {
  const pool = await poolOf(world, 'lent', { shares: [1, 1], pool: 2, whenExhausted: 'Queue' });
  const labels = { 'berth.dev/preemptible': 'true' };
  await world.mustCreate(job(pool.teams[1], 'loan', 1, { ...pool.asking({ count: 2 }), labels }));
  return pool;
}

t.jobs = 3;
const [pool] = await Promise.all([
  withLoan(),
  t.test('each way to end has its outcome and its cause', outcomes),
  t.test('a group is one row, through the replacement of a member', groupWithReplacement),
  t.test('the view role sees its own namespace, and names stay text', viewRole),
]);

await t.test(
  'a killed leader loses no row, nor why it evicted, and its successor writes none twice',
  async (t) => {
    const [lender, borrower] = pool.teams;
    const [before, after] = [pool.firm(lender, 'before'), pool.firm(lender, 'after')];
    await pool.settled(borrower, 1);
    const leader = await leaderOf(world);
    const versions = async () => (await world.admin.list(JOB_RECORDS)).map(({ spec }) => spec.data).join();
    const written = await versions();
    await world.mustCreate(before);
    await eventually(t, async () => (await versions()) !== written, true, 'the cause is stored');
    await isRunning(before);
    await world.mustCreate(after);
    await waitFor('the Job to queue again', async () =>
      (await world.pods(borrower)).some(({ spec }) => spec.schedulingGates),
    );
    leader.restarts = false;
    process.kill(leader.process.pid, 'SIGKILL');
    await world.remove(after);
    await end('Failed', before);
    // As if the Lease had run out, which takes 15 s.
    await world.admin.patch(LEASES, DEFAULT_INSTALLATION, { spec: { leaseDurationSeconds: 1 } });

    await published(lender, 2, 'lent');
    const { rows, gaps } = JSON.parse((await world.berth(['jobs', '-o', 'json'])).stdout);
    const of = (ns) => ({ rows: rows.filter(({ namespace }) => namespace === ns) });
    t.strictSame(brief(of(lender)), ['Pod/after 1x 1 Deleted', 'Pod/before 1x 1 Failed']);
    t.match(of(borrower).rows, [
      {
        kind: 'Job',
        name: 'loan',
        preemptible: true,
        outcome: 'Evicted',
        reason: /^evicted to return borrowed/,
      },
      { kind: 'Job', name: 'loan', outcome: /Waiting|Running/ },
    ]);
    t.strictSame([of(borrower).rows.length, of('ends').rows.length, gaps], [2, 6, []]);
  },
);
