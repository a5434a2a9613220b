import { ANNOTATIONS, keyDefinition, KEYS, PREFIX } from '../../api/keys.ts';
import { suggestion } from '../../api/text.ts';
import type { AdmissionRequest } from '../request.ts';
import { unauthorizedChanges, type ReservedChange } from '../reserved-keys.ts';
import { warned, type AdmissionResponse } from '../response.ts';
import type { Mutation } from './mutation.ts';
import { parseSubmitted } from './submitted-spec.ts';

const MAX_WARNINGS = 10;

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

/** Says which keys were removed as unknown. A mistyped `berth.dev/together` would otherwise do nothing, in silence. */
export function warnOfUnknownKeys(request: AdmissionRequest): AdmissionResponse {
  const settable = KEYS.filter(
    ({ setBy, on }) => setBy.includes('tenant') && on.includes(request.review.key),
  );
  const unknown = unauthorizedChanges(request).filter(
    ({ key, field, old }) => old === undefined && !keyDefinition(request.review.key, field, key),
  );
  const singular = (field: string) => field.slice(0, -1);
  return warned(
    ...unknown.slice(0, MAX_WARNINGS).map(({ key, field }) => {
      const misplaced = settable.find((one) => one.key === key);
      const names = settable.map((one) => one.key.slice(PREFIX.length));
      const hint = misplaced
        ? `; it belongs in metadata.${misplaced.field}`
        : suggestion(key.slice(PREFIX.length), names).replace('"', `"${PREFIX}`);
      return `the ${singular(field)} ${key} is not one that Berth takes, and was removed${hint}`;
    }),
  );
}
