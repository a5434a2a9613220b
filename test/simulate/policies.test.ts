// What each sort of policy does to the jobs of a replay.
import t from 'tap';
import { berth, GPU, gpuProfile, grant, namespace, workloadPolicy } from '../builders.ts';
import { A100, H100, labelsOf, simulatedNode } from '../../src/sandbox/fleet.ts';
import { fleet } from '../cluster.ts';
import { poolGrant, sharingSpec, TEAM_THEN_POOL } from '../sharing/builders.ts';
import { dateAt, job, lending, nodes, queueing, replayed, teams } from './replaying.ts';

const LOAN = { namespace: 'b', preemptible: true };
const withModels = (limits) => [
  gpuProfile({ whenExhausted: 'Queue', nodePool: 'Fixed' }),
  namespace('a'),
  grant('a', limits),
];

for (const [what, objects, jobs, starts] of [
  [
    "a team's jobs wait for its limit in order, and another team's do not",
    [queueing(), ...teams(8), ...nodes(2)],
    [job('x', 6, 0, 60), job('y', 4, 1, 60), job('z', 1, 2, 60), job('other', 8, 3, 60, { namespace: 'b' })],
    { x: [0], y: [60], z: [60], other: [3] },
  ],
  [
    'a job of several nodes starts whole',
    [queueing(), ...teams(99), ...nodes(2)],
    [job('x', 1, 0, 60), job('large', 16, 1, 30), job('y', 1, 2, 10)],
    { x: [0], large: [60], y: [90] },
  ],
  [
    'a short job with a time limit is backfilled',
    [queueing(), ...teams(16), ...nodes(2)],
    [
      job('x', 8, 0, 60, { limit: 60 }),
      job('large', 16, 1, 30),
      job('long', 1, 2, 10, { limit: 600 }),
      job('short', 1, 3, 10, { limit: 20 }),
    ],
    { x: [0], large: [60], long: [90], short: [3] },
  ],
  [
    'a priority goes first in its team',
    [queueing(), ...teams(8), ...nodes(1)],
    [job('x', 8, 0, 10), job('y', 8, 1, 10), job('urgent', 8, 2, 10, { priority: 5 })],
    { x: [0], y: [20], urgent: [10] },
  ],
  [
    'under Deny, a refused job is tried again when room frees, and a smaller one passes it',
    [queueing({ whenExhausted: 'Deny' }), ...teams(8), ...nodes(2)],
    [job('x', 6, 0, 60), job('y', 4, 1, 60), job('z', 1, 2, 10)],
    { x: [0], y: [60], z: [2] },
  ],
  [
    'under Warn, jobs wait only for the scheduler',
    [queueing({ whenExhausted: 'Warn' }), ...teams(1), ...nodes(1)],
    [job('x', 8, 0, 60), job('y', 8, 1, 60), job('z', 8, 2, 10)],
    { x: [0], y: [60], z: [120] },
  ],
  [
    'under Warn, a job of several nodes takes them all',
    [queueing({ whenExhausted: 'Warn' }), ...teams(1), ...nodes(2)],
    [job('x', 16, 0, 60), job('y', 16, 0, 60), job('z', 12, 1, 10), job('w', 4, 2, 1)],
    { x: [0], y: [60], z: [120], w: [130] },
  ],
  [
    'a borrower becomes first as soon as an old loan ends, and leaves only young ones in its way',
    [
      queueing(sharingSpec({ minRunTime: '10m' })),
      poolGrant({ gpu: 8 }),
      ...teams(0, 0, { 'gpu/preemptible': 8 }),
      namespace('c'),
      grant('c', { 'gpu/preemptible': 8 }),
      ...nodes(1),
    ],
    [
      job('old', 4, 0, 803, LOAN),
      job('young', 4, 700, 106, LOAN),
      job('large', 8, 750, 60, { ...LOAN, namespace: 'c' }),
      job('small', 4, 795, 600, { ...LOAN, namespace: 'a' }),
    ],
    { old: [0], young: [700], large: [806], small: [866] },
  ],
  [
    'a job for other devices is left out',
    [queueing(), ...teams(8), ...nodes(1)],
    [job('nics', 8, 0, 60, { model: 'nic/*' }), job('x', 8, 1, 10)],
    { x: [1] },
  ],
  [
    'an owner evicts a loan once that has had its minRunTime, and starts after its grace period',
    // A binding's time has whole seconds, so a loan is protected for one more.
    lending({ minRunTime: '9m59s' }),
    [job('loan', 16, 0, 100, LOAN), job('owner', 8, 5, 20)],
    { loan: [0, 30.5], owner: [10.5] },
  ],
  [
    'a WorkloadPolicy makes jobs preemptible that were not',
    [...lending(), workloadPolicy('all', { preemptible: true })],
    [job('x', 8, 0, 60), job('y', 8, 1, 60)],
    { x: [0], y: [1] },
  ],
  [
    "a policy's maxRunTime ends a job",
    [queueing(), ...teams(8), ...nodes(1), workloadPolicy('all', { maxRunTime: '30m' })],
    [job('x', 8, 0, 60), job('y', 8, 1, 10)],
    { x: [0], y: [30] },
  ],
  [
    "a user's limit goes by the user of the CSV, whatever a policy reads that from",
    [
      queueing({ consumers: [{ kind: 'User', name: '{{ user }}' }, TEAM_THEN_POOL[0]] }),
      ...teams(8),
      grant('*', { gpu: 2 }, { kind: 'User', name: 'default' }),
      workloadPolicy('hub', { user: "{{ trigger.metadata.annotations['hub.jupyter.org/username'] }}" }),
      ...nodes(1),
    ],
    [
      job('x', 2, 0, 60, { user: 'ada' }),
      job('y', 2, 1, 10, { user: 'ada' }),
      job('z', 2, 2, 10, { user: "o'{{b}}" }),
    ],
    { x: [0], y: [60], z: [2] },
  ],
  [
    'a job that is too large waits for a grant that has yet to start',
    [queueing(), ...teams(4), grant('a', { gpu: 4 }, { name: 'more', notBefore: dateAt(90) }), ...nodes(1)],
    [job('x', 8, 0, 10), job('y', 1, 1, 10)],
    { x: [90], y: [1] },
  ],
  [
    'a spent budget of hours holds jobs until it renews',
    [
      queueing({ metering: { budget: { consumer: 'Team', period: 'Week' } } }),
      ...teams(8, 8, { 'gpu/hours': 8 }),
      ...nodes(1),
    ],
    [job('x', 4, 0, 150), job('y', 1, 60, 1), job('z', 1, 130, 10)],
    { x: [0], y: [60], z: [6 * 24 * 60] },
  ],
  [
    'maintenance keeps off a job that would not end in time',
    [
      queueing(),
      ...teams(8),
      ...nodes(1),
      berth('NodeReservation', 'work', { profile: 'gpu', start: dateAt(60), end: dateAt(120) }),
    ],
    [job('short', 1, 0, 10, { limit: 20 }), job('endless', 1, 1, 10)],
    { short: [0], endless: [120] },
  ],
  [
    'a job keeps to its model, and one with none takes what is left',
    [
      ...withModels({ gpu: 16, 'gpu/h100': 8 }),
      simulatedNode('h', labelsOf(H100), { [GPU]: 8 }),
      simulatedNode('a', labelsOf(A100), { [GPU]: 8 }),
    ],
    [job('x', 8, 0, 60, { model: 'h100' }), job('y', 8, 1, 60), job('z', 8, 2, 10, { model: 'gpu/A100' })],
    { x: [0], y: [1], z: [61] },
  ],
  [
    'the taints of GPU nodes are tolerated',
    [
      queueing(),
      ...teams(8),
      { ...nodes(1)[0], spec: { taints: [{ key: 'dedicated', value: 'ml', effect: 'NoSchedule' }] } },
    ],
    [job('x', 8, 0, 10)],
    { x: [0] },
  ],
  [
    'the devices that DRA publishes are used too',
    [...withModels({ gpu: 999, 'gpu/h100': 999 }), ...fleet()],
    [job('x', 16, 0, 60, { model: 'h100' }), job('y', 1, 1, 10, { model: 'h100' })],
    { x: [0], y: [60] },
  ],
])
  t.test(what, async (t) => {
    t.strictSame((await replayed(objects, jobs)).starts, starts);
  });

t.test('an evicted job loses its work since the last checkpoint', async (t) => {
  for (const [checkpoint, left, workLostPercent] of [
    [1800, 70, 13.6719],
    [0, 100, 30.0633],
  ]) {
    const { jobs, figures } = await replayed(
      lending(),
      [job('loan', 16, 0, 100, LOAN), job('owner', 8, 47.5, 20)],
      checkpoint,
    );
    const { started, ended } = jobs[0].runs[1];
    t.match([(ended - started) / 60, figures], [left, { evictions: 1, workLostPercent }]);
  }
});

t.test('one that never ran again after its eviction does not in the replay', async (t) => {
  const { starts } = await replayed(lending(), [
    job('loan', 16, 0, 100, { ...LOAN, endsIfEvicted: true }),
    job('owner', 8, 20, 20),
  ]);
  t.strictSame(starts, { loan: [0], owner: [20.5] });
});

t.test('jobs that nothing limits are warned of', async (t) => {
  const { said } = await replayed(
    [queueing(), ...teams(8), namespace('other', {}), ...nodes(1)],
    [job('x', 1, 0, 1), job('y', 1, 0, 1, { namespace: 'other' })],
  );
  t.match(said, { length: 1, 0: /so nothing limits their jobs: other$/ });
});
