import t from 'tap';
import { secondsOf } from '../../src/api/calendar.ts';
import { progressRecordOf } from '../../src/metering/progress.ts';
import { describeEstimate } from '../../src/metering/report-gaps.ts';
import { openReport } from '../../src/operations/report.ts';

const WRITTEN = '2030-01-02T12:00:00Z';
const since = secondsOf('2030-01-01T00:00:00Z');
const progress = progressRecordOf({
  ...{ since, keptSince: since, countedUntil: secondsOf(WRITTEN) },
  ...{ profiles: [{ name: 'gpu', timeZone: 'UTC' }], consumerKinds: [], gaps: [], spent: [] },
});

t.test('time that the leader has yet to vouch for is called an estimate, or else a gap', async (t) => {
  const estimate = `a running total, and no bill: after ${WRITTEN}, a pod counts as running until its end is recorded`;
  for (const [what, age, daysAgo, expected] of [
    ['just written', 0, 0, [0, undefined, []]],
    ['within a heartbeat', 59, 0, [59, estimate, []]],
    ['a heartbeat is missed', 80, 0, [0, undefined, ['NotCountedYet']]],
    ['a date that has ended', 59, 1, [0, undefined, []]],
  ]) {
    const report = await openReport(
      { get: async () => progress },
      {
        by: 'namespace',
        now: secondsOf(WRITTEN) + age,
        rangeFrom: (today) => ({ firstDay: today - daysAgo, lastDay: today - daysAgo }),
      },
    );
    t.strictSame(
      [report.until - secondsOf(WRITTEN), describeEstimate(report), report.gaps.map(({ reason }) => reason)],
      expected,
      what,
    );
  }
});
