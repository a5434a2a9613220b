import { spawnSync } from 'node:child_process';
import { resolve } from 'node:path';
import t from 'tap';

// dependency-cruiser passes over TypeScript files if it does not support the installed compiler.
t.test('the linter fails on an import cycle, even one of types alone', (t) => {
  const cwd = t.testdir({
    src: {
      'a.ts': "import type { B } from './page/b.tsx';",
      page: { 'b.tsx': "export type { C as B } from '../c.ts';" },
      'c.ts': "export type C = import('./a.ts').A;",
    },
  });
  const { status, stdout } = spawnSync(
    resolve('node_modules/.bin/depcruise'),
    ['src', '--config', resolve('.dependency-cruiser.js')],
    { cwd, encoding: 'utf8' },
  );
  t.equal(status, 1);
  t.match(stdout, /no-import-cycle.*a\.ts.*b\.tsx.*c\.ts.*a\.ts/s);
  t.end();
});
