// What a kubeconfig's cluster and user add to each request, by client-go's rules.
import { readFile } from 'node:fs/promises';
import type { Credentials } from './credential-cache.ts';
import { runExecPlugin } from './exec-plugin.ts';
import { pemOf, type Cluster, type User } from './kubeconfig.ts';
import { idTokenOf, type StoredUser } from './oidc.ts';

export interface CredentialSource {
  server: URL;
  cluster: Cluster;
  user: User;
  /** Where the user is written, if in a file. */
  stored?: StoredUser;
  env: NodeJS.ProcessEnv;
}

/** How long what was read from files is reused. Tokens and certificates rotate over minutes at the quickest. */
const FILE_TTL = 30_000;

/** Node writes each character of a header as one byte, and the API server reads the bytes as UTF-8. */
const asUtf8 = (text: string) => Buffer.from(text).toString('latin1');

const escapeHeaderName = (key: string) =>
  encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29');

function impersonationOf(user: User): Credentials['headers'] {
  const headers = Object.entries({
    user: [user.as ?? []].flat(),
    uid: [user['as-uid'] ?? []].flat(),
    group: user['as-groups'] ?? [],
    ...Object.fromEntries(
      Object.entries(user['as-user-extra'] ?? {}).map(([key, values]) => [
        `extra-${escapeHeaderName(key)}`,
        values,
      ]),
    ),
  });
  return Object.fromEntries(headers.map(([name, values]) => [`impersonate-${name}`, values.map(asUtf8)]));
}

/** The file wins while it can be read. */
async function tokenOf({ token, tokenFile }: User): Promise<string | undefined> {
  if (tokenFile === undefined) return token;
  try {
    const read = (await readFile(tokenFile, 'utf8')).trim();
    if (!read) throw new Error(`the token file ${tokenFile} is empty`);
    return read;
  } catch (error) {
    if (token === undefined) throw error;
    return token;
  }
}

async function authorizationOf({ user, stored, env }: CredentialSource): Promise<string | undefined> {
  const token = await tokenOf(user);
  if (token !== undefined) return `Bearer ${token}`;
  if (user.username !== undefined)
    return `Basic ${Buffer.from(`${user.username}:${user.password ?? ''}`).toString('base64')}`;
  const provider = user['auth-provider']?.name;
  if (provider === undefined || !stored) return undefined;
  if (provider === 'oidc') return `Bearer ${await idTokenOf(stored, env)}`;
  throw new Error(
    `the auth-provider "${provider}" is not supported, here or in kubectl; use your cloud's exec plugin, such as gke-gcloud-auth-plugin or kubelogin`,
  );
}

export async function loadCredentials(source: CredentialSource): Promise<Credentials> {
  const { server, cluster, user, env } = source;
  const headers = impersonationOf(user);
  // Nothing secret is sent in the clear. Such a server is usually `kubectl proxy`, which adds its own credentials.
  if (server.protocol !== 'https:') return { tls: {}, headers, expires: Infinity };

  const tls = {
    ca: pemOf(cluster['certificate-authority-data'], cluster['certificate-authority']),
    cert: pemOf(user['client-certificate-data'], user['client-certificate']),
    key: pemOf(user['client-key-data'], user['client-key']),
    rejectUnauthorized: !cluster['insecure-skip-tls-verify'],
    ...(cluster['tls-server-name'] && { servername: cluster['tls-server-name'] }),
  };
  const authorization = await authorizationOf(source);
  if (!user.exec || authorization !== undefined || tls.cert !== undefined)
    return {
      tls,
      headers: { ...headers, ...(authorization && { authorization }) },
      expires: Date.now() + FILE_TTL,
    };

  const status = await runExecPlugin(user.exec, { cluster, ca: tls.ca, env });
  return {
    tls: { ...tls, cert: status.clientCertificateData, key: status.clientKeyData },
    headers: { ...headers, ...(status.token && { authorization: `Bearer ${status.token}` }) },
    expires: status.expirationTimestamp ? Date.parse(status.expirationTimestamp) : Infinity,
  };
}
