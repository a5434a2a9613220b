// What must hold in a queue simulation: after every write, and once it is at rest.
import { versionOf } from '../../src/api/resource-version.ts';
import { ModelGroup } from './model-group.ts';
import {
  amountOf,
  CLAIM,
  isGated,
  isGranted,
  isGroupClaim,
  isLive,
  leastOf,
  mostOf,
  podsAndClaims,
  prepaidFor,
  sum,
  targetOf,
  usageOf,
  usageWith,
} from './true-usage.ts';

const namesOf = (pods) => pods.map(({ metadata }) => metadata.name).join(', ');
const isWaiting = (pod) => isLive(pod) && isGated(pod);

/**
 * Follows a group's run. Its founders are the first pod at each index, for as long as nobody edits one that waits: the group's
 * claim was made for those, whereas a replacement may come after its room has lapsed.
 */
function follow(group, written, objects) {
  const live = group.pods.filter(isLive);
  if (live.length === 0) return (group.run = undefined);
  const run = (group.run ??= { founders: new Map(), wasPaidFor: false, hasStarted: false, losses: 0 });
  if (written.kind === 'Pod' && isWaiting(written) && !run.hasStarted) {
    const index = ModelGroup.indexOf(written);
    if (!run.founders.has(index)) run.founders.set(index, written.metadata);
  }
  const founder = written.kind === 'Pod' && run.founders.get(ModelGroup.indexOf(written));
  if (founder?.uid === written.metadata.uid && isGated(written) && founder !== written.metadata) {
    run.founders.set(ModelGroup.indexOf(written), {});
    run.wasEdited = true;
  }
  const specs = group.wanted.map((index) => group.members[group.options.isJob ? 0 : index]);
  run.wasPaidFor ||=
    run.founders.size >= group.size &&
    prepaidFor(objects, group.name, 'gpu') >= sum(specs, ({ gpus }) => gpus);
  return run;
}

const liveFounders = ({ pods, run }) =>
  pods.filter((pod) => isLive(pod) && run.founders.get(ModelGroup.indexOf(pod))?.uid === pod.metadata.uid);

export function* brokenByWrite({ sim, limits, groups }, written) {
  if (!['Pod', 'ResourceClaim'].includes(written.kind)) return;
  const objects = podsAndClaims(sim);
  for (const type of Object.keys(limits)) {
    const used = usageOf(objects, type);
    if (used > limits[type]) yield `overshoot: ${written.metadata.name} took ${type} to ${used}`;
  }
  const group = groups.get(targetOf(written));
  const run = group && !group.hasLostReservation && follow(group, written, objects);
  if (!run) return;
  if (!run.hasStarted && written.kind === 'Pod' && sim.get(written) && isLive(written) && !isGated(written)) {
    run.hasStarted = true;
    sim.outcomes.push(`${group.options.isJob ? 'Job' : 'labelled group'} started`);
    if (!run.wasPaidFor) yield `not whole: ${written.metadata.name} was released before its group had quota`;
  }
  const owed = run.hasStarted ? liveFounders(group) : [];
  for (const type of Object.keys(limits)) {
    if (prepaidFor(objects, group.name, type) < sum(owed, (pod) => leastOf(pod, type)))
      yield `not whole: ${group.name} has started, and too little ${type} is prepaid for ${namesOf(owed)}`;
  }
}

/** With no faults and no other writer, the queue never asks for room that is taken or that it has asked for already. */
export function* brokenByRequest({ sim, limits }, object) {
  const keyOf = ({ kind, metadata }) => `${kind} ${metadata.name}`;
  const isCurrent = (one) => sim.get(one)?.metadata.resourceVersion === one.metadata.resourceVersion;
  const taking = [...sim.asked, object].filter(isCurrent);
  const objects = [...new Map([...podsAndClaims(sim), ...taking].map((one) => [keyOf(one), one])).values()];
  for (const type of Object.keys(limits)) {
    if (usageOf(objects, type) > limits[type]) yield `overbooked: ${namesOf(taking)} cannot all have ${type}`;
  }
}

/** The units that wait and could run, in the order of the queue. */
function waitingUnits({ sim, limits, groups }) {
  const units = new Map();
  for (const pod of sim.all('Pod').filter(isWaiting)) {
    const group = groups.get(targetOf(pod));
    const isLate = group?.pods.some((member) => isLive(member) && !isGated(member)) ?? false;
    // A pod can be stored after its Job was deleted, and its group then has no size.
    if (group?.isStopped && group.options.isJob && !isLate) continue;
    const key = group && !isLate ? group : pod;
    units.set(key, { isLate, size: key.size ?? 1, pods: [...(units.get(key)?.pods ?? []), pod] });
  }
  const ageOf = ({ metadata }) =>
    Date.parse(metadata.creationTimestamp) * 1e3 + Number(versionOf({ metadata }) - sim.versionAfter(0));
  const priorityOf = ({ pods }) => pods[0].spec.priority ?? 0;
  const oldest = ({ pods }) => Math.min(...pods.map(ageOf));
  return [...units.values()]
    .filter(({ pods, size }) => pods.length >= size)
    .filter(({ pods }) => Object.keys(limits).every((type) => usageWith([], pods, type) <= limits[type]))
    .sort((a, b) => b.isLate - a.isLate || priorityOf(b) - priorityOf(a) || oldest(a) - oldest(b));
}

/** Without faults, a release that is stored this long after a pod was created was planned with that pod in view. */
const TIME_TO_NOTICE = 5000;

/**
 * Judges a pod or a group that has just been given room, in a run with no faults and one limit. It must leave enough
 * for each unit that is ahead of it in the queue.
 */
export function* overtaken(world, written) {
  const { sim, limits, groups } = world;
  const group = groups.get(targetOf(written));
  const pods = group?.pods.filter(isLive) ?? [written];
  // A grant that is on its way was planned for the members that have just been deleted, which were older.
  if (pods.length === 0 || sim.time - group?.restartedAt <= TIME_TO_NOTICE) return;
  const createdAt = (some) => some.map(({ metadata }) => Date.parse(metadata.creationTimestamp));
  const priorityOf = ([{ spec }]) => spec.priority ?? 0;
  const isAhead = (others) =>
    (priorityOf(others) - priorityOf(pods) || Math.min(...createdAt(pods)) - Math.min(...createdAt(others))) >
    0;
  const objects = podsAndClaims(sim);
  for (const { isLate, pods: others } of waitingUnits(world)) {
    const wasSeen = sim.time - Math.max(...createdAt(others)) > TIME_TO_NOTICE;
    if (!isLate && wasSeen && isAhead(others) && usageWith(objects, others, 'gpu') > limits.gpu)
      yield `out of order: ${namesOf(pods)} took the room that ${namesOf(others)} waited for`;
  }
}

export const canStillRun = (world) => waitingUnits(world).length > 0;

export function* unreleased(world) {
  const { sim, limits, groups } = world;
  const objects = podsAndClaims(sim);
  for (const [position, { pods }] of waitingUnits(world).entries()) {
    // Behind the first unit, only one that is prepaid is sure to have its turn.
    const room = (type) => (position === 0 ? limits[type] : usageOf(objects, type));
    if (Object.keys(limits).every((type) => usageWith(objects, pods, type) <= room(type)))
      yield `stuck: there is room for ${namesOf(pods)}`;
  }
  for (const group of groups.values()) {
    const left = group.run?.hasStarted ? liveFounders(group).filter(isGated) : [];
    if (left.length > 0) yield `left in part: ${group.name} has started without ${namesOf(left)}`;
  }
}

export function* leaks({ sim, limits, groups }) {
  const objects = podsAndClaims(sim);
  for (const claim of sim.all(CLAIM).filter(isGroupClaim)) {
    const members = groups.get(targetOf(claim)).pods.filter(isLive);
    const { name } = claim.metadata;
    if (members.every(isGated) && (members.length === 0 || isGranted(claim)))
      yield `leak: ${name} has no running member`;
    for (const type of isGranted(claim) ? Object.keys(limits) : []) {
      const needed = sum(members, (pod) => mostOf(pod, type));
      if (amountOf(claim, type) > 0 && prepaidFor(objects, targetOf(claim), type) > needed)
        yield `leak: ${name} holds more ${type} than the ${needed} that its members need`;
    }
  }
  for (const { spec, status } of sim.all('AllowanceBucket.berth.dev')) {
    const used = usageOf(objects, spec.resourceType);
    if (status?.allocated !== used || status.holds.length + status.blocks.length > 0)
      yield `leak: ${used} ${spec.resourceType} is in use, and its bucket has ${JSON.stringify(status)}`;
  }
}
