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

t.test('a guarantee, which Volcano keeps free and Berth lends, gets a note', async (t) => {
  const { notes } = imported(
    queue('serve', { deserved: { [GPU]: 6 }, guarantee: { resource: { [GPU]: 2 } } }),
    queue('train', { deserved: { [GPU]: 6 }, guarantee: { resource: { [GPU]: 0 } } }),
    ...namespaces,
  );
  t.strictSame(
    notes.filter((text) => text.includes('guarantee')),
    [
      'Queue serve: Volcano keeps its guarantee of 2 nvidia.com/gpu free, and Berth lends that while it is idle, so its pods may wait for borrowers to be evicted',
    ],
  );
});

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
