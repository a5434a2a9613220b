import { DRA_TEMPLATES } from '../api/resource.ts';
import { ignoreCodes } from './api-error.ts';
import type { CallOptions, KubeClient } from './client.ts';

/**
 * Detects the DRAPrioritizedList feature gate, which no API reports. With it off, the API server rejects a
 * dry run that uses `firstAvailable`.
 */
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
