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

t.test('a tree of cohorts is one pool, and what that loses is named', async (t) => {
  const cohort = kueue('Cohort');
  const result = imported(
    cohort('org', { resourceGroups: groupsOf(GPU, { any: [10] }) }),
    cohort('lab', { parentName: 'org', resourceGroups: groupsOf(GPU, { any: [0, 1] }) }),
    queue('vision', { any: [2, undefined, 1] }, { ...inLab, stopPolicy: 'Hold' }),
    queue('idle', { any: [3] }, inLab),
    local('a', 'vision'),
  );
  t.strictSame(granted(result)['Cohort org'], { gpu: 15 });
  for (const note of [
    /ClusterQueue vision: not carried over, .*resources\[0\].lendingLimit, spec.stopPolicy/,
    /Cohort lab: not carried over, .*borrowingLimit/,
    /Cohort lab: Berth has one level of pool/,
    /ClusterQueue idle: its limits were not carried over, as no namespace pays/,
    /ResourceFlavor any is not among the inputs/,
  ])
    t.match(noted(result), note);
  t.throws(() => imported(cohort('x', { parentName: 'v' }), cohort('v', { parentName: 'x' })), {
    message: /^f:5: its parents form a cycle: x, v, x/,
  });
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
