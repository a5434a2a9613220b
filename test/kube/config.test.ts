import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { delimiter } from 'node:path';
import t from 'tap';
import { stringify } from 'yaml';
import { loadConfig } from '../../src/kube/config.ts';
import {
  base64,
  certificateFor,
  clientOf,
  configOf,
  echoHeaders,
  EXEC,
  kubeconfigOf,
  listen,
  secureCluster,
  sendJson,
  writeFiles,
} from './kubeconfigs.ts';

const at = (port) => ({ server: `https://127.0.0.1:${port}` });
const headersOf = async (config) => (await config.credentials.get()).headers;

t.test('of several files the first wins, and a path starts at the file that has it', async (t) => {
  const first = writeFiles(t, { config: { ...kubeconfigOf(at(1)), users: null } });
  const second = writeFiles(t, {
    config: { ...kubeconfigOf(at(2), { tokenFile: 'token' }), 'current-context': 'other' },
    token: 'secret\n',
  });
  const config = loadConfig(
    {},
    { KUBECONFIG: ['', first('missing'), first('config'), second('config')].join(delimiter) },
  );
  t.strictSame([config.currentContext, config.namespace, config.server.port], ['test', 'default', '1']);
  t.match(await headersOf(config), { authorization: /^Bearer secret$/ });
});

t.test('an empty KUBECONFIG is unset', async (t) => {
  const home = writeFiles(t, {})('');
  t.throws(() => loadConfig({}, { KUBECONFIG: '', HOME: home }), {
    message: `there is no kubeconfig at ${home}/.kube/config;`,
  });
});

t.test('UTF-16 is read, and a mistake in an entry that is not used does no harm', async (t) => {
  const config = kubeconfigOf(at(1), { token: 'secret', exec: null, as: '' });
  config.clusters.push({ name: 'broken', cluster: {} });
  config.users.push({ name: 'old', user: { exec: { apiVersion: 'client.authentication.k8s.io/v1alpha1' } } });
  const path = writeFiles(t, { config: Buffer.from(`\uFEFF${stringify(config)}`, 'utf16le') });
  t.match(await headersOf(loadConfig({ kubeconfig: path('config') }, {})), {
    authorization: 'Bearer secret',
  });
});

t.test('a mistake is named, and no secret is quoted', async (t) => {
  for (const [config, message] of [
    ['users:\n- user: {token: secret\n', /^cannot read the kubeconfig .* at line 3, column 1$/],
    [{ ...kubeconfigOf(at(1)), 'current-context': '' }, 'has no current context'],
    [{ ...kubeconfigOf(at(1)), 'current-context': 'gone' }, 'has no context named "gone"'],
    [{ ...kubeconfigOf(at(1)), clusters: [] }, 'has no cluster named "test"'],
    [kubeconfigOf({}), /the cluster "test" in .*: server: is required/],
    [
      kubeconfigOf({ ...at(1), 'proxy-url': 'ftp://me:secret@127.0.0.1' }),
      /^proxy-url must be an http, https or socks5 URL$/,
    ],
    [
      kubeconfigOf(at(1), { 'as-groups': ['viewers'] }),
      'as: is required with as-uid, as-groups or as-user-extra',
    ],
  ])
    t.throws(() => loadConfig({ kubeconfig: writeFiles(t, { config })('config') }, {}), { message });
  await t.rejects(
    headersOf(configOf(t, at(1), { 'auth-provider': { name: 'gcp' } })),
    /use your cloud's exec plugin/,
  );
});

t.test('a pod reaches its API server directly, whatever proxy its environment names', async (t) => {
  const path = writeFiles(t, { config: { ...kubeconfigOf(at(1)), 'current-context': '' } });
  const env = {
    KUBERNETES_SERVICE_HOST: '2001:db8::1',
    KUBERNETES_SERVICE_PORT: '8080',
    POD_NAMESPACE: 'own',
    HTTPS_PROXY: 'http://127.0.0.1:1',
  };
  const { server, proxy, namespace } = loadConfig({}, { ...env, KUBECONFIG: path('missing') });
  t.strictSame([server.href, proxy, namespace], ['https://[2001:db8::1]:8080/', undefined, 'own']);
  t.throws(() => loadConfig({}, { ...env, KUBECONFIG: path('config') }), /no current context/);
});

t.test('an http server gets no credentials, and is told whom to impersonate', async (t) => {
  const address = `127.0.0.1:${await listen(t, createServer(echoHeaders))}`;
  for (const server of [`http://${address}`, address])
    for (const user of [{ token: 'secret' }, { username: 'me', password: 'secret' }, { exec: EXEC }]) {
      const config = configOf(t, { server, 'insecure-skip-tls-verify': true }, { ...user, as: 'ada' });
      const headers = await clientOf(t, config).getPath('/');
      t.strictSame([headers.authorization, headers['impersonate-user']], [undefined, 'ada']);
    }
});

t.test('a token file that was rotated is read again once the old token is refused', async (t) => {
  const cluster = await secureCluster(t, ({ headers }, response) =>
    sendJson(response, {}, headers.authorization === 'Bearer new' ? 200 : 401),
  );
  const path = writeFiles(t, { config: kubeconfigOf(cluster, { tokenFile: 'token' }), token: 'old' });
  const client = clientOf(t, loadConfig({ kubeconfig: path('config') }, {}));
  await t.rejects(client.getPath('/'), { code: 401 });
  writeFileSync(path('token'), 'new');
  t.strictSame(await client.getPath('/'), {});
});

t.test("a server's certificate is checked unless the cluster says not to, even with no user", async (t) => {
  const cluster = await secureCluster(t, echoHeaders, ['api.invalid']);
  const named = { ...cluster, 'tls-server-name': 'api.invalid' };
  const stranger = base64((await certificateFor('CN=other', [])).ca);
  const get = (one) => {
    const path = writeFiles(t, { config: { ...kubeconfigOf(one), users: [] } });
    return clientOf(t, loadConfig({ kubeconfig: path('config') }, {})).getPath('/');
  };
  await t.resolves(get(named));
  await t.rejects(get(cluster), /does not match certificate's altnames/);
  await t.rejects(get({ ...named, 'certificate-authority-data': stranger }), /certificate/);
  await t.resolves(get({ server: cluster.server, 'insecure-skip-tls-verify': true }));
});
