import { getOrCreate } from '../api/collections.ts';
import type { Pausable } from '../api/pausable.ts';
import { compareVersions } from '../api/resource-version.ts';
import { POD } from '../api/resource.ts';
import { compareText } from '../api/text.ts';
import type { Account } from '../quota/account.ts';
import type { Demand } from '../quota/demand.ts';
import { enforcingProfiles } from '../quota/fitting.ts';
import type { Charge, PricingContext } from '../quota/price.ts';
import type { PodEntry, QueuedPod } from '../quota/usage-entry.ts';
import { groupRefOf, hasStarted, ownClaimOf, wasSizedFor, type Group, type Groups } from './groups.ts';
import type { Member } from './member.ts';
import type { Reason } from './reason.ts';
import type { QueueSnapshot } from './snapshot.ts';

/** What the queue releases as one: a group that has yet to start, or a pod. */
export interface QueuedPods {
  key: string;
  namespace: string;
  kind: string;
  name: string;
  /** Its queued pods, oldest first. */
  pods: QueuedPod[];
  /** For a group that has yet to start. */
  group?: Group;
  /** For a pod of a group that has started. */
  startedGroup?: Group;
}

export interface Unit extends QueuedPods {
  context: PricingContext;
  members: readonly Member[];
  /** Equal for units of one namespace that ask for the same. */
  signature: string;
  /** The most that it will be charged. */
  cost: readonly Charge[];
  /** Why it cannot be judged against the room. Such a unit holds nothing, and holds up nobody. */
  notReady?: Reason;
}

export const isPreemptible = ({ pods }: Unit): boolean => pods[0]?.demand.preemptible === true;

/** One unit's turn at the capacity. */
export interface Turn {
  unit: Unit;
  /** Whether it goes by queue order and its own limits, may take back what was lent, or gets only idle devices. */
  standing: 'inOrder' | 'entitled' | 'borrower';
  /** Under `sharing`: its team's account in the profile's total. */
  team?: Account;
  /** Whether an entitled unit may take idle devices beyond its share, rather than evict. */
  mayBorrow: boolean;
  /** Set if it is known to wait, with no need to try. */
  knownReason?: Reason;
}

type Ranked = QueuedPods & { priority: number };

/** Creation times are whole seconds, so resourceVersions order the pods within one. */
const oldestFirst = (a: PodEntry | undefined, b: PodEntry | undefined): number =>
  compareText(a?.demand.queued?.created ?? '', b?.demand.queued?.created ?? '') ||
  compareVersions(a?.version ?? 0n, b?.version ?? 0n);

const priorityOf = (pod: PodEntry) => pod.demand.queued?.priority ?? 0;

/** Whether a pod has a node selector or required affinity, so that steering may be unable to move it off a model. */
export const isPinned = ({ pod }: Demand): boolean => (pod?.nodeSelector ?? pod?.terms) !== undefined;

/** Whether this is one of the pods that its group's claim was sized for, or is old enough to be. */
function isCoveredByClaim({ startedGroup, pods: [pod] }: QueuedPods): boolean {
  const claim = startedGroup && ownClaimOf(startedGroup);
  if (!claim || !pod) return false;
  return (
    wasSizedFor(pod, claim) || (pod.demand.queued?.created ?? '') <= (claim.metadata.creationTimestamp ?? '')
  );
}

/**
 * The units in queue order. The pods that a claim was sized for come first, in the order in which they were priced for
 * it: in another, one could take the prepaid room of the only model that the next can use. Later pods of started groups
 * follow, and then the rest, each by priority and by age.
 */
export function* inQueueOrder(snapshot: QueueSnapshot, groups: Groups): Pausable<QueuedPods[]> {
  const units: Ranked[] = [];
  const seen = new Map<Group, boolean>();
  for (const pod of [...snapshot.queued]) {
    const { uid: key, namespace, name } = pod;
    const context = snapshot.context(namespace);
    // Once no profile enforces anything here, there is nothing for a group to wait for.
    const group =
      context && groupRefOf(pod) && enforcingProfiles(context).length > 0 ? groups.of(pod) : undefined;
    const isNew = group && !seen.has(group);
    if (!group || getOrCreate(seen, group, () => hasStarted(group))) {
      units.push({
        key,
        namespace,
        kind: POD,
        name,
        pods: [pod],
        startedGroup: group,
        priority: priorityOf(pod),
      });
    } else if (isNew && group.queued.length > 0) {
      const priority = group.queued.reduce((most, one) => Math.max(most, priorityOf(one)), -Infinity);
      units.push({
        key: group.key,
        namespace,
        kind: group.ref.kind,
        name: group.ref.name,
        pods: group.queued.toSorted(oldestFirst),
        group,
        priority,
      });
    }
    yield;
  }
  const covered = new Set(units.filter(isCoveredByClaim));
  const pinned = ({ pods }: QueuedPods) => Number(pods.some(({ demand }) => isPinned(demand)));
  return units.sort(
    (a, b) =>
      Number(covered.has(b)) - Number(covered.has(a)) ||
      Number(!a.startedGroup) - Number(!b.startedGroup) ||
      (covered.has(a) ? pinned(b) - pinned(a) : b.priority - a.priority) ||
      oldestFirst(a.pods[0], b.pods[0]),
  );
}
