// Faults that the metering simulation found, each cut down to one case.
import t from 'tap';
import { PROGRESS_RECORD } from '../../src/api/usage-record.ts';
import { totalsOf } from '../../src/metering/record.ts';
import { namespace } from '../builders.ts';
import { meteredProfile, runningPod, secondProfile } from './builders.ts';
import { metering } from './model-cluster.ts';

const secondsBilled = async (api) =>
  Math.round((await api.report('namespace')).rows.reduce((sum, { hours }) => sum + hours * 3600, 0));

t.test('two leaders that put a pod in different rows count it once', async (t) => {
  const { api, rows, runFor } = await metering(meteredProfile());
  api.store(runningPod('a', 'stays', api.now));
  await api.run(90);
  // Its end puts the record of team `a` ahead of the progress record.
  await runFor(10, runningPod('a', 'brief', api.now));
  api.kill(api.replicas[0]);
  api.store(namespace('a', { team: 'renamed' }));
  api.start().lead();
  await api.run(47);
  t.strictSame(await rows('Team'), ['a 110', 'renamed 50']);
});

t.test('a pod that starts and ends while a replica catches up is in the gap', async (t) => {
  const { api, rows, gaps, runFor } = await metering(meteredProfile());
  const [replica] = api.replicas;
  // Pods are still heard of, but the watch of DRA claims is not known to be current.
  replica.checkPeriod = Infinity;
  await api.run(10);
  await runFor(10, runningPod('a', 'p', api.now));
  replica.checkPeriod = 1;
  await api.run(10);
  t.strictSame([await rows('Team'), await gaps()], [[], ['4 25 NotWatching']]);
});

t.test('a third leader can tell what two that crashed while taking over had counted', async (t) => {
  /** Only a replica that saw the namespace before it went knows the pod's team. */
  async function billedAfterCrashes(user) {
    const { api } = await metering(meteredProfile());
    const [knowsTeam] = api.replicas;
    await knowsTeam.stepDown();
    const started = api.now;
    api.store(runningPod('b', 'p', started, { user }));
    await api.run(1);
    api.remove(namespace('b'));
    const first = api.start();
    first.lead();
    await api.run(30);
    api.kill(first);
    const hasRows = (name) =>
      name !== PROGRESS_RECORD && totalsOf(api.objects.get(`UsageRecord/${name}`)).rows.length > 0;
    for (const leader of [knowsTeam, api.start()]) {
      await api.run(10);
      // It crashes once it has written one of the pod's two rows.
      api.writes.length = 0;
      api.mishap = () => void (api.writes.some(hasRows) && api.kill(leader));
      leader.lead();
      await api.run(5);
      api.kill(leader);
    }
    api.mishap = () => undefined;
    api.start().lead();
    await api.run(10);
    return { billed: await secondsBilled(api), used: api.now - started };
  }
  // A row's record comes from a hash, so the user decides which of the pod's two rows is written first.
  for (const user of ['ada', 'bob', 'eve']) {
    const { billed, used } = await billedAfterCrashes(user);
    t.ok(billed > 0 && billed <= used, `${user} is billed ${billed} s, and used ${used}`);
  }
});

t.test(
  'a pod that starts in a blind spot after the clock has gone back is billed no time to come',
  async (t) => {
    const { api } = await metering(meteredProfile());
    api.replicas[0].watchDownUntil = api.steps + 30;
    await api.run(25);
    api.now -= 45;
    const started = api.now;
    api.store(runningPod('a', 'p', started));
    await api.run(10);
    t.equal(await secondsBilled(api), 0, 'while the clock repeats itself');
    await api.run(50);
    t.equal(await secondsBilled(api), 16, 'once it has passed the last second that it had shown');
  },
);

t.test(
  'a pod that starts while the watch is silent is in a gap, though its profile stops being metered meanwhile',
  async (t) => {
    const { api, gaps } = await metering(meteredProfile(), secondProfile({}));
    api.replicas[0].watchSilentUntil = api.steps + 30;
    await api.run(10);
    api.store(runningPod('a', 'p', api.now, { profile: 'tpu' }));
    await api.run(10);
    api.store(secondProfile(undefined));
    await api.run(20);
    t.match(await gaps(), [/^[45] 25 NotWatching/, /^25 \d+ MeteringOff tpu/]);
  },
);

t.test('a profile that is metered again just after a new leader has found it off has its gap', async (t) => {
  const { api, gaps } = await metering(meteredProfile(), secondProfile({}));
  api.kill(api.replicas[0]);
  api.store(secondProfile(undefined));
  await api.run(10);
  api.writes.length = 0;
  // It takes over, and then cannot write its records, so it does not move on.
  api.mishap = () => (api.writes.length > 0 ? 'lost request' : undefined);
  api.start().lead();
  await api.run(10);
  api.store(secondProfile({}));
  await api.run(1);
  api.mishap = () => undefined;
  await api.run(10);
  t.match((await gaps()).join(), /\d+ 25 MeteringOff tpu/);
});
