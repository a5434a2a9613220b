import type { Metadata, Problem } from '../api/object.ts';
import { selectorProblems, selects, type LabelSelector } from '../api/selector.ts';
import { repeated } from '../api/text.ts';
import { Compiler } from '../cel/compiler.ts';
import type { Namespace } from './namespace.ts';

/** One generation of a profile, a policy or a registration, compiled. */
export interface Source {
  kind: string;
  name: string;
  /** `DeviceProfile/gpu`. */
  key: string;
  /** Differs between any two specs that have stood under one key. */
  revision: string;
  metadata: Metadata;
  namespaceSelector?: LabelSelector;
  /** What is wrong in the object itself. It is refused on apply; one stored all the same is not in force. */
  problems: Problem[];
}

export type Exhaustion = 'Deny' | 'Queue' | 'Warn';

/** A source that charges. */
export interface Charger extends Source {
  whenExhausted: Exhaustion;
}

export const revisionOf = ({ uid, generation, name }: Metadata): string => `${uid || name}@${generation}`;

export function sourceOf(
  kind: string,
  metadata: Metadata,
  namespaceSelector: LabelSelector | undefined,
  problems: Problem[],
): Source {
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

export const describeSource = ({ kind, name }: Pick<Source, 'kind' | 'name'>): string => `${kind} ${name}`;

/** As for webhooks, a namespace selector does not narrow a cluster-scoped kind. */
export const governs = (source: Source, namespace: Namespace | undefined): boolean =>
  !namespace || selects(source.namespaceSelector, namespace.labels);

export function typeTwice(field: string, amounts: readonly { resourceType: string }[]): Problem[] {
  const type = repeated(amounts.map(({ resourceType }) => resourceType));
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
