import fc from 'fast-check';
import t from 'tap';
import { canGroup, groupShapeOf } from '../../src/locality/grouping.ts';
import { SEEDED } from '../arbitraries.ts';

t.test('property: canGroup agrees with trying every way to group', async (t) => {
  const places = fc.array(fc.constantFrom(0, 1, 2, undefined), { minLength: 1, maxLength: 5 });
  const search = ([size, ...sizes], majors, minors) =>
    size === undefined ||
    minors.some((place, i) => {
      let taken = 0;
      const rest = majors.filter((one) => one !== place || taken++ >= size);
      return place !== undefined && taken >= size && search(sizes, rest, minors.toSpliced(i, 1));
    });
  const holds = (a, b, spare) => {
    const shape = groupShapeOf([Math.max(1, a.length - spare), b.length]);
    return canGroup(shape, [a, b]) === search(shape.sizes, [a, b][shape.major], [b, a][shape.major]);
  };
  t.doesNotThrow(() =>
    fc.assert(fc.property(places, places, fc.nat(2), holds), { ...SEEDED, numRuns: 2000 }),
  );
});
