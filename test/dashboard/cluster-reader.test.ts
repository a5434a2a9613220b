import { once } from 'node:events';
import t from 'tap';
import { BUCKETS } from '../../src/api/allowance-bucket.ts';
import { ClusterReader } from '../../src/dashboard/cluster-reader.ts';
import { ApiError } from '../../src/kube/api-error.ts';
import { berth } from '../builders.ts';

const NOW = '2027-01-12T09:30:00Z';

/** `objects` has the list of each kind, the code that its list fails with, or a function from a namespace to either. */
function readerOf(t, objects = {}, namespace = undefined) {
  const state = { time: 0, lists: [], warnings: [] };
  const client = {
    getPath: async () => ({ resources: [{ name: BUCKETS.plural, kind: BUCKETS.kind, namespaced: false }] }),
    get: async () =>
      berth('UsageRecord', 'progress', {
        countedUntil: NOW,
        progress: { since: NOW, keptSince: NOW, profiles: [], consumerKinds: [], gaps: [] },
      }),
    async forEach({ kind, group, plural }, visit, part) {
      const found =
        typeof objects[kind] === 'function' ? objects[kind](part?.namespace) : (objects[kind] ?? []);
      if (!Array.isArray(found)) throw new ApiError({ verb: 'list', group, resource: plural }, found, 'no');
      state.lists.push(kind);
      found.forEach(visit);
      return '1';
    },
    watch: (_, { signal }) => once(signal, 'abort'),
  };
  const clock = { now: () => Date.parse(NOW), monotonic: () => state.time };
  const reader = new ClusterReader(client, namespace, (text) => state.warnings.push(text), clock);
  t.teardown(() => reader.close());
  return { reader, state };
}

for (const [view, kind] of [
  ['overview', 'ResourceGrant'],
  ['hours', 'UsageRecord'],
])
  t.test(`${view} does not list every ${kind} each time that it is made`, async (t) => {
    const { reader, state } = readerOf(t);
    const listsAt = async (time) => {
      Object.assign(state, { time, lists: [] });
      await reader[view]({});
      return state.lists.includes(kind);
    };
    t.strictSame([await listsAt(0), await listsAt(1000), await listsAt(10_000)], [true, false, true]);
  });

t.test('a profile that cannot be read is shown as not in force, and breaks no view', async (t) => {
  const { reader } = readerOf(t, { DeviceProfile: [berth('DeviceProfile', 'gpu', { quota: 'Newer' })] });
  t.match((await reader.overview()).problems, [{ message: /DeviceProfile gpu cannot be read/ }]);
  t.strictSame(await reader.nodes(), { nodes: [], placements: [] });
});

t.test('someone who may list nodes, but not every pod, is shown their own pods', async (t) => {
  const { reader } = readerOf(t, { Pod: (namespace) => (namespace ? [] : 403) }, 'vision');
  t.strictSame(await reader.nodes(), { placements: [] });
});

t.test('a cluster with no DRA and no profile has empty views', async (t) => {
  const { reader } = readerOf(t, { ResourceSlice: 404, ResourceClaim: 404 });
  t.strictSame(await reader.nodes(), { nodes: [], placements: [] });
  t.same(await reader.overview(), {
    totals: [],
    accounts: [],
    incomplete: [],
    first: undefined,
    unpaid: [],
    problems: [],
    notes: [],
  });
});

t.test('someone who may read only summaries is told when the line is longer than they are', async (t) => {
  const summary = {
    ...berth('QuotaSummary', 'gpu', {}, { namespace: 'vision' }),
    status: { asOf: NOW, brief: '', usage: [], waiting: [], waitingCount: 7 },
  };
  const { reader } = readerOf(
    t,
    { Pod: 403, AllowanceBucket: 403, DeviceProfile: 403, QuotaSummary: [summary] },
    'vision',
  );
  for (const view of [await reader.overview(), await reader.team('Team', 'vision')])
    t.match(view.notes, [/^The summaries leave out 7 more/]);
});
