// A team that comes first in the fair order could take each device as it frees, so that another's large unit never
// starts. So each team's first unit that waits for nodes goes ahead of the smaller ones that it was ahead of before.
import type { NodeMemory } from './nodes/plan.ts';
import type { Share } from './shares.ts';
import { compareInTeam, sizeOf, type Unit } from './units.ts';

export class Keepers {
  /** The last plan's order of the units that waited for nodes, by key. */
  readonly #places: ReadonlyMap<string, number>;
  /** The largest first. */
  #left: { unit: Unit; size: number; place: number }[] = [];

  constructor({ lackedNodes }: NodeMemory, teams: readonly Share[]) {
    this.#places = new Map([...lackedNodes].map((key, place) => [key, place]));
    for (const { units } of lackedNodes.size > 0 ? teams : []) {
      const [[first], unit] = [units, units.reduce<Unit | undefined>(this.#earlier, undefined)];
      // Its own team can still put another before it.
      if (first && unit && compareInTeam(first, unit) >= 0)
        this.#left.push({ unit, size: sizeOf(unit), place: this.#placeOf(unit) });
    }
    this.#left.sort((a, b) => b.size - a.size);
  }

  /** Those that go before this unit, in their order. Each is given once. */
  takeThoseAhead(unit: Unit): Unit[] {
    const [size, place] = [sizeOf(unit), this.#placeOf(unit)];
    if (size >= (this.#left[0]?.size ?? 0)) return [];
    const ahead = new Set(this.#left.filter((one) => one.size > size && one.place < place));
    if (ahead.size > 0) this.#left = this.#left.filter((one) => !ahead.has(one));
    return [...ahead].sort((a, b) => a.place - b.place).map((one) => one.unit);
  }

  #placeOf(unit: Unit | undefined): number {
    return (unit && this.#places.get(unit.key)) ?? Infinity;
  }

  readonly #earlier = (a: Unit | undefined, b: Unit): Unit | undefined =>
    this.#placeOf(b) < this.#placeOf(a) ? b : a;
}
