// Decides which booked nodes a pod may use.
import { getOrCreate } from '../../api/collections.ts';
import { digest } from '../../api/text.ts';
import { nodePoolOf } from '../../devices/node-pool.ts';
import { consumerKey } from '../../quota/account.ts';
import { sharingProfilesIn } from '../../quota/fitting.ts';
import type { PodDemand } from '../../quota/pod-demand.ts';
import { claimAccounts } from '../../quota/price.ts';
import { combinedSharing, type Protection } from '../../quota/sharing.ts';
import { hasTimePassed, type BookedNodes, type QueueSnapshot } from '../snapshot.ts';
import { backfillOfGroup } from '../time/backfill-terms.ts';
import { BINDING_TIME, holdingTimeOf } from '../time/ends.ts';
import { isCovered } from '../victims/disruption-budgets.ts';
import { accessTo, signatureOf, type Access, type Booking } from './access.ts';
import type { Group } from '../groups.ts';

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
}

export type Situation = Omit<Applicant, 'demand'>;

export function situationOf({
  namespace,
  group,
  startedGroup,
}: {
  namespace: string;
  group?: Group;
  startedGroup?: Group;
}): Situation {
  const own = group ?? startedGroup;
  if (!own) return { namespace };
  const endsBy = (backfillOfGroup(own)?.endsBy ?? Infinity) * 1000;
  return { namespace, group: group ? 'starting' : 'started', endsBy };
}

const NODES_KEYS = new WeakMap<ReadonlySet<string>, string>();

/** The rights of one plan's pods. */
export class ReservationRights {
  readonly #known = new Map<string, Access>();
  readonly #isAwaited = new Map<BookedNodes, boolean>();

  constructor(private readonly snapshot: QueueSnapshot) {}

  /** It is `undefined` while no reservation restricts anything. */
  of(pod: Applicant): Access | undefined {
    const { reservations } = this.snapshot;
    if (reservations.length === 0) return undefined;
    const bookings = reservations.flatMap((reservation): Booking[] => {
      const [right, { name, profile, nodes }] = [this.#rightTo(reservation, pod), reservation];
      if (!right) return [];
      const nodesKey = getOrCreate(NODES_KEYS, nodes, () => digest([...nodes].sort(), 16));
      return [{ name, profile, nodes, nodesKey, ...right }];
    });
    if (bookings.length === 0) return undefined;
    return getOrCreate(this.#known, signatureOf(bookings), () => accessTo(bookings));
  }

  #rightTo(reservation: BookedNodes, pod: Applicant): Pick<Booking, 'right' | 'until'> | undefined {
    const [{ snapshot }, { drainFrom, start, end, nodes }, { namespace, demand }] = [this, reservation, pod];
    // A group's pods are released by later plans, and must still have the right then.
    const delay = pod.group === 'starting' ? BINDING_TIME : 0;
    const isPast = (time: number) => hasTimePassed(time - delay, snapshot);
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
    if ((pod.endsBy ?? Infinity) <= start || !isPast(start - holdingTimeOf(demand)))
      return { right: 'untilStart', until: start };
    return { right: 'closed', until: isOwn ? start : end };
  }

  /** For a pod that Berth could evict as soon as that protection allows. */
  #protectionOf({ namespace, demand: { evictable } }: Applicant): Protection | undefined {
    const { mayEvict, disruptionBudgets } = this.snapshot;
    const context = evictable && mayEvict ? this.snapshot.context(namespace) : undefined;
    const profiles = context ? sharingProfilesIn(context) : [];
    if (!disruptionBudgets || profiles.length === 0) return undefined;
    return isCovered(evictable, disruptionBudgets(namespace)) ? undefined : combinedSharing(profiles);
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
