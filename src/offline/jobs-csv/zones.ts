// From what a clock on the wall shows to an instant.
import { DateTime, FixedOffsetZone, IANAZone, type Zone } from 'luxon';
import { DAY, isTimeZone } from '../../api/calendar.ts';
import { getOrCreate } from '../../api/collections.ts';
import { CellError, quote } from './cell-error.ts';

/** In hours. CST, IST and BST are left out, since each is in wide use for several zones. */
const ABBREVIATIONS = new Map(
  Object.entries({
    ...{ Z: 0, UTC: 0, GMT: 0, WET: 0, WEST: 1, CET: 1, CEST: 2, EET: 2, EEST: 3, JST: 9, KST: 9 },
    ...{ EST: -5, EDT: -4, CDT: -5, MST: -7, MDT: -6, PST: -8, PDT: -7 },
  }),
);

function zoneNamed(name: string): Zone {
  const hours = ABBREVIATIONS.get(name.toUpperCase());
  if (hours !== undefined) return FixedOffsetZone.instance(hours * 60);
  if (/^UTC[+-](0?\d|1[0-4]):/.test(name)) return FixedOffsetZone.parseSpecifier(name.replace(/:$/, ''));
  if (name.includes('/') && isTimeZone(name)) return IANAZone.create(name);
  throw new CellError(
    `ends in ${quote(name)}, which names no one time zone; write Z, an offset such as +01:00, or a name such as Europe/Paris`,
  );
}

export class WallClock {
  readonly #zone: Zone;
  /** Asking a zone takes about as long as reading ten rows. */
  readonly #offsetsByDay = new Map<number, number>();

  constructor(zone: Zone) {
    this.#zone = zone;
  }

  /** For the zone at the end of a cell. */
  static named(name: string): WallClock {
    return new WallClock(zoneNamed(name));
  }

  #offsetOn(day: number): number {
    return getOrCreate(this.#offsetsByDay, day, () => this.#zone.offset(day * DAY * 1000) * 60);
  }

  /** `shown` is the time as if it were in UTC. When clocks go back it has two instants, the earlier first. */
  instantsOf(shown: number): [number, ...number[]] {
    const day = Math.floor(shown / DAY);
    const [before, after] = [this.#offsetOn(day - 1), this.#offsetOn(day + 2)];
    if (before === after) return [shown - before];
    const [first, ...others] = [shown - before, shown - after].filter(
      (instant) => instant + DateTime.fromSeconds(instant, { zone: this.#zone }).offset * 60 === shown,
    );
    if (first === undefined)
      throw new CellError(
        `does not exist in ${this.#zone.name}, where clocks went forward then; check the time zone`,
      );
    return [first, ...others];
  }
}
