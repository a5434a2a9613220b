// What the watches say while they cannot keep the view current.
import t from 'tap';
import { DEFAULT_INSTALLATION } from '../../src/api/names.ts';
import { groupPath } from '../../src/kube/paths.ts';
import { BucketWatch } from '../../src/server/bucket-watch.ts';
import { eventHandlerStore } from '../../src/kube/reflector.ts';
import { View } from '../../src/state/view.ts';
import { VOLUME_KINDS } from '../../src/state/volumes.ts';
import { ALWAYS_WATCHED, Watches } from '../../src/state/watches.ts';
import { FailureLog } from '../../src/telemetry/failure-log.ts';
import { createMetrics } from '../../src/telemetry/metrics.ts';
import { describeProblem } from '../../src/telemetry/sync-log.ts';
import { plainProfile, pod } from '../builders.ts';
import { strictLog } from '../cluster.ts';
import { apiError, manualClock } from '../in-memory-leader.ts';

const hang = () => new Promise(() => {});
const failWith = (code) => () => Promise.reject(apiError(code, 'injected', 'list', 'it'));

/** Watches an empty cluster. `faults` has the requests that are answered otherwise, such as `list Pod`. */
async function watching(faults, unserved = () => false) {
  const clock = manualClock();
  const answer = (request, usual) => (faults[request] ?? usual)();
  const served = (path) =>
    [...ALWAYS_WATCHED, ...VOLUME_KINDS].filter((kind) => groupPath(kind) === path && !unserved(kind));
  const client = {
    getPath: (path) =>
      answer(`get ${path}`, async () => ({
        resources: served(path).map(({ kind, plural, namespaced }) => ({ name: plural, kind, namespaced })),
      })),
    forEach: ({ kind }) => answer(`list ${kind}`, async () => '1'),
    watch: ({ kind }, _, { opened }) =>
      answer(`watch ${kind}`, () => (opened(), new Promise((end) => clock.after(30_000, end)))),
    create: () => answer('dry run', async () => ({})),
  };
  const failures = new FailureLog(strictLog, createMetrics(), clock);
  const view = new View(DEFAULT_INSTALLATION, clock, strictLog);
  const watches = new Watches(view, client, strictLog, failures);
  const buckets = new BucketWatch(
    client,
    clock,
    eventHandlerStore(() => {}),
  );
  for (const one of [watches, buckets]) void one.run(new AbortController().signal);
  const after = async (delay) => {
    await clock.advance(delay);
    return [watches.started, ...[...watches.problems, ...buckets.problems].map(describeProblem)];
  };
  return Object.assign(after, { view });
}

t.test('each thing that keeps a kind from syncing is named, with the kind', async (t) => {
  const BUCKET = 'AllowanceBucket.berth.dev';
  const cases = [
    [{}, true],
    [{ 'list Pod': hang }, false, 'Pod: the API server has yet to finish the first list'],
    [{ 'list Pod': failWith(500) }, false, 'Pod: cannot list it: injected'],
    [{ 'watch Pod': failWith(500) }, true, 'Pod: cannot list it: injected'],
    [
      { 'list Pod': failWith(404) },
      false,
      'Pod: cannot list pods: the API server answers 404, though its discovery has the kind',
    ],
    [
      { 'get /api/v1': hang },
      false,
      ...['Namespace', 'Pod', 'Node'].map((kind) => `${kind}: the API server has yet to answer discovery`),
    ],
    [
      { 'dry run': hang },
      false,
      'feature gates: the API server has yet to answer a dry run that detects them',
    ],
    [{ 'list AllowanceBucket': hang }, true, `${BUCKET}: the API server has yet to finish the first list`],
    [{ 'list AllowanceBucket': failWith(500) }, true, `${BUCKET}: cannot list it: injected`],
    [
      { 'list AllowanceBucket': failWith(404) },
      true,
      `${BUCKET}: cannot list allowancebuckets.berth.dev: the cluster does not serve this kind`,
    ],
  ];
  for (const [faults, ...expected] of cases)
    t.strictSame(await (await watching(faults))(3000), expected, Object.keys(faults).join() || 'no fault');
});

t.test(
  'volumes are watched only while a profile may place pods, and readiness never waits for them',
  async (t) => {
    const faults = { 'list PersistentVolume': hang };
    const after = await watching(faults);
    const { kinds, volumes } = after.view;
    let version = 1;
    const withProfile = async (spec) => {
      const { metadata, ...rest } = plainProfile(spec);
      const stored = { ...metadata, generation: ++version, resourceVersion: String(version) };
      kinds.get('DeviceProfile.berth.dev').upsert({ ...rest, metadata: stored });
      return [await after(3000), [...volumes.kinds].length, volumes.reader !== undefined];
    };
    await after(3000);
    t.strictSame(await withProfile({ whenExhausted: 'Warn' }), [[true], 0, false]);
    t.strictSame(await withProfile({}), [[true], 2, false], 'a list that hangs');
    t.strictSame(await withProfile({ nodePool: 'Autoscaled' }), [[true], 0, false]);
    faults['list PersistentVolume'] = failWith(403);
    t.strictSame(await withProfile({ nodePool: 'Fixed' }), [[true], 2, false], 'a list that is refused');
    delete faults['list PersistentVolume'];
    t.strictSame(await withProfile({ nodePool: 'Fixed' }), [[true], 2, true]);
    t.strictSame(await withProfile({ nodePool: 'Autoscaled' }), [[true], 0, false]);
  },
);

t.test('a resourceVersion that is no number is named', async (t) => {
  const after = await watching({ 'list Pod': async () => 'opaque' });
  t.match(await after(3000), [false, /^Pod: cannot list pods: .*resourceVersion/]);
});

t.test("one of Berth's kinds that is not served is a problem, and DRA's are not", async (t) => {
  const after = await watching(
    {},
    ({ kind, group }) => kind === 'ResourceGrant' || group === 'resource.k8s.io',
  );
  t.strictSame(await after(3000), [
    true,
    'ResourceGrant.berth.dev: the cluster does not serve this kind in the version that Berth needs',
  ]);
});

t.test('a watch that goes silent is named, and an idle one is not', async (t) => {
  const faults = {};
  const after = await watching(faults);
  t.strictSame(await after(45_000), [true]);
  faults['watch Node'] = hang;
  t.strictSame(await after(30_000), [
    true,
    'Node: no list has finished, and no watch has opened or delivered, for over 40 s',
  ]);
});

t.test('a problem goes when its cause does', async (t) => {
  const faults = { 'list Pod': failWith(404), 'list AllowanceBucket': failWith(404) };
  const after = await watching(faults);
  t.equal((await after(3000)).length, 3);
  for (const request of Object.keys(faults)) delete faults[request];
  t.strictSame(await after(3000), [true]);
});

t.test('the view is ticked only while a deadline is pending', async (t) => {
  const after = await watching({});
  const { usage, kinds } = after.view;
  const ticks = t.capture(usage, 'tick', usage.tick);
  const ticksIn = async (delay) => (await after(delay), ticks().length);
  t.equal(await ticksIn(10_000), 0);
  const metadata = { uid: 'p', resourceVersion: '2', deletionTimestamp: '2030-01-01T00:00:11Z' };
  kinds.get('Pod').upsert(pod('a', 'p', { gpus: 1, metadata }));
  t.strictSame([await ticksIn(1000), await ticksIn(10_000)], [5, 0]);
});
