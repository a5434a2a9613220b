// What the planner remembers of reclaims. A new leader has none of it, and finds the victims that are ending anyway.
import type { Pausable } from '../../api/pausable.ts';
import { isPod, type PodEntry } from '../../quota/usage-entry.ts';
import { hasEndingPod } from '../groups.ts';
import { pauseFor, REMEMBERED, rememberedOf, type Pause } from '../pause.ts';
import type { Obstacle } from '../reason.ts';
import type { Turn, Unit } from '../units.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import { type Upkeep } from '../upkeep.ts';
import { BINDING_TIME } from '../time/ends.ts';
import { loansOf, type Loan } from './loans.ts';
import { ProtectionClocks } from './protection-clocks.ts';
import { SearchLimit, type FailedSearches } from './search-limit.ts';

/** How long the watches of DRA claims and of group claims are given to show what the last victim freed. */
const SETTLING_TIME = 5000;
/** How long a unit evicts nothing more after room was made for it, and its release was refused or kept failing. */
const BAR_TIME = 3_600_000;
/** How long a team evicts nothing after a reclaim that started nothing. It doubles each time, until one starts its unit. */
const FIRST_PAUSE = 120_000;

/** Room that is being made for one unit. */
export interface PendingRoom {
  pods: readonly PodEntry[];
  /** The keys of its victims. */
  victims: ReadonlySet<string>;
  /** The key of its team's account. */
  team: string;
  /** The keys of the victims that were not ending anyway, and whether any of those has been seen to end. */
  evicting: ReadonlySet<string>;
  hasEvicted: boolean;
  /** Whether the eviction of one of those is under way, though the view may not show it yet. */
  isEvicting?: boolean;
  /** Set if its victims have gone without making enough room, and no others were found. */
  isStalled?: true;
  /** For a unit that Berth cannot judge: what makes its pods. */
  unjudged?: string;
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
  /** By team: how many reclaims in a row have started nothing, and when it may reclaim again. */
  pauses: ReadonlyMap<string, Pause>;
  /** When a reclaim for an unjudged unit ended with no node for it, in milliseconds since the epoch, by what makes its pods. */
  unjudged: ReadonlyMap<string, number>;
  /** For each entitled unit that PodDisruptionBudgets have delayed: when that began, in milliseconds since the epoch. */
  protectedSince: ReadonlyMap<string, number>;
  /** By team, for those that have more failing searches than a plan makes. */
  searched: ReadonlyMap<string, FailedSearches>;
}

/** What a plan knows of reclaims when it begins. It adds its own to `memory`. */
export interface ResumedReclaims {
  memory: ReclaimMemory & { claimants: Map<string, PendingRoom> };
  clocks: ProtectionClocks;
  searches: SearchLimit;
  loans?: Map<string, Loan>;
}

export const NO_RECLAIMS: ReclaimMemory = {
  claimants: new Map(),
  lingering: new Set(),
  barred: new Map(),
  pauses: new Map(),
  unjudged: new Map(),
  protectedSince: new Map(),
  searched: new Map(),
};

/** Whether a unit must not have more evicted for it yet. If a victim runs on, its eviction failed, and others may be tried. */
export function awaitsVictims(
  { victims, freedAt }: PendingRoom,
  loans: ReadonlyMap<string, Loan>,
  snapshot: QueueSnapshot,
): boolean {
  if (freedAt === undefined) return true;
  const runsOn = [...victims].some((key) => loans.get(key)?.isEnding === false);
  return !runsOn && !snapshot.hasPassed(freedAt + SETTLING_TIME);
}

/** Whether a claimant that is beyond its team's share goes before the owners. It may for room that it has freed, and for no other. */
export const hasFreedRoom = (pending: PendingRoom | undefined): boolean =>
  pending !== undefined && (pending.hasEvicted || pending.isEvicting === true) && !pending.isStalled;

export function stageOf({ hasEvicted, isEvicting, freedAt }: PendingRoom): Turn['victims'] {
  if (hasEvicted) return freedAt === undefined ? 'ending' : 'gone';
  return isEvicting ? 'evicting' : 'chosen';
}

/** A controller makes new pods, so what was tried for one counts for the next. */
export const ownerOf = ({ key, pods: [pod], startedGroup }: Unit): string =>
  startedGroup?.key ?? pod?.demand.ungroupedOf ?? key;

/** Why a reclaim for a unit would start nothing, going by its size or by what came of earlier ones. */
export function barOf(
  unit: Unit,
  team: string,
  memory: ReclaimMemory,
  snapshot: QueueSnapshot,
): Obstacle | undefined {
  if (unit.variants[0]?.isLeftAlone) return { code: 'NoNodeCouldHoldIt' };
  if (unit.isMember && unit.startedGroup && hasEndingPod(unit.startedGroup, snapshot))
    return { code: 'AwaitsOldMember' };
  if (memory.barred.has(unit.key)) return { code: 'ReleaseWasRefused' };
  const pause = memory.pauses.get(team);
  if (pause && !snapshot.hasPassed(pause.until))
    return { code: 'ReclaimStartedNothing', until: pause.untilTime };
  const own = memory.claimants.get(unit.key);
  const hasHadItsOne = own?.unjudged !== undefined && own.hasEvicted && own.freedAt !== undefined;
  return hasHadItsOne || memory.unjudged.has(ownerOf(unit)) ? { code: 'UnjudgedReclaimedOnce' } : undefined;
}

function hasBeenBoundSince(owner: string, time: number, { groups }: QueueSnapshot): boolean {
  const pods = [...groups.membersOf(owner), ...groups.ungroupedPodsOf(owner)];
  return pods.some(({ demand }) => (demand.inUseSince ?? 0) * 1000 >= time);
}

/** Brings the memory up to date at the start of a plan. */
export function* resumeReclaims(
  snapshot: QueueSnapshot,
  upkeep: Upkeep,
  old: ReclaimMemory,
): Pausable<ResumedReclaims> {
  const loans = old.claimants.size + old.lingering.size > 0 ? yield* loansOf(snapshot, upkeep) : undefined;
  const { now, time, progress } = snapshot;
  const lingering = new Set([...old.lingering].filter((key) => loans?.get(key)?.isEnding));
  const barred = new Map([...old.barred].filter(([, until]) => !snapshot.hasPassed(until)));
  const pauses = rememberedOf(old.pauses, snapshot);
  const unjudged = new Map(
    [...old.unjudged].filter(
      ([owner, at]) => time < at + REMEMBERED && !hasBeenBoundSince(owner, at, snapshot),
    ),
  );
  const stateOf = (pod: PodEntry) => {
    const current = snapshot.pods.get(pod);
    if (!isPod(current) || current.uid !== pod.uid) return 'gone';
    return current.demand.unbound ? 'lacksNode' : 'bound';
  };
  const noteFutile = (one: PendingRoom) => {
    if (one.unjudged !== undefined) unjudged.set(one.unjudged, time);
    const { count = 0, until = 0 } = pauses.get(one.team) ?? {};
    // The reclaims that a team had under way together count as one.
    if (count === 0 || now >= until) pauses.set(one.team, pauseFor(count + 1, FIRST_PAUSE, snapshot));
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
    const hasEvicted = one.hasEvicted || [...one.evicting].some((victim) => !loans?.get(victim)?.pods.length);
    const isEvicting = ending.some((victim) => one.evicting.has(victim));
    const states = new Set(one.pods.map(stateOf));
    if (!barred.has(key) && !hasLapsed && states.has('lacksNode'))
      return [[key, { ...one, freedAt, hasEvicted, isEvicting }]];
    if (states.has('bound') && !states.has('lacksNode')) pauses.delete(one.team);
    else if (hasEvicted) noteFutile(one);
    return [];
  });
  // One that has stalled must not take the room that is being made for a later one.
  claimants.sort(([, a], [, b]) => Number(a.isStalled ?? false) - Number(b.isStalled ?? false));
  const searches = new SearchLimit(old.searched);
  const clocks = new ProtectionClocks(old.protectedSince, snapshot);
  const memory = {
    claimants: new Map(claimants),
    lingering,
    barred,
    pauses,
    unjudged,
    protectedSince: clocks.memory,
    searched: searches.overflowing,
  };
  return { memory, loans, searches, clocks };
}
