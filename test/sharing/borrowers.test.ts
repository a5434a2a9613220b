// Who gets what is idle, and for how long.
import t from 'tap';
import { inGroup, range } from '../builders.ts';
import { nodes } from '../queue/placing.ts';
import { preemptible } from './builders.ts';
import { firm, loans, NOTHING, poolWith, swap } from './in-memory-pool.ts';

const HOUR = 3_600_000;
const started = (...names) => swap([], ...names);

t.test('the borrower that has had less goes first, unless nothing is remembered', async (t) => {
  for (const [halfLife, first] of [
    ['168h', 'b-next'],
    ['0s', 'a-next'],
  ]) {
    const pool = poolWith({ shares: [1, 1, 1], pool: 3, sharing: { halfLife } });
    await pool.run(loans('a', 3));
    await pool.after(HOUR);
    await pool.finish('a', 'a1', 'a2');
    await pool.run([...loans('b', 1), firm('c', 'ends')]);
    await pool.submit(preemptible('a', 'a-next'), preemptible('b', 'b-next'));
    t.strictSame(await pool.finish('c', 'ends'), started(first), halfLife);
  }
});

t.test('past use takes away no entitlement, and evicts nothing', async (t) => {
  const pool = poolWith({ shares: [1, 1], pool: 3 });
  await pool.run(loans('a', 3));
  await pool.after(HOUR);
  await pool.finish('a', 'a0', 'a1', 'a2');
  await pool.run(loans('b', 3));
  await pool.age();
  t.match(await pool.submit(preemptible('a', 'owner')), { released: ['owner'] });
  pool.start(pool.stored(preemptible('a', 'owner')));
  await pool.submit(preemptible('a', 'borrows'));
  t.strictSame(await pool.outcomeAfter(24 * HOUR), NOTHING);
});

t.test('a large borrower that has waited for minRunTime keeps room from small ones', async (t) => {
  const pool = poolWith({ shares: [0, 0], pool: 3, sharing: { halfLife: '0s' } });
  await pool.run(loans('a', 3));
  await pool.submit(preemptible('b', 'large', { gpus: 3 }), ...loans('a', 3, {}, 'small'));
  t.strictSame(await pool.finish('a', 'a0'), started('small0'), 'not before that');
  pool.start(pool.stored(preemptible('a', 'small0')));
  await pool.age();
  t.strictSame(await pool.finish('a', 'a1', 'a2'), NOTHING);
  t.match(
    [pool.waitOf('large'), pool.waitOf('small1')],
    [{ isFirstBorrower: true }, { code: 'BehindForQuota' }],
  );
  t.strictSame(await pool.finish('a', 'small0'), started('large'));
});

t.test('it stays first when the order changes', async (t) => {
  const pool = poolWith({ shares: [2, 1], pool: 7, sharing: { halfLife: '0s' } });
  await pool.run([...loans('a', 5), ...loans('b', 2)]);
  await pool.submit(preemptible('b', 'large', { gpus: 3 }), preemptible('a', 'small', { gpus: 2 }));
  await pool.age();
  t.strictSame(await pool.finish('a', 'a0'), NOTHING, 'b is first, with 2 of 1 against 4 of 2');
  t.strictSame(await pool.finish('a', 'a1'), NOTHING);
  t.strictSame(await pool.finish('a', 'a2'), started('large'));
});

t.test('one that has waited longer, and is not first in the order, keeps nothing', async (t) => {
  const pool = poolWith({ shares: [1, 1], pool: 3 });
  await pool.run(loans('a', 3));
  await pool.after(HOUR);
  await pool.finish('a', 'a1', 'a2');
  await pool.run(loans('b', 2));
  await pool.submit(preemptible('a', 'old'));
  await pool.submit(preemptible('b', 'new0'));
  await pool.age();
  t.strictSame(await pool.finish('b', 'b1'), started('new0'));
  pool.start(pool.stored(preemptible('b', 'new0')));
  await pool.submit(preemptible('b', 'new1'));
  t.strictSame(await pool.finish('b', 'new0'), started('new1'));
});

t.test(
  "it keeps room from a sibling's loans, though those are within their department's share",
  async (t) => {
    const pool = poolWith({ shares: [0, 0], departments: { ab: 3 }, pool: 3 });
    await pool.run(loans('a', 3));
    await pool.submit(preemptible('b', 'large', { gpus: 3 }), preemptible('a', 'small'));
    await pool.age();
    t.strictSame(await pool.finish('a', 'a0', 'a1'), NOTHING);
    t.strictSame(await pool.finish('a', 'a2'), started('large'));
  },
);

t.test("its siblings still take back their department's share meanwhile", async (t) => {
  const pool = poolWith({ shares: [0, 0, 0], departments: { ab: 1, c: 0 }, pool: 3 });
  await pool.run(loans('c', 3));
  await pool.submit(preemptible('b', 'large', { gpus: 3 }));
  await pool.age();
  t.match(await pool.submit(preemptible('a', 'small')), { evicted: { length: 1 }, released: ['small'] });
});

t.test("it keeps its department's cap on preemptible pods from them too", async (t) => {
  const departments = { ab: { gpu: 2, 'gpu/preemptible': 4 } };
  const pool = poolWith({ shares: [0, 0], departments, pool: 8 });
  await pool.run(loans('a', 2));
  await pool.submit(preemptible('b', 'large', { gpus: 4 }));
  await pool.age();
  await pool.finish('a', 'a0');
  t.strictSame(await pool.submit(preemptible('a', 'small')), NOTHING);
  t.strictSame(await pool.finish('a', 'a1'), started('large'));
});

t.test("it does so though a sibling's pod always waits for that cap before it", async (t) => {
  const pool = poolWith({ shares: [0, 0], departments: { ab: { gpu: 4, 'gpu/preemptible': 3 } }, pool: 4 });
  await pool.run(loans('a', 3));
  await pool.submit(preemptible('b', 'large', { gpus: 3 }), ...loans('a', 3, {}, 'small'));
  await pool.age();
  t.strictSame(await pool.finish('a', 'a0'), NOTHING);
  t.strictSame(await pool.finish('a', 'a1', 'a2'), started('large'));
});

t.test('a team with no share has another turn once its past use is small beside the others', async (t) => {
  const pool = poolWith({ shares: [1, 0], pool: 2 });
  await pool.run(loans('b', 1));
  await pool.finish('b', 'b0');
  await pool.run(loans('a', 2));
  await pool.after(HOUR);
  await pool.submit(preemptible('a', 'more'), preemptible('b', 'again'));
  t.strictSame(await pool.finish('a', 'a0'), started('again'));
});

t.test('a borrower that keepFree would always bar holds up nobody', async (t) => {
  const pool = poolWith({
    shares: [0],
    pool: 4,
    sharing: { keepFree: [{ resourceType: 'gpu', amount: 1 }] },
  });
  t.strictSame(
    await pool.submit(preemptible('a', 'large', { gpus: 4 }), preemptible('a', 'small')),
    started('small'),
  );
});

t.test('it keeps a node too, and the rest stay in use', async (t) => {
  const pool = poolWith({ shares: [0, 0], pool: 100, nodePool: 'Fixed', objects: nodes(2) });
  await pool.run(loans('a', 1, { gpus: 2 }), 'n0');
  await pool.run(loans('a', 1, { gpus: 6 }, 'more'), 'n1');
  await pool.submit(preemptible('b', 'large', { gpus: 8 }));
  await pool.age();
  t.strictSame(await pool.submit(...loans('a', 3, {}, 'small')), started('small0', 'small1'));
  t.match(pool.waitOf('large'), { kept: { names: ['n0'] } });
});

t.test('a borrower for which the end of every loan would not do keeps nothing', async (t) => {
  for (const owner of [firm('a', 'owner', 2), preemptible('a', 'owner', { gpus: 2 })]) {
    const pool = poolWith({ shares: [2, 0, 0], pool: 4 });
    await pool.run([owner]);
    await pool.submit(preemptible('b', 'large', { gpus: 3 }));
    await pool.age();
    t.strictSame(await pool.submit(...loans('c', 2)), started('c0', 'c1'));
  }
});

t.test("it counts neither on its own team's loans, nor for long on one that does not end", async (t) => {
  for (const [holder, wait] of [
    ['a', 61_000],
    ['b', 12 * HOUR],
  ]) {
    const pool = poolWith({ shares: [0, 0, 0], pool: 4 });
    await pool.run(loans(holder, 1));
    await pool.submit(preemptible('a', 'large', { gpus: 4 }));
    await pool.after(wait);
    t.strictSame(await pool.submit(...loans('c', 1)), started('c0'), holder);
  }
});

t.test('the longer it has waited, the older the loans that it waits for', async (t) => {
  const pool = poolWith({ shares: [0, 0], pool: 2 });
  await pool.run(loans('a', 1));
  await pool.submit(preemptible('b', 'large', { gpus: 2 }));
  await pool.after(40 * HOUR);
  await pool.run(loans('a', 1, {}, 'long'));
  await pool.finish('a', 'a0');
  await pool.after(20 * HOUR);
  t.strictSame(await pool.submit(preemptible('a', 'small')), NOTHING);
});

t.test(
  "it keeps a node whose pods are within their team's share, since their successors can go elsewhere",
  async (t) => {
    const pool = poolWith({ shares: [2, 0], pool: 16, nodePool: 'Fixed', objects: nodes(2) });
    for (const i of range(2)) await pool.run([preemptible('a', `a${i}`)], `n${i}`);
    await pool.submit(preemptible('b', 'large', { gpus: 8 }));
    await pool.age();
    t.match(pool.waitOf('large'), { isFirstBorrower: true, kept: { count: 1 } });
  },
);

t.test('an entitled unit avoids that node, though its turn comes first', async (t) => {
  const pool = poolWith({ shares: [8, 1], pool: 16, nodePool: 'Fixed', objects: nodes(2) });
  await pool.run(loans('a', 1, { gpus: 2 }), 'n0');
  await pool.run([firm('a', 'stays')], 'n1');
  await pool.submit(preemptible('b', 'large', { gpus: 8 }));
  await pool.age();
  await pool.submit(preemptible('a', 'next'));
  t.match(pool.stored(preemptible('a', 'next')).metadata.annotations['berth.dev/placement'], '"node":"n1"');
});

t.test('it keeps nothing if firm pods hold the nodes that it needs', async (t) => {
  const pool = poolWith({ shares: [2, 0, 0], pool: 16, nodePool: 'Fixed', objects: nodes(2) });
  await pool.run([firm('a', 'stays', 2)], 'n0');
  await pool.submit(...loans('b', 2, { gpus: 7, metadata: inGroup('g', 2) }));
  await pool.age();
  t.strictSame(await pool.submit(...loans('c', 1)), started('c0'));
});

t.test('an entitled unit takes what is kept for a borrower', async (t) => {
  const pool = poolWith({ shares: [1, 0, 0], pool: 3 });
  await pool.run(loans('c', 2));
  await pool.submit(preemptible('b', 'large', { gpus: 3 }));
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'owner')), started('owner'));
});

t.test('a loan leaves keepFree, which firm pods and those within their share may use', async (t) => {
  const sharing = { keepFree: [{ resourceType: 'gpu', amount: 2 }] };
  const pool = poolWith({ shares: [2, 1], pool: 4, sharing, whenExhausted: 'Deny' });
  t.strictSame(await pool.submit(...loans('b', 3)), started('b0', 'b1'));
  t.match(pool.reasonOf('b2'), 'a loan must leave 2 free in Cluster all, gpu');
  for (const one of loans('b', 2)) pool.start(pool.stored(one));
  t.strictSame(await pool.submit(firm('a', 'notebook'), preemptible('a', 'own')), started('notebook', 'own'));
  t.strictSame(await pool.outcomeAfter(61_000), NOTHING, 'nothing is evicted to refill it');
});

t.test('old loans are moved until both borrowers are equally far above their shares', async (t) => {
  const pool = poolWith({ shares: [1, 1], pool: 6, sharing: { rebalanceAfter: '1h' } });
  await pool.run([...loans('a', 5), ...loans('b', 1)]);
  await pool.submit(...loans('b', 4, {}, 'next'));
  t.strictSame(await pool.outcomeAfter(HOUR - 10_000), NOTHING);
  const { evicted, released } = await pool.outcomeAfter(11_000);
  t.strictSame([evicted.length, released], [2, ['next0', 'next1']]);
  for (const i of range(2)) pool.start(pool.stored(preemptible('b', `next${i}`)));
  await pool.submit(...loans('a', 2, {}, 'again'));
  t.strictSame(await pool.outcomeAfter(2 * HOUR), NOTHING);
});

t.test("a pod within its team's share is no loan to move", async (t) => {
  const sharing = { rebalanceAfter: '1h' };
  const pool = poolWith({ shares: [1, 1, 1], departments: { ab: 2, c: 1 }, pool: 6, sharing });
  await pool.run([...loans('a', 1), ...loans('c', 1)]);
  await pool.after(2 * HOUR);
  await pool.run(loans('b', 4));
  await pool.age();
  t.strictSame(await pool.submit(preemptible('c', 'next')), NOTHING);
});

t.test('a loan is not moved if its team would end with less than the borrower', async (t) => {
  const pool = poolWith({ shares: [1, 1], pool: 4, sharing: { rebalanceAfter: '1h' } });
  await pool.run([preemptible('a', 'large', { gpus: 3 }), ...loans('b', 1)]);
  await pool.submit(preemptible('b', 'next'));
  t.strictSame(await pool.outcomeAfter(2 * HOUR), NOTHING);
});
