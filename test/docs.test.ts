import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';

t.test('every relative link in the docs leads to a file', async (t) => {
  const pages = readdirSync('docs', { recursive: true }).filter((name) => name.endsWith('.md'));
  const broken = [
    'README.md',
    'CONTRIBUTING.md',
    'SECURITY.md',
    ...pages.map((name) => join('docs', name)),
  ].flatMap((page) =>
    [...readFileSync(page, 'utf8').matchAll(/\]\((?!https?:)([^)#]+)/g)]
      .filter(([, target]) => !existsSync(join(dirname(page), target)))
      .map(([, target]) => `${page}: ${target}`),
  );
  t.strictSame(broken, []);
});
