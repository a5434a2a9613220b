import t from 'tap';
import { victimOf } from '../../src/queue/victims/rules.ts';
import { accountOf } from '../../src/quota/account.ts';

const own = accountOf({ kind: 'Cluster', name: 'all' }, 'gpu');
const pool = { ...own, shared: { shares: [accountOf({ kind: 'Team', name: 'b' }, 'gpu')], pool: own.key } };

/** By default the loan's team uses 6 of a share of 4, and nothing protects it. */
function verdict({ loan = {}, want = {}, use = 6n, budgets = [], isChosen = false }) {
  const victim = victimOf(
    { frees: [{ account: pool, amount: 1n }], ...loan },
    { pools: new Set([pool.key]), ownUse: new Map(), mayEvict: true, ...want },
    { has: () => isChosen, useOf: () => ({ use, share: 4n }), exceededPdbs: () => budgets },
  );
  return victim && (victim.cause ? `${victim.cause.code} ${victim.cause.ratio}` : 'ending');
}

t.test('a loan is a victim if it is ending, or has a cause and no protection', async (t) => {
  for (const [what, given, expected] of [
    ['its team is above its share', {}, 'AboveShare 1.5'],
    ['at its share', { use: 4n }, undefined],
    ['in another pool', { want: { pools: new Set() } }, undefined],
    ['a victim already', { isChosen: true }, undefined],
    ['nothing may be evicted', { want: { mayEvict: false } }, undefined],
    ['ending anyway', { loan: { isEnding: true, isYoung: true }, want: { mayEvict: false } }, 'ending'],
    ['young', { loan: { isYoung: true } }, undefined],
    [
      'young, with that waived',
      { loan: { isYoung: true }, want: { waived: ['MinRunTime'] } },
      'AboveShare 1.5',
    ],
    ['its eviction was refused', { loan: { wasEvictionRefused: true } }, undefined],
    ['under a disruption budget', { budgets: [{}] }, undefined],
  ])
    t.equal(verdict(given), expected, what);
});
