// Each kubeconfig is given to kubectl and to Berth, and a real API server says who they are.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import t from 'tap';
import { loadConfig } from '../src/kube/config.ts';
import {
  base64,
  certificateFor,
  clientOf,
  EXEC,
  kubeconfigOf,
  printCredential,
  readBack,
  script,
  startProxy,
  writeFiles,
} from '../test/kube/kubeconfigs.ts';
import { BERTH, run, waitFor, World } from './world.ts';

const REVIEWS = {
  group: 'authentication.k8s.io',
  version: 'v1',
  kind: 'SelfSubjectReview',
  plural: 'selfsubjectreviews',
  namespaced: false,
};

const grace = await certificateFor('CN=grace', []);
const world = await World.start(t, {
  replicas: 0,
  fleet: false,
  tools: ['kubectl'],
  apiServerFlags: [`--client-ca-file=${writeFiles(t, { ca: grace.ca })('ca')}`],
});
const { server, ca, token } = readBack(world.sandbox.plane.kubeconfig);
const cluster = { server, 'certificate-authority-data': base64(ca) };

const kubectl = (path, ...args) => [
  world.binary('kubectl'),
  `--kubeconfig=${path('config')}`,
  `--cache-dir=${path('cache')}`,
  ...args,
];

async function whoIsKubectl(path, env = {}) {
  const { code, stdout, stderr } = await run(kubectl(path, 'auth', 'whoami', '-o', 'json'), { env });
  if (code !== 0) throw new Error(stderr);
  return JSON.parse(stdout).status.userInfo;
}

async function whoIsBerth(t, path, env = {}) {
  const config = loadConfig({ kubeconfig: path('config') }, { PATH: process.env.PATH, ...env });
  return (await clientOf(t, config).create(REVIEWS, { metadata: {} })).status.userInfo;
}

t.test('Berth is the user that kubectl is', async (t) => {
  const files = { token: `${token}\n`, crt: grace.cert, key: grace.key };
  const impersonation = {
    as: 'zoë',
    'as-uid': '7',
    'as-groups': ['équipe', 'a,b'],
    'as-user-extra': { 'example.com/scopes': ['x', 'z'] },
  };
  const v1beta1 = `${EXEC.apiVersion}beta1`;
  for (const [what, username, user, plugin = ''] of [
    ['a token file', 'admin', { tokenFile: 'token' }],
    ['a token file, over a token', 'admin', { token: 'stale', tokenFile: 'token' }],
    ['a token, while its file is missing', 'admin', { token, tokenFile: 'missing' }],
    ['a certificate in files', 'grace', { 'client-certificate': 'crt', 'client-key': 'key' }],
    ['impersonation', 'zoë', { token, ...impersonation }],
    [
      "a plugin's token, from its arguments and environment",
      'admin',
      {
        exec: {
          apiVersion: v1beta1,
          command: './plugin',
          args: [token.slice(0, 9)],
          env: [{ name: 'REST', value: token.slice(9) }],
        },
      },
      printCredential({ token: '$1$REST' }, v1beta1),
    ],
    [
      "a plugin's certificate",
      'grace',
      { exec: EXEC },
      printCredential({ clientCertificateData: grace.cert, clientKeyData: grace.key }),
    ],
  ]) {
    const path = writeFiles(t, { ...files, config: kubeconfigOf(cluster, user), plugin: script(plugin) });
    const [expected, found] = await Promise.all([whoIsKubectl(path), whoIsBerth(t, path)]);
    t.strictSame(found, { ...expected, username }, what);
  }
});

t.test('a plugin is told what kubectl tells it', async (t) => {
  const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'lab' } }];
  const proxy = await startProxy(t);
  const more = {
    server,
    'certificate-authority': 'ca',
    'tls-server-name': 'localhost',
    'proxy-url': `http://${proxy.address}`,
    extensions,
  };
  for (const [own, provideClusterInfo] of [
    [cluster, false],
    [cluster, true],
    [more, true],
  ]) {
    const path = writeFiles(t, {
      config: kubeconfigOf(own, { exec: { ...EXEC, provideClusterInfo } }),
      plugin: script('printenv KUBERNETES_EXEC_INFO > "$0.info"', printCredential({ token })),
      ca,
    });
    const told = () => JSON.parse(readFileSync(path('plugin.info'), 'utf8'));
    await whoIsKubectl(path);
    const expected = told();
    await whoIsBerth(t, path);
    t.strictSame(told(), expected);
  }
});

t.test('HTTPS_PROXY leads to any server but one on loopback', async (t) => {
  // Only the proxy knows this name.
  const named = {
    ...cluster,
    server: server.replace('127.0.0.1', 'api.invalid'),
    'tls-server-name': 'localhost',
  };
  for (const [own, isProxied] of [
    [named, true],
    [cluster, false],
  ])
    for (const whoIs of [whoIsKubectl, whoIsBerth.bind(null, t)]) {
      const { address, tunnels } = await startProxy(t);
      const path = writeFiles(t, { config: kubeconfigOf(own, { token }) });
      const { username } = await whoIs(path, { HTTPS_PROXY: `http://${address}` });
      t.strictSame([username, tunnels.length > 0], ['admin', isProxied]);
    }
});

t.test("a plugin's prompt is shown, and it reads the answer from the terminal", async (t) => {
  const path = writeFiles(t, {
    config: kubeconfigOf(cluster, { exec: { ...EXEC, interactiveMode: 'Always' } }),
    plugin: script('echo "Your token?" >&2', 'read -r answer', printCredential({ token: '$answer' })),
  });
  const command = [...BERTH, 'version', `--kubeconfig=${path('config')}`]
    .map((word) => `'${word}'`)
    .join(' ');
  // util-linux's `script` runs a command on a terminal of its own.
  const terminal = spawn('script', ['--quiet', '--return', '--command', command, '/dev/null'], {
    env: { PATH: process.env.PATH },
  });
  t.teardown(() => terminal.kill());
  const ended = once(terminal, 'close');
  let screen = '';
  terminal.stdout.on('data', (chunk) => (screen += chunk));
  await waitFor('the prompt', () => screen.includes('Your token?'));
  terminal.stdin.write(`${token}\n`);
  t.strictSame(await ended, [0, null]);
  t.match(screen, 'Server: ');
});

t.test('an http server, such as kubectl proxy, needs no credentials', async (t) => {
  const [program, ...args] = kubectl(
    writeFiles(t, { config: kubeconfigOf(cluster, { token }) }),
    'proxy',
    '--port=0',
  );
  const proxy = spawn(program, args, { env: {}, stdio: ['ignore', 'pipe', 'inherit'] });
  t.teardown(() => proxy.kill());
  const [address] = /127\.0\.0\.1:\d+/.exec((await once(proxy.stdout, 'data')).toString());
  // If this token were sent, it would be used in place of the proxy's, and be refused.
  const path = writeFiles(t, { config: kubeconfigOf({ server: `http://${address}` }, { token: 'wrong' }) });
  t.match(await Promise.all([whoIsKubectl(path), whoIsBerth(t, path)]), [
    { username: 'admin' },
    { username: 'admin' },
  ]);
});
