// A job that could never run is counted and named, and stalls nothing.
import t from 'tap';
import { gpuProfile, grant, range, workloadPolicy } from '../builders.ts';
import { dateAt, job, lending, nodes, queueing, RACK, replayed, teams } from './replaying.ts';

const cluster = (spec?) => [queueing(spec), ...teams(12), ...nodes(2)];

for (const [what, objects, hopeless, reason] of [
  [
    'is larger than the cluster',
    cluster(),
    { gpus: 17 },
    /^it needs 17 nvidia.com\/gpu, and the nodes have 16$/,
  ],
  [
    'has a pod that is larger than a node',
    cluster({ nodePool: 'Autoscaled' }),
    { gpus: 9, pods: 1 },
    /^it needs 1 pod of 9 .* could hold 0$/,
  ],
  ['is larger than its limit', cluster(), { gpus: 16 }, /Team a, gpu: .*16.* 12/],
  [
    'is refused under Deny',
    [queueing({ whenExhausted: 'Deny' }), ...teams(4), ...nodes(1)],
    { gpus: 8 },
    /^exceeded quota: Team a, gpu: requested 8/,
  ],
  [
    'has a model that no profile lists',
    [gpuProfile({ whenExhausted: 'Queue' }), ...teams(12, 12, { 'gpu/h100': 12 }), ...nodes(2)],
    { gpus: 1, model: 'h10' },
    /^no DeviceProfile lists the model h10; did you mean "h100"\?$/,
  ],
  [
    'requires a rack that is too small',
    [
      queueing({ topology: [{ name: 'rack', nodeLabel: RACK }] }),
      ...teams(24),
      ...nodes(3),
      workloadPolicy('all', { topology: { require: 'rack' } }),
    ],
    { gpus: 24 },
    /one rack/,
  ],
])
  t.test(`a job that ${what}`, async (t) => {
    const many = range(20).map((i) => job(`never${i}`, 1, 0, 10, hopeless));
    const { figures, starts } = await replayed(objects, [...many, job('next', 2, 1, 10)]);
    t.strictSame([starts.next, figures.jobs, figures.neverStarted, figures.meanWaitHours], [[1], 21, 20, 0]);
    t.match(
      figures.unfinishedJobs,
      many.map(({ name }, i) => ({ line: i + 2, namespace: 'a', name, reason })),
    );
  });

t.test('with no job that starts, there is no wait to give', async (t) => {
  const { figures } = await replayed(cluster(), [job('x', 17, 0, 10)]);
  t.hasStrict(figures, { neverStarted: 1, meanWaitHours: null, maxWaitHours: null, allocatedPercent: null });
});

t.test('a job that is evicted, and can never start again, is counted and named too', async (t) => {
  const lapsing = grant('b', { 'gpu/preemptible': 16 }, { notAfter: dateAt(50) });
  const { figures } = await replayed(
    [...lending(), lapsing],
    [job('loan', 16, 0, 600, { namespace: 'b', preemptible: true }), job('owner', 8, 20, 60)],
  );
  t.match(figures, {
    neverStarted: 0,
    stranded: 1,
    unfinishedJobs: [{ name: 'loan', reason: /gpu\/preemptible/ }],
  });
});
