// A real `berth serve` that leads, against a generated cluster.
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Processes } from '../src/sandbox/processes.ts';
import { createAuthority, issue } from '../src/server/x509.ts';
import { BERTH } from '../e2e/world.ts';
import { GeneratedCluster } from './generated-cluster.ts';
import { megabytes } from './load.ts';
import { table } from './report.ts';

async function measure(scope, share) {
  const validity = { notBefore: new Date(0), notAfter: new Date(Date.now() + 3_600_000) };
  const authority = await createAuthority('generated', validity);
  const pair = await issue(authority, 'CN=server', ['127.0.0.1'], validity);
  const generated = new GeneratedCluster(share);
  const server = createServer(pair, generated.answer);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const dir = mkdtempSync(join(tmpdir(), 'berth-scale-'));
  const processes = new Processes(dir);
  scope.teardown(
    async () => (
      await processes.stop(),
      server.close().closeAllConnections(),
      rmSync(dir, { recursive: true })
    ),
  );

  const cluster = {
    server: `https://127.0.0.1:${server.address().port}`,
    'certificate-authority-data': Buffer.from(authority.cert).toString('base64'),
  };
  const kubeconfig = {
    'current-context': 'c',
    clusters: [{ name: 'c', cluster }],
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
    users: [{ name: 'u', user: {} }],
  };
  for (const [name, text] of Object.entries({
    'tls.crt': pair.cert,
    'tls.key': pair.key,
    kubeconfig: JSON.stringify(kubeconfig),
  }))
    writeFileSync(join(dir, name), text);
  const [port, metricsPort] = [await processes.freePort(), await processes.freePort()];
  const started = performance.now();
  const replica = processes.start('berth', [
    ...BERTH,
    'serve',
    `--kubeconfig=${dir}/kubeconfig`,
    `--tls-dir=${dir}`,
    '--address=127.0.0.1',
    `--port=${port}`,
    `--metrics-port=${metricsPort}`,
  ]);
  await replica.until('be ready', async () => (await fetch(`http://127.0.0.1:${metricsPort}/readyz`)).ok);
  const seconds = (performance.now() - started) / 1000;
  await replica.until('follow the watch', async () => generated.caughtUp === 1);
  await replica.until(
    'lead, and write every bucket',
    async () => generated.writes.AllowanceBucket >= 2000 * share,
  );
  const peak = megabytes(replica.pid, 'VmHWM');
  generated.expire();
  await replica.until('list the pods again', async () => generated.caughtUp === 2);
  if (replica.log.includes('"level":"error"')) throw new Error(replica.log.slice(0, 2000));
  const row = [
    ...[150_000, 5000, 40_000, 2000].map((count) => (count * share).toLocaleString('en')),
    `${seconds.toFixed(1)} s`,
    `${peak} MB`,
    `${megabytes(replica.pid, 'VmHWM')} MB`,
    generated.writes.ResourceClaim ?? 0,
  ];
  await replica.stop();
  return row;
}

export async function scale(scope) {
  const rows = [];
  for (const share of [0.01, 0.1, 0.5, 1]) rows.push(await measure(scope, share));
  console.log(
    table(
      [
        'Pods',
        'Nodes',
        'Devices',
        'Buckets',
        'Ready in',
        'Peak resident',
        'After a second list',
        'Claims written',
      ],
      rows,
    ),
  );
}
