import { ClaimWriter } from './claim-writer.ts';
import { runController, type Term } from './controller.ts';
import { generatedGrants } from './generated-grants.ts';
import { overLimitEvents } from './over-limit.ts';
import { Queue } from './queue.ts';
import { reservations } from './reservations.ts';
import { statuses } from './statuses.ts';
import { WebhookRules } from './webhook-rules.ts';

/** Runs every controller for one term. None of them is needed for safety: that rests on the ledger alone. */
export async function lead(term: Term): Promise<void> {
  const webhooks = new WebhookRules(term);
  const controllers = [
    webhooks,
    statuses(term, webhooks),
    generatedGrants(term),
    reservations(term),
    new Queue(term),
    new ClaimWriter(term),
    overLimitEvents(term),
  ];
  await Promise.all(controllers.map((controller) => runController(controller, term)));
}
