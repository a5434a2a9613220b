import { truncateSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { secondsOf } from '../../src/api/calendar.ts';
import { JOBS_CSV_HEAD, jobsCsvRows } from '../../src/history/jobs-csv.ts';
import { readJobs } from '../../src/offline/jobs-csv/read.ts';
import { MAX_ROWS } from '../../src/offline/jobs-csv/table.ts';
import { answerOf, HEAD, NOW, read } from './reading.ts';

const briefly = (text: string) =>
  answerOf(text, (job) => `${job.line}: ${job.namespace} ${job.gpus} ${job.duration}`);

t.test('what `berth jobs` writes is read back', async (t) => {
  const same = {
    ...{ namespace: 'vision', kind: 'Job', name: '=a,"b"', user: '@zoë', pods: 2, gpus: 16, model: 'h100' },
    ...{ priority: -5, preemptible: true, timeLimit: 7200, duration: 90 },
  };
  const submitted = '2027-01-25T14:30:00Z';
  const text =
    JOBS_CSV_HEAD +
    jobsCsvRows([{ ...same, submitted, started: submitted, outcome: 'Failed', reason: 'a, b' }]);
  t.strictSame(read(text), { jobs: [{ ...same, line: 2, submitted: secondsOf(submitted) }], said: [] });
});

t.test('jobs come in order of submission, and then of line', async (t) => {
  t.strictSame(
    read(`${HEAD}\na,1,9,1\na,1,5,1\na,1,9,1`).jobs.map(({ line }) => line),
    [3, 2, 4],
  );
});

const READ: [what: string, text: string, jobs: string[]][] = [
  ['any order and case', 'Duration,GPUs,Submitted At,NAME_SPACE\n60,8,0,a', ['2: a 8 60']],
  [
    'a unit in a heading',
    'namespace,gpus,submitted (s),Duration (hours)\na,8,0,1.5\na,8,0,5m',
    ['2: a 8 5400', '3: a 8 300'],
  ],
  ['semicolons', 'namespace;gpus;submitted;duration\na;8;0;59,5', ['2: a 8 60']],
  ['tabs, with an empty cell', 'namespace\tname\tgpus\tsubmitted\tduration\n"a"\t\t8\t0\t60', ['2: a 8 60']],
  ['a sep= line', 'sep=|\nnamespace|gpus|submitted|duration\na|8|0|60', ['3: a 8 60']],
  ['every line end', `${HEAD}\r\na,8,0,60\rb,1,0,5\nc,2,0,7\r\n`, ['2: a 8 60', '3: b 1 5', '4: c 2 7']],
  ['spaces', ' namespace , gpus,submitted, "duration" \n a , "8" ,0,\u00a060', ['2: a 8 60']],
  [
    'empty rows and columns',
    `,,\n\n,${HEAD},,\n,,,,,,\n\n,a,8,0,60,,,,\n  \n,b,1,0,5`,
    ['6: a 8 60', '8: b 1 5'],
  ],
  ['a title', `"Jobs; May, 2027\nNamespace,all\n\n${HEAD}\na,8,0,60`, ['5: a 8 60']],
  ['comments and a fence', `\`\`\`csv\n${HEAD}\n# Monday\na,8,0,60\n\`\`\``, ['4: a 8 60']],
  [
    'a second file appended',
    `${HEAD}\na,8,0,60\nsep=,\n\ufeff"gpus",duration,namespace,submitted\n1,5,b,0`,
    ['2: a 8 60', '5: b 1 5'],
  ],
  [
    'cells of several lines',
    `${HEAD},"my\r\nnotes"\r\na,8,0,60,"x\r\n\r\ny"\r\n\r\nb,1,0,5,a 19" rack`,
    ['3: a 8 60', '7: b 1 5'],
  ],
  ['a namespace named total', `${HEAD}\ntotal,8,0,60`, ['2: total 8 60']],
];
t.test('a table is read as spreadsheets and people save it', async (t) => {
  for (const [what, text, jobs] of READ) t.strictSame(briefly(text), jobs, what);
});

t.test('a heading may name a time limit in any way, and a zone', async (t) => {
  for (const heading of ['Time Limit', 'time_limit', 'TIME-LIMIT (sec)'])
    t.strictSame(
      answerOf(`${HEAD},${heading}\na,8,0,60,90`, (job) => job.timeLimit),
      [90],
      heading,
    );
  const inUtc = 'namespace,gpus,Submitted (UTC),duration\na,8,2027-03-01 12:00,60';
  t.strictSame(
    answerOf(inUtc, (job) => job.submitted, { timeZone: 'Asia/Tokyo' }),
    [NOW],
  );
});

const SAID: [text: string, jobs: number, said: string[]][] = [
  [
    `${HEAD},cost,Premptible\na,8,0,60,1,yes`,
    1,
    ['ignored 2 columns: "Premptible" (did you mean "preemptible"?), "cost"'],
  ],
  [
    `${HEAD},outcome\na,8,0,60,\nA,0,,,\na,8,0,,Waiting\na,8,0,0,waiting\na,8,0,,Deleted\nTotal,32,,60`,
    1,
    ['left out 1 row with no GPUs, 3 rows that never started, 1 row of totals'],
  ],
  [`${HEAD},outcome\na,8,0,60,Running`, 1, ['took the duration so far for 1 job that had not ended']],
  [
    `${HEAD},outcome\na,8,0,60,PREEMPTED`,
    1,
    [
      'took these outcomes for jobs that ran to their end: "PREEMPTED"; write Evicted for a run that was cut short',
    ],
  ],
];
t.test('what is ignored or left out is said once', async (t) => {
  for (const [text, count, notes] of SAID) {
    const { jobs, said } = read(text);
    t.strictSame([jobs.length, said], [count, notes.map((note) => `jobs.csv: ${note}`)]);
  }
});

t.test('durations that may be hours, or fractions of a day, get a warning', async (t) => {
  t.strictSame(read(`${HEAD}\na,8,0,0.0625\na,8,0,0.5\na,8,0,1.25`).said, [
    'warning: jobs.csv: most jobs last less than a minute, as plain numbers are seconds; for another unit, head their column "duration (hours)" or "duration (days)"',
  ]);
});

t.test('a job that runs and has no duration has run since it started', async (t) => {
  t.strictSame(briefly(`${HEAD},started,outcome\na,8,9:00,,11:00,Running`), ['2: a 8 3600']);
});

const BAD_QUOTE =
  'has a quotation mark that is not closed at the end of its cell; close it, and double any that is part of the text';
const NO_HEADER = `jobs.csv: has no header; begin it with a line such as ${HEAD}, with commas, semicolons or tabs`;
const NO_DURATION = 'jobs.csv:2: duration has no value; write how long the job ran, or remove the row';
const REFUSED: [what: string, text: string, message: string][] = [
  ['an empty file', '', NO_HEADER],
  ['no header', 'a,8,0,60', NO_HEADER],
  ['no rows', HEAD, 'jobs.csv: has no job to replay; add a row for each job that ran'],
  [
    'no GPUs',
    `${HEAD}\na,0,0,60`,
    'jobs.csv: has no job to replay, only 1 row with no GPUs; add a row for each job that ran',
  ],
  [
    'missing columns',
    'Jobs\nnamespace,gpus\na,8',
    'jobs.csv:2: the header lacks submitted, duration; add those columns',
  ],
  [
    'a misspelt column',
    'namespace,GPU,submitted,duration',
    'jobs.csv:1: the header lacks gpus; add or rename a column. Not known: "GPU" (did you mean "gpus"?)',
  ],
  ['a doubled column', `${HEAD},GPUs`, 'jobs.csv:1: columns 2 and 5 are both gpus; remove or rename one'],
  [
    'a bare decimal comma',
    `${HEAD}\na,8,0,1,5`,
    'jobs.csv:2: "5" is past the last column; put quotation marks around a cell that has the delimiter in it',
  ],
  [
    'a quote that never closes',
    `${HEAD},name\na,8,0,60,x\n\na,8,0,60,"y\na,8,0,60,z`,
    `jobs.csv:4: ${BAD_QUOTE}`,
  ],
  [
    'a quote that takes in the next row',
    `${HEAD},name\na,8,0,60,"y\na,8,0,60,"z`,
    `jobs.csv:2: ${BAD_QUOTE}`,
  ],
  ['success with no duration', `${HEAD},outcome\na,8,0,,Succeeded`, NO_DURATION],
  ['running with no duration or start', `${HEAD},outcome\na,8,0,,Running`, NO_DURATION],
  [
    'a long row',
    `${HEAD}\n\na${','.repeat(70_000)}a`,
    'jobs.csv:3: has a row of more than 65536 characters; look for a quotation mark that is not closed',
  ],
  [
    'too many rows',
    HEAD + '\nx'.repeat(MAX_ROWS + 1),
    'jobs.csv: has more than 1000000 rows; replay a shorter period',
  ],
];
t.test('a table that cannot be read is refused, with the cause', async (t) => {
  for (const [what, text, message] of REFUSED) t.equal(briefly(text), message, what);
});

t.test('the empty rows at the end of a sheet do not count against the limit', async (t) => {
  t.strictSame(briefly(`${HEAD}\na,8,0,60${'\n,,,'.repeat(MAX_ROWS)}`), ['2: a 8 60']);
});

t.test('the mistakes of ten rows are reported together', async (t) => {
  t.strictSame(String(briefly(HEAD + '\na,x,0,60'.repeat(50))).split('\n'), [
    ...Array.from({ length: 10 }, (_, i) => `jobs.csv:${i + 2}: gpus "x" must be a whole number from 0 up`),
    'jobs.csv:12: has a mistake too, and reading stopped here; mend those above first',
  ]);
});

t.test('a file may be UTF-8 or UTF-16, of up to 256 MiB', async (t) => {
  const text = `\ufeff${HEAD},user\r\na,8,0,60,zoë\r\n`;
  const folder = t.testdir({ utf8: text, utf16: Buffer.from(text, 'utf16le'), large: '' });
  const options = { checkpoint: 0, now: NOW, note: t.fail, warn: t.fail };
  for (const name of ['utf8', 'utf16'])
    t.strictSame(
      (await readJobs(join(folder, name), options)).map(({ user }) => user),
      ['zoë'],
    );
  const large = join(folder, 'large');
  truncateSync(large, 256 * 2 ** 20 + 1);
  await t.rejects(readJobs(large, options), {
    message: `${large}: is larger than 256 MiB; replay a shorter period`,
  });
});
