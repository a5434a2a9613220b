import type { BerthKind } from '../../api/kind.ts';
import { formatProblems, messageOf, metadataOf, type JsonObject } from '../../api/object.ts';
import { withValue } from '../../api/patch.ts';
import { PolicyCache } from '../../state/policy-cache.ts';
import type { Input } from '../input/manifests.ts';
import { NotCarried, type Conversion } from './conversion.ts';
import { CONVERTERS } from './milo-kinds.ts';

export const MILO = { group: 'quota.miloapis.com', version: 'v1alpha1' };

export const MILO_KINDS = [...CONVERTERS.keys()].map(({ kind, plural }) => ({
  ...MILO,
  kind,
  plural,
  namespaced: false,
}));

/**
 * Drops the name, label and annotation templates that Berth cannot compile, such as those that read `user` or
 * `requestInfo`. Any other problem means that the policy is not carried over.
 */
function withoutBadNaming(
  kind: BerthKind,
  manifest: JsonObject,
  policyCache: PolicyCache,
  note: (text: string) => void,
): JsonObject {
  const parsed = kind.schema.safeParse(manifest);
  if (!parsed.success) throw new NotCarried(messageOf(parsed.error));
  const problems =
    policyCache.stores
      .find((store) => store.kind === kind)
      ?.read(manifest)
      .compile().problems ?? [];
  return problems.reduce((result, problem) => {
    const keys = /^(spec)\.(claim|grant)\.(name|labels|annotations)(?:\[(.*)\])?$/
      .exec(problem.field)
      ?.slice(1)
      .filter(Boolean);
    if (!keys) throw new NotCarried(formatProblems([problem]));
    note(`not carried over: ${formatProblems([problem])}`);
    return withValue(result, keys, undefined);
  }, manifest);
}

export function convertMilo(inputs: readonly Input[]): Conversion {
  const result: Conversion = { manifests: [], notes: [] };
  const policyCache = new PolicyCache();
  for (const input of inputs) {
    const { name, labels } = metadataOf(input.value);
    const note = (text: string) => result.notes.push(`${input.value.kind} ${name}: ${text}`);
    const [kind, convert] = [...CONVERTERS].find(([one]) => one.kind === input.value.kind) ?? [];
    try {
      if (!kind || !convert) throw new NotCarried('Berth has no use for this kind, or derives it');
      if (Object.keys(labels ?? {}).some((key) => key.endsWith('/auto-created')))
        throw new NotCarried('a policy made it, and its Berth policy will again');
      result.manifests.push(withoutBadNaming(kind, convert(input, note), policyCache, note));
    } catch (error) {
      if (!(error instanceof NotCarried)) throw error;
      note(`was not carried over: ${error.message}`);
    }
  }
  return result;
}
