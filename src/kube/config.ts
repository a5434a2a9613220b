import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { KubeConfig } from '../api/client-node.ts';
import { messageOf } from '../api/object.ts';

export type ClientConfig = KubeConfig;

export interface ConfigOptions {
  kubeconfig?: string;
  context?: string;
}

/**
 * Loads the kubeconfig as kubectl does, or else the in-cluster config. Unlike the client library, it never
 * falls back to localhost.
 */
export function loadConfig({ kubeconfig, context }: ConfigOptions, env = process.env): KubeConfig {
  const config = new KubeConfig();
  const candidates = env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [join(homedir(), '.kube', 'config')];
  const files = kubeconfig === undefined ? candidates.filter((file) => existsSync(file)) : [kubeconfig];
  if (files.length === 0) {
    if (!env.KUBERNETES_SERVICE_HOST)
      throw new Error(`there is no kubeconfig at ${candidates.join(' or ')}; set --kubeconfig or KUBECONFIG`);
    config.loadFromCluster();
  }
  for (const file of files) {
    const part = new KubeConfig();
    try {
      part.loadFromFile(file);
    } catch (error) {
      throw new Error(`cannot read the kubeconfig ${file}: ${messageOf(error)}`, { cause: error });
    }
    // Lookups find the first entry of a name, so the first file wins, as in kubectl.
    config.clusters.push(...part.clusters);
    config.users.push(...part.users);
    config.contexts.push(...part.contexts);
    config.currentContext ||= part.currentContext;
  }
  if (context !== undefined) {
    if (!config.getContextObject(context))
      throw new Error(`the kubeconfig has no context named "${context}"`);
    config.setCurrentContext(context);
  }
  return config;
}
