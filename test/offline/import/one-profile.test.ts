// `berth discover` and `berth import` on one cluster.
import t from 'tap';
import { inventoryOf, profilesIn } from '../../../src/offline/discover/inventory.ts';
import { discoverManifests } from '../../../src/offline/discover/known-devices.ts';
import { berth, draClaim, GPU, gpus, grant, MODEL_LABEL, namespace, plainProfile } from '../../builders.ts';
import { plain } from '../check-text.ts';
import {
  foreign,
  GPUS,
  granted,
  imported,
  inputsOf,
  noted,
  pods,
  profiles,
  quota,
  verdicts,
} from './import-text.ts';

const node = (name, product, labels = {}) => ({
  apiVersion: 'v1',
  kind: 'Node',
  metadata: { name, labels: { [MODEL_LABEL]: product, ...labels } },
  status: { allocatable: { [GPU]: '8' }, capacity: { [GPU]: '8' } },
});
const nodes = [node('one', 'NVIDIA-H100'), node('two', 'NVIDIA-L4')];
const two = quota('a', { [GPUS]: 2 });
const workload = [namespace('a'), ...pods(['a', { gpus: 2 }], ['a', { gpus: 1 }])];

function discovered(...objects) {
  const inputs = inputsOf(...objects);
  return plain(discoverManifests(inventoryOf(inputs), profilesIn(inputs)));
}

/** What `kubectl apply` of each in turn leaves. */
const applied = (...results) => ({
  manifests: [
    ...new Map(
      results.flatMap(({ manifests }) => manifests).map((one) => [`${one.kind}/${one.metadata.name}`, one]),
    ).values(),
  ],
});

t.test(
  'discover and import leave one profile for the GPUs, with both the models and the limits',
  async (t) => {
    const first = { discover: discovered(...nodes), import: imported(two) };
    const orders = {
      'both written, then applied': [first.discover, imported(two, ...nodes)],
      'import after discover': [first.discover, imported(two, ...profiles(first.discover))],
      'discover after import': [first.import, discovered(...nodes, ...profiles(first.import))],
    };
    for (const [order, results] of Object.entries(orders)) {
      const cluster = applied(...results);
      t.strictSame(
        profiles(cluster).map(({ metadata, spec }) => [metadata.name, spec.models.map(({ name }) => name)]),
        [['gpu', ['h100', 'l4']]],
        order,
      );
      t.strictSame(
        await verdicts(
          { manifests: cluster.manifests.filter(({ kind }) => kind !== 'LocalityPolicy') },
          ...nodes,
          ...workload,
        ),
        ['admitted', 'refused'],
        order,
      );
      t.match(noted(results[1]), /in one total|now counts toward its limits/, order);
    }
    t.match(noted(first.import), 'applying this erases any profile of that name');
  },
);

t.test('a second import gives what the first did', async (t) => {
  const first = imported(two, ...nodes);
  t.strictSame(imported(two, ...nodes, ...first.manifests).manifests, first.manifests);
});

t.test('a second import keeps the limits that an admin added to its profile', async (t) => {
  const [profile] = profiles(imported(two, ...nodes));
  profile.spec.models[0].limited = true;
  const again = imported(two, profile);
  t.strictSame(profiles(again), [profile]);
  t.match(noted(again), 'it still limits h100, which no imported grant gives');
});

t.test('an imported profile of another name keeps that name', async (t) => {
  const earlier = berth('DeviceProfile', 'nvidia.com-gpu', {
    extendedResources: [GPU],
    namespaceSelector: {
      matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values: ['a'] }],
    },
  });
  t.strictSame(profiles(imported(two, earlier)), [], "without the label, it is the admin's own");
  earlier.metadata.labels = { 'app.kubernetes.io/created-by': 'berth-import' };
  const again = imported(two, earlier, ...nodes);
  t.strictSame(granted(again), { 'Namespace a': { 'nvidia.com-gpu': 2 } });
  t.match(profiles(discovered(earlier, ...nodes)), [
    { metadata: { name: 'nvidia.com-gpu' }, spec: { whenExhausted: 'Deny' } },
  ]);
  const both = imported(two, earlier, ...profiles(discovered(...nodes)));
  t.match(noted(both), 'gpu also charges its devices; delete one of them');
});

t.test("an admin's own profile is left alone, and the imported limit applies as well", async (t) => {
  const own = plainProfile({ whenExhausted: 'Deny' }, 'cards');
  const result = imported(two, own);
  t.strictSame(profiles(result), []);
  t.match(noted(result), 'DeviceProfile cards: it is in use, and is left as it is');
  t.strictSame(await verdicts(result, own, grant('a', { cards: 9 }), ...workload), ['admitted', 'refused']);
});

t.test('limits on several resources of a GPU share a profile, and each still holds', async (t) => {
  const slice = 'nvidia.com/mig-1g.10gb';
  const result = imported(
    quota('a', {
      [GPUS]: 2,
      [`requests.${slice}`]: 1,
      'gpu.nvidia.com.deviceclass.resource.k8s.io/devices': 3,
    }),
  );
  t.equal(profiles(result).length, 1);
  const slices = ['a', { requests: { [slice]: '1' } }];
  const either = {
    name: 'gpu',
    firstAvailable: [3, 1].map((count) => ({ name: `n${count}`, deviceClassName: 'gpu.nvidia.com', count })),
  };
  const claims = [
    draClaim('a', 'w', [gpus(4)]),
    draClaim('a', 'x', [either]),
    draClaim('a', 'v', [gpus(1, { className: 'other' })]),
    draClaim('a', 'z', []),
  ];
  t.strictSame(
    await verdicts(
      result,
      namespace('a'),
      foreign('resource.k8s.io/v1', 'DeviceClass')('other', {
        selectors: [{ cel: { expression: "device.driver == 'other.example.com'" } }],
      }),
      ...claims,
      ...pods(['a', { gpus: 3 }], ['a', { gpus: 2 }], slices, slices),
    ),
    ['refused', 'admitted', 'admitted', 'admitted', 'refused', 'admitted', 'admitted', 'refused'],
  );
});

t.test("a model's weight does not loosen an imported limit", async (t) => {
  const shared = node('one', 'NVIDIA-L4-SHARED', { 'nvidia.com/gpu.replicas': '4' });
  const there = { nodeName: 'one' };
  t.strictSame(
    await verdicts(
      imported(two, shared),
      shared,
      namespace('a'),
      ...pods(['a', { gpus: 2, ...there }], ['a', { gpus: 1, ...there }]),
    ),
    ['admitted', 'refused'],
  );
});

t.test("Kueue's flavors limit the discovered models that they match", async (t) => {
  const kueue = (kind) => foreign('kueue.x-k8s.io/v1beta2', kind);
  const flavors = ['H100', 'L4'].map((card) =>
    kueue('ResourceFlavor')(`on-${card.toLowerCase()}`, { nodeLabels: { [MODEL_LABEL]: `NVIDIA-${card}` } }),
  );
  const queue = kueue('ClusterQueue')('vision', {
    namespaceSelector: { matchLabels: { team: 'a' } },
    resourceGroups: [
      {
        flavors: flavors.map(({ metadata: { name } }, i) => ({
          name,
          resources: [{ name: GPU, nominalQuota: i + 1 }],
        })),
      },
    ],
  });
  t.strictSame(granted(imported(queue, ...flavors, ...nodes)), {
    'ClusterQueue vision': { gpu: 3, 'gpu/h100': 1, 'gpu/l4': 2 },
  });
});
