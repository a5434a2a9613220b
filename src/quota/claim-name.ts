import type { Installation } from '../api/names.ts';
import type { ResourceClaim } from '../api/resource-claim.ts';
import { kindKey, parseKindKey, type ObjectRef } from '../api/resource.ts';
import { hashedName } from '../api/text.ts';
import type { Source } from './source.ts';

/** The name of an object's claim, or generated grant, where its policy gives none or that one is taken. */
export function derivedName(source: Pick<Source, 'kind' | 'name'>, object: ObjectRef): string {
  const { group, kind } = parseKindKey(object.kind);
  const identity = [source.kind, source.name, group, kind, object.namespace, object.name];
  return hashedName(`${kind}-${object.name}`, identity);
}

/** Claims for cluster-scoped objects live in Berth's namespace. */
export const claimNamespace = (object: ObjectRef, installation: Installation): string =>
  object.namespace || installation.namespace;

/** The object that a claim names. */
export function subjectOf(
  { metadata, spec }: ResourceClaim,
  installation: Installation,
): ObjectRef | undefined {
  if (!spec.resourceRef) return undefined;
  const { apiGroup, kind, name } = spec.resourceRef;
  const namespace = metadata.namespace === installation.namespace ? '' : metadata.namespace;
  return { kind: kindKey({ group: apiGroup, kind }), namespace, name };
}
