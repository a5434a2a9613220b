// Shares that add up to more than their pool, today or on a later date.
import t from 'tap';
import { sharesFit } from '../../src/controllers/shares-fit.ts';
import { grant, namespace, plainProfile } from '../builders.ts';
import { clusterWith } from '../cluster.ts';
import { poolGrant, sharingSpec } from './builders.ts';

const day = (n) => `2030-01-0${n}T00:00:00Z`;
const extra = (team, gpu, from, until) =>
  grant(
    team,
    { gpu },
    { name: `${team}-extra`, notBefore: from && day(from), notAfter: until && day(until) },
  );
const pool = (gpu, spec = {}) => grant('all', { gpu }, { kind: 'Cluster', name: 'pool', ...spec });
const SO = ', so not every share can be had at once';

/** Teams `a` and `b` have 32 each by default, of a pool of 80. It is the first day. */
const clusterOf = (...objects) =>
  clusterWith(
    namespace('b'),
    plainProfile(sharingSpec()),
    pool(80),
    grant('*', { gpu: 32 }, { name: 'every-team' }),
    ...objects,
  );

function conditionOf({ view }) {
  const [{ status, reason, message }] = sharesFit(view)(view.policies.profiles[0], {});
  return status === 'True' ? 'fit' : `${reason}: ${message.replace(SO, '')}`;
}

t.test('SharesFit is false, with the dates, if the shares exceed the pool now or later', async (t) => {
  const later = 'SharesWillExceedPool: Cluster all, gpu will have';
  const cases = [
    ['one deadline', [extra('a', 16, 3, 5)], 'fit'],
    ['one that starts as another ends', [extra('a', 16, 3, 5), extra('b', 16, 5, 7)], 'fit'],
    [
      'two that overlap',
      [extra('a', 16, 3, 6), extra('b', 16, 5, 7)],
      `${later} 80 for shares of 96 from ${day(5)} until ${day(6)}`,
    ],
    [
      'two that overlap while the pool is larger',
      [
        extra('a', 16, 3, 6),
        extra('b', 16, 5, 7),
        pool(16, { name: 'rented', notBefore: day(5), notAfter: day(6) }),
      ],
      'fit',
    ],
    ['a team that is shut out meanwhile', [extra('a', 48, 3, 5), extra('b', 0, 3, 5)], 'fit'],
    ['a pool that ends', [pool(80, { notAfter: day(9) })], `${later} 0 for shares of 64 from ${day(9)}`],
    [
      'a default with a date',
      [extra('*', 9, 2, 3)],
      `${later} 80 for shares of 82 from ${day(2)} until ${day(3)}`,
    ],
    ['one that is over', [extra('a', 99, undefined, 1)], 'fit'],
    ['a third team', [namespace('c')], 'SharesExceedPool: Cluster all, gpu has 80 for shares of 96'],
    [
      'a third team, and a deadline on top',
      [namespace('c'), extra('a', 16, 3, 5)],
      `SharesExceedPool: Cluster all, gpu has 80 for shares of 96 until ${day(3)}, Cluster all, gpu will have 80 for shares of 112 from ${day(3)} until ${day(5)}`,
    ],
  ];
  for (const [what, objects, expected] of cases) t.equal(conditionOf(clusterOf(...objects)), expected, what);
});

t.test('SharesFit follows the calendar', async (t) => {
  const cluster = clusterOf(extra('a', 17, 2, 3));
  const reasons = [1, 2, 3].map((n) => {
    cluster.clock.time = Date.parse(day(n));
    return conditionOf(cluster).split(':')[0];
  });
  t.strictSame(reasons, ['SharesWillExceedPool', 'SharesExceedPool', 'fit']);
});

t.test('SharesFit follows the namespaces', async (t) => {
  const cluster = clusterOf();
  t.equal(conditionOf(cluster), 'fit');
  cluster.store(namespace('c'));
  t.match(conditionOf(cluster), /shares of 96$/);
  cluster.remove(namespace('b'));
  t.equal(conditionOf(cluster), 'fit');
});

t.test('a grant that leaves the pool short, or shorter than it was, warns on apply', async (t) => {
  const booked = extra('a', 16, 3, 6);
  const overbooked = [booked, extra('b', 16, 5, 7)];
  const overlap = (limit, shares) =>
    `Cluster all, gpu will have ${limit} for shares of ${shares} from ${day(5)} until ${day(6)}${SO}`;
  const cases = [
    ['the first deadline', [], booked, []],
    ['a second that overlaps it', [booked], extra('b', 16, 5, 7), [overlap(80, 96)]],
    ['a second that follows it', [booked], extra('b', 16, 6, 7), []],
    [
      'a larger share, which fits only today',
      [extra('a', 16, 5, 6)],
      grant('b', { gpu: 33 }),
      [overlap(80, 81)],
    ],
    ['a smaller pool', [extra('a', 16, 5, 6)], pool(79), [overlap(79, 80)]],
    [
      'a larger default, which does not fit today',
      [],
      grant('*', { gpu: 41 }, { name: 'every-team' }),
      [`Cluster all, gpu has 80 for shares of 82${SO}`],
    ],
    ['the same grant again', overbooked, booked, []],
    ['one that makes it less short', overbooked, extra('b', 8, 5, 7), []],
    ['one for other days', overbooked, { ...extra('a', 1, 8, 9), metadata: { name: 'other' } }, []],
  ];
  for (const [what, stored, edit, expected] of cases)
    t.strictSame((await clusterOf(...stored).apply(edit)).warnings, expected, what);
});

t.test("teams' grants may be applied before the pool's", async (t) => {
  const cluster = clusterWith(plainProfile(sharingSpec()));
  t.strictSame((await cluster.apply(grant('a', { gpu: 8 }))).warnings, []);
  t.strictSame((await cluster.apply(poolGrant({ gpu: 8 }))).warnings, []);
});
