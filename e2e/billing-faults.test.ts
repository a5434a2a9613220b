// The bill when the leader is paused, a namespace is deleted and a record is damaged.
import t from 'tap';
import { secondsOf } from '../src/api/calendar.ts';
import { boundTimeOf } from '../src/api/pod.ts';
import { NAMESPACES } from '../src/api/resource.ts';
import { USAGE_RECORDS } from '../src/api/usage-record.ts';
import { totalsOf } from '../src/metering/record.ts';
import { pod } from '../test/builders.ts';
import { meteredProfile } from '../test/metering/builders.ts';
import { lifeOf, reportOnceIdle, sleeper } from './metered-pods.ts';
import { leaderOf } from './queueing.ts';
import { waitFor, World } from './world.ts';

const world = await World.start(t);
await world.enforce(meteredProfile());

const recordUsedBy = (ns) =>
  waitFor('its use to be recorded', async () =>
    (await world.admin.list(USAGE_RECORDS)).find((record) =>
      totalsOf(record)?.rows.some(({ namespace }) => namespace === ns),
    ),
  );

async function billOf(ns) {
  const { rows, gaps } = await reportOnceIdle(world, ns, 'Team');
  return { seconds: Math.round(rows.find(({ Team }) => Team === ns)?.hours * 3600), gaps };
}

await t.test(
  'the pods of a deleted namespace are billed until they go, even if they outlive it',
  async (t) => {
    const [ordinary, forced] = await Promise.all(
      ['ordinary', 'forced'].map((name) => world.team(name, { gpu: 1 })),
    );
    const pods = [ordinary, forced].map((ns) => pod(ns, 'p', { gpus: 1 }));
    await world.mustCreate(...pods);
    await Promise.all([ordinary, forced].map(recordUsedBy));
    const starts = await Promise.all(pods.map(async (one) => secondsOf(boundTimeOf(await world.get(one)))));
    const earliestEnd = Math.floor(Date.now() / 1000);
    for (const name of [forced, ordinary]) await world.admin.delete(NAMESPACES, { name });
    // As an admin does to a namespace that is stuck. The namespace controller then deletes none of its pods.
    await waitFor('the namespace to go', async () => {
      const stuck = await world.admin.get(NAMESPACES, { name: forced });
      const unstuck = stuck && { ...stuck, spec: { finalizers: [] } };
      if (unstuck) await world.admin.update(NAMESPACES, unstuck, { subresource: 'finalize' });
      return !stuck;
    });
    await waitFor('the namespace controller to delete its pod', async () => !(await world.get(pods[0])));
    const outlivedUntil = Math.floor(Date.now() / 1000);
    await world.remove(pods[1]);
    const latestEnd = Math.floor(Date.now() / 1000);
    for (const [i, ns] of [ordinary, forced].entries()) {
      const { seconds } = await billOf(ns);
      const [least, most] = [[earliestEnd, outlivedUntil][i], latestEnd].map((end) => end - starts[i]);
      t.ok(seconds >= least - 2 && seconds <= most + 2, `${ns}: ${seconds} s billed of ${least} to ${most}`);
    }
  },
);

await t.test('a pod that ends while the leader is paused is billed for what it used', async (t) => {
  const ns = await world.team('paused', { gpu: 2 });
  const [brief, timer] = [sleeper(ns, 'brief', 4), sleeper(ns, 'timer', 9, {}, 0)];
  const { pid } = (await leaderOf(world)).process;
  await world.mustCreate(brief, timer);
  await recordUsedBy(ns);
  process.kill(pid, 'SIGSTOP');
  const [[start, end]] = await Promise.all([brief, timer].map((one) => lifeOf(world, one))).finally(() =>
    process.kill(pid, 'SIGCONT'),
  );
  const { seconds } = await billOf(ns);
  t.ok(Math.abs(seconds - (end - start)) <= 2, `${seconds} s billed of ${end - start}`);
});

await t.test('metering goes on past a damaged record, which is kept and named as a gap', async (t) => {
  const ns = await world.team('damaged', { gpu: 1 });
  const running = pod(ns, 'p', { gpus: 1 });
  await world.mustCreate(running);
  const { metadata } = await recordUsedBy(ns);
  await world.admin.patch(USAGE_RECORDS, metadata, { spec: { rows: 'damaged' } });
  await world.remove(running);
  const copy = await waitFor('it to be set aside', async () => {
    const records = await world.admin.list(USAGE_RECORDS);
    return records.find((one) => one.metadata.name.startsWith(`${metadata.name}-damaged-`));
  });
  t.equal(copy.spec.rows, 'damaged');

  const other = await world.team('later', { gpu: 1 });
  await world.mustCreate(sleeper(other, 'p', 2));
  const { seconds, gaps } = await billOf(other);
  t.ok(seconds > 0);
  t.ok(gaps.some(({ reason }) => reason === 'RecordsLost'));
});
