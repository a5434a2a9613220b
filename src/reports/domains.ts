// Each profile's tree of domains, such as blocks and their racks, with what is free in each.
import { groupBy } from '../api/collections.ts';
import { hasFinished } from '../api/pod.ts';
import { toUnits } from '../api/quantity.ts';
import { compareNumerically } from '../api/text.ts';
import type { Levels } from '../api/topology.ts';
import type { NodeInfo } from '../devices/inventory.ts';
import { draDevicesOn, extendedResourcesOn, nodesWithDevicesOf } from '../devices/profile-nodes.ts';
import type { Profile } from '../devices/profile.ts';
import { isLone, Topology, type Domain } from '../devices/topology.ts';
import { podRequests } from '../quota/pod-requests.ts';
import { closuresOf } from './closed-nodes.ts';
import { draRoomOf } from './nodes.ts';
import { isInForce, reservationsByNode } from './reservations.ts';
import { holdersOf, type Hardware } from './topology.ts';

/** It counts only the nodes that have devices of the profile. Nothing is free on a node that is out of service or under maintenance. */
export interface Room {
  nodes: number;
  /** Those with a free device, and none in use. */
  freeNodes: number;
  devices: number;
  freeDevices: number;
  /** Those that are draining for a NodeReservation, or in one that has begun. */
  bookedNodes: number;
}

/** The cluster or a domain. Its figures include all that is inside it. */
export interface Subtree extends Room {
  domains: DomainReport[];
  /** Its nodes that are in none of `domains`, since they lack the label of that level or have an unknown value. */
  unlabelled?: Room & { level: string; nodeNames: string[] };
}

export interface DomainReport extends Subtree {
  level: string;
  /** Its label values, the widest first. */
  path: readonly string[];
  /** Set at the narrowest level. */
  nodeNames?: string[];
}

export interface ProfileDomains extends Subtree {
  profile: string;
  levels: Levels;
}

const sumOf = (rooms: readonly Room[]): Room =>
  rooms.reduce(
    (sum, room) => ({
      nodes: sum.nodes + room.nodes,
      freeNodes: sum.freeNodes + room.freeNodes,
      devices: sum.devices + room.devices,
      freeDevices: sum.freeDevices + room.freeDevices,
      bookedNodes: sum.bookedNodes + room.bookedNodes,
    }),
    { nodes: 0, freeNodes: 0, devices: 0, freeDevices: 0, bookedNodes: 0 },
  );

/** A device plugin's free devices follow from the requests of the node's pods, so this needs no node agent. */
function roomOfNodes(hardware: Hardware): (profile: Profile, node: NodeInfo) => Room {
  const [heldBy, draRoom] = [holdersOf(hardware.draClaims), draRoomOf(hardware)];
  const closureOf = closuresOf(hardware);
  const reservationsOf = reservationsByNode(hardware.reservations?.filter(isInForce) ?? []);
  const podsByNode = groupBy(
    hardware.pods.filter((pod) => !hasFinished(pod)),
    ({ spec }) => spec.nodeName,
  );
  return (profile, node) => {
    const requests = (podsByNode.get(node.name) ?? []).map(podRequests);
    const counts = [
      ...extendedResourcesOn(profile, node).map((resource) => {
        const total = toUnits(node.allocatable.get(resource) ?? 0n);
        const used = toUnits(requests.reduce((sum, amounts) => sum + (amounts.get(resource) ?? 0n), 0n));
        return { total, isUsed: used > 0, free: Math.max(0, total - used) };
      }),
      ...draDevicesOn(profile, node, hardware.inventory).map((device) => {
        const isUsed = heldBy(device).length > 0;
        return { total: 1, isUsed, free: Number(!isUsed && draRoom.useOf(device, {}) !== undefined) };
      }),
    ];
    const freeDevices = closureOf(node.name) ? 0 : counts.reduce((sum, { free }) => sum + free, 0);
    return {
      nodes: 1,
      freeNodes: Number(freeDevices > 0 && !counts.some(({ isUsed }) => isUsed)),
      devices: counts.reduce((sum, { total }) => sum + total, 0),
      freeDevices,
      bookedNodes: Number(reservationsOf(node.name).length > 0),
    };
  };
}

const namesIn = (domains: readonly Domain[]): string[] =>
  domains.flatMap(({ nodes }) => [...nodes]).sort(compareNumerically);

function subtreeOf(domain: Domain, levels: Levels, roomOf: (nodes: Iterable<string>) => Room): Subtree {
  const level = levels[domain.depth]?.name;
  if (level === undefined) return { ...roomOf(domain.nodes), domains: [] };
  const nodeNames = namesIn(domain.children.filter(isLone));
  return {
    ...roomOf(domain.nodes),
    domains: domain.children
      .filter((child) => !isLone(child))
      .map((child) => ({
        level,
        path: child.path,
        ...subtreeOf(child, levels, roomOf),
        ...(child.depth === levels.length && { nodeNames: namesIn([child]) }),
      })),
    ...(nodeNames.length > 0 && { unlabelled: { level, ...roomOf(nodeNames), nodeNames } }),
  };
}

/** One for each profile that has a `topology`, in the order of their names. */
export function domainsOf(hardware: Hardware): ProfileDomains[] {
  const profiles = hardware.profiles.filter(({ spec }) => spec.topology?.length);
  if (profiles.length === 0) return [];
  const roomOfNode = roomOfNodes(hardware);
  return profiles
    .sort((a, b) => compareNumerically(a.name, b.name))
    .map((profile) => {
      const levels = profile.spec.topology ?? [];
      const nodes = nodesWithDevicesOf(profile, hardware.inventory);
      const rooms = new Map(nodes.map((node) => [node.name, roomOfNode(profile, node)]));
      const roomOf = (names: Iterable<string>) => sumOf([...names].flatMap((name) => rooms.get(name) ?? []));
      return {
        profile: profile.name,
        levels,
        ...subtreeOf(new Topology(levels, nodes).root, levels, roomOf),
      };
    });
}

/** The names of all the nodes in it. */
export const nodeNamesIn = ({
  domains,
  unlabelled,
  nodeNames = [],
}: Subtree & Pick<DomainReport, 'nodeNames'>): string[] => [
  ...nodeNames,
  ...domains.flatMap(nodeNamesIn),
  ...(unlabelled?.nodeNames ?? []),
];

/** Every domain in it, each before those inside it. */
export const allDomainsIn = ({ domains }: Subtree): DomainReport[] =>
  domains.flatMap((domain) => [domain, ...allDomainsIn(domain)]);

/** A tree with only one domain, all that is inside that, and those that it is inside. No figure changes. */
export function narrowedToDomain<T extends Subtree>(
  tree: T,
  [name, ...rest]: readonly string[],
): T | undefined {
  if (name === undefined) return tree;
  const domain = tree.domains.find(({ path }) => path.at(-1) === name);
  const narrowed = domain && narrowedToDomain(domain, rest);
  return narrowed && { ...tree, domains: [narrowed], unlabelled: undefined };
}

/** A tree with only the domains that a node is in. */
export function narrowedToNode<T extends Subtree & Pick<DomainReport, 'nodeNames'>>(
  tree: T,
  node: string,
): T | undefined {
  if (tree.nodeNames?.includes(node) ?? tree.unlabelled?.nodeNames.includes(node))
    return { ...tree, domains: [] };
  const domains = tree.domains.flatMap((domain) => narrowedToNode(domain, node) ?? []);
  return domains.length > 0 ? { ...tree, domains, unlabelled: undefined } : undefined;
}
