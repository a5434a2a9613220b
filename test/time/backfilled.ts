// Starts a unit as a backfill on terms that a test chooses. The real queue controller does all that follows.
import { Attempts } from '../../src/controllers/queue/attempts.ts';
import { ReclaimRunner } from '../../src/controllers/queue/reclaiming.ts';
import { StepRunner } from '../../src/controllers/queue/step-runner.ts';
import { readWorkloads } from '../../src/controllers/queue/workloads.ts';
import { planAtOnce } from '../../src/queue/planner.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';

/** The manual clock's start, in seconds since the epoch. */
export const START = Date.parse('2030-01-01T00:00:00Z') / 1000;

/** Adds pods that can start at once as one unit, and carries out that step with these terms. */
export async function backfill(queue, pods, terms) {
  const { view, client, clock } = queue;
  await queue.add(...pods);
  const workloads = await readWorkloads({ view, apiReader: client });
  const { steps } = planAtOnce(queueSnapshotOf(view, { workloads }));
  const step = steps.find(({ type }) => type === 'release' || type === 'startGroup');
  const reclaims = new ReclaimRunner(queue, { isGranted: false });
  const runner = new StepRunner(queue, new Attempts(clock), { isCurrent: async () => true }, reclaims);
  await clock.finish(runner.run({ ...step, backfill: terms }, false, new Set()));
  await clock.advance();
  client.writes.length = 0;
}
