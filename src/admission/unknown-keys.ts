// A mistyped `berth.dev/together` would do nothing, in silence, so Berth names each key that it does not know.
import { keyDefinition, KEYS, PREFIX } from '../api/keys.ts';
import type { Metadata } from '../api/object.ts';
import { POD } from '../api/resource.ts';
import { suggestion } from '../api/text.ts';

export const MAX_KEY_WARNINGS = 10;

/** `fate` says what becomes of the key, such as `was removed`. */
export function describeUnknownKey(
  kind: string,
  { key, field }: { key: string; field: string },
  fate: string,
): string {
  const settable = KEYS.filter(({ setBy, on }) => setBy.includes('tenant') && on.includes(kind));
  const misplaced = settable.find((one) => one.key === key);
  const names = settable.map((one) => one.key.slice(PREFIX.length));
  const hint = misplaced
    ? `; it belongs in metadata.${misplaced.field}`
    : suggestion(key.slice(PREFIX.length), names).replace('"', `"${PREFIX}`);
  return `the ${field.slice(0, -1)} ${key} is not one that Berth takes, and ${fate}${hint}`;
}

export const unknownTemplateKeys = (metadata: Metadata): string[] =>
  (['labels', 'annotations'] as const).flatMap((field) =>
    Object.keys(metadata[field] ?? {})
      .filter((key) => key.startsWith(PREFIX) && !keyDefinition(POD, field, key))
      .slice(0, MAX_KEY_WARNINGS)
      .map((key) => describeUnknownKey(POD, { key, field }, 'will be removed from its pods')),
  );
