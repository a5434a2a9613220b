import { isGated, isLive, sum } from '../queue/true-usage.ts';
import { draClaimOf, H100S, heldWith, holdingsOf, isReleased, leastOf, mostOf } from './true-holdings.ts';

// What must hold in a sharing simulation. It shares no code with Berth, and reads none of Berth's annotations.

export const MIN_RUN_TIME = 4000;
/** Without faults, a release that is stored this long after a change was planned with that change in view. */
const TIME_TO_NOTICE = 2000;

const ofTeam = ({ workloads }, team) => workloads.filter((one) => one.team === team);
const ofUser = ({ workloads }, user) => workloads.filter(({ options }) => options.user === user);
const isFirm = ({ options }) => !options.isPreemptible;
const isPreemptible = (workload) => !isFirm(workload);
const isWaiting = (workload) => !workload.isStopped && workload.pods.filter(isLive).every(isGated);

const sawEviction = ({ victimsEndAt }, { metadata }) =>
  Date.parse(metadata.creationTimestamp) <= victimsEndAt;

/** Each limit, with the workloads that pay into it and the type that they are measured in. */
export function* accountsOf(world) {
  const { workloads, types, pool, teams, users } = world;
  function* before(kind, consumer, limits, payers) {
    for (const type of types)
      yield { kind, consumer, name: type, type, limit: limits[type], payers: payers.filter(isFirm) };
    const name = 'gpu/preemptible';
    yield { kind, consumer, name, type: 'gpu', limit: limits[name], payers: payers.filter(isPreemptible) };
  }
  for (const [user, limits] of Object.entries(users))
    yield* before('User', user, limits, ofUser(world, user));
  for (const [team, limits] of Object.entries(teams))
    yield* before('Team', team, limits, ofTeam(world, team));
  for (const type of types)
    yield { kind: 'Cluster', consumer: 'all', name: type, type, limit: pool[type], payers: workloads };
}

const accountsPaidBy = (world, workload) =>
  [...accountsOf(world)].filter(({ payers }) => payers.includes(workload));
const isUsers = ({ kind }) => kind === 'User';
const isTeams = ({ kind }) => kind === 'Team';

export function* limitsPassed(world, held) {
  for (const { kind, consumer, name, type, limit, payers } of accountsOf(world))
    if (held(payers, type) > limit)
      yield `overshoot: ${kind} ${consumer} holds ${held(payers, type)} ${name} of ${limit}`;
}

/**
 * The most that earlier evictions can have freed for a team's preemptible units that still wait, given what is `left`
 * of its share. That room stays theirs, so a firm pod of the team that comes next has to find its own.
 */
function keptFor(world, team, type, left) {
  const claimants = ofTeam(world, team).filter(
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
 * Judges the decision to evict a workload's pods, just before the first write that shows it. The leader's view lags,
 * so what a tenant has lately stopped still counts. What Berth itself has evicted does not.
 */
export function* wronglyEvicted(world, victim) {
  const { sim, types, teams, falls, lag } = world;
  const { team, name } = victim;
  if (isFirm(victim)) yield `firm: ${name} was evicted`;
  const boundAt = victim.pods
    .filter(isReleased)
    .flatMap(({ status }) => status?.conditions?.[0].lastTransitionTime ?? [])
    .map(Date.parse);
  if (boundAt.length === victim.options.size && sim.time - Math.min(...boundAt) < MIN_RUN_TIME)
    yield `too young: ${name} was evicted`;

  const isStaying = (member) => isReleased(member) && !world.doomed.has(member.metadata.uid);
  const stayingOf = (type) =>
    sum(ofTeam(world, team), (one) => heldWith(one, one.pods.filter(isStaying), type));
  const firmWaiting = ofTeam(world, team).filter((one) => isFirm(one) && isWaiting(one));
  const lately = falls.filter((fall) => fall.team === team && sim.time - fall.at < lag);
  const mayBeAboveShare = (type) => {
    const [share, staying] = [teams[team][type], stayingOf(type)];
    const kept = firmWaiting.length > 0 ? keptFor(world, team, type, share - staying) : 0;
    const fallen = sum(lately, ({ amounts }) => amounts[type] ?? 0);
    return staying + sum(firmWaiting, (one) => mostOf(one, type)) + kept + fallen > share;
  };
  // To be above its share of H100s is no reason to lose an A100.
  if (!types.some((type) => mostOf(victim, type) > 0 && mayBeAboveShare(type)))
    yield `within its share: ${name} was evicted, and ${team} held ${types.map((type) => `${stayingOf(type)} ${type}`).join(' and ')}`;
}

/** Whether all its pods exist, with their DRA claims. */
function isComplete({ sim, pods, options }) {
  const live = pods.filter(isLive);
  return live.length === options.size && (!options.isDra || live.every((pod) => draClaimOf(sim, pod)));
}

/** Notes since when each waiting unit has been entitled, in whatever order the units of its team and its user are served. */
export function noteEntitled(world, held) {
  const { sim, workloads, types, teams, entitledSince } = world;
  const waiting = workloads.filter((one) => !one.isStopped && held([one]) === 0);
  const allFit = ({ payers, type, limit }) =>
    held(payers, type) +
      sum(
        payers.filter((one) => waiting.includes(one)),
        (one) => mostOf(one, type),
      ) <=
    limit;
  const full = [...accountsOf(world)].filter((account) => isUsers(account) && !allFit(account));
  const isEntitled = (one) => {
    const payers = ofTeam(world, one.team).filter((other) => isFirm(other) || isPreemptible(one));
    return (
      types.every((type) => allFit({ payers, type, limit: teams[one.team][type] })) &&
      !full.some((account) => account.payers.includes(one))
    );
  };
  const entitled = waiting.filter((one) => isComplete(one) && isEntitled(one));
  world.entitledSince = new Map(entitled.map((one) => [one, entitledSince.get(one) ?? sim.time]));
  for (const one of entitled) world.onceEntitled.add(one);
}

/** Judges a workload that has just been given room. A borrower must leave enough for any entitled unit that waits. */
export function* roomNotKept(world, held, taker) {
  const { sim, workloads, types, teams, pool, entitledSince } = world;
  // Room that evictions made for a unit stays its own, even if a firm pod of its team has since used up the share.
  if (world.onceEntitled.has(taker) && taker.pods.some((one) => sawEviction(world, one))) return;
  const taken = types.filter((type) => leastOf(taker, type) > 0);
  const isBeyondShare = (type) => held(ofTeam(world, taker.team), type) > teams[taker.team][type];
  if (isFirm(taker) || !taken.some(isBeyondShare)) return;
  for (const [one, since] of entitledSince)
    for (const type of sim.time - since > TIME_TO_NOTICE ? taken : [])
      if (held(workloads, type) + leastOf(one, type) > pool[type])
        yield `not kept: ${taker.name} borrowed the ${type} that ${one.name} waits for`;
}

export function* evictedInPart({ sim, doomed }) {
  for (const one of sim.all('Pod').filter(isReleased))
    if (doomed.has(one.metadata.uid)) yield `in part: ${one.metadata.name} outlived its group`;
}

/** A workload that takes any model can be steered off the H100s, and its DRA claims are if their limit is too small. */
export const canEverRun = (world, workload) =>
  accountsPaidBy(world, workload).every(
    ({ type, limit }) => (type === H100S && !workload.options.model) || mostOf(workload, type) <= limit,
  );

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
