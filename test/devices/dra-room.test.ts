// What `nodePool: Fixed` makes of shared, partitioned and tainted devices.
import t from 'tap';
import { DraRoom } from '../../src/devices/dra-room.ts';
import {
  deviceClasses,
  GPU_DRIVER,
  gpuDevice,
  H100,
  simulatedNode,
  sliceOf,
} from '../../src/sandbox/fleet.ts';
import { draTemplate, gpus, grant, pod, range } from '../builders.ts';
import { clusterWith } from '../cluster.ts';
import { share, sharedGpu } from '../devices/shared-devices.ts';
import { claimFor } from '../locality/generated-claims.ts';
import { queueProfile, queueWith } from '../queue/in-memory-queue.ts';

/** Queues one pod for each request, and gives the numbers of those that wait. */
async function waitingOf(slice, ...requests) {
  const queue = queueWith(
    queueProfile({ nodePool: 'Fixed' }),
    grant('a', { gpu: 100 }),
    simulatedNode('n'),
    ...deviceClasses(),
    slice,
  );
  for (const [i, request] of requests.entries()) {
    queue.cluster.store(draTemplate('a', `t${i}`, [request]));
    await queue.add(pod('a', String(i), { templates: [`t${i}`] }));
    await queue.add(claimFor(queue.get(String(i)), `t${i}`, [request]));
  }
  await queue.settle();
  return queue.waiting().map(Number);
}
const sliceWith = (...devices) => sliceOf('n', GPU_DRIVER, devices);

t.test('a shared device has room until one of its capacities is used up', async (t) => {
  const shares = [2, 1, 1, 1].map((count) => share({ shares: count }));
  t.strictSame(await waitingOf(sliceWith(sharedGpu('gpu-0')), ...shares), [3]);
});

t.test('partitions that overlap are not all free', async (t) => {
  const counters = (value) => ({ slices: { value } });
  const partition = (name, slices) => ({
    ...gpuDevice(name, H100),
    consumesCounters: [{ counterSet: 'card', counters: counters(slices) }],
  });
  const slice = sliceWith(partition('left', 1), partition('whole', 2), partition('right', 1));
  slice.spec.sharedCounters = [{ name: 'card', counters: counters(2) }];
  t.strictSame(await waitingOf(slice, gpus(1), gpus(1), gpus(1)), [2]);
  t.strictSame(await waitingOf(slice, gpus(3), gpus(2)), [0]);
});

t.test('a tainted device is free only to a request that tolerates it', async (t) => {
  const tainted = (name, effect) => ({ ...gpuDevice(name, H100), taints: [{ key: 'ecc', effect }] });
  const tolerant = gpus(1, { tolerations: [{ key: 'ecc', operator: 'Exists' }] });
  t.strictSame(await waitingOf(sliceWith(tainted('gpu-0', 'NoSchedule')), gpus(1), tolerant), [0]);
  t.strictSame(await waitingOf(sliceWith(tainted('gpu-0', 'None')), gpus(1)), []);
});

t.test("a request's capacities are parsed once, however many devices it is tried on", async (t) => {
  const { inventory } = clusterWith(sliceWith(...range(8).map((i) => sharedGpu(`gpu-${i}`)))).view;
  let reads = 0;
  const requests = {
    get shares() {
      reads++;
      return '1';
    },
  };
  const room = new DraRoom(inventory);
  const usable = inventory.matching([]).filter((device) => room.useOf(device, { capacity: { requests } }));
  t.strictSame([usable.length, reads], [8, 1]);
});
