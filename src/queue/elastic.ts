// An elastic group waits, keeps room and reclaims only for its minimum. Once that fits, it starts with as many pods as do.
import type { Pausable } from '../api/pausable.ts';
import { totalsByAccount } from '../quota/price.ts';
import type { Assignment } from './assignment.ts';
import type { Capacity } from './capacity.ts';
import { memberOf, situate } from './member.ts';
import { firstFit, optionsFor } from './options.ts';
import type { Turn } from './units.ts';
import { situationOf } from './reservations/rights.ts';

/** Takes room for a unit's extra pods, in order and for as long as they fit, and adds them to its assignment. */
export function* withExtraPods(turn: Turn, taken: Assignment, capacity: Capacity): Pausable<Assignment> {
  const [{ unit }, { snapshot, nodes }] = [turn, capacity];
  const parts = [taken];
  if (!unit.extraPods) return taken;
  const situation = situationOf(
    unit,
    unit.members.some(({ pod }) => !pod),
  );
  for (const pod of unit.extraPods) {
    const members = [situate(memberOf(pod, snapshot.pods), situation, nodes.surroundingsOf)];
    if (members[0]?.surroundings?.missing) break;
    const own = {
      ...turn,
      unit: {
        ...unit,
        group: undefined,
        startedGroup: unit.group,
        members,
        variants: [{ ...taken.variant, members }],
      },
    };
    const fit = yield* firstFit(own, optionsFor(own, capacity), capacity);
    if (fit.result !== 'taken') break;
    parts.push(fit.assignment);
  }
  if (parts.length === 1) return taken;
  return {
    ...taken,
    members: parts.flatMap(({ members }) => members),
    charges: parts.flatMap(({ charges }) => charges),
    needs: parts.flatMap(({ needs }) => needs),
    cost: [...totalsByAccount(parts).values()],
    after: parts.at(-1)?.after ?? taken.after,
  };
}
