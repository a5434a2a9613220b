import fc from 'fast-check';
import t from 'tap';
import { Index, Interner } from '../../src/api/collections.ts';
import { SEEDED } from '../arbitraries.ts';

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

t.test('an Interner shares equal values, and holds neither too many nor too much', async (t) => {
  const isSharedAfter = (interner, text, others) => {
    const first = interner.share({ text });
    for (const other of others) interner.share({ other });
    return interner.share({ text }) === first;
  };
  const large = (letter) => letter.repeat(2 ** 20);
  t.ok(isSharedAfter(new Interner(3), 'a', [1, 2]));
  t.notOk(isSharedAfter(new Interner(3), 'a', [1, 2, 3]));
  t.ok(isSharedAfter(new Interner(), large('a'), [1]));
  t.notOk(isSharedAfter(new Interner(), large('a'), [large('b')]));
  t.equal(new Interner().share(''), '');
});
