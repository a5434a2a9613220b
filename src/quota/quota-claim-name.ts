import type { Installation } from '../api/names.ts';
import type { QuotaClaim } from '../api/quota-claim.ts';
import { kindKey, parseKindKey, type ObjectRef } from '../api/resource.ts';
import { hashedName } from '../api/text.ts';
import type { CompiledPolicy } from './compiled-policy.ts';

/** The name of an object's claim, or generated grant, where its policy gives none or that one is taken. */
export function derivedName(policy: Pick<CompiledPolicy, 'kind' | 'name'>, object: ObjectRef): string {
  const { group, kind } = parseKindKey(object.kind);
  const identity = [policy.kind, policy.name, group, kind, object.namespace, object.name];
  return hashedName(`${kind}-${object.name}`, identity);
}

/** Claims for cluster-scoped objects live in Berth's namespace. */
export const quotaClaimNamespace = (object: ObjectRef, installation: Installation): string =>
  object.namespace || installation.namespace;

/** The object that a claim names. */
export function targetOf({ metadata, spec }: QuotaClaim, installation: Installation): ObjectRef | undefined {
  if (!spec.resourceRef) return undefined;
  const { apiGroup, kind, name } = spec.resourceRef;
  const namespace = metadata.namespace === installation.namespace ? '' : metadata.namespace;
  return { kind: kindKey({ group: apiGroup, kind }), namespace, name };
}
