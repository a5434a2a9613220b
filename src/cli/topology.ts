import { NODE_RESERVATIONS } from '../api/node-reservation.ts';
import { printable, suggestion } from '../api/text.ts';
import { hasCode } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { systemClock } from '../kube/clock.ts';
import type { ConfigOptions } from '../kube/config.ts';
import { followHardware } from '../operations/hardware.ts';
import { Sources } from '../operations/sources.ts';
import { withClosures, type Closure, type NodeReport } from '../reports/closed-nodes.ts';
import {
  allDomainsIn,
  domainsOf,
  narrowedToDomain,
  narrowedToNode,
  nodeNamesIn,
  type ProfileDomains,
} from '../reports/domains.ts';
import { deviceStatesOf } from '../reports/nodes.ts';
import { reservationReports, reservationsByNode, type ReservationReport } from '../reports/reservations.ts';
import { topologyOf, type Hardware, type NumaTopology, type TopologyDevice } from '../reports/topology.ts';
import { withClient } from './cluster.ts';
import { renderDomains } from './domain-table.ts';
import { printData, type OutputOptions } from './output.ts';
import { describeBooking, renderReservations } from './reservation-text.ts';
import { paint, print, warn } from './terminal.ts';
import { drawTree, type Branch } from './tree.ts';

const holders = (names: string[]) => (names.length > 0 ? `held by ${printable(names.join(', '))}` : '');

const CLOSURES: Record<Closure, string> = {
  Maintenance: 'under maintenance',
  OutOfService: 'out of service',
};

function branchOf(
  { numaNode, pcieRoots, extendedResources }: NumaTopology,
  stateOf: (device: TopologyDevice) => string,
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
  { node: name, numaNodes, unreported, closed }: NodeReport,
  stateOf: ReturnType<typeof deviceStatesOf>,
  reservations: readonly ReservationReport[],
): string {
  const closure = closed && CLOSURES[closed];
  const stateHere = (device: TopologyDevice) => {
    const state = stateOf(name, device);
    return state === 'Free' ? (closure ?? state) : state;
  };
  const unknown = unreported.map((resource) => ({
    label: `${printable(resource)}  ${closure ?? 'no data; run the node agent here to see what is free'}`,
  }));
  return [
    paint('bold', printable(name)) + (closure ? `  ${paint('red', closure)}` : ''),
    ...reservations.map((one) => printable(`NodeReservation ${one.name}: ${describeBooking(one)}`)),
    ...drawTree([...numaNodes.map((one) => branchOf(one, stateHere)), ...unknown]),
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

/** No tenant's role can read NodeReservations. A cluster that lacks their CRD has none. */
async function readReservations(sources: Sources): Promise<ReservationReport[] | undefined> {
  try {
    const all = await sources.objects(
      NODE_RESERVATIONS,
      NODE_RESERVATIONS.schema.optional().catch(undefined),
    );
    return reservationReports(
      all().flatMap((one) => one ?? []),
      systemClock.now(),
    );
  } catch (error) {
    if (!hasCode(error, 403)) throw error;
    warn(`bookings are left out, so a node under maintenance may show as free: ${error.message}`);
    return undefined;
  }
}

/** Whoever may list only the hardware still sees the nodes. */
async function read(client: KubeClient, areDomainsAskedFor: boolean) {
  const sources = new Sources(client, warn);
  const follow = async (needsDomains: boolean): Promise<Hardware> => ({
    ...(await (
      await followHardware(sources, { needsDomains })
    )()),
    reservations: await readReservations(sources),
  });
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
  const { nodes: chosen, profiles } = narrowed(hardware, trees, name, domain);
  const nodes = withClosures(chosen, hardware);
  const shown = new Set(name === undefined ? nodes.map(({ node }) => node) : [name]);
  const reservations = hardware.reservations?.filter(
    (one) => (name ?? domain) === undefined || one.nodes.some((node) => shown.has(node)),
  );
  if (output) {
    printData({ ...(!summary && { nodes }), profiles, ...(reservations && { reservations }) }, output);
    return;
  }
  const [stateOf, reservationsOf] = [deviceStatesOf(hardware), reservationsByNode(reservations ?? [])];
  // The trees come after the nodes, so that they stay on the screen however many nodes there are.
  const parts = [
    ...(summary ? [] : nodes.map((one) => render(one, stateOf, reservationsOf(one.node)))),
    ...profiles.map(renderDomains),
  ];
  const none = summary ? 'No DeviceProfile with a topology applies.' : 'No devices are published.';
  print(
    [
      ...(parts.length > 0 ? parts : [none]),
      ...(reservations?.length ? [renderReservations(reservations)] : []),
    ].join('\n\n'),
  );
}
