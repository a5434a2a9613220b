// What can be wrong with a NodeReservation, whichever nodes are free.
import { profileStatus } from '../api/device-profile.ts';
import type { Consumer } from '../api/fields.ts';
import { timesOf, type NodeReservation } from '../api/node-reservation.ts';
import type { FieldProblem } from '../api/object.ts';
import { formatAmount, maxAmounts, ONE_UNIT, smaller, sumAmounts, type Amounts } from '../api/quantity.ts';
import { EVERYONE } from '../api/resource-grant.ts';
import { selectorProblems } from '../api/selector.ts';
import { suggestion } from '../api/text.ts';
import type { Inventory, NodeInfo } from '../devices/inventory.ts';
import { costOnLabel, modelLabelOf } from '../devices/pod-cost.ts';
import { draDevicesOn, extendedResourcesOn } from '../devices/profile-nodes.ts';
import type { Profile } from '../devices/profile.ts';
import { accountOf } from '../quota/account.ts';
import { datesOf, limitAt } from '../quota/limit.ts';
import { claimAccounts } from '../quota/price.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import type { BookingSources } from './sources.ts';

/** Why the condition `Booked` is false. */
export interface BookingFault {
  reason: string;
  message: string;
}

/** What makes it invalid in itself. */
export function reservationProblems({ spec }: NodeReservation): FieldProblem[] {
  const problems = selectorProblems(spec.nodeSelector, 'spec.nodeSelector');
  const start = Date.parse(spec.start);
  if (Date.parse(spec.end) <= start)
    problems.push({ field: 'spec.end', message: `must be after spec.start, which is ${spec.start}` });
  if (spec.drainFrom !== undefined && Date.parse(spec.drainFrom) > start)
    problems.push({
      field: 'spec.drainFrom',
      message: `must not be after spec.start, which is ${spec.start}`,
    });
  if (spec.for?.name === EVERYONE)
    problems.push({
      field: 'spec.for.name',
      message: `must name one consumer; ${EVERYONE} is only for grants`,
    });
  return problems;
}

/** A level or a kind of consumer that its profile does not have. */
export function unknownName(
  { spec }: NodeReservation,
  { name, spec: profile }: Profile,
): BookingFault | undefined {
  const lacks = (what: string, given: string, known: string[]) =>
    `DeviceProfile ${name} has no ${what} "${given}"${suggestion(given, known) || `; it has ${known.join(', ') || 'none'}`}`;
  const levels = (profile.topology ?? []).map((level) => level.name);
  if (spec.within !== undefined && !levels.includes(spec.within))
    return { reason: 'UnknownLevel', message: lacks('level', spec.within, levels) };
  const kinds = [...new Set(profile.consumers?.map(({ kind }) => kind) ?? ['Namespace'])];
  if (spec.for && !kinds.includes(spec.for.kind))
    return { reason: 'UnknownConsumerKind', message: lacks('consumer of the kind', spec.for.kind, kinds) };
  return undefined;
}

/** Says so if no grant or namespace has its consumer, and one has a like name. A consumer may be yet to come, so it is no fault. */
export function misspeltConsumer({ spec }: NodeReservation, { view }: BookingSources): string | undefined {
  if (!spec.for) return undefined;
  const { kind, name } = spec.for;
  const namesIn = (consumers: readonly Consumer[]) =>
    consumers.filter((one) => one.kind === kind && one.name !== EVERYONE).map((one) => one.name);
  const granted = namesIn(view.grants.all().map((grant) => grant.spec.consumer));
  if (granted.includes(name)) return undefined;
  const accounts = view.contexts.all().flatMap((context) => claimAccounts(spec.profile, context));
  const known = new Set([...granted, ...namesIn(accounts.map(({ consumer }) => consumer))]);
  const hint = known.has(name) ? '' : suggestion(name, known);
  return hint ? `no grant or namespace has ${kind} ${name}${hint}` : undefined;
}

/** For a profile that enforces quota. */
export const skipsQueue = ({ whenExhausted, sharing, profile }: CompiledProfile): boolean =>
  whenExhausted === 'Deny' && !sharing && profile.spec.nodePool !== 'Fixed';

/** Berth keeps off a node only the pods that it places. */
export function notEnforced(policy: CompiledProfile, { view }: BookingSources): BookingFault | undefined {
  const fault = (cause: string) => ({
    reason: 'NotEnforced',
    message: `nothing keeps pods off the nodes, since DeviceProfile ${policy.name} ${cause}`,
  });
  if (!view.policies.enforcingProfiles.includes(policy))
    return fault('enforces no quota; set its whenExhausted to Queue');
  const { nodePool } = policy.profile.spec;
  if (skipsQueue(policy))
    return fault(
      'lets pods through without the queue; set its whenExhausted to Queue, or its nodePool to Fixed',
    );
  // Only the leader looks for an autoscaler, so the status is what every replica can go by.
  const seen = profileStatus.safeParse(view.policyCache.profiles.items.get(policy.name)?.object.status).data
    ?.nodePool;
  if (nodePool === undefined && seen?.inEffect === 'Unknown')
    return fault('has no nodePool, and the cluster may have an autoscaler; set its nodePool');
  return undefined;
}

/** What it costs to use all of a node's devices. Partitions overlap, so they are left out. */
function costOfNode(profile: Profile, node: NodeInfo, inventory: Inventory): Amounts {
  const requests = new Map(
    extendedResourcesOn(profile, node).map((name) => [name, node.allocatable.get(name) ?? 0n]),
  );
  const devices = draDevicesOn(profile, node, inventory).filter(({ counters }) => counters.size === 0);
  // A device plugin and a DRA driver may both offer the same devices.
  return maxAmounts([
    costOnLabel(profile, { requests, nodeName: node.name }, inventory, modelLabelOf(profile, node)),
    sumAmounts(devices.map((device) => profile.cost(profile.modelOfDevice(device), ONE_UNIT))),
  ]);
}

/** Says so if, at some time that is left of the reservation, its consumer's limit will not cover these nodes. */
export function describeLowLimit(
  reservation: NodeReservation,
  { profile, types }: CompiledProfile,
  nodes: readonly NodeInfo[],
  { view: { grants, policies, inventory }, now }: BookingSources,
): string | undefined {
  const consumer = reservation.spec.for;
  if (!consumer) return undefined;
  const { start, end } = timesOf(reservation);
  const from = Math.max(start, now);
  const cost = sumAmounts(nodes.map((node) => costOfNode(profile, node, inventory)));
  for (const { name: type, unit } of types) {
    const allowances = grants.allowances(accountOf(consumer, type), policies);
    const dates = [from, ...allowances.flatMap(datesOf).filter((date) => from < date && date < end)];
    const lowest = dates.map((date) => limitAt(allowances, date).amount).reduce(smaller);
    const needed = cost.get(type) ?? 0n;
    if (lowest < needed)
      return `the nodes have ${formatAmount(needed, unit)} ${type}, and the limit of ${consumer.kind} ${consumer.name} is as low as ${formatAmount(lowest, unit)} in that time; add a ResourceGrant with notBefore and notAfter`;
  }
  return undefined;
}
