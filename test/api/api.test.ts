import { isDeepStrictEqual } from 'node:util';
import { V1EndpointSlice, V1ObjectMeta, V1ResourceSlice } from '@kubernetes/client-node';
import fc from 'fast-check';
import jsonPatch from 'fast-json-patch';
import t from 'tap';
import { Index } from '../../src/api/collections.ts';
import { valueAt } from '../../src/api/object.ts';
import { Patch } from '../../src/api/patch.ts';
import { amountToJson, formatAmount, parseAmount } from '../../src/api/quantity.ts';
import { DNS_SUBDOMAIN, selectorProblems, matchesSelector } from '../../src/api/selector.ts';
import { hashedName, printable } from '../../src/api/text.ts';
import { toUnstructured } from '../../src/api/unstructured.ts';
import { Compiler } from '../../src/cel/compiler.ts';
import { toCel } from '../../src/cel/values.ts';
import { quantity, SEEDED } from '../arbitraries.ts';

t.test('quantities are read exactly, in thousandths', async (t) => {
  const cases = [
    ['1', 1000n],
    [2, 2000n],
    ['1.', 1000n],
    ['.5', 500n],
    ['500m', 500n],
    ['1n', 1n],
    ['-1n', -1n],
    ['1.0001', 1001n],
    ['1E', 10n ** 21n],
    ['1E3', 10n ** 6n],
    ['1e1002', 10n ** 94n],
    ['1e-1002', 1n],
    [`${'0'.repeat(200)}1`, 1000n],
    [1e21, 10n ** 24n],
    ['1.5Ki', 1_536_000n],
    ['9007199254740993', 9_007_199_254_740_993_000n],
  ];
  for (const [text, amount] of cases) t.equal(parseAmount(text), amount, String(text));
  for (const text of ['', '.', '1K', '8GB', '1 Gi', '0x10', '1e', 'Gi'])
    t.throws(() => parseAmount(text), /is not a quantity/, text);
});

t.test('an amount is an integer in status wherever JSON can hold one', async (t) => {
  t.strictSame([0n, 1500n, 9_007_199_254_740_991_000n, 9_007_199_254_740_992_000n].map(amountToJson), [
    0,
    '1500m',
    2 ** 53 - 1,
    '9007199254740992',
  ]);
  t.strictSame(
    ['400Gi', '1536Mi', '1000'].map((text) => formatAmount(parseAmount(text), 'Bytes')),
    ['400Gi', '1536Mi', '1000'],
  );
});

t.test('property: every way of writing an amount reads back as that amount', async (t) => {
  const readsBack = (amount) =>
    [formatAmount(amount), formatAmount(amount, 'Bytes'), amountToJson(amount)].every(
      (text) => parseAmount(text) === amount,
    );
  t.doesNotThrow(() =>
    fc.assert(fc.property(fc.oneof(quantity.map(parseAmount), fc.bigInt(0n, 10n ** 24n)), readsBack), SEEDED),
  );
});

t.test('an EndpointSlice is the same to CEL as a request body, a list item and a client model', async (t) => {
  const type = { apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice' };
  const item = {
    metadata: { name: 'web', creationTimestamp: '2030-01-01T00:00:00.000Z' },
    addressType: 'IPv4',
    endpoints: [{ addresses: ['10.0.0.1'] }],
  };
  const metadata = Object.assign(new V1ObjectMeta(), {
    name: 'web',
    creationTimestamp: new Date('2030-01-01'),
  });
  const model = Object.assign(new V1EndpointSlice(), { ...item, metadata });
  const name = new Compiler(['trigger']).compile("trigger.kind + '/' + trigger.metadata.name");
  for (const object of [
    toUnstructured({ ...type, ...item }),
    toUnstructured(item, type),
    toUnstructured(model, type),
  ]) {
    t.strictSame(object, { ...item, ...type });
    t.equal(name.evaluate({ trigger: toCel(object) }), 'EndpointSlice/web');
  }
});

t.test("a client model's renamed fields get their wire names", async (t) => {
  const model = Object.assign(new V1ResourceSlice(), {
    spec: { devices: [{ name: 'd', attributes: { numa: { _int: 1 } } }] },
  });
  t.strictSame(
    toUnstructured(model, { apiVersion: 'resource.k8s.io/v1', kind: 'ResourceSlice' }).spec.devices[0]
      .attributes,
    { numa: { int: 1 } },
  );
  t.throws(() => toUnstructured({}), /needs an apiVersion and a kind/);
  t.throws(() => toUnstructured([]), /must be a JSON object/);
});

t.test('property: toUnstructured gives what a round trip through JSON does', async (t) => {
  const type = { apiVersion: 'v1', kind: 'Any' };
  const holds = (spec) =>
    isDeepStrictEqual(
      toUnstructured({ spec }, type),
      JSON.parse(JSON.stringify({ spec, ...type, metadata: {} })),
    );
  const anything = fc.anything({
    withDate: true,
    withMap: true,
    withNullPrototype: true,
    withSparseArray: true,
  });
  t.doesNotThrow(() =>
    fc.assert(fc.property(anything, holds), { ...SEEDED, examples: [[-0], [[undefined]]] }),
  );
});

t.test('property: an Index holds what a map of sets would', async (t) => {
  const values = [{}, {}, {}];
  const holds = (steps) => {
    const [index, sets] = [new Index(), { a: new Set(), b: new Set() }];
    return steps.every(([change, key, i]) => {
      index[change](key, values[i]);
      sets[key][change](values[i]);
      const keys = Object.keys(sets).filter((one) => sets[one].size > 0);
      const found = index.get(key);
      return (
        found.length === sets[key].size &&
        found.every((value) => sets[key].has(value)) &&
        index.has(key) === keys.includes(key) &&
        index.keys().sort().join() === keys.join()
      );
    });
  };
  const step = fc.tuple(fc.constantFrom('add', 'delete'), fc.constantFrom('a', 'b'), fc.nat(2));
  t.doesNotThrow(() => fc.assert(fc.property(fc.array(step), holds), SEEDED));
});

t.test('property: a patch applies, gives what Patch says, and changes nothing the second time', async (t) => {
  const key = fc.constantFrom('a', 'b', 'a/b', '~', '~1', '', 'toString');
  const { tree } = fc.letrec((tie) => ({
    tree: fc.dictionary(key, fc.oneof({ maxDepth: 3 }, fc.nat(3), fc.constant(null), tie('tree')), {
      maxKeys: 3,
      noNullPrototype: true,
    }),
  }));
  const change = fc.tuple(
    fc.array(key, { minLength: 1, maxLength: 3 }),
    fc.option(fc.nat(3), { nil: undefined }),
    fc.boolean(),
  );
  const holds = (object, changes) => {
    const before = structuredClone(object);
    const patch = new Patch(object);
    for (const [keys, value, appends] of changes) {
      if (appends) patch.append(keys, value ?? 0);
      else patch.set(keys, value);
    }
    const count = patch.operations.length;
    for (const [keys] of changes) patch.set(keys, valueAt(patch.object, keys));
    const applied = jsonPatch.applyPatch(
      structuredClone(object),
      structuredClone(patch.operations),
      true,
    ).newDocument;
    const same = (a, b) => jsonPatch.compare(a, b).length === 0;
    return (
      same(applied, patch.object) &&
      same(Patch.replay(object, patch.operations), applied) &&
      same(object, before) &&
      patch.operations.length === count
    );
  };
  t.doesNotThrow(() => fc.assert(fc.property(tree, fc.array(change, { maxLength: 5 }), holds), SEEDED));
});

t.test('selectors read only own keys, and one that Kubernetes would refuse is named', async (t) => {
  t.notOk(matchesSelector({ matchExpressions: [{ key: 'constructor', operator: 'Exists' }] }, {}));
  const problems = (requirement) =>
    selectorProblems({ matchExpressions: [requirement] }, 'f').map(({ message }) => message);
  t.strictSame(problems({ key: 'a', operator: 'In' }), ['In on a needs values']);
  t.strictSame(problems({ key: 'a', operator: 'Exists', values: ['x'] }), ['Exists on a takes no values']);
  t.strictSame(problems({ key: 'a b', operator: 'Exists' }), ['"a b" is not a valid label key']);
  t.strictSame(problems({ key: 'a', operator: 'NotIn', values: ['x'] }), []);
});

t.test('property: any text gives a valid name, and prints without control characters', async (t) => {
  const holds = (text) =>
    DNS_SUBDOMAIN.test(hashedName(`Pod-${text}`, [text])) &&
    hashedName(`Pod-${text}`, [text]).length <= 253 &&
    !/\p{Cc}/u.test(printable(text));
  t.doesNotThrow(() =>
    fc.assert(fc.property(fc.string({ unit: 'binary', maxLength: 400, size: 'max' }), holds), SEEDED),
  );
});
