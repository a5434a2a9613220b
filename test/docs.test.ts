import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';

const PAGES = [
  'README.md',
  'CHANGELOG.md',
  'CONTRIBUTING.md',
  'SECURITY.md',
  'certs/README.md',
  ...readdirSync('docs', { recursive: true })
    .filter((name) => name.endsWith('.md'))
    .map((name) => join('docs', name)),
];

const proseOf = (page) => readFileSync(page, 'utf8').replace(/```[^]*?```/g, '');

const LINKS = PAGES.flatMap((page) =>
  [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    page,
    file: path ? join(dirname(page), path) : page,
    anchor,
  })),
);

/** The anchors that GitHub gives a page's headings. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

t.test('every relative link in the docs leads to a file', async (t) => {
  t.strictSame(
    LINKS.filter(({ file }) => !existsSync(file)),
    [],
  );
});

t.test('every link to a section leads to a heading', async (t) => {
  const toSections = LINKS.filter(({ file, anchor }) => anchor && existsSync(file));
  t.ok(toSections.length > 0);
  t.strictSame(
    toSections.filter(({ file, anchor }) => !anchorsOf(file).includes(anchor)),
    [],
  );
});
