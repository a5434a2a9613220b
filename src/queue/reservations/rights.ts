// Decides which booked nodes a pod may use.
import { getOrCreate } from '../../api/collections.ts';
import { digest } from '../../api/text.ts';
import { nodePoolOf } from '../../devices/node-pool.ts';
import { consumerKey } from '../../quota/account.ts';
import { sharingProfilesIn } from '../../quota/fitting.ts';
import type { PodDemand } from '../../quota/pod-demand.ts';
import { claimAccounts } from '../../quota/price.ts';
import { combinedSharing, type Protection } from '../../quota/sharing.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import type { Group } from '../groups.ts';
import { hasTimePassed, type BookedNodes, type QueueSnapshot } from '../snapshot.ts';
import { backfillOfGroup } from '../time/backfill-terms.ts';
import { BINDING_TIME, holdingTimeOf } from '../time/ends.ts';
import { isCovered } from '../victims/disruption-budgets.ts';
import { accessTo, signatureOf, type Access, type Booking } from './access.ts';
import { splitBy, takesPrecedence } from './precedence.ts';

/** How long an eviction is given to be carried out, before its grace period begins. */
const EVICTING_TIME = 30_000;

/** When a preemptible pod is evicted, so that it has gone by a reservation's start. */
export const clearingTimeOf = ({ start }: BookedNodes, { maxGracePeriodSeconds }: Protection): number =>
  start - maxGracePeriodSeconds * 1000 - EVICTING_TIME;

/** Whether a reservation is for one of the consumers that a pod's namespace and user have in its profile. */
export function isFor(
  { profile, for: consumer }: Pick<BookedNodes, 'profile' | 'for'>,
  namespace: string,
  { user }: PodDemand,
  snapshot: Pick<QueueSnapshot, 'context'>,
): boolean {
  const context = snapshot.context(namespace);
  if (!consumer || !context) return false;
  const accounts = claimAccounts(profile, context, { user });
  return accounts.some((account) => consumerKey(account.consumer) === consumerKey(consumer));
}

/** A pod that has no node yet. */
export interface Applicant {
  namespace: string;
  demand: PodDemand;
  /** For a pod of a group: whether that has yet to start. */
  group?: 'starting' | 'started';
  /** When its group must have gone, in milliseconds since the epoch. */
  endsBy?: number;
  /** For a pod of a group that has yet to start. */
  peers?: Peers;
}

/** The pods of a group share one deadline and one eviction, so each has only the rights that all of them have. */
interface Peers {
  pods: readonly PodEntry[];
  /** The later stages of a workload begin at no known time. */
  hasPodsToCome: boolean;
}

export type Situation = Omit<Applicant, 'demand'>;

export function situationOf(
  { namespace, group, startedGroup }: { namespace: string; group?: Group; startedGroup?: Group },
  hasPodsToCome = false,
): Situation {
  const own = group ?? startedGroup;
  if (!own) return { namespace };
  const endsBy = (backfillOfGroup(own)?.endsBy ?? Infinity) * 1000;
  if (!group) return { namespace, group: 'started', endsBy };
  return { namespace, group: 'starting', endsBy, peers: { pods: group.queued, hasPodsToCome } };
}

/** A group's pods are released by later plans, and must still have their right then. */
const delayOf = ({ group }: Applicant): number => (group === 'starting' ? BINDING_TIME : 0);

const NODES_KEYS = new WeakMap<ReadonlySet<string>, string>();

/** The rights of one plan's pods. */
export class ReservationRights {
  readonly #known = new Map<string, Access>();
  readonly #ofPeers = new Map<Peers, { holdingTime: number; hasBudget: boolean }>();
  readonly #isAwaited = new Map<BookedNodes, boolean>();

  constructor(private readonly snapshot: QueueSnapshot) {}

  /** It is `undefined` while no reservation restricts anything. */
  of(pod: Applicant): Access | undefined {
    const { reservations } = this.snapshot;
    if (reservations.length === 0) return undefined;
    const bookings = reservations.flatMap((reservation) => this.#bookingsOf(reservation, pod));
    if (bookings.length === 0) return undefined;
    return getOrCreate(this.#known, signatureOf(bookings), () => accessTo(bookings));
  }

  /** There are several if some of its nodes go first to an older reservation that is for this pod. */
  #bookingsOf(reservation: BookedNodes, pod: Applicant): Booking[] {
    const [{ snapshot }, { name, profile }, right] = [this, reservation, this.#rightTo(reservation, pod)];
    if (!right) return [];
    const parts: Pick<Booking, 'nodes' | 'right' | 'until'>[] = [];
    let { nodes } = reservation;
    for (const older of snapshot.reservations) {
      if (!takesPrecedence(older, reservation) || !isFor(older, pod.namespace, pod.demand, snapshot))
        continue;
      const { shared, rest } = splitBy(nodes, older.nodes);
      if (shared.size === 0 || hasTimePassed(older.end - delayOf(pod), snapshot)) continue;
      nodes = rest;
      if (!hasTimePassed(older.start, snapshot))
        parts.push({ nodes: shared, ...right, ...(right.right === 'closed' && { until: older.start }) });
    }
    if (nodes.size > 0) parts.push({ nodes, ...right });
    return parts.map((part) => {
      const nodesKey = getOrCreate(NODES_KEYS, part.nodes, () => digest([...part.nodes].sort(), 16));
      return { name, profile, nodesKey, ...part };
    });
  }

  #rightTo(reservation: BookedNodes, pod: Applicant): Pick<Booking, 'right' | 'until'> | undefined {
    const [{ snapshot }, { drainFrom, start, end, nodes }, { namespace, demand }] = [this, reservation, pod];
    const isPast = (time: number) => hasTimePassed(time - delayOf(pod), snapshot);
    if (!isPast(drainFrom) || hasTimePassed(end, snapshot)) return undefined;
    const isOwn = isFor(reservation, namespace, demand, snapshot);
    const hasStarted = hasTimePassed(start, snapshot);
    if (isOwn && hasStarted) return { right: 'own', until: end };
    // One that has been sent there counts there.
    if (nodes.has(demand.unbound?.node ?? '')) return undefined;

    const protection = this.#protectionOf(pod);
    if (hasStarted)
      return { right: protection && this.#isLent(reservation, pod) ? 'evictable' : 'closed', until: end };
    if (protection && !isPast(clearingTimeOf(reservation, protection) - protection.minRunTime - BINDING_TIME))
      return { right: 'evictable', until: start };
    if ((pod.endsBy ?? Infinity) <= start || !isPast(start - this.#worstOf(pod).holdingTime))
      return { right: 'untilStart', until: start };
    return { right: 'closed', until: isOwn ? start : end };
  }

  /** Of a pod and its peers: the longest that any can hold its room, and whether a PodDisruptionBudget covers any. */
  #worstOf({ namespace, demand, peers }: Applicant): { holdingTime: number; hasBudget: boolean } {
    const budgets = this.snapshot.disruptionBudgets?.(namespace) ?? [];
    if (!peers)
      return { holdingTime: holdingTimeOf(demand), hasBudget: isCovered(demand.evictable, budgets) };
    return getOrCreate(this.#ofPeers, peers, () => ({
      holdingTime: peers.hasPodsToCome
        ? Infinity
        : peers.pods.reduce((most, one) => Math.max(most, holdingTimeOf(one.demand)), 0),
      hasBudget: peers.pods.some((one) => isCovered(one.demand.evictable, budgets)),
    }));
  }

  /** For a pod that Berth could evict as soon as that protection allows. */
  #protectionOf(pod: Applicant): Protection | undefined {
    const { mayEvict, disruptionBudgets } = this.snapshot;
    const context = pod.demand.evictable && mayEvict ? this.snapshot.context(pod.namespace) : undefined;
    const profiles = context ? sharingProfilesIn(context) : [];
    if (!disruptionBudgets || profiles.length === 0) return undefined;
    return this.#worstOf(pod).hasBudget ? undefined : combinedSharing(profiles);
  }

  /**
   * Whether a reservation that has begun lends its idle nodes. Its consumer's pods must be able to evict for a node, and
   * none may be waiting: a new loan would have its `minRunTime` first.
   */
  #isLent(reservation: BookedNodes, { group }: Applicant): boolean {
    const { snapshot } = this;
    const owner = snapshot.quota.policies.profileOwning(reservation.profile);
    const nodePool = owner && snapshot.nodes && nodePoolOf(owner.profile, snapshot.nodes.inventory);
    if (!reservation.for || !owner?.sharing || !nodePool || nodePool === 'Autoscaled') return false;
    const isAwaited = () =>
      [...snapshot.pods.queued].some((pod) => isFor(reservation, pod.namespace, pod.demand, snapshot));
    return group === 'started' || !getOrCreate(this.#isAwaited, reservation, isAwaited);
  }
}
