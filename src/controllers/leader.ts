import { QuotaClaimWriter } from './quota-claim-writer.ts';
import { runController, type LeaderContext } from './controller.ts';
import { generatedGrantController } from './generated-grants.ts';
import { overLimitController } from './over-limit.ts';
import { QueueController } from './queue.ts';
import { reservationController } from './reservations.ts';
import { statusController } from './statuses.ts';
import { WebhookConfigurationController } from './webhook-configurations.ts';

/**
 * Runs every controller until leadership is lost. Limits do not depend on any of them: the ledger alone
 * enforces those.
 */
export async function runControllers(leader: LeaderContext): Promise<void> {
  const webhooks = new WebhookConfigurationController(leader);
  const controllers = [
    webhooks,
    statusController(leader, webhooks),
    generatedGrantController(leader),
    reservationController(leader),
    new QueueController(leader),
    new QuotaClaimWriter(leader),
    overLimitController(leader),
  ];
  await Promise.all(controllers.map((controller) => runController(controller, leader)));
}
