// A group that has a choice of models waits for the one whose nodes will be free first.
import type { Pausable } from '../../api/pausable.ts';
import type { Assignment } from '../assignment.ts';
import type { Capacity } from '../capacity.ts';
import { compareRanks } from '../rank.ts';

/** Sorts the ways to run a unit. Each can begin `from` a time, and equal ones stay in their order. */
export function* soonestFirst<Way extends { assignment: Assignment; from?: number }>(
  ways: readonly Way[],
  { nodes, snapshot }: Capacity,
): Pausable<readonly Way[]> {
  const hasChoice = snapshot.pods.hasEnds && ways.length > 1;
  const racks = hasChoice && ways[0]?.assignment.needs[0] ? yield* nodes.racks() : undefined;
  if (!racks) return ways;
  const timed: [Way, number][] = [];
  for (const way of ways)
    timed.push([way, Math.max(way.from ?? 0, yield* racks.readyAt(way.assignment.needs))]);
  return timed.sort(([, a], [, b]) => compareRanks([a], [b])).map(([way]) => way);
}
