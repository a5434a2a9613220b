// UsageRecords and reports, on the real control plane.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { measureThroughKill } from '../e2e/metered-pods.ts';
import { BERTH, waitFor, World } from '../e2e/world.ts';
import { dateOf, monthsBefore } from '../src/api/calendar.ts';
import { PROGRESS_RECORD, USAGE_RECORDS } from '../src/api/usage-record.ts';
import { ALL_PARTS } from '../src/metering/journal.ts';
import { progressRecordOf } from '../src/metering/progress.ts';
import { recordOf } from '../src/metering/record.ts';
import { range } from '../test/builders.ts';
import { meteredProfile, USER_FROM_ANNOTATION } from '../test/metering/builders.ts';
import { generator } from '../src/api/random.ts';
import { megabytes } from './load.ts';
import { table } from './report.ts';

const [MONTHS, TEAMS, USERS] = [25, 2000, 10_000];

/** Every user is on two models on every day, for a random time, which is what compresses worst. */
function totalsOf(month, part, random) {
  const rows = range(2 * USERS)
    .filter((i) => i % ALL_PARTS.length === part)
    .map((i) => {
      const [user, team] = [`user-${i >> 1}@example.org`, `team-${(i >> 1) % TEAMS}`];
      return {
        resourceType: 'gpu',
        namespace: team,
        consumers: [
          { kind: 'User', name: user },
          { kind: 'Team', name: team },
        ],
        model: ['h100', 'a100'][i % 2],
        user,
        preemptible: false,
        weight: 1000,
        hourlyPrice: '2.50',
        currency: 'USD',
        timeZone: 'UTC',
        devices: 0,
        seconds: [0, ...range(month.endDay - month.firstDay).map(() => Math.floor(random() * 3 * 86_400))],
      };
    });
  return { month, countedUntil: month.end, rows };
}

async function timeReport(world, args) {
  const [command, ...rest] = [
    ...BERTH,
    'report',
    ...args,
    '-o',
    'csv',
    `--kubeconfig=${world.sandbox.plane.kubeconfig}`,
  ];
  const started = performance.now();
  const child = spawn(command, rest);
  const seen = { lines: -1, peak: 0, progress: 0, firstRow: 0 };
  child.stdout.on('data', (chunk) => {
    seen.lines += chunk.toString().split('\n').length - 1;
    if (seen.lines > 0) seen.firstRow ||= performance.now() - started;
  });
  child.stderr.on('data', (chunk) => {
    seen.progress += chunk.toString().match(/^read /gm)?.length ?? 0;
    // It may just have ended, and then has no memory to read.
    try {
      seen.peak = megabytes(child.pid, 'VmHWM');
    } catch {
      return;
    }
  });
  const [code] = await once(child, 'close');
  if (code !== 0) throw new Error(`berth report exited with ${code}`);
  const times = [seen.firstRow, performance.now() - started].map((time) => `${(time / 1000).toFixed(0)} s`);
  return [args.at(-1), seen.lines.toLocaleString('en'), ...times, `${seen.peak} MB`, seen.progress];
}

export async function records(scope) {
  const world = await World.start(scope, { replicas: 1, fleet: false });
  const [{ process: replica }] = world.sandbox.replicas;
  const memory = [megabytes(replica.pid, 'VmHWM')];
  const [now, random] = [Math.floor(Date.now() / 1000), generator(1)];
  const months = range(MONTHS).map((i) => monthsBefore(now, MONTHS - i));
  let bytes = 0;
  for (const month of months)
    for (const part of ALL_PARTS)
      bytes += JSON.stringify(
        await world.admin.create(USAGE_RECORDS, recordOf(totalsOf(month, part, random), part)),
      ).length;
  const progress = {
    since: months[0].start,
    keptSince: 0,
    countedUntil: now,
    profiles: [],
    consumerKinds: ['User', 'Team'],
    gaps: [],
    spent: [],
  };
  await world.admin.create(USAGE_RECORDS, progressRecordOf(progress));
  await world.enforce(meteredProfile({ budget: { consumer: 'Team', period: 'Year' } }));
  await waitFor(
    'the budgets to be read',
    async () => (await world.admin.get(USAGE_RECORDS, { name: PROGRESS_RECORD })).spec.progress.spent,
    { timeout: 120_000 },
  );
  memory.push(megabytes(replica.pid, 'VmHWM'));
  console.log(
    `${MONTHS} months take ${Math.round(bytes / 1e6)} MB. The leader's peak went from ${memory.join(' to ')} MB.\n`,
  );

  const rows = [];
  for (const by of ['Team,day'])
    rows.push(await timeReport(world, ['--from', dateOf(months[0].firstDay), '--by', by]));
  console.log(table(['By', 'Rows', 'First row', 'Last row', 'Peak resident', 'Lines of progress'], rows));
}

/** Five minutes of use, with the leader killed halfway. */
export async function bill(scope) {
  const world = await World.start(scope, { replicas: 2 });
  await world.enforce(meteredProfile(), USER_FROM_ANNOTATION);
  const ns = await world.team('a', { gpu: 8 });
  const runs = [
    ['long', 300],
    ['ends-with-no-leader', 155],
    ['brief', 10],
  ];
  const { used, reported, gaps } = await measureThroughKill(world, ns, runs, () => delay(150_000));
  console.log(
    table(
      ['Pod', 'Ran, s', 'Reported, s'],
      runs.map(([name], i) => [name, used[i], reported[i]]),
    ),
  );
  console.log(`\nGaps: ${JSON.stringify(gaps)}`);
}
