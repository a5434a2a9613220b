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

/** The manual clock starts here. */
const START = Date.parse('2030-01-01T00:00:00Z');
const atMinute = (minutes) => ({ at: START + minutes * MINUTE });
const [NO_LIMIT, FAR_BACK] = [{ unknown: 'NoTimeLimit' }, { unknown: 'NotAtFront' }];
const endingsOf = (events) => events.map(({ message }) => message.split('; ').slice(1).join());

t.test('an Event says when a pod is expected to start, or why that is not known', async (t) => {
  const events = await setUp().planAfter(
    0,
    ...[atMinute(90), atMinute(0), { at: 1e22 }, NO_LIMIT, FAR_BACK, undefined].map((start, i) =>
      wait(`p${i}`, { start }),
    ),
  );
  t.strictSame(endingsOf(events), [
    'it is expected to start at 2030-01-01T01:30:00Z',
    'it is due to start',
    'it is expected to start at 9999-12-31T00:00:00Z',
    'no start estimate: it depends on a pod with no time limit',
    'no start estimate: it is too far back in line',
    '',
  ]);
  t.strictSame(
    events.map((event) => annotation(event, 'place')).map((place) => place.expectedStart ?? place.noEstimate),
    [
      '2030-01-01T01:30:00Z',
      '2030-01-01T00:00:00Z',
      '9999-12-31T00:00:00Z',
      'NoTimeLimit',
      'NotAtFront',
      undefined,
    ],
  );
});

t.test('a long reason is cut before its estimate', async (t) => {
  const reason = { code: 'PolicyFailed', error: 'x'.repeat(2000) };
  const events = await setUp().planAfter(
    0,
    wait('p', { reason, start: atMinute(1) }),
    wait('q', { reason, start: NO_LIMIT }),
  );
  t.match(events, [{ message: /00:01:00Z$/ }, { message: /no time limit$/ }]);
});

t.test('which change of an estimate brings a new Event, two minutes later', async (t) => {
  for (const [what, before, after, expected] of [
    ['a first estimate', FAR_BACK, atMinute(60), 1],
    ['the loss of one', atMinute(60), NO_LIMIT, 1],
    ['another cause of having none', FAR_BACK, NO_LIMIT, 0],
    ['under a quarter of the wait', atMinute(600), atMinute(460), 0],
    ['over a quarter of the wait', atMinute(600), atMinute(440), 1],
    ['under five minutes', atMinute(6), atMinute(10), 0],
    ['over five minutes', atMinute(6), atMinute(12), 1],
    ['a time that has passed', atMinute(1), atMinute(1), 1],
  ]) {
    const { planAfter } = setUp();
    await planAfter(0, wait('p', { start: before }));
    t.equal((await planAfter(2 * MINUTE, wait('p', { start: after }))).length, expected, what);
  }
});

t.test('a pod that is due is told so once, though its estimate follows the clock', async (t) => {
  const { planAfter } = setUp();
  const events = [];
  for (const minute of range(25))
    events.push(...(await planAfter(minute && MINUTE, wait('p', { start: atMinute(Math.max(3, minute)) }))));
  t.strictSame(endingsOf(events), ['it is expected to start at 2030-01-01T00:03:00Z', 'it is due to start']);
});

t.test(
  'estimates that all move at once are told slowly, from the front, and ask for no more plans',
  async (t) => {
    const { planAfter, waiting } = setUp();
    const line = (minutes) =>
      range(70).map((i) => wait(`p${i}`, { namespace: `n${i}`, start: atMinute(minutes) }));
    t.equal((await planAfter(0, ...line(600))).length, 70);
    const names = async (delay) =>
      (await planAfter(delay, ...line(60))).map(({ involvedObject }) => involvedObject.name);
    t.strictSame(await names(30_000), [], 'not within a minute of the last');
    t.strictSame([await names(30_000), waiting.isBehind], [range(50).map((i) => `p${i}`), false]);
    t.strictSame(await names(2000), ['p50', 'p51']);
    t.strictSame([(await names(MINUTE)).length, await names(MINUTE)], [18, []]);
  },
);
