// `berth simulate` on files.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { BERTH, run } from '../../e2e/world.ts';
import { GPU, grant, namespace, pod } from '../builders.ts';
import { yamlOf } from '../offline/check-text.ts';
import { nodes, queueing, teams } from '../simulate/replaying.ts';

const JOBS = `namespace,name,gpus,submitted,duration
a,first,8,2030-01-01T00:00:00Z,1h
a,'=second,8,2030-01-01T00:00:00Z,1h
b,huge\x1b[2J,64,2030-01-01T00:10:00Z,1h
`;

function folderWith(t, files = {}) {
  const folder = t.testdir({
    'cluster.yaml': yamlOf(queueing(), ...teams(8), ...nodes(2)),
    'more.yaml': yamlOf(grant('a', { gpu: 16 })),
    'jobs.csv': JOBS,
    ...files,
  });
  const simulate = async (line) => {
    const args = line.split(' ').map((arg) => (/\.[a-z]+$/.test(arg) ? join(folder, arg) : arg));
    const { code, stdout, stderr } = await run([...BERTH, 'simulate', ...args]);
    return { code, stdout, stderr: stderr.replaceAll(`${folder}/`, '') };
  };
  return { simulate, read: (name) => readFileSync(join(folder, name), 'utf8') };
}

t.test('--vs replaces an object, and the tables show both runs', async (t) => {
  const { simulate, read } = folderWith(t);
  const result = await simulate(
    '-f cluster.yaml --jobs jobs.csv --vs more.yaml --chart c.svg --history h.csv',
  );
  const never = 'line 4, b/huge\\u001b[2J: it needs 64 nvidia.com/gpu, and the nodes have 16';
  t.strictSame(result, {
    code: 0,
    stderr: 'note: --vs replaces ResourceGrant a, and adds nothing\n',
    stdout: `                AS GIVEN  WITH --vs
Jobs            3         3
Never started   1         1
Mean wait       30 min    0 s
p95 wait        60 min    0 s
Longest wait    60 min    0 s
Evictions       0         0
Work lost       0.0%      0.0%
GPUs allocated  50.0%     100.0%

Could not run (as given):
  ${never}

Could not run (with --vs):
  ${never}

CONSUMER  JOBS  NEVER STARTED  MEAN WAIT      P95 WAIT       LONGEST WAIT   EVICTIONS
Team/a    2     0              30 min -> 0 s  60 min -> 0 s  60 min -> 0 s  0
Team/b    1     1              -              -              -              0

GPUS       JOBS  NEVER STARTED  MEAN WAIT      P95 WAIT       LONGEST WAIT   EVICTIONS
8 to 15    2     0              30 min -> 0 s  60 min -> 0 s  60 min -> 0 s  0
64 to 127  1     1              -              -              -              0
`,
  });
  t.equal(
    read('h.csv').split('\n')[2],
    "a,Job,'=second,,1,8,,,false,,2030-01-01T00:00:00Z,2030-01-01T00:00:00Z,3600,Succeeded,",
  );
  const heightsOf = (steps) => [...new Set(steps.match(/(?<=[ V])\d+/g).map(Number))];
  t.strictSame(
    [...read('c.svg').matchAll(/"2" d="([^"]*)"/g)].map(([, steps]) => heightsOf(steps)),
    [[128], [224], [368], [288, 448]],
    'waits of half an hour and of none; half the GPUs throughout, and all for half the time',
  );
});

t.test('the JSON has a run for each set of objects, and notes go to standard error', async (t) => {
  const { simulate } = folderWith(t, { 'pod.yaml': yamlOf(pod('a', 'p', { gpus: 1 })) });
  const { stdout, stderr } = await simulate(
    '-f cluster.yaml pod.yaml --jobs jobs.csv --vs more.yaml -o json',
  );
  t.match(JSON.parse(stdout), {
    runs: { length: 2, 0: { jobs: 3, meanWaitHours: 0.5 }, 1: { meanWaitHours: 0 } },
  });
  t.match(stderr, /^note: only the jobs of the CSV run, so these are left out: Pod p$/m);
});

t.test('bad input ends it with code 2 before any replay, and overwrites nothing', async (t) => {
  const { simulate, read } = folderWith(t, {
    'policies.yaml': yamlOf(queueing(), ...teams(8)),
    'bad.yaml': yamlOf(grant('a', { gpu: 'many' })),
  });
  for (const [line, message] of [
    ['-f policies.yaml --jobs jobs.csv', /there is no Node among the inputs/],
    ['-f cluster.yaml --jobs jobs.csv --vs bad.yaml', /^error: bad.yaml:\d+: spec.allowances\[0\].amount/m],
    ['-f cluster.yaml --jobs jobs.csv --history jobs.csv', /^error: --history: jobs.csv is already given/],
    ['-f cluster.yaml --jobs jobs.csv --chart none/c.svg', /^error: --chart: cannot write none\/c.svg/],
    ['-f - --jobs -', /^error: standard input: can be read only once/],
  ])
    t.match(await simulate(line), { code: 2, stdout: /^$/, stderr: message }, line);
  t.match(await simulate('-f cluster.yaml --jobs jobs.csv --jobs jobs.csv'), {
    stderr: 'can be given only once',
  });
  t.equal(read('jobs.csv'), JOBS);
});

t.test("the manual's example gives what its page shows, on nodes that were written by hand", async (t) => {
  const page = readFileSync('docs/tasks/what-if.md', 'utf8');
  const blocksOf = (type) =>
    [...page.matchAll(new RegExp(`\`\`\`${type}\n([^]*?)\`\`\``, 'g'))].map(([, text]) => text);
  const byHand = (name) => ({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name },
    status: { allocatable: { [GPU]: '8' } },
  });
  const { simulate } = folderWith(t, {
    'cluster.yaml': yamlOf(byHand('n0'), byHand('n1'), namespace('vision'), namespace('speech')),
    'policies.yaml': blocksOf('yaml')[0],
    'sharing.yaml': blocksOf('yaml')[1],
    'jobs.csv': blocksOf('csv')[0],
  });
  const { stdout } = await simulate(blocksOf('sh')[1].trim().replace('berth simulate ', ''));
  t.equal(stdout.slice(0, blocksOf('text')[0].length), blocksOf('text')[0]);
});

t.test('--ignore takes away what old policies gave the jobs, and a huge job is only named', async (t) => {
  const { simulate } = folderWith(t, {
    'jobs.csv': 'namespace,gpus,submitted,duration,timeLimit\na,8,0,2h,1h\nb,2000000000,0,1h,',
  });
  for (const [flags, timedOut] of [
    ['', 1],
    [' --ignore timeLimit model', 0],
  ]) {
    const { stdout } = await simulate(`-f cluster.yaml --jobs jobs.csv -o json${flags}`);
    t.hasStrict(JSON.parse(stdout).runs[0], { timedOut, neverStarted: 1 });
  }
});
