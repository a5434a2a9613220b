import t from 'tap';
import type { Job } from '../../src/offline/simulate/job.ts';
import { answerOf, withColumn } from './reading.ts';

const valuesOf = (column: keyof Job, cells: string[]) =>
  answerOf(withColumn(column, cells), (job) => job[column]);

/** Each cell is read in a file of its own. */
const READ: [column: keyof Job, cells: string[], value: unknown][] = [
  [
    'duration',
    ['5400', '5399.01', '5399,01', '5 400', "5'400", '5,400.0', '5.400,0', '5.4E+03', '５４００'],
    5400,
  ],
  ['duration', ['1h30m', '1H 30M', '1.5h', '1,5 h', '90 min', '1 hour and 30 minutes', 'PT1H30M'], 5400],
  ['duration', ['01:30:00', '1:30:00', '0 days 01:30:00', '1:29:59.5'], 5400],
  [
    'duration',
    ['1-02:00:00', '1-02:00', '26:00:00', '1 day, 2:00:00', '1.02:00:00', '1d2h', 'P1DT2H'],
    93_600,
  ],
  ['duration', ['1.1h', '1.1 hours'], 3960],
  ['duration', ['0', '0.2', '00:00:00', '1e-05'], 1],
  ['timeLimit', ['', 'UNLIMITED', 'Partition_Limit', 'No limit', 'none', '-', '0'], undefined],
  ['timeLimit', ['2-00:00:00', '48h'], 172_800],
  ['gpus', ['8', '8.0', '8,00', '+8', ' 8 '], 8],
  ['gpus', ['1,024', '1.024', '1 024'], 1024],
  ['pods', ['', 'NaN', 'N/A'], undefined],
  ['priority', ['-5', "'-5", '−5'], -5],
  ['preemptible', ['true', 'TRUE', 'Yes', 'y', '1', 'x', 'WAHR'], true],
  ['preemptible', ['', 'False', 'no', '0', 'FAUX'], false],
  ['name', ["'=SUM(A1)", '=SUM(A1)'], '=SUM(A1)'],
  ['name', ["'quoted'"], "'quoted'"],
  ['name', ['null'], 'null'],
  ['model', ['', 'n/a'], undefined],
];
t.test('usual spellings of a value are read', async (t) => {
  for (const [column, cells, value] of READ)
    for (const cell of cells) t.strictSame(valuesOf(column, [cell]), [value], `${column} ${cell}`);
});

t.test('any number of the file shows its decimal mark', async (t) => {
  t.strictSame(valuesOf('duration', ['1.234', '2.5']), [2, 3]);
  t.strictSame(valuesOf('duration', ['1.234', '2,5']), [1234, 3]);
  t.strictSame(valuesOf('duration', ['1,234,567', '1,234']), [1_234_567, 1234]);
  t.strictSame(
    answerOf('namespace;gpus;submitted;duration\na;1;0;3.600\na;8,0;0;1', (job) => job.duration),
    [3600, 1],
  );
});

const NO_LENGTH = 'is not a length of time; write seconds, 1h30m or 01:30:00';
/** The last cell is the one that is refused. */
const REFUSED: [column: keyof Job, cells: string[], cause: string][] = [
  ['duration', ['1:30'], '"1:30" could be hours and minutes, or minutes and seconds; write 1h30m or 1m30s'],
  [
    'duration',
    ['1,234'],
    '"1,234" could be a fraction or have a separator of thousands; write it as 1.2340 or as 1234',
  ],
  [
    'duration',
    ['1.5', '2,5'],
    '"2,5" has a decimal comma, but "1.5" on line 2 has a decimal point; write every number in the same way',
  ],
  ['duration', ['-1'], '"-1" must be from 0 to 2147483647 seconds'],
  ['duration', ['1e999'], '"1e999" must be from 0 to 2147483647 seconds'],
  ['duration', ['UNLIMITED'], `"UNLIMITED" ${NO_LENGTH}`],
  ['duration', ['P1M'], `"P1M" ${NO_LENGTH}`],
  ['duration', ['1h30'], `"1h30" ${NO_LENGTH}`],
  ['duration', ['10²'], `"10²" ${NO_LENGTH}`],
  ['duration', ['1:30:00 AM'], `"1:30:00 AM" ${NO_LENGTH}`],
  ['duration', ['\u001b[2J'], `"\\u001b[2J" ${NO_LENGTH}`],
  ['duration', ['1'.repeat(101)], `"${'1'.repeat(60)}…" is too long; check that it is in the right column`],
  ['duration', [''], 'has no value; write how long the job ran, or remove the row'],
  ['gpus', [''], 'has no value; write how many, or 0 to leave the job out'],
  ['gpus', ['0.5'], '"0.5" must be a whole number from 0 up'],
  [
    'gpus',
    ['8.000'],
    '"8.000" could be a fraction or have a separator of thousands; write it as 8.0000 or as 8000',
  ],
  ['pods', ['9'], '9 is more than gpus, which is 8; give the GPUs of all the pods together'],
  ['pods', ['0'], '"0" must be a whole number from 1 up'],
  ['priority', ['high'], '"high" must be a whole number from -2147483648 to 2147483647'],
  ['preemptible', ['maybe'], '"maybe" must be true or false'],
  ['namespace', ['Vision'], '"Vision" has "V"; use only a to z, digits and "-"'],
  ['namespace', ['X'.repeat(200)], 'has 200 characters, and may have at most 63'],
  ['namespace', [''], "has no value; write the job's namespace"],
];
t.test('a value that is wrong or ambiguous is refused, with its line and a fix', async (t) => {
  for (const [column, cells, cause] of REFUSED)
    t.equal(valuesOf(column, cells), `jobs.csv:${cells.length + 1}: ${column} ${cause}`);
});
