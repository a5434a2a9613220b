// A program written against a release keeps working. What needs a cluster is in e2e/released.test.ts.
import t from 'tap';
import { declaredSurface } from '../../scripts/pinning/declared-surface.ts';
import { offlineOutput } from '../../scripts/pinning/offline-output.ts';
import { breaks } from './breaks.ts';
import { RELEASES } from './releases.ts';

const PARTS = {
  kinds: 'kind, field, short name and column',
  commands: 'command and flag',
  routes: 'route',
  metrics: 'metric and its labels',
  values: 'chart value',
  keys: 'annotation, label and gate',
};
/** Breaks from which users gain. Each has its step in CHANGELOG.md. */
const DELIBERATE = { values: ['$.crds.keep: default was false, and is true'] };
const today = await declaredSurface();

for (const release of RELEASES) {
  const { commit, surface } = release;
  for (const [part, what] of Object.entries(PARTS))
    t.test(`every ${what} of ${commit} is kept`, async (t) => {
      t.strictSame(breaks(surface[part], today[part]), DELIBERATE[part] ?? []);
    });

  t.test(`with no cluster, commands print all the JSON that they did in ${commit}`, async (t) => {
    t.strictSame(breaks(surface.offlineOutput, await offlineOutput(release)), []);
  });
}

t.test('an addition or a looser limit is no break, and a loss or a new demand is', async (t) => {
  const was = {
    labels: ['a'],
    choices: ['x', 'y'],
    default: ['x'],
    required: ['p'],
    maxItems: 2,
    minimum: 1,
  };
  const after = (change) =>
    breaks({ field: was }, { field: { ...was, ...change }, added: { required: ['q'] } });
  const harmless = [
    { labels: ['a', 'b'] },
    { choices: ['x', 'y', 'z'] },
    { choices: undefined },
    { required: undefined },
    { maxItems: 3 },
    { minimum: undefined },
    { short: '-f' },
  ];
  const harmful = [
    { labels: ['b'] },
    { choices: ['x'] },
    { default: ['x', 'y'] },
    { required: ['p', 'q'] },
    { maxItems: 1 },
    { minimum: 2 },
    { maxLength: 9 },
  ];
  for (const change of harmless) t.strictSame(after(change), []);
  for (const change of harmful) t.equal(after(change).length, 1, JSON.stringify(change));
  t.strictSame(breaks({ field: was }, {}), ['field is gone']);
  t.equal(breaks({ field: {} }, { field: { required: ['p'], choices: ['x'] } }).length, 2);
});
