import t from 'tap';
import { parseDocuments } from '../../../src/offline/input/documents.ts';
import { BUDGET, check, mistakesOf, summary, yamlOf } from '../check-text.ts';

const podWith = (...limits) =>
  `apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - name: c\n${limits
    .map((amount) => `    resources:\n      limits: {nvidia.com/gpu: ${amount}}\n`)
    .join('')}`;

async function outcomeOf(text) {
  const warnings = [];
  const results = await check(`${text}---\n${yamlOf(...BUDGET)}`, (one) => warnings.push(one));
  return [...summary(results), ...warnings];
}

t.test('of a repeated key the last counts, with a warning at its line', async (t) => {
  t.strictSame(await outcomeOf(podWith(9, 2)), [
    'p admitted 2',
    'f:9: the key "resources" is already in this map, and only the last counts, as in kubectl; remove the other',
  ]);
  t.match(await mistakesOf(podWith(1, '2GB')), { length: 1, 0: /^f:10: .*"2GB" is not a quantity/ });
});

t.test('two objects with no separator get that as the fix', async (t) => {
  t.match((await outcomeOf(podWith(1) + podWith(2))).join('\n'), /f:10: the key "kind" .* put --- before it/);
});

t.test('what comes last in a map wins, as kubectl 1.34 reads it', async (t) => {
  const anchors = 'one: &one {a: 1, b: 1}\ntwo: &two {a: 2, c: 2}\n';
  for (const [map, expected, warnings] of [
    ['{a: {p: 1}, b: 1, a: {q: 2}}', { a: { q: 2 }, b: 1 }, 1],
    ['{a: 1, a: null}', {}, 1],
    ['{<<: *one, a: 3}', { a: 3, b: 1 }, 0],
    ['{a: 3, <<: *one}', { a: 1, b: 1 }, 0],
    ['{a: 3, <<: *one, b: 3}', { a: 1, b: 3 }, 0],
    ['{<<: *one, <<: *two}', { a: 2, b: 1, c: 2 }, 0],
    ['{<<: [*one, *two]}', { a: 1, b: 1, c: 2 }, 0],
  ]) {
    const [document] = parseDocuments(`${anchors}map: ${map}`, 'f');
    t.strictSame([document.value.map, document.warnings.length], [expected, warnings], map);
  }
  t.match(parseDocuments('{"a": 1, "a": 2}', 'f'), [{ value: { a: 2 }, warnings: { length: 1 } }], 'JSON');
});
