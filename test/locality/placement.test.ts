import t from 'tap';
import { alignmentOf } from '../../src/locality/placement.ts';

t.test('an alignment is only what the published attributes show', async (t) => {
  const of = (gpu, nic) =>
    alignmentOf(
      ['gpu', 'nic'],
      Object.entries({ gpu, nic }).flatMap(([profile, all]) =>
        all.map(([pcieRoot, numaNode]) => ({ profile, pcieRoot, numaNode })),
      ),
    );
  t.equal(
    of(
      [
        ['a', 0],
        ['b', 1],
      ],
      [
        ['b', 1],
        ['a', 0],
      ],
    ),
    'PCIeRoot',
  );
  t.equal(
    of(
      [
        ['a', 0],
        ['b', 1],
      ],
      [
        ['a', 0],
        ['c', 1],
      ],
    ),
    'NUMA',
  );
  t.equal(
    of(
      [
        ['a', 0],
        ['a', 0],
      ],
      [
        ['a', 0],
        ['c', 1],
      ],
    ),
    'None',
  );
  t.equal(of([['a']], [['b', 0]]), 'Unknown');
  t.equal(of([[]], [[]]), 'Unknown');
});
