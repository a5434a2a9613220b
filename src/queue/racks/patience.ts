// How long a group goes on waiting for the domain that it prefers.
import { parseDuration } from '../../api/duration.ts';
import { runKeyOf } from '../groups.ts';
import { hasTimePassed, type QueueSnapshot } from '../snapshot.ts';
import type { UnpricedUnit } from '../units.ts';
import type { PendingRoom } from '../victims/memory.ts';

/** Times are in milliseconds since the epoch. */
export interface PatienceMemory {
  /** When each group first had its quota, and lacked nodes, by `runKeyOf`. */
  since: ReadonlyMap<string, number>;
  /** Those of them that were still waiting for what they prefer. */
  waiting: ReadonlySet<string>;
  /** What came before this is not known, so a group that is older counts from when its last pod was made. */
  firstPlanAt?: number;
}

const keyOf = ({ key, group }: UnpricedUnit): string => runKeyOf(key, group?.ref.instance);

export class Patience {
  readonly memory: { since: Map<string, number>; waiting: Set<string>; firstPlanAt: number };

  constructor(
    private readonly old: PatienceMemory,
    private readonly snapshot: QueueSnapshot,
    private readonly claimants: ReadonlyMap<string, PendingRoom>,
  ) {
    this.memory = { since: new Map(), waiting: new Set(), firstPlanAt: old.firstPlanAt ?? snapshot.time };
  }

  /** When a group stops waiting, if it has yet to. A group that restarts does not wait. */
  endOf(unit: UnpricedUnit): number | undefined {
    const { group, isMember, pods } = unit;
    if (!group || isMember) return undefined;
    const times = pods.map(({ demand }) => demand.withTerms?.terms.topology?.waitFor);
    const longest = Math.max(0, ...[...new Set(times)].map((text) => parseDuration(text ?? '') ?? 0));
    if (longest === 0) return undefined;
    const created = Date.parse(pods.at(-1)?.demand.queued.created ?? '');
    const since =
      this.old.since.get(keyOf(unit)) ?? (created < this.memory.firstPlanAt ? created : undefined);
    if (since !== undefined) this.memory.since.set(keyOf(unit), since);
    const end = (since ?? this.snapshot.time) + longest;
    // Pods that have been evicted for that domain must not have gone for nothing.
    const claimant = this.old.waiting.has(keyOf(unit)) ? this.claimants.get(unit.key) : undefined;
    const awaitsVictims = claimant?.hasEvicted && claimant.freedAt === undefined;
    return hasTimePassed(end, this.snapshot) && !awaitsVictims ? undefined : end;
  }

  /** Starts a group's clock, unless that runs already. */
  noteWaiting(unit: UnpricedUnit): void {
    this.memory.waiting.add(keyOf(unit));
    if (!this.memory.since.has(keyOf(unit))) this.memory.since.set(keyOf(unit), this.snapshot.time);
  }
}
