// What a started group's pod will ask for, before it exists.
import type { Toleration } from '../../api/pod.ts';
import { OUT_OF_SERVICE } from '../../devices/inventory.ts';
import { payerOf } from '../../quota/account.ts';
import { nodeOf } from '../../quota/pod-demand.ts';
import type { DraClaimEntry, PodEntry } from '../../quota/usage-entry.ts';
import { ungroupedPodsOf } from '../groups.ts';
import { missingPods, type MissingPods } from '../member.ts';
import type { QueueSnapshot, WorkloadPodSet } from '../snapshot.ts';
import type { Roster } from './roster.ts';

/** A member as a plan last saw it. A pod that has ended shows none of its requests, and loses its DRA claims. */
export interface SeenMember {
  pod: PodEntry;
  draClaims: readonly DraClaimEntry[];
}

/** The view keeps no constraints of a bound pod, so a pod like it is taken to need only the same room. */
function podSetLike({ pod, draClaims }: SeenMember, { nodes }: QueueSnapshot): WorkloadPodSet {
  const { pod: devices, policyResults, unbound } = pod.demand.queued?.released ?? pod.demand;
  const [footprint, withInitContainers] = [nodes?.footprintOf(pod), devices?.withInitContainers];
  const sameRoom = footprint && {
    constraints: { ...footprint, withInitContainers },
    footprint,
    volumeClaims: [],
    draClaims: [],
  };
  return {
    count: 1,
    topology: pod.demand.withTerms?.terms.topology,
    demand: {
      ...payerOf(pod.demand),
      pod: devices && (unbound ? devices : { requests: devices.requests, withInitContainers }),
      policyResults,
      unbound: unbound ?? sameRoom,
    },
    draClaims: draClaims.flatMap(({ demand: { draClaim } }) =>
      draClaim && !draClaim.forExtendedResources ? [{ requests: draClaim.requests }] : [],
    ),
  };
}

/** Webhooks give pods tolerations that their template lacks. A taint that all of a group's nodes have must be among them. */
function tolerationsOf(members: readonly PodEntry[], { nodes }: QueueSnapshot): Toleration[] {
  const [first, ...others] = members.flatMap(
    ({ demand }) => nodes?.inventory.nodes.get(nodeOf(demand) ?? '') ?? [],
  );
  return (first?.taints ?? [])
    .filter(({ key }) => !OUT_OF_SERVICE.includes(key))
    .filter(({ key }) => others.every(({ taints }) => taints.some((one) => one.key === key)))
    .map(({ key }) => ({ key, operator: 'Exists' }));
}

/** The pods that a group lacks: by its workload's templates, or else one like each of `models`. */
export function standInsFor(
  { group, workload, seated }: Roster,
  models: readonly SeenMember[],
  snapshot: QueueSnapshot,
): MissingPods[] {
  const tolerations = tolerationsOf(seated, snapshot);
  return workload
    ? missingPods(
        group.key,
        workload.podSets,
        [...seated, ...ungroupedPodsOf(seated, snapshot.groups)],
        tolerations,
      )
    : missingPods(
        group.key,
        models.map((one) => podSetLike(one, snapshot)),
        [],
        tolerations,
      );
}
