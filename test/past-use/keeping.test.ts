// Past use through changes of leader, with the real runner over a cluster in memory.
import t from 'tap';
import { PAST_USE_RECORDS } from '../../src/api/past-use-record.ts';
import { PODS, typeMetaOf } from '../../src/api/resource.ts';
import { PastUseKeeper } from '../../src/controllers/past-use-keeper.ts';
import { QueueController } from '../../src/controllers/queue/controller.ts';
import { runControllers } from '../../src/controllers/runner.ts';
import { DEVICE_SECOND } from '../../src/quota/past-use.ts';
import { MAX_RECORD_BYTES, recordedShares } from '../../src/quota/stored-past-use.ts';
import { grant, plainProfile, pod, range } from '../builders.ts';
import { apiError, leaderWith } from '../in-memory-leader.ts';
import { poolGrant, preemptible, sharingSpec } from '../sharing/builders.ts';
import { department, HOUR, inHours, recordOf, team, tree, treeProfile } from './builders.ts';

const MINUTE = 60_000;

function setUp(...objects) {
  const leader = leaderWith(...tree(), ...objects);
  const { client, stored } = leader;
  /** A term of leadership. After `crash` it writes nothing more. */
  function elect(controllersOf?) {
    const term = new AbortController();
    const context = { ...leader, signal: term.signal };
    const keeper = new PastUseKeeper(context);
    const running = runControllers([keeper, ...(controllersOf?.(context, keeper) ?? [])], context);
    return {
      keeper,
      hoursOf: (...shares) => shares.map((share) => inHours(keeper.of(share))),
      crash: () => term.abort(),
      stepDown: () => (term.abort(), running.then(() => keeper.finish())),
    };
  }
  return {
    ...leader,
    elect,
    record: (name = 'gpu') => stored(PAST_USE_RECORDS, name),
    writes: () => client.writes.splice(0).filter((line) => line.includes('pastuserecords')),
  };
}

t.test('a record has this form, and belongs to its profile', async (t) => {
  const { elect, clock, cluster, record, view } = setUp(pod('a', 'p', { gpus: 2 }));
  const ended = cluster.store(pod('c', 'p', { gpus: 1 }));
  const first = elect();
  await clock.advance(HOUR);
  cluster.remove(ended);
  await first.stepDown();
  t.strictSame(record().spec, {
    asOf: '2030-01-01T01:00:00.000Z',
    shares: [
      { kind: 'Team', name: 'a', pastSeconds: 5194, use: 2 },
      { kind: 'Department', name: 'x', pastSeconds: 5194, use: 2 },
      { kind: 'Team', name: 'c', pastSeconds: 2597 },
      { kind: 'Department', name: 'y', pastSeconds: 2597 },
    ],
  });
  const { uid } = view.policies.profileOwning('gpu').metadata;
  t.strictSame(record().metadata.ownerReferences, [
    { apiVersion: 'berth.dev/v1alpha1', kind: 'DeviceProfile', name: 'gpu', uid },
  ]);
});

t.test('however busy the pool, a record is written every 5 minutes, and an idle one never', async (t) => {
  const { elect, clock, cluster, writes } = setUp();
  elect();
  await clock.advance(HOUR);
  t.strictSame([writes(), clock.timers.size], [['create pastuserecords gpu'], 0]);
  for (const i of range(360)) {
    const brief = cluster.store(pod('a', `p${i}`, { gpus: 1 }));
    await clock.advance(10_000);
    cluster.remove(brief);
  }
  t.equal(writes().length, 13);
  await clock.advance(HOUR);
  t.strictSame([writes().length, clock.timers.size], [1, 0]);
});

for (const [what, halfLife, sharing] of [
  ['without sharing', undefined, false],
  ['with a half-life of 0s', '0s', true],
])
  t.test(`${what}, nothing is read or written`, async (t) => {
    const profile = sharing ? treeProfile({ halfLife }) : plainProfile();
    const { elect, clock, client } = setUp(profile, pod('a', 'p', { gpus: 1 }));
    const requests = [];
    client.fault = (line) => void requests.push(line);
    const { keeper } = elect();
    t.equal(keeper.isPending, false);
    await clock.advance(HOUR);
    t.strictSame([requests, clock.timers.size], [[], 0]);
  });

t.test('after a crash and a gap, a steady use is as if nothing had happened', async (t) => {
  const { elect, clock } = setUp(pod('a', 'p', { gpus: 4 }));
  const first = elect();
  await clock.advance(HOUR + 3 * MINUTE);
  first.crash();
  await clock.advance(27 * MINUTE);
  const second = elect();
  await clock.advance(30 * MINUTE);
  // 4 devices for two half-lives of an hour: 4 * 0.75 / ln 2.
  t.strictSame(second.hoursOf(team('a'), department('x')), [4.328, 4.328]);
});

t.test('in a gap, a team is taken to have held the smaller of its use before and after', async (t) => {
  const { elect, clock, cluster } = setUp(pod('a', 'stays', { gpus: 1 }));
  const ends = cluster.store(pod('a', 'ends', { gpus: 3 }));
  const first = elect();
  await clock.advance(HOUR);
  await first.stepDown();
  cluster.remove(ends);
  cluster.store(pod('b', 'begins', { gpus: 8 }));
  await clock.advance(HOUR);
  const second = elect();
  await clock.advance();
  // Half of 2.885 is left, and one device adds 0.721.
  t.strictSame(second.hoursOf(team('a'), team('b')), [2.164, 0]);
});

for (const [what, asOf, objects, hours] of [
  ['is from an hour ago', '2029-12-31T23:00:00Z', [], 4],
  ['is from a clock that was ahead', '2030-01-02T00:00:00Z', [], 8],
  [
    'has decayed by a half-life that was changed meanwhile',
    '2029-12-31T23:00:00Z',
    [treeProfile({ halfLife: '30m' })],
    2,
  ],
])
  t.test(`a new leader reads a record that ${what}`, async (t) => {
    const { elect, clock } = setUp(recordOf({ a: 8 }, asOf), ...objects);
    const { hoursOf } = elect();
    await clock.advance();
    t.strictSame(hoursOf(team('a')), [hours]);
  });

t.test("a deposed leader's writes do not replace its successor's", async (t) => {
  const { elect, clock, cluster, record, writes } = setUp(pod('a', 'p', { gpus: 1 }));
  const deposed = elect();
  await clock.advance(4 * MINUTE);
  elect();
  await clock.advance(2000);
  const { spec } = record();
  writes();
  // It does not know yet, and its next write is due.
  await clock.advance(2 * MINUTE);
  t.strictSame([writes(), record().spec], [['update pastuserecords gpu'], spec]);
  cluster.store(pod('b', 'p', { gpus: 1 }));
  await deposed.stepDown();
  t.strictSame(record().spec, spec, 'nor does its last');
});

t.test('a record that somebody edits or deletes is written again from memory', async (t) => {
  const { elect, clock, cluster, record } = setUp(pod('a', 'p', { gpus: 1 }));
  elect();
  await clock.advance(MINUTE);
  const names = () => record()?.spec.shares.map(({ name }) => name);
  cluster.store(recordOf({ b: 100 }));
  await clock.advance(10 * MINUTE);
  t.strictSame(names(), ['a', 'x']);
  cluster.remove(record());
  await clock.advance(10 * MINUTE);
  t.strictSame(names(), ['a', 'x']);
});

t.test("a damaged record is replaced, and another profile's is kept", async (t) => {
  const other = plainProfile(sharingSpec({ halfLife: '1h' }, { extendedResources: ['example.com/tpu'] }));
  const { elect, clock, record, warnings } = setUp(
    { ...other, metadata: { name: 'tpu' } },
    { ...recordOf({ a: 8 }), metadata: { name: 'tpu' } },
    { ...typeMetaOf(PAST_USE_RECORDS), metadata: { name: 'gpu' }, spec: { shares: 'many' } },
  );
  const { hoursOf, keeper } = elect();
  await clock.advance();
  t.strictSame([hoursOf(team('a'), team('a', 'tpu')), keeper.isPending], [[0, 8], false]);
  t.match(warnings, [{ profile: 'gpu', message: /is damaged/ }]);
  await clock.advance(1000);
  t.strictSame(record().spec.shares, []);
});

for (const [what, change] of [
  ['is deleted', (cluster) => cluster.remove(treeProfile())],
  ['stops sharing', (cluster) => cluster.store(plainProfile())],
  ['gets a half-life of 0s', (cluster) => cluster.store(treeProfile({ halfLife: '0s' }))],
])
  t.test(`a profile that ${what} loses its record, and starts from 0 when it comes back`, async (t) => {
    const { elect, clock, cluster, record } = setUp(recordOf({ a: 8 }));
    const { hoursOf } = elect();
    await clock.advance(2000);
    change(cluster);
    await clock.advance(1000);
    t.equal(record(), undefined);
    cluster.store(treeProfile());
    await clock.advance(2000);
    t.strictSame([hoursOf(team('a')), record().spec.shares], [[0], []]);
  });

t.test('a team that has gone leaves the record once less than a device second is left', async (t) => {
  const { elect, clock, record } = setUp(recordOf({ gone: 1 }), pod('a', 'p', { gpus: 1 }));
  elect();
  const has = () => record().spec.shares.some(({ name }) => name === 'gone');
  await clock.advance(11 * HOUR);
  t.equal(has(), true);
  await clock.advance(HOUR);
  t.equal(has(), false);
});

t.test('a record holds 7,000 teams, and past its bound drops the smallest', async (t) => {
  const recorded = (count, prefix) =>
    recordedShares(
      range(count).map((i) => ({
        share: team(`${prefix}-${i}`),
        pastUse: (1e6 + i) * DEVICE_SECOND,
        use: 16_000n,
      })),
    );
  t.equal(recorded(7000, 'research').length, 7000);
  const kept = recorded(2000, '視'.repeat(240));
  const bytes = Buffer.byteLength(JSON.stringify(kept));
  t.ok(bytes <= MAX_RECORD_BYTES && bytes > MAX_RECORD_BYTES - 1000, `${bytes} bytes`);
  t.strictSame(
    kept.map(({ pastSeconds }) => pastSeconds),
    range(kept.length).map((i) => 1e6 + 1999 - i),
  );
});

/** Teams a and b each want the pool's one device. Team a asked first, and has had more. */
async function twoBorrowers(fault) {
  const cap = { 'gpu/preemptible': 8 };
  const world = setUp(
    poolGrant({ gpu: 1 }),
    grant('a', cap),
    grant('b', cap),
    grant('x', cap, { kind: 'Department' }),
    recordOf({ a: 8 }),
  );
  for (const name of ['a', 'b']) await world.cluster.apply(preemptible(name, 'p'));
  world.client.fault = (line) => (line === 'get pastuserecords gpu' ? fault() : undefined);
  const term = world.elect((context, keeper) => [new QueueController(context, {}, {}, undefined, keeper)]);
  const released = () => ['a', 'b'].filter((ns) => !world.stored(PODS, 'p', ns).spec.schedulingGates?.length);
  return { ...world, ...term, released };
}

t.test('the queue waits for the record, and then orders by it', async (t) => {
  let error = apiError(500);
  const { clock, released } = await twoBorrowers(() => error);
  await clock.advance(5000);
  t.strictSame(released(), []);
  error = undefined;
  await clock.advance(1100);
  t.strictSame(released(), ['b']);
});

for (const [code, wait] of [
  [500, 10_100],
  [403, 100],
])
  t.test(
    `after ${wait} ms of HTTP ${code} the queue goes on, and the record is kept and added later`,
    async (t) => {
      let error = apiError(code);
      const { clock, released, hoursOf, writes } = await twoBorrowers(() => error);
      await clock.advance(wait);
      t.strictSame(released(), ['a']);
      await clock.advance(20_000);
      t.strictSame(writes(), []);
      error = undefined;
      await clock.advance(40_000 - wait);
      // A minute has taken 0.092 from the 8 hours, and its pod has added about 0.015.
      t.equal(hoursOf(team('a'))[0].toFixed(2), '7.92');
    },
  );
