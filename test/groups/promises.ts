// What must hold of groups that have started. It shares no code with Berth, and reads none of Berth's annotations.
// Each check adds an outcome when its situation arises, so that a test can tell that it had something to judge.
import { amountOf, CLAIM, isGranted, isLive, sum } from '../queue/true-usage.ts';
import { ofTarget } from '../sharing/true-holdings.ts';
import { GroupRun, KEEP_TIME, SLACK } from './group-run.ts';
import { hasNodes, homeOf, requestOf, whileWaiting } from './true-racks.ts';
import {
  chargedTo,
  describeCause,
  endingOf,
  firmOf,
  gatedOf,
  hasError,
  heldBy,
  holdersOf,
  isFirm,
  isProgressing,
  isWhole,
  releasedOf,
  slotsFor,
  Timeline,
} from './true-state.ts';
import { BORROWER, MIN_RUN_TIME, MINUTE } from './world.ts';

const TAKE_BACK_TIME = 30 * MINUTE;
/** A group that is only starting is listed after this long. */
const TIME_TO_LIST = MINUTE;
/** A release that is stored this long after a change was planned with that change in view. */
const TIME_TO_NOTICE = 5000;
/** The holds of a leader that died in the middle of a write have expired after this long. */
const TIME_TO_SETTLE = 2 * MINUTE;

const createdAtOf = ({ metadata }) => Date.parse(metadata.creationTimestamp);
const boundAtOf = ({ status }) => Date.parse(status.conditions[0].lastTransitionTime);

/** A group with no released pod starts only once all its pods exist, unless they come in stages. */
const hasEnoughPods = (workload) =>
  releasedOf(workload).length > 0 ||
  workload.options.kind === 'StatefulSet' ||
  gatedOf(workload).length >= workload.wanted;

/** A pod beyond a group's size does not take a lost member's place, so nothing is owed until the replacement exists. */
const mayHaveOnlyFurtherPods = (workload, { peak }) =>
  workload.wanted + workload.surplus > peak &&
  releasedOf(workload).length + gatedOf(workload).length < workload.wanted + workload.surplus;

export class Judge {
  /** By workload. */
  readonly runs = new Map();
  /** By workload: when it was last taken back, by which leader, and how often by that one. */
  readonly #takenBack = new Map();
  /** By workload: the times at which it was evicted, for whatever cause. */
  readonly #evictions = new Map();
  /** By node: when a borrower was last evicted from it. */
  readonly reclaimedAt = new Map();
  /** By uid. */
  readonly #releasedAt = new Map();
  readonly #seen = new Set();
  readonly #timeline;
  #term;
  #termSince = 0;

  constructor(readonly world) {
    this.#timeline = new Timeline(world.sim);
  }

  /** Counts a situation once for each subject. */
  #reached(outcome, subject) {
    if (!this.#seen.has(`${outcome} ${subject}`)) this.world.sim.outcomes.push(outcome);
    this.#seen.add(`${outcome} ${subject}`);
  }

  get #termAge() {
    return this.#term ? this.world.sim.time - this.#termSince : -1;
  }

  /** Whether Berth has had the time to answer something that has been true for `SLACK`. */
  #isOverdue = (timeline, statement, isTrue, allowed = 0) =>
    timeline.note(statement, isTrue && this.#termAge > TIME_TO_SETTLE) > SLACK + allowed;

  #leastPlacesOf = (workload) => this.runs.get(workload)?.leastPlaces ?? 0;
  #mostPlacesOf = (workload) => this.runs.get(workload)?.mostPlaces ?? 0;

  /** Call it after each write of a group's claim. */
  *claimWritten(workload, claim) {
    const { sim } = this.world;
    const run = this.runs.get(workload);
    const isClosed = claim.status?.conditions[0].reason === 'Closed';
    if (sim.get(claim) && isGranted(claim) && run?.claimUid !== claim.metadata.uid) {
      this.runs.set(workload, new GroupRun(workload, claim.metadata.uid));
      yield* this.#startedTooSoon(workload);
    } else if (run && isClosed) yield* this.evicted(workload);
    else if (run && !sim.get(claim)) {
      this.runs.delete(workload);
      const old = releasedOf(workload).filter(
        ({ metadata }) => sim.time - this.#releasedAt.get(metadata.uid) > SLACK,
      );
      const isOwed = old.length > 0 || (run.outlivesItsPods && run.leastPlaces > 0);
      if (isOwed && workload.wanted > 0) yield `not kept: the claim of ${workload.name} has gone`;
    }
  }

  /** Call it when Berth closes a group's claim or evicts a member that has a node. */
  *evicted(workload) {
    const run = this.runs.get(workload);
    this.runs.delete(workload);
    if (!run || workload.isStopped) return;
    this.#evictions.set(workload, [...(this.#evictions.get(workload) ?? []), this.world.sim.time]);
    // A preemptible group may have been reclaimed instead, which the simulation of sharing judges.
    if (!isFirm(workload)) return;
    const { name, team, options } = workload;
    const { sim, maxIncompleteTimes } = this.world;
    const { timeline } = run;
    const last = this.#takenBack.get(workload);
    // A run that became whole may have cleared its record.
    const count = last?.term === this.#term && !run.wasEverWhole ? last.count + 1 : 1;
    this.#takenBack.set(workload, { at: sim.time, term: this.#term, count });
    if (!timeline.wasWithin('not making progress', TIME_TO_NOTICE))
      yield `taken back: ${name} was whole, or making progress`;
    if (options.kind === 'Bare') yield `taken back: nothing will make the pods of ${name} again`;
    else if (sim.time - (run.seenWholeAt ?? run.startedAt) >= maxIncompleteTimes[team] - TIME_TO_NOTICE)
      sim.outcomes.push(`taken back after maxIncompleteTime, ${run.wasEverWhole ? 'once' : 'never'} whole`);
    else if (run.seenWholeAt)
      yield `taken back: ${name} had been whole, and its limit is ${maxIncompleteTimes[team]}`;
    else if (sim.time - run.stageAt < TAKE_BACK_TIME - TIME_TO_NOTICE)
      yield `taken back: ${name} had time left`;
    else if (!timeline.wasWithin('others wait', TIME_TO_NOTICE))
      yield `taken back: nobody waited for ${name}`;
    else sim.outcomes.push('taken back after 30 minutes');
  }

  *#startedTooSoon(workload) {
    const last = this.#takenBack.get(workload);
    if (!last || last.term !== this.#term) return;
    const waited = this.world.sim.time - last.at;
    this.world.sim.outcomes.push(`started after ${last.count > 1 ? 'several take-backs' : 'a take-back'}`);
    if (waited < Math.min(2 ** (last.count - 1), 8) * MINUTE - TIME_TO_NOTICE)
      yield `too soon: ${workload.name} started ${Math.round(waited / 1000)} s after take-back ${last.count}`;
  }

  /** Whether a pod that has been released has a place of its group's, rather than being a unit of its own. */
  #isMember = (workload) =>
    this.runs.has(workload) &&
    releasedOf(workload).length <= Math.max(workload.minimum, this.runs.get(workload).peak) &&
    releasedOf(workload).length <= workload.wanted;

  /** The other groups that are owed room which no earlier release can have been given. */
  #owedBeside(taker, releasedAt) {
    const { time } = this.world.sim;
    return [...this.runs.values()].filter(
      ({ workload, leastPlaces, startedAt, timeline }) =>
        workload !== taker &&
        leastPlaces > releasedOf(workload).length &&
        startedAt < releasedAt - TIME_TO_NOTICE &&
        timeline.lasted('short') >= time - releasedAt,
    );
  }

  /** Call it when a pod's gate has been lifted, before `observe`. */
  *released(taker, pod) {
    const { world } = this;
    const { sim, workloads, limits, pool } = world;
    const { name } = pod.metadata;
    this.#releasedAt.set(pod.metadata.uid, sim.time);
    const placesOf = (one) => (one === taker ? 0 : this.#leastPlacesOf(one));
    if (isFirm(taker) && chargedTo(firmOf(world, taker.team), placesOf) > limits[taker.team])
      yield `not kept: ${name} took quota of team ${taker.team} that is in use or kept`;
    if (chargedTo(workloads, placesOf) > pool)
      yield `not kept: ${name} took quota of the pool that is in use or kept`;

    const run = this.runs.get(taker);
    const isSurplus =
      run?.timeline.lasted('full') > TIME_TO_NOTICE && releasedOf(taker).length > taker.wanted;
    if (!isSurplus || !isFirm(taker)) return;
    sim.outcomes.push('surplus pod released');
    const passed = firmOf(world, taker.team)
      .filter((one) => !one.isGroup && one.options.gpus <= taker.options.gpus)
      .flatMap(gatedOf)
      .find((one) => createdAtOf(one) < createdAtOf(pod) - TIME_TO_NOTICE);
    if (passed) yield `out of order: ${name} is beyond its group's size, and passed ${passed.metadata.name}`;
  }

  /** Call it when a pod has been bound. Which node a group keeps is Berth's choice, but enough must be left. */
  *bound(taker, pod) {
    const { world } = this;
    const releasedAt = this.#releasedAt.get(pod.metadata.uid);
    const run = this.runs.get(taker);
    // Groups that have started may compete with each other for what is left.
    const isLate = run && this.#isMember(taker) && run.startedAt < releasedAt - TIME_TO_NOTICE;
    if (isLate) world.sim.outcomes.push('replacement or later stage bound');
    if (isLate || world.nodes.changedAt > releasedAt - TIME_TO_NOTICE) return;
    // A pod that is to come reclaims nothing, and has no right to the room that was made for another.
    if (taker.team !== BORROWER && this.reclaimedAt.get(pod.spec.nodeName) >= createdAtOf(pod)) return;
    for (const { workload, leastPlaces } of this.#owedBeside(taker, releasedAt)) {
      // The room of its own pods that are ending will be its own again.
      const stays = (one, owner) => owner !== workload || isLive(one);
      const slotsIf = (test) => slotsFor(world, workload.options.gpus, test, homeOf(workload) ?? []);
      const [left, before] = [slotsIf(stays), slotsIf((one, owner) => one !== pod && stays(one, owner))];
      world.sim.outcomes.push('bound beside a group that is owed a node');
      if (left < before && left < leastPlaces - releasedOf(workload).length)
        yield `not kept: ${pod.metadata.name} took ${pod.spec.nodeName}, which ${workload.name} needs`;
    }
  }

  /** Call it after every write, and often besides. */
  *observe() {
    const { sim, leadership } = this.world;
    if (leadership.term !== this.#term) [this.#term, this.#termSince] = [leadership.term, sim.time];
    for (const run of this.runs.values()) {
      run.observe(this.#term);
      run.timeline.note('full', releasedOf(run.workload).length >= run.workload.wanted);
    }
    const waiting = this.#waitingUnits();
    for (const run of this.runs.values()) {
      yield* this.#startedInPart(run);
      yield* this.#wronglyListed(run);
      yield* this.#notTakenBack(run, waiting);
      yield* this.#quotaKept(run, waiting);
      yield* this.#notReclaimed(run);
    }
    yield* this.#listedWithoutRun();
    yield* this.#heldUp(waiting);
  }

  /** A new leader may start the wait again. */
  #mayBeBackingOff(workload) {
    const times = this.#evictions.get(workload) ?? [];
    const waited = Math.min(this.world.sim.time - times.at(-1), this.#termAge);
    return times.length > 0 && waited < 2 ** (times.length - 1) * MINUTE + SLACK;
  }

  /** Each has the number of pods that it needs room for. A started group's gated pods wait one by one. */
  #waitingUnits() {
    return this.world.workloads
      .filter((workload) => gatedOf(workload).length > 0)
      .map((workload) => {
        const isNew = workload.isGroup && !this.runs.has(workload);
        const startsWhole = workload.isGroup && (isNew || releasedOf(workload).length === 0);
        // One that was taken back has a time to wait, and one with pods of an earlier run waits for those.
        // A further pod waits for its group's replacement.
        const run = this.runs.get(workload);
        const isHeldBack = isNew
          ? this.#mayBeBackingOff(workload) || holdersOf(workload).length > 0
          : run && mayHaveOnlyFurtherPods(workload, run);
        return {
          workload,
          startsWhole,
          count: startsWhole ? workload.minimum : 1,
          isReady: hasEnoughPods(workload) && !isHeldBack && workload.wanted > 0,
        };
      });
  }

  /** Whether a unit has quota and nodes, whichever nodes the started groups keep, if `absent` held nothing. */
  #surelyFits(unit, absent = undefined, request = whileWaiting(requestOf(unit.workload))) {
    const { world } = this;
    const { workload, count } = unit;
    const { gpus } = workload.options;
    const present = (workloads) => workloads.filter((one) => one !== absent);
    const hasQuota = (payers, limit) => heldBy(present(payers), this.#mostPlacesOf) + count * gpus <= limit;
    return (
      hasQuota(world.workloads, world.pool) &&
      (!isFirm(workload) || hasQuota(firmOf(world, workload.team), world.limits[workload.team])) &&
      hasNodes(unit, request, (pod, owner) => owner !== absent, this.#slotsSpokenFor(gpus, absent))
    );
  }

  /** The most slots of this size that can go to pods which have no node yet, or are to come. */
  #slotsSpokenFor(gpus, absent) {
    const others = this.world.workloads.filter((one) => one !== absent);
    return sum(others, (one) => {
      const places = Math.max(this.#mostPlacesOf(one), releasedOf(one).length);
      const placed = releasedOf(one).filter(({ spec }) => spec.nodeName).length;
      return (places - placed) * Math.ceil(one.options.gpus / gpus);
    });
  }

  *#startedInPart({ workload, peak, timeline, claimUid }) {
    const { name, options, minimum, wanted } = workload;
    if (options.minSize && peak >= minimum && this.world.sim.time - this.runs.get(workload).startedAt > SLACK)
      this.#reached(
        peak < wanted ? 'elastic group ran with fewer pods' : 'elastic group ran with all',
        claimUid,
      );
    const isInPart = options.kind !== 'StatefulSet' && peak < minimum && gatedOf(workload).length > 0;
    const isCalm = this.world.nodes.changedAt < this.runs.get(workload).startedAt - TIME_TO_NOTICE;
    if (this.#isOverdue(timeline, 'in part', isInPart && isCalm && peak + gatedOf(workload).length >= wanted))
      yield `in part: ${name} has its claim, and only ${peak} of ${minimum} pods were released`;
  }

  #listingOf = ({ name }) => this.#term?.queue.incomplete?.find(({ ref }) => ref.name === name);

  *#wronglyListed({ workload, timeline, claimUid }) {
    const { name } = workload;
    const listing = this.#listingOf(workload);
    const isIncomplete = !isWhole(workload) && releasedOf(workload).length > 0;
    if (this.#isOverdue(timeline, 'unlisted', isIncomplete && !listing, TIME_TO_LIST))
      yield `not listed: ${name} is incomplete`;
    if (this.#isOverdue(timeline, 'unlisted with an error', isIncomplete && hasError(workload) && !listing))
      yield `not listed: ${name} has a member with an error`;
    if (this.#isOverdue(timeline, 'listed though whole', listing !== undefined && isWhole(workload)))
      yield `listed: ${name} is whole`;
    const cause = listing && describeCause(listing.cause);
    const isTrue = listing !== undefined && timeline.wasWithin(cause, 0);
    if (this.#isOverdue(timeline, 'listed with a false cause', listing !== undefined && !isTrue))
      yield `false cause: ${name} is listed with ${cause}`;
    if (isTrue) this.#reached(`listed with ${listing.cause.code}`, claimUid);
    if (!listing && timeline.lasted('whole under a leader') > SLACK)
      this.#reached('whole and not listed', claimUid);
  }

  *#listedWithoutRun() {
    for (const workload of this.world.workloads) {
      const isIdle = holdersOf(workload).length === 0 && !this.runs.has(workload);
      if (
        this.#isOverdue(
          this.#timeline,
          `${workload.name} listed`,
          isIdle && this.#listingOf(workload) !== undefined,
        )
      )
        yield `listed: ${workload.name} holds nothing`;
    }
  }

  *#notTakenBack(run, waiting) {
    const { workload, timeline, claimUid } = run;
    const { name, team, options } = workload;
    const { sim, maxIncompleteTimes } = this.world;
    const limit = maxIncompleteTimes[team] ?? Infinity;
    const incompleteFor = timeline.lasted('incomplete');
    const others = waiting.filter((unit) => unit.workload !== workload);
    const progressing = isProgressing(workload);
    timeline.note('not making progress', incompleteFor >= 0 && !progressing);
    timeline.note('others wait', others.length > 0);
    if (incompleteFor < 0 || releasedOf(workload).length === 0) {
      for (const statement of ['past its limit', 'in the way']) timeline.note(statement, false);
      return;
    }

    // Each stage starts the clocks again, and a new leader cannot tell when the last one began.
    const sinceStage =
      options.kind === 'StatefulSet'
        ? Math.min(sim.time - Math.max(run.stageAt, run.advancedAt), this.#termAge)
        : Infinity;
    const isPastLimit = Math.min(incompleteFor, this.#termAge, sinceStage) > limit;
    if (this.#isOverdue(timeline, 'past its limit', isPastLimit && !progressing && options.kind !== 'Bare'))
      yield `not taken back: ${name} has been incomplete for longer than its maxIncompleteTime`;

    const isLate = Math.min(sim.time - run.startedAt, sinceStage) > TAKE_BACK_TIME;
    const blocked = others.find(
      (unit) =>
        unit.isReady && isFirm(unit.workload) && this.#surelyFits(unit, workload) && !this.#surelyFits(unit),
    );
    const isDue =
      isLate && !run.wasEverWhole && options.kind !== 'Bare' && !progressing && blocked !== undefined;
    if (this.#isOverdue(timeline, 'in the way', isDue))
      yield `not taken back: ${name} was never whole, and ${blocked.workload.name} waits for what it holds`;

    if (isPastLimit && progressing)
      this.#reached('spared after maxIncompleteTime: making progress', claimUid);
    if (!isLate || incompleteFor < TAKE_BACK_TIME) return;
    if (others.length === 0 && !run.wasEverWhole) this.#reached('spared: nobody waits', claimUid);
    if (others.length === 0) return;
    if (run.wasEverWhole) this.#reached('spared: has been whole', claimUid);
    else if (options.kind === 'Bare') this.#reached('spared: bare pods', claimUid);
    else if (progressing) this.#reached('spared: making progress', claimUid);
  }

  /** Judges the amount of a group's claim, which is what keeps its quota. */
  *#quotaKept(run, waiting) {
    const { workload, timeline, claimUid, leastPlaces, mostPlaces } = run;
    const { name, options, wanted } = workload;
    const claims = ofTarget(this.world.sim, CLAIM, name).filter(isGranted);
    const places = sum(claims, (claim) => amountOf(claim, 'gpu')) / options.gpus;
    const released = releasedOf(workload).length;
    if (this.#isOverdue(timeline, 'keeps too much', places > mostPlaces))
      yield `kept: ${name} has quota for ${places} pods, and a right to ${mostPlaces}`;
    if (this.#isOverdue(timeline, 'keeps too little', leastPlaces > released && places < leastPlaces))
      yield `not kept: ${name} has quota for ${places} pods, and a right to ${leastPlaces}`;

    const isContested = waiting.some((unit) => unit.workload !== workload);
    if (leastPlaces > 0 && released === 0 && timeline.lasted('short') > SLACK)
      this.#reached('kept with no pod left', claimUid);
    const shortFor = timeline.lasted('short');
    if (isContested && leastPlaces > released && shortFor > 2 * MINUTE) {
      const why =
        endingOf(workload).length > 0
          ? 'a member that is slow to end'
          : run.peak < wanted
            ? 'a later stage'
            : 'a replacement';
      this.#reached(`kept for ${why}, while others wait`, claimUid);
    }
    if (shortFor > KEEP_TIME && places === mostPlaces && places < wanted)
      this.#reached('kept room lapsed', claimUid);
    if (places === wanted && wanted < run.peak) this.#reached('room of an unwanted pod freed', claimUid);
  }

  /** A firm group's replacement that has quota must get a node if evicting the borrower's pods would give it one. */
  *#notReclaimed(run) {
    const { world } = this;
    const { workload, timeline, claimUid } = run;
    const { gpus } = workload.options;
    const canBeEvicted = (pod, { team, isGroup }) =>
      team === BORROWER && !isGroup && isLive(pod) && world.sim.time - boundAtOf(pod) > MIN_RUN_TIME;
    const isOwed =
      isFirm(workload) &&
      gatedOf(workload).length > 0 &&
      hasEnoughPods(workload) &&
      !mayHaveOnlyFurtherPods(workload, run) &&
      run.leastPlaces > releasedOf(workload).length;
    // Berth may wait for a pod that is ending, rather than evict another.
    const isCalm =
      endingOf(workload).length === 0 && world.nodes.open.flatMap(world.nodes.podsOn).every(isLive);
    const home = homeOf(workload) ?? [];
    const couldStart =
      isOwed &&
      isCalm &&
      slotsFor(world, gpus, (pod, owner) => !canBeEvicted(pod, owner), home) >= this.#slotsSpokenFor(gpus);
    if (couldStart && slotsFor(world, gpus, undefined, home) === 0)
      this.#reached('replacement could reclaim', claimUid);
    if (this.#isOverdue(timeline, 'could start', couldStart))
      yield `not replaced: ${workload.name} has a gated pod, and a node that is free or lent`;
  }

  /** If every unit that waits would fit, one of them must start. So this fails if a node is kept without a right. */
  *#heldUp(waiting) {
    const allFit = waiting.length > 0 && waiting.every((unit) => unit.isReady && this.#surelyFits(unit));
    const lastRelease = Math.max(...this.#releasedAt.values());
    const isStill = this.world.sim.time - lastRelease > 0;
    if (this.#isOverdue(this.#timeline, 'all fit', allFit && isStill))
      yield `held up: there is room for ${waiting.map(({ workload }) => workload.name).join(' and for ')}`;

    // A group that prefers a domain may wait for one, but only for as long as it said.
    const waitFor = Math.max(0, ...waiting.map(({ workload }) => requestOf(workload).waitFor ?? 0));
    const fitsApart = (unit) => unit.isReady && this.#surelyFits(unit, undefined, requestOf(unit.workload));
    const allFitApart = waitFor > 0 && waiting.every(fitsApart);
    if (this.#isOverdue(this.#timeline, 'all fit apart', allFitApart && isStill, waitFor))
      yield `held up: the time to wait for a domain is over for ${waiting.map(({ workload }) => workload.name)}`;
  }
}
