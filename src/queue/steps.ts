// What a plan is made of. `key` names the unit: a pod's uid, or a group's object key.
import type { StringMap } from '../api/object.ts';
import type { QuotaClaim } from '../api/quota-claim.ts';
import type { ResourceVersion } from '../api/resource-version.ts';
import type { NamespacedName } from '../api/resource.ts';
import type { NodeSelectorTerm } from '../api/selector.ts';
import type { GroupRef } from '../api/terms.ts';
import type { Charge } from '../quota/price.ts';
import type { ChargeKey } from '../quota/tally.ts';
import type { DraClaimEntry, PodEntry, QueuedPod } from '../quota/usage-entry.ts';
import type { NodeNeed } from './nodes/need.ts';
import type { Reason } from './reason.ts';

/** One charge that a release will bring. */
export interface PlannedCharge extends Charge {
  key: ChargeKey;
}

export interface PodRelease {
  pod: QueuedPod;
  /** Its deferred DRA claims, which must be charged first. */
  draClaims: DraClaimEntry[];
  /** The required node affinity that steers it, and the explanation for its Event. */
  steering?: { terms: NodeSelectorTerm[]; note?: string };
}

/** What is shown of a unit in the queue. */
export interface Place {
  key: string;
  namespace: string;
  /** The pod, or the group. */
  kind: string;
  name: string;
  pods: readonly QueuedPod[];
  /** The most that it will be charged. */
  cost: readonly Charge[];
  /** Its place, from 1, among the units that its first consumer other than a user will pay for. */
  position: number;
  /** Under `sharing`: whether it fits its team's own limits or share, and so may take back what was lent. */
  isEntitled?: boolean;
}

export interface Wait extends Place {
  type: 'wait';
  reason: Reason;
}

/** The room that a step takes until the view shows it. */
interface Taking extends Place {
  charges: PlannedCharge[];
  needs: NodeNeed[];
}

/** Lift one pod's gate. */
export interface Release extends Taking, PodRelease {
  type: 'release';
}

export interface DesiredGroupClaim {
  metadata: NamespacedName & { labels: StringMap; annotations: StringMap };
  spec: QuotaClaim['spec'];
}

/** Get quota for a whole group. Once it has that, later plans release its pods. */
export interface StartGroup extends Taking {
  type: 'startGroup';
  group: GroupRef;
  members: PodRelease[];
  /** Absent where the group needs no claim of its own. Releasing any one member then starts it. */
  claim?: DesiredGroupClaim;
  /** An ungranted claim that an earlier attempt left. */
  existingClaim?: QuotaClaim;
}

export interface ShrinkGroupClaim {
  type: 'shrinkGroupClaim';
  key: string;
  namespace: string;
  claim: QuotaClaim;
  requests: QuotaClaim['spec']['requests'];
}

export interface DeleteGroupClaim {
  type: 'deleteGroupClaim';
  /** How far the view of pods had come when this was planned. */
  podsVersion: ResourceVersion;
  key: string;
  namespace: string;
  claim: QuotaClaim;
}

/** Evict a pod, or a group. */
export interface Evict {
  type: 'evict';
  key: string;
  namespace: string;
  /** The pod whose time is up. It goes last, so that a new leader would finish the job. */
  overdue?: PodEntry;
  others: PodEntry[];
  /** The group's claim, if it has yet to be closed. */
  openClaim?: QuotaClaim;
  /** The group's claim, if an earlier step closed it and did not evict every pod. */
  closedClaim?: QuotaClaim;
  /** Set if it is evicted to return what it borrowed, and not for `maxPendingTime`. */
  reclaim?: { maxGracePeriodSeconds: number };
  message: string;
}

/** Evict all of these to make room for one unit. That unit still waits, so this step has a key of its own. */
export interface Reclaim {
  type: 'reclaim';
  key: string;
  namespace: string;
  /** One of the unit's pods. */
  claimant: PodEntry;
  victims: Evict[];
}

export type QueueAction = Release | StartGroup | ShrinkGroupClaim | DeleteGroupClaim | Evict | Reclaim;
export type Step = QueueAction | Wait;
