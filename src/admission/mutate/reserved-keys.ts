import { ANNOTATIONS } from '../../api/names.ts';
import { metadataOf } from '../../api/object.ts';
import { reservedChanges } from '../reserved-keys.ts';
import type { Mutation } from './mutation.ts';
import { parseSubmitted } from './submitted-spec.ts';

/** On create, the mutations that own these set or remove them. */
const SET_ON_CREATE = new Map<string, string>([
  [ANNOTATIONS.locality, 'Pod'],
  [ANNOTATIONS.deferred, 'ResourceClaim'],
]);

/** Takes anybody else's value out from under `berth.dev/` on create, and puts the stored one back on update. */
export const restoreReservedKeys: Mutation = (request, patch) => {
  const { oldObject, kind } = request.review;
  if (oldObject && (request.fromBerth || request.fromAgent)) return;
  for (const { map, key, value, old } of reservedChanges(request.meta, oldObject && metadataOf(oldObject))) {
    // A well-formed note may be Berth's own, seen again on reinvocation. Another's can only restore a stored value.
    const isNote = key === ANNOTATIONS.submittedSpec && parseSubmitted(value) !== undefined;
    const kept = map === 'annotations' && !oldObject && (isNote || SET_ON_CREATE.get(key) === kind.kind);
    if (!kept) patch.set(['metadata', map, key], old);
  }
};
