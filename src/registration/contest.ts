import { z } from 'zod';
import { ANNOTATIONS } from '../api/keys.ts';
import { FIELD_MANAGER } from '../api/names.ts';
import type { JsonObject } from '../api/object.ts';

/** Without this, AKS's admissions enforcer keeps editing the selectors of a webhook configuration. */
export const ENFORCER_OPT_OUT = { 'admissions.enforcer/disabled': 'true' };

/**
 * The leader sets this on a fixed configuration while it has backed off from the generated one of that kind, for
 * `berth doctor` to read. It cannot go on the generated one, which the other party may replace or delete.
 */
export const CONTESTED = ANNOTATIONS.contested;

const managed = z.object({
  metadata: z.object({
    managedFields: z.array(z.object({ manager: z.string(), fieldsV1: z.looseObject({}) })),
  }),
});

/** The other field managers of a configuration's webhooks. Removing a field leaves no such trace. */
export function editorsOf(live: JsonObject | undefined): string[] {
  const names = (managed.safeParse(live).data?.metadata.managedFields ?? [])
    .filter(({ manager, fieldsV1 }) => manager !== FIELD_MANAGER && 'f:webhooks' in fieldsV1)
    .map(({ manager }) => manager);
  return [...new Set(names)].sort();
}

export const describeEditors = (live: JsonObject | undefined): string =>
  editorsOf(live).join(', ') || 'something';
