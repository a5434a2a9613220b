import t from 'tap';
import {
  grant,
  job,
  namespace,
  plainProfile,
  pod,
  range,
  withPriority,
  workloadPolicy,
} from '../../builders.ts';
import { USER_THEN_TEAM } from '../../metering/builders.ts';
import { check, ignore, summary, yamlOf } from '../check-text.ts';

const QUEUE = [namespace('a'), plainProfile({ whenExhausted: 'Queue' }), grant('a', { gpu: 4 })];
const priorityClass = (name, value, globalDefault = false) => ({
  apiVersion: 'scheduling.k8s.io/v1',
  kind: 'PriorityClass',
  metadata: { name },
  value,
  globalDefault,
});

t.test('what waits is placed by its PriorityClass, and then by age', async (t) => {
  const results = await check(
    yamlOf(
      ...QUEUE,
      pod('a', 'running', { gpus: 4 }),
      pod('a', 'low', { gpus: 1, priorityClassName: 'low' }),
      job('a', 'plain', 2, { gpus: 1 }),
      pod('a', 'high', { gpus: 1, priorityClassName: 'high' }),
      priorityClass('low', 1),
      priorityClass('usual', 5, true),
      priorityClass('high', 9),
    ),
  );
  t.strictSame(
    results.flatMap(({ name, position }) => (position ? `${name} ${position}` : [])),
    ['low 3', 'plain-0 2', 'plain-1 2', 'high 1'],
  );
});

t.test('a system class gives no place, and needs no PriorityClass among the inputs', async (t) => {
  const results = await check(
    yamlOf(
      ...QUEUE,
      pod('a', 'running', { gpus: 4 }),
      pod('a', 'plain', { gpus: 1 }),
      pod('a', 'node', { gpus: 1, priorityClassName: 'system-node-critical' }),
      pod('a', 'cluster', { gpus: 1, priorityClassName: 'system-cluster-critical' }),
    ),
  );
  t.strictSame(
    results.flatMap(({ name, position, warnings }) => [
      ...(position ? [`${name} ${position}`] : []),
      ...warnings,
    ]),
    ['plain 1', 'node 2', 'cluster 3'],
  );
});

t.test("berth.dev/priority, and a policy's default and cap, order a team's own line", async (t) => {
  const urgent = job('a', 'urgent', 1, { gpus: 1 });
  urgent.spec.template.metadata = withPriority(99, urgent.spec.template.metadata);
  const results = await check(
    yamlOf(
      ...QUEUE,
      workloadPolicy('capped', { priority: 5, maxPriority: 10 }),
      priorityClass('high', 1000),
      pod('a', 'running', { gpus: 4 }),
      pod('a', 'low', { gpus: 1, metadata: withPriority(1) }),
      pod('a', 'usual', { gpus: 1, priorityClassName: 'high' }),
      pod('a', 'top', { gpus: 1, metadata: withPriority(10) }),
      urgent,
    ),
  );
  t.strictSame(
    results.flatMap(({ name, position }) => (position ? `${name} ${position}` : [])),
    ['low 4', 'usual 3', 'top 1', 'urgent-0 2'],
  );
  t.match(results.find(({ name }) => name === 'urgent').warnings.join(), /is lowered from 99 to 10/);
});

t.test('a long queue, which is planned in batches, keeps its order', async (t) => {
  const results = await check(
    yamlOf(
      ...QUEUE,
      grant('a', { gpu: 216 }, { name: 'more' }),
      ...range(260).map((i) => pod('a', `p${i}`, { gpus: 1 })),
    ),
  );
  t.strictSame(
    results.map(({ position }) => position ?? 0),
    range(260).map((i) => Math.max(0, i - 219)),
  );
});

t.test("a pod is its creator's, a Job's pods are its controller's, and a default shows as one", async (t) => {
  const objects = [
    namespace('a'),
    plainProfile({ consumers: USER_THEN_TEAM }),
    grant('a', { gpu: 9 }),
    grant('*', { gpu: 1 }, { kind: 'User', name: 'every-user' }),
    workloadPolicy('people', {
      matchConditions: [{ name: 'person', expression: "!request.userInfo.username.startsWith('system:')" }],
      user: '{{ request.userInfo.username }}',
    }),
    pod('a', 'first', { gpus: 1 }),
    pod('a', 'second', { gpus: 1 }),
    job('a', 'j', 1, { gpus: 2, labels: {} }),
  ];
  const results = await check(yamlOf(...objects), ignore, { username: 'ada' });
  t.strictSame(summary(results), ['first admitted 1 1', 'second refused', 'j admitted', 'j-0 admitted 2']);
  t.strictSame(
    results[0].charges.map(({ consumer, defaultLimit }) => [consumer.name, defaultLimit]),
    [
      ['ada', '1'],
      ['a', undefined],
    ],
  );
});

t.test('in a long queue, no pod of a workload that is replaced is admitted for nothing', async (t) => {
  const jobs = range(110).map((i) => job('a', `j${i}`, 2, { gpus: 1 }));
  const results = await check(yamlOf(...QUEUE, ...jobs, ...jobs.slice(-3)));
  t.strictSame(
    summary(results).filter((line) => /-\d admitted$/.test(line)),
    [],
  );
});
