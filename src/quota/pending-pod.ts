// The parts of a demand that the queue reads, for a pod that is gated or has no node yet.
import { QUOTA_GATE } from '../api/keys.ts';
import { gatesOf, requiredTermsOf, type Pod, type Toleration } from '../api/pod.ts';
import type { Amounts } from '../api/quantity.ts';
import type { ExtendedResourceRequests } from '../devices/pod-cost.ts';
import type { Demand } from './demand.ts';

/** A pod that has Berth's gate. */
export interface QueuedPod {
  priority: number;
  created: string;
  /** All its gates, in order. */
  gates: string[];
  /** The entries of its `resourceClaims` that are made from a template. */
  templates: { entry: string; name: string }[];
  /** The DRA claims that it names, which are charged by themselves. */
  namedClaims: string[];
  /** Its PodGroup, which may have one DRA claim for all its pods in place of some of those. */
  podGroup?: string;
  /** Its demand once it has no gate. */
  released: Demand;
}

/** What decides which nodes an unbound pod can use. */
export interface NodeConstraints extends ExtendedResourceRequests {
  tolerations?: Toleration[];
}

export function queuedOf(parsed: Pod, released: () => Demand): QueuedPod | undefined {
  const gates = gatesOf(parsed);
  if (!gates.includes(QUOTA_GATE) || parsed.metadata.deletionTimestamp) return undefined;
  return {
    priority: parsed.spec.priority ?? 0,
    created: parsed.metadata.creationTimestamp ?? '',
    gates,
    templates: (parsed.spec.resourceClaims ?? []).flatMap(
      ({ name: entry, resourceClaimTemplateName: name }) => (name === undefined ? [] : [{ entry, name }]),
    ),
    namedClaims: (parsed.spec.resourceClaims ?? []).flatMap(
      ({ resourceClaimName }) => resourceClaimName ?? [],
    ),
    podGroup: parsed.spec.schedulingGroup?.podGroupName,
    released: released(),
  };
}

export function nodeConstraintsOf(parsed: Pod, requests: Amounts): NodeConstraints {
  const { nodeSelector, tolerations } = parsed.spec;
  return { requests, nodeSelector, terms: requiredTermsOf(parsed), tolerations };
}
