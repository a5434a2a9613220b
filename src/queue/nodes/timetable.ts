// When the room on each node comes free. Times are in milliseconds since the epoch, and are infinite where there is no limit.
import { getOrCreate, groupBy } from '../../api/collections.ts';
import { sumAmounts, type Amounts } from '../../api/quantity.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import { compareRanks } from '../rank.ts';
import type { UndoLog } from '../undo-log.ts';
import type { Allocation, FreeRoom } from './free-room.ts';
import { deviceCountOf, type NodeNeed } from './need.ts';
import type { Occupancy } from './occupancy.ts';

/** Room on a node, and the pod that it is for. */
export type Seat = readonly [NodeNeed, Allocation];

/** A pod that is on a node, is on its way there, or will be once its wait is over. */
export interface Stay {
  devices: number;
  endsAt: number;
  pod?: PodEntry;
  /** For one that is not there yet. */
  allocation?: Allocation;
}

export class NodeTimetable {
  /** Only those with a known end. */
  readonly #toCome = new Map<string, Stay[]>();

  constructor(
    private readonly now: FreeRoom,
    private readonly occupancy: Occupancy,
    private readonly undoLog: UndoLog,
  ) {}

  /** For a seat that has been taken of `now`. */
  add([need, allocation]: Seat, endsAt: number): void {
    const stay = { devices: deviceCountOf(need), endsAt, allocation };
    if (endsAt < Infinity) getOrCreate(this.#toCome, allocation.node, (): Stay[] => []).push(stay);
  }

  /** Returns whether it had a known end. */
  remove(allocation: Allocation): boolean {
    const stays = this.#toCome.get(allocation.node) ?? [];
    const index = stays.findIndex((stay) => stay.allocation === allocation);
    if (index >= 0) stays.splice(index, 1);
    return index >= 0;
  }

  on(node: string): readonly Stay[] {
    const [holders, toCome] = [this.occupancy.holdersOn(node), this.#toCome.get(node)];
    return toCome ? [...holders, ...toCome] : holders;
  }

  /** When the pods that these seats are kept for will all have room. It is 0 if they have it now. */
  readyAt(seats: readonly Seat[], endOf = ({ endsAt }: Stay) => endsAt): number {
    let latest = 0;
    for (const [node, onNode] of groupBy(seats, ([, { node }]) => node)) {
      latest = Math.max(latest, this.#readyOn(node, onNode, endOf));
      if (latest === Infinity) break;
    }
    return latest;
  }

  /** What the pods that will have gone by a time request of a node. */
  freedBy(node: string, time: number): Amounts {
    const ended = this.on(node).filter(({ endsAt }) => endsAt <= time);
    return sumAmounts(ended.flatMap((stay) => this.#roomOf(stay)).map(({ load }) => load.requests));
  }

  #readyOn(name: string, seats: readonly Seat[], endOf: (stay: Stay) => number): number {
    const { now, undoLog } = this;
    const node = this.occupancy.inventory.nodes.get(name);
    // The scheduler makes room at once for a pod that preempts.
    const waiting = seats.filter(([need]) => !need.preempts);
    const allFit = () => {
      const left = waiting.values();
      const count = now.countFound(waiting.length, () => {
        const [need] = left.next().value ?? [];
        return need && node && now.find(need, node);
      });
      return count === waiting.length;
    };
    const ends = this.on(name)
      .map((stay) => ({ stay, at: endOf(stay) }))
      .filter(({ at }) => at < Infinity)
      .sort((a, b) => compareRanks([b.at], [a.at]));
    const undo = undoLog.checkpoint();
    for (const [, allocation] of seats) now.change(allocation, -1);
    let time = 0;
    while (time < Infinity && !allFit()) {
      const next = ends.pop();
      time = next?.at ?? Infinity;
      for (const allocation of next ? this.#roomOf(next.stay) : []) now.change(allocation, -1);
    }
    undo();
    return time;
  }

  #roomOf({ pod, allocation }: Stay): Allocation[] {
    return allocation ? [allocation] : pod ? this.occupancy.heldBy(pod) : [];
  }
}
