import t from 'tap';
import { overLimitController } from '../../src/controllers/over-limit.ts';
import { berth, range, registration } from '../builders.ts';
import { leaderWith } from '../in-memory-leader.ts';

const bucket = (team, over = 'True') => ({
  ...berth(
    'AllowanceBucket',
    team,
    { consumer: { kind: 'Team', name: team }, resourceType: 'disk' },
    { uid: team },
  ),
  status: { allocated: 3 * 2 ** 30, limit: 2 ** 30, conditions: [{ type: 'OverLimit', status: over }] },
});
const EVENT =
  'Warning OverLimit AllowanceBucket a: Team a, disk: used 3Gi, limited 1Gi; growth is refused, and nothing is evicted';

/** Gives a function that shows the controller these buckets after a delay, and gives the new Events. */
function setUp() {
  const leader = leaderWith(registration('disk', { unit: 'Bytes' }));
  const controller = overLimitController(leader);
  return async (delay, buckets) => {
    await leader.clock.advance(delay);
    leader.ledger.buckets = buckets;
    await leader.reconcile(controller);
    return leader.newEvents();
  };
}

t.test('a bucket gets one Event each time that it goes over its limit', async (t) => {
  const eventsAfter = setUp();
  for (const [what, over, expected] of [
    ['within its limit', 'False', []],
    ['over it', 'True', [EVENT]],
    ['still over it', 'True', []],
    ['within it again', 'False', []],
    ['over it again', 'True', [EVENT]],
  ])
    t.strictSame(await eventsAfter(3_600_000, [bucket('a', over)]), expected, what);
});

t.test('an Event that the rate limit drops is recorded later', async (t) => {
  const eventsAfter = setUp();
  const buckets = range(28).map((i) => bucket(`team-${i}`));
  const [first, second] = [await eventsAfter(0, buckets), await eventsAfter(1000, buckets)];
  t.strictSame([first.length, second.length, new Set([...first, ...second]).size], [25, 3, 28]);
});
