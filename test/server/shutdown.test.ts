import { once } from 'node:events';
import { connect } from 'node:net';
import { connect as connectTls } from 'node:tls';
import t from 'tap';
import { closerOf } from '../../src/server/closing.ts';
import { createWebhook } from '../../src/server/webhook.ts';
import { createAuthority } from '../../src/server/x509.ts';
import { createMetrics } from '../../src/telemetry/metrics.ts';
import { strictLog } from '../cluster.ts';

t.test(
  'connections that were opened and never used do not hold up shutdown, before or after their handshake',
  async (t) => {
    const tls = await createAuthority('test', {
      notBefore: new Date(0),
      notAfter: new Date(Date.now() + 60_000),
    });
    const app = createWebhook({ isDraining: () => true, metrics: createMetrics(), log: strictLog, tls });
    let timeIsUp;
    const close = closerOf(app, { after: (_, run) => ((timeIsUp = run), () => {}) });
    await app.listen({ host: '127.0.0.1', port: 0 });
    const address = { host: '127.0.0.1', port: app.server.address().port };
    const spares = [connect(address)];
    const [raw] = await once(app.server, 'connection');
    spares.push(connectTls({ ...address, rejectUnauthorized: false }));
    const [secure] = await once(app.server, 'secureConnection');
    for (const spare of spares) t.teardown(() => spare.on('error', () => {}).destroy());

    const closed = close();
    while (app.server.listening) await new Promise(setImmediate);
    t.strictSame([raw.destroyed, secure.destroyed], [false, false], 'closing the server leaves them open');
    timeIsUp();
    await t.resolves(closed);
  },
);
