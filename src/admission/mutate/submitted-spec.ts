import { z } from 'zod';
import { ANNOTATIONS } from '../../api/keys.ts';
import { metadataOf, parseJson, valueAt, type JsonObject } from '../../api/object.ts';
import type { Keys, Patch } from '../../api/patch.ts';
import { canonicalJson, digest } from '../../api/text.ts';
import type { Mutation } from './mutation.ts';

/** The fields of pods, DRA claims and Jobs that Berth may mutate, and that `kubectl apply` replaces as a whole. */
const FIELDS: readonly Keys[] = [
  ['spec', 'tolerations'],
  ['spec', 'affinity'],
  ['spec', 'activeDeadlineSeconds'],
  ['spec', 'devices', 'requests'],
  ['spec', 'devices', 'constraints'],
  ['spec', 'devices', 'config'],
  ['spec', 'podFailurePolicy'],
  ['spec', 'podReplacementPolicy'],
];

const digests = z.partialRecord(
  z.enum(FIELDS.map((keys) => keys.join('.'))),
  z.string().regex(/^[0-9a-f]{16}$/),
);

export const parseSubmitted = (text: string | undefined) => parseJson(digests, text);
const submittedIn = (object: JsonObject) =>
  parseSubmitted(metadataOf(object).annotations?.[ANNOTATIONS.submittedSpec]);
const digestAt = (object: JsonObject, keys: Keys) => digest(valueAt(object, keys), 16);

/**
 * Stores a digest of the user's original value for each field that Berth changed. An existing digest is kept:
 * on reinvocation, `submitted` already has Berth's changes.
 */
export function recordSubmitted(patch: Patch, submitted: JsonObject): void {
  const changed = FIELDS.filter((keys) => valueAt(patch.object, keys) !== valueAt(submitted, keys));
  if (changed.length === 0) return;
  const notes = Object.fromEntries(changed.map((keys) => [keys.join('.'), digestAt(submitted, keys)]));
  patch.annotate(ANNOTATIONS.submittedSpec, canonicalJson({ ...notes, ...submittedIn(patch.object) }));
}

/**
 * Lets the same manifest be applied twice. The second apply sends the user's original value, which the API
 * server would reject as a change to an immutable field, so this puts the stored value back.
 */
export const restoreSubmitted: Mutation = ({ review: { object, oldObject } }, patch) => {
  const submitted = oldObject && submittedIn(oldObject);
  for (const keys of submitted ? FIELDS : []) {
    if (submitted?.[keys.join('.')] === digestAt(object, keys)) patch.set(keys, valueAt(oldObject, keys));
  }
};

/** `kubectl replace` drops the digests, which the next apply needs too. On a pod, they are restored with Berth's other keys. */
export const keepSubmittedRecord: Mutation = ({ review: { oldObject } }, patch) => {
  const record = oldObject && metadataOf(oldObject).annotations?.[ANNOTATIONS.submittedSpec];
  if (record !== undefined) patch.annotate(ANNOTATIONS.submittedSpec, record);
};
