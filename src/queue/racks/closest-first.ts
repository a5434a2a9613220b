// A rack implies a model, so a group that has a choice of models first tries the one that spreads it least.
import type { Pausable } from '../../api/pausable.ts';
import { assign, type Variant } from '../assignment.ts';
import type { Capacity } from '../capacity.ts';
import { compareRanks, type Rank } from '../rank.ts';
import type { Unit } from '../units.ts';

/** Those that do not fit now come last, in the order that they had. */
export function* closestFirst(
  { variants, group, isMember, members }: Unit,
  { quota, nodes }: Capacity,
): Pausable<readonly Variant[]> {
  if (variants.length < 2 || !group || isMember || !members[0]?.place) return variants;
  const racks = yield* nodes.racks();
  if (!racks) return variants;
  const ranked: [Variant, Rank][] = [];
  for (const variant of variants) {
    const { needs } = yield* assign(variant, quota);
    ranked.push([variant, (yield* racks.arranger.spreadOf(needs)) ?? [Infinity]]);
  }
  return ranked.sort(([, a], [, b]) => compareRanks(a, b)).map(([variant]) => variant);
}
