import type { FirstBorrowerMemory } from './first-borrowers.ts';
import type { Share } from './shares.ts';
import { compareInTeam, isPreemptible, sizeOf, type Unit } from './units.ts';

/**
 * The last plan's first borrowers that go before the others. A department's teams borrow from each other, so such a
 * unit also goes before its siblings' smaller units that are within only the department's share.
 */
export class BorrowersAhead {
  /** Whether any unit is owed a later turn. */
  hasPutOff = false;
  readonly #teams = new Map<Unit, Share>();
  readonly #ahead = new Set<Unit>();
  /** By department: the one that its later units wait for. */
  readonly #firstIn = new Map<Share, Unit>();

  constructor({ units: memory }: FirstBorrowerMemory, teams: readonly Share[]) {
    for (const team of memory.size > 0 ? teams : []) {
      const unit = team.units.find(({ key }) => memory.has(key));
      const front = unit && team.units.find((one) => isPreemptible(one) && !one.notReady);
      // Its own team can still put another before it.
      if (!unit || !front || compareInTeam(front, unit) < 0) continue;
      this.#teams.set(unit, team);
      if (memory.get(unit.key) === 'hasNone') continue;
      this.#ahead.add(unit);
      for (const share of team.above) this.#firstIn.set(share, unit);
    }
  }

  /** Call this for each unit in the fair order, before its turn within a department's share. Returns whether it must wait. */
  putOff(unit: Unit, department: Share | undefined): boolean {
    if (!department) return false;
    if (this.#teams.has(unit)) this.#firstIn.set(department, unit);
    const first = this.#firstIn.get(department);
    if (!first || sizeOf(unit) >= sizeOf(first)) return false;
    this.#ahead.add(first);
    return (this.hasPutOff = true);
  }

  /** Takes those that have yet to start or to wait out of their teams. */
  take(): Unit[] {
    return [...this.#ahead].flatMap((unit) => {
      const units = this.#teams.get(unit)?.units ?? [];
      return units.includes(unit) ? units.splice(units.indexOf(unit), 1) : [];
    });
  }
}
