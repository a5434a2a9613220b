// What an object asks for, which is all that the view keeps of it. It depends on no profile or node, so it can be
// priced again when those change.
import type { Consumer } from '../api/fields.ts';
import type { Amounts } from '../api/quantity.ts';
import type { DraClaimDevices } from '../devices/dra-claim-cost.ts';
import type { ExtendedResourceRequests } from '../devices/pod-cost.ts';
import type { Payer } from './account.ts';
import type { PolicyResult } from './creation-policy.ts';
import type { Namespace } from './namespace.ts';

/** What pricing needs of an object of any kind. `PodDemand` and `DraClaimDemand` add what other readers need. */
export interface Demand extends Payer {
  pod?: ExtendedResourceRequests;
  draClaim?: DraClaimDevices;
  /** Set for a reservation or a group's claim, once it is granted. */
  reservation?: { amounts: Amounts; consumer?: Consumer };
  /** By the revision of the creation policy. */
  policyResults?: ReadonlyMap<string, StoredPolicyResult>;
  /** A gated pod, or a DRA claim made for one: its devices cost nothing yet. */
  deferred?: true;
  /**
   * The object that this one is counted together with: what a quota claim prepays, what a pod's terms say
   * that it is prepaid as, or else the pod that a DRA claim was made for.
   */
  countsWith?: { kind: string; name: string };
  /** Set for a Namespace object, which is priced with its own labels. */
  namespace?: Namespace;
  /** For a terminating pod: its deletion deadline in milliseconds since the epoch, and its demand from then on. */
  afterDeletion?: { deadline: number; demand: Demand };
}

/**
 * A creation policy's result for one object. For a policy that reads `namespaceObject` it is a function, which
 * keeps the object in memory so that a relabelled namespace needs no new list.
 */
export type StoredPolicyResult = PolicyResult | ((namespace: Namespace | undefined) => PolicyResult);

export const EMPTY_DEMAND: Demand = Object.freeze({});

export const isEmptyDemand = (demand: Demand): boolean => demand === EMPTY_DEMAND;

/** A terminating pod's requests stop counting at its deletion deadline, even if the pod is still there. */
export const demandAt = (demand: Demand, now: number): Demand =>
  demand.afterDeletion && now >= demand.afterDeletion.deadline ? demand.afterDeletion.demand : demand;
