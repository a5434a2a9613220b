import t from 'tap';
import { draClaim, GPU, gpus, namespace } from '../../builders.ts';
import { foreign, granted, imported, noted, pods, PREEMPTIBLE, profiles, verdicts } from './import-text.ts';

const queue = foreign('scheduling.volcano.sh/v1beta1', 'Queue');
const using = (name, queueName) => ({
  ...namespace(name),
  metadata: { name, annotations: { 'scheduling.volcano.sh/queue-name': queueName } },
});
const namespaces = [using('a', 'train'), using('b', 'serve')];

t.test(
  'what a queue deserves or is guaranteed is its share, and it borrows up to its capability',
  async (t) => {
    const queues = [
      queue('train', { weight: 3, deserved: { [GPU]: 2 }, capability: { [GPU]: 3 } }),
      queue('serve', { deserved: { [GPU]: 1 }, guarantee: { resource: { [GPU]: 4 } } }),
    ];
    const result = imported(...queues, queue('root', { capability: { [GPU]: 8 } }), ...namespaces);
    t.strictSame(granted(result), {
      'Queue train': { gpu: 2, 'gpu/preemptible': 1 },
      'Queue serve': { gpu: 4, 'gpu/preemptible': 8 },
      'Cluster all': { gpu: 8 },
    });
    t.match(noted(result), /Queue train: not carried over, .*: spec.weight/);
    const lent = ['a', { gpus: 1, ...PREEMPTIBLE }];
    t.strictSame(await verdicts(result, ...namespaces, ...pods(['a', { gpus: 2 }], lent, lent)), [
      'admitted',
      'admitted',
      'queued',
    ]);

    const rootless = imported(...queues, ...namespaces);
    t.strictSame(granted(rootless)['Cluster all'], { gpu: 6 });
    t.match(noted(rootless), 'no root Queue has a capability of nvidia.com/gpu');
  },
);

const guarantee = (amount) => ({ guarantee: { resource: { [GPU]: amount } } });
const deserved = (amount) => ({ deserved: { [GPU]: amount } });
const borrowers = (ns, ...amounts) => pods(...amounts.map((gpus) => [ns, { gpus, ...PREEMPTIBLE }]));

t.test('a guarantee is not lent, even if no namespace uses its queue', async (t) => {
  const result = imported(
    queue('serve', { ...deserved(8), ...guarantee(4) }),
    queue('train', deserved(8)),
    namespaces[0],
  );
  t.strictSame(profiles(result)[0].spec.sharing, {
    pool: 'Cluster',
    keepFree: [{ resourceType: 'gpu', amount: 4 }],
  });
  t.matchOnly(
    result.notes.filter((text) => text.includes('guarantee')),
    ['the guarantees add up to a keepFree of 4; Volcano holds each for its own queue'],
  );
  t.strictSame(await verdicts(result, namespaces[0], ...borrowers('a', 12, 1)), ['admitted', 'queued']);
});

t.test("a parent is a department, whose guarantee includes its children's", async (t) => {
  const users = [...namespaces, using('c', 'ops')];
  const result = imported(
    queue('root', { capability: { [GPU]: 16 } }),
    queue('research', { ...deserved(8), ...guarantee(3), capability: { [GPU]: 10 } }),
    queue('train', { parent: 'research', ...deserved(4) }),
    queue('serve', { parent: 'research', ...deserved(2), ...guarantee(2) }),
    queue('ops', { ...deserved(8), ...guarantee(1) }),
    ...users,
  );
  t.strictSame(profiles(result)[0].spec.sharing, {
    pool: 'Cluster',
    shares: ['Queue', 'ParentQueue'],
    keepFree: [{ resourceType: 'gpu', amount: 4 }],
  });
  t.strictSame(granted(result), {
    'Queue train': { gpu: 4, 'gpu/preemptible': 16 },
    'Queue serve': { gpu: 2, 'gpu/preemptible': 16 },
    'Queue ops': { gpu: 8, 'gpu/preemptible': 16 },
    'ParentQueue research': { gpu: 8, 'gpu/preemptible': 10 },
    'ParentQueue ops/alone': { gpu: 8, 'gpu/preemptible': 16 },
    'Cluster all': { gpu: 16 },
  });
  t.strictSame(await verdicts(result, ...users, ...borrowers('a', 10, 1)), ['admitted', 'queued']);
});

t.test(
  "a parent with no share has its children's, and a child with nothing has its capability",
  async (t) => {
    const result = imported(
      queue('research', { capability: { [GPU]: 6 } }),
      queue('lab', { parent: 'research' }),
      queue('train', { parent: 'lab', ...deserved(2) }),
      queue('serve', { parent: 'research' }),
      ...namespaces,
    );
    t.hasStrict(granted(result), {
      'Queue serve': { gpu: 6 },
      'ParentQueue2 lab': { gpu: 2 },
      'ParentQueue research': { gpu: 6 },
      'Cluster all': { gpu: 6 },
    });
    t.match(noted(result), "Queue serve: it has only its parent's capability of nvidia.com/gpu");
  },
);

t.test("a parent's capability limits its children together, and 0 cpu is no limit", async (t) => {
  const result = imported(
    queue('research', { capability: { cpu: 3 } }),
    queue('train', { parent: 'research', capability: { cpu: 2 } }),
    queue('serve', { parent: 'research', capability: { cpu: 0 }, deserved: { cpu: 1 } }),
    ...namespaces,
  );
  t.match(noted(result), 'Queue serve: its share of cpu was not carried over');
  const all = pods(
    ...[
      ['a', 3],
      ['a', 2],
      ['b', 2],
      ['b', 1],
    ].map(([ns, cpu]) => [ns, { requests: { cpu } }]),
  );
  t.strictSame(await verdicts(result, ...namespaces, ...all), ['refused', 'admitted', 'refused', 'admitted']);
});

t.test("a DeviceClass's count is carried over, and its capacities are named", async (t) => {
  const capability = { 'deviceclass/gpu.nvidia.com': 2, 'cores.deviceclass/gpu.nvidia.com': 800 };
  const result = imported(queue('train', { capability }), ...namespaces);
  t.match(noted(result), 'cores.deviceclass/gpu.nvidia.com was not carried over');
  t.strictSame(
    await verdicts(result, ...namespaces, draClaim('a', 'x', [gpus(2)]), draClaim('a', 'v', [gpus(1)])),
    ['admitted', 'refused'],
  );
});

t.test('queues that no namespace names only warn, and weights alone give nothing', async (t) => {
  const result = imported(queue('train', { capability: { [GPU]: 1 } }));
  t.match(profiles(result), [{ spec: { whenExhausted: 'Warn' } }]);
  t.match(noted(result), 'label each such namespace volcano-queue=NAME');
  t.strictSame(await verdicts(result), []);
  t.strictSame(imported(queue('train', { weight: 1 })).manifests, []);
});
