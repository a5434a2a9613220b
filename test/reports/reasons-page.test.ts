import { readFileSync } from 'node:fs';
import t from 'tap';

const codesIn = (file, pattern) =>
  [...readFileSync(file, 'utf8').matchAll(pattern)].map(([, code]) => code).sort();

t.test('the reference has a row for each code of a reason or an obstacle, and no other', async (t) => {
  // The compiler makes sure that the wording has a case for each code.
  const codes = codesIn('src/queue/reason.ts', /^ +case '(\w+)':/gm);
  t.ok(codes.includes('LacksQuota'));
  t.strictSame(codesIn('docs/reference/reasons.md', /^\| `(\w+)`/gm), codes);
});

t.test('the reference has a row for each cause of an incomplete group, and no other', async (t) => {
  const codes = codesIn('src/queue/incomplete-group.ts', /^ +case '(\w+)':/gm);
  t.ok(codes.includes('PodFailing'));
  t.strictSame(codesIn('docs/reference/incomplete-groups.md', /^\| `(\w+)`/gm), codes);
});
