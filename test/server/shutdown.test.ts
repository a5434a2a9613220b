import { once } from 'node:events';
import { connect } from 'node:net';
import t from 'tap';
import { closeWebhook, createWebhook } from '../../src/server/webhook.ts';
import { createMetrics } from '../../src/telemetry/metrics.ts';
import { strictLog } from '../cluster.ts';

t.test('a connection that was opened and never used does not hold up shutdown', async (t) => {
  const app = createWebhook({ isDraining: () => true, metrics: createMetrics(), log: strictLog });
  await app.listen({ host: '127.0.0.1', port: 0 });
  const spare = connect(app.server.address().port, '127.0.0.1');
  const [accepted] = await once(app.server, 'connection');
  t.teardown(() => spare.destroy());

  let timeIsUp;
  const closed = closeWebhook(app, { after: (_, run) => ((timeIsUp = run), () => {}) });
  while (app.server.listening) await new Promise(setImmediate);
  t.equal(accepted.destroyed, false, 'closing the server leaves it open');
  timeIsUp();
  await closed;
  t.equal(accepted.destroyed, true);
});
