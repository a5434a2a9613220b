import { LOCALITY_POLICIES, type LocalityPolicy } from '../api/locality-policy.ts';
import { formatProblems, type StringMap } from '../api/object.ts';
import { repeated, suggestion } from '../api/text.ts';
import { FieldCompiler, type Evaluator } from '../cel/fields.ts';
import type { Profile } from '../devices/profile.ts';
import type { Policies } from '../quota/policies.ts';
import { sourceOf, type Compilers, type Source } from '../quota/source.ts';

export interface LocalitySource extends Source {
  spec: LocalityPolicy['spec'];
  matches: Evaluator<boolean>;
  annotations: Evaluator<StringMap>;
}

/** A policy in force: one whose profiles all exist. */
export interface Locality extends LocalitySource {
  profiles: Profile[];
}

export function compileLocalityPolicy(
  { metadata, spec }: LocalityPolicy,
  compilers: Compilers,
): LocalitySource {
  const fields = new FieldCompiler(compilers.pod);
  const matches = fields.conditions(spec.matchConditions);
  const annotations = fields.map('spec.annotations', spec.annotations);
  const twice = (['devices', 'align'] as const).flatMap((field) => {
    const value = repeated(spec[field]);
    return value === undefined ? [] : [{ field: `spec.${field}`, message: `names ${value} twice` }];
  });
  const source = sourceOf(LOCALITY_POLICIES.kind, metadata, spec.namespaceSelector, [
    ...fields.problems,
    ...twice,
  ]);
  return { ...source, spec, matches, annotations };
}

export function whyNotInForce({ spec, problems }: LocalitySource, policies: Policies): string | undefined {
  if (problems.length > 0) return formatProblems(problems);
  const known = policies.profiles.map(({ name }) => name);
  const missing = spec.devices.find((name) => !known.includes(name));
  return missing && `there is no DeviceProfile named "${missing}"${suggestion(missing, known)}`;
}

export function resolveLocality(source: LocalitySource, policies: Policies): Locality | undefined {
  if (whyNotInForce(source, policies)) return undefined;
  const named = (name: string) =>
    policies.profiles.filter((one) => one.name === name).map(({ profile }) => profile);
  return { ...source, profiles: source.spec.devices.flatMap(named) };
}
