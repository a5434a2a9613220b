// What `npm run pin-release` recorded. Never edit those files: they stand for clusters and programs that exist.
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';

function read(commit) {
  const folder = join(import.meta.dirname, commit);
  const files = readdirSync(folder).map((file) => [
    basename(file, '.json'),
    JSON.parse(readFileSync(join(folder, file), 'utf8')),
  ]);
  return { commit, ...Object.fromEntries(files) };
}

export const RELEASES = readdirSync(import.meta.dirname, { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .map(({ name }) => read(name));

export const nameOf = ({ kind, metadata: { namespace, name } }) =>
  `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
