import t from 'tap';
import { DEVICE_PROFILES } from '../../src/api/device-profile.ts';
import {
  outlineOfProfile,
  outlineOfSummary,
  overviewOf,
  teamViewOf,
} from '../../src/dashboard/usage-views.ts';
import { treeProfile } from '../past-use/builders.ts';

const bucket = (kind, resourceType, more = {}) => ({
  consumer: { kind, name: kind === 'User' ? '*' : 'a' },
  resourceType,
  unit: 'Count',
  used: 0,
  limit: 8,
  queued: 0,
  ...more,
});

t.test("a team's state in the overview", async (t) => {
  const profile = { name: 'gpu', team: 'Team', pool: 'Cluster', shares: ['Team'] };
  for (const [what, firm, preemptible, expected] of [
    ['nothing', {}, {}, ['Idle', '0', '0']],
    ['some', { used: 3 }, {}, ['Has room', '3', '0']],
    ['all', { used: 8 }, {}, ['Full', '8', '0']],
    ['too much', { used: 9, queued: 1 }, {}, ['Over limit', '9', '1']],
    ['a loan', { used: 2, sharing: { use: 10, borrowed: 2 } }, {}, ['Borrowing', '10', '0']],
    ['only preemptible pods wait', {}, { queued: 4 }, ['Waiting', '0', '4']],
    ['both sorts wait', { queued: 1 }, { queued: 4 }, ['Waiting', '0', '5']],
  ]) {
    const buckets = [bucket('Team', 'gpu', firm), bucket('Team', 'gpu/preemptible', preemptible)];
    const [{ state, used, queued }] = overviewOf(
      { buckets, unattributed: [], ungoverned: [] },
      [profile],
      [],
    ).accounts;
    t.strictSame([state, used.text, queued.text], expected, what);
  }
});

t.test('a create that was admitted, and has no claim, is shown as holding room', async (t) => {
  const admitted = [{ namespace: 'a', kind: 'Pod', name: 'p', amount: 2 }];
  t.match(
    teamViewOf({ buckets: [bucket('Team', 'gpu', { used: 2, holders: [], admitted })], alsoWaiting: [] })
      .holders,
    [{ name: 'p', phase: 'Admitted', amount: '2 gpu' }],
  );
});

t.test('the team and the pool, from a summary', async (t) => {
  for (const [kinds, borrowers, expected] of [
    [['Team'], [], ['Team', undefined]],
    [['Team', 'Cluster', 'User'], [], ['Team', 'Cluster']],
    [
      ['Team', 'Cluster', 'User'],
      ['Team', 'User'],
      ['Team', 'Cluster'],
    ],
    [
      ['Project', 'Team', 'Department', 'Cluster'],
      ['Project', 'Team'],
      ['Team', 'Department'],
    ],
  ]) {
    const usage = [
      ...kinds.map((kind) => bucket(kind, 'gpu')),
      ...borrowers.map((kind) => bucket(kind, 'gpu/preemptible')),
    ];
    const { team, pool } = outlineOfSummary({
      metadata: { name: 'gpu' },
      status: { usage, waiting: [], waitingCount: 0 },
    });
    t.strictSame([team, pool], expected, kinds.join());
  }
});

t.test('a department is not taken for the team, by an admin or by a viewer', async (t) => {
  const profile = DEVICE_PROFILES.schema.parse(treeProfile());
  const sharing = { pool: 'Cluster', shares: ['Team', 'Department'] };
  const buckets = ['Team', 'Department'].flatMap((kind) => [
    bucket(kind, 'gpu'),
    bucket(kind, 'gpu/preemptible', { queued: 4 }),
  ]);
  for (const outline of [outlineOfProfile(profile), outlineOfSummary({ ...profile, status: { sharing } })]) {
    const { first, accounts } = overviewOf({ buckets, unattributed: [], ungoverned: [] }, [outline], []);
    t.strictSame([first.kind, outline.pool], ['Team', 'Cluster']);
    t.strictSame(
      accounts.filter(({ type }) => type === 'gpu').map(({ queued }) => queued.value),
      [4, 4],
    );
  }
});
