import { valueAt } from './object.ts';

/**
 * A decimal of up to 128 bits, which orders the objects of one kind (KEP-5504). Those of GKE have 19 digits, and a
 * JavaScript number would round them. 0 stands for none.
 */
export type ResourceVersion = bigint;

/** 2^128 has 39 digits. An object that has not been stored has an empty version. */
const DECIMAL = /^\d{0,39}$/;

export const isVersion = (text: unknown): text is string => typeof text === 'string' && DECIMAL.test(text);

export function parseVersion(text: unknown = ''): ResourceVersion {
  if (isVersion(text)) return BigInt(text);
  throw new Error(
    `the resourceVersion ${JSON.stringify(text).slice(0, 50)} is not a decimal of up to 128 bits, so it cannot be compared`,
  );
}

export const versionOf = (object: unknown): ResourceVersion =>
  parseVersion(valueAt(object, ['metadata', 'resourceVersion']));

export const compareVersions = (a: ResourceVersion, b: ResourceVersion): number =>
  Number(a > b) - Number(a < b);
