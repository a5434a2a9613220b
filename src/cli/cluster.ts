import { KubeClient } from '../kube/client.ts';
import { loadConfig, type ConfigOptions } from '../kube/config.ts';

export async function withClient<T>(
  options: ConfigOptions,
  work: (client: KubeClient, namespace: string) => Promise<T>,
): Promise<T> {
  const config = loadConfig(options);
  const client = new KubeClient(config, 'cli');
  try {
    return await work(client, config.namespace);
  } finally {
    client.close();
  }
}
