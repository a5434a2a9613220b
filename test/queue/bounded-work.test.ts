// One small object can stand for any number of pods. The queue's work must not grow with that number.
import t from 'tap';
import { readWorkload } from '../../src/admission/read-workload.ts';
import { withValue } from '../../src/api/patch.ts';
import { readWorkloads } from '../../src/controllers/queue/workloads.ts';
import { planAtOnce } from '../../src/queue/planner.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { deployment, grant, job, namespace, pod, range, TOGETHER } from '../builders.ts';
import { clusterWith } from '../cluster.ts';
import { queueWith, single, teamWith } from './in-memory-queue.ts';

const statefulSet = (name, replicas, ns = 'a') => ({
  ...withValue(deployment(ns, name, replicas, { gpus: 1 }), ['metadata', 'uid'], name),
  kind: 'StatefulSet',
});
const firstPodOf = (name) => {
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name, uid: name, controller: true }];
  return single(`${name}-0`, 1, { metadata: { labels: TOGETHER, ownerReferences } });
};

t.test('a running staged group that is scaled to two billion pods keeps the claim that it has', async (t) => {
  const queue = queueWith(...teamWith(2, statefulSet('s', 2)));
  await queue.add(firstPodOf('s'));
  await queue.settle();
  queue.cluster.store(statefulSet('s', 2_000_000_000));
  queue.changeLeader();
  await queue.settle();
  t.strictSame([queue.claims(), queue.waiting()], [[2], []]);
});

t.test(
  "a plan prices 20,000 of a namespace's pods to come, and still releases those that exist",
  async (t) => {
    const names = ['s0', 's1', 's2'];
    const queue = queueWith(
      ...teamWith(
        2,
        namespace('b'),
        grant('b', { gpu: 1 }),
        ...names.map((name) => statefulSet(name, 10_000)),
      ),
    );
    await queue.add(...names.map(firstPodOf), pod('b', 'other', { gpus: 1 }), single('small'));
    const { view, admissionDeps } = queue.cluster;
    const { steps } = planAtOnce(queueSnapshotOf(view, { workloads: await readWorkloads(admissionDeps) }));
    t.strictSame(
      steps.map(({ name, type, reason }) => `${name} ${reason?.code ?? type}`),
      ['other release', 'small release', 's0 ExceedsLimit', 's1 ExceedsLimit', 's2 TooManyPodsToCome'],
    );
  },
);

t.test("a workload's templates are read once each, and one with too many is told so", async (t) => {
  const jobSet = (templatesOf) => ({
    apiVersion: 'jobset.x-k8s.io/v1alpha2',
    kind: 'JobSet',
    metadata: { namespace: 'a', name: 'j', uid: 'j' },
    spec: {
      replicatedJobs: range(100).map((i) => ({
        name: `r${i}`,
        template: job('a', '', 1, { templates: templatesOf(i) }),
      })),
    },
  });
  for (const [templatesOf, count, error] of [
    [() => ['x', 'y'], 3, undefined],
    [(i) => range(100).map((j) => `t${i}-${j}`), 201, /name more than 128 DRA claims or templates/],
  ]) {
    const workload = jobSet(templatesOf);
    const { admissionDeps } = clusterWith(...teamWith(1, workload));
    const reads = t.capture(admissionDeps.apiReader, 'get', admissionDeps.apiReader.get);
    const info = await readWorkload(admissionDeps, 'a', { ...workload, ...workload.metadata });
    t.match([reads().length, info.error], [count, error]);
  }
});
