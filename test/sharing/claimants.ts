// Whom an eviction can have been for, and what they are promised. It shares no code with Berth, and reads none of Berth's annotations.
import { isLive, sum } from '../queue/true-usage.ts';
import { yieldsTo } from './passing.ts';
import {
  accountsPaidBy,
  hasGatedPod,
  isFirm,
  isSharedCap,
  MAX_GRACE_PERIOD,
  ofSide,
  ofTeam,
  outranks,
  stayingIn,
  TIME_TO_NOTICE,
  typesAboveShare,
  waitOf,
} from './promises.ts';
import { pathOf } from './share-tree.ts';
import { leastOf, mostOf } from './true-holdings.ts';

/**
 * Whether a unit waits, and could have others evicted for it. It must fit its own limits. If it is preemptible, it must
 * also fit its team's share of every type, or that of a side above, unless it has a priority or loans are rebalanced.
 */
export function mayClaim(world, workload) {
  if (!hasGatedPod(workload)) return false;
  const isStaying = (one) => one !== workload && (isFirm(one) || !outranks(workload, one));
  const fits = ({ payers, type, limit }) => {
    const least = leastOf(workload, type);
    return least === 0 || stayingIn(world, payers.filter(isStaying), type) + least <= limit;
  };
  const ownLimits = accountsPaidBy(world, workload).filter(
    (one) => one.kind !== 'Cluster' && !isSharedCap(one),
  );
  if (!ownLimits.every(fits)) return false;
  if (isFirm(workload) || world.rebalanceAfter || workload.options.ownPriority !== undefined) return true;
  const fitsShare = (side) =>
    world.types.every((type) => fits({ payers: ofSide(world, side), type, limit: side.limits[type] }));
  return pathOf(world, workload.team).some(fitsShare);
}

/** An eviction does not name its claimant, so this follows every unit that could be one. */
export class Claimants {
  /** By workload: when it last could claim, which is Infinity if it still can. */
  readonly #until = new Map();
  /** By workload: since when it had waited then. */
  readonly #queuedAt = new Map();
  /** The units that have been given room, and have not been evicted since. */
  readonly #served = new Set();
  /** The units that may have had an eviction made for them, and have not been given room since. */
  readonly #owed = new Set();
  /** The evictions whose possible claimants all still wait. */
  #evictions = [];

  constructor(readonly world) {}

  /** Call it after each change to a pod or a claim. */
  note() {
    const { sim, workloads } = this.world;
    for (const one of workloads)
      if (mayClaim(this.world, one)) {
        this.#until.set(one, Infinity);
        this.#queuedAt.set(one, sim.time - waitOf(this.world, one));
      } else if (this.#until.get(one) === Infinity) this.#until.set(one, sim.time);
  }

  /** The leader's view lags, so it may still act for a unit that has lately started or gone. */
  get #lately() {
    const { sim, lag } = this.world;
    return [...this.#until].filter(([, until]) => sim.time - until < lag).map(([one]) => one);
  }

  /** Judges a deletion, even a dry run, of a workload that is not being evicted yet. */
  *deleting({ name }) {
    const { sim, protectionTime } = this.world;
    if (!this.#lately.some((one) => sim.time - this.#queuedAt.get(one) >= protectionTime))
      yield `protected: ${name} was to be deleted, and no unit had waited for maxProtectionTime`;
  }

  /** Judges an eviction. It must be for a unit of a higher priority or that it yields to, or of a side that is above its share of a type that is short. */
  *evicted(victim, held) {
    const { world } = this;
    const { sim, workloads, pool, keepFree, isPlaced, falls, lag } = world;
    const claimants = this.#lately;
    if (claimants.length === 0) yield `for nobody: ${victim.name} was evicted, and no unit was entitled`;
    // The leader also counts the releases that it has sent, and the pods that it has yet to see go.
    const isRecent = (at) => sim.time - at < lag;
    const unseen = [
      ...workloads.filter(hasGatedPod),
      ...workloads.filter(({ evictedAt }) => isRecent(evictedAt + MAX_GRACE_PERIOD)),
    ];
    const mayWant = (payers, type) =>
      held(payers, type) +
      sum(unseen, (one) => mostOf(one, type)) +
      sum(falls, ({ at, amounts }) => (isRecent(at) ? (amounts[type] ?? 0) : 0));
    const mayLack = (type) => mayWant(workloads, type) > pool[type] - (keepFree[type] ?? 0);
    const mayLackCap = accountsPaidBy(world, victim)
      .filter(isSharedCap)
      .some(({ payers, type, limit }) => mayWant(payers, type) > limit);
    if (!claimants.some((one) => outranks(one, victim) || yieldsTo(world, victim, one))) {
      const types = typesAboveShare(world, victim);
      const holds = (type) => `${stayingIn(world, ofTeam(world, victim.team), type)} ${type}`;
      if (types.length === 0)
        yield `within its share: ${victim.name} was evicted, and ${victim.team} held ${world.types.map(holds).join(' and ')}`;
      // Where Berth places, a claimant may lack only a node.
      // A sibling's loan may go so that their department is within its share, and can take a model from another.
      const isSibling = (one) =>
        one.team !== victim.team && pathOf(world, one.team).some(({ teams }) => teams.includes(victim.team));
      const mayMakeWay = world.types.some(mayLack) && claimants.some(isSibling);
      if (!isPlaced && !types.some(mayLack) && !mayLackCap && !mayMakeWay)
        yield `wrong type: ${victim.name} was evicted, and no entitled unit lacked ${types.join(' or ')}`;
    }

    this.#served.delete(victim);
    for (const one of claimants) this.#owed.add(one);
    if (claimants.some((one) => this.#served.has(one))) return;
    const earlierPods = new Set(sim.all('Pod').map(({ metadata }) => metadata.uid));
    this.#evictions.push({ victim, claimants, earlierPods, at: sim.time });
  }

  /** Judges a unit that has just been given room. Unless it may be a claimant itself, it must leave what evictions freed. */
  *served(taker) {
    const { sim, workloads, types, pool } = this.world;
    this.#served.add(taker);
    this.#evictions = this.#evictions.filter(({ claimants }) =>
      claimants.every((one) => one !== taker && !one.isStopped),
    );
    if (this.#owed.delete(taker)) return;
    const hasRoom = (claimant) =>
      types.every(
        (type) =>
          leastOf(taker, type) === 0 ||
          stayingIn(this.world, workloads, type) + leastOf(claimant, type) <= pool[type],
      );
    for (const { victim, claimants, earlierPods, at } of this.#evictions) {
      const isLater = taker.pods.filter(isLive).every(({ metadata }) => !earlierPods.has(metadata.uid));
      if ((isLater || sim.time - at > TIME_TO_NOTICE) && !claimants.some(hasRoom))
        yield `not kept: ${taker.name} took the room that ${victim.name} was evicted to make for ${claimants.map(({ name }) => name).join(' or ')}`;
    }
  }
}
