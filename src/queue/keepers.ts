// A team that comes first in the fair order could take each device as it frees, so that another's large unit never
// starts. So each team's first unit that waits for nodes goes ahead of the smaller ones that it was ahead of before.
import type { NodeMemory } from './nodes/plan.ts';
import type { Share } from './shares.ts';
import { rankInTeam, type Unit } from './units.ts';

const sizeOf = ({ cost }: Unit): number => Number(cost.find(({ account }) => account.shared)?.amount ?? 0n);

export class Keepers {
  /** The last plan's order of the units that waited for nodes, by key. */
  readonly #places: ReadonlyMap<string, number>;
  /** The largest first. */
  #left: { unit: Unit; size: number; place: number }[] = [];

  constructor({ lackedNodes }: NodeMemory, find: (key: string) => { unit: Unit; team: Share } | undefined) {
    this.#places = new Map([...lackedNodes].map((key, place) => [key, place]));
    const teams = new Set<Share>();
    for (const [key, place] of this.#places) {
      const { unit, team } = find(key) ?? {};
      const [first] = team?.units ?? [];
      if (!unit || !team || !first || teams.has(team)) continue;
      teams.add(team);
      // Its own team can still put another before it.
      if (rankInTeam(first) === rankInTeam(unit) && first.priority <= unit.priority)
        this.#left.push({ unit, size: sizeOf(unit), place });
    }
    this.#left.sort((a, b) => b.size - a.size);
  }

  /** Those that go before this unit, in their order. Each is given once. */
  takeThoseAhead(unit: Unit): Unit[] {
    const [size, place] = [sizeOf(unit), this.#places.get(unit.key) ?? Infinity];
    if (size >= (this.#left[0]?.size ?? 0)) return [];
    const ahead = new Set(this.#left.filter((one) => one.size > size && one.place < place));
    if (ahead.size > 0) this.#left = this.#left.filter((one) => !ahead.has(one));
    return [...ahead].sort((a, b) => a.place - b.place).map((one) => one.unit);
  }
}
