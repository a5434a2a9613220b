// Why a unit waits. A reason is plain JSON, so that it can be published, and this file has the only wording of it.
import type { Consumer } from '../api/fields.ts';
import { LABELS } from '../api/keys.ts';
import { nameKey, type NamespacedName } from '../api/resource.ts';
import { listSome } from '../api/text.ts';
import { describeFigures, type ShortageFigures } from '../quota/shortage.ts';

/** Pods that a unit could evict but for what protects them. `cause` is set if they do not borrow its room. */
interface Protected {
  cause?: 'LowerPriority' | 'Rebalance';
  /** When the protection ends, at the latest. */
  until?: number;
}

/** Why nothing is evicted for a unit that may evict. */
export type Obstacle =
  | { code: 'NoVictims' | 'AwaitsVictims' | 'AwaitsSearch' | 'ReleaseWasRefused' }
  | ({ code: 'MinRunTime' | 'EvictionRefused'; alsoProtected?: true } & Protected)
  | { code: 'CheckingRight' | 'MayNotEvict' | 'DisruptionBudgetsUnread' }
  | { code: 'TeamHasStuckPod'; seconds: number }
  | { code: 'ReclaimStartedNothing'; until: number }
  | { code: 'UnjudgedReclaimedOnce' | 'NoNodeCouldHoldIt' | 'AwaitsOldMember' }
  | BudgetObstacle;

type BudgetObstacle = {
  code: 'DisruptionBudgets';
  disruptionBudgets: (NamespacedName & { team: Consumer })[];
} & Protected;

/** Whether PodDisruptionBudgets keep a loan from being returned. Only those give way after `maxProtectionTime`. */
export const keepsFromShare = (obstacle: Obstacle | undefined): obstacle is BudgetObstacle =>
  obstacle?.code === 'DisruptionBudgets' && obstacle.cause === undefined;

/** What a unit that pays into a pool adds to a shortage: why it evicts nothing, and how it stands to the shares. */
export interface UnderSharing {
  obstacle?: Obstacle;
  beyondShareOf?: Consumer;
  /** For one that is beyond its team's share: the department, or other consumer above that, whose share has room for it. */
  withinShareOf?: Consumer;
  isFirstBorrower?: true;
  isOutranked?: true;
}

/** The domain that some pods lack. */
export interface DomainShortage {
  level: string;
  pods: number;
  /** Set if it is each so many of them that must share a domain. */
  segmentSize?: number;
  /** For how many of them there is room: in the best domain, or in whole segments. Absent if that is not what they lack. */
  room?: number;
  /** Set if the level is only preferred: when that ends. */
  until?: number;
  /** For a pod of a started group: the label values of the domain where the others are. */
  domain?: string;
}

/** `devices` is what one of its pods needs of a node, such as `8 nvidia.com/gpu`. */
export interface NodeShortage {
  devices: string;
  pods: number;
  /** Set if they must all be of one model. */
  isOneModel?: true;
  /** What else a node that has those devices is short of, such as `cpu`. */
  lacks?: string;
  topology?: DomainShortage;
  /** The DeviceProfile whose unset `nodePool` was taken as `Fixed`. */
  assumedBy?: string;
  /** A NodeReservation whose nodes have room for one of its pods, and are closed to it. */
  reservedBy?: string;
}

/** The nodes on which a unit keeps room: the first few, and how many there are. */
export interface KeptNodes {
  names: string[];
  count: number;
}

/** `group` is as in `Job train`. */
export type Reason =
  // Its group is not ready.
  | { code: 'GroupBeingEvicted' | 'GroupClaimChanging' | 'BehindReplacements' | 'BackfillOver' }
  | { code: 'EarlierRunActive' | 'ReadingWorkload' | 'NoPodsWanted'; group: string }
  | { code: 'GroupClaimNameTaken'; claim: string }
  | { code: 'WorkloadUnreadable'; error: string }
  | { code: 'GroupTooLarge'; group: string; size: number; limit: number }
  | { code: 'MembersMissing'; present: number; size: number; hasSeveralTemplates: boolean }
  | { code: 'MembersDisagree'; pod: string; terms: string; other: string; otherTerms: string }
  | { code: 'MembersMixed'; pod: string; isPreemptible: boolean }
  | { code: 'TooManyPodsToCome'; limit: number }
  | { code: 'TakenBack'; times: number; until: number }
  // It cannot be judged against the room, or could never fit.
  | { code: 'AwaitsDraClaim'; template: string }
  | { code: 'AwaitsNamedClaim'; kind: 'PersistentVolumeClaim' | 'ResourceClaim'; name: string }
  | { code: 'AwaitsOwnRollout'; deployment: string }
  | { code: 'OtherGates'; gates: string[] }
  | { code: 'NotSynced'; resourceType: string }
  | { code: 'PolicyFailed' | 'ReleaseRefused'; error: string }
  | { code: 'HoursSpent'; budget: string; periodStart: number }
  | { code: 'TopologyNotInForce'; level: string }
  | ({ code: 'ExceedsLimit' } & ShortageFigures)
  | ({ code: 'NoNodeFits'; awaitsNodes?: true } & NodeShortage)
  | { code: 'NodesReserved'; reservation: string; until: number }
  // It waits for room.
  | ({ code: 'LacksQuota'; prepaid?: string } & ShortageFigures & UnderSharing)
  | ({ code: 'BehindForQuota'; account?: string; isPool?: boolean } & UnderSharing)
  | ({ code: 'KeptFree'; account: string; amount: string } & UnderSharing)
  | ({ code: 'LacksNodes'; kept?: KeptNodes } & NodeShortage & UnderSharing)
  | ({ code: 'BehindForNodes' } & Pick<NodeShortage, 'assumedBy' | 'reservedBy'>)
  | { code: 'Reclaiming' | 'RoomBeingFreed' }
  | { code: 'OwnDisruptionBudget'; disruptionBudget: NamespacedName };

/** The reasons that can go on to say how things stand under `sharing`. */
export type RoomReason = Extract<
  Reason,
  { code: 'LacksQuota' | 'BehindForQuota' | 'KeptFree' | 'LacksNodes' }
>;

/** What a node can be short of, besides a resource. */
export const LACKS = {
  hostPort: 'hostPort',
  antiAffinity: 'podAntiAffinity',
  draConstraints: 'draConstraints',
};

const OTHER_LACKS = new Map([
  [LACKS.hostPort, 'has one of its host ports in use'],
  [LACKS.antiAffinity, 'is ruled out by pod anti-affinity'],
  [LACKS.draConstraints, 'cannot pair them as its DRA claim requires'],
]);

export const describeTime = (time: number): string => new Date(time).toISOString().replace(/\.\d+/, '');

const describePdb = (budget: NamespacedName, viewer = budget.namespace): string =>
  viewer === budget.namespace
    ? `PodDisruptionBudget ${nameKey(budget)}`
    : "another namespace's PodDisruptionBudget";

const describeNodeShortage = ({ devices, pods, isOneModel }: NodeShortage): string =>
  pods > 1 ? `${pods} pods${isOneModel ? ' on one model' : ''}, one of which needs ${devices}` : devices;

const describeLacked = (lacks: string): string => OTHER_LACKS.get(lacks) ?? `lacks ${lacks}`;

const describeLack = ({ lacks }: NodeShortage): string =>
  lacks === undefined ? '' : `; a node that has those devices ${describeLacked(lacks)}`;

function describeKept(kept: KeptNodes | undefined): string {
  const more = kept && kept.count > kept.names.length ? ` and ${kept.count - kept.names.length} more` : '';
  return kept ? `; room is kept for it on ${kept.names.join(', ')}${more}` : '';
}

const describeDomains = ({ level, pods, segmentSize }: DomainShortage): string =>
  segmentSize === undefined
    ? `${pods} pods in one ${level}`
    : `${pods} pods with each ${segmentSize} in one ${level}`;

function describeRoom({ level, segmentSize, room }: DomainShortage, when: 'now' | 'ever'): string {
  if (room === undefined) return '';
  if (segmentSize !== undefined)
    return `: only ${room} of them ${when === 'now' ? 'fit' : 'would fit'} that way`;
  return `: the best ${level} ${when === 'now' ? 'has' : 'would have'} room for ${room}`;
}

const isOfLaterPod = ({ pods, room }: DomainShortage): boolean => pods === 1 && room === undefined;

const describeOwnDomain = ({ level, domain }: DomainShortage): string =>
  domain === undefined
    ? `the ${level} of the pods that it must be with`
    : `${level} ${domain}, which its group requires`;

function describeWaitForNodes(reason: NodeShortage): string {
  const { topology, devices } = reason;
  if (!topology) return `waiting for nodes with free devices for ${describeNodeShortage(reason)}`;
  if (isOfLaterPod(topology))
    return `waiting for a node with ${devices} free in ${describeOwnDomain(topology)}`;
  const { until } = topology;
  const end =
    until === undefined ? '' : `; after ${describeTime(until)} it no longer waits for its preferred level`;
  return `waiting for room for ${describeDomains(topology)}${describeRoom(topology, 'now')}${end}`;
}

function describeNoFit(reason: Extract<Reason, { code: 'NoNodeFits' }>): string {
  const { lacks, topology } = reason;
  if (topology && isOfLaterPod(topology))
    return reason.awaitsNodes
      ? `waiting for a node that is cordoned or not ready in ${describeOwnDomain(topology)}, since no other there could hold it, and holds up no other pod`
      : `no node could hold it beside its group's other pods in ${describeOwnDomain(topology)}, so it holds up no other pod`;
  const wanted = topology
    ? describeDomains(topology) + describeRoom(topology, 'ever')
    : describeNodeShortage(reason);
  if (reason.awaitsNodes)
    return `waiting for nodes that are cordoned or not ready, since the others cannot hold it (${wanted}), and holds up no other pod`;
  if (topology)
    return `no nodes that it may use could ever hold ${wanted}, so it holds up no other pod; ask for a wider level, or for fewer pods in each ${topology.level}`;
  const cause =
    lacks === undefined
      ? `check its node selector, affinity, tolerations and size (${wanted})`
      : `even when idle, a node that has its devices ${describeLacked(lacks)} (${wanted})`;
  return `no nodes that it may use could ever hold it, so it holds up no other pod: ${cause}`;
}

const VICTIMS = {
  AboveShare: 'the pods that borrow its room',
  LowerPriority: "its team's pods of a lower priority",
  Rebalance: 'the old loans that it may take over',
};

const describeVictims = ({ cause }: Protected): string => VICTIMS[cause ?? 'AboveShare'];

function describeObstacle(obstacle: Obstacle, viewer?: string): string {
  switch (obstacle.code) {
    case 'NoVictims':
      return 'evicting what other teams have borrowed would not make enough room';
    case 'MinRunTime':
      return `${describeVictims(obstacle)} are evicted once they have had their minRunTime${obstacle.until === undefined ? '' : `, by ${describeTime(obstacle.until)}`}${obstacle.alsoProtected ? ', unless their PodDisruptionBudget delays that' : ''}`;
    case 'EvictionRefused':
      return `the API server refused to evict ${describeVictims(obstacle)}, which will be tried again`;
    case 'AwaitsVictims':
      return 'it is taking back borrowed room';
    case 'AwaitsOldMember':
      return 'a terminating pod of its group still holds the room that it is to have';
    case 'AwaitsSearch':
      return 'earlier pods take back their room first';
    case 'ReleaseWasRefused':
      return 'room was made for it once, and its release was refused, so nothing more is evicted for it within the hour';
    case 'CheckingRight':
      return 'Berth is finding out whether it may evict';
    case 'MayNotEvict':
      return 'Berth may not evict, so it cannot take back what was lent';
    case 'DisruptionBudgetsUnread':
      return 'Berth evicts nothing until it can read PodDisruptionBudgets';
    case 'TeamHasStuckPod':
      return `its team has a released pod that has had no node for ${obstacle.seconds} s, so nothing is evicted for it; bind or delete that pod`;
    case 'ReclaimStartedNothing':
      return `the last room that was made for its team started nothing, so nothing is evicted for that team until ${describeTime(obstacle.until)}`;
    case 'NoNodeCouldHoldIt':
      return 'no nodes that it may use could hold it today, so nothing is evicted for it';
    case 'UnjudgedReclaimedOnce':
      return 'Berth cannot judge all that it needs of a node, and has made room for it once, so nothing more is evicted for it until it has had a node';
    case 'DisruptionBudgets': {
      const names = new Set(obstacle.disruptionBudgets.map((budget) => describePdb(budget, viewer)));
      const end = obstacle.until === undefined ? '' : `, until ${describeTime(obstacle.until)} at the latest`;
      return `${describeVictims(obstacle)} are protected by ${listSome([...names])}${end}`;
    }
  }
}

function headlineOf(reason: Reason, viewer?: string): string {
  switch (reason.code) {
    case 'GroupBeingEvicted':
      return 'waiting for the rest of its group to be evicted';
    case 'GroupClaimChanging':
      return "waiting for its group's claim to be written";
    case 'BackfillOver':
      return 'its group was backfilled, or let onto booked nodes, and has too little time left for it; it queues again once its other pods have ended';
    case 'BehindReplacements':
      return "waiting behind its group's replacements, since it is beyond the group's size";
    case 'EarlierRunActive':
      return `waiting for the pods of an earlier ${reason.group} to end`;
    case 'ReadingWorkload':
      return `waiting to read ${reason.group}`;
    case 'NoPodsWanted':
      return `${reason.group} wants no pods now`;
    case 'GroupClaimNameTaken':
      return `the quota claim ${reason.claim} has the name that this group's needs; delete it`;
    case 'WorkloadUnreadable':
    case 'PolicyFailed':
      return reason.error;
    case 'GroupTooLarge':
      return `${reason.group} has ${reason.size} pods, and a group may have at most ${reason.limit}`;
    case 'MembersMissing':
      return `waiting for the rest of its pods: ${reason.present} of ${reason.size} exist${reason.hasSeveralTemplates ? `; each pod template that uses devices needs ${LABELS.together}` : ''}`;
    case 'MembersDisagree':
      return `the pods of this group disagree on their terms: ${reason.pod} has ${reason.terms}, and ${reason.other} has ${reason.otherTerms}; create the wrong ones again`;
    case 'MembersMixed':
      return `the pods of this group disagree on their terms: ${reason.pod} is ${reason.isPreemptible ? 'preemptible, and others are firm' : 'firm, and others are preemptible'}; create the wrong ones again`;
    case 'TooManyPodsToCome':
      return `waiting behind other groups of this namespace: Berth plans for at most ${reason.limit} of its pods that do not exist yet`;
    case 'TakenBack':
      return `it was taken back for being incomplete${reason.times > 1 ? `, ${reason.times} times in a row` : ''}, so it waits until ${describeTime(reason.until)}; its GroupIncomplete Event says which pod did not run`;
    case 'AwaitsDraClaim':
      return `waiting for Kubernetes to make a DRA claim from the ResourceClaimTemplate ${reason.template}, which it cannot do unless that exists`;
    case 'AwaitsNamedClaim':
      return `waiting for the ${reason.kind} ${reason.name}, which does not exist or is being deleted`;
    case 'AwaitsOwnRollout':
      return `waiting for an old pod of Deployment ${reason.deployment} to end, since there is no room for both, and holds up no other pod; if the rollout is stuck, its strategy lets no old pod go first, so set its maxUnavailable to at least 1`;
    case 'OtherGates':
      return `waiting for other scheduling gates first: ${reason.gates.join(', ')}`;
    case 'NotSynced':
      return `waiting for Berth to catch up with the usage of ${reason.resourceType}`;
    case 'ReleaseRefused':
      return `its release was refused, and will be tried again: ${reason.error}`;
    case 'HoursSpent':
      return `waiting for hours: ${reason.budget}`;
    case 'TopologyNotInForce':
      return `it requires ${reason.level ? `the level ${reason.level}` : 'segments'}, and Berth cannot place it so: its DeviceProfile must have that in its topology, and take the nodes as Fixed; it holds up no other pod`;
    case 'ExceedsLimit':
      return `needs more than its limit, and holds up no other pod: ${describeFigures(reason)}`;
    case 'NoNodeFits':
      return describeNoFit(reason);
    case 'NodesReserved':
      return `waiting for nodes that NodeReservation ${reason.reservation} has booked, since it cannot run without them, and holds up no other pod`;
    case 'LacksQuota':
      return `waiting for room: ${describeFigures(reason)}${reason.prepaid ? `; its other ${reason.prepaid} is already held for it` : ''}`;
    case 'BehindForQuota':
      return reason.account === undefined
        ? 'waiting for room'
        : `waiting behind ${reason.isPool ? 'a pod that is ahead of it' : 'an earlier or higher-priority pod'} for ${reason.account}`;
    case 'KeptFree':
      return `waiting for room: a loan must leave ${reason.amount} free in ${reason.account}, which its DeviceProfile keeps for firm pods`;
    case 'LacksNodes':
      return `${describeWaitForNodes(reason)}${describeLack(reason)}${describeKept(reason.kept)}`;
    case 'BehindForNodes':
      return 'waiting behind an earlier or higher-priority pod for nodes';
    case 'Reclaiming':
      return 'waiting for preemptible pods to end, which are making room for it';
    case 'RoomBeingFreed':
      return 'waiting for room that is being freed';
    case 'OwnDisruptionBudget':
      return `waiting to borrow: its team borrows no more while ${describePdb(reason.disruptionBudget, viewer)} keeps it from returning what it has`;
  }
}

function describeStanding(reason: Reason): string[] {
  const team = 'beyondShareOf' in reason && reason.beyondShareOf;
  const above = 'withinShareOf' in reason && reason.withinShareOf;
  return [
    ...(team ? [`it is beyond the share of ${team.kind} ${team.name}, so it gets only idle devices`] : []),
    ...(above ? [`it is beyond its team's share, and within that of ${above.kind} ${above.name}`] : []),
    ...('isOutranked' in reason ? ["its team's share goes first to a pod of a higher priority"] : []),
    ...('isFirstBorrower' in reason ? ['it is the first borrower, so later ones leave it its room'] : []),
  ];
}

export const obstacleOf = (reason: Reason): Obstacle | undefined =>
  'obstacle' in reason ? reason.obstacle : undefined;

/** With `viewer`, a namespace, it names no object of any other. */
export function describeReason(reason: Reason, viewer?: string): string {
  const obstacle = obstacleOf(reason);
  const profile = 'assumedBy' in reason ? reason.assumedBy : undefined;
  return [
    headlineOf(reason, viewer),
    ...(obstacle ? [describeObstacle(obstacle, viewer)] : []),
    ...('reservedBy' in reason
      ? [`nodes that have room are booked by NodeReservation ${reason.reservedBy}`]
      : []),
    ...describeStanding(reason),
    ...(profile === undefined
      ? []
      : [
          `Berth takes the nodes as fixed, since it sees no autoscaler and DeviceProfile ${profile} has no nodePool`,
        ]),
  ].join('; ');
}

/** Why a unit that waits for room has no expected start. */
export type NoEstimate = 'NoTimeLimit' | 'NotAtFront';

const NO_ESTIMATE: Record<NoEstimate, string> = {
  NoTimeLimit: 'it depends on a pod with no time limit',
  NotAtFront: 'it is too far back in line',
};

/** What follows the reason of a unit that waits for room and has no expected start. It is empty for any other. */
export const describeNoEstimate = (start?: { at: number } | { unknown: NoEstimate }): string =>
  start && 'unknown' in start ? `; no start estimate: ${NO_ESTIMATE[start.unknown]}` : '';

/** What follows a reason in an Event, which `kubectl describe` shows with no other field. */
export const describeEstimate = (expectedStart: string, isDue: boolean): string =>
  isDue ? '; it is due to start' : `; it is expected to start at ${expectedStart}`;

/** A reason without its figures, which change too often to be news. */
export function gistOf(reason: Reason): string {
  const subject =
    reason.code === 'LacksQuota'
      ? [reason.consumer.kind, reason.consumer.name, reason.resourceType]
      : reason.code === 'MembersMissing'
        ? reason.present
        : reason.code === 'AwaitsDraClaim'
          ? reason.template
          : reason.code === 'AwaitsNamedClaim'
            ? reason.name
            : reason.code === 'HoursSpent' && reason.periodStart;
  // The end of a preference is news, or the last Event would go on naming a time that has passed.
  const lacked = 'topology' in reason ? reason.topology : undefined;
  const domain = lacked ? [lacked.level, lacked.segmentSize, lacked.domain, lacked.until !== undefined] : [];
  const booked =
    reason.code === 'NodesReserved'
      ? [reason.reservation, reason.until]
      : 'reservedBy' in reason
        ? [reason.reservedBy]
        : [];
  return JSON.stringify([reason.code, subject, obstacleOf(reason)?.code, ...domain, ...booked]);
}

const OFTEN_BRIEF = new Set<Reason['code'] | Obstacle['code']>([
  'GroupBeingEvicted',
  'GroupClaimChanging',
  'BehindReplacements',
  'EarlierRunActive',
  'ReadingWorkload',
  'NoPodsWanted',
  'WorkloadUnreadable',
  'MembersMissing',
  'AwaitsDraClaim',
  'AwaitsNamedClaim',
  'AwaitsOwnRollout',
  'NotSynced',
  // Each time that room for one pod appears, these are true for a moment of all those behind it.
  'BehindForQuota',
  'BehindForNodes',
  'RoomBeingFreed',
  'AwaitsSearch',
  // These are true for a moment when a leader starts.
  'TopologyNotInForce',
  'CheckingRight',
  'DisruptionBudgetsUnread',
]);

/** Whether a cause usually passes in a moment, as when a Job is still making its pods. It gets an Event only if it lasts. */
export const isOftenBrief = (reason: Reason): boolean => OFTEN_BRIEF.has((obstacleOf(reason) ?? reason).code);

/** Whether no amount of freed room would end the wait. */
export const isHopeless = (reason: Reason): boolean =>
  reason.code === 'NoNodeFits' ? !reason.awaitsNodes : ['ExceedsLimit', 'PolicyFailed'].includes(reason.code);

export const isForNodes = ({ code }: Reason): boolean =>
  code === 'LacksNodes' || code === 'BehindForNodes' || code === 'NoNodeFits' || code === 'NodesReserved';
