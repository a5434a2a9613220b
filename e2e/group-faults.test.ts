// The queue on two replicas, when one is killed.
import t from 'tap';
import { gpuProfile, job, pod, range } from '../test/builders.ts';
import { interceptReleases } from './other-webhook.ts';
import { addLargeNode, exampleProfile, leaderOf, podsOf, queueOf, watchHolders } from './queueing.ts';
import { eventually, waitFor, World } from './world.ts';

const world = await World.start(t, { replicas: 2, fleet: false });
await addLargeNode(world);
await world.enforce(
  gpuProfile({ whenExhausted: 'Queue' }),
  exampleProfile('tpu', { whenExhausted: 'Queue' }),
);
const { running, released, expectReleased, expectUsed, told, end } = queueOf(world);
const holders = watchHolders(t, world);

/** Lets some releases through, and never answers the rest until `resume` is called. */
async function stallReleases(t, team, after) {
  let left = after;
  await interceptReleases(t, world, team, ({ dryRun }) =>
    dryRun || left-- > 0 ? undefined : new Promise(() => {}),
  );
  return {
    halfway: () =>
      waitFor('a stalled release', async () => left < 0 && (await released(team)).length === after),
    resume: () => (left = Infinity),
  };
}

await t.test("the leader is killed halfway through lifting a group's gates", async (t) => {
  const [turns, singles] = [await world.team('turns', { gpu: 64 }), await world.team('singles', { gpu: 8 })];
  const stalls = [await stallReleases(t, turns, 4), await stallReleases(t, singles, 4)];
  const leader = await leaderOf(world);
  await world.mustCreate(
    job(turns, 'a', 8, { gpus: 8 }),
    job(turns, 'b', 8, { gpus: 8 }),
    job(singles, 'j', 8, { gpus: 1 }),
  );
  await Promise.all(stalls.map(({ halfway }) => halfway()));
  await world.priorityClass('urgent', 1000);
  const rivals = podsOf('rival', 4);
  await world.mustCreate(
    ...rivals.map((name) => pod(singles, name, { gpus: 1, priorityClassName: 'urgent' })),
  );
  await leader.process.stop();
  t.equal((await released(turns)).length, 4, 'it left the group in part');
  for (const { resume } of stalls) resume();
  // The other replica must first wait out the Lease.
  await waitFor('a new leader to go on', async () => (await released(turns)).length > 4);

  t.jobs = 2;
  t.test('two Jobs still take turns', async (t) => {
    const [[first]] = await released(turns);
    await expectReleased(t, turns, ...podsOf(first, 8));
    await end('Succeeded', ...(await running(turns)));
    await expectReleased(t, turns, ...podsOf(first === 'a' ? 'b' : 'a', 8));
    const jobsInOrder = () =>
      holders
        .order(turns)
        .map(([name]) => name)
        .join('');
    await eventually(t, jobsInOrder, /^(a{8}b{8}|b{8}a{8})$/, 'one Job after the other');
    t.equal(holders.peak(turns), 8);
  });

  t.test('single pods of a higher priority get none of its room', async (t) => {
    await expectReleased(t, singles, ...podsOf('j', 8));
    await told(t, singles, 'rival-0', /^waiting for room/);
    await eventually(t, () => holders.order(singles).sort(), podsOf('j', 8), 'no rival was released');
    await expectUsed(t, singles, 8);
  });
});

await t.test("the block of a killed replica delays no other team's releases", async (t) => {
  const LIMIT = 10_000;
  const [a, b] = [await world.team('a', { tpu: LIMIT }), await world.team('b', { tpu: 1 })];
  const sized = (ns, name, count, more?) =>
    pod(ns, name, { requests: { 'example.com/tpu': count }, ...more });
  const leader = await leaderOf(world);
  const blocks = async () => (await world.bucket(a, 'tpu')).status.blocks.length;
  let made = 0;
  // Pods that name their node are charged at once, and those sent together reach both replicas. The API server
  // may have 25 idle connections to one of them, so there must be more pods than that.
  await waitFor('a block for each replica', async () => {
    await Promise.all(
      range(64).map(() => world.mustCreate(sized(a, `p${made++}`, 1, { nodeName: 'elsewhere' }))),
    );
    return (await blocks()) === 2;
  });
  const follower = world.sandbox.replicas.find((one) => one !== leader);
  follower.restarts = false;
  await follower.process.stop();

  await world.mustCreate(sized(a, 'rest', LIMIT - made));
  for (const name of podsOf('p', 3)) {
    await world.mustCreate(sized(b, name, 1));
    await expectReleased(t, b, name);
    await world.remove(sized(b, name, 1));
  }
  t.notOk((await released(a)).includes('rest'), 'the first team still waits for the block');
  t.ok((await blocks()) > 0);
});
