import { secondsOf } from '../api/calendar.ts';
import { Interner } from '../api/collections.ts';
import { ANNOTATIONS, QUOTA_GATE } from '../api/keys.ts';
import { controllerOf, type JsonObject, type Metadata, type StringMap } from '../api/object.ts';
import { withValue } from '../api/patch.ts';
import { backfillOf, placementNoteOf, type Backfill } from '../api/placement.ts';
import { POD_GROUP } from '../api/pod-group.ts';
import { podRankOf, type PodRank } from '../api/pod-rank.ts';
import {
  boundTimeOf,
  classPriorityOf,
  deletionDeadlineOf,
  gatesOf,
  hasFinished,
  isExtendedResource,
  isGated,
  pod,
  requiredTermsOf,
  type Pod,
} from '../api/pod.ts';
import { amountsKey, type Amounts } from '../api/quantity.ts';
import { objectKey, POD } from '../api/resource.ts';
import { DNS_SUBDOMAIN } from '../api/selector.ts';
import { KUEUE_GROUP, kueueGroupOf, termsOf, type Terms } from '../api/terms.ts';
import type { JobDeadline } from '../api/workload-marks.ts';
import type { ExtendedResourceRequests } from '../devices/pod-cost.ts';
import { creationPolicyDemand } from './creation-policy-demand.ts';
import { EMPTY_DEMAND, type Demand } from './demand.ts';
import { DEFAULT_GRACE_PERIOD, evictableOf, type EvictablePod } from './evictable.ts';
import { podRequests, summedExtendedRequests } from './pod-requests.ts';
import { podStartOf, type PodStart } from './pod-start.ts';
import type { PricingContext } from './price.ts';
import { unboundPodOf, type UnboundPod } from './unbound-pod.ts';

interface JobRef {
  name: string;
  uid: string;
}

/** A pod's demand, and how far the pod has come. */
export interface PodDemand extends Demand, Membership {
  queued?: Queued;
  /** Set for a pod that may use devices, and has no node yet. */
  unbound?: UnboundPod;
  /** The node of a pod whose devices are all in DRA claims. */
  draNode?: string;
  /** For a bound pod that may use devices, and has a time limit: when that runs out, in seconds since the epoch. */
  endsAt?: number;
  /** For a pod that may use devices: its `terminationGracePeriodSeconds`, unless that is the default. */
  gracePeriod?: number;
  /** Set if it was released into room that is kept for a unit ahead of it. */
  backfill?: Backfill;
  /** For one with `backfill.endsBy`: when its kubelet accepted it, in seconds since the epoch. */
  startedAt?: number;
  /** For a pod that may use devices, and is not being deleted: the Job that controls it. */
  job?: JobRef;
  /** That Job's own deadline, if the leader has read one. The view sets it. */
  jobDeadline?: JobDeadline;
  /** For a live pod that may use devices: its Deployment or StatefulSet, as an object key. */
  replicaOf?: string;
  /** When a pod that may use devices was bound, in seconds since the epoch. */
  inUseSince?: number;
  /** Set for a preemptible pod. */
  evictable?: EvictablePod;
  /** Under a LocalityPolicy: the pod has yet to be bound, or its binding was not annotated with its devices. */
  locality?: 'awaitsBinding' | 'lacksPlacement';
  /** Set once its `berth.dev/device-locality` has a `topology`. */
  showsDomain?: true;
  /** The DRA claims that it uses and that were not made for it alone. */
  sharedDraClaims?: string[];
}

/** What the queue needs to count a pod towards a group. It outlasts the pod's charge. */
interface Membership {
  withTerms?: {
    controllerUid?: string;
    terms: Terms;
    phase: 'active' | 'terminating' | 'succeeded' | 'failed';
    created: string;
    /** For a member of a group, once it is bound. */
    start?: PodStart;
    /** For a member of a group. */
    rank?: PodRank;
    /** For one in a segment: the position that it was released with. */
    position?: number;
  };
  /** For a pod in no group of Berth's: the keys of its Kueue pod group and PodGroup. Their sizes count it, and Berth does not wait for it. */
  nonMemberOf?: string[];
  /** The uid of the controller of a live pod that may use devices and is in no group, such as one made before a WorkloadPolicy. */
  ungroupedOf?: string;
}

/** What the queue needs of a pod that has Berth's gate. */
export interface Queued {
  /** That of its PriorityClass. */
  priority: number;
  created: string;
  /** The Job that controls it, whose deadline must not count the wait. */
  job?: JobRef;
  /** All its gates, in order. */
  gates: string[];
  /** The entries of its `resourceClaims` that are made from a template. */
  templates: { entry: string; name: string }[];
  /** The DRA claims that it names, which are charged by themselves. */
  namedClaims: string[];
  /** Its PodGroup, which may have one DRA claim for all its pods in place of some of those. */
  podGroup?: string;
  /** All that its release must know of the stored pod, unless it has affinity of its own, which takes a read. */
  stored?: { annotations?: StringMap };
  /** Its demand once it has no gate. */
  released: PodDemand;
}

export const nodeOf = ({ pod: devices, draNode }: PodDemand): string | undefined =>
  devices?.nodeName ?? draNode;

const NONE: StringMap = {};
const REPLICA_KEYS = new Interner<string>();
const JOB_REFS = new Interner<JobRef>();
const REQUESTS = new Interner<Amounts>();

/** The view keeps a demand for each object. A spread here would give each its own hidden class, of 200 bytes. */
const merged = (...parts: PodDemand[]): PodDemand =>
  parts.reduce((all, part) => Object.assign(all, part), {});

/** Returns `undefined` for a pod that asks for no extended resource. */
export function extendedRequestsOf(
  parsed: Pod,
  requests = podRequests(parsed),
): ExtendedResourceRequests | undefined {
  const extended = new Map([...requests].filter(([name, amount]) => amount > 0n && isExtendedResource(name)));
  if (extended.size === 0) return undefined;
  const { nodeName, nodeSelector } = parsed.spec;
  const withInitContainers = summedExtendedRequests(parsed);
  const requested = REQUESTS.share(extended, amountsKey(extended));
  const place = nodeName ? { nodeName } : { nodeSelector, terms: requiredTermsOf(parsed) };
  return { requests: requested, ...place, ...(withInitContainers && { withInitContainers }) };
}

/** The object keys of the groups of other tools that a pod is in, if any. */
function foreignGroupsOf({ metadata, spec }: Pod): string[] | undefined {
  const [kueue, podGroup] = [kueueGroupOf(metadata), spec.schedulingGroup?.podGroupName];
  if (kueue === undefined && podGroup === undefined) return undefined;
  const keyOf = (kind: string, name: string | undefined) =>
    name === undefined ? [] : [objectKey({ kind, namespace: metadata.namespace, name })];
  return [...keyOf(KUEUE_GROUP, kueue), ...keyOf(POD_GROUP, podGroup)];
}

/** The part of a pod's demand that comes from its terms, and that outlasts its charge. */
function termsDemand(object: JsonObject, parsed: Pod): PodDemand | undefined {
  const { metadata, status } = parsed;
  const terms = termsOf(metadata);
  const failed = status?.phase === 'Failed';
  const nonMemberOf =
    terms?.group || failed || metadata.deletionTimestamp ? undefined : foreignGroupsOf(parsed);
  if (!terms) return nonMemberOf && { nonMemberOf };
  const live = metadata.deletionTimestamp ? 'terminating' : 'active';
  // A pod that exits cleanly because it was deleted has not finished its work.
  const ended = failed || metadata.deletionTimestamp ? 'failed' : 'succeeded';
  const phase = failed || status?.phase === 'Succeeded' ? ended : live;
  return {
    nonMemberOf,
    countsWith: terms.prepaidAs,
    user: terms.user,
    ...(terms.preemptible && { preemptible: true, evictable: evictableOf(parsed) }),
    withTerms: {
      terms,
      phase,
      created: metadata.creationTimestamp ?? '',
      controllerUid: controllerOf(metadata)?.uid,
      ...(terms.group && { rank: podRankOf(metadata.labels) }),
      ...(terms.topology?.segmentSize && { position: placementNoteOf(metadata)?.position }),
      ...(terms.group && parsed.spec.nodeName && { start: podStartOf(object) }),
    },
  };
}

function jobOf(metadata: Metadata): JobRef | undefined {
  const owner = controllerOf(metadata);
  if (owner?.apiVersion !== 'batch/v1' || owner.kind !== 'Job' || !DNS_SUBDOMAIN.test(owner.name))
    return undefined;
  const { name, uid } = owner;
  return JOB_REFS.share({ name, uid }, `${name} ${uid}`);
}

function queuedOf(parsed: Pod, released: () => PodDemand): Queued | undefined {
  const gates = gatesOf(parsed);
  if (!gates.includes(QUOTA_GATE) || parsed.metadata.deletionTimestamp) return undefined;
  const [{ annotations }, { spec }] = [parsed.metadata, parsed];
  const submitted = annotations?.[ANNOTATIONS.submittedSpec];
  return {
    job: jobOf(parsed.metadata),
    priority: classPriorityOf(parsed),
    created: parsed.metadata.creationTimestamp ?? '',
    gates,
    templates: (parsed.spec.resourceClaims ?? []).flatMap(
      ({ name: entry, resourceClaimTemplateName: name }) => (name === undefined ? [] : [{ entry, name }]),
    ),
    namedClaims: (parsed.spec.resourceClaims ?? []).flatMap(
      ({ resourceClaimName }) => resourceClaimName ?? [],
    ),
    podGroup: parsed.spec.schedulingGroup?.podGroupName,
    stored: spec.affinity
      ? undefined
      : {
          annotations:
            annotations && (submitted === undefined ? NONE : { [ANNOTATIONS.submittedSpec]: submitted }),
        },
    released: released(),
  };
}

/** A Deployment names each of its ReplicaSets after itself and the hash of the template. */
export function deploymentOf(metadata: Metadata): string | undefined {
  const { kind, name = '' } = controllerOf(metadata) ?? {};
  const suffix = `-${metadata.labels?.['pod-template-hash'] ?? ''}`;
  return kind === 'ReplicaSet' && name.endsWith(suffix) ? name.slice(0, -suffix.length) : undefined;
}

function replicaKeyOf(metadata: Metadata): string | undefined {
  const { namespace, deletionTimestamp } = metadata;
  if (deletionTimestamp) return undefined;
  const controller = controllerOf(metadata);
  if (controller?.kind === 'StatefulSet') return objectKey({ ...controller, namespace });
  const name = deploymentOf(metadata);
  return name === undefined ? undefined : objectKey({ kind: 'Deployment', namespace, name });
}

/** Only the status of a PodGroup's pod names the claims that were made for the group. */
const sharedDraClaimsOf = ({ spec, status }: Pod): string[] =>
  [
    ...(spec.resourceClaims ?? []),
    ...(spec.schedulingGroup ? (status?.resourceClaimStatuses ?? []) : []),
  ].flatMap(({ resourceClaimName }) => resourceClaimName ?? []);

/**
 * A pod's demand. A caller that has already parsed the pod, or summed its requests, can pass them to save
 * that work.
 */
export function podDemand(
  object: JsonObject,
  context: PricingContext,
  parsed = pod.parse(object),
  summed?: Amounts,
): PodDemand {
  const fromTerms = termsDemand(object, parsed);
  const fromPoliciesAndTerms = (of: JsonObject, requests?: Amounts) => {
    const demand = creationPolicyDemand(POD, of, context, requests) ?? EMPTY_DEMAND;
    return fromTerms ? merged(demand, fromTerms) : demand;
  };
  const withoutRequests = () => fromPoliciesAndTerms(object);
  if (hasFinished(parsed)) return withoutRequests();

  const requests = summed ?? podRequests(parsed);
  const devices = extendedRequestsOf(parsed, requests);
  const mayUseDevices = devices !== undefined || Boolean(parsed.spec.resourceClaims?.length);
  const own: PodDemand = { pod: devices };
  const bound = mayUseDevices ? boundTimeOf(parsed) : undefined;
  if (bound !== undefined) own.inUseSince = secondsOf(bound);
  const { nodeName, activeDeadlineSeconds } = parsed.spec;
  if (mayUseDevices && !devices && nodeName) own.draNode = nodeName;
  // The kubelet counts from `startTime`, which it sets as it accepts the pod, before any image is pulled.
  if (bound !== undefined && activeDeadlineSeconds)
    own.endsAt = secondsOf(parsed.status?.startTime ?? bound) + activeDeadlineSeconds;
  const { terminationGracePeriodSeconds: grace = DEFAULT_GRACE_PERIOD } = parsed.spec;
  if (mayUseDevices && grace !== DEFAULT_GRACE_PERIOD) own.gracePeriod = grace;
  const backfill = mayUseDevices ? backfillOf(parsed.metadata) : undefined;
  if (backfill) own.backfill = backfill;
  const started = parsed.status?.startTime ?? (parsed.status?.phase === 'Running' ? bound : undefined);
  if (backfill?.endsBy !== undefined && started) own.startedAt = secondsOf(started);
  const job = mayUseDevices && !parsed.metadata.deletionTimestamp ? jobOf(parsed.metadata) : undefined;
  if (job) own.job = job;
  const replicaOf = mayUseDevices ? replicaKeyOf(parsed.metadata) : undefined;
  if (replicaOf !== undefined) own.replicaOf = REPLICA_KEYS.share(replicaOf);
  const controller = controllerOf(parsed.metadata);
  if (mayUseDevices && controller && !fromTerms?.withTerms?.terms.group && !parsed.metadata.deletionTimestamp)
    own.ungroupedOf = controller.uid;
  if (mayUseDevices && !parsed.spec.nodeName) {
    own.unbound = unboundPodOf(object, parsed, requests, devices);
    if (parsed.metadata.annotations?.[ANNOTATIONS.locality]) own.locality = 'awaitsBinding';
  }
  const { annotations } = parsed.metadata;
  if (parsed.spec.nodeName && annotations?.[ANNOTATIONS.locality] && !annotations[ANNOTATIONS.deviceLocality])
    own.locality = 'lacksPlacement';
  // JSON escapes the quotes in a value, so this can only be the key. It saves a parse for each change of each pod.
  if (annotations?.[ANNOTATIONS.deviceLocality]?.includes('"topology":')) own.showsDomain = true;
  const shared = parsed.spec.resourceClaims ? sharedDraClaimsOf(parsed) : undefined;
  if (shared?.length) own.sharedDraClaims = shared;
  if (isGated(parsed)) {
    const released = () => ({
      ...fromPoliciesAndTerms(withValue(object, ['spec', 'schedulingGates'], undefined), requests),
      ...own,
    });
    return { ...withoutRequests(), ...own, deferred: true, queued: queuedOf(parsed, released) };
  }

  const base = fromPoliciesAndTerms(object, requests);
  const running = mayUseDevices || own.locality ? merged(base, own) : base;
  const deadline = deletionDeadlineOf(parsed);
  return deadline !== undefined && running !== EMPTY_DEMAND
    ? { ...running, afterDeletion: { deadline, demand: withoutRequests() } }
    : running;
}
