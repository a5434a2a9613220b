import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { SERVICE_ACCOUNTS } from '../api/resource.ts';
import { KubeClient } from '../kube/client.ts';
import { loadConfig } from '../kube/config.ts';
import { createAuthority, issue } from '../server/x509.ts';
import type { CONTROL_PLANE } from './binaries.ts';
import { LOOPBACK, type Child, type Processes } from './processes.ts';

export interface ControlPlaneOptions {
  binary(tool: (typeof CONTROL_PLANE)[number]): string;
  apiServers: number;
  featureGates?: string;
  apiServerFlags?: string[];
  signal?: AbortSignal;
}

export interface ControlPlane {
  apiServers: { url: string; process: Child; admin: KubeClient }[];
  admin: KubeClient;
  etcdUrl: string;
  /** An admin's kubeconfig, with a context for each API server. */
  kubeconfig: string;
  /** Writes a kubeconfig for a token, and gives its path. The first server is the current context. */
  writeKubeconfig(name: string, token: string, servers: readonly string[]): string;
}

const flags = (values: Record<string, string | number | boolean | undefined>) =>
  Object.entries(values).flatMap(([name, value]) =>
    value === undefined ? [] : [`--${name}=${String(value)}`],
  );

function kubeconfigOf(authority: string, token: string, servers: readonly string[]): string {
  const names = servers.map((_, i) => (i === 0 ? 'sandbox' : `sandbox-${i + 1}`));
  const trust = { 'certificate-authority-data': Buffer.from(authority).toString('base64') };
  return stringify({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': names[0],
    clusters: names.map((name, i) => ({ name, cluster: { server: servers[i], ...trust } })),
    contexts: names.map((name) => ({ name, context: { cluster: name, user: 'sandbox' } })),
    users: [{ name: 'sandbox', user: { token } }],
  });
}

/** Starts one etcd member, with its data in the folder `etcd`, and waits until it answers. */
export async function startEtcd(processes: Processes, binary: string, signal?: AbortSignal) {
  const url = `http://${LOOPBACK}:${await processes.freePort()}`;
  const peerUrl = `http://${LOOPBACK}:${await processes.freePort()}`;
  const etcd = processes.start('etcd', [
    binary,
    ...flags({
      'data-dir': 'etcd',
      'listen-client-urls': url,
      'advertise-client-urls': url,
      'listen-peer-urls': peerUrl,
      'initial-advertise-peer-urls': peerUrl,
      'initial-cluster': `default=${peerUrl}`,
      // A single etcd member elects itself once the election timeout has passed, so a short timeout makes it
      // start sooner.
      'heartbeat-interval': 20,
      'election-timeout': 200,
    }),
  ]);
  await etcd.until('answer', async () => (await fetch(`${url}/health`)).ok, signal);
  return { url, etcd };
}

/** Starts etcd, API servers, a scheduler and a controller manager on loopback, and waits until they work. */
export async function startControlPlane(
  processes: Processes,
  options: ControlPlaneOptions,
): Promise<ControlPlane> {
  const { signal } = options;
  const write = (name: string, text: string) => {
    writeFileSync(join(processes.folder, name), text, { mode: 0o600 });
    return join(processes.folder, name);
  };
  const start = (tool: (typeof CONTROL_PLANE)[number], args: string[], name: string = tool) =>
    processes.start(name, [options.binary(tool), ...args]);

  const validity = {
    notBefore: new Date(Date.now() - 60_000),
    notAfter: new Date(Date.now() + 365 * 86_400_000),
  };
  const authority = await createAuthority('berth-sandbox', validity);
  const serving = await issue(authority, 'CN=kube-apiserver', [LOOPBACK, 'localhost'], validity);
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signingKey = write(
    'service-accounts.key',
    privateKey.export({ type: 'sec1', format: 'pem' }).toString(),
  );
  const tokens = { admin: randomUUID(), scheduler: randomUUID(), manager: randomUUID() };
  const writeKubeconfig: ControlPlane['writeKubeconfig'] = (name, token, servers) =>
    write(`${name}.kubeconfig`, kubeconfigOf(authority.cert, token, servers));

  const { url: etcdUrl } = await startEtcd(processes, options.binary('etcd'), signal);

  const shared = flags({
    'etcd-servers': etcdUrl,
    'bind-address': LOOPBACK,
    'advertise-address': LOOPBACK,
    'endpoint-reconciler-type': 'none',
    'tls-cert-file': write('kube-apiserver.crt', serving.cert),
    'tls-private-key-file': write('kube-apiserver.key', serving.key),
    'token-auth-file': write(
      'tokens.csv',
      `${tokens.admin},admin,admin,system:masters\n${tokens.scheduler},system:kube-scheduler,scheduler\n${tokens.manager},system:kube-controller-manager,manager,system:masters\n`,
    ),
    'service-account-key-file': signingKey,
    'service-account-signing-key-file': signingKey,
    'service-account-issuer': 'https://kubernetes.default.svc',
    'authorization-mode': 'Node,RBAC',
    'service-cluster-ip-range': '10.96.0.0/16',
    'allow-privileged': true,
    'feature-gates': options.featureGates,
    // With some gates on, such as DRADeviceTaints, the scheduler binds nothing until it can watch an alpha kind.
    'runtime-config': options.featureGates && 'api/alpha=true',
  });
  const urls: string[] = [];
  while (urls.length < options.apiServers) urls.push(`https://${LOOPBACK}:${await processes.freePort()}`);
  const kubeconfig = writeKubeconfig('admin', tokens.admin, urls);
  const connect = (url: string) =>
    new KubeClient(loadConfig({ kubeconfig: writeKubeconfig('client', tokens.admin, [url]) }), 'cli');
  const apiServers = urls.map((url, i) => {
    const args = [...shared, `--secure-port=${new URL(url).port}`, ...(options.apiServerFlags ?? [])];
    return { url, process: start('kube-apiserver', args, `kube-apiserver-${i + 1}`), admin: connect(url) };
  });
  for (const server of apiServers)
    await server.process.until('be ready', () => server.admin.getPath('/readyz'), signal);

  const common = {
    'leader-elect': false,
    'secure-port': 0,
    'kube-api-qps': 500,
    'kube-api-burst': 500,
    'feature-gates': options.featureGates,
  };
  start(
    'kube-scheduler',
    flags({ ...common, kubeconfig: writeKubeconfig('scheduler', tokens.scheduler, urls) }),
  );
  const manager = start(
    'kube-controller-manager',
    flags({
      ...common,
      // Under a name of its own, so that a policy can tell its pods from a person's.
      kubeconfig: writeKubeconfig('manager', tokens.manager, urls),
      // No node here sends heartbeats, and the lifecycle controller would evict their pods.
      controllers: '*,-node-lifecycle-controller',
      'service-account-private-key-file': signingKey,
      'flex-volume-plugin-dir': join(processes.folder, 'flex-volumes'),
    }),
  );
  const admin = connect(urls[0] ?? '');
  await manager.until(
    'work',
    () => admin.get(SERVICE_ACCOUNTS, { namespace: 'default', name: 'default' }),
    signal,
  );
  return { apiServers, admin, etcdUrl, kubeconfig, writeKubeconfig };
}
