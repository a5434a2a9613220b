import type { Consumer } from '../api/fields.ts';
import type { Toleration } from '../api/pod.ts';
import type { Amounts } from '../api/quantity.ts';
import type { Terms } from '../api/terms.ts';
import type { DraClaimDevices } from '../devices/dra-claim-cost.ts';
import type { ExtendedResourceRequests } from '../devices/pod-cost.ts';
import type { Payer } from './account.ts';
import type { PolicyResult } from './creation-policy.ts';
import type { EvictablePod } from './evictable.ts';
import type { Namespace } from './namespace.ts';

/**
 * What an object asks for, which is all that the view keeps of it. It depends on no profile or node, so
 * it can be priced again when those change.
 */
export interface Demand extends Payer {
  pod?: ExtendedResourceRequests;
  draClaim?: DraClaimDevices;
  /** Set for a reservation or a group's claim, once it is granted. */
  reservation?: { amounts: Amounts; consumer?: Consumer };
  /** By the revision of the creation policy. */
  policyResults?: ReadonlyMap<string, StoredPolicyResult>;
  /** A gated pod, or a DRA claim made for one: its devices cost nothing yet. */
  deferred?: true;
  queued?: QueuedPod;
  /** Set for a pod that may use devices, and has no node yet. Its `requests` are of every resource. */
  unbound?: NodeConstraints;
  withTerms?: TermsState;
  /** When a pod that may use devices was bound, or a DRA claim was allocated if it says so. In seconds since the epoch. */
  inUseSince?: number;
  /** Set for a preemptible pod. */
  evictable?: EvictablePod;
  /** Set for a pod of a Kueue pod group that is in no group of Berth's. Kueue's size counts it, and Berth does not wait for it. */
  kueueGroup?: string;
  /** The uid of the controller of a live pod that may use devices and is in no group, such as one made before a WorkloadPolicy. */
  ungroupedOf?: string;
  /** A pod that has yet to be bound, and that a LocalityPolicy applies to. */
  hasLocality?: true;
  /** A bound pod that a LocalityPolicy applies to, and whose binding was not annotated with its devices. */
  lacksPlacement?: true;
  /**
   * The object that this one is counted together with: what a quota claim prepays, what a pod's terms say
   * that it is prepaid as, or else the pod that a DRA claim was made for.
   */
  countsWith?: { kind: string; name: string };
  /** For a DRA claim made from a template: its pod, and the entry of that pod's `resourceClaims`. */
  ownerPod?: { name: string; uid: string; entry: string };
  /** The same for a DRA claim made for a PodGroup. */
  ownerPodGroup?: { name: string; entry: string };
  /** For the DRA claim that the scheduler made for a pod's extended resources: that pod's uid. */
  servesPod?: string;
  /** Set for a Namespace object, which is priced with its own labels. */
  namespace?: Namespace;
  /**
   * For a terminating pod: its deletion deadline in milliseconds since the epoch, and its demand from then
   * on.
   */
  afterDeletion?: { deadline: number; demand: Demand };
}

/**
 * A creation policy's result for one object. For a policy that reads `namespaceObject` it is a function, which
 * keeps the object in memory so that a relabelled namespace needs no new list.
 */
export type StoredPolicyResult = PolicyResult | ((namespace: Namespace | undefined) => PolicyResult);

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

/** A pod's terms, and what the queue needs to know of the pod to apply them. */
export interface TermsState {
  controllerUid?: string;
  terms: Terms;
  phase: 'active' | 'terminating' | 'succeeded' | 'failed';
  created: string;
}

export const EMPTY_DEMAND: Demand = Object.freeze({});

export const isEmptyDemand = (demand: Demand): boolean => demand === EMPTY_DEMAND;

/** A terminating pod's requests stop counting at its deletion deadline, even if the pod is still there. */
export const demandAt = (demand: Demand, now: number): Demand =>
  demand.afterDeletion && now >= demand.afterDeletion.deadline ? demand.afterDeletion.demand : demand;
