// The `oidc` auth-provider, the only one that kubectl still has. It keeps its tokens in the kubeconfig.
import { accessSync, constants, writeFileSync } from 'node:fs';
import { z } from 'zod';
import { messageOf, parseJson, type StringMap } from '../api/object.ts';
import { CredentialCache } from './credential-cache.ts';
import { findUser, optionalText, pemOf, readKubeconfig } from './kubeconfig.ts';
import { proxyFromEnvironment } from './proxy.ts';
import { readJson } from './response.ts';
import { Transport, type HttpRequest } from './transport.ts';

export interface StoredUser {
  path: string;
  name?: string;
}

/** A token is renewed this long before it expires, which is longer than a token that was read is reused. */
const MARGIN = 40_000;
const TIMEOUT = 15_000;

const claims = z.object({ exp: z.number() });
const discovery = z.object({ token_endpoint: z.url() });
const tokens = z.object({ id_token: z.string(), refresh_token: optionalText });
const refusal = z.object({ error: z.string() });

function isFresh(idToken: string): boolean {
  const { exp = 0 } =
    parseJson(claims, Buffer.from(idToken.split('.')[1] ?? '', 'base64url').toString()) ?? {};
  return exp * 1000 > Date.now() + MARGIN;
}

async function refresh(config: StringMap, env: NodeJS.ProcessEnv): Promise<z.infer<typeof tokens>> {
  const {
    'idp-issuer-url': issuer,
    'client-id': id,
    'client-secret': secret,
    'refresh-token': token,
  } = config;
  if (!issuer || !id || !token) throw new Error('that needs idp-issuer-url, client-id and refresh-token');
  const caData = config['idp-certificate-authority-data'];
  const ca = pemOf(
    caData ? Buffer.from(caData, 'base64').toString() : undefined,
    config['idp-certificate-authority'] || undefined,
  );
  const credentials = new CredentialCache(() =>
    Promise.resolve({ tls: { ca }, headers: {}, expires: Infinity }),
  );

  const call = async (url: string, request: Pick<HttpRequest, 'method' | 'headers' | 'body'>) => {
    const { origin, pathname, search } = new URL(url);
    const server = new URL(origin);
    const transport = new Transport({ server, proxy: proxyFromEnvironment(server, env), credentials });
    try {
      const response = await transport.send({ ...request, path: pathname + search, timeout: TIMEOUT });
      const body = await readJson(response);
      if (response.statusCode === 200) return body;
      throw new Error(
        `${url} answered ${refusal.safeParse(body).data?.error ?? String(response.statusCode)}`,
      );
    } finally {
      transport.close();
    }
  };
  const { token_endpoint: endpoint } = discovery.parse(
    await call(`${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`, {
      method: 'GET',
      headers: {},
    }),
  );
  const post = (form: StringMap, headers: StringMap = {}) => {
    const body = new URLSearchParams({
      grant_type: 'refresh_token',
      refresh_token: token,
      ...form,
    }).toString();
    const content = {
      'content-type': 'application/x-www-form-urlencoded',
      'content-length': String(body.length),
    };
    return call(endpoint, { method: 'POST', headers: { ...headers, ...content }, body });
  };
  if (!secret) return tokens.parse(await post({ client_id: id }));
  // Providers differ in where they take a client's secret, so Go's OAuth library tries both places too.
  const basic = Buffer.from([id, secret].map(encodeURIComponent).join(':')).toString('base64');
  return tokens.parse(
    await post({}, { authorization: `Basic ${basic}` }).catch(() =>
      post({ client_id: id, client_secret: secret }),
    ),
  );
}

/** Reads the file afresh, since kubectl may have renewed the tokens. */
const read = ({ path, name }: StoredUser) => findUser([readKubeconfig(path)], name);

/** A provider may void the old refresh token, so the new one must be written back, or kubectl would be logged out. */
export async function idTokenOf(stored: StoredUser, env: NodeJS.ProcessEnv): Promise<string> {
  const config = read(stored)?.value['auth-provider']?.config ?? {};
  if (config['id-token'] && isFresh(config['id-token'])) return config['id-token'];
  try {
    accessSync(stored.path, constants.W_OK);
    const { id_token: idToken, refresh_token: refreshToken } = await refresh(config, env);
    const user = read(stored);
    if (!user) throw new Error('its user has left the kubeconfig');
    const { document } = user.file;
    const at = ['users', user.index, 'user', 'auth-provider', 'config'];
    document.setIn([...at, 'id-token'], idToken);
    if (refreshToken) document.setIn([...at, 'refresh-token'], refreshToken);
    writeFileSync(stored.path, document.toString({ lineWidth: 0 }));
    return idToken;
  } catch (cause) {
    throw new Error(`cannot renew the id-token in ${stored.path}: ${messageOf(cause)}`, { cause });
  }
}
