// A unit that lacks quota keeps no nodes. But one that lacks only what was backfilled in its place must not lose them by that.
import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { Account } from '../../quota/account.ts';
import { assign } from '../assignment.ts';
import type { Capacity } from '../capacity.ts';
import type { Turn } from '../units.ts';

/** By the key of a waiting unit: the units that have been backfilled in its quota, as a tally names them, and whether each is held to terms. */
export type PassedMemory = ReadonlyMap<string, ReadonlyMap<string, boolean>>;

export class Passed {
  /** For the next plan. */
  readonly memory = new Map<string, Map<string, boolean>>();
  /** By account key: what the units that have kept nodes in this way will take. */
  readonly #taken = new Map<string, bigint>();
  /** The lines in which a unit would still lack quota, so that those behind it wait too. */
  readonly #blocked = new Set<string>();

  constructor(
    private readonly capacity: Capacity,
    private readonly old: PassedMemory,
  ) {}

  add(key: string, by: string, hasTerms: boolean): void {
    getOrCreate(this.memory, key, () => new Map<string, boolean>()).set(by, hasTerms);
  }

  /** Call this after the turn of each unit that waits for quota. The quota of the groups that are `leaving` counts as free too. */
  *keepNodes(turn: Turn, line: string, leaving: readonly string[]): Pausable<void> {
    const [{ key, cost, variants }, { quota, nodes, snapshot }] = [turn.unit, this.capacity];
    const passers = this.old.get(key) ?? new Map<string, boolean>();
    if (passers.size + leaving.length === 0) return;
    const heldIn = (account: Account, target: string) => quota.tally(account).totalOf(target);
    const left = [...passers].filter(
      ([target]) =>
        snapshot.progress.inFlight.size > 0 || cost.some(({ account }) => heldIn(account, target) > 0n),
    );
    for (const [target, hasTerms] of left) this.add(key, target, hasTerms);
    const gone = [...new Set([...left.map(([target]) => target), ...leaving])];
    if (gone.length === 0 || nodes.memory.kept.has(key) || (left.length === 0 && this.#blocked.has(line)))
      return;
    const roomIn = (account: Account) =>
      gone.reduce(
        (room, target) => room + heldIn(account, target),
        -quota.overdraft(account, this.#taken.get(account.key)),
      );
    for (const variant of variants) {
      const assignment = yield* assign(variant, this.capacity.started, { roomIn });
      if (assignment.lacking.length > 0) continue;
      // One that took only what was spare may never end, so free nodes are not kept idle for it.
      const mayLast = leaving.length === 0 && !left.some(([, hasTerms]) => hasTerms);
      const racks = mayLast ? yield* nodes.racks() : undefined;
      if (racks && (yield* racks.readyAt(assignment.needs)) === 0) return;
      for (const { account, amount } of assignment.cost)
        this.#taken.set(account.key, amount + (this.#taken.get(account.key) ?? 0n));
      yield* nodes.keep(turn, assignment);
      return;
    }
    this.#blocked.add(line);
  }
}
