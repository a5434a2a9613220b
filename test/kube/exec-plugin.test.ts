import t from 'tap';
import { loadConfig } from '../../src/kube/config.ts';
import {
  clientOf,
  EXEC,
  kubeconfigOf,
  printCredential,
  script,
  secureCluster,
  sendJson,
  writeFiles,
} from './kubeconfigs.ts';

const cluster = await secureCluster(t, ({ url, headers }, response) =>
  sendJson(response, { authorization: headers.authorization }, url === '/refuse' ? 401 : 200),
);

function configWith(t, plugin, exec = {}, user = {}) {
  const path = writeFiles(t, {
    config: kubeconfigOf(cluster, { exec: { ...EXEC, ...exec }, ...user }),
    plugin,
  });
  return loadConfig({ kubeconfig: path('config') }, { PATH: process.env.PATH });
}

/** Its token is the number of times that it has run. */
const counting = (expirationTimestamp?) =>
  script(
    'echo >> "$0.runs"',
    'runs=$(grep -c "" "$0.runs")',
    printCredential({ token: '$runs', expirationTimestamp }),
  );

const tokenOf = async (client) => (await client.getPath('/')).authorization.replace('Bearer ', '');

t.test('a plugin runs once for all requests and clients, and again once its token is refused', async (t) => {
  const config = configWith(t, counting());
  const clients = [clientOf(t, config), clientOf(t, config)];
  t.strictSame(await Promise.all([...clients, ...clients].map(tokenOf)), ['1', '1', '1', '1']);
  await Promise.all(clients.map((client) => t.rejects(client.getPath('/refuse'), { code: 401 })));
  t.strictSame(await Promise.all(clients.map(tokenOf)), ['2', '2']);
});

t.test('a token is used until it expires', async (t) => {
  for (const [expiry, expected] of [
    ['2000-01-01T00:00:00Z', ['1', '2']],
    ['2999-01-01T00:00:00.5+02:00', ['1', '1']],
  ]) {
    const client = clientOf(t, configWith(t, counting(expiry)));
    t.strictSame([await tokenOf(client), await tokenOf(client)], expected);
  }
});

t.test('a plugin is not run for a user who has a token', async (t) => {
  t.equal(await tokenOf(clientOf(t, configWith(t, script('exit 1'), {}, { token: 'own' }))), 'own');
});

t.test('a plugin that fails is named with the cause, and its output is not quoted', async (t) => {
  for (const [plugin, exec, cause] of [
    ['exit 3', {}, 'it ended with exit code 3'],
    [
      '',
      { command: 'no-such-plugin', installHint: 'Get it\nfrom IT.\n' },
      'it was not found; Get it from IT.',
    ],
    ['echo secret', {}, 'it did not print an ExecCredential as JSON'],
    [printCredential({}), {}, 'status: has neither a token nor a certificate'],
    [
      printCredential({ clientCertificateData: 'secret' }),
      {},
      'status: needs both a certificate and its key',
    ],
    [
      printCredential({ token: 'secret' }, `${EXEC.apiVersion}beta1`),
      {},
      'apiVersion: .*expected "client.authentication.k8s.io/v1"',
    ],
    [
      '',
      { interactiveMode: 'Always' },
      'its interactiveMode is Always, and standard input is not a terminal',
    ],
  ])
    await t.rejects(configWith(t, script(plugin), exec).credentials.get(), {
      message: new RegExp(`^the credential plugin \\S*plugin failed: ${cause}$`),
    });
});
