// Which Jobs get the rule that ignores evictions, and what is said of the workloads that an eviction could still fail.
import t from 'tap';
import { IGNORE_EVICTIONS as RULE } from '../../../src/terms/failure-rule.ts';
import {
  deployment,
  grant,
  inGroup,
  job,
  plainProfile,
  range,
  TOGETHER,
  workloadPolicy,
} from '../../builders.ts';
import { clusterWith } from '../../cluster.ts';
import { poolGrant, PREEMPTIBLE, sharingSpec } from '../../sharing/builders.ts';

const FAIL_JOB = { action: 'FailJob', onExitCodes: { operator: 'NotIn', values: [0] } };
const KUEUE = { labels: { 'kueue.x-k8s.io/queue-name': 'q' } };
const ON_FAILURE = { restartPolicy: 'OnFailure' };
const PENDING_LIMIT = workloadPolicy('p', { maxPendingTime: '1h' });
const withRules = (...rules) => ({ spec: { podFailurePolicy: { rules } } });
const ownedBy = (apiVersion, kind) => ({
  ownerReferences: [{ apiVersion, kind, name: 'o', uid: 'o', controller: true }],
});
const policyFor = (expression) =>
  workloadPolicy('p', { preemptible: true, matchConditions: [{ name: 'c', expression }] });

/** `without` has the verbs of the rights that Berth lacks. */
function setUp(objects = [], without = []) {
  const cluster = clusterWith(
    plainProfile(sharingSpec()),
    poolGrant({ gpu: 100 }),
    grant('a', { gpu: 100, 'gpu/preemptible': 100 }),
    ...objects,
  );
  cluster.admissionDeps.apiReader.may = async ({ verb }) => !without.includes(verb);
  return cluster;
}

function jobWith(labels, { metadata = {}, pods = 2, annotations = undefined, ...options } = {}) {
  const made = job('a', 'j', pods, { gpus: 1, labels, ...options });
  if (annotations) made.spec.template.metadata.annotations = annotations;
  return { ...made, metadata: { ...made.metadata, ...metadata } };
}

const JOB_SET = 'jobset.x-k8s.io/v1alpha2';
const ofJobSet = () => jobWith(TOGETHER, { metadata: ownedBy(JOB_SET, 'JobSet') });
const itsJobSet = (metadata = {}) => ({
  apiVersion: JOB_SET,
  kind: 'JobSet',
  metadata: { namespace: 'a', name: 'o', uid: 'o', ...metadata },
  spec: {},
});
const labelled = (options = {}) => {
  const { labels, annotations } = inGroup('g', 2);
  return jobWith(labels, { annotations, ...options });
};

t.test('a new Job gets the rule if Berth may evict it other than by suspending it', async (t) => {
  const cases = [
    ['preemptible', jobWith(PREEMPTIBLE)],
    ['a preemptible group', jobWith({ ...PREEMPTIBLE, ...TOGETHER })],
    ['preemptible by policy', jobWith({}), [workloadPolicy('p', { preemptible: true })]],
    [
      'by a policy for Jobs',
      jobWith({}),
      [policyFor("trigger.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'Job')")],
    ],
    [
      "by a policy for the Job controller's pods",
      jobWith({}),
      [policyFor("request.userInfo.username.endsWith(':job-controller')")],
    ],
    ['under maxPendingTime', jobWith({}), [PENDING_LIMIT]],
    ['in a labelled group', labelled()],
    ['a group under Kueue', jobWith(TOGETHER, { metadata: KUEUE })],
    ["a group whose pods have a label of Kueue's", jobWith({ ...TOGETHER, ...KUEUE.labels })],
    ['a group that is created suspended', jobWith(TOGETHER, { spec: { suspend: true } })],
    ['a group with managedBy', jobWith(TOGETHER, { spec: { managedBy: 'example.com/other' } })],
    ["a Workflow's group", jobWith(TOGETHER, { metadata: ownedBy('argoproj.io/v1alpha1', 'Workflow') })],
    ['the group of a JobSet under Kueue', ofJobSet(), [itsJobSet(KUEUE)]],
    ['a group that a suspension would fail', jobWith(TOGETHER, withRules(FAIL_JOB))],
    ['a group that Berth may not patch', jobWith(TOGETHER), [], ['patch']],
    ['with backoffLimitPerIndex', jobWith(PREEMPTIBLE, { spec: { backoffLimitPerIndex: 0 } })],
    [
      'with TerminatingOrFailed',
      jobWith(PREEMPTIBLE, { spec: { podReplacementPolicy: 'TerminatingOrFailed' } }),
    ],
  ];
  for (const [what, given, ...rest] of cases) {
    const { object } = await setUp(...rest).apply(given);
    const rules = [RULE, ...(given.spec.podFailurePolicy?.rules ?? [])];
    t.strictSame(
      object.spec,
      { ...given.spec, podFailurePolicy: { rules }, podReplacementPolicy: 'Failed' },
      what,
    );
    t.strictSame((await setUp(...rest).apply(object)).patch, [], 'and reinvocation changes nothing');
  }
});

t.test('any other is left as it is', async (t) => {
  const cases = [
    ['firm', jobWith({})],
    ['firm, under Kueue', jobWith({}, { metadata: KUEUE })],
    ['a firm group that can be suspended', jobWith(TOGETHER)],
    ["a CronJob's", jobWith(TOGETHER, { metadata: ownedBy('batch/v1', 'CronJob') })],
    ["a JobSet's", ofJobSet(), [itsJobSet()]],
    ['without devices', jobWith(PREEMPTIBLE, { gpus: undefined }), [PENDING_LIMIT]],
    ['where nothing is lent', jobWith(PREEMPTIBLE), [plainProfile()]],
    ['under Warn', labelled(), [plainProfile({ whenExhausted: 'Warn' })]],
    [
      'under a policy for people',
      jobWith({}),
      [policyFor("!request.userInfo.username.startsWith('system:')")],
    ],
    ['without the right to evict', jobWith(PREEMPTIBLE), [], ['create', 'patch']],
    ['with the rule', jobWith(PREEMPTIBLE, withRules(RULE, FAIL_JOB))],
    ['with OnFailure', jobWith(PREEMPTIBLE, ON_FAILURE)],
  ];
  for (const [what, given, ...rest] of cases)
    t.strictSame((await setUp(...rest).apply(given)).patch, [], what);
});

t.test('its manifest can be put in its place, whatever has become of the policy', async (t) => {
  for (const options of [{}, withRules(FAIL_JOB)]) {
    const cluster = setUp([PENDING_LIMIT]);
    const given = jobWith({}, options);
    const { object: stored } = await cluster.apply(given);
    cluster.remove(PENDING_LIMIT);
    const { object } = await cluster.apply(given);
    t.strictSame([object.spec, object.metadata.annotations], [stored.spec, stored.metadata.annotations]);
    const edited = jobWith({}, withRules({ ...FAIL_JOB, action: 'Count' }));
    t.strictSame(
      (await cluster.apply(edited)).object.spec.podFailurePolicy,
      edited.spec.podFailurePolicy,
      'a real edit is left for the API server to refuse',
    );
  }
});

const template = (labels, options = {}) => jobWith(labels, options).spec.template;
const custom = (apiVersion, kind, spec, metadata = {}) => ({
  apiVersion,
  kind,
  metadata: { namespace: 'a', name: 'w', ...metadata },
  spec,
});
const cronJob = ({ spec }) => custom('batch/v1', 'CronJob', { jobTemplate: { spec } });
const jobSet = ({ spec }) =>
  custom('jobset.x-k8s.io/v1alpha2', 'JobSet', {
    replicatedJobs: ['a', 'b'].map((name) => ({ name, template: { spec } })),
  });
const kubeflow =
  (kind, roles) =>
  (labels, { metadata = {}, ...role } = {}) =>
    custom(
      'kubeflow.org/v1',
      kind,
      { [roles]: { Worker: { replicas: 2, template: template(labels), ...role } } },
      metadata,
    );
const [tfJob, pyTorchJob] = [
  kubeflow('TFJob', 'tfReplicaSpecs'),
  kubeflow('PyTorchJob', 'pytorchReplicaSpecs'),
];
const trainJob = (labels) =>
  custom('trainer.kubeflow.org/v1alpha1', 'TrainJob', {
    trainer: { numNodes: 2, resourcesPerNode: { limits: { 'nvidia.com/gpu': 1 } } },
    podTemplateOverrides: [{ targetJobs: [{ name: 'node' }], metadata: { labels } }],
  });
const volcanoJob = (policies) =>
  custom('batch.volcano.sh/v1alpha1', 'Job', {
    policies,
    tasks: [{ name: 't', replicas: 2, template: template(PREEMPTIBLE) }],
  });

t.test('a workload is warned only where neither a suspension nor the rule can be used', async (t) => {
  const BOTH = { ...PREEMPTIBLE, ...TOGETHER };
  const counts = 'each eviction will count against its backoffLimit';
  const together = 'give its pods the label berth.dev/together: "true", so that Berth suspends it instead';
  const never = 'set its restartPolicy to Never';
  const twenty = withRules(
    ...range(20).map((i) => ({ action: 'Count', onExitCodes: { operator: 'In', values: [i + 1] } })),
  );
  const cases = [
    ['a Job', jobWith(PREEMPTIBLE)],
    ['a CronJob', cronJob(jobWith(PREEMPTIBLE))],
    ['a JobSet', jobSet(jobWith(PREEMPTIBLE))],
    ['OnFailure, in a group', jobWith(BOTH, ON_FAILURE)],
    ['OnFailure, with one pod', jobWith(PREEMPTIBLE, { ...ON_FAILURE, pods: 1 })],
    ["OnFailure, in a CronJob's group", cronJob(jobWith(BOTH, ON_FAILURE))],
    ['OnFailure, and firm', jobWith({}, ON_FAILURE)],
    [
      'OnFailure',
      jobWith(PREEMPTIBLE, ON_FAILURE),
      `its pods are preemptible, and ${counts}; ${never}, or ${together}`,
    ],
    [
      'OnFailure, in a JobSet',
      jobSet(jobWith(PREEMPTIBLE, ON_FAILURE)),
      `its pods are preemptible, and ${counts}; ${never}, or ${together}`,
    ],
    [
      'OnFailure, under Kueue',
      jobWith(TOGETHER, { ...ON_FAILURE, metadata: KUEUE }),
      `its group is taken back if it stays incomplete, and ${counts}; ${never}`,
    ],
    [
      'OnFailure, under maxPendingTime',
      jobWith({}, { ...ON_FAILURE, metadata: KUEUE }),
      `its pods are evicted if they pass their maxPendingTime, and ${counts}; ${never}`,
      [PENDING_LIMIT],
    ],
    [
      'OnFailure, with no right to evict',
      jobWith(PREEMPTIBLE, ON_FAILURE),
      undefined,
      [],
      ['create', 'patch'],
    ],
    [
      '20 rules',
      jobWith(PREEMPTIBLE, twenty),
      `its pods are preemptible, and ${counts}; leave at most 19 rules in its podFailurePolicy, or ${together}`,
    ],
    [
      'a rule of its own that counts evictions',
      jobWith(PREEMPTIBLE, withRules({ ...RULE, action: 'FailJob' })),
      'Berth may evict its pods, so a rule that ignores DisruptionTarget now comes before its own rule for that',
    ],
    [
      'a TrainJob, whose JobSet will have OnFailure',
      trainJob(PREEMPTIBLE),
      `its pods are preemptible, and ${counts}; ${never}, or ${together}`,
    ],
    ['a TrainJob in a group', trainJob(BOTH)],
    ['a TFJob in a group', tfJob(BOTH)],
    ['a TFJob', tfJob(PREEMPTIBLE), `its pods are preemptible, and an eviction can fail it; ${together}`],
    [
      'a TFJob under Kueue',
      tfJob(BOTH, { metadata: KUEUE }),
      'its pods are preemptible, and an eviction can fail it; Berth cannot suspend it instead, since Kueue manages it, so do not make it preemptible',
    ],
    ['a PyTorchJob', pyTorchJob(PREEMPTIBLE)],
    [
      'a PyTorchJob with Never',
      pyTorchJob(BOTH, { restartPolicy: 'Never', metadata: KUEUE }),
      'its pods are preemptible, and an eviction can fail it; set its restartPolicy to OnFailure',
    ],
    ['a Volcano Job', volcanoJob([{ event: 'TaskCompleted', action: 'CompleteJob' }])],
    [
      'one with a policy',
      volcanoJob([{ events: ['PodEvicted'], action: 'RestartJob' }]),
      'its pods are preemptible, and an eviction can fail it; remove its policy for the event PodEvicted',
    ],
    ['a Deployment', deployment('a', 'd', 2, { gpus: 1 }), undefined, [PENDING_LIMIT]],
  ];
  for (const [what, object, warning, ...rest] of cases)
    t.strictSame((await setUp(...rest).apply(object)).warnings, warning ? [warning] : [], what);
});

t.test('a Job that missed the rule is told so when it is edited', async (t) => {
  const cluster = setUp([jobWith(TOGETHER, withRules(FAIL_JOB))]);
  t.strictSame((await cluster.apply(jobWith(TOGETHER, { ...withRules(FAIL_JOB), pods: 3 }))).warnings, [
    'its group is taken back if it stays incomplete, and an eviction can match its FailJob rule; delete it and create it again, since only a new Job can get the podFailurePolicy that prevents that',
  ]);
});

t.test('a deadline is warned of if it will run while the pods wait', async (t) => {
  const limited = jobWith({}, { spec: { activeDeadlineSeconds: 60 } });
  const warningsOf = async (object, ...rest) => (await setUp(...rest).apply(object)).warnings;
  for (const object of [limited, cronJob(limited)])
    t.match(await warningsOf(object, [], ['patch']), [/^its activeDeadlineSeconds runs while its pods wait/]);
  t.strictSame(await warningsOf(limited), []);
  t.strictSame(await warningsOf(limited, [plainProfile()], ['patch']), [], 'under Deny they do not wait');
});
