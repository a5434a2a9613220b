import { DRA_TEMPLATES } from '../api/resource.ts';
import { ignoreCodes } from './api-error.ts';
import type { CallOptions, KubeClient } from './client.ts';

/** No API says whether this feature gate is on. With it off, a request that has only alternatives is invalid. */
export async function hasPrioritizedLists(
  client: KubeClient,
  namespace: string,
  options?: CallOptions,
): Promise<boolean> {
  const requests = [{ name: 'probe', firstAvailable: [{ name: 'probe', deviceClassName: 'probe' }] }];
  const template = {
    metadata: { namespace, generateName: 'berth-probe-' },
    spec: { spec: { devices: { requests } } },
  };
  return (
    (await ignoreCodes(
      client.create(DRA_TEMPLATES, template, { ...options, query: { dryRun: 'All' } }),
      422,
    )) !== undefined
  );
}
