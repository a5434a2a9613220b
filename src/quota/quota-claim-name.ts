import type { Installation } from '../api/names.ts';
import type { QuotaClaim } from '../api/quota-claim.ts';
import { kindKey, parseKindKey, type ObjectRef } from '../api/resource.ts';
import { hashedName } from '../api/text.ts';
import type { CompiledPolicy } from './compiled-policy.ts';

/**
 * The default name of an object's quota claim or generated grant, used if its policy gives no name or that
 * name is taken.
 */
export function derivedName(policy: Pick<CompiledPolicy, 'kind' | 'name'>, object: ObjectRef): string {
  const { group, kind } = parseKindKey(object.kind);
  const identity = [policy.kind, policy.name, group, kind, object.namespace, object.name];
  return hashedName(`${kind}-${object.name}`, identity);
}

/** The namespace of an object's quota claims. For a cluster-scoped object it is Berth's own. */
export const quotaClaimNamespace = (object: ObjectRef, installation: Installation): string =>
  object.namespace || installation.namespace;

/** The object that a quota claim's `resourceRef` names. */
export function targetOf({ metadata, spec }: QuotaClaim, installation: Installation): ObjectRef | undefined {
  if (!spec.resourceRef) return undefined;
  const { apiGroup, kind, name } = spec.resourceRef;
  const namespace = metadata.namespace === installation.namespace ? '' : metadata.namespace;
  return { kind: kindKey({ group: apiGroup, kind }), namespace, name };
}

/** The name of a group's claim. It depends only on the group, so that a new leader finds the last one's. */
export const groupClaimName = (group: ObjectRef): string =>
  hashedName(`group-${parseKindKey(group.kind).kind}-${group.name}`, [
    group.kind,
    group.namespace,
    group.name,
  ]);
