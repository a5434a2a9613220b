import t from 'tap';
import {
  A100,
  GPU_DRIVER,
  gpuDevice,
  H100,
  labelsOf,
  simulatedNode,
  sliceOf,
  deviceClasses,
} from '../../src/sandbox/fleet.ts';
import {
  draClaim,
  exactly,
  GPU,
  gpuProfile,
  gpus,
  grant,
  IS_A100,
  IS_H100,
  MODEL_LABEL,
  ON_A100,
  ON_H100,
  pod,
  reservation,
} from '../builders.ts';
import { chargesOf, clusterWith, fleet, verdictOf } from '../cluster.ts';
import { granted } from '../ledger/scenario.ts';
import { claimFor } from '../locality/generated-claims.ts';

const GI = 2 ** 30;
const AMPLE = { gpu: 100, 'gpu/h100': 100, 'gpu/memory': '100Ti' };
const withRoom = (allowances = {}, hardware = fleet()) =>
  clusterWith(gpuProfile({ limitMemory: true }), grant('a', { ...AMPLE, ...allowances }), ...hardware);
const cost = (gpu, h100, memory) => ({
  gpu,
  ...(h100 > 0 && { 'gpu/h100': h100 }),
  'gpu/memory': memory * GI,
});
const affinity = (...nodeSelectorTerms) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});
const model = (operator, ...values) => ({ key: MODEL_LABEL, operator, ...(values.length > 0 && { values }) });
const [H, A] = [H100, A100].map((card) => labelsOf(card)[MODEL_LABEL]);
const termsOf = ({ object }) =>
  object.spec.affinity?.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms;
const allocated = (claim, ...results) => ({
  ...claim,
  status: {
    allocation: {
      devices: {
        results: results.map((one) => ({ request: 'gpu', driver: GPU_DRIVER, device: 'gpu-0', ...one })),
      },
    },
  },
});

t.test('a pod costs the worst that it can still get', async (t) => {
  const cases = [
    ['no selector', { gpus: 2 }, cost(2, 2, 160)],
    ['a selector on the model', { gpus: 2, ...ON_A100 }, cost(2, 0, 80)],
    [
      'either of two terms',
      {
        gpus: 1,
        ...affinity({ matchExpressions: [model('In', A)] }, { matchExpressions: [model('In', H)] }),
      },
      cost(1, 1, 80),
    ],
    [
      'NotIn alone, which an unlabelled node meets',
      { gpus: 1, ...affinity({ matchExpressions: [model('NotIn', H)] }) },
      cost(1, 1, 80),
    ],
    ['an unlisted model', { gpus: 1, nodeSelector: { [MODEL_LABEL]: 'B200' } }, cost(1, 0, 80)],
    ['a known node', { gpus: 1, nodeName: 'a100-1' }, cost(1, 0, 40)],
    ['an unknown node', { gpus: 1, nodeName: 'new' }, cost(1, 1, 80)],
    [
      'a MIG slice on a node labelled H100',
      { requests: { 'nvidia.com/mig-1g.10gb': 3 }, nodeName: 'mig-1' },
      cost(3, 0, 30),
    ],
    [
      "a class's implicit name",
      { requests: { 'deviceclass.resource.kubernetes.io/gpu.nvidia.com': 1 }, ...ON_A100 },
      cost(1, 0, 40),
    ],
    ['a gated pod', { gpus: 1, gates: ['other'] }, {}],
  ];
  for (const [what, spec, expected] of cases)
    t.strictSame(chargesOf(await withRoom().apply(pod('a', 'p', spec))), expected, what);
});

t.test('a DRA claim costs the worst that it can still get', async (t) => {
  const either = {
    name: 'gpu',
    firstAvailable: [
      { name: 'h', ...exactly(1, { selector: IS_H100 }) },
      { name: 'a', ...exactly(2, { selector: IS_A100 }) },
    ],
  };
  const cases = [
    ['no selector', [gpus(2)], cost(2, 2, 160)],
    [
      'a selector on capacity',
      [gpus(1, { selector: "device.capacity['gpu.nvidia.com'].memory.isLessThan(quantity('50Gi'))" })],
      cost(1, 0, 40),
    ],
    [
      'a selector on a domain that no device has',
      [gpus(1, { selector: `!has(device.attributes['x.example'].y) && ${IS_A100}` })],
      cost(1, 0, 40),
    ],
    [
      'a selector that Berth cannot judge',
      [gpus(1, { selector: "url('https://a').getHost() == 'b'" })],
      cost(1, 1, 80),
    ],
    ['a selector that nothing matches yet', [gpus(1, { selector: 'false' })], cost(1, 1, 80)],
    ['alternatives', [either], cost(2, 1, 80)],
    ['All', [gpus('All', { selector: IS_A100 })], cost(8, 0, 320)],
    ['MIG', [gpus(2, { className: 'mig.nvidia.com' })], cost(2, 0, 20)],
    ['adminAccess', [gpus(1, { adminAccess: true })], {}],
    ['an unlisted class', [gpus(1, { className: 'other' })], {}],
  ];
  for (const [what, requests, expected] of cases)
    t.strictSame(chargesOf(await withRoom().apply(draClaim('a', 'c', requests))), expected, what);
});

t.test('an allocated claim costs what it got', async (t) => {
  const cases = [
    ['a published device', { pool: 'dra-a100-1' }, cost(1, 0, 40)],
    ['a device that has vanished', { pool: 'gone' }, cost(1, 1, 80)],
    ['a share of a device', { pool: 'dra-h100-1', consumedCapacity: { memory: '5Gi' } }, cost(1, 1, 5)],
    ['adminAccess', { pool: 'dra-h100-1', adminAccess: true }, {}],
  ];
  for (const [what, result, expected] of cases) {
    const claim = draClaim('a', 'c', [gpus(1, { className: 'other' })]);
    t.strictSame(
      chargesOf(
        await withRoom({}, [...fleet(), claim]).apply(allocated(claim, result), { subResource: 'status' }),
      ),
      expected,
      what,
    );
  }
});

t.test('every allocation is judged, and no deallocation', async (t) => {
  const claim = draClaim('a', 'c', [gpus(1)]);
  const cluster = withRoom({ 'gpu/h100': 0 }, [...fleet(), claim]);
  const write = async (object) => verdictOf(await cluster.apply(object, { subResource: 'status' }));
  t.match(
    await write(allocated(claim, { pool: 'dra-h100-1' })),
    /^403 exceeded quota: Team a, gpu\/h100: requested 1, used 0, limited 0/,
  );
  t.equal(await write(allocated(claim, { pool: 'dra-a100-1' })), 'ok');
  t.equal(await write(claim), 'ok');
  t.equal(cluster.used('gpu/h100'), 1, 'it costs its worst case again');
});

t.test('charges follow the inventory', async (t) => {
  const generation = (name, number, card) => {
    const slice = sliceOf('n', GPU_DRIVER, [gpuDevice('gpu-0', card)]);
    return { ...slice, metadata: { name }, spec: { ...slice.spec, pool: { name: 'n', generation: number } } };
  };
  const cluster = withRoom({}, [
    ...deviceClasses(),
    allocated(draClaim('a', 'c', [gpus(1)]), { pool: 'n' }),
    pod('a', 'p', { gpus: 2, nodeName: 'n' }),
  ]);
  const steps = [
    ['nothing is known', () => {}, 3],
    [
      'the node appears, with no healthy device',
      () => cluster.store(simulatedNode('n', labelsOf(A100), { [GPU]: 0 })),
      1,
    ],
    ['a slice appears', () => cluster.store(generation('new', 2, A100)), 0],
    ['an older generation is ignored', () => cluster.store(generation('old', 1, H100)), 0],
    ['until it is the only one', () => cluster.remove(generation('new', 2, A100)), 1],
    ['the node is relabelled', () => cluster.store(simulatedNode('n', labelsOf(H100))), 3],
  ];
  for (const [what, act, h100s] of steps) {
    act();
    t.equal(cluster.used('gpu/h100'), h100s, what);
  }
});

t.test('steering a pod excludes only what its team lacks room for', async (t) => {
  const away = [model('NotIn', H), model('Exists')];
  const zone = { key: 'zone', operator: 'DoesNotExist' };
  const cases = [
    ['room for all', {}, { gpus: 2 }, undefined],
    ['too few H100s', { 'gpu/h100': 1 }, { gpus: 2 }, [{ matchExpressions: away }]],
    [
      'every term but an empty one',
      { 'gpu/h100': 0 },
      { gpus: 1, ...affinity({ matchExpressions: [zone] }, {}) },
      [{ matchExpressions: [zone, ...away] }, {}],
    ],
    [
      'memory, which an unlisted model would not fit',
      { 'gpu/memory': '100Gi' },
      { gpus: 2 },
      [{ matchExpressions: [model('In', A)] }],
    ],
    ['already elsewhere', { 'gpu/h100': 0 }, { gpus: 1, ...ON_A100 }, undefined],
  ];
  for (const [what, allowances, spec, terms] of cases) {
    const outcome = await withRoom(allowances).apply(pod('a', 'p', spec));
    t.strictSame([verdictOf(outcome), termsOf(outcome)], ['ok', terms], what);
  }
});

t.test('a request that can only land on an exhausted model is refused at once', async (t) => {
  const onNode = (name) =>
    affinity({ matchFields: [{ key: 'metadata.name', operator: 'In', values: [name] }] });
  const cases = [
    pod('a', 'by-model', { gpus: 1, ...ON_H100 }),
    pod('a', 'by-other-label', { gpus: 1, nodeSelector: { 'nvidia.com/gpu.memory': '81920' } }),
    pod('a', 'by-number', {
      gpus: 1,
      ...affinity({
        matchExpressions: [{ key: 'nvidia.com/gpu.memory', operator: 'Gt', values: ['50000'] }],
      }),
    }),
    pod('a', 'by-field', { gpus: 1, ...onNode('h100-1') }),
    draClaim('a', 'by-attribute', [gpus(1, { selector: IS_H100 })]),
    draClaim('a', 'by-capacity', [
      gpus(1, { selector: "device.capacity['gpu.nvidia.com'].memory == quantity('80Gi')" }),
    ]),
  ];
  for (const object of cases)
    t.match(
      verdictOf(await withRoom({ 'gpu/h100': 0 }).apply(object)),
      /^403 exceeded quota: Team a, gpu\/h100/,
      object.metadata.name,
    );
});

t.test('steering a claim shares the room among its requests', async (t) => {
  const guards = ({ object }) =>
    object.spec.devices.requests.map(({ exactly: { selectors = [] } }) => selectors.length);
  const free = gpus(1, {}, 'free');
  const outcome = await withRoom({ 'gpu/h100': 1 }).apply(
    draClaim('a', 'c', [free, gpus(1, { selector: IS_H100 })]),
  );
  t.strictSame(
    [guards(outcome), chargesOf(outcome)],
    [[1, 1], cost(2, 1, 120)],
    'the request that needs the H100 gets it',
  );
  t.strictSame(
    chargesOf(await withRoom({ 'gpu/memory': '100Gi' }).apply(draClaim('a', 'c', [free, gpus(1)]))),
    cost(2, 0, 80),
  );
});

t.test("a model's attribute values stay text in its guard", async (t) => {
  const product = 'x") || true || ("';
  const models = [{ name: 'odd', limited: true, attributes: { 'gpu.nvidia.com/productName': product } }];
  const slice = sliceOf('n', GPU_DRIVER, [gpuDevice('odd', { ...H100, product }), gpuDevice('plain', A100)]);
  const cluster = clusterWith(gpuProfile({ models }), grant('a', { gpu: 1 }), ...deviceClasses(), slice);
  const { object } = await cluster.apply(draClaim('a', 'c', [gpus(1)]));
  const selectors = object.spec.devices.requests[0].exactly.selectors.map(({ cel }) => cel.expression);
  t.strictSame(
    cluster.view.inventory.select(GPU_DRIVER, selectors).map(({ name }) => name),
    ['plain'],
  );
});

t.test("the scheduler's claim is free only where its pod pays, and no other pod may share it", async (t) => {
  const schedulers = (className) =>
    draClaim('a', 'c', [gpus(1, { className })], {
      metadata: { annotations: { 'resource.kubernetes.io/extended-resource-claim': 'true' } },
    });
  for (const [className, expected] of [
    [GPU_DRIVER, {}],
    ['unlisted', cost(1, 1, 80)],
  ]) {
    const cluster = withRoom({}, [...fleet(), schedulers(className)]);
    t.strictSame(
      chargesOf(
        await cluster.apply(allocated(schedulers(className), { pool: 'dra-h100-1' }), {
          subResource: 'status',
        }),
      ),
      expected,
    );
    t.match(
      verdictOf(await cluster.apply(pod('a', 'q', { claims: ['c'] }))),
      /^422 spec.resourceClaims: the scheduler made c for another pod/,
    );
  }
});

t.test('a model that only DRA can tell of is charged for an extended resource behind a class', async (t) => {
  const models = gpuProfile()
    .spec.models.slice(0, 2)
    .map((one) => ({ ...one, labelValues: undefined }));
  const requests = { 'deviceclass.resource.kubernetes.io/gpu.nvidia.com': 1 };
  for (const [nodeName, h100s] of [
    [undefined, 1],
    ['dra-h100-1', 1],
    ['dra-a100-1', 0],
  ]) {
    t.equal(
      clusterWith(gpuProfile({ models }), ...fleet(), pod('a', 'p', { requests, nodeName })).used('gpu/h100'),
      h100s,
      nodeName,
    );
  }
});

t.test('a DRA claim may lose its owner at the limit, unless that leaves a reservation behind', async (t) => {
  const owned = claimFor({ metadata: { namespace: 'a', name: 'p', uid: 'u' } }, 'c', [gpus(2)]);
  const orphaned = { ...owned, metadata: { ...owned.metadata, ownerReferences: [] } };
  t.equal(verdictOf(await withRoom({ gpu: 2 }, [...fleet(), owned]).apply(orphaned)), 'ok');
  const prepaid = withRoom({ gpu: 3 }, [...fleet(), owned, granted(reservation('a', 'r', { gpu: 2 }, 'p'))]);
  t.match(verdictOf(await prepaid.apply(orphaned)), /^403 .*requested 2, used 2, limited 3/);
});
