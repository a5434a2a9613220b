import { isVersion, parseVersion, type ResourceVersion } from '../api/resource-version.ts';
import type { ObjectRef } from '../api/resource.ts';
import type { Demand } from '../quota/demand.ts';

/** A record in a bucket of a write that was admitted, and that may not be in every replica's view yet. */
export interface Hold extends ObjectRef {
  /** The admission request's uid. Two writes of one object have different ids, so neither withdraws the other's. */
  id: string;
  uid: string;
  /** The version that an update replaces, and 0 for a create. */
  oldVersion: ResourceVersion;
  amount: bigint;
  countsWith?: Demand['countsWith'];
  /** For a create: who would retry it. */
  creator?: string;
}

const escape = (text: string) => text.replaceAll('%', '%25').replaceAll('/', '%2F');
const unescape = (text: string) => text.replaceAll('%2F', '/').replaceAll('%25', '%');

/**
 * Encodes a hold as one short string, because every write to a busy bucket carries about a second's worth of
 * holds.
 */
export function encodeHold({
  id,
  kind,
  namespace,
  name,
  uid,
  oldVersion,
  amount,
  countsWith,
  creator,
}: Hold): string {
  // The creator shares the field of the id, so that a replica which knows nothing of creators can still read
  // the hold.
  const fields = [
    creator === undefined ? id : `${id}@${creator}`,
    kind,
    namespace,
    name,
    uid,
    String(oldVersion),
    String(amount),
  ];
  return (countsWith ? [...fields, countsWith.kind, countsWith.name] : fields).map(escape).join('/');
}

/** `undefined` for text that Berth did not write. */
export function decodeHold(text: string): Hold | undefined {
  const fields = text.split('/').map(unescape);
  const [
    first = '',
    kind = '',
    namespace = '',
    name = '',
    uid = '',
    oldVersion = '',
    amount = '',
    refKind,
    refName,
  ] = fields;
  if (!isVersion(oldVersion) || !/^\d+$/.test(amount)) return undefined;
  const countsWith =
    refKind !== undefined && refName !== undefined ? { countsWith: { kind: refKind, name: refName } } : {};
  const [, id = first, creator] = /^(.*)@([cu][0-9a-f]{8})$/s.exec(first) ?? [];
  return {
    id,
    ...(creator !== undefined && { creator }),
    kind,
    namespace,
    name,
    uid,
    oldVersion: parseVersion(oldVersion),
    amount: BigInt(amount),
    ...countsWith,
  };
}
