import { ANNOTATIONS, keyDefinition } from '../../api/keys.ts';
import type { AdmissionRequest } from '../request.ts';
import { unauthorizedChanges, type ReservedChange } from '../reserved-keys.ts';
import { warned, type AdmissionResponse } from '../response.ts';
import { describeUnknownKey, MAX_KEY_WARNINGS } from '../unknown-keys.ts';
import type { Mutation } from './mutation.ts';
import { parseSubmitted } from './submitted-spec.ts';

/** On create, a key that the webhook sets is left to its own mutation, which overwrites or removes it. */
function isLeftToItsMutation({ key, value, writers }: ReservedChange): boolean {
  // A well-formed `submitted-spec` may be Berth's own, seen again on reinvocation. A forged one is harmless: it can only make an update restore a stored value.
  return (
    writers.includes('webhook') && (key !== ANNOTATIONS.submittedSpec || parseSubmitted(value) !== undefined)
  );
}

/** Removes a user's `berth.dev/` labels and annotations on create, and restores the stored ones on update. */
export const restoreReservedKeys: Mutation = (request, patch) => {
  for (const change of unauthorizedChanges(request)) {
    if (request.review.oldObject || !isLeftToItsMutation(change))
      patch.set(['metadata', change.field, change.key], change.old);
  }
};

export function warnOfUnknownKeys(request: AdmissionRequest): AdmissionResponse {
  const kind = request.review.key;
  const unknown = unauthorizedChanges(request).filter(
    ({ key, field, old }) => old === undefined && !keyDefinition(kind, field, key),
  );
  return warned(
    ...unknown.slice(0, MAX_KEY_WARNINGS).map((one) => describeUnknownKey(kind, one, 'was removed')),
  );
}
