import { createReadStream, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf } from '../../api/object.ts';
import { InputError } from './input-error.ts';

const MAX_FILE_BYTES = 32 * 1024 * 1024;

/** As kubectl does, takes a folder's manifests in the order of their names, and does not descend. */
function filesAt(path: string): string[] {
  const stats = path === '-' ? undefined : statSync(path, { throwIfNoEntry: false });
  if (path !== '-' && !stats) throw new InputError(path, 'no such file or folder');
  if (!stats?.isDirectory()) return [path];
  const names = readdirSync(path).filter((name) => /^[^.].*\.(ya?ml|json)$/i.test(name));
  if (names.length === 0) throw new InputError(path, 'has no .yaml, .yml or .json file');
  return names.sort().map((name) => join(path, name));
}

async function bytesOf(path: string, name: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === '-' ? process.stdin : createReadStream(path)) {
      if (!Buffer.isBuffer(chunk)) continue;
      if ((size += chunk.length) > MAX_FILE_BYTES)
        throw new Error(`is larger than ${MAX_FILE_BYTES / 2 ** 20} MiB; split it`);
      chunks.push(chunk);
    }
  } catch (error) {
    throw new InputError(name, messageOf(error));
  }
  return Buffer.concat(chunks);
}

/** Reads UTF-8, or UTF-16 with a byte order mark, which is what PowerShell's `>` writes. */
export function decode(bytes: Uint8Array, name: string): string {
  // Files that were joined end to end have a byte order mark at the start of each.
  const text = legacyHookDecode(bytes)
    .replace(/\r\n?/g, '\n')
    .replace(/^\uFEFF+/gm, '');
  // Bytes that cannot be decoded become U+FFFD, and UTF-16 read as UTF-8 is full of NULs.
  const damage = /[\0\uFFFD]/.exec(text);
  if (!damage) return text;
  throw new InputError(
    `${name}:${text.slice(0, damage.index).split('\n').length}`,
    text.includes('\0')
      ? 'has NUL bytes, as UTF-16 does without a byte order mark at the start of the file; save it as UTF-8'
      : 'is not UTF-8 or UTF-16 text, or has the replacement character U+FFFD; save it as UTF-8',
  );
}

export async function* readTexts(paths: readonly string[]): AsyncGenerator<{ name: string; text: string }> {
  for (const path of paths.flatMap(filesAt)) {
    const name = path === '-' ? 'standard input' : path;
    yield { name, text: decode(await bytesOf(path, name), name) };
  }
}
