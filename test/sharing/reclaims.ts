// Judges each reclaim as a whole, in a run without faults. It shares no code with Berth, and reads none of Berth's annotations.
import { isLive, sum } from '../queue/true-usage.ts';
import { mayClaim } from './claimants.ts';
import { yieldsTo } from './passing.ts';
import { isBoundWhole } from './placement-promises.ts';
import {
  ageOf,
  fallenIn,
  hasGatedPod,
  isFirm,
  MIN_RUN_TIME,
  ofSide,
  outranks,
  sawEviction,
  stayingIn,
  TIME_TO_NOTICE,
  waitOf,
} from './promises.ts';
import { pathOf, sidesBetween } from './share-tree.ts';
import { leastOf, mostOf } from './true-holdings.ts';

/** A pod's time of binding is known only to the second. */
const SURELY_OLD = MIN_RUN_TIME + 1000 + TIME_TO_NOTICE;

/** Any use of a share of 0 is above every other ratio. */
const ratioOf = (use, share) => use / (share || 1e-9);
const namesOf = (units) => units.map(({ name }) => name).join(' and ');
const subsetsOf = (items) => items.reduce((sets, item) => sets.flatMap((set) => [set, [...set, item]]), [[]]);

/**
 * The victims that were evicted for one claimant at one go, and the cluster as it was just before. The leader's view
 * lags, so the victims' side is taken to hold the most that the leader can have seen, and the claimant's side the least.
 */
class Reclaim {
  readonly victims = [];
  /** Those of them that were deleted against their PodDisruptionBudget. */
  readonly overridden = new Set();

  constructor(
    readonly world,
    readonly claimant,
  ) {
    const { sim, workloads, types, sides } = world;
    const byType = (amountOf) => Object.fromEntries(types.map((type) => [type, amountOf(type)]));
    const isNew = ({ releasedAt }) => sim.time - releasedAt < TIME_TO_NOTICE;
    const staying = (one, type) => stayingIn(world, [one], type);
    // Room that is being made for another unit, or that it is owed, counts in that unit's side.
    const isOwed = (one) => one.isClaimant || (isFirm(one) && hasGatedPod(one)) || world.owedSince.has(one);
    // So does the room of pods that were ending anyway, which a firm pod of the same team leaves to the unit that came first.
    const cameFirst = (one) =>
      isFirm(claimant) &&
      one.team === claimant.team &&
      hasGatedPod(one) &&
      one.pods.some((pod) => sawEviction(world, pod));
    const promised = (one, type) =>
      one !== claimant && (isOwed(one) || cameFirst(one)) ? mostOf(one, type) : 0;
    this.at = sim.time;
    this.waited = waitOf(world, claimant);
    this.needs = byType((type) => leastOf(claimant, type));
    this.units = new Map(
      workloads.map((one) => [
        one,
        {
          age: ageOf(world, one),
          isBound: isBoundWhole(one),
          // A pod's times are known only to the second.
          hasPassed:
            yieldsTo(world, one, claimant) &&
            sim.time - this.waited <= Math.max(one.boundAt, one.releasedAt) + 1000,
          least: byType((type) => (isNew(one) || one === claimant ? 0 : staying(one, type))),
          most: byType((type) => Math.max(staying(one, type), promised(one, type))),
        },
      ]),
    );
    this.fallen = new Map(sides.map((side) => [side, byType((type) => fallenIn(world, side, type))]));
    this.hasRivals = workloads.some((one) => one !== claimant && mayClaim(world, one));
    this.isSimple = this.#isSimple(isNew, isOwed);
  }

  /** Whether only the pool's total is short, for one claimant, and the leader has seen all that there is. */
  #isSimple(isNew, isOwed) {
    const { world, claimant } = this;
    const { sim, workloads, isPlaced, hasModels, keepFree, sides } = world;
    const others = workloads.filter((one) => one !== claimant);
    const isUnderCap = ({ limits }) => isFirm(claimant) || limits['gpu/preemptible'] >= world.pool.gpu;
    return (
      !isPlaced &&
      !hasModels &&
      !keepFree.gpu &&
      pathOf(world, claimant.team).slice(1).every(isUnderCap) &&
      sim.all('Pod').every(isLive) &&
      sim.time - world.victimsEndAt > TIME_TO_NOTICE &&
      sides.every((side) => this.fallen.get(side).gpu === 0) &&
      !others.some((one) => isNew(one) || isOwed(one))
    );
  }

  /** What a side holds once these victims have gone and the claimant has started. `bound` is `least` or `most`. */
  #after(side, type, bound, victims = this.victims) {
    const stay = ofSide(this.world, side).filter((one) => this.units.has(one) && !victims.includes(one));
    const held = sum(stay, (one) => this.units.get(one)[bound][type]);
    const isClaimants = side.teams.includes(this.claimant.team);
    if (bound === 'least') return held + (isClaimants ? this.needs[type] : 0);
    return held + (isClaimants ? mostOf(this.claimant, type) : 0) + this.fallen.get(side)[type];
  }

  /** Whether the victims of a side can be put in an order in which it is still above its share before the last goes. */
  #wasAboveShare(side, victims) {
    const own = victims.filter(({ team }) => side.teams.includes(team));
    return this.world.types.some((type) => {
      const largest = Math.max(...own.map((one) => mostOf(one, type)));
      return largest > 0 && this.#after(side, type, 'most', victims) + largest > side.limits[type];
    });
  }

  #staysWithinShare(side, victims) {
    const taken = this.world.types.filter((type) => mostOf(this.claimant, type) > 0);
    const fits = (type) =>
      this.needs[type] === 0 || this.#after(side, type, 'least', victims) <= side.limits[type];
    return isFirm(this.claimant) ? taken.some(fits) : taken.every(fits);
  }

  #staysWithinShareSomewhere(victims) {
    return pathOf(this.world, this.claimant.team).some((side) => this.#staysWithinShare(side, victims));
  }

  #ratioAfter(side, bound) {
    return Math.max(
      ...this.world.types.map((type) => ratioOf(this.#after(side, type, bound), side.limits[type])),
    );
  }

  #isReturn(victim, victims) {
    const [own, other] = sidesBetween(this.world, this.claimant.team, victim.team);
    const mayClaim = own === other ? isFirm(this.claimant) : this.#staysWithinShare(own, victims);
    return mayClaim && this.#wasAboveShare(other, victims);
  }

  /** Gives the rule that allows an eviction, or else the problem. */
  #groundFor(victim) {
    const { world, claimant, victims } = this;
    const [own, other] = sidesBetween(world, claimant.team, victim.team);
    const what = `${victim.name} was evicted for ${claimant.name}`;
    if (this.#isReturn(victim, victims))
      return { rule: own === other ? 'its own team' : `the share of a ${own.kind}` };
    if (own === other)
      return outranks(claimant, victim) ? { rule: 'priority' } : { problem: `no lower priority: ${what}` };
    if (this.units.get(victim).hasPassed && (isFirm(claimant) || this.#staysWithinShareSomewhere(victims)))
      return { rule: 'a unit that it had passed' };
    if (!this.#wasAboveShare(other, victims))
      return { problem: `within its share: ${what}, and ${other.kind} ${other.name} was not above its own` };
    const { age, isBound } = this.units.get(victim);
    if (!world.rebalanceAfter || (isBound && age < world.rebalanceAfter))
      return { problem: `beyond its share: ${what}, which takes ${own.kind} ${own.name} above its own` };
    if (this.#ratioAfter(own, 'least') > this.#ratioAfter(other, 'most'))
      return {
        problem: `overbalanced: ${what}, which leaves ${own.kind} ${own.name} the further above its share`,
      };
    return { rule: `rebalancing between ${own.kind}s` };
  }

  /** The sides of these victims that end below their share. */
  #harmedBy(victims) {
    const sides = new Set(victims.flatMap(({ team }) => pathOf(this.world, team)));
    return [...sides].filter((side) => this.#after(side, 'gpu', 'most', victims) < side.limits.gpu);
  }

  /** Tries every other set of loans that could surely have been evicted. */
  *#needlessHarm() {
    const { world, claimant, victims, units } = this;
    const gpusOf = (some) => sum(some, (one) => units.get(one).most.gpu);
    const lack = gpusOf([...units.keys()]) + this.needs.gpu - world.pool.gpu;
    // What is free may be kept for a unit that has no victims.
    if (lack <= 0 && this.hasRivals) return;
    const isProtected = ({ options }) => options.isProtected && world.maxEnding !== undefined;
    const loans = [...units]
      .filter(([one, { age, isBound }]) => !isFirm(one) && !isProtected(one) && isBound && age >= SURELY_OLD)
      .map(([one]) => one);
    const isOthers = (side) => !side.teams.includes(claimant.team);
    const harmless = subsetsOf(loans).filter(
      (set) =>
        gpusOf(set) >= lack &&
        set.every((one) => this.#isReturn(one, set)) &&
        this.#harmedBy(set).length === 0,
    );
    const [harmed] = this.#harmedBy(victims).filter(isOthers);
    const [best] = harmless.toSorted((a, b) => gpusOf(a) - gpusOf(b));
    world.sim.outcomes.push('victims compared with every other set');
    if (harmed) world.sim.outcomes.push(`took a ${harmed.kind} below its share, as every set would`);
    if (!best) return;
    const what = `${namesOf(victims)} went for ${claimant.name}, though ${namesOf(best)} would have done`;
    if (harmed) yield `below its share: ${what}, and left ${harmed.kind} ${harmed.name} its own`;
    else if (gpusOf(best) < gpusOf(victims)) yield `too many: ${what}`;
  }

  *problems() {
    const { world, claimant, victims, overridden } = this;
    for (const victim of victims) {
      const { rule, problem } = this.#groundFor(victim);
      if (problem) yield problem;
      else world.sim.outcomes.push(`evicted for ${rule}`);
      if (overridden.has(victim) && !(this.#isReturn(victim, victims) && this.waited >= world.protectionTime))
        yield `protected: the budget of ${victim.name} was overridden for ${claimant.name}, which had waited ${this.waited} ms`;
    }
    // A release of the same plan can land after the eviction.
    const hasRival = world.workloads.some(
      (one) => one !== claimant && one.releasedAt >= this.at && one.releasedAt - this.at < TIME_TO_NOTICE,
    );
    if (this.isSimple && !hasRival && victims.every((victim) => this.#isReturn(victim, victims)))
      yield* this.#needlessHarm();
  }
}

export class Reclaims {
  #current;
  /** By workload: those that were evicted for it since demand last changed. */
  readonly #evictedFor = new Map();
  #steadySince = 0;

  constructor(readonly world) {}

  /** Call it before each victim is doomed. `turn` is the same for all the victims of one reclaim. */
  *evicting(victim, turn) {
    const { world } = this;
    const { claimant } = turn;
    if (this.#current?.turn !== turn) {
      yield* this.#finish();
      this.#current = { turn, reclaim: new Reclaim(world, claimant) };
    }
    this.#current.reclaim.victims.push(victim);
    claimant.claimedAt = world.sim.time;
    yield* this.#turnsTaken(claimant, victim);
  }

  overrode(victim) {
    const { reclaim } = this.#current ?? {};
    if (reclaim?.victims.includes(victim)) reclaim.overridden.add(victim);
  }

  /** Call it often. */
  *overdue() {
    const { sim, lastEvictedAt } = this.world;
    if (sim.time - Math.max(lastEvictedAt, this.#current?.reclaim.at ?? 0) > TIME_TO_NOTICE)
      yield* this.#finish();
  }

  *#finish() {
    const { turn, reclaim } = this.#current ?? {};
    this.#current = undefined;
    // One whose victim has gone or changed meanwhile stops there, and the rest of its set is unknown.
    if (reclaim && !turn.wasCutShort) yield* reclaim.problems();
  }

  /** While demand is steady, no chain of evictions may lead back to its first victim, however often that is made again. */
  *#turnsTaken(claimant, victim) {
    const { sim, demandChangedAt, disturbedAt } = this.world;
    const steadySince = Math.max(demandChangedAt, disturbedAt);
    if (steadySince > this.#steadySince) this.#evictedFor.clear();
    this.#steadySince = steadySince;
    if (sim.time - steadySince < TIME_TO_NOTICE) return;
    const reached = new Set([victim]);
    for (const one of reached) for (const next of this.#evictedFor.get(one) ?? []) reached.add(next);
    if (reached.has(claimant))
      yield `taking turns: ${victim.name} was evicted for ${claimant.name}, which had given way to it`;
    this.#evictedFor.set(claimant, [...(this.#evictedFor.get(claimant) ?? []), victim]);
    sim.outcomes.push('evicted under steady demand');
    if (claimant.evictedAt > steadySince) sim.outcomes.push('a victim evicted another under steady demand');
  }
}
