import t from 'tap';
import { answerOf, read } from './reading.ts';

const HEAD = 'namespace,name,gpus,submitted,started,duration,outcome,timeLimit';

/** Each job's first line and duration, with a star if an eviction ends it. */
const joined = (rows: string[], checkpoint = 1800) =>
  answerOf(
    [HEAD, ...rows].join('\n'),
    (job) => `${job.line}: ${job.duration}${job.endsIfEvicted ? '*' : ''}`,
    { checkpoint },
  );

const CASES: [what: string, rows: string[], jobs: string[], checkpoint?: number][] = [
  ['whole checkpoints are kept', ['a,j,8,0,100,4000,Evicted', 'a,j,8,4101,5000,500,Succeeded'], ['2: 4100']],
  [
    'with no checkpoints, nothing is',
    ['a,j,8,0,100,4000,Evicted', 'a,j,8,4101,5000,500,Succeeded'],
    ['2: 500'],
    0,
  ],
  [
    'three runs, in any order',
    ['a,j,8,4000,4000,7,Failed', 'a,j,8,0,0,2000,Evicted', 'a,j,8,1970,2000,1900,evicted'],
    ['3: 3607'],
  ],
  ['no later run', ['a,j,8,0,0,2000,Evicted'], ['2: 2060*']],
  ['no later run, within its time limit', ['a,j,8,0,0,2000,Evicted,2030'], ['2: 2030*']],
  [
    'evicted twice, with no later run',
    ['a,j,8,0,0,2000,Evicted', 'a,j,8,2000,2000,100,Evicted'],
    ['2: 1960*'],
  ],
  [
    'its next row still waits',
    ['a,j,8,0,0,2000,Evicted', 'a,j,8,2000,,,Waiting', 'a,j,8,2100,2100,5,Succeeded'],
    ['2: 2060*', '4: 5'],
  ],
  ['taken back before it started', ['a,j,8,0,,,Evicted', 'a,j,8,9000,9000,5,Succeeded'], ['2: 5']],
  [
    'another namespace, name or size',
    ['a,j,8,0,0,10,Evicted', 'b,j,8,10,10,1,Failed', 'a,k,8,10,10,2,Failed', 'a,j,4,10,10,3,Failed'],
    ['2: 70*', '3: 1', '4: 2', '5: 3'],
  ],
  ['no name', ['a,,8,0,0,10,Evicted', 'a,,8,10,10,1,Failed'], ['2: 70*', '3: 1']],
  [
    'a pod that was there at its start',
    ['a,j,8,0,5,10,Evicted', 'a,j,8,5,5,99,Succeeded'],
    ['2: 70*', '3: 99'],
  ],
  [
    'the nearest to its end',
    [
      'a,j,8,0,0,1000,Evicted',
      'a,j,8,900,900,1,Failed',
      'a,j,8,995,995,2,Failed',
      'a,j,8,1008,1008,3,Failed',
    ],
    ['2: 2', '3: 1', '5: 3'],
  ],
  [
    "a pod that was not replaced leaves another's row",
    ['a,j,8,0,0,100,Evicted', 'a,j,8,0,0,1000,Evicted', 'a,j,8,1001,1001,5,Failed'],
    ['2: 160*', '3: 5'],
  ],
  [
    'the same name, over an hour later',
    ['a,j,8,0,0,100,Evicted', 'a,j,8,3701,3701,5,Failed'],
    ['2: 160*', '3: 5'],
  ],
  ['with no start, any later row', ['a,j,8,0,,100,Evicted', 'a,j,8,9000,,5,Failed'], ['2: 5']],
];
t.test('the runs of an evicted job are joined', async (t) => {
  for (const [what, rows, jobs, checkpoint] of CASES) t.strictSame(joined(rows, checkpoint), jobs, what);
});

t.test('each of many pods that were evicted at once gets its own next run', async (t) => {
  const pods = 20_000;
  const { jobs, said } = read(
    HEAD + '\na,j,1,0,0,1900,Evicted,'.repeat(pods) + '\na,j,1,1903,1903,7,Succeeded,'.repeat(pods),
  );
  t.strictSame([jobs.length, new Set(jobs.map(({ duration }) => duration))], [pods, new Set([1807])]);
  t.strictSame(said, ['jobs.csv: joined 20000 runs to the evicted run before']);
});
