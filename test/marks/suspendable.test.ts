import t from 'tap';
import { ownPodsOf, podLabelsOf, whyNotBySuspension } from '../../src/queue/marks/suspendable.ts';
import {
  aJob,
  aJobSet,
  aPod,
  aRayCluster,
  aRayJob,
  aTfJob,
  kindOf,
  managing,
  ownedBy,
  timeAt,
  withCondition,
} from './builders.ts';

const IGNORE = { action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] };
const FAIL = { action: 'FailJob', onExitCodes: { operator: 'NotIn', values: [0] } };
const withRules = (...rules) => ({ spec: { podFailurePolicy: { rules } } });
const ENDING = { metadata: { deletionTimestamp: timeAt(30) } };
const [KUEUE, BY_POLICY] = [
  'Kueue manages it',
  'its podFailurePolicy ignores an eviction, and could fail it for a suspension',
];
const victim = aPod('victim');

t.test('which evictions are carried out by suspension', async (t) => {
  const victims = { uids: new Set(['victim']), holdsDevices: ({ metadata }) => metadata.uid === 'worker' };
  for (const [what, object, pods, expected] of [
    ['a Job of one pod', aJob(), [victim], undefined],
    [
      'a launcher goes too',
      aTfJob({ spec: { tfReplicaSpecs: { Worker: {} } } }),
      [victim, aPod('launcher')],
      undefined,
    ],
    [
      'a Ray head runs',
      aRayCluster(),
      [victim, aPod('head')],
      'its other pods can run on without the victims',
    ],
    ['another worker runs', aJob(), [victim, aPod('worker')], 'it has other pods with devices'],
    ['another worker is ending', aJob(), [victim, aPod('worker', ENDING)], undefined],
    [
      'another worker has succeeded',
      aJob(),
      [victim, aPod('worker', { status: { phase: 'Succeeded' } })],
      undefined,
    ],
    ['the victim is ending', aJob(), [aPod('victim', ENDING)], 'the victims are not its live pods'],
    ["the victim is another's", aJob(), [aPod('launcher')], 'the victims are not its live pods'],
    ["Kueue's label", aJob({ metadata: { labels: { 'kueue.x-k8s.io/queue-name': 'q' } } }), [victim], KUEUE],
    [
      'Kueue has just suspended it',
      aJob({ ...managing('suspend', 'kueue'), spec: { suspend: true } }),
      [victim, aPod('worker')],
      undefined,
    ],
    ['Kueue resumed it', aJob(managing('suspend', 'kueue')), [victim], KUEUE],
    [
      'Kueue admitted its pod',
      aJob(),
      [aPod('victim', { metadata: { annotations: { 'kueue.x-k8s.io/workload': 'w' } } })],
      KUEUE,
    ],
    [
      'its own controller is named',
      aJob({ spec: { managedBy: 'kubernetes.io/job-controller' } }),
      [victim],
      undefined,
    ],
    [
      'another is',
      aTfJob({ spec: { runPolicy: { managedBy: 'example.com/x' } } }),
      [victim],
      'example.com/x manages it',
    ],
    [
      "a CronJob's",
      aJob({ metadata: { ownerReferences: ownedBy('batch/v1', 'CronJob') } }),
      [victim],
      undefined,
    ],
    [
      "a Workflow's",
      aJob({ metadata: { ownerReferences: ownedBy('argoproj.io/v1', 'Workflow') } }),
      [victim],
      'Workflow o controls it',
    ],
    ['it is being deleted', aJob(ENDING), [victim], 'it is ending'],
    ['it is failing', aJob(withCondition('FailureTarget')), [victim], 'it is ending'],
    ['a RayJob', aRayJob(), [victim], undefined],
    [
      'a RayJob that keeps its cluster',
      aRayJob({ spec: { shutdownAfterJobFinishes: false } }),
      [victim],
      'KubeRay suspends a RayJob only with shutdownAfterJobFinishes',
    ],
    ['Ignore, then FailJob', aJob(withRules(IGNORE, FAIL)), [victim], BY_POLICY],
    [
      'the same in a JobSet',
      aJobSet({ spec: { replicatedJobs: [{ name: 'r', template: withRules(IGNORE, FAIL) }] } }),
      [victim],
      BY_POLICY,
    ],
    [
      'FailJob in a JobSet, whose Jobs get the rule',
      aJobSet({
        spec: {
          replicatedJobs: [
            {
              name: 'r',
              template: { spec: { ...withRules(FAIL).spec, template: { spec: { restartPolicy: 'Never' } } } },
            },
          ],
        },
      }),
      [victim],
      BY_POLICY,
    ],
    [
      'the same with no container to exit',
      aJob(withRules(IGNORE, FAIL)),
      [aPod('victim', { spec: { nodeName: null } })],
      undefined,
    ],
    ['FailJob first, which an eviction meets too', aJob(withRules(FAIL, IGNORE)), [victim], undefined],
    ['Ignore alone', aJob(withRules(IGNORE)), [victim], undefined],
  ])
    t.equal(whyNotBySuspension(kindOf(object), object, pods, victims), expected, what);
  const [ray, pods] = [aRayCluster(), [victim, aPod('head')]];
  t.equal(
    whyNotBySuspension(kindOf(ray), ray, pods, { ...victims, areGroup: true }),
    undefined,
    'a group takes its head',
  );
});

t.test("the labels of a workload's pods", async (t) => {
  for (const [object, expected] of [
    [aJob(), { job: 'w' }],
    [aJob({ spec: { selector: { matchLabels: null } } }), undefined],
    [aJobSet(), { 'jobset.sigs.k8s.io/jobset-name': 'w' }],
    [aTfJob(), { 'training.kubeflow.org/job-name': 'w' }],
    [aRayCluster(), { 'ray.io/cluster': 'w' }],
    [aRayJob({ status: { rayClusterName: 'w-x' } }), { 'ray.io/cluster': 'w-x' }],
    [aRayJob(), undefined],
  ])
    t.strictSame(podLabelsOf(kindOf(object), object), expected, object.kind);
});

t.test("a pod with those labels is the workload's only if its owner fits", async (t) => {
  const pods = [
    aPod('own'),
    aPod('of a Job', { metadata: { ownerReferences: ownedBy('batch/v1', 'Job') } }),
    aPod('of a cluster', { metadata: { ownerReferences: ownedBy('ray.io/v1', 'RayCluster') } }),
    aPod('bare', { metadata: { ownerReferences: null } }),
  ];
  for (const [object, expected] of [
    [aJob(), ['own']],
    [aJobSet(), ['own', 'of a Job']],
    [aRayJob(), ['own', 'of a cluster']],
  ])
    t.strictSame(
      ownPodsOf(kindOf(object), object, pods).map(({ metadata }) => metadata.uid),
      expected,
      object.kind,
    );
});
