// What the planner remembers of reclaims. A new leader has none of it, and finds the victims that are ending anyway.
import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { isPod, type PodEntry } from '../../quota/usage-entry.ts';
import type { FreedNodes } from '../nodes/freed.ts';
import type { Obstacle } from '../reason.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import { BINDING_TIME, type Upkeep } from '../upkeep.ts';
import { loansOf, type Loan } from './loans.ts';

/** How long the watches of DRA claims and of group claims are given to show what the last victim freed. */
const SETTLING_TIME = 5000;
/** How long a unit evicts nothing more after room was made for it, and its release was refused or kept failing. */
const BAR_TIME = 3_600_000;
/** Each search weighs every node, so a team's further units wait for the next plan. */
const SEARCHES_PER_TEAM = 32;

/** Room that is being made for one unit. */
export interface Reclaiming {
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

/** By the signature and cost of a unit. */
type Failures = Map<string, Obstacle>;

export interface ReclaimMemory {
  /** By the key of the unit, in the order in which they are served. */
  claimants: ReadonlyMap<string, Reclaiming>;
  /** The loans that should have ended long ago, as on a node that is down. No unit waits for them. */
  stuck: ReadonlySet<string>;
  /** The units that may not reclaim, and until when. */
  barred: ReadonlyMap<string, number>;
  /** For each team that ran out of searches: those that have failed since it last had enough. */
  searched: ReadonlyMap<string, Failures>;
}

/** What a plan knows of reclaims when it begins. It adds its own to `memory`. */
export interface Reclaims {
  memory: ReclaimMemory & { claimants: Map<string, Reclaiming> };
  searches: SearchTurns;
  loans?: Map<string, Loan>;
}

export const NO_RECLAIMS: ReclaimMemory = {
  claimants: new Map(),
  stuck: new Set(),
  barred: new Map(),
  searched: new Map(),
};

/** Whether a unit must not have more evicted for it yet. If a victim runs on, its eviction failed, and others may be tried. */
export function awaitsVictims(
  { victims, freedAt }: Reclaiming,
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
): Pausable<Reclaims> {
  const loans = old.claimants.size + old.stuck.size > 0 ? yield* loansOf(snapshot, upkeep) : undefined;
  const { now, progress } = snapshot;
  const stuck = new Set([...old.stuck].filter((key) => loans?.get(key)?.isEnding));
  const barred = new Map([...old.barred].filter(([, until]) => !snapshot.hasPassed(until)));
  const lacksNode = (pod: PodEntry) => {
    const current = snapshot.pods.get(pod);
    return isPod(current) && current.uid === pod.uid && current.demand.unbound !== undefined;
  };
  const claimants = [...old.claimants].flatMap(([key, one]): [string, Reclaiming][] => {
    const ending = [...one.victims].filter((victim) => loans?.get(victim)?.isEnding && !stuck.has(victim));
    if (now > one.overdueAt) for (const victim of ending.splice(0)) stuck.add(victim);
    const freedAt = ending.length > 0 ? undefined : (one.freedAt ?? now);
    if (progress.refusalOf(key) !== undefined) barred.set(key, now + BAR_TIME);
    // While its release is being retried it stays a claimant, so that it is barred if that is given up.
    const hasLapsed = now - (freedAt ?? now) >= BINDING_TIME && !progress.hasFailed(key);
    const isOver = barred.has(key) || hasLapsed || !one.pods.some(lacksNode);
    return isOver ? [] : [[key, { ...one, freedAt }]];
  });
  // A small pod could take the node that was emptied for a large one, and not the other way round.
  claimants.sort(([, a], [, b]) => b.podSize - a.podSize);
  const memory = { claimants: new Map(claimants), stuck, barred, searched: new Map<string, Failures>() };
  return { memory, loans, searches: new SearchTurns(old.searched, memory.searched) };
}

/** Bounds each team's searches in one plan. The next plan takes up where a team ran out, so every unit has its turn. */
export class SearchTurns {
  readonly #teams = new Map<string, { left: number; failures: Failures }>();

  constructor(
    private readonly old: ReclaimMemory['searched'],
    private readonly next: Map<string, Failures>,
  ) {}

  /** Counts a search, or says why there is to be none. Victims only get fewer during a plan, so an equal request would fail too. */
  begin(team: string, request: string): Obstacle | undefined {
    const turns = this.#of(team);
    const known = turns.failures.get(request);
    if (known || turns.left-- > 0) return known;
    this.next.set(team, turns.failures);
    return { code: 'AwaitsTurn' };
  }

  failed(team: string, request: string, obstacle: Obstacle): void {
    this.#of(team).failures.set(request, obstacle);
  }

  #of(team: string) {
    return getOrCreate(this.#teams, team, () => ({
      left: SEARCHES_PER_TEAM,
      failures: new Map(this.old.get(team)),
    }));
  }
}
