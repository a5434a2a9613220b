import { printable, suggestion } from '../api/text.ts';
import { hasCode } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import type { ConfigOptions } from '../kube/config.ts';
import { followHardware } from '../operations/hardware.ts';
import { Sources } from '../operations/sources.ts';
import {
  allDomainsIn,
  domainsOf,
  narrowedToDomain,
  narrowedToNode,
  nodeNamesIn,
  type ProfileDomains,
} from '../reports/domains.ts';
import { deviceStatesOf, type DeviceState } from '../reports/nodes.ts';
import {
  topologyOf,
  type Hardware,
  type NodeTopology,
  type NumaTopology,
  type TopologyDevice,
} from '../reports/topology.ts';
import { withClient } from './cluster.ts';
import { renderDomains } from './domain-table.ts';
import { printData, type OutputOptions } from './output.ts';
import { paint, print, warn } from './terminal.ts';
import { drawTree, type Branch } from './tree.ts';

const holders = (names: string[]) => (names.length > 0 ? `held by ${printable(names.join(', '))}` : '');

function branchOf(
  { numaNode, pcieRoots, extendedResources }: NumaTopology,
  stateOf: (device: TopologyDevice) => DeviceState,
): Branch {
  const roots = pcieRoots.map(({ pcieRoot, devices }) => ({
    label: printable(pcieRoot ?? 'PCIe root unknown'),
    children: devices.map((device) => {
      const { name, driver, model, heldBy } = device;
      const state = stateOf(device);
      return {
        label: `${printable(`${name}  ${model ?? driver}`)}  ${holders(heldBy) || paint(state === 'Free' ? 'green' : 'red', state.toLowerCase())}`,
      };
    }),
  }));
  const counts = extendedResources.map(({ resource, free, total, heldBy }) => ({
    label: `${printable(resource)}  ${free} of ${total} free  ${holders(heldBy)}`.trimEnd(),
  }));
  return {
    label: numaNode === undefined ? 'NUMA node unknown' : `NUMA ${numaNode}`,
    children: [...roots, ...counts],
  };
}

function render(
  { node: name, numaNodes, unreported }: NodeTopology,
  stateOf: ReturnType<typeof deviceStatesOf>,
): string {
  const unknown = unreported.map((resource) => ({
    label: `${printable(resource)}  no data; run the node agent here to see what is free`,
  }));
  return [
    paint('bold', printable(name)),
    ...drawTree([...numaNodes.map((one) => branchOf(one, (device) => stateOf(name, device))), ...unknown]),
  ].join('\n');
}

export type TopologyOptions = ConfigOptions & OutputOptions & { domain?: string; summary?: boolean };

/** The nodes and the trees that the arguments leave. */
function narrowed(
  hardware: Hardware,
  trees: ProfileDomains[],
  name: string | undefined,
  domain: string | undefined,
) {
  if (name !== undefined) {
    if (domain !== undefined) throw new Error('give a node or --domain, and not both');
    const nodes = topologyOf(hardware).filter(({ node }) => node === name);
    if (nodes.length === 0 && !hardware.inventory.nodes.has(name))
      throw new Error(`there is no node named "${name}"${suggestion(name, hardware.inventory.nodes.keys())}`);
    return { nodes, profiles: trees.flatMap((tree) => narrowedToNode(tree, name) ?? []) };
  }
  if (domain === undefined) return { nodes: topologyOf(hardware), profiles: trees };
  const profiles = trees.flatMap((tree) => narrowedToDomain(tree, domain.split('/')) ?? []);
  if (profiles.length === 0) {
    const known = trees.flatMap(allDomainsIn).map(({ path }) => path.join('/'));
    // A rack's name is most often given without its block's.
    const whole = known.find((path) => path.endsWith(`/${domain}`));
    const hint =
      whole === undefined ? suggestion(domain, known) : `; give its whole path, such as "${whole}"`;
    throw new Error(`there is no domain "${domain}"${hint}`);
  }
  const inside = new Set(profiles.flatMap(nodeNamesIn));
  return { nodes: topologyOf(hardware).filter(({ node }) => inside.has(node)), profiles };
}

/** Whoever may list only the hardware still sees the nodes. */
async function read(client: KubeClient, areDomainsAskedFor: boolean) {
  const follow = async (needsDomains: boolean) =>
    (await followHardware(new Sources(client, warn), { needsDomains }))();
  try {
    const hardware = await follow(true);
    return { hardware, trees: domainsOf(hardware) };
  } catch (error) {
    if (areDomainsAskedFor || !hasCode(error, 403)) throw error;
    const hardware = await follow(false);
    warn(`the domains are left out: ${error.message}`);
    return { hardware, trees: [] };
  }
}

export async function topology(name: string | undefined, options: TopologyOptions): Promise<void> {
  const { domain, summary = false, output } = options;
  const { hardware, trees } = await withClient(options, (client) =>
    read(client, summary || domain !== undefined),
  );
  const { nodes, profiles } = narrowed(hardware, trees, name, domain);
  if (output) {
    printData(summary ? { profiles } : { nodes, profiles }, output);
    return;
  }
  const stateOf = deviceStatesOf(hardware);
  // The trees come last, so that they stay on the screen however many nodes there are.
  const parts = [
    ...(summary ? [] : nodes.map((one) => render(one, stateOf))),
    ...profiles.map(renderDomains),
  ];
  print(
    parts.join('\n\n') ||
      (summary ? 'No DeviceProfile with a topology applies.' : 'No devices are published.'),
  );
}
