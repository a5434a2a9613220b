import { DEVICE_PROFILES } from '../api/device-profile.ts';
import { draClaim, resourceSlice } from '../api/dra.ts';
import { node, pod } from '../api/pod.ts';
import { DRA_CLAIMS, NODES, PODS, SLICES } from '../api/resource.ts';
import { printable, suggestion } from '../api/text.ts';
import { Inventory } from '../devices/inventory.ts';
import { Profile } from '../devices/profile.ts';
import type { ConfigOptions } from '../kube/config.ts';
import { listIfServed } from '../kube/list.ts';
import { topologyOf, type NodeTopology, type NumaTopology } from '../reports/topology.ts';
import { withClient } from './cluster.ts';
import { printData, type OutputOptions } from './output.ts';
import { paint, print } from './terminal.ts';

interface Branch {
  label: string;
  children?: Branch[];
}

const draw = (branches: Branch[], indent = ''): string[] =>
  branches.flatMap(({ label, children = [] }, i) => {
    const last = i === branches.length - 1;
    return [`${indent}${last ? '└─' : '├─'} ${label}`, ...draw(children, indent + (last ? '   ' : '│  '))];
  });

const holders = (names: string[]) => (names.length > 0 ? `held by ${printable(names.join(', '))}` : '');

function branchOf({ numaNode, pcieRoots, extendedResources }: NumaTopology): Branch {
  const roots = pcieRoots.map(({ pcieRoot, devices }) => ({
    label: printable(pcieRoot ?? 'PCIe root unknown'),
    children: devices.map(({ name, driver, model, healthy, heldBy }) => ({
      label: `${printable(`${name}  ${model ?? driver}`)}  ${holders(heldBy) || (healthy ? paint('green', 'free') : paint('red', 'unhealthy'))}`,
    })),
  }));
  const counts = extendedResources.map(({ resource, free, total, heldBy }) => ({
    label: `${printable(resource)}  ${free} of ${total} free  ${holders(heldBy)}`.trimEnd(),
  }));
  return {
    label: numaNode === undefined ? 'NUMA node unknown' : `NUMA ${numaNode}`,
    children: [...roots, ...counts],
  };
}

function render({ node: name, numaNodes, unreported }: NodeTopology): string {
  const unknown = unreported.map((resource) => ({
    label: `${printable(resource)}  no data; run the node agent here to see what is free`,
  }));
  return [paint('bold', printable(name)), ...draw([...numaNodes.map(branchOf), ...unknown])].join('\n');
}

export type TopologyOptions = ConfigOptions & OutputOptions;

export async function topology(name: string | undefined, options: TopologyOptions): Promise<void> {
  const inventory = new Inventory();
  const all = await withClient(options, async (client) => {
    for (const one of await listIfServed(client, NODES, node)) inventory.setNode(one.metadata.name, one);
    for (const one of await listIfServed(client, SLICES, resourceSlice))
      inventory.setSlice(one.metadata.name, one);
    const profiles = (await listIfServed(client, DEVICE_PROFILES, DEVICE_PROFILES.schema)).map(
      (one) => new Profile(one),
    );
    const pods = inventory.reports.size > 0 ? await listIfServed(client, PODS, pod) : [];
    return topologyOf({
      inventory,
      profiles,
      pods,
      draClaims: await listIfServed(client, DRA_CLAIMS, draClaim),
    });
  });
  const nodes = all.filter((one) => name === undefined || one.node === name);
  if (name !== undefined && nodes.length === 0 && !inventory.nodes.has(name)) {
    throw new Error(`there is no node named "${name}"${suggestion(name, inventory.nodes.keys())}`);
  }
  if (options.output) printData({ nodes }, options.output);
  else print(nodes.map(render).join('\n\n') || 'No devices are published.');
}
