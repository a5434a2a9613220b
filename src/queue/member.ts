import { getOrCreate } from '../api/collections.ts';
import { DRA_CLAIM, POD } from '../api/resource.ts';
import { participantOf, type Participant, type Place } from './racks/bonds.ts';
import { canonicalJson, digest, toSignature } from '../api/text.ts';
import { FieldError } from '../cel/fields.ts';
import { payerOf } from '../quota/account.ts';
import type { Demand } from '../quota/demand.ts';
import { enforcingProfiles, type FitCandidate } from '../quota/fitting.ts';
import type { PodDemand } from '../quota/pod-demand.ts';
import type { PricingContext } from '../quota/price.ts';
import { type ChargeKey } from '../quota/tally.ts';
import { isQueued, type DraClaimEntry, type PodEntry, type QueuedPod } from '../quota/usage-entry.ts';
import type { Toleration } from '../api/pod.ts';
import { constraintCountOf } from '../devices/pod-cost.ts';
import { CONSTRAINT_LIMIT } from './nodes/constraint-limit.ts';
import type { SurroundingsOf } from './nodes/surroundings.ts';
import type { Surroundings } from './nodes/need.ts';
import type { PodReader, WorkloadPodSet } from './snapshot.ts';
import type { Situation } from './reservations/rights.ts';

/** A pod, or one of its DRA claims, as it will be charged once the pod is released. */
export interface MemberObject extends FitCandidate {
  demand: PodDemand;
  key: ChargeKey;
}

/** A gated pod, or a pod that a workload has yet to make. */
export interface Member {
  /** Absent for a pod that does not exist yet. */
  pod?: QueuedPod;
  deferredDraClaims: DraClaimEntry[];
  /** The DRA claims come first: they cannot be steered, so the pod is steered by the room that they leave. */
  objects: MemberObject[];
  /** Equal for members that ask for the same, so that they can share their pricing. */
  signature: string;
  /** Absent where nothing is known of the nodes. */
  surroundings?: Surroundings;
  /** Equal for the members of one pod set. */
  podSet: string;
  participant: Participant;
  /** For a member of a group that has yet to start, where some profile has a topology. */
  place?: Place;
}

const SIGNATURES = new WeakMap<Demand, { ofSpec: string; whole: string }>();

/** A result that failed, or that depends on the namespace, cannot be compared, so `holder` makes that signature unique. */
function signaturesOf(demand: PodDemand, holder: string) {
  return getOrCreate(SIGNATURES, demand, () => {
    const results = [...(demand.policyResults ?? [])].map(([revision, result]) =>
      typeof result === 'function' || result instanceof FieldError
        ? holder
        : [revision, result?.amounts, result?.consumer],
    );
    const ofSpec = digest(
      toSignature([demand.pod, demand.unbound?.constraints, demand.draClaim, payerOf(demand)]),
      24,
    );
    return { ofSpec, whole: results.length > 0 ? digest(toSignature([ofSpec, results]), 24) : ofSpec };
  });
}

function memberWith(
  objects: MemberObject[],
  deferredDraClaims: DraClaimEntry[],
  participant: Participant,
  pod?: QueuedPod,
): Member {
  const all = objects.map(({ demand, key }) => signaturesOf(demand, key.holder));
  const [signature, podSet] = [all.map(({ whole }) => whole).join(), all.map(({ ofSpec }) => ofSpec).join()];
  const asked = participant.request ? canonicalJson(participant.request) : '';
  return {
    pod,
    deferredDraClaims,
    objects,
    signature: signature + asked,
    surroundings: undefined,
    podSet,
    participant,
    place: undefined,
  };
}

/** What a pod has yet to be charged for: its deferred DRA claims, and itself if it is queued. */
export function memberOf(pod: PodEntry, pods: PodReader): Member {
  const deferred = pod.demand.unbound ? pods.draClaimsOf(pod).filter(({ demand }) => demand.deferred) : [];
  const objects = deferred.map((entry): MemberObject => ({
    kind: DRA_CLAIM,
    demand: entry.demand,
    key: pods.chargeKeyOf(entry),
    steerable: false,
  }));
  const released = pod.demand.queued?.released;
  if (released) objects.push({ kind: POD, demand: released, key: pods.chargeKeyOf(pod), steerable: true });
  return memberWith(objects, deferred, participantOf(pod), isQueued(pod) ? pod : undefined);
}

/** Gives a member its surroundings, which become part of its signature. */
export function situate(member: Member, unit: Situation, surroundingsOf: SurroundingsOf): Member {
  const pod = member.objects.at(-1);
  const unbound = pod?.demand.unbound;
  const { namespace, group, endsBy, peers } = unit;
  member.surroundings =
    unbound &&
    surroundingsOf({ namespace, group, endsBy, peers, demand: pod.demand, unbound, pod: member.pod });
  member.signature += member.surroundings?.signature ?? '';
  // Steering checks a pod against every node too.
  const pastLimits = member.surroundings?.isWithinLimits === false ? pod?.demand.pod : undefined;
  if (pod && pastLimits && constraintCountOf(pastLimits) > CONSTRAINT_LIMIT.forEachSet) pod.steerable = false;
  return member;
}

/** Equal for pods with the same extended resources, which is how a pod is told to be of a pod set. */
export const devicesOf = ({ pod }: Demand): string => toSignature(pod?.requests ?? []);

/** The pods of one pod set that a workload has yet to make. */
export interface MissingPods {
  count: number;
  /** As `devicesOf` gives them. */
  devices: string;
  memberAt(index: number): Member;
}

/** What is left of each pod set, once each existing pod is taken off the set with the same requests, or else the first. */
export function missingPods(
  group: string,
  podSets: readonly WorkloadPodSet[],
  existing: readonly PodEntry[],
  tolerated: readonly Toleration[] = [],
): MissingPods[] {
  const left = podSets.map((podSet, set) => ({
    ...podSet,
    devices: devicesOf(podSet.demand),
    role: `~${set}`,
  }));
  let byPolicy: Participant['request'];
  for (const pod of existing) {
    const [devices, { rank, request }] = [devicesOf(pod.demand), participantOf(pod)];
    if (request?.isFromPolicy) byPolicy ??= request;
    const open = left.filter(({ count }) => count > 0);
    const podSet = open.find((one) => one.devices === devices) ?? open[0];
    if (podSet) podSet.count--;
    // The pods that are to come have the role of those that their template has made, and else come after all others.
    if (podSet && !rank.isLeader) podSet.role = rank.role;
  }
  // A template lacks the tolerations that Berth and other webhooks add to its pods.
  const payer = payerOf(existing.find(({ demand }) => demand.countsWith)?.demand);
  const added = existing.find(({ demand }) => demand.unbound)?.demand.unbound?.constraints.tolerations ?? [];
  return left.map(({ count, devices, demand: template, draClaims, role, topology }, set) => {
    const { unbound } = template;
    const tolerations = [...(unbound?.constraints.tolerations ?? []), ...added, ...tolerated];
    const demand = unbound
      ? { ...template, unbound: { ...unbound, constraints: { ...unbound.constraints, tolerations } } }
      : template;
    const demands = [
      ...draClaims.map((draClaim): [string, Demand] => [DRA_CLAIM, { draClaim }]),
      [POD, demand] satisfies [string, Demand],
    ];
    const memberAt = (i: number) =>
      memberWith(
        demands.map(([kind, one], j) => ({
          kind,
          demand: (payer.preemptible ?? payer.user) ? { ...one, ...payer } : one,
          key: { target: group, holder: `missing/${set}/${i}/${j}` },
          steerable: true,
        })),
        [],
        { rank: { role }, request: topology ?? byPolicy, hasController: true },
      );
    return { count, devices, memberAt };
  });
}

/** The templates from which Kubernetes has yet to make a pod's DRA claims. Until it has, the pod's cost is unknown. */
export function awaitedTemplates(pod: PodEntry, pods: PodReader, context: PricingContext): string[] {
  const { templates = [], podGroup } = pod.demand.queued ?? {};
  if (
    templates.length === 0 ||
    !enforcingProfiles(context).some(({ profile }) => profile.spec.deviceClasses?.length)
  )
    return [];
  const made = new Set(pods.draClaimsOf(pod).map(({ demand }) => demand.ownerPod?.entry));
  return templates
    .filter(({ entry }) => !made.has(entry) && !pods.podGroupClaim(pod.namespace, podGroup, entry))
    .map(({ name }) => name);
}
