// Records that are deleted or damaged.
import t from 'tap';
import { DAY, parseDate } from '../../src/api/calendar.ts';
import { PROGRESS_RECORD } from '../../src/api/usage-record.ts';
import { accountOf } from '../../src/quota/account.ts';
import { grant } from '../builders.ts';
import { meteredProfile, runningPod } from './builders.ts';
import { metering } from './model-cluster.ts';

const recordsIn = (api, pattern = /-part-\d+$/) =>
  [...api.objects.values()].filter(({ metadata }) => pattern.test(metadata.name));
const BUDGETED = [
  meteredProfile({ budget: { consumer: 'Team', period: 'Year' } }),
  grant('a', { 'gpu/hours': 100 }),
];
const spentBy = (api, name) =>
  api.replicas[0].cluster.view.quota.hoursSpent(accountOf({ kind: 'Team', name }, 'gpu/hours'));

for (const harm of ['remove', 'damage']) {
  t.test(`metering goes on after a record is lost between two leaders: ${harm}`, async (t) => {
    const { api, rows, runFor } = await metering(...BUDGETED);
    await runFor(10, runningPod('a', 'before', api.now));
    api.start();
    await api.run(70);
    api.kill(api.replicas[0]);
    recordsIn(api).forEach(api[harm]);
    api.replicas[0].lead();
    await api.run(10);
    await runFor(36, runningPod('a', 'after', api.now));
    await api.run(200);
    t.strictSame([await rows('Team'), spentBy(api, 'a')], [['a 36'], 10n]);
    t.match((await api.report('Team')).gaps, {
      length: 1,
      0: { from: '2030-01-01T00:00:00Z', reason: 'RecordsLost' },
    });
    t.strictSame(
      recordsIn(api, /-damaged-/).map(({ spec }) => spec.rows),
      harm === 'damage' ? ['damaged'] : [],
      'what a damaged one had is kept',
    );
  });

  t.test(`a report names a lost record of an earlier month, and budgets go on: ${harm}`, async (t) => {
    const { api, gaps, runFor } = await metering(...BUDGETED);
    await runFor(10, runningPod('a', 'before', api.now));
    api.now = parseDate('2030-03-10') * DAY;
    await api.run(70);
    api.kill(api.replicas[0]);
    recordsIn(api, /^2030-01/).forEach(api[harm]);
    api.start().lead();
    await api.run(5);
    await runFor(36, runningPod('a', 'after', api.now));
    await api.run(70);
    t.equal(spentBy(api, 'a'), 10n);
    t.match((await api.report('Team')).gaps[0], {
      from: '2030-01-01T00:00:00Z',
      to: '2030-02-01T00:00:00Z',
      reason: 'RecordsLost',
    });
    t.notMatch((await gaps({ firstDay: parseDate('2030-02-01'), lastDay: 99_999 })).join(), 'RecordsLost');
  });
}

t.test('all the records being deleted under a leader is named as a gap', async (t) => {
  const { api, runFor } = await metering(meteredProfile());
  await runFor(10, runningPod('a', 'p', api.now));
  await api.run(70);
  recordsIn(api, /-part-|^progress$/).forEach(api.remove);
  await api.run(130);
  t.match((await api.report('Team')).gaps, [{ from: '2030-01-01T00:00:00Z', reason: 'RecordsLost' }]);
});

t.test("damage to the progress record's budgets is mended from the other records", async (t) => {
  const { api, runFor } = await metering(...BUDGETED);
  await runFor(36, runningPod('a', 'p', api.now));
  api.kill(api.replicas[0]);
  const { spec, ...record } = api.objects.get(`UsageRecord/${PROGRESS_RECORD}`);
  api.store({
    ...record,
    spec: { ...spec, progress: { ...spec.progress, spent: 'damaged', records: 'damaged' } },
  });
  api.start().lead();
  await api.run(5);
  t.equal(spentBy(api, 'a'), 10n);
});
