import t from 'tap';
import { timeOf } from '../../src/api/calendar.ts';
import { answerOf, read, withColumn } from './reading.ts';

const timesOf = (cells: string[], timeZone?: string) =>
  answerOf(withColumn('submitted', cells), ({ submitted }) => timeOf(submitted), { timeZone });

t.test('every usual spelling of a time gives the same instant', async (t) => {
  for (const text of [
    ...['2027-01-25T14:30:00Z', '2027-01-25t14:30:00z', '2027-01-25 14:30', '2027/1/25 14:30:00'],
    ...['2027-01-25T14:29:59.7Z', '2027-01-25 14:30:00,250', '20270125T143000Z', '2027年1月25日 14:30'],
    ...['2027-01-25T20:00:00+05:30', '2027-01-25 09:30:00-05', '2027-01-25 15:30:00 +0100 CET'],
    ...['2027-01-25T15:30+01:00[Europe/Paris]', '2027-01-25 15:30 Europe/Paris', '2027-01-25 6:30 PST'],
    ...['25 Jan 2027 14:30', '25-Jan-27 2:30 pm', 'Jan 25, 2027, 2:30:00\u202fPM'],
    ...['Monday, January 25th, 2027 at 2:30 p.m.', 'Mon, 25 Jan 2027 14:30:00 GMT'],
    ...['Mon Jan 25 14:30:00 UTC 2027', 'Mon Jan 25 2027 15:30:00 GMT+0100 (Central European Time)'],
    ...['25/Jan/2027:14:30:00 +0000', '25/01/2027 14:30', '1/25/27 2:30 PM', '25-01-2027 14:30'],
    ...['25.01.2027, 14:30', '25.1.2027 14.30', '1800887400', '1800887400.4', '1,800,887,400'],
    ...['1.800887400E+09', '1800887400000'],
  ])
    t.strictSame(timesOf([text]), ['2027-01-25T14:30:00Z'], text);
});

const READ: [what: string, cells: string[], times: string[], zone?: string][] = [
  ['a date alone', ['2027-01-25'], ['2027-01-25T00:00:00Z']],
  [
    'midnight and noon',
    ['2027-01-25 12:00 AM', '2027-01-25 12 PM'],
    ['2027-01-25T00:00:00Z', '2027-01-25T12:00:00Z'],
  ],
  [
    'a later row shows the day first',
    ['01/02/2027', '13/02/2027'],
    ['2027-02-01T00:00:00Z', '2027-02-13T00:00:00Z'],
  ],
  [
    'an earlier row shows the month first',
    ['01/13/2027', '01/02/2027'],
    ['2027-01-13T00:00:00Z', '2027-01-02T00:00:00Z'],
  ],
  ['the order does not matter', ['02/02/2027'], ['2027-02-02T00:00:00Z']],
  ['dots have the day first', ['01.02.2027'], ['2027-02-01T00:00:00Z']],
  ['seconds count from the start of today', ['0', '90.6'], ['2027-03-01T00:00:00Z', '2027-03-01T00:01:31Z']],
  [
    'so do lengths and clocks',
    ['1h30m', '9:30', '26:00:00'],
    ['2027-03-01T01:30:00Z', '2027-03-01T09:30:00Z', '2027-03-02T02:00:00Z'],
  ],
  [
    'another row shows that a number is no day',
    ['46399', '60'],
    ['2027-03-01T12:53:19Z', '2027-03-01T00:01:00Z'],
  ],
  ['the first Unix time', ['1000000000'], ['2001-09-09T01:46:40Z']],
  [
    'a zone, in winter and summer',
    ['2027-01-25 12:00', '2027-07-25 12:00'],
    ['2027-01-25T11:00:00Z', '2027-07-25T10:00:00Z'],
    'Europe/Paris',
  ],
  [
    'each side of a change of clocks',
    ['2027-03-28 01:59', '2027-03-28 03:00'],
    ['2027-03-28T00:59:00Z', '2027-03-28T01:00:00Z'],
    'Europe/Paris',
  ],
  ['the hour that comes twice', ['2027-10-31 02:30'], ['2027-10-31T00:30:00Z'], 'Europe/Paris'],
  ["a cell's own zone wins", ['2027-01-25T12:00:00Z'], ['2027-01-25T12:00:00Z'], 'Asia/Tokyo'],
];
t.test('a column of times is read as a whole', async (t) => {
  for (const [what, cells, times, zone] of READ) t.strictSame(timesOf(cells, zone), times, what);
});

const NO_TIME = 'is not a time; write it as 2027-01-31 14:30:00, or as seconds';
/** The last cell is the one that is refused. */
const REFUSED: [cells: string[], cause: string, zone?: string][] = [
  [
    ['01/02/2027'],
    'could be on 2027-02-01 or 2027-01-02, and no other date shows which; write dates in that form, with the year first',
  ],
  [
    ['13/01/2027', '01/14/2027'],
    'has the month first, but "13/01/2027" on line 2 has the day first; write every date as 2027-01-31',
  ],
  [
    ['2027-01-25', '60'],
    'has no date, but "2027-01-25" on line 2 has a date; give every row a date, or none',
  ],
  [['9:30', '1800887400'], 'has a date, but "9:30" on line 2 has no date; give every row a date, or none'],
  [
    ['46399.5'],
    "could be seconds, or a spreadsheet's number for 2027-01-12; format the column as dates and times, or write 46399.5s",
  ],
  [
    ['20270112'],
    "could be seconds, or a spreadsheet's number for 2027-01-12; format the column as dates and times, or write 20270112s",
  ],
  [['1.80089E+09'], 'has lost its last digits; format the column as numbers, and save it again'],
  [['20270112103000'], 'is too large for a Unix time; write seconds since 1970, or 2027-01-31 14:30:00'],
  [['-5'], 'is negative; count seconds from 0'],
  [['0001-01-01T00:00:00Z'], 'must be in the years 1970 to 2099'],
  [['99999999h'], 'must be in the years 1970 to 2099'],
  [
    ['2027-01-25 10:00 IST'],
    'ends in "IST", which names no one time zone; write Z, an offset such as +01:00, or a name such as Europe/Paris',
  ],
  [
    ['2027-03-28 02:30'],
    'does not exist in Europe/Paris, where clocks went forward then; check the time zone',
    'Europe/Paris',
  ],
  ...[
    '2027-02-30',
    '2027-01-25 25:00',
    '2027-01-25 13:00 PM',
    '27-01-25',
    '1/25 10:30',
    '2027-01',
    'soon',
  ].map((text): [string[], string] => [[text], NO_TIME]),
];
t.test('a time that is wrong or ambiguous is refused, with its line and a fix', async (t) => {
  for (const [cells, cause, zone] of REFUSED)
    t.equal(timesOf(cells, zone), `jobs.csv:${cells.length + 1}: submitted "${cells.at(-1)}" ${cause}`);
  t.equal(timesOf(['0'], 'Paris'), '--time-zone: "Paris" is not a time zone; write one such as Europe/Paris');
});

const SAID: [cells: string[], said: string[], zone?: string][] = [
  [['2027-01-25T14:30:00Z', '1800887400'], []],
  [['2027-01-25', '2027-01-26'], ['jobs.csv: times with no zone are read as UTC; --time-zone names another']],
  [
    ['01/02/2027 9:00Z', '13/02/2027 9:00Z'],
    ['jobs.csv:3: "13/02/2027 9:00Z" has the day first, so every date is read that way'],
  ],
  [
    ['1800887400000'],
    [
      'warning: jobs.csv:2: "1800887400000" is read as milliseconds since 1970; if lengths are in milliseconds too, head their column "duration (ms)"',
    ],
  ],
  [
    ['2027-10-31 02:30'],
    [
      'jobs.csv: times with no zone are read as Europe/Paris',
      'warning: jobs.csv:2: "2027-10-31 02:30" came twice, as clocks went back; such times are read as the first, unless you add an offset such as +01:00',
    ],
    'Europe/Paris',
  ],
];
t.test('what was assumed about times is said once', async (t) => {
  for (const [cells, said, timeZone] of SAID)
    t.strictSame(read(withColumn('submitted', cells), { timeZone }).said, said);
});
