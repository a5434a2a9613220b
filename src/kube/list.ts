import type { z } from 'zod';
import type { Resource } from '../api/resource.ts';
import { ignoreCodes } from './api-error.ts';
import type { KubeClient } from './client.ts';
import type { RequestTarget } from './paths.ts';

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
