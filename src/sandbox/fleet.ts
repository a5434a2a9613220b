import { NUMA_NODE, PCIE_ROOT } from '../api/dra.ts';
import type { JsonObject, StringMap } from '../api/object.ts';
import { NODES, SLICES, typeMetaOf } from '../api/resource.ts';
import type { KubeClient, Manifest } from '../kube/client.ts';

/** The sandbox plays the kubelet for nodes with this label. */
export const SIMULATED = 'sandbox.berth.dev/simulated';

export const GPU_DRIVER = 'gpu.nvidia.com';
export const NIC_DRIVER = 'dra.net';

export const H100 = { product: 'NVIDIA H100 80GB HBM3', memory: '80Gi' };
export const A100 = { product: 'NVIDIA A100-SXM4-40GB', memory: '40Gi' };
type Card = typeof H100;

/** The labels that NVIDIA's feature discovery gives a node. */
export const labelsOf = ({ product, memory }: Card): StringMap => ({
  'nvidia.com/gpu.product': product.replaceAll(' ', '-'),
  'nvidia.com/gpu.memory': String(parseInt(memory) * 1024),
});

export function simulatedNode(
  name: string,
  labels: StringMap = {},
  devices: Record<string, number> = {},
): Manifest {
  const counts = Object.entries(devices).map(([resource, count]) => [resource, String(count)] as const);
  const capacity = { cpu: '256', memory: '2Ti', pods: '1000', ...Object.fromEntries(counts) };
  return {
    ...typeMetaOf(NODES),
    metadata: { name, labels: { 'kubernetes.io/hostname': name, [SIMULATED]: 'true', ...labels } },
    status: { capacity, allocatable: capacity, conditions: [{ type: 'Ready', status: 'True' }] },
  };
}

/** The API server taints a new node as not ready, and the controller that would lift that is not running. */
export async function addNode(admin: KubeClient, node: Manifest): Promise<void> {
  await admin.create(NODES, node);
  await admin.patch(NODES, node.metadata, { spec: { taints: null } });
}

export interface Place {
  root?: number;
  numa?: number;
  numaAttribute?: string;
}

const placed = ({ root, numa, numaAttribute = NUMA_NODE }: Place) => ({
  ...(root !== undefined && { [PCIE_ROOT]: { string: `pci0000:${(root + 1).toString(16)}0` } }),
  ...(numa !== undefined && { [numaAttribute]: { int: numa } }),
});

export const gpuDevice = (
  name: string,
  card: Card,
  place: Place = {},
  more: JsonObject = {},
): JsonObject => ({
  name,
  attributes: { type: { string: 'gpu' }, productName: { string: card.product }, ...placed(place), ...more },
  capacity: { memory: { value: card.memory } },
});

const migDevice = (name: string): JsonObject =>
  gpuDevice(
    name,
    { ...H100, memory: '10Gi' },
    {},
    { type: { string: 'mig' }, profile: { string: '1g.10gb' } },
  );

export const nicDevice = (name: string, place: Place = {}): JsonObject => ({
  name,
  attributes: { rdma: { bool: true }, ...placed(place) },
});

export const sliceOf = (node: string, driver: string, devices: JsonObject[]): Manifest => ({
  ...typeMetaOf(SLICES),
  metadata: { name: `${node}-${driver}` },
  spec: { driver, nodeName: node, pool: { name: node, generation: 1, resourceSliceCount: 1 }, devices },
});

/**
 * Slices with one GPU and one NIC on each PCIe root, over two NUMA nodes. The NICs are listed in reverse, so
 * that an unconstrained allocation is misaligned.
 */
export function pairedSlices(node: string, card: Card, pairs: number): Manifest[] {
  const places = Array.from({ length: pairs }, (_, root) => ({ root, numa: root < pairs / 2 ? 0 : 1 }));
  return [
    sliceOf(
      node,
      GPU_DRIVER,
      places.map((place, i) => gpuDevice(`gpu-${i}`, card, place)),
    ),
    sliceOf(node, NIC_DRIVER, places.map((place, i) => nicDevice(`nic-${i}`, place)).reverse()),
  ];
}

const deviceClass = (name: string, expression: string): JsonObject => ({
  apiVersion: 'resource.k8s.io/v1',
  kind: 'DeviceClass',
  metadata: { name },
  spec: { selectors: [{ cel: { expression } }] },
});
const ofType = (type: string) =>
  `device.driver == '${GPU_DRIVER}' && device.attributes['${GPU_DRIVER}'].type == '${type}'`;

export const deviceClasses = (): JsonObject[] => [
  deviceClass(GPU_DRIVER, ofType('gpu')),
  deviceClass('mig.nvidia.com', ofType('mig')),
  deviceClass(NIC_DRIVER, `device.driver == '${NIC_DRIVER}'`),
];

/** GKE's labels for a place in the network. Each block has a `rack-1`. */
const inRack = (block: number, rack: number): StringMap => ({
  'cloud.google.com/gce-topology-block': `block-${block}`,
  'cloud.google.com/gce-topology-subblock': `rack-${rack}`,
});

const BY_PLUGIN = { 'nvidia.com/gpu': 8, 'rdma/ib': 8 };

/** Two GPU models and MIG, each by device plugin and by DRA, in two blocks with racks of 1 to 3 nodes. */
export const mixedFleet = () => ({
  nodes: [
    simulatedNode('h100-1', { ...labelsOf(H100), ...inRack(1, 2) }, BY_PLUGIN),
    simulatedNode('a100-1', { ...labelsOf(A100), ...inRack(1, 1) }, BY_PLUGIN),
    simulatedNode('a100-2', { ...labelsOf(A100), ...inRack(2, 1) }, BY_PLUGIN),
    simulatedNode('a100-3', { ...labelsOf(A100), ...inRack(2, 1) }, BY_PLUGIN),
    simulatedNode('mig-1', { ...labelsOf(H100), ...inRack(1, 2) }, { 'nvidia.com/mig-1g.10gb': 7 }),
    simulatedNode('dra-h100-1', { ...labelsOf(H100), ...inRack(1, 2) }),
    simulatedNode('dra-a100-1', { ...labelsOf(A100), ...inRack(1, 1) }),
    simulatedNode('dra-mig-1', { ...labelsOf(H100), ...inRack(2, 2) }),
  ],
  dra: [
    ...deviceClasses(),
    ...pairedSlices('dra-h100-1', H100, 8),
    ...pairedSlices('dra-a100-1', A100, 8),
    sliceOf(
      'dra-mig-1',
      GPU_DRIVER,
      Array.from({ length: 7 }, (_, i) => migDevice(`mig-${i}`)),
    ),
  ],
});
