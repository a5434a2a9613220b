// What must hold where Berth chooses the nodes. It shares no code with Berth, and reads none of Berth's annotations.
import { isGated, isLive, sum } from '../queue/true-usage.ts';
import { mayClaim } from './claimants.ts';
import { isUngoverned } from './model-machines.ts';
import { unboundPods } from './model-scheduler.ts';
import { yieldsTo } from './passing.ts';
import { isAtUsersLimit, isBorrowing, isFirm, priorityOf, TIME_TO_NOTICE } from './promises.ts';
import { holdingsOf, mostOf, requiredTermsOf } from './true-holdings.ts';
import { freeOn, nodesFor, slotsIn } from './true-room.ts';

const MAX_NAMED_NODES = 100;
/** Without faults, this is ample for a plan, the writes of a group's start, a DRA allocation and a binding. */
const TIME_TO_START = 7000;

/** Judges a pod that has just been released. */
export function* tooManyNodesNamed({ sim }, { metadata, spec: { affinity } }) {
  const preferred = affinity?.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution ?? [];
  const kinds = {
    required: requiredTermsOf(affinity) ?? [],
    preferred: preferred.map((one) => one.preference),
  };
  for (const [kind, terms] of Object.entries(kinds)) {
    const names = terms
      .flatMap(({ matchExpressions = [], matchFields = [] }) => [...matchExpressions, ...matchFields])
      .filter(({ key }) => ['kubernetes.io/hostname', 'metadata.name'].includes(key))
      .flatMap(({ values = [] }) => values);
    const { size } = new Set(names);
    if (size > MAX_NAMED_NODES) yield `too long: the ${kind} terms of ${metadata.name} name ${size} nodes`;
    if (size > MAX_NAMED_NODES / 4) sim.outcomes.push('terms name many nodes');
  }
}

export const isBoundWhole = ({ pods, options }) =>
  pods.filter((pod) => isLive(pod) && pod.spec.nodeName).length === options.size;

const queuedAtOf = ({ pods }) =>
  pods.filter(isLive).map(({ metadata }) => Date.parse(metadata.creationTimestamp));

/** Whether a unit comes after another in their team's line: firm ones first, then by priority, then by age. */
function isLaterInTeam(later, first) {
  if (later.team !== first.team || later.options.user !== first.options.user) return false;
  if (isFirm(later) !== isFirm(first)) return isFirm(first);
  if (priorityOf(later) !== priorityOf(first)) return priorityOf(later) < priorityOf(first);
  return Math.min(...queuedAtOf(later)) > Math.max(...queuedAtOf(first));
}

/** Follows a run without faults. What a node's failure, a cordon or an ungoverned pod may have upset is not judged. */
export class PlacementJudge {
  /** By workload: when it was given room, and which entitled units it then came after. Until it is bound whole. */
  readonly #starting = new Map();
  /** By claimant: when the first victim was evicted for it, and when the last will have gone. Until it is bound whole. */
  readonly #reclaims = new Map();
  /** By waiting unit and node: how many of its pods the later units have left room for there. */
  readonly #leftFor = new Map();
  /** When a pod last began to leave a node. Berth may then keep other nodes than before. */
  #vacatedAt = 0;
  /** By workload: since when it has had quota and a node that no other unit could claim. */
  #unhinderedSince = new Map();

  constructor(readonly world) {}

  #isCalmSince(time) {
    return this.world.disturbedAt < time - this.world.lag;
  }

  /** Call it once a victim has begun to end. */
  evictedFor(claimant) {
    const { sim, victimsEndAt } = this.world;
    // A later plan can find room for the claimant while the eviction is on its way.
    if (!claimant?.pods.some(isGated)) sim.outcomes.push('evicted for a unit that no longer waited');
    else if (!this.#reclaims.has(claimant)) {
      this.#reclaims.set(claimant, { at: sim.time, freedAt: sim.time });
      sim.outcomes.push('reclaim');
    }
    // A claimant may count on the victims of others too. But once those have all gone, it must not need more.
    for (const reclaim of this.#reclaims.values())
      if (sim.time < reclaim.freedAt + TIME_TO_NOTICE) reclaim.freedAt = Math.max(sim.time, victimsEndAt);
  }

  /** Call it when a unit is given room. */
  served(taker, held) {
    const { world } = this;
    const { time } = world.sim;
    const isBehind = (one) => isBorrowing(world, held, taker) || isLaterInTeam(taker, one);
    const ahead = [...world.entitledSince]
      .filter(
        ([one, since]) => time - since > TIME_TO_NOTICE && isBehind(one) && !yieldsTo(world, taker, one),
      )
      .map(([one]) => one);
    this.#starting.set(taker, { at: time, ahead: this.#reclaims.has(taker) ? [] : ahead });
    this.#leftFor.delete(taker);
  }

  vacated() {
    this.#vacatedAt = this.world.sim.time;
    this.#leftFor.clear();
  }

  /**
   * Judges a pod that has just been bound. Berth does not say which nodes it keeps for a waiting unit. But there must be
   * enough for it of which the later units have taken only what it does not need.
   */
  *bound(taker, pod) {
    const { world } = this;
    const { at, ahead = [] } = this.#starting.get(taker) ?? {};
    const node = world.nodes.find(({ name }) => name === pod.spec.nodeName);
    const taken = ['gpus', 'cpus'].filter((resource) => taker.options[resource] > 0);
    for (const waiting of ahead.filter((one) => world.entitledSince.has(one) && this.#isCalmSince(at))) {
      const [{ name, options }, usable] = [waiting, nodesFor(world, waiting)];
      if (!usable.includes(node)) continue;
      // An ungoverned pod may stay for ever, so nothing is kept of what it holds.
      const roomOn = (one) => slotsIn(freeOn(world, one, isUngoverned), options);
      const left = new Map(this.#leftFor.get(waiting));
      left.set(node, Math.min(roomOn(node), slotsIn(freeOn(world, node, isLive), options, taken)));
      const couldRun = sum(usable, roomOn) >= options.size;
      if (couldRun && sum(usable, (one) => left.get(one) ?? roomOn(one)) < options.size)
        yield `not kept: ${pod.metadata.name} took the room on ${node.name} that ${name} waits for`;
      if (at - this.#vacatedAt > TIME_TO_NOTICE) this.#leftFor.set(waiting, left);
    }
    if (ahead.length > 0) world.sim.outcomes.push('bound beside a waiting unit');
    if (!isBoundWhole(taker)) return;
    this.#starting.delete(taker);
    if (this.#reclaims.delete(taker)) world.sim.outcomes.push('reclaim started its claimant');
    if (taker.options.size > 1) world.sim.outcomes.push('group bound whole');
  }

  /** Call it often. */
  *overdue() {
    yield* this.#notBound();
    yield* this.#notStarted();
    yield* this.#heldUp();
  }

  *#notBound() {
    const { world } = this;
    const { sim } = world;
    for (const [workload, { at }] of this.#starting) {
      const { name, options, isStopped, evictedAt } = workload;
      if (isStopped || evictedAt >= at) this.#starting.delete(workload);
      // Its pods will take whichever room comes free, though that may be meant for another unit.
      else if (!this.#isCalmSince(at))
        world.disturbedAt = sim.time - at > TIME_TO_NOTICE ? sim.time : world.disturbedAt;
      else if (sim.time - at > TIME_TO_START)
        yield options.size > 1
          ? `in part: ${name} was given room, and is not bound whole`
          : `no node: ${name} was released, and is not bound`;
    }
  }

  *#notStarted() {
    for (const [claimant, { at, freedAt }] of this.#reclaims) {
      if (claimant.isStopped || !this.#isCalmSince(at)) this.#reclaims.delete(claimant);
      else if (this.world.sim.time - freedAt > TIME_TO_START && !isAtUsersLimit(this.world, claimant))
        yield `for nothing: pods were evicted for ${claimant.name}, and it did not start`;
    }
  }

  /** An entitled pod must not wait if the pool and the nodes have room for it, whatever the other claimants take. */
  *#heldUp() {
    const { world } = this;
    const { sim, entitledSince } = world;
    const singles = [...entitledSince.keys()].filter(({ options }) => options.size === 1);
    const isJudged = singles.length > 0 && this.#isCalmSince(sim.time) && unboundPods(world).length === 0;
    const unhindered = isJudged ? this.#unhinderedOf(singles) : [];
    this.#unhinderedSince = new Map(
      unhindered.map((one) => [one, this.#unhinderedSince.get(one) ?? sim.time]),
    );
    for (const [{ name }, since] of this.#unhinderedSince)
      if (sim.time - since > TIME_TO_START) yield `held up: ${name} has quota and a free node, and waits`;
  }

  #unhinderedOf(singles) {
    const { world } = this;
    const { workloads, types, pool } = world;
    const claimants = workloads.filter(
      (one) => one.pods.some(isGated) && (isFirm(one) || this.#reclaims.has(one) || mayClaim(world, one)),
    );
    const held = holdingsOf(world);
    if (types.some((type) => held(workloads, type) + sum(claimants, (one) => mostOf(one, type)) > pool[type]))
      return [];
    return singles.filter((single) => {
      const free = nodesFor(world, single).filter((node) => slotsIn(freeOn(world, node), single.options) > 0);
      const rivals = claimants.filter(
        (one) => one !== single && nodesFor(world, one).some((node) => free.includes(node)),
      );
      return free.length > sum(rivals, ({ options }) => options.size);
    });
  }
}
