import { createReadStream } from 'node:fs';
import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding-lite.js';
import { messageOf } from '../../api/object.ts';
import { InputError } from './input-error.ts';

interface SizeLimit {
  bytes: number;
  /** What to do about a file that is larger. */
  fix: string;
}

const USUAL_LIMIT: SizeLimit = { bytes: 32 * 2 ** 20, fix: 'split it' };

async function bytesOf(path: string, name: string, limit: SizeLimit): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === '-' ? process.stdin : createReadStream(path)) {
      if (!Buffer.isBuffer(chunk)) continue;
      if ((size += chunk.length) > limit.bytes)
        throw new Error(`is larger than ${limit.bytes / 2 ** 20} MiB; ${limit.fix}`);
      chunks.push(chunk);
    }
  } catch (error) {
    throw new InputError(name, messageOf(error));
  }
  return Buffer.concat(chunks);
}

/** Reads UTF-8, or UTF-16 with a byte order mark, which is what PowerShell's `>` writes. */
export function decode(bytes: Buffer, name: string): string {
  try {
    return new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new InputError(name, 'is not UTF-8, or UTF-16 with a byte order mark; save it as UTF-8');
  }
}

export const nameOf = (path: string): string => (path === '-' ? 'standard input' : path);

export const readText = async (path: string, limit = USUAL_LIMIT): Promise<string> =>
  decode(await bytesOf(path, nameOf(path), limit), nameOf(path));
