// How soon a queued pod is released once there is room.
import { World } from '../e2e/world.ts';
import { plainProfile, range } from '../test/builders.ts';
import { gpuPod } from './load.ts';
import { percentile, table } from './report.ts';

const [QUEUED, RELEASES] = [200, 30];

export async function queue(scope) {
  const world = await World.start(scope, { replicas: 2, fleet: false });
  await world.enforce(plainProfile({ whenExhausted: 'Queue' }));
  const ns = await world.team('queued', { gpu: 1 });
  const pods = range(QUEUED).map((i) => gpuPod(ns, `p${i}`));
  await world.mustCreate(...pods);
  const times = [];
  for (const i of range(RELEASES)) {
    const started = performance.now();
    await world.remove(pods[i]);
    while ((await world.get(pods[i + 1])).spec.schedulingGates)
      if (performance.now() - started > 30_000) throw new Error('the next pod was not released');
    times.push(performance.now() - started);
  }
  console.log(
    table(
      ['Queued pods', 'From deletion to release, p50', 'Slowest'],
      [[QUEUED, ...[0.5, 1].map((share) => `${Math.round(percentile(times, share))} ms`)]],
    ),
  );
}
