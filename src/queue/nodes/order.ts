// The order in which the pods of one unit are given nodes.
import { groupBy } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { Inventory } from '../../devices/inventory.ts';
import { compareRanks, type Rank } from '../rank.ts';
import { findEligibleNodes } from './filters.ts';
import { deviceCountOf, type NodeNeed, type Unplaced } from './need.ts';

/** How many orders are tried for a unit whose pods differ. */
const ORDERS_TRIED = 4;

type Alike = [NodeNeed, ...NodeNeed[]];

/** Sets of equal pods. One with a choice of nodes must not take the only one that another could use, nor a small one a large one's. */
export function* hardestFirst(needs: readonly NodeNeed[], inventory: Inventory): Pausable<Alike[]> {
  const sets = [...groupBy(needs, ({ keys }) => keys.whole).values()];
  if (sets.length < 2) return sets;
  const ranked: [Alike, Rank][] = [];
  for (const alike of sets) {
    const [need] = alike;
    const amounts = ['cpu', 'memory'].map((resource) => -Number(need.load.requests.get(resource) ?? 0n));
    const choices = (yield* findEligibleNodes(need, inventory)).length;
    ranked.push([alike, [choices, -deviceCountOf(need), ...amounts]]);
    yield;
  }
  return ranked.sort(([, a], [, b]) => compareRanks(a, b)).map(([alike]) => alike);
}

/** Tries the hardest first, and then again with those in front that found no node. Returns the first failure if all fail. */
export function* inSomeOrder(
  needs: readonly NodeNeed[],
  inventory: Inventory,
  attempt: (ordered: readonly NodeNeed[]) => Pausable<Unplaced | undefined>,
): Pausable<Unplaced | undefined> {
  if (needs.length < 2) return yield* attempt(needs);
  let sets = yield* hardestFirst(needs, inventory);
  let first: Unplaced | undefined;
  for (let tries = 0; tries < ORDERS_TRIED; tries++) {
    const unplaced = yield* attempt(sets.flat());
    if (!unplaced) return undefined;
    first ??= unplaced;
    const failed = sets.find(([{ keys }]) => keys.whole === unplaced.need.keys.whole);
    if (!failed || failed === sets[0]) break;
    sets = [failed, ...sets.filter((alike) => alike !== failed)];
  }
  return first;
}
