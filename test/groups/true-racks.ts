// Where the groups of a simulation with racks may go. It shares no code with Berth, and reads none of Berth's annotations.
import { range } from '../builders.ts';
import { sum } from '../queue/true-usage.ts';
import { countDomains, depthsOf, domainAt, domainsAt } from '../racks/domains.ts';
import { LEVELS, NODE_SIZE } from './model-nodes.ts';
import { indexOf } from './model-workload.ts';
import { releasedOf, slotsFor } from './true-state.ts';

export const requestOf = ({ options }) => options.topology ?? {};
export const boundOf = (workload) => releasedOf(workload).filter(({ spec }) => spec.nodeName);
export const placesOf = ({ nodes }, pods) => pods.map(({ spec }) => nodes.placeOf(spec.nodeName));

/** The sets of a group's pods that must each be in one domain: `has` takes a pod's index. */
export function tiesOf(workload) {
  const { require, segmentSize } = requestOf(workload);
  const { required, segment } = depthsOf(LEVELS, requestOf(workload));
  const segments = range(segmentSize ? workload.options.size / segmentSize : 0).map((i) => ({
    what: `segment ${i}`,
    depth: segment,
    has: (index) => Math.floor(index / segmentSize) === i,
  }));
  return [...(require ? [{ what: 'the group', depth: required, has: () => true }] : []), ...segments];
}

export const boundIn = (workload, { has }) => boundOf(workload).filter((pod) => has(indexOf(pod)));

/** The open nodes that each pod which a started group lacks may use. It is `undefined` where that is up to Berth. */
export function homeOf(workload) {
  const { world, indexes } = workload;
  const { nodes } = world;
  const lacked = indexes.filter((index) => !releasedOf(workload).some((pod) => indexOf(pod) === index));
  let home = nodes.open;
  for (const tie of tiesOf(workload).filter(({ has }) => lacked.some(has))) {
    const mates = placesOf(world, boundIn(workload, tie));
    if (!lacked.every(tie.has) || countDomains(tie.depth, mates) !== 1) return undefined;
    home = home.filter((name) => domainAt(tie.depth, nodes.placeOf(name)) === domainAt(tie.depth, mates[0]));
  }
  return home;
}

/** Whether the pods of a group that has not started fit as a request says, if any `spokenFor` slots were taken first. */
export function fitsAsAsked(request, count, places, slotsOn, spokenFor = 0) {
  const { required, segment } = depthsOf(LEVELS, request);
  const { segmentSize = 1 } = request;
  const segmentsIn = (domain) =>
    sum(domainsAt(segment, domain), (inner) => Math.floor(sum(inner, slotsOn) / segmentSize));
  return domainsAt(required, places).some((domain) => segmentsIn(domain) - spokenFor >= count / segmentSize);
}

/** Whether some of these places would hold a group if they were empty. */
export const couldHold = (places, { gpus, size, topology }, count = size) =>
  fitsAsAsked(topology ?? {}, count, places, () => NODE_SIZE / gpus);

/** A request with its preference as a requirement, as it is while the group waits for that. */
export const whileWaiting = (request) =>
  request.waitFor ? { ...request, require: request.prefer } : request;

/** Whether a waiting unit has nodes where it may go. The other arguments are those of `slotsFor` and `fitsAsAsked`. */
export function hasNodes({ workload, count, startsWhole }, request, stays, spokenFor) {
  const { world, options } = workload;
  const slotsOn = (names) => slotsFor(world, options.gpus, stays, names);
  if (!startsWhole) return slotsOn(homeOf(workload) ?? []) - spokenFor >= count;
  const places = world.nodes.open.map(world.nodes.placeOf);
  return fitsAsAsked(request, count, places, ({ name }) => slotsOn([name]), spokenFor);
}
