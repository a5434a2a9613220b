// What a new leader makes of records that are ahead of the progress record. It has a pod's team as `mine`, and a former leader as `theirs`.
import t from 'tap';
import { secondsOf, utcMonthAt } from '../../src/api/calendar.ts';
import { Disputes } from '../../src/metering/disputes.ts';
import { Journal, partOf } from '../../src/metering/journal.ts';
import { keyOfRow } from '../../src/metering/usage-row.ts';

const rowOf = (team) => ({
  resourceType: 'gpu',
  namespace: 'a',
  consumers: [{ kind: 'Team', name: team }],
  model: '',
  user: '',
  preemptible: false,
  weight: 1000,
  hourlyPrice: '',
  currency: '',
  timeZone: 'UTC',
});
const [MINE, THEIRS] = [rowOf('mine'), rowOf('theirs')];
/** Times are seconds after the progress record, which is 100 s before the end of a month. */
const ORIGIN = secondsOf('2030-02-01T00:00:00Z') - 100;

/** A record of the part that `row` belongs in. Without `devices`, it lacks the row. */
const recordOf = (row, until, devices?) => [
  {
    month: utcMonthAt(ORIGIN + until),
    countedUntil: ORIGIN + until,
    rows: devices === undefined ? [] : [{ ...row, devices, seconds: [1] }],
  },
  partOf(keyOfRow(row)),
];

function outcomeOf(records, { startedAt = -50, wasInterrupted = false }) {
  const journal = new Journal();
  journal.set('pod', [{ row: MINE, devices: 8 }], ORIGIN + startedAt);
  const disputes = new Disputes(journal, ORIGIN, wasInterrupted);
  for (const record of records) disputes.addRecord(...record);
  const show =
    (what) =>
    ({ from, to }) =>
      `${what} ${from - ORIGIN} to ${to - ORIGIN}`;
  return [
    ...[...disputes.find().values()].map(show('left out')),
    ...[...disputes.skipped()].map(show('skipped')),
  ];
}

t.test(
  'use that may have been counted is left out, and use that a record passed over is named',
  async (t) => {
    for (const [what, records, options, expected] of [
      ['they agree', [recordOf(MINE, 20, 8)], {}, []],
      ['counted under their row', [recordOf(THEIRS, 20, 8)], {}, ['left out 0 to 20']],
      [
        'they wrote only the record of my row',
        [recordOf(THEIRS, -10, 8), recordOf(MINE, 3)],
        {},
        ['skipped 0 to 3'],
      ],
      ['they ended my row, and never wrote theirs', [recordOf(MINE, 20, 0)], {}, ['skipped 0 to 20']],
      ['they had yet to see the pod start', [recordOf(MINE, 20)], { startedAt: 18 }, []],
      ['their row ended long ago', [recordOf(MINE, 10, 8), recordOf(THEIRS, 20, 0)], {}, []],
      [
        'or was ended by an unfinished takeover',
        [recordOf(MINE, 10, 8), recordOf(THEIRS, 20, 0)],
        { wasInterrupted: true },
        ['left out 10 to 20'],
      ],
      [
        "only this month's record has my row",
        [recordOf(THEIRS, 120, 0), recordOf(MINE, 130, 8)],
        {},
        ['left out 0 to 100'],
      ],
    ])
      t.strictSame(outcomeOf(records, options), expected, what);
  },
);
