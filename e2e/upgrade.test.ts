// A rolling upgrade from each release, and back. The new chart is installed, and replicas of both serve side by side.
import t from 'tap';
import { secondsOf } from '../src/api/calendar.ts';
import { DEFAULT_INSTALLATION } from '../src/api/names.ts';
import { boundTimeOf } from '../src/api/pod.ts';
import { MUTATING_CONFIGURATIONS, SECRETS } from '../src/api/resource.ts';
import { gpuProfile, job, pod } from '../test/builders.ts';
import { RELEASES } from '../test/released/releases.ts';
import { reportOnceIdle } from './metered-pods.ts';
import { build, testLimitsAndQueue } from './mixed-replicas.ts';
import { addLargeNode, exampleProfile, leaderOf, queueOf, watchHolders } from './queueing.ts';
import { BERTH, eventually, run, waitFor, World } from './world.ts';

// A replica that has just started probes the webhook before any request can reach it.
const isComplaint = (line) => /"level":"(warn|error)"/.test(line) && !/failed calling webhook/.test(line);

async function upgradeAndRollBack(t, { commit, records }) {
  // Format 1 has neither groups nor metering.
  const isFormat1 = !records;
  // No earlier release works on long resourceVersions.
  const [earlierBerth, world] = await Promise.all([
    build(t, commit),
    World.start(t, { replicas: 0, longVersions: false }),
  ]);
  const { sandbox, admin } = world;
  await sandbox.installBerth({ command: earlierBerth, replicas: 1 });
  const [earlier] = sandbox.replicas;
  await addLargeNode(world, { 'example.com/tpu': 1000 });
  await world.enforce(
    gpuProfile({ whenExhausted: 'Queue', ...(!isFormat1 && { metering: {} }) }),
    exampleProfile('tpu'),
  );
  const { end, expectReleased, expectUsed, told } = queueOf(world);
  const holders = watchHolders(t, world);

  /** Stops the leader as a rollout does, and starts it again once the other leads. */
  async function handOver(t, from, to, meanwhile = async () => {}) {
    from.restarts = false;
    await from.process.stop('SIGTERM');
    t.equal(await leaderOf(world), to);
    await meanwhile();
    from.restarts = true;
    await waitFor('it to be back', () => from.process.running && from.ready);
  }

  /** A team whose limit is taken by `train-0` and `train-1`, which are a group where the writer knows of groups. */
  async function busyTeam(t, name, asGroup) {
    const ns = await world.team(name, { gpu: 2 });
    await world.mustCreate(job(ns, 'train', 2, { gpus: 1, ...(!asGroup && { labels: {} }) }));
    await expectReleased(t, ns, 'train-0', 'train-1');
    await world.mustCreate(pod(ns, 'next', { gpus: 2 }));
    await told(t, ns, 'next', /^waiting for room/);
    return ns;
  }
  const trainers = async (ns) => (await world.pods(ns)).filter(({ metadata }) => metadata.ownerReferences);
  const finish = async (t, ns) => {
    await end('Succeeded', ...(await trainers(ns)));
    await expectReleased(t, ns, 'next');
    t.equal(holders.peak(ns), 2);
  };
  const usageBy = async (berth, team) => {
    const { stdout } = await run([
      ...berth,
      'usage',
      '-o',
      'json',
      `--kubeconfig=${sandbox.plane.kubeconfig}`,
    ]);
    return JSON.parse(stdout).buckets.find(
      ({ consumer, resourceType }) => consumer.name === team && resourceType === 'gpu',
    );
  };

  const billed = pod(await world.team('billed', { gpu: 1 }), 'p', { gpus: 1 });
  await world.mustCreate(billed);
  const before = await busyTeam(t, 'before', !isFormat1);
  const stored = async () => ({
    claims: (await world.claims(before)).map(({ metadata, spec }) => [
      metadata.uid,
      metadata.annotations,
      spec,
    ]),
    certificate: (await admin.get(SECRETS, { ...DEFAULT_INSTALLATION, name: 'berth-tls' })).data,
  });
  await eventually(t, async () => (await stored()).claims.length, isFormat1 ? 2 : 3, 'its quota claims');
  const today = await sandbox.addReplica([
    ...BERTH,
    'serve',
    `--kubeconfig=${await world.kubeconfigOf(DEFAULT_INSTALLATION)}`,
    '--tls-host=127.0.0.1',
    '--shutdown-delay=1s',
  ]);

  await t.test('limits and the queue work while the earlier replica leads', async (t) => {
    t.equal(await leaderOf(world), earlier);
    testLimitsAndQueue(t, world, holders, 'old');
  });

  await t.test("today's replica takes over what the earlier one wrote, and loses nothing", async (t) => {
    const asItWas = await stored();
    // The group is made while no replica of format 1 can answer for its pods.
    await handOver(t, earlier, today, () => busyTeam(t, 'grouped', true));
    const mutating = async () =>
      (await admin.list(MUTATING_CONFIGURATIONS)).map(({ metadata }) => metadata.name);
    await eventually(t, mutating, ['berth', 'zzzzzzzzzzzzzzzz-berth'], 'Berth mutates a pod once');
    await expectUsed(t, before, 2);
    const figures = async () => {
      const { used, limit, queued } = await usageBy(BERTH, before);
      return { used, limit, queued };
    };
    await eventually(t, figures, { used: 2, limit: 2, queued: 2 }, 'berth usage');
    t.strictSame(await stored(), asItWas);
    await finish(t, before);
  });

  await t.test("limits and the queue work while today's replica leads", async (t) => {
    t.equal(await leaderOf(world), today);
    testLimitsAndQueue(t, world, holders, 'new');
  });

  await t.test('after a rollback, the earlier replica takes over what the newer one wrote', async (t) => {
    const after = await busyTeam(t, 'after', !isFormat1);
    await handOver(t, today, earlier);
    t.match(await usageBy(earlierBerth, after), { used: 2, limit: 2 });
    await finish(t, after);
    await world.mustCreate(pod('grouped', 'more', { gpus: 1 }));
    await told(t, 'grouped', 'more', /^waiting (for room|behind)/);
    t.equal(holders.peak('grouped'), 2, "it counts a group's pods, whether or not it knows of groups");
  });

  if (!isFormat1)
    await t.test('the bill runs through both changes of leader, with no gap', async (t) => {
      const start = secondsOf(boundTimeOf(await world.get(billed)));
      const elapsed = () => Date.now() / 1000 - start;
      const least = elapsed();
      await world.remove(billed);
      const most = elapsed();
      const { rows, gaps } = await reportOnceIdle(world, billed.metadata.namespace, 'namespace');
      const seconds = rows.find(({ namespace }) => namespace === billed.metadata.namespace).hours * 3600;
      t.strictSame(gaps, []);
      t.ok(seconds >= least - 3 && seconds <= most + 3, `${seconds} s reported of ${least} to ${most}`);
    });

  for (const { process } of [today, earlier])
    t.strictSame(process.log.split('\n').filter(isComplaint), [], `${process.name} had no complaint`);
}

for (const release of RELEASES) {
  const { commit } = release;
  const hasCommit = (await run(['git', 'cat-file', '-e', `${commit}^{commit}`])).code === 0;
  const skip = !hasCommit && `this checkout lacks the commit ${commit}; git fetch --unshallow gets it`;
  await t.test(`an upgrade from ${commit}, and back`, { skip }, (t) => upgradeAndRollBack(t, release));
}
