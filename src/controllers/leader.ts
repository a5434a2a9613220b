import type { Meter } from '../state/meter.ts';
import { consumerMetricsController } from './consumer-metrics.ts';
import type { LeaderContext } from './controller.ts';
import { deferredDraClaimController } from './deferred-dra-claims.ts';
import { EvictionRight } from './eviction-right.ts';
import { generatedGrantController } from './generated-grants.ts';
import type { JobRecorder } from './history/recorder.ts';
import { keptRoomController } from './kept-room.ts';
import { JobDeadlineReader } from './job-deadline-reader.ts';
import { MarkedWorkloads } from './marked-workloads.ts';
import { UsageRecorder } from './metering/recorder.ts';
import { NodePools } from './node-pools.ts';
import { nodeReservationController } from './node-reservations.ts';
import { overLimitController } from './over-limit.ts';
import { PastUseKeeper } from './past-use-keeper.ts';
import { placementController } from './placements.ts';
import { QueueController } from './queue/controller.ts';
import { IncompleteEvents } from './queue/incomplete-events.ts';
import { splitEventsController } from './queue/split-events.ts';
import { QuotaClaimWriter } from './quota-claim-writer.ts';
import { reservationController } from './reservations.ts';
import { runControllers } from './runner.ts';
import { statusController } from './statuses.ts';
import { SummaryWriter } from './summaries.ts';
import { UngovernedCounter } from './ungoverned.ts';
import { WebhookConfigurationController } from './webhook-configurations.ts';

/**
 * Runs every controller until leadership is lost. Limits do not depend on any of them: the ledger alone
 * enforces those.
 */
export async function lead(
  leader: LeaderContext,
  meter: Meter,
  monthsKept: number,
  history: JobRecorder,
  publishKeptRoom: (text: string | undefined) => void,
): Promise<void> {
  const recorder = new UsageRecorder(leader, meter, monthsKept);
  const webhooks = new WebhookConfigurationController(leader);
  const evictionRight = new EvictionRight(leader);
  const nodePools = new NodePools(leader);
  const markedWorkloads = new MarkedWorkloads(leader);
  const pastUse = new PastUseKeeper(leader);
  const onEvicted = (uid: string, reason: string) => {
    history.noteEviction(uid, reason);
  };
  const queue = new QueueController(
    { ...leader, onEvicted },
    evictionRight,
    nodePools,
    markedWorkloads,
    pastUse,
  );
  const ungoverned = new UngovernedCounter(leader);
  const controllers = [
    evictionRight,
    markedWorkloads,
    new JobDeadlineReader(leader),
    nodePools,
    pastUse,
    webhooks,
    ungoverned,
    statusController(leader, webhooks, evictionRight, ungoverned, nodePools),
    generatedGrantController(leader),
    reservationController(leader),
    nodeReservationController(leader, evictionRight),
    queue,
    keptRoomController(leader, queue, publishKeptRoom),
    new SummaryWriter(leader, queue, pastUse, history),
    new IncompleteEvents(leader, queue),
    splitEventsController(leader),
    consumerMetricsController(leader, queue, pastUse),
    deferredDraClaimController(leader),
    new QuotaClaimWriter(leader),
    overLimitController(leader),
    placementController(leader),
  ];
  await Promise.all([
    runControllers(controllers, leader).then(() => pastUse.finish()),
    // Their last writes do not wait for the others to stop.
    ...[recorder, history].map((one) => runControllers([one], leader).then(() => one.finish())),
  ]);
}
