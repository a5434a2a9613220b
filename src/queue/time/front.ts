// Which waiting units get an estimate, and why one has none.
import type { Waiter } from './waiter.ts';

/** How many units get an estimate. */
export const ESTIMATES = { inLine: 8, inPlan: 512 };

export class Front {
  /** How many units are at the front, by line. */
  readonly #counts = new Map<string, number>();
  #total = 0;
  /** The keys of the accounts, and whether there are nodes, that units behind the front keep until no known time. */
  readonly #keptAccounts = new Set<string>();
  #hasKeptNodes = false;

  /** Gives the next unit of a line a place at the front, if there is one. */
  take(line: string): boolean {
    const count = this.#counts.get(line) ?? 0;
    if (count >= ESTIMATES.inLine || this.#total >= ESTIMATES.inPlan) return false;
    this.#counts.set(line, count + 1);
    this.#total++;
    return true;
  }

  /** Call this in the order of their turns. A unit at the front of its own line can wait behind one that is not. */
  isTooFarBack({ isAtFront, kept, seats, seatedAt }: Waiter): boolean {
    if (isAtFront)
      return (
        kept.accounts.some(({ key }) => this.#keptAccounts.has(key)) ||
        (this.#hasKeptNodes && kept.hasAllQuota && seats.length === 0 && seatedAt === Infinity)
      );
    for (const { key } of kept.accounts) this.#keptAccounts.add(key);
    this.#hasKeptNodes ||= seats.length > 0;
    return true;
  }
}
