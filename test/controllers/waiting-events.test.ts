import t from 'tap';
import { StandingEvents } from '../../src/controllers/queue/standing-events.ts';
import { WAITING_EVENTS } from '../../src/controllers/queue/waiting-events.ts';
import { accountOf } from '../../src/quota/account.ts';
import { EventRecorder } from '../../src/telemetry/events.ts';
import { range } from '../builders.ts';
import { apiError, manualClock } from '../in-memory-leader.ts';

const MINUTE = 60_000;
const [TEAM, POOL] = [
  { kind: 'Team', name: 'a' },
  { kind: 'Cluster', name: 'all' },
];
const charge = (consumer, type, amount) => ({
  account: accountOf(consumer, type),
  amount: BigInt(amount * 1000),
});
const wait = (name, more = {}) => ({
  key: name,
  namespace: 'a',
  kind: 'Pod',
  name,
  pods: [{ name, uid: name }],
  position: 1,
  cost: [charge(TEAM, 'gpu', 1)],
  reason: { code: 'LacksNodes', devices: '1 gpu', pods: 1 },
  ...more,
});

function setUp() {
  const clock = manualClock();
  const server = { events: [], error: undefined };
  const create = async (_, event) => {
    if (server.error) throw server.error;
    server.events.push(event);
  };
  const waiting = new StandingEvents(
    new EventRecorder({ create }, clock, { report: () => {} }),
    clock,
    WAITING_EVENTS,
  );
  /** Gives the Events of a plan that is made once some time has passed. */
  async function planAfter(delay, ...waits) {
    await clock.advance(delay);
    for (const one of waits) waiting.note(one);
    waiting.endRound(() => false);
    await clock.advance();
    return server.events.splice(0);
  }
  return { server, waiting, planAfter };
}
const annotation = ({ metadata }, name) => JSON.parse(metadata.annotations[`berth.dev/${name}`]);

t.test('an Event has the code, the facts, the position, and the cost in every account', async (t) => {
  const cost = [TEAM, POOL].flatMap((one) => [charge(one, 'gpu', 2), charge(one, 'gpu/h100', 2)]);
  const [event] = await setUp().planAfter(
    0,
    wait('p', { position: 70, cost: [...cost, charge({ kind: 'Namespace', name: 'a' }, 'cpu', 0.5)] }),
  );
  t.strictSame(annotation(event, 'reason'), { code: 'LacksNodes', devices: '1 gpu', pods: 1 });
  t.strictSame(annotation(event, 'place'), {
    kind: 'Pod',
    name: 'p',
    pods: 1,
    position: 70,
    line: { consumer: TEAM, resourceType: 'gpu' },
    cost: [
      { consumers: [TEAM, POOL], amounts: { gpu: 2, 'gpu/h100': 2 } },
      { consumers: [{ kind: 'Namespace', name: 'a' }], amounts: { cpu: '500m' } },
    ],
  });
});

t.test('an Event names nothing of another namespace, and stays small', async (t) => {
  const secret = { namespace: 'secret', name: 'secret', team: { kind: 'Team', name: 'secret' } };
  const obstacle = {
    code: 'DisruptionBudgets',
    disruptionBudgets: [secret, { namespace: 'a', name: 'own', team: TEAM }],
  };
  const events = await setUp().planAfter(
    0,
    wait('p', { reason: { code: 'BehindForQuota', obstacle } }),
    wait('q', { reason: { code: 'OwnDisruptionBudget', disruptionBudget: secret } }),
    wait('r', { reason: { code: 'OtherGates', gates: Array(50_000).fill('example.com/gate') } }),
    wait('s', { reason: { code: 'ReleaseRefused', error: 'x'.repeat(500_000) } }),
  );
  t.strictSame(
    events.map((event) => JSON.stringify(event).length < 4096),
    [true, true, true, true],
  );
  t.notMatch(JSON.stringify(events), 'secret');
  t.match(annotation(events[0], 'reason').obstacle.disruptionBudgets, [{ name: 'own' }]);
});

t.test('what brings a new Event', async (t) => {
  for (const [what, change, expected] of [
    ['a position', { position: 2 }, 0],
    ['the figures', { reason: { code: 'LacksNodes', devices: '1 gpu', pods: 2 } }, 0],
    ['the cause', { reason: { code: 'Reclaiming' } }, 1],
    ['the cost', { cost: [charge(TEAM, 'gpu', 2)] }, 1],
    ['the oldest pod', { pods: [{ name: 'next', uid: 'next' }] }, 1],
  ]) {
    const { planAfter } = setUp();
    await planAfter(0, wait('p'));
    t.equal((await planAfter(1000, wait('p', change))).length, expected, what);
  }
});

t.test('an Event is renewed every 30 minutes, with the position of that time', async (t) => {
  const { planAfter } = setUp();
  const positions = [];
  for (const i of range(8))
    for (const event of await planAfter(10 * MINUTE, wait('p', { position: 100 - i })))
      positions.push(annotation(event, 'place').position);
  t.strictSame(positions, [100, 97, 94]);
});

t.test('renewals do not hold up the first Event of a pod behind them, or ask for more plans', async (t) => {
  const { planAfter, waiting } = setUp();
  const old = range(50).map((i) => wait(`p${i}`));
  for (let i = 0; i < 2; i++) await planAfter(10_000, ...old);
  const names = async (delay) =>
    (await planAfter(delay, ...old, wait('new'))).map(({ involvedObject }) => involvedObject.name);
  const first = await names(30 * MINUTE);
  t.strictSame([first[0], first.length, waiting.isBehind], ['new', 25, false]);
  t.equal(new Set([...first, ...(await names(10_000)), ...(await names(10_000))]).size, 51);
});

t.test('an Event that the API server failed to store is sent again after a minute', async (t) => {
  const { planAfter, server } = setUp();
  server.error = apiError(500);
  await planAfter(0, wait('p'));
  server.error = undefined;
  t.strictSame(
    [(await planAfter(10_000, wait('p'))).length, (await planAfter(MINUTE, wait('p'))).length],
    [0, 1],
  );
});
