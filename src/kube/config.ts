import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { CredentialCache } from './credential-cache.ts';
import { loadCredentials } from './credentials.ts';
import { findCluster, findContext, findUser, readKubeconfig, type KubeconfigFile } from './kubeconfig.ts';
import { parseProxy, proxyFromEnvironment } from './proxy.ts';
import type { Endpoint } from './transport.ts';

export interface ConfigOptions {
  kubeconfig?: string;
  context?: string;
}

/** Clients that share one also share its credentials, so an exec plugin runs once for all of them. */
export interface ClientConfig extends Endpoint {
  currentContext: string;
  namespace: string;
}

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/**
 * A pod reaches its own API server directly. An HTTPS_PROXY that is injected into pods is meant for what lies outside
 * the cluster, and following it would make admission depend on that proxy.
 */
function inCluster(host: string, env: NodeJS.ProcessEnv): ClientConfig {
  const server = new URL(`https://${isIPv6(host) ? `[${host}]` : host}:${env.KUBERNETES_SERVICE_PORT ?? ''}`);
  const cluster = {
    server: server.href,
    'certificate-authority': `${SERVICE_ACCOUNT}/ca.crt`,
    extensions: [],
  };
  const user = { tokenFile: `${SERVICE_ACCOUNT}/token` };
  const namespaceFile = `${SERVICE_ACCOUNT}/namespace`;
  return {
    currentContext: 'in-cluster',
    namespace:
      env.POD_NAMESPACE ||
      (existsSync(namespaceFile) ? readFileSync(namespaceFile, 'utf8').trim() : 'default'),
    server,
    credentials: new CredentialCache(() => loadCredentials({ server, cluster, user, env })),
  };
}

function serverUrl(text: string): URL {
  const url = URL.parse(text.includes('://') ? text : `http://${text}`);
  if (url?.protocol === 'https:' || url?.protocol === 'http:') return url;
  throw new Error(`the kubeconfig's server "${text}" is not an https or http URL`);
}

function fromContext(files: readonly KubeconfigFile[], name: string, env: NodeJS.ProcessEnv): ClientConfig {
  const context = findContext(files, name)?.value;
  if (!context) throw new Error(`the kubeconfig has no context named "${name}"`);
  const cluster = findCluster(files, context.cluster)?.value;
  if (!cluster)
    throw new Error(
      `the kubeconfig has no cluster named "${context.cluster ?? ''}", which the context "${name}" uses`,
    );
  const user = findUser(files, context.user);
  const server = serverUrl(cluster.server);
  const proxy = cluster['proxy-url'];
  const stored = user && { path: user.file.path, name: context.user };
  return {
    currentContext: name,
    namespace: context.namespace ?? 'default',
    server,
    proxy: proxy === undefined ? proxyFromEnvironment(server, env) : parseProxy(proxy, 'proxy-url'),
    credentials: new CredentialCache(() =>
      loadCredentials({ server, cluster, user: user?.value ?? {}, stored, env }),
    ),
  };
}

/** Loads the kubeconfig as kubectl does, or else the in-cluster config. Unlike kubectl, it never falls back to localhost. */
export function loadConfig({ kubeconfig, context }: ConfigOptions, env = process.env): ClientConfig {
  const candidates = env.KUBECONFIG
    ? env.KUBECONFIG.split(delimiter)
    : [join(env.HOME ?? homedir(), '.kube', 'config')];
  const paths = kubeconfig ? [kubeconfig] : candidates.filter((path) => existsSync(path));
  const files = paths.map(readKubeconfig);
  const name = context || files.map((file) => file['current-context']).find(Boolean);
  if (name) return fromContext(files, name, env);
  // A kubeconfig that names any cluster may be meant for another than the pod's own.
  const isEmpty = files.every(({ clusters }) => clusters.length === 0);
  if (isEmpty && env.KUBERNETES_SERVICE_HOST) return inCluster(env.KUBERNETES_SERVICE_HOST, env);
  throw new Error(
    files.length === 0
      ? `there is no kubeconfig at ${candidates.join(' or ')}; set --kubeconfig or KUBECONFIG`
      : 'the kubeconfig has no current context; choose one with --context',
  );
}
