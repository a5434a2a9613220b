// What the planner remembers of reclaims. A new leader has none of it, and finds the victims that are ending anyway.
import type { Pausable } from '../../api/pausable.ts';
import { isPod, type PodEntry } from '../../quota/usage-entry.ts';
import type { FreedNodes } from '../nodes/freed.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import { BINDING_TIME, type Upkeep } from '../upkeep.ts';
import { loansOf, type Loan } from './loans.ts';
import { SearchLimit, type FailedSearches } from './search-limit.ts';

/** How long the watches of DRA claims and of group claims are given to show what the last victim freed. */
const SETTLING_TIME = 5000;
/** How long a unit evicts nothing more after room was made for it, and its release was refused or kept failing. */
const BAR_TIME = 3_600_000;

/** Room that is being made for one unit. */
export interface PendingRoom {
  pods: readonly PodEntry[];
  /** The keys of its victims. */
  victims: ReadonlySet<string>;
  freed: FreedNodes;
  /** How many devices its largest pod needs. */
  podSize: number;
  /** When Berth stops waiting for the victims to end. */
  overdueAt: number;
  /** When the last of them was seen to have gone. */
  freedAt?: number;
}

export interface ReclaimMemory {
  /** By the key of the unit, in the order in which they are served. */
  claimants: ReadonlyMap<string, PendingRoom>;
  /** The loans that should have ended long ago, as on a node that is down. No unit waits for them. */
  lingering: ReadonlySet<string>;
  /** The units that may not reclaim, and until when. */
  barred: ReadonlyMap<string, number>;
  /** By team, for those that have more failing searches than a plan makes. */
  searched: ReadonlyMap<string, FailedSearches>;
}

/** What a plan knows of reclaims when it begins. It adds its own to `memory`. */
export interface ResumedReclaims {
  memory: ReclaimMemory & { claimants: Map<string, PendingRoom> };
  searches: SearchLimit;
  loans?: Map<string, Loan>;
}

export const NO_RECLAIMS: ReclaimMemory = {
  claimants: new Map(),
  lingering: new Set(),
  barred: new Map(),
  searched: new Map(),
};

/** Whether a unit must not have more evicted for it yet. If a victim runs on, its eviction failed, and others may be tried. */
export function awaitsVictims(
  { victims, freedAt }: PendingRoom,
  loans: ReadonlyMap<string, Loan>,
  now: number,
): boolean {
  if (freedAt === undefined) return true;
  return now - freedAt < SETTLING_TIME && ![...victims].some((key) => loans.get(key)?.isEnding === false);
}

/** Brings the memory up to date at the start of a plan. */
export function* resumeReclaims(
  snapshot: QueueSnapshot,
  upkeep: Upkeep,
  old: ReclaimMemory,
): Pausable<ResumedReclaims> {
  const loans = old.claimants.size + old.lingering.size > 0 ? yield* loansOf(snapshot, upkeep) : undefined;
  const { now, progress } = snapshot;
  const lingering = new Set([...old.lingering].filter((key) => loans?.get(key)?.isEnding));
  const barred = new Map([...old.barred].filter(([, until]) => !snapshot.hasPassed(until)));
  const lacksNode = (pod: PodEntry) => {
    const current = snapshot.pods.get(pod);
    return isPod(current) && current.uid === pod.uid && current.demand.unbound !== undefined;
  };
  const claimants = [...old.claimants].flatMap(([key, one]): [string, PendingRoom][] => {
    const ending = [...one.victims].filter(
      (victim) => loans?.get(victim)?.isEnding && !lingering.has(victim),
    );
    if (now > one.overdueAt) for (const victim of ending.splice(0)) lingering.add(victim);
    const freedAt = ending.length > 0 ? undefined : (one.freedAt ?? now);
    if (progress.refusalOf(key) !== undefined) barred.set(key, now + BAR_TIME);
    // While its release is being retried it stays a claimant, so that it is barred if that is given up.
    const hasLapsed = now - (freedAt ?? now) >= BINDING_TIME && !progress.hasFailed(key);
    const isOver = barred.has(key) || hasLapsed || !one.pods.some(lacksNode);
    return isOver ? [] : [[key, { ...one, freedAt }]];
  });
  // A small pod could take the node that was emptied for a large one, and not the other way round.
  claimants.sort(([, a], [, b]) => b.podSize - a.podSize);
  const searches = new SearchLimit(old.searched);
  const memory = { claimants: new Map(claimants), lingering, barred, searched: searches.overflowing };
  return { memory, loans, searches };
}
