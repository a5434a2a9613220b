import { z } from 'zod';
import type { BerthKind } from '../../api/kind.ts';
import { formatProblems, messageOf, metadata, metadataOf, type JsonObject } from '../../api/object.ts';
import { withValue } from '../../api/patch.ts';
import { REGISTRATIONS } from '../../api/resource-registration.ts';
import { PolicyCache } from '../../state/policy-cache.ts';
import { parseAs, type Input } from '../input/manifests.ts';
import { NotCarried, readEach, type Conversion, type Note } from './conversion.ts';
import { CONVERTERS } from './milo-kinds.ts';
import { withoutLeadingDots } from './milo-templates.ts';
import { miloType, withPayers, withRegistrations } from './milo-types.ts';

const MILO = { group: 'quota.miloapis.com', version: 'v1alpha1' };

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
  note: Note,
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

function convertOne(input: Input, policyCache: PolicyCache, conversion: Conversion): JsonObject[] {
  const { names } = conversion;
  const { name, namespace, labels } = parseAs(z.object({ metadata }), input).metadata;
  const note: Note = (text) => {
    conversion.note(`${input.value.kind} ${name}: ${text}`);
  };
  const [kind, convert] = [...CONVERTERS].find(([one]) => one.kind === input.value.kind) ?? [];
  try {
    if (!kind || !convert) throw new NotCarried('Berth has no use for this kind, or derives it');
    if (Object.keys(labels ?? {}).some((key) => key.endsWith('/auto-created')))
      throw new NotCarried('a policy made it, and its Berth policy will again');
    const value = { ...input.value, spec: withoutLeadingDots(input.value.spec) };
    const converted = convert({ ...input, value }, { note, typeOf: (type) => miloType(type, names) });
    const manifest = withoutBadNaming(kind, converted, policyCache, note);
    if (kind === REGISTRATIONS) return [manifest];

    const wanted = metadataOf(manifest);
    const given = names.of(kind.kind + wanted.namespace, wanted.name, [MILO.group, namespace, name]);
    if (given !== wanted.name)
      note(`it is now named ${given}, as ${wanted.name} is taken or is no valid name`);
    return [withValue(manifest, ['metadata', 'name'], given)];
  } catch (error) {
    if (!(error instanceof NotCarried)) throw error;
    note(`was not carried over: ${error.message}`);
    return [];
  }
}

export const isMilo = ({ kind }: Input): boolean => kind.endsWith(`.${MILO.group}`);

export function convertMilo(conversion: Conversion): JsonObject[] {
  const policyCache = new PolicyCache();
  const inputs = conversion.inputs.filter(isMilo);
  const manifests = readEach(inputs, conversion, (input) =>
    convertOne(input, policyCache, conversion),
  ).flat();
  return withPayers(withRegistrations(manifests, conversion.note), { ...conversion, inputs });
}
