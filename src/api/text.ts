import { createHash } from 'node:crypto';
import { closest, distance } from 'fastest-levenshtein';
import { isObject } from './object.ts';

/** Orders by code unit, which is the same in every locale and on every replica. */
export const compareText = (a: string, b: string): number => Number(a > b) - Number(a < b);

const sortKeys = (_: string, value: unknown): unknown =>
  isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => compareText(a, b))) : value;

/** JSON that is the same for equal values, whatever the order of their keys. */
export const canonicalJson = (value: unknown): string => JSON.stringify(value ?? null, sortKeys);

const plain = (_: string, value: unknown): unknown =>
  typeof value === 'bigint' ? String(value) : value instanceof Map ? [...value] : value;

/** JSON for comparing values, which may have bigints and Maps in them. */
export const toSignature = (value: unknown): string => JSON.stringify(value, plain);

export function digest(value: unknown, length: number): string {
  const hash = createHash('sha256').update(canonicalJson(value)).digest();
  // A slice of the whole hash's text would keep all of that text in memory.
  return hash.toString('hex', 0, Math.ceil(length / 2)).slice(0, length);
}

/** A valid object name: as much of `readable` as fits, then a hash of `identity` to keep it unique. */
export function hashedName(readable: string, identity: readonly string[]): string {
  const stem = readable
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 200)
    .replace(/^-|-$/g, '');
  return `${stem}-${digest(identity, 12)}`;
}

/** The same for names that differ only in case or width. */
export const fold = (text: string): string => text.normalize('NFKC').toLowerCase();

/** A suffix for an error message, such as `; did you mean "gpu"?`. It is empty if no known name is close. */
export function suggestion(name: string, known: Iterable<string>): string {
  const names = [...known];
  // No name that Berth knows is this long, and comparing takes time for each character.
  if (names.length === 0 || name.length > 512) return '';
  const nearest = names.find((one) => fold(one) === fold(name)) ?? closest(name, names);
  const [typed, meant] = [fold(name), fold(nearest)];
  // Two edits turn most short words into some other one, so they count only where both start alike.
  const tolerance = Math.max(typed[0] === meant[0] ? 2 : 1, name.length / 3);
  return distance(typed, meant) <= tolerance ? `; did you mean "${nearest}"?` : '';
}

export const pluralize = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** `a, b, c and 4 more`. */
export const listSome = (names: readonly string[], most = 3): string =>
  names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '');

/** The first value that appears more than once. */
export const firstDuplicate = (values: readonly string[]): string | undefined =>
  values.find((value, i) => values.indexOf(value) !== i);

const escapeUnit = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;

/**
 * Escapes control and text-direction characters, so that user-supplied text cannot inject terminal commands.
 * The two joiners stay, because emoji and Persian are spelt with them.
 */
export const printable = (text: string): string =>
  text.replace(/(?!\p{Join_Control})[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (char) =>
    char.replace(/[^]/g, escapeUnit),
  );

/** Cuts a text to this many bytes. The result is a copy, since a slice would keep the whole text in memory. */
export const clip = (text: string, bytes: number): string =>
  Buffer.byteLength(text) <= bytes
    ? text
    : `${Buffer.from(text.slice(0, bytes))
        .toString('utf8', 0, bytes - 3)
        .replace(/\uFFFD$/, '')}...`;

/** Puts `worker-2` before `worker-10`. */
export const compareNumerically = new Intl.Collator('en', { numeric: true }).compare;
