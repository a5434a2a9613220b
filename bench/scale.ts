// A real `berth serve` against a generated cluster, which no API server here could hold.
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { KINDS } from '../src/api/crd.ts';
import { DEVICE_CLASSES, DRA_CLAIMS, NAMESPACES, NODES, PODS, SLICES } from '../src/api/resource.ts';
import { groupPath } from '../src/kube/client.ts';
import { accountOf, bucketName } from '../src/quota/account.ts';
import {
  deviceClasses,
  GPU_DRIVER,
  gpuDevice,
  H100,
  labelsOf,
  simulatedNode,
  sliceOf,
} from '../src/sandbox/fleet.ts';
import { Processes } from '../src/sandbox/processes.ts';
import { createAuthority, issue } from '../src/server/x509.ts';
import { BERTH } from '../e2e/world.ts';
import {
  amounts,
  berth,
  container,
  GPU,
  gpuProfile,
  grant,
  namespace,
  pod,
  range,
} from '../test/builders.ts';
import { megabytes } from './load.ts';
import { table } from './report.ts';

const SERVED = [...KINDS, NAMESPACES, PODS, NODES, DRA_CLAIMS, SLICES, DEVICE_CLASSES];
const BERTH_PATH = '/apis/berth.dev/v1alpha1';
const uid = (i) => `00000000-0000-4000-8000-${String(i).padStart(12, '0')}`;
const env = range(40).map((i) => ({ name: `VARIABLE_${i}`, value: `value-of-variable-${i}` }));
const nodeLabels = Object.fromEntries(range(30).map((i) => [`feature.example.com/label-${i}`, 'true']));

/** For each list: how many objects, and how to make one. A fifth of the pods have a GPU, and a claim. */
function generated(share) {
  const [pods, nodes, teams] = [150_000, 5000, 1000].map((count) => count * share);
  const team = (i) => `team-${i % teams}`;
  const podName = (i) => `workload-7d9f8c6b5d-${i}`;
  const types = ['gpu', 'gpu/h100'];
  const consumer = (i) => ({ kind: 'Team', name: team(i) });
  const granted = { conditions: [{ type: 'Granted', status: 'True', reason: 'QuotaAvailable' }] };
  const claim = (i) =>
    berth(
      'ResourceClaim',
      `pod-${podName(i)}-0123456789ab`,
      {
        requests: amounts({ gpu: 1, 'gpu/h100': 1 }),
        resourceRef: { kind: 'Pod', name: podName(i), uid: uid(i) },
      },
      {
        namespace: team(i),
        labels: { 'berth.dev/auto-created': 'true' },
        annotations: { 'berth.dev/source': 'DeviceProfile/gpu' },
      },
    );
  const device = (i, j) =>
    gpuDevice(
      `gpu-${j}`,
      H100,
      { root: j, numa: j >> 2 },
      {
        uuid: { string: `GPU-${uid(i * 8 + j)}` },
        driverVersion: { version: '580.126.9' },
        architecture: { string: 'Hopper' },
      },
    );
  return {
    '/api/v1/pods': [
      pods,
      (i) =>
        pod(team(i), podName(i), {
          nodeName: `node-${i % nodes}`,
          containers: [
            container('main', { cpu: '1', memory: '1Gi', ...(i < pods / 5 && { [GPU]: '1' }) }, { env }),
          ],
        }),
    ],
    '/api/v1/nodes': [
      nodes,
      (i) => simulatedNode(`node-${i}`, { ...labelsOf(H100), ...nodeLabels }, { [GPU]: 8 }),
    ],
    '/api/v1/namespaces': [teams, (i) => namespace(team(i))],
    '/apis/resource.k8s.io/v1/resourceslices': [
      nodes,
      (i) =>
        sliceOf(
          `node-${i}`,
          GPU_DRIVER,
          range(8).map((j) => device(i, j)),
        ),
    ],
    '/apis/resource.k8s.io/v1/deviceclasses': [3, (i) => deviceClasses()[i]],
    [`${BERTH_PATH}/deviceprofiles`]: [1, () => gpuProfile()],
    [`${BERTH_PATH}/resourcegrants`]: [teams, (i) => grant(team(i), { gpu: 100, 'gpu/h100': 100 })],
    [`${BERTH_PATH}/resourceclaims`]: [pods / 5, (i) => ({ ...claim(i), status: granted })],
    [`${BERTH_PATH}/allowancebuckets`]: [
      2 * teams,
      (i) =>
        berth('AllowanceBucket', bucketName(accountOf(consumer(i >> 1), types[i % 2])), {
          consumer: consumer(i >> 1),
          resourceType: types[i % 2],
        }),
    ],
  };
}

/** Lists in pages. The watch of pods then changes every governed one, and ends; Berth's next watch shows that it has read them all. */
function answer(lists, progress, { url, method }, response) {
  const { pathname, searchParams } = new URL(url, 'https://generated');
  const send = (body) => response.setHeader('content-type', 'application/json').end(JSON.stringify(body));
  const [count, make] = lists[pathname] ?? [0];
  const at = (i, version = i + 1) => {
    const object = make(i);
    return { ...object, metadata: { ...object.metadata, uid: uid(i), resourceVersion: String(version) } };
  };
  if (method === 'POST') return send({ status: { allowed: true } });
  if (pathname.includes('/leases/'))
    return send({
      metadata: { resourceVersion: String(Date.now()) },
      spec: { holderIdentity: 'another', leaseDurationSeconds: 15 },
    });
  if (searchParams.has('watch')) {
    response.flushHeaders();
    if (pathname !== '/api/v1/pods') return;
    if (searchParams.get('resourceVersion') !== '1000000') return void (progress.watched = true);
    return response.end(
      range(count / 5)
        .map((i) => `${JSON.stringify({ type: 'MODIFIED', object: at(i, 1_000_001 + i) })}\n`)
        .join(''),
    );
  }
  if (!searchParams.has('limit'))
    return send({
      resources: SERVED.filter((kind) => groupPath(kind) === pathname).map(
        ({ plural, kind, namespaced }) => ({ name: plural, kind, namespaced }),
      ),
    });
  const start = Number(searchParams.get('continue'));
  const end = Math.min(count, start + Number(searchParams.get('limit')));
  send({
    metadata: { resourceVersion: '1000000', continue: end < count ? String(end) : undefined },
    items: range(end - start).map((i) => at(start + i)),
  });
}

async function measure(scope, share) {
  const validity = { notBefore: new Date(0), notAfter: new Date(Date.now() + 3_600_000) };
  const authority = await createAuthority('generated', validity);
  const pair = await issue(authority, 'CN=server', ['127.0.0.1'], validity);
  const [lists, progress] = [generated(share), { watched: false }];
  const server = createServer(pair, (request, response) =>
    answer(lists, progress, request.resume(), response),
  );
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
  await replica.until('follow the watch', async () => progress.watched);
  if (replica.log.includes('"level":"error"')) throw new Error(replica.log.slice(0, 2000));
  const row = [
    ...[150_000, 5000, 40_000, 2000].map((count) => (count * share).toLocaleString('en')),
    `${seconds.toFixed(1)} s`,
    `${megabytes(replica.pid, 'VmHWM')} MB`,
  ];
  await replica.stop();
  return row;
}

export async function scale(scope) {
  const rows = [];
  for (const share of [0.01, 0.1, 0.5, 1]) rows.push(await measure(scope, share));
  console.log(table(['Pods', 'Nodes', 'Devices', 'Buckets', 'Ready in', 'Peak resident'], rows));
}
