// What Berth does over time. These two watch for a while by design: that nothing happens is the result.
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor, World } from '../e2e/world.ts';
import { range } from '../test/builders.ts';
import { apiWrites, BUDGET, gpuPod, inParallel, megabytes } from './load.ts';
import { table } from './report.ts';

const OBSERVED = 30_000;
const BERTHS =
  /^(resourceclaims|allowancebuckets|resourcegrants|deviceprofiles|events|secrets|\w+webhookconfigurations)$/;

async function start(scope, replicas) {
  const world = await World.start(scope, { replicas, fleet: false });
  await world.enforce(BUDGET);
  for (const i of range(10)) await world.team(`team-${i}`, { gpu: 1e6 });
  return world;
}

async function writesDuring(world, act) {
  const count = () =>
    Promise.all([/^resourceclaims$/, BERTHS].map((resources) => apiWrites(world, resources)));
  const before = await count();
  await act();
  await sleep(OBSERVED);
  const [claims, all] = (await count()).map((after, i) => after - before[i]);
  return { claims, all };
}

export async function restart(scope) {
  const PODS = 10_000;
  const world = await start(scope, 1);
  await inParallel(32, PODS, async (i) => {
    await world.mustCreate(gpuPod(`team-${i % 10}`, `p${i}`));
    if (i % 500 === 0) process.stderr.write('.');
  });
  await waitFor(
    'every claim',
    async () =>
      (await world.resolutions('not_found')) === PODS && (await world.metric('berth_ledger_')) === 0,
    { timeout: 900_000 },
  );
  await sleep(2000);
  const writes = await writesDuring(world, async () => {
    await world.sandbox.replicas[0].process.stop('SIGTERM');
    await waitFor('the new process to lead', async () => (await world.metric('berth_leader')) === 1);
  });
  console.log(
    `\n${table(['Governed pods', 'Claims written', 'All writes'], [[PODS.toLocaleString('en'), writes.claims, writes.all]])}`,
  );
}

export async function churn(scope) {
  const [MINUTES, LIVE, PER_SECOND] = [10, 200, 20];
  const world = await start(scope, 2);
  const podAt = (i) => gpuPod(`team-${i % 10}`, `p${i}`);
  const rows = [];
  const started = Date.now();
  for (let i = 0; rows.length < MINUTES; i++) {
    await Promise.all([world.mustCreate(podAt(i)), i >= LIVE && world.remove(podAt(i - LIVE))]);
    await sleep(Math.max(0, started + (i * 1000) / PER_SECOND - Date.now()));
    if (Date.now() - started < (rows.length + 1) * 60_000) continue;
    rows.push([
      rows.length + 1,
      i,
      ...world.sandbox.replicas.map(({ process: { pid } }) => `${megabytes(pid, 'VmRSS')} MB`),
    ]);
    process.stderr.write('.');
  }
  const settled = async () =>
    (await Promise.all(range(10).map((i) => world.claims(`team-${i}`)))).flat().filter(({ status }) => status)
      .length === LIVE;
  await waitFor('the claims to settle', settled, { timeout: 300_000 });
  await waitFor('the ledger to empty', async () => (await world.metric('berth_ledger_')) === 0);
  await sleep(5000);
  console.log(
    `\n${table(['Minute', 'Pods so far', 'Replica 1', 'Replica 2'], rows)}\n\nWrites in 30 idle seconds: ${(await writesDuring(world, async () => {})).all}`,
  );
}
