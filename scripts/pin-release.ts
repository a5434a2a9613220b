// Records what a release stores and offers in test/released/COMMIT, for every later release to be tested against.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { format, resolveConfig } from 'prettier';
import { clusterOutput } from './pinning/cluster-output.ts';
import { declaredSurface } from './pinning/declared-surface.ts';
import { SUBMITTED } from './pinning/manifests.ts';
import { offlineOutput } from './pinning/offline-output.ts';
import { captureStored } from './pinning/stored.ts';

const git = (...args) => execFileSync('git', args, { encoding: 'utf8' }).trim();
const PRODUCT = ['src', 'charts', 'proto', 'package-lock.json'];

function refuse(message) {
  console.error(`error: ${message}`);
  process.exit(2);
}

const commit = git('rev-parse', '--short=7', `${process.argv[2] ?? 'HEAD'}^{commit}`);
const folder = `test/released/${commit}`;
if (existsSync(folder)) refuse(`${folder} exists, and a release is pinned only once`);
if (git('diff', '--name-only', commit, '--', ...PRODUCT))
  refuse(`${PRODUCT.join(', ')} are not as in ${commit}; check that commit out first`);

console.error('Running the release, to see what it stores');
const release = { submitted: SUBMITTED, ...(await captureStored()) };
console.error('Running its commands');
const surface = {
  ...(await declaredSurface()),
  offlineOutput: await offlineOutput(release),
  clusterOutput: await clusterOutput(release),
};

mkdirSync(folder);
for (const [name, value] of Object.entries({ ...release, surface })) {
  const filepath = `${folder}/${name}.json`;
  writeFileSync(
    filepath,
    await format(JSON.stringify(value), { ...(await resolveConfig(filepath)), filepath }),
  );
}
console.error(`Wrote ${folder}`);
