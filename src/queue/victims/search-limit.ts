import { getOrCreate } from '../../api/collections.ts';
import type { Obstacle } from '../reason.ts';

/** Each search weighs every node. So a plan makes this many for the front of a team's line, and this many for the rest. */
const SEARCHES = { atFront: 32, inRotation: 32 };

/** By request: why its last search failed, and how many plans ago that was. */
export type FailedSearches = ReadonlyMap<string, { obstacle: Obstacle; age: number }>;

/** Bounds each team's searches in one plan. Behind the front of its line, those that were made longest ago go first. */
export class SearchLimit {
  /** What the next plan must know. */
  readonly overflowing = new Map<string, FailedSearches>();
  readonly #teams = new Map<string, ReturnType<typeof stateOf>>();

  constructor(private readonly old: ReadonlyMap<string, FailedSearches>) {}

  /** Counts a search, or gives the answer to use in its place. Victims only get fewer during a plan, so an equal request would fail too. */
  begin(team: string, request: string): Obstacle | undefined {
    const state = this.#of(team);
    const known = state.failed.get(request);
    if (known || state.begun++ < SEARCHES.atFront) return known?.obstacle;
    this.overflowing.set(team, state.failed);
    if (state.due.delete(request)) return undefined;
    const { obstacle, age } = this.old.get(team)?.get(request) ?? NEVER_MADE;
    state.failed.set(request, { obstacle, age: age + 1 });
    return obstacle;
  }

  failed(team: string, request: string, obstacle: Obstacle): Obstacle {
    this.#of(team).failed.set(request, { obstacle, age: 0 });
    return obstacle;
  }

  #of(team: string) {
    return getOrCreate(this.#teams, team, () => stateOf(this.old.get(team)));
  }
}

const NEVER_MADE = { obstacle: { code: 'AwaitsSearch' }, age: Number.MAX_SAFE_INTEGER } as const;

function stateOf(old: FailedSearches = new Map()) {
  const oldestFirst = [...old].sort(([, a], [, b]) => b.age - a.age).map(([request]) => request);
  return {
    begun: 0,
    due: new Set(oldestFirst.slice(0, SEARCHES.inRotation)),
    failed: new Map<string, { obstacle: Obstacle; age: number }>(),
  };
}
