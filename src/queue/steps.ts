// What a plan is made of. `key` names the unit: a pod's uid, or a group's object key.
import type { StringMap } from '../api/object.ts';
import type { Backfill } from '../api/placement.ts';
import type { QuotaClaim } from '../api/quota-claim.ts';
import type { ResourceVersion } from '../api/resource-version.ts';
import type { NamespacedName } from '../api/resource.ts';
import type { NodeSelectorTerm, Requirement } from '../api/selector.ts';
import type { GroupRef } from '../api/terms.ts';
import type { NodeInfo } from '../devices/inventory.ts';
import { lineAccountOf } from '../quota/account.ts';
import type { Charge } from '../quota/price.ts';
import type { DraClaimEntry, PodEntry, QueuedPod } from '../quota/usage-entry.ts';
import type { NodeNeed } from './nodes/need.ts';
import type { PlannedCharge } from './quota-room.ts';
import type { NoEstimate, Reason } from './reason.ts';

interface Subject {
  key: string;
  namespace: string;
}

/** Where a pod is to go. */
export interface Placement {
  /** Absent where Berth leaves the choice to the scheduler. */
  node?: string;
  isJudged: boolean;
  /** The label by which its terms ask for the model of its pod set. */
  modelLabel?: string;
  /** The other partly used nodes that have room for it. */
  others: readonly NodeInfo[];
  /** The nodes that it must avoid, or the only ones that it may use. */
  required?: { operator: 'NotIn' | 'In'; nodes: readonly NodeInfo[] };
  /** Set if it may land on booked nodes: when their reservation starts, in seconds since the epoch. */
  endsBy?: number;
  /** The NodeReservations whose nodes it may use because it can be evicted. */
  guestOf?: string[];
  /** For a pod of a group: the labels of the domain that it is held to, and of a narrower one that it had better have. */
  domain?: { required: Requirement[]; preferred: Requirement[]; position?: number };
}

export interface PodRelease {
  pod: QueuedPod;
  /** Equal for the pods of one template. */
  podSet: string;
  /** Its deferred DRA claims, which must be charged first. */
  draClaims: DraClaimEntry[];
  /** The required node affinity that steers it, and the explanation for its Event. */
  steering?: { terms: NodeSelectorTerm[]; note?: string };
  placement?: Placement;
  /** The terms on which its group was backfilled, when that started. */
  groupBackfill?: Backfill;
  /** The terms to write. `releaseToWrite` and `startToWrite` make them of the step's and the group's. */
  backfill?: Backfill;
  /** The `activeDeadlineSeconds` to write for those, if the pod's own is too long. */
  timeLimit?: number;
}

/** What is shown of a unit in the queue. */
export interface UnitInLine extends Subject {
  /** The pod, or the group. */
  kind: string;
  name: string;
  /** Its queued pods, oldest first. */
  pods: readonly QueuedPod[];
  /** The most that it will be charged. */
  cost: readonly Charge[];
  /** Its place, from 1, in the line of its team under `sharing`, and else of its first consumer that is not a user. */
  position: number;
  /** Under `sharing`: whether it fits its own limits, or the share of its team or department, and so may take back what was lent. */
  isEntitled?: boolean;
}

/** The key of the line in which a unit waits. */
export const lineOf = ({ cost, namespace }: Pick<UnitInLine, 'cost' | 'namespace'>): string =>
  lineAccountOf(cost)?.key ?? namespace;

/** When a unit is expected to be released, in milliseconds since the epoch, or why that is not known. */
export type ExpectedStart = { at: number } | { unknown: NoEstimate };

export interface Wait extends UnitInLine {
  type: 'wait';
  reason: Reason;
  /** Only for a unit that waits for room. */
  start?: ExpectedStart;
  /** Set if it keeps all its quota meanwhile, so that the next unit like it is judged afresh. */
  keepsQuota?: true;
  /** Set while it has no `start` because Jobs' deadlines are being read. */
  isEstimatePending?: true;
}

export type { Backfill };

/** The room that a step takes until the view shows it. */
interface Taking extends UnitInLine {
  charges: PlannedCharge[];
  needs: NodeNeed[];
  backfill?: Backfill;
}

/** Lift one pod's gate. */
export interface Release extends Taking, PodRelease {
  type: 'release';
  /** Set if its group's start has tried the release of a pod like it, and has got the room. */
  isPrepaid?: boolean;
}

export interface DesiredGroupClaim {
  metadata: NamespacedName & { labels?: StringMap; annotations?: StringMap };
  spec: QuotaClaim['spec'];
}

/** Get quota for a whole group. Once it has that, later plans release its pods. */
export interface StartGroup extends Taking {
  type: 'startGroup';
  /** Its `claim` is an ungranted one that an earlier attempt left. */
  group: { ref: GroupRef; claim?: QuotaClaim };
  members: PodRelease[];
  /** Absent where the group needs no claim of its own. Releasing any one member then starts it. */
  claim?: DesiredGroupClaim;
}

export interface UpdateGroupClaim extends Subject {
  type: 'updateGroupClaim';
  claim: QuotaClaim;
  updated: DesiredGroupClaim;
}

export interface DeleteGroupClaim extends Subject {
  type: 'deleteGroupClaim';
  claim: QuotaClaim;
  /** How far the view of pods had come when this was planned. */
  podsVersion: ResourceVersion;
  /** Whether its group has pods that it was sized for. They may have been released since. */
  isStarting?: boolean;
}

export type ReclaimCause = 'AboveShare' | 'Backfilled' | 'LowerPriority' | 'Rebalance' | 'Reserved';

/** Evict a pod, or a group. */
export interface Evict extends Subject {
  type: 'evict';
  cause: 'Reclaim' | 'PendingTooLong' | 'Stranded' | 'Incomplete' | 'OutOfTime';
  /** The pod whose time is up. It goes last, so that a new leader would finish the job. */
  overdue?: PodEntry;
  others: PodEntry[];
  /** The group's claim, if it has yet to be closed. */
  openClaim?: QuotaClaim;
  /** The group's claim, if an earlier step closed it and did not evict every pod. */
  closedClaim?: QuotaClaim;
  /** Set if it is evicted to make room for another unit. */
  reclaim?: {
    maxGracePeriodSeconds: number;
    cause: ReclaimCause;
    /** Set if its pods are to go whatever their PodDisruptionBudgets allow. */
    overridesBudgets?: true;
  };
  message: string;
}

/** Say that Berth's own terms leave a pod without a node, and that it will not be evicted. */
export interface ReportStranded extends Subject {
  type: 'reportStranded';
  pod: PodEntry;
  message: string;
}

/** Lower a backfilled pod's time limit, or the grace period of its deletion, so that it has gone by its end. */
export interface Shorten extends Subject {
  type: 'shorten';
  pod: PodEntry;
  field: 'activeDeadlineSeconds' | 'gracePeriodSeconds';
  seconds: number;
  message: string;
}

/** Evict all of these to make room for one unit. That unit still waits, so this step has a key of its own. */
export interface Reclaim extends Subject {
  type: 'reclaim';
  /** One of the unit's pods. */
  claimant: PodEntry;
  victims: Evict[];
  /** Where the plan's view may have lagged, so that a team seemed to use more than it does. */
  view: { claimsVersion: ResourceVersion; unseenNodes: readonly string[] };
}

export type QueueAction =
  Release | StartGroup | UpdateGroupClaim | DeleteGroupClaim | Evict | Reclaim | ReportStranded | Shorten;
export type Step = QueueAction | Wait;
