import { createReadStream, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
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

/** PowerShell's `>` writes UTF-16. Without a byte-order mark, the zero half of the first character tells which way round. */
export function decode(bytes: Buffer, name: string): string {
  const [first, second] = bytes;
  const encoding =
    first === 0xfe || first === 0 ? 'utf-16be' : first === 0xff || second === 0 ? 'utf-16le' : 'utf-8';
  try {
    // Files that were joined have a mark at the start of each.
    return new TextDecoder(encoding, { fatal: true })
      .decode(bytes)
      .replace(/^\uFEFF/gm, '')
      .replace(/\r\n?/g, '\n');
  } catch {
    const before = new TextDecoder(encoding).decode(bytes).split('\uFFFD')[0] ?? '';
    throw new InputError(
      `${name}:${before.split('\n').length}`,
      'is not UTF-8 or UTF-16 text; save it as UTF-8',
    );
  }
}

export async function* readTexts(paths: readonly string[]): AsyncGenerator<{ name: string; text: string }> {
  for (const path of paths.flatMap(filesAt)) {
    const name = path === '-' ? 'standard input' : path;
    yield { name, text: decode(await bytesOf(path, name), name) };
  }
}
