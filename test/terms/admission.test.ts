// A pod's terms, through mutation and validation together.
import t from 'tap';
import { Patch } from '../../src/api/patch.ts';
import { call } from '../admission/governed-cluster.ts';
import {
  berth,
  draClaim,
  draTemplate,
  gpuProfile,
  gpus,
  grant,
  inGroup,
  job,
  plainProfile,
  pod,
  TOGETHER,
  workloadPolicy,
} from '../builders.ts';
import { clusterWith, fleet, verdictOf } from '../cluster.ts';
import { claimFor } from '../locality/generated-claims.ts';

const TERMS = 'berth.dev/workload';
const withUid = (object, uid) => ({ ...object, metadata: { ...object.metadata, uid } });
const setUp = (...more) =>
  clusterWith(
    plainProfile(),
    grant('a', { gpu: 8 }),
    withUid(job('a', 'train', 2, { gpus: 1 }), 'job'),
    ...more,
  );
const ownedBy = (kind = 'Job', uid = 'job', apiVersion = 'batch/v1') => ({
  ownerReferences: [{ apiVersion, kind, name: 'train', uid, controller: true }],
});
const gpuPod = (metadata = {}, spec = {}) => pod('a', 'p', { gpus: 1, metadata, ...spec });
const termsIn = ({ object }) => JSON.parse(object.metadata.annotations?.[TERMS] ?? 'null');
const isGated = ({ object }) => Boolean(object.spec.schedulingGates);
const REMEDY =
  '; remove this label, or use the label berth.dev/group with the annotation berth.dev/group-size';

t.test('a group that cannot be worked out is refused, with the cause', async (t) => {
  const size = 'metadata.annotations[berth.dev/group-size]';
  const together = 'metadata.labels[berth.dev/together]';
  for (const [object, expected] of [
    ...['0', '-1', '2.5', 'four', ' 4', '1e3', ''].map((text) => [
      gpuPod(inGroup('g', text)),
      `${size}: must be a positive whole number, and is "${text}"`,
    ]),
    [gpuPod(inGroup('g', 10_001)), `${size}: must be at most 10000, the largest group that Berth takes`],
    [gpuPod({ labels: inGroup('g').labels }), `${size}: is required, to say how many pods the group has`],
    [
      gpuPod({ annotations: inGroup('g', 2).annotations }),
      'metadata.labels[berth.dev/group]: must name the group whose size berth.dev/group-size gives',
    ],
    [
      gpuPod({ labels: { 'berth.dev/together': 'yes' } }),
      `${together}: must be "true" or "false", and is "yes"`,
    ],
    [
      gpuPod({ labels: TOGETHER }),
      `${together}: this pod has no owner, and is in no Kueue pod group${REMEDY}`,
    ],
    [
      gpuPod({ labels: TOGETHER, ...ownedBy('Job', 'earlier') }),
      `${together}: its owner Job train does not exist${REMEDY}`,
    ],
    [
      gpuPod({ labels: TOGETHER, ...ownedBy('Sweep', 'job', 'example.com/v1') }),
      `${together}: Berth does not know how many pods Sweep train (example.com/v1) makes${REMEDY}`,
    ],
    [
      gpuPod(inGroup('g', 2), { nodeName: 'n' }),
      'spec.nodeName: a pod of a group must wait in the queue, so it cannot name its node; use node affinity',
    ],
  ]) {
    t.equal(verdictOf(await setUp().apply(object)), `422 ${expected}`);
  }
  t.equal(verdictOf(await setUp().apply(gpuPod(inGroup('g', 10_000)))), 'ok');
});

t.test('a duration that is malformed or out of range is refused', async (t) => {
  const malformed = (text) =>
    `422 spec.maxRunTime: "${text}" is not a duration such as 90s, 15m or 1h30m; the largest unit is h`;
  for (const [text, expected] of [
    ...['8', '2d', '1h 30m', '-1h', '1H', ''].map((one) => [one, malformed(one)]),
    ['0s', '422 spec.maxRunTime: must be at least 1s'],
    ['600000h', '422 spec.maxRunTime: must be at most 2147483647s'],
    ['1h30m', 'ok'],
    ['1.5h', 'ok'],
  ]) {
    t.equal(verdictOf(await setUp().apply(workloadPolicy('p', { maxRunTime: text }))), expected);
  }
});

t.test('terms are written only where there is something to say', async (t) => {
  const job = { kind: 'Job.batch', name: 'train' };
  const ofJob = {
    group: {
      ...job,
      instance: 'job',
      workload: { apiVersion: 'batch/v1', kind: 'Job', name: 'train', uid: 'job' },
    },
    prepaidAs: job,
  };
  const naming = (name, resourceRef) =>
    berth(
      'ResourceClaim',
      name,
      { requests: [{ resourceType: 'gpu', amount: 1 }], resourceRef },
      { namespace: 'a' },
    );
  const [forJob, forPod] = [
    naming('job', { apiGroup: 'batch', kind: 'Job', name: 'train' }),
    naming('pod', { kind: 'Pod', name: 'p' }),
  ];
  const kueue = {
    labels: { 'kueue.x-k8s.io/pod-group-name': 'k' },
    annotations: { 'kueue.x-k8s.io/pod-group-total-count': '3' },
  };
  const kueueGroup = { kind: 'PodGroup.kueue.x-k8s.io', name: 'k' };
  const together = workloadPolicy('all', { together: true });
  for (const [what, objects, metadata, terms, gated] of [
    ['a plain pod', [], ownedBy(), null, false],
    ["a tenant's own terms", [], { annotations: { [TERMS]: JSON.stringify(ofJob) } }, null, false],
    ['the label', [], { labels: TOGETHER, ...ownedBy() }, ofJob, true],
    ['a policy', [together], ownedBy(), ofJob, true],
    ['a policy, and no workload', [together], {}, null, false],
    ["Kueue's labels alone", [], kueue, null, false],
    [
      "Kueue's group comes before the owner",
      [together],
      { ...kueue, ...ownedBy() },
      { group: { ...kueueGroup, size: 3 }, prepaidAs: kueueGroup },
      true,
    ],
    ['a reservation for its Job', [forJob], ownedBy(), { prepaidAs: job }, false],
    ['a reservation for the pod comes first', [forJob, forPod], ownedBy(), null, false],
    ['a policy that queues', [workloadPolicy('q', { whenExhausted: 'Queue' })], {}, null, true],
    [
      'a policy that denies',
      [plainProfile({ whenExhausted: 'Queue' }), workloadPolicy('d', { whenExhausted: 'Deny' })],
      {},
      null,
      false,
    ],
    ['a profile that only warns', [plainProfile({ whenExhausted: 'Warn' })], inGroup('g', 2), null, false],
  ]) {
    const result = await setUp(...objects).apply(gpuPod(metadata));
    t.strictSame([verdictOf(result), termsIn(result), isGated(result)], ['ok', terms, gated], what);
  }
});

t.test('the first policy by name sets or lowers the deadline, and never raises it', async (t) => {
  const policies = [workloadPolicy('b', { maxRunTime: '1m' }), workloadPolicy('a', { maxRunTime: '1h30m' })];
  for (const [own, expected] of [
    [undefined, 5400],
    [9000, 5400],
    [30, 30],
  ]) {
    const result = await setUp(...policies).apply(gpuPod({}, { activeDeadlineSeconds: own }));
    t.strictSame(
      [result.object.spec.activeDeadlineSeconds, termsIn(result)],
      [expected, { maxRunTime: '1h30m', policy: 'a' }],
    );
  }
});

t.test('where mutation was skipped, validation asks for a retry', async (t) => {
  const cluster = setUp(workloadPolicy('p', { maxRunTime: '1h', whenExhausted: 'Queue' }));
  const { object } = await cluster.apply(gpuPod(), { dryRun: true });
  const skipped = (what) => `429 ${what} is not as Berth's mutating webhook should have left it; retry`;
  const forged = {
    ...object,
    metadata: { ...object.metadata, annotations: { [TERMS]: '{"maxRunTime":"9h"}' } },
  };
  for (const [sent, more, expected] of [
    [gpuPod(), {}, skipped(`the annotation ${TERMS}`)],
    [forged, {}, skipped(`the annotation ${TERMS}`)],
    [
      { ...object, spec: { ...object.spec, schedulingGates: undefined } },
      {},
      skipped('the scheduling gate berth.dev/quota'),
    ],
    [
      { ...object, spec: { ...object.spec, activeDeadlineSeconds: 3601 } },
      {},
      skipped('spec.activeDeadlineSeconds'),
    ],
    [
      forged,
      { operation: 'UPDATE', oldObject: object },
      `429 ${TERMS} cannot change, and Berth's mutating webhook did not restore it; retry`,
    ],
    [object, {}, 'ok'],
  ]) {
    t.equal(verdictOf(await call(cluster, 'validate', sent, more)), expected);
  }
});

t.test('an expression sees nothing that differs between mutation and validation', async (t) => {
  const hidden = [
    'metadata.uid',
    'metadata.name',
    'metadata.creationTimestamp',
    'metadata.annotations',
    'spec.tolerations',
    'spec.affinity',
    'spec.schedulingGates',
    'spec.activeDeadlineSeconds',
  ];
  const expression = [
    ...hidden.map((field) => `!has(trigger.${field})`),
    "request.userInfo.username == 'user'",
  ].join(' && ');
  const policy = workloadPolicy('p', {
    maxRunTime: '1h',
    whenExhausted: 'Queue',
    matchConditions: [{ name: 'blind', expression }],
  });
  const cluster = setUp(gpuProfile(), ...fleet(), policy);
  const unnamed = gpuPod({ name: undefined, generateName: 'train-' });
  const mutated = Patch.replay(unnamed, (await call(cluster, 'mutate', unnamed)).patch);
  t.equal(mutated.spec.activeDeadlineSeconds, 3600);
  const named = {
    ...mutated,
    metadata: {
      ...mutated.metadata,
      name: 'train-x7k2b',
      uid: 'u',
      creationTimestamp: '2030-01-01T00:00:00Z',
    },
  };
  t.equal(verdictOf(await call(cluster, 'validate', named)), 'ok');
});

t.test('an expression that fails refuses the pod, and names the policy', async (t) => {
  const policy = workloadPolicy('gold', {
    matchConditions: [{ name: 'tier', expression: "trigger.metadata.labels.tier == 'gold'" }],
  });
  t.equal(
    verdictOf(await setUp(policy).apply(gpuPod())),
    '422 WorkloadPolicy gold: spec.matchConditions[0].expression: No such key: labels',
  );
});

t.test('an unknown key is removed, with a warning that suggests the nearest', async (t) => {
  const { object, warnings } = await setUp().apply(
    gpuPod({
      labels: { 'berth.dev/togther': 'true', 'berth.dev/group-size': '2' },
      annotations: { 'berth.dev/zzz': '' },
    }),
  );
  t.strictSame(Object.keys({ ...object.metadata.labels, ...object.metadata.annotations }), [
    'berth.dev/submitted-spec',
  ]);
  t.strictSame(warnings, [
    'the label berth.dev/togther is not one that Berth takes, and was removed; did you mean "berth.dev/together"?',
    'the label berth.dev/group-size is not one that Berth takes, and was removed; it belongs in metadata.annotations',
    'the annotation berth.dev/zzz is not one that Berth takes, and was removed',
  ]);
});

t.test("a pod's keys and terms are restored on update, though its policy has gone", async (t) => {
  const policy = workloadPolicy('p', { maxPendingTime: '1m' });
  const cluster = setUp(policy);
  const { object } = await cluster.apply(gpuPod(inGroup('g', 2)));
  cluster.remove(policy);
  const updated = await cluster.apply({ ...object, metadata: { ...object.metadata, ...inGroup('h', 1) } });
  t.strictSame(
    [updated.object.metadata.labels, updated.object.metadata.annotations],
    [object.metadata.labels, object.metadata.annotations],
  );
});

t.test("one DRA claim for each template gets its pod's terms, and no other pod may name it", async (t) => {
  const cluster = setUp(
    ...fleet(),
    draTemplate('a', 't', [gpus(1)]),
    workloadPolicy('p', { maxRunTime: '1h' }),
  );
  const owner = await cluster.apply(pod('a', 'p', { templates: ['t'] }));
  const made = claimFor(owner.object, 't', [gpus(1)]);
  t.strictSame(termsIn(await cluster.apply(made)), termsIn(owner));
  t.equal(termsIn(await cluster.apply({ ...made, metadata: { ...made.metadata, name: 'second' } })), null);
  const direct = draClaim('a', 'direct', [gpus(1)], {
    metadata: { annotations: { [TERMS]: '{"prepaidAs":{"kind":"Pod","name":"x"}}' } },
  });
  t.equal(termsIn(await cluster.apply(direct)), null);
  t.equal(
    verdictOf(await cluster.apply(pod('a', 'other', { claims: [made.metadata.name] }))),
    `422 spec.resourceClaims: ${made.metadata.name} was made for another pod, whose time is limited; use a DRA claim of your own`,
  );
});
