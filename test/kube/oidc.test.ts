import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import t from 'tap';
import { parse, stringify } from 'yaml';
import { loadConfig } from '../../src/kube/config.ts';
import { base64, kubeconfigOf, secureCluster, sendJson, writeFiles } from './kubeconfigs.ts';

const jwt = (exp) => `e30.${Buffer.from(JSON.stringify({ exp })).toString('base64url')}.x`;
const [EXPIRED, FRESH] = [jwt(1), jwt(2 ** 33)];

/** A kubeconfig whose provider takes each refresh token once, from a client that `accepts` knows. */
async function signIn(t, settings, accepts = () => true) {
  let valid = 'first';
  const provider = await secureCluster(t, async (request, response) => {
    if (request.url === '/realm/.well-known/openid-configuration')
      return sendJson(response, { token_endpoint: `${provider.server}/token` });
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    if (form.refresh_token !== valid || !accepts(form, request.headers))
      return sendJson(response, { error: 'invalid_grant' }, 400);
    valid = 'second';
    return sendJson(response, { id_token: FRESH, refresh_token: valid });
  });
  const config = {
    'idp-issuer-url': `${provider.server}/realm/`,
    'idp-certificate-authority-data': provider['certificate-authority-data'],
    'client-id': 'cli',
    'id-token': EXPIRED,
    'refresh-token': 'first',
    ...settings,
  };
  const kubeconfig = kubeconfigOf(provider, { 'auth-provider': { name: 'oidc', config } });
  const path = writeFiles(t, { config: `# mine\n${stringify(kubeconfig)}` })('config');
  return {
    config,
    written: () => readFileSync(path, 'utf8'),
    authorization: async () =>
      (await loadConfig({ kubeconfig: path }, {}).credentials.get()).headers.authorization,
  };
}

t.test('an expired id-token is renewed once, and the new tokens are written back', async (t) => {
  const withSecret = { 'client-secret': 's3' };
  for (const [settings, accepts] of [
    [{}, (form) => form.client_id === 'cli'],
    [withSecret, (_, headers) => headers.authorization === `Basic ${base64('cli:s3')}`],
    [withSecret, (form) => form.client_secret === 's3'],
  ]) {
    const { config, written, authorization } = await signIn(t, settings, accepts);
    t.equal(await authorization(), `Bearer ${FRESH}`);
    const renewed = written();
    t.match(renewed, /^# mine\n/);
    t.strictSame(parse(renewed).users[0].user['auth-provider'].config, {
      ...config,
      'id-token': FRESH,
      'refresh-token': 'second',
    });
    t.equal(await authorization(), `Bearer ${FRESH}`);
  }
});

t.test("a provider's refusal is named, and the kubeconfig is left as it was", async (t) => {
  const { written, authorization } = await signIn(t, { 'refresh-token': 'revoked' });
  const before = written();
  await t.rejects(authorization(), /cannot renew the id-token in .*\/token answered invalid_grant$/);
  t.equal(written(), before);
});
