// Whether enough of a started group's pods run, since when they have not, and which one is to blame.
import { groupStateOf } from '../../api/quota-claim.ts';
import { conditionOf } from '../../api/status.ts';
import { isDown } from '../../devices/inventory.ts';
import { nodeOf } from '../../quota/pod-demand.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import type { IncompleteCause } from '../incomplete-group.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { Roster } from './roster.ts';

/** What one plan must tell the next. Times are in milliseconds since the epoch. */
export interface Completeness {
  wasWhole: boolean;
  /** The most members that it has had, and the most that have run. A staged workload raises these with each stage. */
  peak: { seated: number; running: number };
  /** Set while it is incomplete. */
  shortfall?: Shortfall;
}

export interface Shortfall {
  running: number;
  minimum: number;
  since: number;
  /** Its time limits count from this: `since`, or its latest stage. */
  countedFrom: number;
  cause: IncompleteCause;
  /** The pod that `cause` names. */
  pod?: PodEntry;
  /** Since when it has made no progress. Absent while the pods that are pulling an image, or running an init container, would make it whole. */
  stuckSince?: number;
}

interface Blame {
  cause: IncompleteCause;
  pod?: PodEntry;
}

/** The worst first. A pod that is only starting may well be waiting for one of the others. */
const BLAME_ORDER: IncompleteCause['code'][] = [
  'PodFailing',
  'NodeNotReady',
  'PodGated',
  'PodUnscheduled',
  'PodTerminating',
  'PodFailed',
  'PodsMissing',
  'PodStarting',
];

/** Returns `undefined` for a member that runs. A node that is down reports nothing, so its pods still say that they do. */
function whyNotRunning(
  { name: pod, demand }: PodEntry,
  { nodes }: QueueSnapshot,
): IncompleteCause | undefined {
  if (demand.deferred) return { code: 'PodGated', pod };
  if (demand.unbound) return { code: 'PodUnscheduled', pod };
  const node = nodes?.inventory.nodes.get(nodeOf(demand) ?? '');
  if (node && isDown(node)) return { code: 'NodeNotReady', pod, node: node.name };
  const { state, reason } = demand.withTerms?.start ?? {};
  return state === 'running'
    ? undefined
    : { code: state === 'starting' ? 'PodStarting' : 'PodFailing', pod, reason };
}

/** For the places that have no pod: the last pod to leave one, if that is still there. */
function blameForMissing({ pods }: Roster, count: number, left: ReadonlySet<string>): Blame {
  const pod =
    pods.find(({ demand }) => demand.withTerms?.phase === 'terminating') ??
    pods.findLast(({ uid }) => left.has(uid));
  const { phase, start } = pod?.demand.withTerms ?? {};
  if (pod && phase === 'terminating') return { pod, cause: { code: 'PodTerminating', pod: pod.name } };
  if (pod && phase === 'failed')
    return { pod, cause: { code: 'PodFailed', pod: pod.name, reason: start?.reason } };
  return { cause: { code: 'PodsMissing', count } };
}

/** A group with no claim has no record, but has no work to lose if none of its pods runs. */
function atFirstSight(roster: Roster, running: number): Completeness {
  const state = roster.claim && groupStateOf(roster.claim);
  return {
    wasWhole: state ? !state.isForming : running > 0,
    peak: { seated: 0, running: 0 },
  };
}

function releaseTimeOf({ claim }: Roster, { time }: QueueSnapshot): number {
  const granted = claim && conditionOf(claim.status, 'Granted')?.lastTransitionTime;
  // Kubernetes cuts its times to whole seconds.
  return granted === undefined ? time : Math.min(time, Date.parse(granted) + 1000);
}

/** How a group's places stand. Those that have succeeded are among the `running`. */
interface Count {
  running: number;
  minimum: number;
  /** The places that have no pod. */
  missing: number;
  /** One for each member that does not run. */
  blames: readonly Blame[];
}

/** For a group that has fewer running pods than its minimum. */
function diagnose(
  roster: Roster,
  { running, minimum, missing, blames }: Count,
  left: ReadonlySet<string>,
): Blame & { isProgressing: boolean } {
  const starting = blames.filter(({ cause }) => cause.code === 'PodStarting').length;
  // Later stages wait for the pods that exist, so their absence is the fault of those.
  const awaitsStage = roster.workload?.isStaged === true && blames.length > 0;
  const hasTooFewPods = running + blames.length < minimum && !awaitsStage;
  const rankOf = ({ cause }: Blame) => BLAME_ORDER.indexOf(cause.code);
  const worst = blames.reduce(
    (a, b) => (rankOf(b) < rankOf(a) ? b : a),
    (hasTooFewPods ? undefined : blames[0]) ?? blameForMissing(roster, missing, left),
  );
  const coming = starting + (awaitsStage && starting === blames.length ? missing : 0);
  return { ...worst, isProgressing: running + coming >= minimum };
}

/** `left` has the uids of the members whose places are vacant. */
export function completenessOf(
  roster: Roster,
  known: Completeness | undefined,
  left: ReadonlySet<string>,
  snapshot: QueueSnapshot,
): Completeness | undefined {
  const { group, workload, size, succeeded, places, seated, arriving } = roster;
  if (roster.isUnread || size === undefined) return known;
  const members = [...seated, ...arriving];
  const blames = members.flatMap((pod): Blame[] => {
    const cause = whyNotRunning(pod, snapshot);
    return cause ? [{ pod, cause }] : [];
  });
  const live = members.length - blames.length;
  const old = known ?? atFirstSight(roster, live);
  const peak = {
    seated: Math.max(old.peak.seated, seated.length),
    running: Math.max(old.peak.running, live),
  };
  // A workload that cannot be read may want only the pods that it has.
  const isUnreadable = group.ref.workload !== undefined && !workload;
  const wanted = (isUnreadable ? members.length : places) + succeeded;
  const [running, minimum] = [
    live + succeeded,
    Math.min(group.ref.minSize ?? workload?.minSize ?? size, size, wanted),
  ];
  // A workload that has been suspended wants no pods, and that does not make it whole.
  if (running >= minimum) return { wasWhole: old.wasWhole || (minimum > 0 && !isUnreadable), peak };

  const missing = Math.max(0, wanted - succeeded - members.length);
  const isNewStage =
    workload?.isStaged && (peak.seated > old.peak.seated || (missing > 0 && peak.running > old.peak.running));
  const since = old.shortfall?.since ?? (old.wasWhole ? snapshot.time : releaseTimeOf(roster, snapshot));
  const countedFrom = isNewStage ? snapshot.time : (old.shortfall?.countedFrom ?? since);
  const { isProgressing, ...blame } = diagnose(roster, { running, minimum, missing, blames }, left);
  const stuckSince = isProgressing ? undefined : (old.shortfall?.stuckSince ?? snapshot.time);
  return {
    wasWhole: old.wasWhole,
    peak,
    shortfall: { ...blame, stuckSince, running, minimum, since, countedFrom },
  };
}
