import { CLAIM, isGated, isGranted, isLive, sum } from '../queue/true-usage.ts';
import { freedFor, yieldsTo } from './passing.ts';
import { pathOf } from './share-tree.ts';
import {
  draClaimOf,
  H100S,
  heldWith,
  holdingsOf,
  isReleased,
  leastOf,
  mostOf,
  ofTarget,
  prepaidFor,
} from './true-holdings.ts';
import { capacityOf, nodesFor, slotsIn } from './true-room.ts';

// What must hold in a sharing simulation. It shares no code with Berth, and reads none of Berth's annotations.

export const MIN_RUN_TIME = 4000;
export const MAX_GRACE_PERIOD = 3000;
/** Without faults, a release that is stored this long after a change was planned with that change in view. */
export const TIME_TO_NOTICE = 2000;

export const ofTeam = ({ workloads }, team) => workloads.filter((one) => one.team === team);
export const ofSide = ({ workloads }, { teams }) => workloads.filter(({ team }) => teams.includes(team));
const ofUser = ({ workloads }, user) => workloads.filter(({ options }) => options.user === user);
export const isFirm = ({ options }) => !options.isPreemptible;
const isPreemptible = (workload) => !isFirm(workload);
const isWaiting = (workload) => !workload.isStopped && workload.pods.filter(isLive).every(isGated);

export const hasGatedPod = ({ pods }) => pods.some((pod) => isLive(pod) && isGated(pod));

const boundAtOf = ({ status }) =>
  Date.parse(status?.conditions?.find(({ type }) => type === 'PodScheduled')?.lastTransitionTime);

/** For how long a workload has had a node. */
export const ageOf = ({ sim }, { pods }) =>
  sim.time - Math.min(...pods.filter(isReleased).map(boundAtOf).filter(Number.isFinite));

/** For how long a workload's oldest pod has existed. */
export const waitOf = ({ sim }, { pods }) =>
  sim.time - Math.min(...pods.filter(isLive).map(({ metadata }) => Date.parse(metadata.creationTimestamp)));

export const priorityOf = ({ options }) => options.ownPriority ?? options.priority;

/** A PriorityClass alone gives no right to evict. */
export const outranks = (claimant, victim) =>
  claimant.team === victim.team && claimant.options.ownPriority > priorityOf(victim);

/** What a side has lately lost other than by eviction. The leader's view lags, so it may still count that. */
export const fallenIn = ({ sim, falls, lag }, { teams }, type) =>
  sum(falls, ({ team, at, amounts }) =>
    teams.includes(team) && sim.time - at < lag ? (amounts[type] ?? 0) : 0,
  );

export const sawEviction = ({ victimsEndAt }, { metadata }) =>
  Date.parse(metadata.creationTimestamp) <= victimsEndAt;

/** What workloads hold of a type, but for the pods that are ending or that Berth has decided to evict. */
export function stayingIn({ doomed }, workloads, type) {
  const isStaying = (pod) => isReleased(pod) && !doomed.has(pod.metadata.uid);
  return sum(workloads, (one) => heldWith(one, one.pods.filter(isStaying), type));
}

/** Each limit, with the workloads that pay into it and the type that they are measured in. */
function* listAccounts(world) {
  const { workloads, types, pool, sides, users } = world;
  function* before(kind, consumer, limits, payers) {
    for (const type of types)
      yield { kind, consumer, name: type, type, limit: limits[type], payers: payers.filter(isFirm) };
    const name = 'gpu/preemptible';
    yield { kind, consumer, name, type: 'gpu', limit: limits[name], payers: payers.filter(isPreemptible) };
  }
  for (const [user, limits] of Object.entries(users))
    yield* before('User', user, limits, ofUser(world, user));
  for (const side of sides) yield* before(side.kind, side.name, side.limits, ofSide(world, side));
  for (const type of types)
    yield { kind: 'Cluster', consumer: 'all', name: type, type, limit: pool[type], payers: workloads };
}

/** Workloads are only ever added, so the list is made again only when their number changes. */
export function accountsOf(world) {
  const { length } = world.workloads;
  if (world.accounts?.length !== length) world.accounts = { length, list: [...listAccounts(world)] };
  return world.accounts.list;
}

export const accountsPaidBy = (world, workload) =>
  accountsOf(world).filter(({ payers }) => payers.includes(workload));
const isUsers = ({ kind }) => kind === 'User';
const isTeams = ({ kind }) => kind === 'Team';
/** Whether it is the `gpu/preemptible` of a department or a division, which a team can reclaim from another. */
export const isSharedCap = ({ kind, name }) => name === 'gpu/preemptible' && !['User', 'Team'].includes(kind);

export function* limitsPassed(world, held) {
  // A claim that has outlasted its pods may have given back its `gpu/preemptible` before its `gpu`.
  const givenBack = (one) =>
    one.pods.some(isReleased) ? 0 : Math.max(0, prepaidFor(one, 'gpu') - prepaidFor(one, 'gpu/preemptible'));
  for (const { kind, consumer, name, type, limit, payers } of accountsOf(world)) {
    const all = held(payers, type);
    const amount = all > limit && name === 'gpu/preemptible' ? all - sum(payers, givenBack) : all;
    if (amount > limit) yield `overshoot: ${kind} ${consumer} holds ${amount} ${name} of ${limit}`;
  }
}

/**
 * The most that earlier evictions can have freed for a team's preemptible units that still wait, given what is `left`
 * of its share. That room stays theirs, so a firm pod of the team that comes next has to find its own.
 */
function keptFor(world, members, type, left) {
  const claimants = members.filter(
    (one) =>
      isPreemptible(one) &&
      isWaiting(one) &&
      leastOf(one, type) <= left &&
      one.pods.filter(isLive).some((member) => sawEviction(world, member)),
  );
  return Math.min(
    sum(claimants, (one) => mostOf(one, type)),
    Math.max(0, left),
  );
}

/**
 * The types that a victim holds and of which its team, or a side above that, may be above its share. The leader's view
 * lags, so what a tenant has lately stopped still counts. What Berth itself has evicted does not.
 */
export function typesAboveShare(world, victim) {
  const mayBeAboveShare = (side, type) => {
    const [share, members] = [side.limits[type], ofSide(world, side)];
    const staying = stayingIn(world, members, type);
    const firmWaiting = members.filter((one) => isFirm(one) && isWaiting(one));
    // A start whose request was lost counts until the leader gives it up.
    const sent =
      world.isOrderly || firmWaiting.length === 0
        ? []
        : members.filter((one) => !isFirm(one) && isWaiting(one));
    const kept = firmWaiting.length > 0 ? keptFor(world, members, type, share - staying) : 0;
    return (
      staying +
        sum([...firmWaiting, ...sent], (one) => mostOf(one, type)) +
        kept +
        fallenIn(world, side, type) >
      share
    );
  };
  // To be above its share of H100s is no reason to lose an A100.
  return world.types.filter(
    (type) =>
      mostOf(victim, type) > 0 && pathOf(world, victim.team).some((side) => mayBeAboveShare(side, type)),
  );
}

/** Judges the decision to evict a workload's pods, just before the first write that shows it. */
export function* wronglyEvicted(world, victim) {
  const { sim } = world;
  const { name } = victim;
  if (isFirm(victim)) yield `firm: ${name} was evicted`;
  const bound = victim.pods.filter((pod) => isReleased(pod) && pod.spec.nodeName);
  const ranFor = ageOf(world, victim);
  // A group that had its minRunTime without a node can be bound between the dry run and the closing of its claim.
  const wasBoundMeanwhile =
    victim.options.size > 1 &&
    (ranFor < TIME_TO_NOTICE || !world.isOrderly) &&
    sim.time - victim.releasedAt >= MIN_RUN_TIME;
  if (bound.length === victim.options.size && ranFor < MIN_RUN_TIME && !wasBoundMeanwhile)
    yield `too young: ${name} was evicted`;
}

/** Judges any request to evict a workload, even a dry run. Berth must not ask for more running pods than their budget ever allows. */
export function* budgetIgnored({ sim, maxEnding = Infinity, doomed, lag }, { name, options, pods }) {
  if (!options.isProtected || pods.some((pod) => isLive(pod) && doomed.has(pod.metadata.uid))) return;
  const seenRunning = pods.filter(isLive).filter((pod) => sim.time - boundAtOf(pod) > lag);
  if (seenRunning.length > maxEnding) yield `protected: ${name} was chosen as a victim`;
}

/** Whether all its pods exist, with their DRA claims. */
function isComplete({ sim, pods, options }) {
  const live = pods.filter(isLive);
  return live.length === options.size && (!options.isDra || live.every((pod) => draClaimOf(sim, pod)));
}

/** Notes since when each waiting unit has been entitled, in whatever order the units of its team and its user are served. */
export function noteEntitled(world, held) {
  const { sim, workloads, types, teams, entitledSince, owedSince } = world;
  const waiting = workloads.filter((one) => !one.isStopped && held([one]) === 0);
  const allFit = ({ payers, type, limit }) =>
    held(payers, type) +
      sum(
        payers.filter((one) => waiting.includes(one)),
        (one) => mostOf(one, type),
      ) <=
    limit;
  const full = accountsOf(world).filter(
    (account) => !isTeams(account) && account.kind !== 'Cluster' && !allFit(account),
  );
  const fullFor = (one) => full.filter(({ payers }) => payers.includes(one));
  const isEntitled = (one) => {
    const payers = ofTeam(world, one.team).filter((other) => isFirm(other) || isPreemptible(one));
    return (
      types.every((type) => allFit({ payers, type, limit: teams[one.team][type] })) &&
      fullFor(one).every(isSharedCap)
    );
  };
  const owed = waiting.filter((one) => isComplete(one) && isEntitled(one));
  const entitled = owed.filter((one) => fullFor(one).length === 0);
  world.owedSince = new Map(owed.map((one) => [one, owedSince.get(one) ?? sim.time]));
  world.entitledSince = new Map(entitled.map((one) => [one, entitledSince.get(one) ?? sim.time]));
  for (const one of entitled) world.onceEntitled.add(one);
}

const typesTakenBy = ({ types }, taker) => types.filter((type) => leastOf(taker, type) > 0);

/** Whether a workload that has just been given room got it as a loan. */
export function isBorrowing(world, held, taker) {
  // Room that evictions made for a unit stays its own, even if a firm pod of its team has since used up the share.
  if (world.onceEntitled.has(taker) && taker.pods.some((one) => sawEviction(world, one))) return false;
  const isBeyondShare = (type) => held(ofTeam(world, taker.team), type) > world.teams[taker.team][type];
  return isPreemptible(taker) && typesTakenBy(world, taker).some(isBeyondShare);
}

/** Judges a workload that has just been given room. A borrower must leave enough for any entitled unit that waits, or yield to it. */
export function* roomNotKept(world, held, taker) {
  const { sim, workloads, pool, entitledSince } = world;
  if (!isBorrowing(world, held, taker)) return;
  const taken = typesTakenBy(world, taker);
  // One that the open nodes could never hold holds up nobody.
  const hasNodes = (one) =>
    !world.isPlaced ||
    sum(nodesFor(world, one), (node) => slotsIn(capacityOf(node), one.options)) >= one.options.size;
  for (const [one, since] of entitledSince)
    for (const type of sim.time - since > TIME_TO_NOTICE && hasNodes(one) ? taken : [])
      if (held(workloads, type) + leastOf(one, type) <= pool[type]) continue;
      else if (yieldsTo(world, taker, one)) sim.outcomes.push('a loan was backfilled');
      else if (held(workloads, type) + leastOf(one, type) - freedFor(world, held, one, type) <= pool[type])
        sim.outcomes.push('a loan took what was spare');
      else yield `not kept: ${taker.name} borrowed the ${type} that ${one.name} waits for`;
}

/** Judges a workload that has just been given room. What was released beside it may have been planned after it. */
export function* keptFreeTaken(world, held, taker) {
  const { sim, workloads, pool, teams, keepFree } = world;
  const taken = typesTakenBy(world, taker);
  const earlier = workloads.filter((one) => one === taker || sim.time - one.releasedAt > TIME_TO_NOTICE);
  const ofOwnTeam = earlier.filter(({ team }) => team === taker.team);
  const isLoan =
    isBorrowing(world, held, taker) &&
    taken.some((type) => stayingIn(world, ofOwnTeam, type) > teams[taker.team][type]);
  for (const type of taken.filter((one) => keepFree[one])) {
    const free = pool[type] - held(earlier, type);
    if (isLoan && free < keepFree[type]) yield `kept free: ${taker.name} borrowed, and left ${free} ${type}`;
    if (free <= keepFree[type])
      sim.outcomes.push(isLoan ? 'a loan left only what is kept free' : 'an owner had what is kept free');
  }
}

export function* evictedInPart({ sim, doomed }) {
  for (const one of sim.all('Pod').filter(isReleased))
    if (doomed.has(one.metadata.uid)) yield `in part: ${one.metadata.name} outlived its group`;
}

/** Judges a group's pod that has just been released. It is steered so that the group takes no more than its claim was granted. */
export function* beyondClaim({ sim, types }, workload) {
  const { name, pods, options, evictedAt } = workload;
  if (evictedAt > -Infinity || !ofTarget(sim, CLAIM, name).some(isGranted)) return;
  for (const type of options.isDra ? [] : types)
    if (heldWith(workload, pods.filter(isReleased), type) > prepaidFor(workload, type))
      yield `beyond its claim: ${name} can get more ${type} than it was granted`;
}

/** Whether a PodDisruptionBudget may keep a team above its share. It cannot if the team's firm and protected pods fit that. */
export const mayKeepLoans = (world) =>
  world.maxEnding !== undefined &&
  world.maxProtectionTime === undefined &&
  Object.entries(world.teams).some(([team, share]) => {
    const kept = ofTeam(world, team).filter(
      (one) => !one.isStopped && (isFirm(one) || one.options.isProtected),
    );
    return (
      kept.some(isPreemptible) &&
      world.types.some((type) => sum(kept, (one) => mostOf(one, type)) > share[type])
    );
  });

/** A group that has its quota starts whole, however its pods are steered and whichever leader releases them. */
export function* startedInPart({ sim, workloads }) {
  for (const { name, pods, evictedAt } of workloads) {
    const live = pods.filter(isLive);
    const hasQuota = live.some(isReleased) || ofTarget(sim, CLAIM, name).some(isGranted);
    // A replacement may come after its room has lapsed.
    if (hasQuota && live.some(isGated) && evictedAt === -Infinity)
      yield `in part: ${name} has quota, and has yet to start ${live.filter(isGated).map(({ metadata }) => metadata.name)}`;
  }
}

/** A workload that takes any model can be steered off the H100s, and its DRA claims are if their limit is too small. */
export function canEverRun(world, workload) {
  const { types, pool, teams, keepFree } = world;
  const fitsLimits = accountsPaidBy(world, workload).every(
    ({ type, limit }) => (type === H100S && !workload.options.model) || mostOf(workload, type) <= limit,
  );
  const isOwner =
    isFirm(workload) || types.every((type) => leastOf(workload, type) <= teams[workload.team][type]);
  const leavesFree = Object.entries(keepFree).every(
    ([type, kept]) => leastOf(workload, type) + kept <= pool[type],
  );
  return fitsLimits && (isOwner || leavesFree);
}

/** Where shares fit the pool, and neither nodes nor budgets are in the way, no entitled unit has to wait for a job to end. */
export function* entitledAndWaiting(world) {
  const { workloads, types, teams } = world;
  const held = holdingsOf(world);
  const waiting = workloads.filter((one) => isWaiting(one) && canEverRun(world, one));
  const fits = (one, { payers, type, limit }) => held(payers, type) + leastOf(one, type) <= limit;
  const fitsUser = (one) =>
    accountsPaidBy(world, one)
      .filter(isUsers)
      .every((account) => fits(one, account));
  const fitsTeam = (one) =>
    accountsPaidBy(world, one)
      .filter(isTeams)
      .every((account) => fits(one, account)) &&
    (isFirm(one) ||
      types.every((type) =>
        fits(one, { payers: ofTeam(world, one.team), type, limit: teams[one.team][type] }),
      ));
  for (const team of Object.keys(teams))
    for (const isOfClass of [isFirm, isPreemptible]) {
      // The order among the units of one team or user is not judged here, so all of them must fit, whichever is first.
      // But one that waits for its user's limit holds up no other user.
      const inClass = waiting.filter(isOfClass);
      const units = inClass.filter((one) => one.team === team && fitsUser(one));
      const isUserFree = ({ options: { user } }) =>
        inClass.filter(({ options }) => options.user === user).every(fitsUser);
      if (units.every(fitsTeam) && units.some(isUserFree))
        yield `stuck: ${team} is entitled to run one of ${units.map(({ name }) => name)}`;
    }
}

/** Such a claimant may have counted on another's victim to make room there, and that eviction may have been called off. */
export const isAtUsersLimit = (world, workload) =>
  accountsPaidBy(world, workload)
    .filter(isUsers)
    .some(({ payers, type, limit }) => stayingIn(world, payers, type) + leastOf(workload, type) > limit);
