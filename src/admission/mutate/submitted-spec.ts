import { z } from 'zod';
import { ANNOTATIONS } from '../../api/names.ts';
import { metadataOf, parseJson, valueAt, type JsonObject } from '../../api/object.ts';
import type { Keys, Patch } from '../../api/patch.ts';
import { canonicalJson, digest } from '../../api/text.ts';
import type { Mutation } from './mutation.ts';

/** The fields that Berth may change and that an apply replaces whole, in pods and DRA claims. */
const FIELDS: readonly Keys[] = [
  ['spec', 'tolerations'],
  ['spec', 'affinity'],
  ['spec', 'devices', 'requests'],
  ['spec', 'devices', 'constraints'],
  ['spec', 'devices', 'config'],
];

const digests = z.partialRecord(
  z.enum(FIELDS.map((keys) => keys.join('.'))),
  z.string().regex(/^[0-9a-f]{16}$/),
);

export const parseSubmitted = (text: string | undefined) => parseJson(digests, text);
const submittedIn = (object: JsonObject) =>
  parseSubmitted(metadataOf(object).annotations?.[ANNOTATIONS.submittedSpec]);
const digestAt = (object: JsonObject, keys: Keys) => digest(valueAt(object, keys), 16);

/** Notes each field that differs from `submitted`. An earlier note stays, as on reinvocation it is the true one. */
export function recordSubmitted(patch: Patch, submitted: JsonObject): void {
  const changed = FIELDS.filter((keys) => valueAt(patch.object, keys) !== valueAt(submitted, keys));
  if (changed.length === 0) return;
  const notes = Object.fromEntries(changed.map((keys) => [keys.join('.'), digestAt(submitted, keys)]));
  patch.annotate(ANNOTATIONS.submittedSpec, canonicalJson({ ...notes, ...submittedIn(patch.object) }));
}

/** A second apply brings a field as it was first submitted. The API server would refuse that as a change. */
export const restoreSubmitted: Mutation = ({ review: { object, oldObject } }, patch) => {
  const submitted = oldObject && submittedIn(oldObject);
  for (const keys of submitted ? FIELDS : []) {
    if (submitted?.[keys.join('.')] === digestAt(object, keys)) patch.set(keys, valueAt(oldObject, keys));
  }
};
