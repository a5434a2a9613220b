import { z } from 'zod';
import { stringMap } from '../../api/object.ts';
import type { Conversion } from './conversion.ts';
import { CLUSTER_QUOTAS } from './kinds.ts';
import { selected, type Limit } from './limit.ts';
import { limitsOfQuota, quotaSpec } from './native.ts';
import { readSources, selector } from './reading.ts';

/** OpenShift's manual also shows the kind without its group. */
export const UNGROUPED_CLUSTER_QUOTAS = { ...CLUSTER_QUOTAS, group: '' };

const clusterQuota = z.object({
  selector: z.strictObject({ labels: selector.nullish(), annotations: stringMap.nullish() }),
  quota: quotaSpec,
});

export const readClusterQuotas = (conversion: Conversion): Limit[] =>
  [CLUSTER_QUOTAS, UNGROUPED_CLUSTER_QUOTAS]
    .flatMap((kind) => readSources(conversion, kind, clusterQuota))
    .flatMap(({ name, spec, note }) => {
      const namespaces = selected(spec.selector.labels ?? undefined, spec.selector.annotations ?? undefined);
      return limitsOfQuota(spec.quota, { kind: CLUSTER_QUOTAS.kind, name, namespaces }, note, conversion);
    });
