import { z } from 'zod';
import { level } from '../api/locality-policy.ts';
import { ANNOTATIONS } from '../api/names.ts';
import { parseJson, type Metadata } from '../api/object.ts';
import type { Variables } from '../cel/compiler.ts';
import { attempt, FieldError } from '../cel/fields.ts';
import { countIn, type PodUse } from '../devices/pod-use.ts';
import { isExempt, type Context } from '../quota/price.ts';
import { governs } from '../quota/source.ts';
import type { Locality } from './policy.ts';

/** The value of `berth.dev/locality`: what a pod asked for, and under which policy. */
const intent = z.object({
  policy: z.string(),
  devices: z.record(z.string(), z.number()),
  align: z.array(level),
  mode: z.enum(['Prefer', 'Require']),
});
export type Intent = z.infer<typeof intent>;

export const intentOf = (meta: Metadata): Intent | undefined =>
  parseJson(intent, meta.annotations?.[ANNOTATIONS.locality]);

export type Match = { policy: Locality; intent: Intent } | { policy: Locality; error: FieldError };

/**
 * The first policy, by name, whose devices the pod all uses and whose conditions hold.
 * Without `variables`, as for a DRA claim that has no pod yet, a policy with conditions does not match.
 */
export function matchLocality(
  policies: readonly Locality[],
  use: PodUse,
  context: Context,
  variables: Variables | undefined,
): Match | undefined {
  for (const policy of isExempt(context) ? [] : policies) {
    if (!governs(policy, context.namespace) || (!variables && policy.spec.matchConditions?.length)) continue;
    const counts = policy.profiles.map(
      (profile) => [profile.name, countIn(profile, use, context.inventory)] as const,
    );
    if (counts.some(([, count]) => count === 0)) continue;
    const matches = attempt(() => policy.matches(variables ?? {}));
    if (matches instanceof FieldError) return { policy, error: matches };
    const { align, mode } = policy.spec;
    if (matches)
      return { policy, intent: { policy: policy.name, devices: Object.fromEntries(counts), align, mode } };
  }
  return undefined;
}
