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
import { draClaim, GPU, gpus, pod } from '../builders.ts';
import { allocated, withRoom } from './cluster-with-room.ts';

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
