import t from 'tap';
import { QUOTA_CLAIMS } from '../../src/api/quota-claim.ts';
import { QuotaClaimWriter } from '../../src/controllers/quota-claim-writer.ts';
import { amounts, berth, claimPolicy, configMap, registration, reservation } from '../builders.ts';
import { apiError, leaderWith } from '../in-memory-leader.ts';
import { granted } from '../ledger/scenario.ts';

const POLICY = claimPolicy(
  'maps',
  'v1 ConfigMap',
  { maps: '{{ trigger.data.size }}' },
  { claim: { name: 'c' } },
);
const map = (size = 2, uid = 'first') => configMap('a', 'm', { size: String(size) }, { uid });
const [CREATE, UPDATE, DELETE] = ['create', 'update', 'delete'].map((verb) => `${verb} resourceclaims c`);
const STATUS = 'update resourceclaims/status c';

const quotaClaim = (name, maps, metadata = {}) =>
  berth(
    'ResourceClaim',
    name,
    { requests: amounts({ maps }), resourceRef: { kind: 'ConfigMap', name: 'm' } },
    { namespace: 'a', ...metadata },
  );
const pending = () => quotaClaim('c', 2, { labels: { 'berth.dev/auto-created': 'true' } });

function setUp(...objects) {
  const leader = leaderWith(registration('maps'), POLICY, ...objects);
  const writer = new QuotaClaimWriter(leader);
  return {
    ...leader,
    own: () => leader.stored(QUOTA_CLAIMS, 'c', 'a'),
    /** Reconciles every 100 ms for this long, and gives the writes. */
    async run(duration = 1000) {
      const writes = [];
      for (let time = 0; time < duration; time += 100) {
        await leader.clock.advance(100);
        writes.push(...(await leader.reconcile(writer)));
      }
      return writes.map((line) => line.replace(/[0-9a-f]{12}$/, 'HASH'));
    },
    async resolutions() {
      const counted = (await leader.metrics.resolutions.get()).values.filter(({ value }) => value > 0);
      return Object.fromEntries(counted.map(({ labels, value }) => [labels.resolution, value]));
    },
  };
}

t.test('a charge gets one granted quota claim after 200 ms, for what it costs by then', async (t) => {
  const { run, cluster, own } = setUp();
  cluster.store(map(5));
  t.strictSame(await run(100), []);
  cluster.store(map(2));
  t.strictSame([await run(100), await run()], [[CREATE, STATUS], []]);
  const { metadata, spec, status } = own();
  t.strictSame(metadata.labels, { 'berth.dev/auto-created': 'true' });
  t.strictSame(spec, {
    requests: amounts({ maps: 2 }),
    resourceRef: { apiGroup: '', kind: 'ConfigMap', name: 'm', uid: 'first' },
  });
  t.hasStrict(status, {
    conditions: [{ type: 'Granted', status: 'True' }],
    allocations: [{ resourceType: 'maps', consumer: { kind: 'Team', name: 'a' }, amount: 2 }],
  });
});

t.test('the quota claim that is found decides the writes, and counts as one resolution', async (t) => {
  const derived = [CREATE, STATUS].map((line) => line.replace(/c$/, 'configmap-m-HASH'));
  const cases = [
    ['none', [], [CREATE, STATUS], 'not_found'],
    ['a reservation that covers the object', [granted(quotaClaim('r', 2))], [], 'existing_granted'],
    ['one that is too small', [granted(quotaClaim('r', 1))], [CREATE, STATUS], 'not_found'],
    ['one that is not granted', [quotaClaim('r', 2)], [CREATE, STATUS], 'not_found'],
    ["Berth's own, left pending", [pending()], [DELETE, CREATE, STATUS], 'stale_deleted'],
    [
      "another object's, of the same name",
      [reservation('a', 'c', { maps: 1 }, 'p')],
      derived,
      'name_conflict',
    ],
  ];
  for (const [what, found, writes, resolution] of cases) {
    const { run, resolutions } = setUp(map(), ...found);
    t.strictSame([await run(3000), await resolutions()], [writes, { [resolution]: 1 }], what);
  }
});

t.test('a quota claim follows its charge, and comes back if it is deleted', async (t) => {
  const { run, cluster, own } = setUp(map());
  await run();
  cluster.store(map(3));
  t.strictSame([await run(), own().spec.requests], [[UPDATE, STATUS], amounts({ maps: 3 })]);
  cluster.remove(own());
  t.strictSame(await run(), [CREATE, STATUS]);
});

t.test('a quota claim outlives its object by 2 s, so that a new one of that name reuses it', async (t) => {
  const { run, cluster, own, resolutions } = setUp(map());
  await run();
  cluster.remove(map());
  t.strictSame(await run(), []);
  cluster.store(map(2, 'second'));
  t.strictSame(
    [await run(3000), own().spec.resourceRef.uid, await resolutions()],
    [[UPDATE], 'second', { not_found: 1, existing_granted: 1 }],
  );
  cluster.remove(map());
  t.strictSame([await run(2100), await run(100)], [[], [DELETE]]);
});

t.test("a new leader deletes Berth's quota claims whose objects have gone, and no reservation", async (t) => {
  t.strictSame(await setUp(granted(pending()), granted(quotaClaim('r', 2))).run(3000), [DELETE]);
});

t.test('nothing is written or deleted while a kind that it depends on cannot be watched', async (t) => {
  for (const kind of ['ConfigMap', 'Namespace', QUOTA_CLAIMS.key]) {
    const { run, breakWatch } = setUp(granted(pending()));
    const mend = breakWatch(kind);
    t.strictSame(await run(3000), [], kind);
    mend();
    t.strictSame(await run(3000), [DELETE]);
  }
});

t.test('a quota claim is not written again while the watch has yet to deliver it', async (t) => {
  const { run, cluster, view } = setUp(map());
  const cache = view.kinds.get(QUOTA_CLAIMS.key);
  const delayed = [];
  cache.upsert = (object) => delayed.push(structuredClone(object));
  await run();
  cluster.store(map(3));
  t.strictSame(await run(), []);
  delete cache.upsert;
  for (const object of delayed) cache.upsert(object);
  t.strictSame(await run(), [UPDATE, STATUS]);
});

t.test('a failed write is retried with backoff, and is logged and counted once', async (t) => {
  const { run, client, warnings, resolutions } = setUp(map(), pending());
  client.fault = () => apiError(500);
  t.strictSame(await run(1000), [DELETE, DELETE, DELETE, DELETE], 'at 200, 300, 500 and 900 ms');
  client.fault = () => undefined;
  t.strictSame(
    [await run(), warnings.length, await resolutions()],
    [[DELETE, CREATE, STATUS], 1, { delete_failed: 1, stale_deleted: 1 }],
  );
});

t.test('the writer stops listening when leadership is lost', async (t) => {
  const { view, resign } = setUp();
  resign();
  t.strictSame([view.usage.chargeListeners.size, view.quotaClaims.listeners.size], [0, 0]);
});
