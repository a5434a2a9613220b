import { MAX_POLICIES_OF_A_KIND } from '../../admission/validate/berth-objects.ts';
import { formatProblems, messageOf, metadataOf, type JsonObject } from '../../api/object.ts';
import { PolicyCache } from '../../state/policy-cache.ts';

/** Why Berth would refuse one of these policies. Applying only the others would leave limits out, or at 0. */
export function refusalOf(manifests: readonly JsonObject[]): string | undefined {
  for (const store of new PolicyCache().stores) {
    const { kind, plural, schema, needsWebhook } = store.kind;
    const own = manifests.filter((manifest) => manifest.kind === kind);
    if (needsWebhook && own.length > MAX_POLICIES_OF_A_KIND)
      return `${own.length} ${plural} are needed, and Berth takes at most ${MAX_POLICIES_OF_A_KIND}`;
    for (const manifest of own) {
      const { error } = schema.safeParse(manifest);
      const problem = error ? messageOf(error) : formatProblems(store.read(manifest).compile().problems);
      if (problem) return `Berth would refuse the ${kind} ${metadataOf(manifest).name}: ${problem}`;
    }
  }
  return undefined;
}
