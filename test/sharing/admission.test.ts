// What sharing means for an apply.
import t from 'tap';
import { grant, job, MODEL_LABEL, plainProfile, pod, workloadPolicy } from '../builders.ts';
import { clusterWith, verdictOf } from '../cluster.ts';
import { poolGrant, preemptible, PREEMPTIBLE, sharingSpec } from './builders.ts';

const sharingCluster = (...objects) =>
  clusterWith(
    plainProfile(sharingSpec()),
    grant('a', { gpu: 4, 'gpu/preemptible': 4 }),
    poolGrant({ gpu: 4 }),
    ...objects,
  );
const RESERVED = {
  modelLabel: MODEL_LABEL,
  models: [{ name: 'preemptible', limited: true, labelValues: ['x'] }],
};

t.test('a profile is refused for what is wrong with its sharing', async (t) => {
  const cases = [
    [sharingSpec({ pool: 'Team' }), 'spec.sharing.pool: "Team" is the first consumer'],
    [
      sharingSpec({ pool: 'Department' }),
      'spec.sharing.pool: no consumer has the kind "Department"; choose from Cluster',
    ],
    [sharingSpec({}, { consumers: undefined }), 'spec.sharing.pool: needs at least two spec.consumers'],
    [sharingSpec({}, RESERVED), 'spec.models[0].name: with spec.sharing, preemptible is reserved'],
  ];
  for (const [spec, message] of cases)
    t.match(verdictOf(await clusterWith().apply(plainProfile(spec))), `422 ${message}`);
});

t.test('without sharing, a model named preemptible is a model', async (t) => {
  const cluster = clusterWith(plainProfile(RESERVED), grant('a', { gpu: 4, 'gpu/preemptible': 1 }));
  const on = { nodeSelector: { [MODEL_LABEL]: 'x' } };
  t.equal(verdictOf(await cluster.apply(pod('a', 'one', { gpus: 1, ...on }))), 'ok');
  t.match(
    verdictOf(await cluster.apply(pod('a', 'two', { gpus: 1, ...on }))),
    /^403 .*gpu\/preemptible: requested 1, used 1, limited 1/,
  );
});

t.test('without sharing, the label gets a warning and the pod is firm', async (t) => {
  const cluster = clusterWith(plainProfile(), grant('a', { gpu: 4 }));
  const { warnings } = await cluster.apply(preemptible('a', 'p'));
  t.match(warnings, [/the label berth.dev\/preemptible does nothing here/]);
  t.equal(cluster.used(), 1);
});

t.test('a label that is neither true nor false is refused', async (t) => {
  const labelled = pod('a', 'p', { gpus: 1, metadata: { labels: { 'berth.dev/preemptible': 'yes' } } });
  t.match(
    verdictOf(await sharingCluster().apply(labelled)),
    /^422 metadata.labels\[berth.dev\/preemptible\]/,
  );
});

t.test("a preemptible pod's author is warned of what they may not expect", async (t) => {
  const warningsOf = async (object, ...objects) => (await sharingCluster(...objects).apply(object)).warnings;
  const optOut = pod('a', 'p', { gpus: 1, metadata: { labels: { 'berth.dev/preemptible': 'false' } } });
  const sweep = job('a', 'j', 1, { gpus: 1, labels: {} });
  const cases = [
    [
      [optOut, workloadPolicy('all', { preemptible: true })],
      'WorkloadPolicy all makes such pods preemptible, so they may be evicted; berth.dev/preemptible cannot undo that',
    ],
    [
      [preemptible('a', 'p', { terminationGracePeriodSeconds: 600 })],
      'an evicted pod gets 120 s to end, and not its terminationGracePeriodSeconds of 600',
    ],
    [
      [preemptible('a', 'p', { gpus: 5 })],
      'it needs more than its limit, and waits until that is raised: Team a, gpu/preemptible: requested 5, used 0, limited 4',
    ],
    [
      [{ ...sweep, metadata: { ...sweep.metadata, annotations: { 'berth.dev/group-min-size': '1' } } }],
      'the annotation berth.dev/group-min-size does nothing on a workload; put it on the pod template',
    ],
    [
      [{ ...sweep, metadata: { ...sweep.metadata, labels: PREEMPTIBLE } }],
      'the label berth.dev/preemptible does nothing on a workload; put it on the pod template',
    ],
  ];
  for (const [objects, warning] of cases) t.strictSame(await warningsOf(...objects), [warning]);
});

t.test('an edit of the label is undone, with a warning', async (t) => {
  const cluster = sharingCluster();
  const { object } = await cluster.apply(preemptible('a', 'p'));
  const edited = await cluster.apply({ ...object, metadata: { ...object.metadata, labels: {} } });
  t.strictSame(
    [edited.object.metadata.labels, edited.warnings],
    [
      PREEMPTIBLE,
      ['the label berth.dev/preemptible cannot change once a pod exists, and was left as it was'],
    ],
  );
});

t.test('an admin is warned where sharing would do nothing', async (t) => {
  const { warnings } = await sharingCluster().apply(plainProfile(sharingSpec({}, { whenExhausted: 'Warn' })));
  t.strictSame(warnings, ['spec.sharing does nothing while whenExhausted is Warn']);
});

t.test(
  'a firm pod whose mutation was skipped is sent back, as only the queue can reclaim for it',
  async (t) => {
    const ungated = pod('a', 'p', { gpus: 1 });
    const { refusal } = await sharingCluster().apply(ungated, { object: ungated });
    t.match(verdictOf({ refusal }), /^429 the scheduling gate/);
  },
);
