import t from 'tap';
import { A100, deviceClasses, GPU_DRIVER, gpuDevice, sliceOf } from '../../src/sandbox/fleet.ts';
import { draClaim, exactly, gpus, IS_A100, IS_H100, pod, range, reservation } from '../builders.ts';
import { chargesOf, fleet, verdictOf } from '../cluster.ts';
import { granted } from '../ledger/scenario.ts';
import { claimFor } from '../locality/generated-claims.ts';
import { allocated, cost, withRoom } from './cluster-with-room.ts';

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
    [
      'a share of a device that cannot be shared',
      [gpus(1, { selector: IS_A100, capacity: { requests: { memory: '5Gi' } } })],
      cost(1, 0, 40),
    ],
    ['MIG', [gpus(2, { className: 'mig.nvidia.com' })], cost(2, 0, 20)],
    ['adminAccess', [gpus(1, { adminAccess: true })], {}],
    ['an unlisted class', [gpus(1, { className: 'other' })], {}],
  ];
  for (const [what, requests, expected] of cases)
    t.strictSame(chargesOf(await withRoom().apply(draClaim('a', 'c', requests))), expected, what);
});

t.test('All costs the largest node, and once the devices that every node can reach', async (t) => {
  const slice = (node, count) =>
    sliceOf(
      node,
      GPU_DRIVER,
      range(count).map((i) => gpuDevice(`gpu-${i}`, A100)),
    );
  const everywhere = slice('fabric', 4);
  Object.assign(everywhere.spec, { nodeName: undefined, allNodes: true });
  const cluster = withRoom({}, [...deviceClasses(), slice('small', 1), slice('large', 2), everywhere]);
  t.strictSame(chargesOf(await cluster.apply(draClaim('a', 'c', [gpus('All')]))), cost(6, 0, 240));
});

t.test('an allocated DRA claim costs what it got', async (t) => {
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
    /^403 exceeded quota: Team a, gpu\/h100: requested 1, used 0, limited 0(;|$)/,
  );
  t.equal(await write(allocated(claim, { pool: 'dra-a100-1' })), 'ok');
  t.equal(await write(claim), 'ok');
  t.equal(cluster.used('gpu/h100'), 1, 'it costs its worst case again');
});

t.test(
  "the scheduler's DRA claim is free only where its pod pays, and no other pod may share it",
  async (t) => {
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
  },
);

t.test('a DRA claim may lose its owner at the limit, unless that leaves a reservation behind', async (t) => {
  const owned = claimFor({ metadata: { namespace: 'a', name: 'p', uid: 'u' } }, 'c', [gpus(2)]);
  const orphaned = { ...owned, metadata: { ...owned.metadata, ownerReferences: [] } };
  t.equal(verdictOf(await withRoom({ gpu: 2 }, [...fleet(), owned]).apply(orphaned)), 'ok');
  const prepaid = withRoom({ gpu: 3 }, [...fleet(), owned, granted(reservation('a', 'r', { gpu: 2 }, 'p'))]);
  t.match(verdictOf(await prepaid.apply(orphaned)), /^403 .*requested 2, used 2, limited 3(;|$)/);
});
