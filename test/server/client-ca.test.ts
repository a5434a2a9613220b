import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, request } from 'node:https';
import { join } from 'node:path';
import t from 'tap';
import { DEFAULT_INSTALLATION } from '../../src/api/names.ts';
import { waitFor } from '../../src/sandbox/processes.ts';
import { callerTrust } from '../../src/server/client-certificates.ts';
import { serveTls } from '../../src/server/tls.ts';
import { createAuthority, issue } from '../../src/server/x509.ts';
import { leaderWith } from '../in-memory-leader.ts';

t.test(
  'a replaced client CA is in use within seconds, and a broken one is reported and passed over',
  async (t) => {
    const validity = { notBefore: new Date(Date.now() - 60_000), notAfter: new Date(Date.now() + 3_600_000) };
    const [own, first, second] = await Promise.all(
      ['own', 'first', 'second'].map((name) => createAuthority(name, validity)),
    );
    const serving = await issue(own, 'CN=berth', ['127.0.0.1'], validity);
    const tlsDir = t.testdir({ 'tls.crt': serving.cert, 'tls.key': serving.key, 'ca.crt': first.cert });
    const clientCa = join(tlsDir, 'ca.crt');
    const server = createServer(callerTrust(clientCa), (_, response) => response.end());
    const leader = leaderWith();
    const { clock, signal, warnings } = leader;
    const certificate = serveTls(
      server,
      { tlsDir, clientCa },
      { ...leader, installation: DEFAULT_INSTALLATION },
    );
    void certificate.run(signal);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    t.teardown(() => (leader.resign(), server.close()));

    const isLetIn = async (authority) => {
      const options = { ...(await issue(authority, 'CN=caller', [], validity)), ca: own.cert, agent: false };
      const sent = request(`https://127.0.0.1:${server.address().port}`, options).end();
      return once(sent, 'response').then(
        ([response]) => Boolean(response.resume()),
        () => false,
      );
    };
    const until = (what, isDone) => waitFor(what, async () => (await clock.advance(1000), isDone()));
    await until('a certificate', () => certificate.current);
    t.strictSame([await isLetIn(first), await isLetIn(second)], [true, false]);
    writeFileSync(clientCa, second.cert);
    await until('the new CA', () => isLetIn(second));
    t.notOk(await isLetIn(first));
    writeFileSync(clientCa, 'half written');
    await until('a warning', () => warnings.length > 0);
    t.match(
      [warnings, await isLetIn(second)],
      [[{ task: 'client-ca', cause: /holds no PEM certificate/ }], true],
    );
  },
);
