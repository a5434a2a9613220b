// What an admin is told of a tree of shares, and of the other settings of `sharing`.
import t from 'tap';
import { sharesFit } from '../../src/controllers/shares-fit.ts';
import { checkPolicies } from '../../src/operations/policy-checks.ts';
import { grant, job, MODEL_LABEL, namespace, plainProfile, pod, TOGETHER } from '../builders.ts';
import { clusterWith, verdictOf } from '../cluster.ts';
import { mistakesOf, warningsOf, yamlOf } from '../offline/check-text.ts';
import { poolGrant, preemptible, PREEMPTIBLE, sharingSpec } from './builders.ts';

const NAMES = { Cluster: 'all', User: '{{ user }}' };
const consumersOf = (kinds) =>
  kinds.split(' ').map((kind) => ({
    kind,
    name: NAMES[kind] ?? `{{ namespaceObject.metadata.labels.${kind.toLowerCase()} }}`,
  }));
const MODELS = {
  modelLabel: MODEL_LABEL,
  models: [
    { name: 'h100', limited: true, memory: '80Gi', labelValues: ['h100'] },
    { name: 'l4', memory: '24Gi', labelValues: ['l4'] },
  ],
};
const TREE = { shares: ['Team', 'Department'] };
const profile = (sharing, kinds = 'Team Department Cluster', spec = {}) =>
  plainProfile(sharingSpec(sharing, { consumers: consumersOf(kinds), ...spec }));
const keeping = (...types) => ({ keepFree: types.map((resourceType) => ({ resourceType, amount: 1 })) });

t.test('the webhook and check refuse a mistake in the same words', async (t) => {
  const ofShares = (shares, message, kinds?) => [
    profile({ shares }, kinds),
    `spec.sharing.shares: ${message}`,
  ];
  const ofKept = (type, message) => [
    profile(keeping('gpu', type), undefined, MODELS),
    `spec.sharing.keepFree[1].resourceType: ${message}`,
  ];
  const gap = 'and every consumer from the team to the pool has a share; write';
  const cases = [
    ofShares(
      ['Department', 'Team'],
      'must be in the order of spec.consumers, with the team first; write [Team, Department], or reorder spec.consumers',
    ),
    ofShares(['Team'], `leaves out Department, ${gap} [Team, Department], or reorder spec.consumers`),
    ofShares(
      ['Team', 'Division'],
      `leaves out Department, ${gap} [Team, Department, Division], or reorder spec.consumers`,
      'Team Department Division Cluster',
    ),
    ofShares(['Team', 'department'], 'no consumer has the kind "department"; did you mean "Department"?'),
    ofShares(['Faculty'], 'no consumer has the kind "Faculty"; choose from Team, Department'),
    ofShares(['Team', 'Team', 'Department'], 'names Team twice; list each level once'),
    ofShares(
      ['Department', 'Cluster'],
      '"Cluster" is the pool, which lends and has no share; remove it from this list',
    ),
    ofShares(
      ['Team', 'Site'],
      '"Site" comes after the pool in spec.consumers; move it before Cluster, or remove it from this list',
      'Team Cluster Site',
    ),
    ofShares(
      ['Department', 'Team'],
      'more than one consumer has the kind "Team"; give each level a kind of its own',
      'Team Department Team Cluster',
    ),
    [
      profile({ ...TREE, pool: 'Clutser' }),
      'spec.sharing.pool: no consumer has the kind "Clutser"; did you mean "Cluster"?',
    ],
    [
      profile({ shares: ['User', 'Team'] }, 'User Team Cluster'),
      'spec.consumers[0]: with spec.sharing, a consumer that reads user must come before the team, which is the first of spec.sharing.shares',
    ],
    [
      profile({ halfLife: '7d' }),
      'spec.sharing.halfLife: "7d" is not a duration such as 90s, 15m or 1h30m; the largest unit is h',
    ],
    [profile({ maxProtectionTime: '5ms' }), 'spec.sharing.maxProtectionTime: must be at least 1s'],
    [
      profile({ rebalanceAfter: '0s' }),
      'spec.sharing.rebalanceAfter: must be at least 1s; to move no loan, remove the field',
    ],
    [
      profile(keeping('gpu', 'gpu')),
      'spec.sharing.keepFree: names the type gpu twice; add the amounts together',
    ],
    ofKept('gpu/h10', '"gpu/h10" is not a type that this profile lends; did you mean "gpu/h100"?'),
    ofKept(
      'gpu/preemptible',
      '"gpu/preemptible" is not a type that this profile lends; choose from gpu, gpu/h100',
    ),
    ofKept('gpu/l4', 'the pool has no limit on gpu/l4; set limited: true on the model l4'),
    ofKept('gpu/memory', 'the pool has no limit on gpu/memory; set spec.limitMemory'),
  ];
  for (const [object, message] of cases) {
    t.equal(verdictOf(await clusterWith().apply(object)), `422 ${message}`);
    t.matchOnly(await mistakesOf(yamlOf(object)), [message]);
  }
});

t.test('what is valid is taken with no word about sharing', async (t) => {
  const cases = [
    profile(TREE, 'User Team Department Cluster Site'),
    profile({ shares: ['Department'] }),
    profile({}),
    profile({}, 'Team Team Cluster'),
    profile({ minRunTime: '0s', halfLife: '0s', maxProtectionTime: '0s', rebalanceAfter: '1s' }),
    profile(keeping('gpu', 'gpu/h100', 'gpu/memory'), undefined, { ...MODELS, limitMemory: true }),
  ];
  for (const object of cases) {
    const answer = await clusterWith().apply(object);
    t.equal(verdictOf(answer), 'ok');
    t.notMatch(answer.warnings.join(), 'sharing');
  }
});

t.test('a rebalanceAfter below minRunTime gets a warning', async (t) => {
  const object = profile({ minRunTime: '10m', rebalanceAfter: '5m' });
  const warning =
    'spec.sharing.rebalanceAfter is 5m, but no loan is moved before its minRunTime of 10m; raise the one, or lower the other';
  t.strictSame((await clusterWith().apply(object)).warnings, [warning]);
  t.matchOnly(await warningsOf(object), [warning]);
});

const member = (name, team, department) => namespace(name, { team, department });
const department = (name, allowances, spec = {}) => grant(name, allowances, { kind: 'Department', ...spec });
/** Teams `a` and `b` are in biology, and `c` is in physics. All the shares just fit. */
const university = (sharing = {}, spec = {}) => [
  member('a', 'a', 'biology'),
  member('b', 'b', 'biology'),
  member('c', 'c', 'physics'),
  profile({ ...TREE, ...sharing }, undefined, spec),
  poolGrant({ gpu: 12 }),
  grant('*', { gpu: 4, 'gpu/preemptible': 12 }, { name: 'every-team' }),
  department('biology', { gpu: 8, 'gpu/preemptible': 12 }),
  department('physics', { gpu: 4, 'gpu/preemptible': 12 }),
];
const SO = ', so not every share can be had at once';

t.test('SharesFit and check say what is wrong at each level', async (t) => {
  const keep = (resourceType, amount) => ({ keepFree: [{ resourceType, amount }] });
  const withH100s = (amount) => [
    ...university(keep('gpu/h100', amount), MODELS),
    poolGrant({ gpu: 12, 'gpu/h100': 4 }),
  ];
  const cases = [
    [university(), 'SharesFit'],
    [
      [...university(), member('d', 'd', 'physics')],
      'SharesExceedPool',
      `Department physics, gpu has 4 for shares of 8${SO}`,
    ],
    [
      [...university(), poolGrant({ gpu: 11 })],
      'SharesExceedPool',
      `Cluster all, gpu has 11 for shares of 12${SO}`,
    ],
    [
      [
        ...university(),
        department('physics', { gpu: 4, 'gpu/preemptible': 1 }, { notAfter: '2100-01-01T00:00:00Z' }),
      ],
      'SharesWillExceedPool',
      `Department physics, gpu will have 0 for shares of 4 from 2100-01-01T00:00:00Z${SO}`,
    ],
    [
      [...university(), member('c-too', 'c', 'biology'), grant('c', { gpu: 0 })],
      'SharesNotATree',
      'the shares are not a tree, as these have namespaces under more than one parent: Team c (in Department biology, Department physics); label the namespaces of each alike',
    ],
    [
      [...university(), department('physics', { gpu: 4 })],
      'NoPreemptibleGrant',
      'no active grant gives Department physics any gpu/preemptible, so no preemptible pod can run there, whatever its team may borrow; grant some at every level',
    ],
    [[...university(), department('physics', { gpu: 4, 'gpu/preemptible': 0 })], 'SharesFit'],
    [[...university(), department('physics', { gpu: 4 }), grant('c', { 'gpu/preemptible': 0 })], 'SharesFit'],
    [university(keep('gpu', 11)), 'SharesFit'],
    [
      university(keep('gpu', 12)),
      'NothingToLend',
      'Cluster all, gpu has 12 and keeps 12 free, which leaves nothing to lend; lower spec.sharing.keepFree',
    ],
    [withH100s(4), 'SharesFit'],
    [
      withH100s(5),
      'NothingToLend',
      'Cluster all, gpu/h100 has 4 and keeps 5 free, which leaves nothing to lend; lower spec.sharing.keepFree',
    ],
  ];
  for (const [objects, reason, message] of cases) {
    const { view } = clusterWith(...objects);
    const [condition] = sharesFit(view)(view.policies.profiles[0], {});
    t.hasStrict(condition, message ? { status: 'False', reason, message } : { status: 'True', reason });
    const said = (await warningsOf(...objects)).flatMap((text) => text.split('DeviceProfile gpu: ').slice(1));
    t.strictSame(said, message ? [message] : []);
  }
});

t.test('doctor has a headline for each fault, and the condition gives the rest', async (t) => {
  const cases = [
    [[...university(), member('c-too', 'c', 'biology')], 'has shares that are not a tree'],
    [
      [...university(), department('physics', { gpu: 4 })],
      'has a department that can run nothing preemptible',
    ],
    [university({ keepFree: [{ resourceType: 'gpu', amount: 12 }] }), 'has a pool with nothing to lend'],
  ];
  for (const [objects, headline] of cases) {
    const { view } = clusterWith(...objects);
    const [condition] = sharesFit(view)(view.policies.profiles[0], {});
    const stored = { ...profile(TREE), status: { conditions: [condition] } };
    const client = { forEach: async ({ kind }, visit) => kind === stored.kind && visit(stored) };
    t.strictSame((await checkPolicies(client)).at(-1), {
      status: 'warn',
      message: `DeviceProfile gpu ${headline}`,
      remedy: condition.message,
    });
  }
});

t.test('check shows the form of a duration, or of keepFree, that was given as a number', async (t) => {
  t.matchOnly(await mistakesOf(yamlOf(profile({ minRunTime: 600, keepFree: 2 }))), [
    /spec.sharing.minRunTime: must be a duration such as 90s, 15m or 1h30m; for seconds, write 600s$/,
    /spec.sharing.keepFree: must be a list such as \[\{ resourceType: gpu, amount: 2 \}\]$/,
  ]);
});

t.test('a team may have namespaces in two pools', async (t) => {
  const { view } = clusterWith(
    member('a', 'a', 'biology'),
    member('b', 'a', 'physics'),
    profile({ pool: 'Department' }, 'Team Department'),
  );
  t.match(sharesFit(view)(view.policies.profiles[0], {}), [{ status: 'True' }]);
});

t.test('a grant that overbooks any level warns on apply', async (t) => {
  const cases = [
    [grant('a', { gpu: 5 }), 'Department biology, gpu has 8 for shares of 9'],
    [department('physics', { gpu: 5, 'gpu/preemptible': 12 }), 'Cluster all, gpu has 12 for shares of 13'],
    [
      department('physics', { gpu: 3, 'gpu/preemptible': 12 }),
      'Department physics, gpu has 3 for shares of 4',
    ],
  ];
  for (const [edit, warning] of cases)
    t.strictSame((await clusterWith(...university()).apply(edit)).warnings, [warning + SO]);
});

t.test('a department with no grant for preemptible pods is named to whoever meets it', async (t) => {
  const objects = [...university(), department('physics', { gpu: 4 })];
  const told =
    'Department physics, gpu/preemptible: requested 1, used 0, limited 0, so nothing preemptible can run in this Department';
  const sweep = job('c', 'sweep', 1, { gpus: 1, labels: PREEMPTIBLE });
  for (const object of [preemptible('c', 'p'), sweep])
    t.match((await clusterWith(...objects).apply(object)).warnings.join(), told);

  const flat = clusterWith(...objects, profile({}, 'Team Cluster'));
  t.strictSame((await flat.apply(profile(TREE))).warnings, [
    'this cuts off 1 namespace (c) from gpu/preemptible: no active grant gives Department physics any',
  ]);
});

t.test('under a limit of 0, a Job is told to ask for a grant, and nothing else', async (t) => {
  for (const labels of [PREEMPTIBLE, { ...PREEMPTIBLE, ...TOGETHER }]) {
    const cluster = clusterWith(...university(), department('physics', { gpu: 4 }));
    const { warnings } = await cluster.apply(job('c', 'sweep', 4, { gpus: 1, labels }));
    t.match(warnings.at(-1), /in this Department; ask for a grant of gpu\/preemptible$/);
  }
});

t.test('a grant that leaves its department none for preemptible pods warns on apply', async (t) => {
  const warningsOn = async (edit, ...stored) =>
    (await clusterWith(...university(), ...stored).apply(edit)).warnings;
  const lacking = department('physics', { gpu: 4 });
  t.matchOnly(await warningsOn(lacking), ['no active grant gives Department physics any gpu/preemptible']);
  t.strictSame(await warningsOn(department('physics', { gpu: 4, 'gpu/preemptible': 0 })), []);
  t.strictSame(await warningsOn(department('biology', { gpu: 8, 'gpu/preemptible': 9 }), lacking), []);
});

t.test('a grant for a pool that the profile does not name warns on apply, and in check', async (t) => {
  const stray = poolGrant({ gpu: 12 }, 'main');
  const told =
    'no pod can use this grant of gpu, as DeviceProfile gpu charges Cluster all, and never Cluster main; correct spec.consumer.name';
  t.strictSame((await clusterWith(...university()).apply(stray)).warnings, [told]);
  t.matchOnly(await warningsOf(...university(), stray), [told]);
  for (const fine of [
    poolGrant({ gpu: 12 }),
    grant('*', { gpu: 12 }, { kind: 'Cluster', name: 'every-pool' }),
  ])
    t.strictSame((await clusterWith(...university()).apply(fine)).warnings, []);
});

t.test('a Job that lacks room is told if loans may be evicted for it', async (t) => {
  const annotations = { 'berth.dev/workload': '{"preemptible":true}' };
  const loan = (ns, gpus) => preemptible(ns, 'loan', { gpus, metadata: { annotations } });
  const loans = [loan('a', 8), loan('b', 4)];
  const firm = ['a', 'b', 'c'].map((ns) => pod(ns, 'firm', { gpus: 4 }));
  const ownCap = [grant('a', { 'gpu/preemptible': 8 }), loans[0]];
  const sweep = (ns, count, labels = {}) =>
    job(ns, 'sweep', count, { gpus: 1, labels: { ...PREEMPTIBLE, ...labels } });
  const urgent = (ns) => {
    const object = sweep(ns, 2);
    object.spec.template.metadata.annotations = { 'berth.dev/priority': '10' };
    return object;
  };
  for (const [what, running, object, expected] of [
    ['an owner', loans, sweep('c', 6), true],
    ["an owner's group", loans, sweep('c', 4, TOGETHER), true],
    ['a group beyond every share', loans, sweep('c', 5, TOGETHER), false],
    ["within its department's share", [pod('a', 'firm', { gpus: 4 }), loan('c', 8)], sweep('a', 2), true],
    ['a borrower', loans, sweep('a', 2), false],
    ['a borrower with a priority', loans, urgent('a'), true],
    ["at its team's cap", ownCap, sweep('a', 2), false],
    ["at its team's cap, with a priority", ownCap, urgent('a'), true],
    ['nothing is lent', firm, urgent('a'), false],
  ]) {
    const warning = (await clusterWith(...university(), ...running).apply(object)).warnings.at(-1);
    t.match(warning, 'will wait in the queue', what);
    t.equal(warning.includes(', though Berth may make room by evicting preemptible pods: '), expected, what);
  }
});
