// Chooses the nodes to keep for a pod that has room on none: those that will have it soonest.
import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { ONE_UNIT } from '../../api/quantity.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import { compareRanks, type Rank } from '../rank.ts';
import type { UndoLog } from '../undo-log.ts';
import { allowsNode, eligibleNames, eligibleNodes } from './filters.ts';
import type { Allocation, FreeRoom } from './free-room.ts';
import { deviceCountOf, type NodeNeed } from './need.ts';
import { DrainOrder } from './drain-order.ts';
import type { Occupancy } from './occupancy.ts';
import type { Promises } from './promises.ts';
import type { NodeTimetable, Stay } from './timetable.ts';
import { whenOpen, withoutClosing } from '../reservations/closings.ts';
import type { QueueSnapshot } from '../snapshot.ts';

/** The holders that must end, in this order, before so many devices are free. All of them, if that is too few. */
function toEnd(holders: readonly Stay[], lacking: number): Stay[] {
  return holders.filter(({ devices }) => {
    const isNeeded = lacking > 0;
    lacking -= devices;
    return isNeeded;
  });
}

/** When a node is sure to have the devices that it lacks, how few pods would have to end, and how many it lacks. */
function rankOf(holders: readonly Stay[], lacking: number): Rank {
  if (lacking <= 0) return [0, 0, 0];
  const byEnd = toEnd(
    holders.toSorted((a, b) => compareRanks([a.endsAt], [b.endsAt])),
    lacking,
  );
  const bySize = toEnd(
    holders.toSorted((a, b) => b.devices - a.devices),
    lacking,
  );
  const isEnough = byEnd.reduce((sum, { devices }) => sum + devices, 0) >= lacking;
  return [(isEnough ? byEnd.at(-1)?.endsAt : undefined) ?? Infinity, bySize.length || Infinity, lacking];
}

/** For a member of a started group: what the others have on a node, which they will not give up while it waits. */
export type Siblings = (node: string) => readonly Allocation[];

/** The nodes with only what stays on them, and what is kept for units with no known end. */
interface Future {
  room: FreeRoom;
  name: string;
}

export class Draining {
  /** Once the pods with devices have ended, and once all have that ever will. */
  readonly #drained: Future;
  readonly #emptied: Future;
  /** The nodes, soonest first, by the devices that a pod needs. */
  readonly #orders = new Map<string, DrainOrder>();

  constructor(
    private readonly now: FreeRoom,
    private readonly occupancy: Occupancy,
    private readonly promises: Promises,
    private readonly timetable: NodeTimetable,
    private readonly undoLog: UndoLog,
    private readonly snapshot: QueueSnapshot,
  ) {
    this.#drained = { room: occupancy.drained(undoLog), name: 'drained' };
    this.#emptied = { room: occupancy.emptied(undoLog), name: 'emptied' };
  }

  /** `sign` is 1 for room that is now kept, and -1 for room that no longer is. */
  change(allocation: Allocation, sign: 1 | -1): void {
    for (const { room } of [this.#drained, this.#emptied]) room.change(allocation, sign);
    if (sign < 0) this.reopen(allocation.node);
  }

  /** For a node that will have room sooner than it would have. */
  reopen(node: string): void {
    for (const order of this.#orders.values()) order.reopen(node);
  }

  /** The room that a pod would have on the node that it was assigned, once that has drained. */
  onAssignedNode(need: NodeNeed, room = this.#emptied.room, siblings?: Siblings): Allocation | undefined {
    const { inventory } = this.occupancy;
    const node = need.node === undefined ? undefined : inventory.nodes.get(need.node);
    return node && allowsNode(need, node, this.occupancy.candidates)
      ? this.#find(room, need, node, siblings)
      : undefined;
  }

  /** With `lacks`, only pods without devices are in the way. Those may stay for ever, so nothing but devices is kept. */
  *choose(
    need: NodeNeed,
    isFirstOfUnit: boolean,
    siblings?: Siblings,
  ): Pausable<{ allocation: Allocation; lacks?: string } | undefined> {
    const allocation = yield* this.#soonestIn(this.#drained, need, isFirstOfUnit, siblings);
    if (allocation)
      return { allocation: yield* this.#unlessClosing(allocation, need, isFirstOfUnit, siblings) };
    const blocked = yield* this.#soonestIn(this.#emptied, need, isFirstOfUnit, siblings);
    const node = blocked && this.occupancy.inventory.nodes.get(blocked.node);
    if (!blocked || !node) return undefined;
    const requests = new Map(
      need.extended.map(({ resource, count }) => [resource, BigInt(count) * ONE_UNIT]),
    );
    return { allocation: { ...blocked, load: { requests } }, lacks: this.#drained.room.lackOn(need, node) };
  }

  /** For each such pod whose devices a node will have, beside what is kept there: how much more it takes to free them. */
  slotsOn(name: string, need: NodeNeed): Rank[] {
    const [node, size] = [this.occupancy.inventory.nodes.get(name), Math.max(1, deviceCountOf(need))];
    const length = node ? Math.floor(this.#emptied.room.freeDevices(need, node) / size) : 0;
    let before: Rank = [];
    return Array.from({ length }, (_, i) => {
      const rank = this.#rankOn(name, need, i + 1);
      const [time = 0, pods = 0, lacking = 0] = rank;
      const slot = [time, pods === Infinity ? pods : pods - (before[1] ?? 0), lacking - (before[2] ?? 0)];
      before = rank;
      return slot;
    });
  }

  /** A node that will have closed to a pod when it has room is worth keeping only if no other has room before it opens again. */
  *#unlessClosing(
    soonest: Allocation,
    need: NodeNeed,
    isFirstOfUnit: boolean,
    siblings: Siblings | undefined,
  ): Pausable<Allocation> {
    const { snapshot } = this;
    if (snapshot.reservations.length === 0) return soonest;
    const readyAt = ({ node }: Allocation) => this.#rankOn(node, need)[0] ?? Infinity;
    const time = readyAt(soonest);
    const opensAt = whenOpen(time, [[need, soonest]], snapshot);
    if (opensAt === time || need.awaitsLoans) return soonest;
    const other = yield* this.#soonestIn(
      this.#drained,
      withoutClosing(need, time, snapshot),
      isFirstOfUnit,
      siblings,
    );
    return other && readyAt(other) < opensAt ? other : soonest;
  }

  /** A pod stays with the node that it was assigned, unless another would have room sooner. */
  *#soonestIn(
    { room, name }: Future,
    need: NodeNeed,
    isFirstOfUnit: boolean,
    siblings: Siblings | undefined,
  ): Pausable<Allocation | undefined> {
    const [order, eligible] = [yield* this.#orderFor(need), eligibleNames(need, this.occupancy.inventory)];
    const [{ passed }, search] = [order, `${name} ${need.keys.whole}`];
    order.refresh();
    const first = passed.get(search) ?? 0;
    let next = first;
    let best: Allocation | undefined;
    for (let node; (node = order.at(next));) {
      const tried = node.name;
      best = eligible.has(tried) ? this.#find(room, need, node, siblings) : undefined;
      // The unit's other pods may have made it later than the next.
      if (best && !order.update(tried)) break;
      if (best)
        this.undoLog.record(() => {
          order.reopen(tried);
        });
      else if (++next % 64 === 0) yield;
    }
    if (next > first && !siblings) {
      passed.set(search, next);
      // Nodes that were passed before the unit kept anything are full whatever becomes of it.
      if (!isFirstOfUnit)
        this.undoLog.record(() => passed.set(search, Math.min(first, passed.get(search) ?? 0)));
    }
    const assigned = this.onAssignedNode(need, room, siblings);
    if (!best || !assigned || need.awaitsLoans) return assigned ?? best;
    const [other, own] = [this.#rankOn(best.node, need), this.#rankOn(assigned.node, need)];
    // The estimates of those behind it rest on its node, so where the time is known only a sooner one counts.
    const decisive = own[0] === Infinity ? own.length : 1;
    return compareRanks(other.slice(0, decisive), own) < 0 ? best : assigned;
  }

  #find(room: FreeRoom, need: NodeNeed, node: NodeInfo, siblings?: Siblings): Allocation | undefined {
    const staying = siblings?.(node.name) ?? [];
    const undo = staying.length > 0 ? this.undoLog.checkpoint() : undefined;
    for (const allocation of staying) room.change(allocation, 1);
    const found = room.find(need, node, (device, request) => this.now.isFree(device, request));
    undo?.();
    return found;
  }

  #rankOn(name: string, need: NodeNeed, pods = 1): Rank {
    const node = this.occupancy.inventory.nodes.get(name);
    const free = node ? this.now.freeDevices(need, node) : 0;
    const holders = this.timetable.on(name);
    // Devices can still count as taken for a moment after their last holder has ended, as those of its DRA claim do.
    const hasDrained = holders.length === 0 && !this.promises.has(name);
    return rankOf(holders, hasDrained ? 0 : pods * deviceCountOf(need) - free);
  }

  *#orderFor(need: NodeNeed): Pausable<DrainOrder> {
    const { inventory } = this.occupancy;
    const key = need.pinned ? need.keys.eligibility : need.keys.devices;
    const known = this.#orders.get(key);
    if (known) return known;
    const ranked: { node: NodeInfo; rank: Rank }[] = [];
    for (const node of need.pinned ? eligibleNodes(need, inventory) : [...inventory.nodes.values()])
      if (ranked.push({ node, rank: this.#rankOn(node.name, need) }) % 64 === 0) yield;
    const sample = { ...need };
    return getOrCreate(this.#orders, key, () => new DrainOrder(ranked, (node) => this.#rankOn(node, sample)));
  }
}
