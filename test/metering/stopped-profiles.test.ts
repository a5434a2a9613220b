// One of several profiles stops being metered.
import t from 'tap';
import { DAY, parseDate } from '../../src/api/calendar.ts';
import { describeGap } from '../../src/metering/report.ts';
import { meteredProfile, runningPod, secondProfile } from './builders.ts';
import { metering } from './model-cluster.ts';

t.test('it has a gap of its own while it is off, and afterwards', async (t) => {
  const { api, rows, gaps } = await metering(meteredProfile(), secondProfile({}));
  for (const profile of ['gpu', 'tpu'])
    api.store(runningPod('a', profile, api.now, { profile, user: profile }));
  await api.run(10);
  api.store(secondProfile());
  await api.run(100);
  t.strictSame(await gaps(), ['15 115 MeteringOff tpu']);
  api.store(secondProfile({}));
  await api.run(20);
  t.strictSame([await rows('user'), await gaps()], [['gpu 130', 'tpu 30'], ['15 115 MeteringOff tpu']]);
  t.equal(
    describeGap((await api.report('user')).gaps[0]),
    'from 2030-01-15T12:00:15Z to 2030-01-15T12:01:55Z, the profile tpu had no metering, so its use was not counted',
  );
});

t.test('a leader that started while it was off ends the gap', async (t) => {
  const { api, gaps } = await metering(meteredProfile(), secondProfile({}));
  api.store(secondProfile());
  api.start();
  await api.run(100);
  api.kill(api.replicas[0]);
  api.store(secondProfile({}));
  await api.run(10);
  api.replicas[0].lead();
  await api.run(10);
  t.strictSame(await gaps(), ['5 105 MeteringOff tpu']);
});

t.test("a deleted profile is not named in later months' bills, unless it comes back", async (t) => {
  const { api, gaps } = await metering(meteredProfile(), secondProfile({}));
  api.remove(secondProfile());
  await api.run(5);
  api.now = parseDate('2030-02-10') * DAY;
  await api.run(70);
  const isNamedFrom = async (date) =>
    (await gaps({ firstDay: parseDate(date), lastDay: 99_999 })).join().includes('tpu');
  t.strictSame([await isNamedFrom('2030-01-31'), await isNamedFrom('2030-02-01')], [true, false]);
  api.store(secondProfile({}));
  await api.run(5);
  t.ok(await isNamedFrom('2030-02-01'));
});
