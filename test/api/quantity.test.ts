import fc from 'fast-check';
import t from 'tap';
import { amountToJson, formatAmount, parseAmount } from '../../src/api/quantity.ts';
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

t.test('the quick way of reading a common quantity agrees with the general one', async (t) => {
  for (const digits of ['0', '007', '1536', '9'.repeat(15), '9'.repeat(16)])
    for (const suffix of ['', 'm', 'Mi', 'Gi', 'M'])
      t.equal(parseAmount(digits + suffix), parseAmount(`${digits}.0${suffix}`), digits + suffix);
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
