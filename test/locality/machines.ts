// Generated in the shapes of two real machines.
import { A100, GPU_DRIVER, gpuDevice, NIC_DRIVER, nicDevice, sliceOf } from '../../src/sandbox/fleet.ts';
import { range } from '../builders.ts';

export const DRANET_NUMA = 'dra.net/numaNode';
const nic = (i, root, numa) => nicDevice(`nic-${i}`, { root, numa, numaAttribute: DRANET_NUMA });

/** Four PCIe roots, each with two GPUs and one NIC. The GPUs publish no NUMA node. */
export const p4d = (node) => [
  sliceOf(
    node,
    GPU_DRIVER,
    range(8).map((i) => gpuDevice(`gpu-${i}`, A100, { root: i >> 1 })),
  ),
  sliceOf(
    node,
    NIC_DRIVER,
    range(4).map((i) => nic(i, 3 - i, i < 2 ? 1 : 0)),
  ),
];

/** Four GPUs and eight NICs with no root in common. The GPUs publish no NUMA node. */
export const gb200 = (node) => [
  sliceOf(
    node,
    GPU_DRIVER,
    range(4).map((i) => gpuDevice(`gpu-${i}`, A100, { root: i })),
  ),
  sliceOf(
    node,
    NIC_DRIVER,
    range(8).map((i) => nic(i, 4 + (i >> 1), i >> 2)),
  ),
];
