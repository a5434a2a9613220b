import type { z } from 'zod';
import type { Resource } from '../api/resource.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import { KubeClient } from '../kube/client.ts';
import { loadConfig, type ConfigOptions } from '../kube/config.ts';
import type { RequestTarget } from '../kube/paths.ts';

export async function withClient<T>(
  options: ConfigOptions,
  work: (client: KubeClient, namespace: string) => Promise<T>,
): Promise<T> {
  const config = loadConfig(options);
  const client = new KubeClient(config, 'cli');
  try {
    return await work(client, config.getContextObject(config.getCurrentContext())?.namespace ?? 'default');
  } finally {
    client.close();
  }
}

/**
 * Lists a kind, or returns nothing if the cluster does not serve it. Each page is parsed as it arrives, so
 * unused fields are freed.
 */
export async function listIfServed<T>(
  client: KubeClient,
  resource: Resource,
  schema: z.ZodType<T>,
  target?: RequestTarget,
): Promise<T[]> {
  const items: T[] = [];
  await ignoreCodes(
    client.forEach(resource, (item) => items.push(schema.parse(item)), target),
    404,
  );
  return items;
}
