// Works out the status of every NodeReservation. The leader, the webhook's warnings and `berth check` all use this.
import { timeOf } from '../api/calendar.ts';
import { groupBy, lazy } from '../api/collections.ts';
import { phaseOf, timesOf, type NodeReservation, type ReservationPhase } from '../api/node-reservation.ts';
import { formatProblems } from '../api/object.ts';
import { matchesSelector } from '../api/selector.ts';
import type { ConditionUpdate } from '../api/status.ts';
import { listSome, pluralize, suggestion } from '../api/text.ts';
import { OUT_OF_SERVICE, type HardwareCache, type Inventory, type NodeInfo } from '../devices/inventory.ts';
import {
  draDevicesOn,
  extendedResourcesOn,
  hasDevicesOf,
  nodesWithDevicesOf,
} from '../devices/profile-nodes.ts';
import type { Profile } from '../devices/profile.ts';
import { depthOf, topologyOf } from '../devices/topology.ts';
import { IN_PART } from '../quota/not-in-force.ts';
import { oldestFirst } from '../quota/policy-set.ts';
import { chooseNodes, type BookableNode } from './choose-nodes.ts';
import { clearCondition, OTHER_PODS_COUNT_FOR, podsInTheWay } from './pods-in-the-way.ts';
import {
  describeLowLimit,
  misspeltConsumer,
  notEnforced,
  reservationProblems,
  unknownName,
  type BookingFault,
} from './problems.ts';
import type { BookingSources } from './sources.ts';

/** For this long, a booked node that has failed is replaced only by one that will be clear. */
const AWAITED_FOR = 10 * 60_000;

interface FailedNode {
  name: string;
  since: string;
}

export interface Booking {
  reservation: NodeReservation;
  phase: ReservationPhase;
  nodes: string[];
  failedNodes?: FailedNode[];
  /** The nodes of its last status that it no longer has. */
  givenUp?: { name: string; why: string }[];
  booked: ConditionUpdate;
  clear: ConditionUpdate;
  podsInTheWay: number;
}

/** The nodes that other reservations have. */
interface Rivals {
  /** At some time between this one's start and end, with the name of the reservation that has each. */
  older: ReadonlyMap<string, string>;
  younger: ReadonlySet<string>;
  /** Those that one of the two would drain between the other's start and end. */
  contended: ReadonlySet<string>;
  /** The older ones that drain between this one's start and end. */
  draining: readonly Booking[];
}

interface Choice {
  nodes: string[];
  failedNodes?: FailedNode[];
  fault?: BookingFault;
  /** Why its consumer may be unable to use all the nodes. */
  caveats?: (string | undefined)[];
}

const heldBy = ({ status }: NodeReservation): string[] => status?.nodes ?? [];

function overlap(a: NodeReservation, b: NodeReservation): boolean {
  const [one, other] = [timesOf(a), timesOf(b)];
  return one.start < other.end && other.start < one.end;
}

/** Whether `a` restricts its nodes at some time between the start and end of `b`. */
function restrictsDuring(a: NodeReservation, b: NodeReservation): boolean {
  const [one, other] = [timesOf(a), timesOf(b)];
  return one.drainFrom < other.end && other.start < one.end;
}

function describeDraining({ spec }: NodeReservation, nodes: readonly string[], { draining }: Rivals) {
  const own = new Set(spec.for ? nodes : []);
  const others = draining.filter((other) => other.nodes.some((node) => own.has(node)));
  const names = others.map(({ reservation }) => reservation.metadata.name).sort();
  return names.length > 0
    ? `some will be draining for an older reservation, and take only what will have gone by its start: ${listSome(names)}`
    : undefined;
}

/** Whether it is cordoned or down, or none of its devices is healthy. */
const hasFailed = (node: NodeInfo, profile: Profile, inventory: Inventory): boolean =>
  node.taints.some(({ key }) => OUT_OF_SERVICE.includes(key)) ||
  (extendedResourcesOn(profile, node).every((name) => !node.allocatable.get(name)) &&
    draDevicesOn(profile, node, inventory).every(({ taints }) => taints.length > 0));

const PROFILE_NODES: HardwareCache<Map<string, { hasFailed: boolean }>> = new WeakMap();

/** The nodes that have devices of a profile. */
function nodesOf(profile: Profile, inventory: Inventory): ReadonlyMap<string, { hasFailed: boolean }> {
  const { extendedResources, deviceClasses, drivers } = profile.spec;
  return inventory.cached(
    PROFILE_NODES,
    JSON.stringify([extendedResources, deviceClasses, drivers]),
    () =>
      new Map(
        nodesWithDevicesOf(profile, inventory).map((node) => [
          node.name,
          { hasFailed: hasFailed(node, profile, inventory) },
        ]),
      ),
  );
}

function matchingNodes(reservation: NodeReservation, profile: Profile, { view }: BookingSources): NodeInfo[] {
  const [{ inventory, policies }, held] = [view, new Set(heldBy(reservation))];
  const withDevices = nodesOf(profile, inventory);
  // A node shows no devices while its driver is down. One that has another profile's was booked before an edit.
  const hasLostItsDevices = (node: NodeInfo) =>
    held.has(node.name) && !policies.profiles.some((one) => hasDevicesOf(one.profile, node, inventory));
  return [...inventory.nodes.values()].filter(
    (node) =>
      matchesSelector(reservation.spec.nodeSelector, node.labels) &&
      (withDevices.has(node.name) || hasLostItsDevices(node)),
  );
}

/** `domains` has the names of the nodes that match, by the domain that they would have to share. */
function shortfall(
  { spec }: NodeReservation,
  { chosen, bookable }: Record<'chosen' | 'bookable', readonly BookableNode[]>,
  domains: readonly string[][],
  { older }: Rivals,
): BookingFault | undefined {
  const own = domains.find((names) => chosen[0] && names.includes(chosen[0].name));
  const wanted = spec.nodes ?? own?.length ?? 1;
  if (chosen.length >= wanted) {
    const failed = chosen.filter((node) => node.hasFailed).map(({ name }) => name);
    if (failed.length === 0) return undefined;
    const hasSpare = bookable.some(
      (node) => !node.hasFailed && !chosen.includes(node) && own?.includes(node.name),
    );
    return {
      reason: 'NodesFailed',
      message: `no node ${hasSpare ? 'that will be clear ' : ''}can replace what is out of service: ${listSome(failed)}`,
    };
  }
  if (domains.length === 0)
    return {
      reason: 'TooFewNodes',
      message: `no node with devices of DeviceProfile ${spec.profile} matches`,
    };
  const possible = own ? [own] : domains;
  const most = Math.max(...possible.map((names) => names.length));
  const where = spec.within === undefined ? '' : ` in ${own ? 'its' : 'one'} ${spec.within}`;
  if (most < wanted)
    return {
      reason: 'TooFewNodes',
      message: `it asks for ${pluralize(wanted, 'node')}, and only ${most} ${most === 1 ? 'matches' : 'match'}${where}`,
    };
  const names = new Set(possible.flat().flatMap((node) => older.get(node) ?? []));
  return {
    reason: 'NodesTaken',
    message: `nodes that it needs${where} are booked at that time by an older reservation: ${listSome([...names].sort())}`,
  };
}

function choose(reservation: NodeReservation, rivals: Rivals, sources: BookingSources): Choice {
  const [{ spec }, { view, now }] = [reservation, sources];
  const { inventory, policies } = view;
  const problems = reservationProblems(reservation);
  if (problems.length > 0)
    return { nodes: [], fault: { reason: 'ValidationFailed', message: formatProblems(problems) } };

  // While its profile is missing or being edited, it keeps what has been drained for it.
  const kept = heldBy(reservation).filter((name) => !rivals.older.has(name));
  const policy = policies.profiles.find(({ name }) => name === spec.profile);
  if (!policy) {
    const hint = suggestion(
      spec.profile,
      policies.profiles.map(({ name }) => name),
    );
    const message = `no DeviceProfile named "${spec.profile}" is in force${hint}`;
    return { nodes: kept, fault: { reason: 'UnknownProfile', message } };
  }
  const { profile } = policy;
  const unknown = unknownName(reservation, profile);
  if (unknown) return { nodes: kept, fault: unknown };

  const [held, { start }] = [new Set(kept), timesOf(reservation)];
  const matching = matchingNodes(reservation, profile, sources);
  const withDevices = nodesOf(profile, inventory);
  const isFailed = (name: string) => spec.for !== undefined && (withDevices.get(name)?.hasFailed ?? true);
  const failures = new Map(reservation.status?.failedNodes?.map(({ name, since }) => [name, since]));
  const failedSince = (name: string) => failures.get(name) ?? timeOf(Math.floor(now / 1000));
  const bookable = matching
    .filter(({ name }) => !rivals.older.has(name))
    .map((node): BookableNode => ({
      name: node.name,
      isHeld: held.has(node.name),
      hasFailed: isFailed(node.name),
      isAwaited:
        held.has(node.name) && isFailed(node.name) && now < Date.parse(failedSince(node.name)) + AWAITED_FOR,
      isContended: rivals.contended.has(node.name),
      isHeldByYounger: rivals.younger.has(node.name),
      lateBy: lazy(() =>
        Math.max(0, ...podsInTheWay(reservation, node.name, sources).map(({ end = start }) => end - start)),
      ),
    }));
  const topology = topologyOf(profile.spec.topology ?? [], inventory);
  const depth = depthOf(topology.levels, spec.within ?? '') ?? 0;
  const chosen = chooseNodes(bookable, { count: spec.nodes, depth, hasStarted: now >= start }, topology);
  const domains = groupBy(
    matching.map(({ name }) => name),
    (name) => topology.domainOf(name, depth),
  );
  const nodes = chosen.map(({ name }) => name);
  const infos = nodes.flatMap((name) => inventory.nodes.get(name) ?? []);
  return {
    nodes,
    failedNodes: nodes.filter(isFailed).map((name) => ({ name, since: failedSince(name) })),
    fault:
      shortfall(reservation, { chosen, bookable }, [...domains.values()], rivals) ??
      notEnforced(policy, sources),
    caveats: [
      misspeltConsumer(reservation, sources) ?? describeLowLimit(reservation, policy, infos, sources),
      describeDraining(reservation, nodes, rivals),
    ],
  };
}

function whyGivenUp(
  name: string,
  reservation: NodeReservation,
  { older }: Rivals,
  { view }: BookingSources,
): string {
  const [{ spec }, node, rival] = [reservation, view.inventory.nodes.get(name), older.get(name)];
  if (!node) return 'deleted';
  if (rival !== undefined) return `taken by the older ${rival}`;
  if (!matchesSelector(spec.nodeSelector, node.labels)) return 'no longer matches';
  const policy = spec.for && view.policies.profiles.find((one) => one.name === spec.profile);
  return policy && hasFailed(node, policy.profile, view.inventory) ? 'out of service' : 'no longer wanted';
}

function bookingOf(reservation: NodeReservation, rivals: Rivals, sources: BookingSources): Booking {
  const { nodes, failedNodes, fault, caveats = [] } = choose(reservation, rivals, sources);
  const caveat = caveats.filter(Boolean).join('; and ');
  const pods = nodes.flatMap((node) => podsInTheWay(reservation, node, sources));
  const chosen = new Set(nodes);
  const givenUp = heldBy(reservation)
    .filter((name) => !chosen.has(name))
    .map((name) => ({ name, why: whyGivenUp(name, reservation, rivals, sources) }));
  const consumer = reservation.spec.for;
  const purpose = `${pluralize(nodes.length, 'node')} for ${consumer ? `${consumer.kind} ${consumer.name}` : 'maintenance'}`;
  return {
    reservation,
    phase: phaseOf(reservation, sources.now),
    nodes,
    failedNodes,
    givenUp,
    booked: fault
      ? { type: 'Booked', status: 'False', ...fault }
      : {
          type: 'Booked',
          status: 'True',
          reason: 'Booked',
          message: caveat ? purpose + IN_PART + caveat : purpose,
        },
    clear:
      nodes.length > 0
        ? clearCondition(pods)
        : { type: 'Clear', status: 'Unknown', reason: 'NoNodes', message: 'no node is booked' },
    podsInTheWay: pods.length,
  };
}

function endedBooking(reservation: NodeReservation): Booking {
  const ended = { reason: 'Ended', message: `it ended at ${reservation.spec.end}` };
  return {
    reservation,
    phase: 'Ended',
    nodes: heldBy(reservation),
    booked: { type: 'Booked', status: 'False', ...ended },
    clear: { type: 'Clear', status: 'Unknown', ...ended },
    podsInTheWay: 0,
  };
}

function rivalsOf(
  reservation: NodeReservation,
  older: readonly Booking[],
  younger: readonly NodeReservation[],
): Rivals {
  const contends = (other: NodeReservation) =>
    restrictsDuring(other, reservation) || restrictsDuring(reservation, other);
  return {
    older: new Map(
      older
        .filter((other) => overlap(other.reservation, reservation))
        .flatMap((other) => other.nodes.map((node) => [node, other.reservation.metadata.name] as const)),
    ),
    younger: new Set(younger.filter((other) => overlap(other, reservation)).flatMap(heldBy)),
    contended: new Set([
      ...older.filter((other) => contends(other.reservation)).flatMap(({ nodes }) => nodes),
      ...younger.filter(contends).flatMap(heldBy),
    ]),
    draining: older.filter((other) => restrictsDuring(other.reservation, reservation)),
  };
}

/** Books the oldest first, and gives those that have ended last. Its caller can pause after each. */
export function* bookNodes(
  reservations: readonly NodeReservation[],
  sources: BookingSources,
): Generator<Booking> {
  const hasEnded = (one: NodeReservation) => phaseOf(one, sources.now) === 'Ended';
  const live = reservations.filter((one) => !hasEnded(one)).sort(oldestFirst);
  const bookings: Booking[] = [];
  for (const [i, reservation] of live.entries()) {
    const booking = bookingOf(reservation, rivalsOf(reservation, bookings, live.slice(i + 1)), sources);
    bookings.push(booking);
    yield booking;
  }
  yield* reservations.filter(hasEnded).map(endedBooking);
}

/** The fields of its status, but for the conditions. */
export const statusFieldsOf = ({ reservation, phase, nodes, failedNodes = [] }: Booking) => ({
  for: reservation.spec.for?.name ?? '(maintenance)',
  phase,
  nodes,
  nodeCount: nodes.length,
  ...(failedNodes.length > 0 && { failedNodes }),
});

/** The times at which its status could change though nothing else has, in milliseconds since the epoch. */
export function datesOf({ reservation, failedNodes = [] }: Booking): number[] {
  const { drainFrom, start, end } = timesOf(reservation);
  const givenUp = failedNodes.map(({ since }) => Date.parse(since) + AWAITED_FOR);
  return [drainFrom, start - OTHER_PODS_COUNT_FOR, start, end, ...givenUp];
}

/** What its author should hear when it is applied. */
export const warningsOf = ({ booked, clear }: Booking): string[] => [
  ...(booked.status === 'False' ? [`not booked: ${booked.message}`] : []),
  ...(booked.status === 'True' && booked.message.includes(IN_PART) ? [`it books ${booked.message}`] : []),
  ...(clear.status === 'False' ? [`its nodes will not be clear: ${clear.message}`] : []),
];
