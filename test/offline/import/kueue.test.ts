import t from 'tap';
import { GPU, namespace, range } from '../../builders.ts';
import {
  checked,
  foreign,
  granted,
  imported,
  named,
  noted,
  pods,
  PREEMPTIBLE,
  profiles,
  verdicts,
} from './import-text.ts';

const kueue = (kind, version = 'v1beta2') => foreign(`kueue.x-k8s.io/${version}`, kind);
const groupsOf = (name, byFlavor) => [
  {
    coveredResources: [name],
    flavors: Object.entries(byFlavor).map(([flavor, [nominalQuota, borrowingLimit, lendingLimit]]) => ({
      name: flavor,
      resources: [{ name, nominalQuota, borrowingLimit, lendingLimit }],
    })),
  },
];
const queue = (name, byFlavor, { resource = GPU, version = undefined, ...spec } = {}) =>
  kueue('ClusterQueue', version)(name, {
    namespaceSelector: {},
    resourceGroups: groupsOf(resource, byFlavor),
    ...spec,
  });
const local = (ns, clusterQueue, name = 'jobs') =>
  kueue('LocalQueue')(name, { clusterQueue }, { namespace: ns });
const flavor = (name, nodeLabels?) => kueue('ResourceFlavor')(name, nodeLabels && { nodeLabels });
const namespaces = ['a', 'b', 'c'].map((name) => namespace(name));
const inLab = { cohortName: 'lab' };

t.test(
  'a nominal quota is a share, a borrowing limit caps preemptible pods, and a cohort is the pool',
  async (t) => {
    const result = imported(
      flavor('any'),
      queue('vision', { any: [2, 1] }, { cohort: 'lab', version: 'v1beta1' }),
      queue('speech', { any: [4] }, inLab),
      queue('solo', { any: [1] }),
      local('a', 'vision'),
      local('b', 'speech'),
      local('c', 'solo'),
    );
    t.strictSame(granted(result), {
      'ClusterQueue vision': { gpu: 2, 'gpu/preemptible': 1 },
      'ClusterQueue speech': { gpu: 4, 'gpu/preemptible': 6 },
      'ClusterQueue solo': { gpu: 1, 'gpu/preemptible': 1 },
      'Cohort lab': { gpu: 6 },
      'Cohort solo/alone': { gpu: 1 },
    });
    const lent = { gpus: 1, ...PREEMPTIBLE };
    const all = pods(
      ['a', { gpus: 2 }],
      ['a', lent],
      ['a', lent],
      ['a', { gpus: 1 }],
      ['c', { gpus: 1 }],
      ['c', lent],
    );
    t.strictSame(await verdicts(result, ...namespaces, ...all), [
      'admitted',
      'admitted',
      'queued',
      'queued',
      'admitted',
      'queued',
    ]);
  },
);

t.test('the notes name a queue that preemptible pods cannot fill, and what stands for preemption', (t) => {
  const notes = noted(
    imported(
      flavor('any'),
      queue('vision', { any: [2, 1] }, { ...inLab, preemption: { reclaimWithinCohort: 'Any' } }),
      queue('speech', { any: [4] }, inLab),
      local('a', 'vision'),
      local('b', 'speech'),
    ),
  );
  t.match(notes, /cannot fill the share of vision \(1 for a share of 2\); .* the grant of gpu\/preemptible/);
  t.match(notes, /vision: spec.preemption was not carried over: .* berth.dev\/priority/);
  t.notMatch(notes, /no such field|speech: spec.preemption/);
  t.end();
});

t.test('flavors that a label tells apart are limited models, and others are added up', async (t) => {
  const rest = [queue('vision', { big: [1], small: [2] }), local('a', 'vision')];
  const result = imported(flavor('big', { card: 'h100' }), flavor('small', { card: 'l4' }), ...rest);
  t.strictSame(granted(result), { 'ClusterQueue vision': { gpu: 3, 'gpu/big': 1, 'gpu/small': 2 } });
  const on = (card, gpus) => ['a', { gpus, nodeSelector: { card } }];
  t.strictSame(await verdicts(result, ...namespaces, ...pods(on('h100', 1), on('l4', 2))), [
    'admitted',
    'admitted',
  ]);
  t.strictSame(await verdicts(result, ...namespaces, ...pods(on('h100', 1), on('h100', 1))), [
    'admitted',
    'queued',
  ]);

  const added = imported(flavor('big'), flavor('small'), ...rest);
  t.strictSame(granted(added), { 'ClusterQueue vision': { gpu: 3 } });
  t.match(noted(added), 'the flavors big, small were added up');
});

t.test('while limits only warn, that of each model includes what the queue could borrow', async (t) => {
  const objects = [
    flavor('big', { card: 'h100' }),
    flavor('small', { card: 'l4' }),
    queue('vision', { big: [1, 3], small: [2] }, inLab),
    queue('speech', { big: [5] }, inLab),
  ];
  t.match(granted(imported(...objects)), {
    'ClusterQueue vision': { gpu: 6, 'gpu/big': 4, 'gpu/small': 2 },
    'ClusterQueue speech': { gpu: 6, 'gpu/big': 6 },
  });
  t.strictSame(
    granted(imported(...objects, local('a', 'vision')))['ClusterQueue vision'],
    { gpu: 3, 'gpu/big': 1, 'gpu/small': 2, 'gpu/preemptible': 5 },
    'where the profile lends, each is a share',
  );
});

t.test('a LocalQueue that names no ClusterQueue gets a note, and the rest is imported', async (t) => {
  const result = imported(queue('vision', { any: [1] }), local('a', 'vision'), local('b', undefined));
  t.strictSame(granted(result), { 'ClusterQueue vision': { gpu: 1 } });
  t.match(noted(result), 'LocalQueue b/jobs: was not carried over: it names no ClusterQueue');
});

const cohort = (name, parentName, byFlavor?, resource = GPU) =>
  kueue('Cohort')(name, { parentName, resourceGroups: byFlavor && groupsOf(resource, byFlavor) });
/** Two queues are in an inner cohort, which has 1 of its own and may borrow `limit`. A third is just below the root. */
const unevenTree = (limit, resource = GPU) => [
  cohort('org', undefined, { any: [2] }, resource),
  cohort('lab', 'org', { any: [1, limit] }, resource),
  queue('vision', { any: [2] }, { ...inLab, resource }),
  queue('speech', { any: [3] }, { ...inLab, resource }),
  queue('ops', { any: [4, 1] }, { cohortName: 'org', resource }),
];
const locals = [local('a', 'vision'), local('b', 'speech'), local('c', 'ops')];

t.test('an inner cohort is a department, and a queue that has none is its own', async (t) => {
  const result = imported(...unevenTree(undefined), ...locals);
  t.strictSame(profiles(result)[0].spec.sharing, { pool: 'Cohort', shares: ['ClusterQueue', 'InnerCohort'] });
  t.strictSame(granted(result), {
    'ClusterQueue vision': { gpu: 2, 'gpu/preemptible': 12 },
    'ClusterQueue speech': { gpu: 3, 'gpu/preemptible': 12 },
    'ClusterQueue ops': { gpu: 4, 'gpu/preemptible': 1 },
    'InnerCohort lab': { gpu: 6, 'gpu/preemptible': 12 },
    'InnerCohort ops/alone': { gpu: 4, 'gpu/preemptible': 1 },
    'Cohort org': { gpu: 12 },
  });
  t.notMatch(noted(result), /Cohort (lab|org):|could use now/);
  const all = pods(
    ['c', { gpus: 4 }],
    ['c', { gpus: 1, ...PREEMPTIBLE }],
    ['a', { gpus: 7, ...PREEMPTIBLE }],
  );
  t.strictSame(await verdicts(result, ...namespaces, ...all), ['admitted', 'admitted', 'admitted']);
});

t.test('the queues of a cohort that may borrow nothing still borrow from each other', async (t) => {
  const result = imported(...unevenTree(0), ...locals);
  t.match(noted(result), 'the most that lab could use now limits only the preemptible pods there');
  const all = pods(['a', { gpus: 6, ...PREEMPTIBLE }], ['a', { gpus: 1, ...PREEMPTIBLE }]);
  t.strictSame(await verdicts(result, ...namespaces, ...all), ['admitted', 'queued']);
});

t.test(
  "where nothing is lent, an inner cohort's limit is its quota and its borrowing together",
  async (t) => {
    t.hasStrict(granted(imported(...unevenTree(1))), {
      'ClusterQueue vision': { gpu: 7 },
      'InnerCohort lab': { gpu: 7, 'gpu/preemptible': undefined },
    });
    const all = pods(
      ...[
        ['a', 5],
        ['b', 3],
        ['b', 2],
        ['c', 5],
      ].map(([ns, cpu]) => [ns, { requests: { cpu } }]),
    );
    t.strictSame(await verdicts(imported(...unevenTree(1, 'cpu'), ...locals), ...namespaces, ...all), [
      'admitted',
      'refused',
      'admitted',
      'admitted',
    ]);
  },
);

t.test('a department has a share of each model', async (t) => {
  const result = imported(
    flavor('big', { card: 'h100' }),
    flavor('small', { card: 'l4' }),
    cohort('lab', 'org', { big: [1, 1], small: [0, 0] }),
    queue('vision', { big: [1], small: [2] }, inLab),
    queue('ops', { big: [4], small: [4] }, { cohortName: 'org' }),
    local('a', 'vision'),
  );
  t.strictSame(granted(result)['InnerCohort lab'], {
    gpu: 4,
    'gpu/big': 2,
    'gpu/small': 2,
    'gpu/preemptible': 5,
  });
  t.strictSame(await verdicts(result, ...namespaces), []);
});

t.test('levels that a profile has no room for are named', async (t) => {
  const deep = imported(
    ...range(7).map((i) => cohort(`c${i + 1}`, `c${i}`)),
    queue('vision', { any: [1] }, { cohortName: 'c7' }),
    local('a', 'vision'),
  );
  t.strictSame(
    profiles(deep)[0].spec.consumers.map(({ name }) => name),
    ['vision', 'c6', 'c5', 'c4', 'c3', 'c2', 'c1', 'c0'],
  );
  t.match(
    noted(deep),
    'the shares and limits of c7 were not carried over, as a profile has at most 6 levels',
  );
  t.strictSame(await verdicts(deep, ...namespaces, ...pods(['a', { gpus: 1 }])), ['admitted']);

  const wide = imported(
    cohort('lab', 'org'),
    ...range(400).map((i) => queue(`queue-${i}`, { any: [1] }, { cohortName: i % 2 ? 'lab' : 'org' })),
    namespace('a', { 'cluster-queue': 'queue-1' }),
  );
  t.strictSame(profiles(wide)[0].spec.sharing, { pool: 'Cohort' });
  t.match(noted(wide), 'the shares and limits of lab were not carried over, as their queues are too many');
});

t.test('what a tree of cohorts loses is named', async (t) => {
  const result = imported(
    cohort('lab', 'org', { any: [0, undefined, 1] }),
    queue('vision', { any: [2, undefined, 1] }, { ...inLab, stopPolicy: 'Hold' }),
    queue('idle', { any: [3] }, inLab),
    local('a', 'vision'),
  );
  t.strictSame(granted(result)['Cohort org'], { gpu: 5 });
  for (const note of [
    /ClusterQueue vision: not carried over, .*resources\[0\].lendingLimit, spec.stopPolicy/,
    /Cohort lab: not carried over, .*lendingLimit/,
    /ClusterQueue idle: its limits were not carried over, as no namespace pays/,
    /ResourceFlavor any is not among the inputs/,
  ])
    t.match(noted(result), note);
  t.throws(() => imported(cohort('x', 'v'), cohort('v', 'x')), {
    message: /^f:5: its parents form a cycle: x, v, x/,
  });
});

t.test("a second import keeps an admin's settings of sharing, and follows the tree", async (t) => {
  const [profile] = profiles(imported(...unevenTree(0), ...locals));
  const settings = { halfLife: '1h', keepFree: [{ resourceType: 'gpu', amount: 1 }] };
  Object.assign(profile.spec.sharing, settings);
  const flat = imported(profile, queue('vision', { any: [2] }, inLab), local('a', 'vision'));
  t.strictSame(profiles(flat)[0].spec.sharing, { pool: 'Cohort', ...settings });
});

t.test('cpu is limited to what a queue could use, within its cohort', async (t) => {
  const cpu = { resource: 'cpu', ...inLab };
  const result = imported(
    queue('vision', { any: [2, 1] }, cpu),
    queue('speech', { any: [2] }, cpu),
    local('a', 'vision'),
    local('b', 'speech'),
  );
  t.match(noted(result), 'no queue is guaranteed its share of cpu');
  const all = pods(
    ...[
      ['a', 4],
      ['a', 3],
      ['b', 2],
      ['b', 1],
      ['c', 9],
    ].map(([ns, cpu]) => [ns, { requests: { cpu } }]),
  );
  t.strictSame(await verdicts(result, ...namespaces, ...all), [
    'refused',
    'admitted',
    'refused',
    'admitted',
    'admitted',
  ]);
});

t.test('a queue gets no device that it does not cover, and no limit on anything else', async (t) => {
  const result = imported(
    queue('vision', { any: [2] }),
    queue('etl', { other: [2] }, { resource: 'cpu' }),
    local('a', 'vision'),
    local('b', 'etl'),
  );
  t.strictSame(granted(result), {
    'ClusterQueue vision': { gpu: 2 },
    'ClusterQueue etl': { gpu: 0, cpu: 2 },
  });
  t.match(noted(result), 'vision: it does not cover cpu, so it gets no limit on that');
});

t.test('without LocalQueues, selectors that do not overlap say who pays', async (t) => {
  const of = (team) => ({ namespaceSelector: { matchLabels: { team } } });
  const result = imported(queue('vision', { any: [1] }, of('a')), queue('speech', { any: [2] }, of('b')));
  t.strictSame(
    await verdicts(
      result,
      ...namespaces,
      ...pods(['a', { gpus: 1 }], ['a', { gpus: 1 }], ['b', { gpus: 2 }]),
    ),
    ['admitted', 'queued', 'admitted'],
  );
  t.match(
    noted(imported(queue('vision', { any: [1] }, of('a')), local('b', 'vision'), ...namespaces)),
    'the namespaceSelector of vision does not select b',
  );
});

t.test('where who pays cannot be told, limits only warn until namespaces are labelled', async (t) => {
  const queues = [queue('vision', { any: [1] }, inLab), queue('speech', { any: [1] }, inLab)];
  const cases = [
    [[], 'nothing says which namespace uses which'],
    [[local('a', 'speech'), local('a', 'vision', 'default')], 'more than one is used in a (taken as vision)'],
    [range(500).map((i) => local(`team-${i}`, 'vision')), 'too many to list'],
  ];
  for (const [locals, cause] of cases) {
    const result = imported(...queues, ...locals);
    t.match(noted(result), cause);
    t.match(profiles(result), [{ spec: { whenExhausted: 'Warn', sharing: undefined } }]);
    t.match(await checked(result, ...namespaces, ...pods(['a', { gpus: 9 }])), [{ verdict: 'admitted' }]);
  }
  const told = namespace('a', { 'cluster-queue': 'speech' });
  const result = imported(...queues, ...cases[1][0], told);
  t.strictSame(await verdicts(result, told, ...pods(['a', { gpus: 1 }], ['a', { gpus: 1 }])), [
    'admitted',
    'queued',
  ]);
});

t.test("a resource that may exist only in Kueue's configuration is named", async (t) => {
  const of = (resource) => noted(imported(queue('vision', { any: [1] }, { resource }), local('a', 'vision')));
  t.match(of('example.com/cards'), 'example.com/cards is taken to be an extended resource');
  t.match(of('credits'), 'vision: credits was not carried over');
});

t.test('a queue that is given twice counts once', async (t) => {
  const result = imported(
    queue('vision', { any: [1] }, inLab),
    queue('vision', { any: [2] }, inLab),
    local('a', 'vision'),
  );
  t.strictSame(granted(result)['Cohort lab'], { gpu: 2 });
  t.match(result.notes[0], /^f:1: passed over, as the ClusterQueue at f:\d+ has the same name/);
});

t.test('queues share one profile whether or not they are named after their namespaces', async (t) => {
  const objects = [
    queue('a', { any: [1] }, inLab),
    queue('speech', { any: [1] }, inLab),
    local('a', 'a'),
    local('b', 'speech'),
  ];
  const result = imported(...objects);
  t.strictSame(
    named(result).filter((one) => !one.startsWith('ResourceGrant')),
    ['DeviceProfile gpu'],
  );
  t.strictSame(
    imported(...objects, ...profiles(result)).manifests,
    result.manifests,
    'and a second import is the same',
  );
});
