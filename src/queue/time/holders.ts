// When each holder of room will have given it back: by itself, or for an entitled unit that may evict it.
import { getOrCreate } from '../../api/collections.ts';
import { POD } from '../../api/resource.ts';
import { isPod, type PodEntry } from '../../quota/usage-entry.ts';
import type { Capacity } from '../capacity.ts';
import { isActive, type Group } from '../groups.ts';
import type { Stay } from '../nodes/timetable.ts';
import { releasedAt } from '../upkeep.ts';
import { backfillOfGroup } from './backfill-terms.ts';
import { endOf } from './ends.ts';
import type { Evictions } from './expected-evictions.ts';

const isHolding = (pod: PodEntry): boolean =>
  !pod.demand.withTerms || pod.demand.afterDeletion !== undefined || isActive(pod);

/** Holders are named as in a tally: a group by its own key, and a DRA claim by that of its pod. */
export class Holders {
  /** The groups whose claim has outlasted their pods, and is being deleted. */
  readonly leaving: readonly string[];
  /** Whether any holder has a known end. */
  readonly haveEnds: boolean;
  readonly #lackingPods: ReadonlyMap<string, Group>;
  readonly #ends = new Map<string, number>();

  constructor(private readonly capacity: Capacity) {
    const { upkeep, snapshot } = capacity;
    const started = [...upkeep.started.values()];
    this.leaving = [...upkeep.changing].filter(
      (key) => snapshot.groups.claims.has(key) && !snapshot.groups.membersOf(key).some(isHolding),
    );
    this.haveEnds = snapshot.pods.hasEnds || this.leaving.length > 0;
    this.#lackingPods = new Map(
      started.flatMap(({ vacancies, roster: { group } }) => (vacancies?.length ? [[group.key, group]] : [])),
    );
  }

  endOf(target: string, evictions: Evictions): number {
    const own = getOrCreate(this.#ends, target, () => this.#ownEndOf(target));
    return Math.min(own, evictions.get(target) ?? Infinity);
  }

  /** A group holds all its quota until the last of its pods has gone. */
  #ownEndOf(target: string): number {
    const { snapshot, upkeep } = this.capacity;
    const pods = snapshot.ledger.isReserved(target) ? undefined : this.#podsOf(target);
    if (!pods) return Infinity;
    const ends = pods.filter(isHolding);
    const last = ends.reduce(
      (latest, pod) => Math.max(latest, endOf(pod.demand, releasedAt(pod, upkeep.memory, snapshot))),
      0,
    );
    if (ends.length === 0) return snapshot.time;
    const lacking = this.#lackingPods.get(target);
    if (!lacking) return last;
    // A pod that is yet to come has a time limit of its own, unless its group was backfilled.
    return (backfillOfGroup(lacking)?.endsBy ?? Infinity) * 1000;
  }

  endOfStay({ pod, endsAt }: Stay, evictions: Evictions): number {
    const key = pod && evictions.size > 0 ? this.capacity.snapshot.pods.chargeKeyOf(pod).target : '';
    return Math.min(endsAt, evictions.get(key) ?? Infinity);
  }

  /** It is empty for a claim that has outlasted its pods, and `undefined` for an object that no pod's end frees. */
  #podsOf(target: string): readonly PodEntry[] | undefined {
    const { pods, groups } = this.capacity.snapshot;
    const [kind = '', namespace = '', name = ''] = target.split('/');
    if (kind === POD) return [pods.get({ kind, namespace, name })].filter(isPod);
    const members = groups.membersOf(target);
    return members.length > 0 || groups.claims.has(target) ? members : undefined;
  }
}
