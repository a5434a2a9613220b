// A record's rows repeat each other, and compress to about a sixth. The API server also has only one string to check.
import { gunzipSync, gzipSync } from 'node:zlib';
import { z } from 'zod';

const MAX_DECODED = 2 ** 25;

export const encode = (value: unknown): string => gzipSync(JSON.stringify(value)).toString('base64');

/** Gives `undefined` for text that is damaged. */
export function decode<T>(schema: z.ZodType<T>, text = ''): T | undefined {
  try {
    return schema.parse(
      JSON.parse(gunzipSync(Buffer.from(text, 'base64'), { maxOutputLength: MAX_DECODED }).toString()),
    );
  } catch {
    return undefined;
  }
}
