// Whom an eviction can have been for, and what they are promised. It shares no code with Berth, and reads none of Berth's annotations.
import { isGated, isLive, sum } from '../queue/true-usage.ts';
import { accountsPaidBy, isFirm, MAX_GRACE_PERIOD, ofTeam, stayingIn, TIME_TO_NOTICE } from './promises.ts';
import { leastOf, mostOf } from './true-holdings.ts';

const hasGatedPod = ({ pods }) => pods.some((pod) => isLive(pod) && isGated(pod));

/** Whether a unit waits, and could be entitled: it fits its own limits and, if it is preemptible, its team's share of every type. */
export function mayClaim(world, workload) {
  const { types, teams } = world;
  if (!hasGatedPod(workload)) return false;
  const fits = ({ payers, type, limit }) => {
    const [others, least] = [payers.filter((one) => one !== workload), leastOf(workload, type)];
    return least === 0 || stayingIn(world, others, type) + least <= limit;
  };
  const ownLimits = accountsPaidBy(world, workload).filter(({ kind }) => kind !== 'Cluster');
  const payers = ofTeam(world, workload.team);
  const shares = types.map((type) => ({ payers, type, limit: teams[workload.team][type] }));
  return ownLimits.every(fits) && (isFirm(workload) || shares.every(fits));
}

/** An eviction does not name its claimant, so this follows every unit that could be one. */
export class Claimants {
  /** By workload: when it last could claim, which is Infinity if it still can. */
  readonly #until = new Map();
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
      if (mayClaim(this.world, one)) this.#until.set(one, Infinity);
      else if (this.#until.get(one) === Infinity) this.#until.set(one, sim.time);
  }

  /** The leader's view lags, so it may still act for a unit that has lately started or gone. */
  get #lately() {
    const { sim, lag } = this.world;
    return [...this.#until].filter(([, until]) => sim.time - until < lag).map(([one]) => one);
  }

  /** Judges an eviction whose victim's team may be above its share of these types. It must be for an entitled unit, and one of them must be short. */
  *evicted(victim, typesAboveShare, held) {
    const { sim, workloads, pool, isPlaced, falls, lag } = this.world;
    const claimants = this.#lately;
    if (claimants.length === 0) yield `for nobody: ${victim.name} was evicted, and no unit was entitled`;
    // The leader also counts the releases that it has sent, and the pods that it has yet to see go.
    const isRecent = (at) => sim.time - at < lag;
    const unseen = [
      ...workloads.filter(hasGatedPod),
      ...workloads.filter(({ evictedAt }) => isRecent(evictedAt + MAX_GRACE_PERIOD)),
    ];
    const mayLack = (type) =>
      held(workloads, type) +
        sum(unseen, (one) => mostOf(one, type)) +
        sum(falls, ({ at, amounts }) => (isRecent(at) ? (amounts[type] ?? 0) : 0)) >
      pool[type];
    // Where Berth places, a claimant may lack only a node.
    if (!isPlaced && !typesAboveShare.some(mayLack))
      yield `wrong type: ${victim.name} was evicted, and no entitled unit lacked ${typesAboveShare.join(' or ')}`;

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
