import { getOrCreate } from '../../api/collections.ts';
import { ONE_UNIT, sumAmounts } from '../../api/quantity.ts';
import { devicesByNode, type Device } from '../../devices/device.ts';
import type { Inventory, NodeInfo } from '../../devices/inventory.ts';
import { consumptionIn } from '../../devices/share.ts';
import { toDeviceCounts } from '../../locality/numa-fit.ts';
import { isPod, type UsageEntry } from '../../quota/usage-entry.ts';
import { DraRoom, type DraAllocation } from '../../devices/dra-room.ts';
import type { DraNeed, NodeNeed } from './need.ts';
import type { NodeReader } from '../snapshot.ts';
import { UndoLog } from '../undo-log.ts';

/** What one pod would take on one node. */
export interface Allocation {
  node: string;
  extended: [resource: string, count: number][];
  devices: DraAllocation[];
}

/** Which devices are free on each node. Without `running`, every node is empty. */
export class NodeDevices {
  readonly #used = new Map<string, Map<string, number>>();
  readonly #dra: DraRoom;
  readonly #byNode = new WeakMap<DraNeed, ReadonlyMap<string | undefined, Device[]>>();

  constructor(
    private readonly inventory: Inventory,
    private readonly running?: NodeReader,
    private readonly undoLog = new UndoLog(),
  ) {
    this.#dra = new DraRoom(inventory);
    for (const draClaim of running?.allocatedDraClaims ?? [])
      for (const use of this.#usesOf(draClaim)) this.#dra.change(use, 1);
  }

  /** What a running pod, or an allocated DRA claim, has. A device that every node can reach has the node `''`. */
  allocationsOf(entry: UsageEntry): Allocation[] {
    const { nodeName: node, requests = new Map<string, bigint>() } = entry.demand.pod ?? {};
    const claims = isPod(entry) ? (this.running?.servingClaimsOf(entry) ?? []) : [entry];
    const offered = node === undefined ? undefined : this.inventory.nodes.get(node)?.allocatable;
    const extended = [...toDeviceCounts(requests)].filter(([resource]) => offered?.get(resource));
    return [
      ...(node !== undefined && extended.length > 0 ? [{ node, extended, devices: [] }] : []),
      ...claims
        .flatMap((claim) => this.#usesOf(claim))
        .map((use) => ({ node: use.device.node ?? '', extended: [], devices: [use] })),
    ];
  }

  /** Whether all of these could be taken. */
  areFree(allocations: readonly Allocation[]): boolean {
    const isFree = ({ node: name, extended, devices }: Allocation) => {
      const node = this.inventory.nodes.get(name);
      return (
        extended.every(([resource, count]) => !node || this.#freeCount(resource, node) >= count) &&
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

  /** Picks free devices for a pod, without taking them. Returns `undefined` if the node has too few. */
  find({ extended, dra }: NodeNeed, node: NodeInfo): Allocation | undefined {
    const allocation: Allocation = { node: node.name, extended: [], devices: [] };
    const pick = (alternatives: readonly DraNeed[]) =>
      alternatives.some((need) => {
        const taken = this.#takeDevices(need, node);
        allocation.devices.push(...(taken ?? []));
        return taken;
      });
    const fits =
      extended.every(({ resource, count, classNames }) => {
        if (this.#freeCount(resource, node) < count)
          return pick(classNames.map((className) => ({ className, expressions: [], count })));
        allocation.extended.push([resource, count]);
        return true;
      }) && dra.every(pick);
    for (const use of allocation.devices) this.#dra.change(use, -1);
    return fits ? allocation : undefined;
  }

  /** How many devices of the sorts that a pod needs are free on a node. */
  freeFor({ extended, dra }: NodeNeed, node: NodeInfo): number {
    const counts = [
      ...extended.map(({ resource }) => this.#freeCount(resource, node)),
      ...dra
        .flat()
        .map((need) => this.#candidates(need, node).filter((device) => this.#dra.useOf(device, need)).length),
    ];
    return counts.reduce((sum, count) => sum + count, 0);
  }

  /** `sign` is 1 to take devices, and -1 to give them back. */
  change(allocation: Allocation, sign: 1 | -1): void {
    this.#count(allocation, sign);
    this.undoLog.record(() => {
      this.#count(allocation, sign > 0 ? -1 : 1);
    });
  }

  #usesOf({ demand }: UsageEntry): DraAllocation[] {
    return (demand.draClaim?.results ?? []).flatMap((result) => {
      const device = result.adminAccess ? undefined : this.inventory.device(result);
      return device ? [{ device, consumed: consumptionIn(result, device) }] : [];
    });
  }

  #count({ node, extended, devices }: Allocation, sign: 1 | -1): void {
    for (const use of devices) this.#dra.change(use, sign);
    const used = this.#usedOn(node);
    for (const [resource, count] of extended) used.set(resource, (used.get(resource) ?? 0) + sign * count);
  }

  #usedOn(node: string): Map<string, number> {
    return getOrCreate(this.#used, node, () => {
      const requests = sumAmounts(
        (this.running?.podsOn(node) ?? []).flatMap(({ demand }) => demand.pod?.requests ?? []),
      );
      return new Map(toDeviceCounts(requests));
    });
  }

  #freeCount(resource: string, node: NodeInfo): number {
    return (
      Number((node.allocatable.get(resource) ?? 0n) / ONE_UNIT) - (this.#usedOn(node.name).get(resource) ?? 0)
    );
  }

  /** Takes devices for one request, or none if the node has too few. Each is taken at once, as partitions overlap. */
  #takeDevices(need: DraNeed, node: NodeInfo): DraAllocation[] | undefined {
    const taken: DraAllocation[] = [];
    for (const device of this.#candidates(need, node)) {
      const use = this.#dra.useOf(device, need);
      if (!use) continue;
      this.#dra.change(use, 1);
      if (taken.push(use) >= need.count) return taken;
    }
    for (const use of taken) this.#dra.change(use, -1);
    return undefined;
  }

  /** A device with no node of its own can be reached from any. */
  #candidates(need: DraNeed, node: NodeInfo): Device[] {
    const byNode = getOrCreate(this.#byNode, need, () =>
      devicesByNode(this.inventory.select(need.className, need.expressions)),
    );
    return [node.name, undefined].flatMap((key) => byNode.get(key) ?? []);
  }
}
