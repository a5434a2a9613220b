import { getOrCreate, lazy } from '../../api/collections.ts';
import { ONE_UNIT, sumAmounts, type Amounts } from '../../api/quantity.ts';
import { type Device } from '../../devices/device.ts';
import { DraRoom, type DraAllocation } from '../../devices/dra-room.ts';
import { ANY_ADDRESS, POD_SLOTS, type HostPort, type Occupant } from '../../devices/footprint.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import { LACKS } from '../reason.ts';
import { UndoLog } from '../undo-log.ts';
import { draRequestsOn } from './candidates.ts';
import { choicesFor, searchDevices, type DraNeed } from './dra-search.ts';
import type { Load, NodeNeed } from './need.ts';
import { Neighbours, type Population } from './neighbours.ts';

/** What one pod, or one DRA claim, has on one node. A device that every node can reach has the node `''`. */
export interface Allocation {
  node: string;
  load: Load;
  devices: readonly DraAllocation[];
}

/** More than any kubelet is set up to run. It ends a count on a node that was written by hand. */
export const MAX_PODS_ON_NODE = 1024;
const NO_LOAD: Load = { requests: new Map() };

/** The pods of a node change rarely, so their sum outlasts a plan. */
const REQUESTED = new WeakMap<readonly Occupant[], Amounts>();

interface NodeUse {
  requested: Amounts;
  /** What the plan has added to that. */
  added?: Map<string, bigint>;
  /** How many pods have each host port, by port and address. It is filled when first asked for. */
  ports?: Map<string, Map<string, number>>;
}

/** What is free on each node, given the pods that are there, and what has been taken since. A taker may overdraw it. */
export class FreeRoom {
  /** Whether a search for DRA devices has ended without an answer. */
  gaveUp = false;
  readonly #uses = new Map<string, NodeUse>();
  readonly #dra: DraRoom;
  readonly #neighbours = lazy(() => new Neighbours(this.population));

  constructor(
    private readonly population: Population,
    allocated: Iterable<DraAllocation> = [],
    private readonly undoLog = new UndoLog(),
  ) {
    this.#dra = new DraRoom(population.inventory);
    for (const use of allocated) this.#dra.change(use, 1);
  }

  /** Picks room for a pod, without taking it. The devices that `isPreferred` passes are picked first. */
  find(
    need: NodeNeed,
    node: NodeInfo,
    isPreferred?: (use: Device, of: DraNeed) => boolean,
  ): Allocation | undefined {
    if (!this.#hasPluginDevices(need, node) || this.lackOn(need, node) !== undefined) return undefined;
    const devices = this.#findDraDevices(need, node, isPreferred);
    return devices && { node: node.name, load: need.load, devices };
  }

  /** How many such pods a node has room for. */
  count(need: NodeNeed, node: NodeInfo): number {
    return this.countByTheRest(need, node, this.countByDevices(need, node));
  }

  countByDevices(need: NodeNeed, node: NodeInfo): number {
    const fromPlugins = need.extended.filter(({ resource }) => node.allocatable.get(resource));
    const most = this.#countBy(
      fromPlugins.map(({ resource, count }) => [resource, BigInt(count) * ONE_UNIT]),
      node,
      MAX_PODS_ON_NODE,
    );
    if (draRequestsOn(node, need).length === 0) return most;
    return this.countFound(most, () => {
      const devices = this.#findDraDevices(need, node);
      return devices && { node: node.name, load: NO_LOAD, devices };
    });
  }

  /** Of `most` such pods, how many a node has room for, apart from their devices. */
  countByTheRest({ others, load }: NodeNeed, node: NodeInfo, most: number): number {
    const count = this.#countBy(others, node, most);
    if (!load.hostPorts && !load.antiAffinity) return count;
    return this.countFound(count, () =>
      this.lackOn({ others: [], load }, node) === undefined
        ? { node: node.name, load, devices: [] }
        : undefined,
    );
  }

  /** How many times `find` finds room, if each is taken. It takes none. */
  countFound(most: number, find: () => Allocation | undefined): number {
    const undo = this.undoLog.checkpoint();
    let count = 0;
    for (let found; count < most && (found = find()); count++) this.change(found, 1);
    undo();
    return count;
  }

  #countBy(requests: NodeNeed['others'], node: NodeInfo, most: number): number {
    for (const [resource, amount] of requests) {
      const isLimited = amount > 0n && (resource !== POD_SLOTS || node.allocatable.has(resource));
      if (isLimited && most > 0) most = Math.min(most, Number(this.free(resource, node) / amount));
    }
    return Math.max(0, most);
  }

  #findDraDevices(
    need: NodeNeed,
    node: NodeInfo,
    isPreferred?: (use: Device, of: DraNeed) => boolean,
  ): DraAllocation[] | undefined {
    const choices = this.#choicesFor(need, node);
    if (!choices?.length) return choices && [];
    if (isPreferred)
      for (const { need: of, devices } of choices.flat())
        devices.sort((a, b) => Number(isPreferred(b, of)) - Number(isPreferred(a, of)));
    const found = searchDevices(choices, this.#dra);
    this.gaveUp ||= found === 'gaveUp';
    return found === 'gaveUp' ? undefined : found;
  }

  /** Whether a node has enough free devices by their numbers, whatever the constraints among them. */
  hasEnoughDevices(need: NodeNeed, node: NodeInfo): boolean {
    return this.#hasPluginDevices(need, node) && this.#choicesFor(need, node) !== undefined;
  }

  /** What keeps a pod off a node, apart from devices: a resource, a host port or anti-affinity. */
  lackOn({ others, load }: Pick<NodeNeed, 'others' | 'load'>, node: NodeInfo): string | undefined {
    for (const [resource, amount] of others) if (amount > this.free(resource, node)) return resource;
    if (load.hostPorts?.some((port) => this.#isPortTaken(port, node.name))) return LACKS.hostPort;
    return load.antiAffinity && !this.#neighbours().allow(load.antiAffinity, node)
      ? LACKS.antiAffinity
      : undefined;
  }

  /** Only a node that was written by hand has no pod slots, so it gets as many as are asked for. */
  free(resource: string, node: NodeInfo): bigint {
    const { requested, added } = this.#useOf(node.name);
    const allocatable = node.allocatable.get(resource);
    if (allocatable === undefined) return resource === POD_SLOTS ? ONE_UNIT : 0n;
    return allocatable - (requested.get(resource) ?? 0n) - (added?.get(resource) ?? 0n);
  }

  isFree(device: Device, need: DraNeed): boolean {
    return this.#dra.useOf(device, need) !== undefined;
  }

  /** How many devices of the sorts that a pod needs are free on a node. */
  freeDevices(need: NodeNeed, node: NodeInfo): number {
    let count = 0;
    for (const { resource } of need.extended) count += Number(this.free(resource, node) / ONE_UNIT);
    const requests = draRequestsOn(node, need);
    if (requests.length === 0) return count;
    const free = requests
      .flat()
      .flatMap((one) =>
        this.population.candidates.on(node, one).filter((device) => this.isFree(device, one)),
      );
    return count + new Set(free).size;
  }

  /** Whether all of these could be taken. */
  areFree(allocations: readonly Allocation[]): boolean {
    const isFree = ({ node: name, load, devices }: Allocation) => {
      const node = this.population.inventory.nodes.get(name);
      const others = [...load.requests].filter(([resource]) => node?.allocatable.get(resource));
      return (
        (!node || this.lackOn({ others, load }, node) === undefined) &&
        devices.every((use) => this.#dra.allows(use))
      );
    };
    const undo = this.undoLog.checkpoint();
    const areFree = allocations.every((one) => {
      if (!isFree(one)) return false;
      this.change(one, 1);
      return true;
    });
    undo();
    return areFree;
  }

  /** `sign` is 1 to take room, and -1 to give it back. */
  change(allocation: Allocation, sign: 1 | -1): void {
    this.#count(allocation, sign);
    this.undoLog.record(() => {
      this.#count(allocation, sign > 0 ? -1 : 1);
    });
  }

  #count({ node: name, load, devices }: Allocation, sign: 1 | -1): void {
    for (const use of devices) this.#dra.change(use, sign);
    const added = (this.#useOf(name).added ??= new Map<string, bigint>());
    for (const [resource, amount] of load.requests)
      added.set(resource, (added.get(resource) ?? 0n) + (sign > 0 ? amount : -amount));
    if (load.hostPorts) countPorts(this.#portsOn(name), load.hostPorts, sign);
    const node = load.antiAffinity && this.population.inventory.nodes.get(name);
    if (node && load.antiAffinity) this.#neighbours().change(load.antiAffinity, node, sign);
  }

  #useOf(node: string): NodeUse {
    return getOrCreate(this.#uses, node, () => {
      const occupants = this.population.on(node);
      const sum = () => sumAmounts(occupants.map(({ footprint }) => footprint.requests));
      return { requested: getOrCreate(REQUESTED, occupants, sum), added: undefined, ports: undefined };
    });
  }

  #portsOn(node: string): NonNullable<NodeUse['ports']> {
    const use = this.#useOf(node);
    if (use.ports) return use.ports;
    use.ports = new Map();
    for (const { footprint } of this.population.on(node)) countPorts(use.ports, footprint.hostPorts ?? [], 1);
    return use.ports;
  }

  #isPortTaken({ port, address }: HostPort, node: string): boolean {
    const byAddress = this.#portsOn(node).get(port);
    if (!byAddress) return false;
    return address === ANY_ADDRESS
      ? byAddress.size > 0
      : byAddress.has(address) || byAddress.has(ANY_ADDRESS);
  }

  #hasPluginDevices({ extended }: NodeNeed, node: NodeInfo): boolean {
    return extended.every(({ resource, count, throughDra }) =>
      node.allocatable.get(resource)
        ? this.free(resource, node) >= BigInt(count) * ONE_UNIT
        : throughDra.length > 0,
    );
  }

  #choicesFor(need: NodeNeed, node: NodeInfo): ReturnType<typeof choicesFor> {
    const requests = draRequestsOn(node, need);
    if (requests.length === 0) return [];
    return choicesFor(requests, (one) => this.population.candidates.on(node, one), this.#dra);
  }
}

function countPorts(counts: NonNullable<NodeUse['ports']>, ports: readonly HostPort[], sign: 1 | -1): void {
  for (const { port, address } of ports) {
    const byAddress = getOrCreate(counts, port, () => new Map<string, number>());
    const count = (byAddress.get(address) ?? 0) + sign;
    if (count > 0) byAddress.set(address, count);
    else byAddress.delete(address);
  }
}
