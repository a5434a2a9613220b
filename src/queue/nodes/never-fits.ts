import type { Pausable } from '../../api/pausable.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import { LACKS } from '../reason.ts';
import { UndoLog } from '../undo-log.ts';
import { findEligibleNodes } from './filters.ts';
import type { Allocation } from './free-room.ts';
import type { NodeNeed, Unplaced } from './need.ts';
import type { Occupancy } from './occupancy.ts';
import { inSomeOrder } from './order.ts';

/** The first of these pods for which no node would have room even if it were `emptied`. */
export function* neverFits(
  occupancy: Occupancy,
  needs: readonly NodeNeed[],
  staying?: readonly PodEntry[],
): Pausable<(Unplaced & { isSure: boolean }) | undefined> {
  const undoLog = new UndoLog();
  const room = occupancy.emptied(undoLog, staying);
  const { inventory } = occupancy;
  function* firstFit(ordered: readonly NodeNeed[]): Pausable<Unplaced | undefined> {
    const undo = undoLog.checkpoint();
    /** For each sort of pod, how many of its nodes are full. */
    const passed = new Map<string, number>();
    for (const need of ordered) {
      const nodes = yield* findEligibleNodes(need, inventory);
      let next = passed.get(need.keys.whole) ?? 0;
      let found: Allocation | undefined;
      let lacks: string | undefined;
      for (let node; (node = nodes[next]) && !(found = room.find(need, node)); next++, yield)
        if (room.hasEnoughDevices(need, node)) lacks ??= room.lackOn(need, node) ?? LACKS.draConstraints;
      if (!found) {
        undo();
        return { need, lacks };
      }
      passed.set(need.keys.whole, next);
      room.change(found, 1);
      yield;
    }
    return undefined;
  }
  const unplaced = yield* inSomeOrder(needs, inventory, firstFit);
  return unplaced && { ...unplaced, isSure: !room.gaveUp };
}
