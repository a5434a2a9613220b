// The node labels by which clouds and NVIDIA's tools say where a node is in the network.
import { compareNumerically } from '../../api/text.ts';
import type { Levels } from '../../api/topology.ts';

/** Takes the label of each level, after the prefix, by the level's name. */
const family = (prefix: string, labels: Record<string, string>, unknownValues?: string[]): Levels =>
  Object.entries(labels).map(([name, label]) => ({ name, nodeLabel: prefix + label, unknownValues }));

const COREWEAVE = { fabric: 'fabric', superpod: 'superpod', leafgroup: 'leafgroup' };

/** There can be any number of tiers, and the lowest number is nearest to the node. */
const tiers = (prefix: string, keys: readonly string[]): Levels =>
  keys
    .filter((key) => key.startsWith(prefix) && /^tier-\d{1,3}$/.test(key.slice(prefix.length)))
    .sort((a, b) => compareNumerically(b, a))
    .map((nodeLabel) => ({ name: nodeLabel.slice(prefix.length), nodeLabel }));

/**
 * Each family's levels, widest first, given the label keys in use. A provider's own come before those that a tool derives.
 * GKE's `gce-topology-host` and OCI's `rdma.host_id` are not levels: they name the machine, and the node is always the last level.
 */
export const networkFamilies = (keys: readonly string[]): Levels[] => [
  family('cloud.google.com/gce-topology-', { block: 'block', rack: 'subblock' }),
  family('topology.k8s.aws/network-node-', {
    'layer-1': 'layer-1',
    'layer-2': 'layer-2',
    'layer-3': 'layer-3',
  }),
  family(
    'oci.oraclecloud.com/rdma.',
    { island: 'hpc_island_id', 'network-block': 'network_block_id', 'local-block': 'local_block_id' },
    ['no-imds-data'],
  ),
  family('ib/', { torset: 'torset' }),
  family('backend.coreweave.cloud/', COREWEAVE),
  family('ib.coreweave.cloud/', COREWEAVE),
  [...family('topology.nebius.com/', { cluster: 'gpu-cluster-id' }), ...tiers('topology.nebius.com/', keys)],
  tiers('fabric.topograph.run/', keys),
  family('network.topology.nvidia.com/', { core: 'core', spine: 'spine', leaf: 'leaf' }),
];

export const NVLINK = 'nvlink';

/** The GPU operator's comes last, since it appears late and can change when a node restarts. */
export const NVLINK_LEVELS: Levels = [
  'ds.coreweave.com/nvlink.domain',
  'accelerator.topograph.run/domain',
  'network.topology.nvidia.com/accelerator',
  'nvidia.com/gpu.clique',
].map((nodeLabel) => ({ name: NVLINK, nodeLabel }));

export const knownLevel = (label: string): Levels[number] | undefined =>
  [...networkFamilies([label]).flat(), ...NVLINK_LEVELS].find(({ nodeLabel }) => nodeLabel === label);
