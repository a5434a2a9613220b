import { secondsOf } from '../src/api/calendar.ts';
import { PROGRESS_RECORD, USAGE_RECORDS } from '../src/api/usage-record.ts';
import { progressOf } from '../src/metering/progress.ts';
import { totalsOf } from '../src/metering/record.ts';
import { container, GPU, pod } from '../test/builders.ts';
import { asUser } from '../test/metering/builders.ts';
import { leaderOf } from './queueing.ts';
import { waitFor } from './world.ts';

/** A pod of one GPU that ends by itself. */
export const sleeper = (ns, name, seconds, options = {}, gpus = 1) =>
  pod(ns, name, {
    restartPolicy: 'Never',
    containers: [container('main', { [GPU]: gpus }, { command: ['sleep', String(seconds)] })],
    ...options,
  });

/** Waits for a pod to succeed, and gives when it was bound and when it finished, in seconds. */
export async function lifeOf(world, one, timeout = 60_000) {
  await waitFor('it to end', async () => (await world.get(one)).status.phase === 'Succeeded', { timeout });
  const { conditions, containerStatuses } = (await world.get(one)).status;
  const bound = conditions.find(({ type }) => type === 'PodScheduled').lastTransitionTime;
  return [bound, containerStatuses[0].state.terminated.finishedAt].map(secondsOf);
}

/** The report, once no record takes a namespace to be using any device. */
export async function reportOnceIdle(world, ns, by) {
  await waitFor(
    'the end of its use to be recorded',
    async () => {
      const records = await world.admin.list(USAGE_RECORDS);
      const rows = records
        .flatMap((record) => totalsOf(record)?.rows ?? [])
        .filter(({ namespace }) => namespace === ns);
      return rows.length > 0 && rows.every(({ devices }) => devices === 0);
    },
    { timeout: 60_000 },
  );
  return JSON.parse((await world.berth(['report', '--by', by, '--from', '2020-01-01', '-o', 'json'])).stdout);
}

const progressIn = async (world) =>
  progressOf(await world.admin.get(USAGE_RECORDS, { name: PROGRESS_RECORD }));

/** Waits until the leader has counted past this moment, which the journal of every replica that is ready then covers. */
async function untilCounted(world) {
  const now = Date.now() / 1000;
  await waitFor(
    'the progress record to be written',
    async () => (await progressIn(world)).countedUntil > now,
    { timeout: 120_000 },
  );
}

/** Runs a pod for each user and number of seconds, and kills the leader while they run. Each is deleted as it ends. */
export async function measureThroughKill(world, ns, runs, beforeKill = async () => {}) {
  const pods = runs.map(([user, seconds], i) =>
    sleeper(ns, `metered-${i}`, seconds, { metadata: asUser(user) }),
  );
  const leader = await leaderOf(world);
  await untilCounted(world);
  await world.mustCreate(...pods);
  await Promise.all(pods.map(world.nodeOf));
  const lives = Promise.all(
    pods.map(async (one, i) => {
      const [start, end] = await lifeOf(world, one, (runs[i][1] + 60) * 1000);
      await world.remove(one);
      return end - start;
    }),
  );
  await beforeKill();
  await leader.process.stop();
  const used = await lives;
  const { rows, gaps } = await reportOnceIdle(world, ns, 'user');
  return {
    used,
    gaps,
    reported: runs.map(([user]) => Math.round(rows.find((row) => row.user === user)?.hours * 3600)),
  };
}
