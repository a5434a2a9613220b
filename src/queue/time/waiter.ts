import type { Kept } from '../capacity.ts';
import type { Seat } from '../nodes/timetable.ts';
import type { Wait } from '../steps.ts';
import type { Turn, Unit } from '../units.ts';
import { holdingTimeOf } from './ends.ts';
import type { Evictions } from './expected-evictions.ts';

/** A unit that has had its turn, and waits. Only one that was judged against the room has a `turn`, and what it has `kept`. */
export interface Waiting {
  step: Wait;
  turn?: Turn;
  kept?: Kept;
}

/** A unit that waits for room. */
export interface Waiter extends Required<Waiting> {
  /** The key of the account in whose line it waits. */
  line: string;
  /** Lower for a unit whose turn came earlier. */
  order: number;
  /** Whether it is among those that get an estimate. */
  isAtFront: boolean;
  /** The loans that it could evict, once that would make room. */
  evictions: Evictions;
  /** Set if it waits only for its victims: when they will have gone. */
  goneAt?: number;
  /** The nodes that its turn kept for it. */
  seats: readonly Seat[];
  /** When it will have those, in milliseconds since the epoch. */
  seatedAt: number;
  /** By node: how many devices must come free there first. */
  lacking?: ReadonlyMap<string, number>;
}

/** For how long a unit can hold its room once it is released. The later stages of a workload begin at no known time. */
export const holdingTimeOfUnit = ({ members }: Unit): number =>
  members.reduce((most, { pod }) => Math.max(most, pod ? holdingTimeOf(pod.demand) : Infinity), 0);
