// `berth.dev/priority` on a pod, on a workload's templates and in a WorkloadPolicy.
import t from 'tap';
import { grant, inGroup, plainProfile, pod, TOGETHER, withPriority, workloadPolicy } from '../builders.ts';
import { clusterWith, verdictOf } from '../cluster.ts';
import { queueWith, teamWith } from '../queue/in-memory-queue.ts';
import { jobOf, template, workload } from './racked-cluster.ts';

const KEY = 'berth.dev/priority';
const FIELD = `metadata.annotations[${KEY}]`;
const IN_JOB = `spec.template.${FIELD}`;
const GROUPED = { labels: TOGETHER };
const CAPPED = workloadPolicy('capped', { priority: 3, maxPriority: 10 });
const LOWERED = `${KEY} is lowered from 11 to 10, the maxPriority of WorkloadPolicy capped`;

const queueing = (...more) => clusterWith(...teamWith(1000, ...more));
const podOf = (metadata, spec = {}, name = 'p') => pod('a', name, { gpus: 1, metadata, ...spec });
const priorityIn = ({ object }) =>
  JSON.parse(object.metadata.annotations?.['berth.dev/workload'] ?? '{}').priority;

/** The refusal, or else `ok` and the warnings on priority. */
const answerOf = (result) =>
  [
    verdictOf(result),
    ...(result.refusal ? [] : result.warnings.filter((text) => /priority/i.test(text))),
  ].join(' | ');
const answer = async (object, ...more) => answerOf(await queueing(...more).apply(object));

const pytorch = (master, worker, ofMaster = {}) =>
  workload('kubeflow.org/v1 PyTorchJob', {
    pytorchReplicaSpecs: {
      Master: { replicas: 1, template: template(master, ofMaster) },
      Worker: { replicas: 2, template: template(worker) },
    },
  });
const [MASTER, WORKER] = ['Master', 'Worker'].map((role) => `spec.pytorchReplicaSpecs.${role}.template`);
const differs = (field, own, other, theirs) =>
  `${field}: the pods of one group must have the same priority; this has ${own}, and ${other} has ${theirs}`;

t.test('a value is a whole number of 32 bits, on a pod and on a template', async (t) => {
  const read = {
    5: 5,
    '+5': 5,
    '007': 7,
    '-3': -3,
    '-0': 0,
    2147483647: 2 ** 31 - 1,
    '-2147483648': -(2 ** 31),
  };
  for (const [text, priority] of Object.entries(read)) {
    const result = await queueing().apply(podOf(withPriority(text)));
    t.strictSame([answerOf(result), priorityIn(result)], ['ok', priority], text);
    t.equal(await answer(jobOf(2, withPriority(text))), 'ok');
  }
  const refused = [
    ...['high', '1.5', '1e3', '', ' 5', '5\n', '0x10', '-'].map((text) => [
      text,
      'a whole number in digits, such as "10" or "-1"',
    ]),
    ...['2147483648', '-2147483649', '9'.repeat(400)].map((text) => [text, 'from -2147483648 to 2147483647']),
  ];
  for (const [text, rule] of refused) {
    const message = `must be ${rule}, and is ${JSON.stringify(text.slice(0, 40))}`;
    t.equal(await answer(podOf(withPriority(text))), `422 ${FIELD}: ${message}`);
    t.equal(await answer(jobOf(2, withPriority(text))), `422 ${IN_JOB}: ${message}`);
  }
});

t.test('a policy gives the default and the cap', async (t) => {
  const onlyCap = workloadPolicy('capped', { maxPriority: 10 });
  const urgent = { priorityClassName: 'urgent', priority: 1000 };
  const cases = [
    ['no policy', [], podOf({}, urgent), undefined, 'ok'],
    ['the default', [CAPPED], podOf({}), 3, 'ok'],
    ['the default, in place of a class', [CAPPED], podOf({}, urgent), 3, 'ok'],
    ['zero is not absent', [CAPPED], podOf(withPriority(0)), 0, 'ok'],
    ['at the cap', [CAPPED], podOf(withPriority(10)), 10, 'ok'],
    ['above the cap', [CAPPED], podOf(withPriority(11)), 10, `ok | ${LOWERED}`],
    ['a cap makes no priority of a class', [onlyCap], podOf({}, urgent), undefined, 'ok'],
  ];
  for (const [what, policies, object, priority, expected] of cases) {
    const result = await queueing(...policies).apply(object);
    t.strictSame([priorityIn(result), answerOf(result)], [priority, expected], what);
  }
  t.equal(await answer(jobOf(2, withPriority(11)), CAPPED), `ok | ${LOWERED}`);
  t.equal(await answer(jobOf(2, withPriority(10)), CAPPED), 'ok');
});

t.test('a policy, when it is applied', async (t) => {
  const cases = [
    [{ priority: 5 }, 'ok'],
    [{ priority: 5, maxPriority: 5 }, 'ok'],
    [{ priority: 1, maxPriority: 0 }, '422 spec.priority: must be at most spec.maxPriority, 0, and is 1'],
    [
      { maxPriority: 5 },
      `ok | spec.maxPriority does not cap a pod without ${KEY}, which counts as its PriorityClass says, or as 0; set spec.priority too`,
    ],
  ];
  for (const [spec, expected] of cases) t.equal(await answer(workloadPolicy('p', spec)), expected);
});

t.test('it cannot change, nor be forged past the cap', async (t) => {
  const cluster = queueing(CAPPED);
  const { object } = await cluster.apply(podOf(withPriority(1)));
  const raised = { ...object, metadata: withPriority(9, object.metadata) };
  const result = await cluster.apply(raised);
  t.strictSame(
    [result.object.metadata.annotations[KEY], priorityIn(result), answerOf(result)],
    ['1', 1, `ok | the annotation ${KEY} cannot change once a pod exists, and was left as it was`],
  );
  t.match(verdictOf(await cluster.apply(raised, { object: raised })), /^422 /, 'with mutation skipped');

  const annotations = { 'berth.dev/workload': '{"priority":99}' };
  const forged = podOf(withPriority(99, { annotations }), { gates: ['berth.dev/quota'] }, 'forged');
  t.match(verdictOf(await cluster.apply(forged, { object: forged })), /^429 /);
  t.equal(priorityIn(await cluster.apply(forged)), 10);
});

t.test('where it does nothing, its author is told', async (t) => {
  const idle = (cause) => `ok | ${KEY} does nothing for this pod: ${cause}`;
  const AT_ONCE = idle('it is admitted or refused at once, and does not wait in the queue');
  const UNENFORCED = idle('it uses no DeviceProfile that has quota and is not in Warn');
  const cases = [
    [{}, withPriority(1), AT_ONCE],
    [{}, withPriority(1, inGroup('g', 1)), 'ok'],
    [{ nodePool: 'Fixed' }, withPriority(1), 'ok'],
    [{ whenExhausted: 'Warn' }, withPriority(1), UNENFORCED],
    [{ whenExhausted: 'Warn' }, withPriority('high'), UNENFORCED],
  ];
  for (const [spec, metadata, expected] of cases)
    for (const object of [podOf(metadata), jobOf(1, metadata)]) {
      const cluster = clusterWith(plainProfile(spec), grant('a', { gpu: 100 }));
      t.equal(answerOf(await cluster.apply(object)), expected, `${object.kind} ${JSON.stringify(spec)}`);
    }
  t.equal(await answer(podOf(withPriority(1), { nodeName: 'n' })), AT_ONCE);
});

t.test('in the wrong place', async (t) => {
  const asLabel = { labels: { [KEY]: '1' } };
  const misplaced = (fate) =>
    `ok | the label ${KEY} is not one that Berth takes, and ${fate}; it belongs in metadata.annotations`;
  t.equal(await answer(podOf(asLabel)), misplaced('was removed'));
  t.equal(await answer(jobOf(1, asLabel)), misplaced('will be removed from its pods'));
  const plain = jobOf(1, {});
  t.equal(
    await answer({ ...plain, metadata: withPriority(0, plain.metadata) }),
    `ok | the annotation ${KEY} does nothing on a workload; put it on the pod template`,
  );
  const launcher = { gpus: undefined };
  t.equal(
    await answer(pytorch(withPriority(1, GROUPED), GROUPED, launcher)),
    `ok | ${KEY} does nothing on a template that uses no devices; put it on those that do`,
  );
  t.equal(await answer(pytorch(GROUPED, withPriority(1, GROUPED), launcher)), 'ok');
});

t.test('the templates of one group must agree', async (t) => {
  const [one, two] = [1, 2].map((priority) => withPriority(priority, GROUPED));
  const refused = (own, theirs) => `422 ${differs(`${WORKER}.${FIELD}`, own, MASTER, theirs)}`;
  const ofOwner = workloadPolicy('by-owner', {
    matchConditions: [{ name: 'owned', expression: 'has(trigger.metadata.ownerReferences)' }],
    priority: 1,
  });
  const cases = [
    ['the same', pytorch(one, withPriority('+01', GROUPED)), [], 'ok'],
    ['different', pytorch(one, two), [], refused(2, 1)],
    ['one has none', pytorch(one, GROUPED), [], refused('none', 1)],
    ['in no group', pytorch(withPriority(1), withPriority(2)), [], 'ok'],
    ['in two groups', pytorch(withPriority(1, inGroup('g', 1)), withPriority(2, inGroup('h', 2))), [], 'ok'],
    ['the default is the same', pytorch(withPriority(3, GROUPED), GROUPED), [CAPPED], 'ok'],
    [
      'the cap makes them the same',
      pytorch(withPriority(10, GROUPED), withPriority(11, GROUPED)),
      [CAPPED],
      `ok | ${LOWERED}`,
    ],
    [
      'a policy may match the pods',
      pytorch(one, GROUPED),
      [ofOwner],
      `ok | ${differs(`${WORKER}.${FIELD}`, 'none', MASTER, 1)}`,
    ],
  ];
  for (const [what, object, policies, expected] of cases)
    t.equal(await answer(object, ...policies), expected, what);

  t.equal(await answer(pytorch(one, two), pytorch(one, one)), refused(2, 1), 'an edit of the second');
  t.equal(
    await answer(pytorch(two, one), pytorch(one, one)),
    `422 ${differs(`${MASTER}.${FIELD}`, 2, WORKER, 1)}`,
    'an edit of the first',
  );
});

t.test('a workload that exists can be edited, whatever its priorities', async (t) => {
  const split = pytorch(withPriority(1, GROUPED), withPriority(2, GROUPED));
  t.equal(await answer(split, split), `ok | ${differs(`${WORKER}.${FIELD}`, 2, MASTER, 1)}`);
  t.match(
    await answer(jobOf(3, withPriority('high')), jobOf(2, withPriority('high'))),
    /^ok \| its pods will be refused: .* and is "high"$/,
  );
});

t.test("a further pod must agree with its group's, until that starts", async (t) => {
  const queue = queueWith(...teamWith(100));
  const member = (name, priority, more = {}) =>
    podOf(withPriority(priority, { ...inGroup('g', 2), ...more }), {}, name);
  const tried = async (object) => answerOf(await queue.cluster.apply(object, { dryRun: true }));
  const other = 'the pod first of group g';
  await queue.add(member('first', 1));
  t.equal(await tried(member('second', 2)), `422 ${differs(FIELD, 2, other, 1)}`);
  t.equal(await tried(podOf(inGroup('g', 2))), `422 ${differs(FIELD, 'none', other, 1)}`);
  t.equal(await tried(jobOf(1, withPriority(2, inGroup('g', 2)))), `422 ${differs(IN_JOB, 2, other, 1)}`);
  const ownerReferences = [
    { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'r', uid: 'r', controller: true },
  ];
  t.equal(await tried(member('second', 2, { ownerReferences })), `ok | ${differs(FIELD, 2, other, 1)}`);

  await queue.add(member('second', 1));
  await queue.settle();
  t.strictSame([queue.waiting(), await tried(member('third', 2))], [[], 'ok']);
});
