// What one tenant writes must not stop the metering of the others.
import t from 'tap';
import { secondsOf, utcMonthAt } from '../../src/api/calendar.ts';
import { Timeline } from '../../src/metering/journal.ts';
import { progressRecordOf } from '../../src/metering/progress.ts';
import { accrued, emptyTotals, MAX_ROWS, recordOf } from '../../src/metering/record.ts';
import { SpendingTally } from '../../src/metering/spending.ts';
import { keyOfRow } from '../../src/metering/usage-row.ts';
import { range } from '../builders.ts';
import { clusterWith } from '../cluster.ts';
import { generator } from '../../src/api/random.ts';
import { meteredProfile, runningPod, USER_THEN_TEAM } from './builders.ts';
import { finishedAt, ModelCluster } from './model-cluster.ts';

const START = secondsOf('2030-01-15T12:00:00Z');
/** The most that etcd takes in one request, by default. */
const ETCD_LIMIT = 1.5 * 2 ** 20;

const random = generator(1);
/** A name of the greatest length, which does not compress. */
const longName = () => String.fromCharCode(...range(253).map(() => 0x4e00 + Math.floor(random() * 20_000)));

const rowOf = (namespace, user) => ({
  resourceType: 'gpu',
  namespace,
  consumers: [
    { kind: 'User', name: user },
    { kind: 'Team', name: namespace },
  ],
  model: '',
  user,
  preemptible: false,
  weight: 1000,
  hourlyPrice: '',
  currency: '',
  timeZone: 'UTC',
});

/** One record, after each of these rows has used a device for ten seconds. */
function recordAfter(rows) {
  const timelines = rows.map((row) => new Timeline(keyOfRow(row), 0));
  for (const timeline of timelines) timeline.change(START, 1);
  return accrued(emptyTotals(utcMonthAt(START)), {
    progress: { since: START, countedUntil: START },
    timelines,
    journalFrom: () => 0,
    userKinds: ['User'],
    until: START + 10,
  });
}

const secondsIn = async (api, namespace) =>
  Math.round((await api.report('namespace')).rows.find(({ values }) => values[0] === namespace).hours * 3600);

t.test('a pod that asks for an absurd number of devices damages no record', async (t) => {
  const api = new ModelCluster(START, meteredProfile({}, { whenExhausted: 'Warn' }));
  api.start().lead();
  await api.run(5);
  api.store(runningPod('a', 'absurd', api.now, { gpus: 10n ** 17n }));
  api.store(runningPod('b', 'p', api.now));
  await api.run(70);
  t.equal(await secondsIn(api, 'b'), 70);
});

t.test('a finished pod that cannot be read does not stop a new leader', async (t) => {
  const api = new ModelCluster(START, meteredProfile());
  api.start().lead();
  await api.run(5);
  api.store(runningPod('b', 'p', api.now));
  api.kill(api.replicas[0]);
  await api.run(20);
  api.start().lead();
  // Only the list of finished pods finds it, as a replica's view would leave it out.
  api.objects.set('Pod/odd', finishedAt(runningPod('a', 'odd', START, { gpus: 'many' }), api.now));
  await api.run(10);
  t.equal(await secondsIn(api, 'b'), 30);
});

t.test('long names cannot make a record too large to store', async (t) => {
  const record = recordAfter(range(2 * MAX_ROWS).map((i) => rowOf(`n${i % 500}`, longName())));
  t.ok(JSON.stringify(recordOf(record, 0)).length < ETCD_LIMIT / 2);
  t.equal(
    record.rows.reduce((sum, { devices }) => sum + devices, 0),
    2 * MAX_ROWS,
    'and nothing is lost',
  );
});

t.test("a namespace that fills a record does not hide another's users", async (t) => {
  const flood = range(MAX_ROWS + 5).map((i) => rowOf('a', `u${i}`));
  const { rows } = recordAfter([...flood, rowOf('b', 'ada')]);
  t.match(rows.slice(-2), [
    { namespace: 'a', user: '(others)', devices: 5 },
    { namespace: 'b', user: 'ada', devices: 1 },
  ]);
});

t.test('long names cannot make the progress record too large to store', async (t) => {
  const profile = meteredProfile(
    { budget: { consumer: 'User', period: 'Month' } },
    { consumers: USER_THEN_TEAM },
  );
  const tally = new SpendingTally(clusterWith(profile).view.policies.budgetingProfiles, START);
  for (const user of range(3000).map(longName)) tally.change({ row: rowOf('a', user), devices: 1 }, START);
  tally.change({ row: rowOf('b', 'ada'), devices: 8 }, START);
  const spent = tally.spentAt(START + 3600, () => 8000n);
  const record = progressRecordOf({ since: START, keptSince: 0, countedUntil: START, spent });
  t.ok(JSON.stringify(record).length < ETCD_LIMIT);
  t.match(
    spent.find(({ consumer }) => consumer.name === 'ada'),
    { hours: 8000 },
    'a spent budget is among those that are kept',
  );
});

t.test('a user whom a full record counts among the others keeps what they have spent', async (t) => {
  const profile = meteredProfile(
    { budget: { consumer: 'User', period: 'Month' } },
    { consumers: USER_THEN_TEAM },
  );
  const { start, end } = utcMonthAt(START);
  const published = [
    { consumer: { kind: 'User', name: 'ada' }, resourceType: 'gpu/hours', period: [start, end], hours: 2 },
  ];
  const spentAfter = (users) => {
    const tally = new SpendingTally(clusterWith(profile).view.policies.budgetingProfiles, START + 10);
    tally.addRecord(recordAfter(users.map((user) => rowOf('a', user))));
    tally.raiseTo(published);
    return tally.spentAt(START + 10, () => 8000n).find(({ consumer }) => consumer.name === 'ada')?.hours;
  };
  t.equal(spentAfter([...range(MAX_ROWS).map((i) => `u${i}`), 'ada']), 2);
  t.equal(spentAfter(['bob']), undefined, 'otherwise the records alone decide');
});
