import type { Metadata, FieldProblem } from '../api/object.ts';
import { selectorProblems, matchesSelector, type LabelSelector } from '../api/selector.ts';
import { firstDuplicate } from '../api/text.ts';
import { Compiler } from '../cel/compiler.ts';
import type { Namespace } from './namespace.ts';

/** One generation of a profile, a policy or a registration, compiled. */
export interface CompiledPolicy {
  kind: string;
  name: string;
  /** `DeviceProfile/gpu`. */
  key: string;
  /** Differs between any two specs that have stood under one key. */
  revision: string;
  metadata: Metadata;
  namespaceSelector?: LabelSelector;
  /** What is wrong in the object itself. It is refused on apply; one stored all the same is not in force. */
  problems: FieldProblem[];
}

export type WhenExhausted = 'Deny' | 'Queue' | 'Warn';

/** A source that charges. */
export interface ChargingPolicy extends CompiledPolicy {
  whenExhausted: WhenExhausted;
}

export const revisionOf = ({ uid, generation, name }: Metadata): string => `${uid || name}@${generation}`;

export function compiledPolicyOf(
  kind: string,
  metadata: Metadata,
  namespaceSelector: LabelSelector | undefined,
  problems: FieldProblem[],
): CompiledPolicy {
  const key = `${kind}/${metadata.name}`;
  return {
    kind,
    name: metadata.name,
    key,
    revision: `${key}/${revisionOf(metadata)}`,
    metadata,
    namespaceSelector,
    problems: [...selectorProblems(namespaceSelector, 'spec.namespaceSelector'), ...problems],
  };
}

export const describePolicy = ({ kind, name }: Pick<CompiledPolicy, 'kind' | 'name'>): string =>
  `${kind} ${name}`;

/** As for webhooks, a namespace selector does not narrow a cluster-scoped kind. */
export const governs = (policy: CompiledPolicy, namespace: Namespace | undefined): boolean =>
  !namespace || matchesSelector(policy.namespaceSelector, namespace.labels);

export function duplicateTypeProblems(
  field: string,
  amounts: readonly { resourceType: string }[],
): FieldProblem[] {
  const type = firstDuplicate(amounts.map(({ resourceType }) => resourceType));
  return type === undefined
    ? []
    : [{ field, message: `names the type ${type} twice; add the amounts together` }];
}

/** A compiler for each place that CEL can stand in. `consumers` cannot see the object, so a tenant cannot choose who pays. */
export const createCompilers = () => ({
  consumers: new Compiler(['namespaceObject']),
  object: new Compiler(['trigger', 'namespaceObject']),
  pod: new Compiler(['trigger', 'namespaceObject', 'podRequests']),
});
export type Compilers = ReturnType<typeof createCompilers>;
