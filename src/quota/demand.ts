import { draClaim, isSchedulersClaim, ownerPodOf } from '../api/dra.ts';
import type { Consumer } from '../api/fields.ts';
import { ANNOTATIONS, QUOTA_GATE } from '../api/names.ts';
import type { JsonObject } from '../api/object.ts';
import {
  gatesOf,
  hasFinished,
  isExtendedResource,
  isGated,
  pod,
  requiredTermsOf,
  type Pod,
} from '../api/pod.ts';
import { parseAmount, type Amounts } from '../api/quantity.ts';
import { CLAIMS, isAutoCreated, isGranted, type ResourceClaim } from '../api/resource-claim.ts';
import { DRA_CLAIM, kindKey, NAMESPACE, POD, typeMetaOf } from '../api/resource.ts';
import type { ClaimDevices } from '../devices/claim-cost.ts';
import type { PodDevices } from '../devices/pod-cost.ts';
import type { Outcome } from './creation-policy.ts';
import { namespaceOf, type Namespace } from './namespace.ts';
import { podRequests } from './pod-requests.ts';
import type { Policies } from './policies.ts';
import { variablesOf } from './variables.ts';

/** A pod that has Berth's gate. */
export interface Queued {
  priority: number;
  created: string;
  otherGates: string[];
  templates: number;
}

/** What an object asks for. It is all that the view keeps of it, and depends on no profile, namespace or node. */
export interface Demand {
  pod?: PodDevices;
  claim?: ClaimDevices;
  /** A granted hand-written ResourceClaim. */
  reservation?: { amounts: Amounts; consumer?: Consumer };
  /**
   * Each creation policy's outcome, by revision. A policy that reads `namespaceObject` leaves a function,
   * which keeps the object in memory so that a relabelled namespace needs no new list.
   */
  outcomes?: ReadonlyMap<string, Outcome | ((namespace: Namespace | undefined) => Outcome)>;
  /** A gated pod, or a DRA claim made for one: its devices cost nothing yet. */
  deferred?: true;
  queued?: Queued;
  /** A pod that has yet to be bound, and that a LocalityPolicy applies to. */
  hasLocality?: true;
  /** The object that a reservation prepays, or the pod that a DRA claim was made for. */
  ref?: { kind: string; name: string };
  /** For such a DRA claim: which pod of that name, and which of its `resourceClaims`. */
  madeFor?: { uid: string; entry: string };
  /** A Namespace is its own namespace. */
  namespace?: Namespace;
  /** What is left once a pod's deletion deadline, in milliseconds since the epoch, has passed. */
  lapses?: { at: number; to: Demand };
}

const NOTHING: Demand = Object.freeze({});

export function devicesOfPod(parsed: Pod, requests = podRequests(parsed)): PodDevices | undefined {
  const extended = new Map([...requests].filter(([name, amount]) => amount > 0n && isExtendedResource(name)));
  if (extended.size === 0) return undefined;
  const { nodeName, nodeSelector } = parsed.spec;
  return nodeName
    ? { requests: extended, nodeName }
    : { requests: extended, nodeSelector, terms: requiredTermsOf(parsed) };
}

function queuedOf(parsed: Pod): Queued | undefined {
  const gates = gatesOf(parsed);
  if (!gates.includes(QUOTA_GATE) || parsed.metadata.deletionTimestamp) return undefined;
  return {
    priority: parsed.spec.priority ?? 0,
    created: parsed.metadata.creationTimestamp ?? '',
    otherGates: gates.filter((gate) => gate !== QUOTA_GATE),
    templates: parsed.spec.resourceClaims?.filter((claim) => claim.resourceClaimTemplateName).length ?? 0,
  };
}

function outcomesOf(kind: string, object: JsonObject, policies: Policies, requests?: Amounts): Demand {
  const following = policies.creationPolicies.get(kind);
  if (!following?.[0]) return NOTHING;
  const variables = variablesOf(object, typeMetaOf(following[0].trigger), requests);
  const anywhere = variables(undefined);
  const outcomes = new Map<string, Outcome | ((namespace: Namespace | undefined) => Outcome)>();
  for (const policy of following) {
    const outcome = policy.readsNamespace
      ? (namespace: Namespace | undefined) => policy.evaluate(variables(namespace))
      : policy.evaluate(anywhere);
    if (outcome) outcomes.set(policy.revision, outcome);
  }
  return outcomes.size > 0
    ? { outcomes, ...(kind === NAMESPACE && { namespace: namespaceOf(object) }) }
    : NOTHING;
}

/** The last two are for a caller that has them already. */
export function podDemand(
  object: JsonObject,
  policies: Policies,
  parsed = pod.parse(object),
  summed?: Amounts,
): Demand {
  const idle = () => outcomesOf(POD, object, policies);
  if (hasFinished(parsed)) return idle();

  const requests = summed ?? podRequests(parsed);
  const devices = devicesOfPod(parsed, requests);
  const awaitsBinding = !parsed.spec.nodeName && parsed.metadata.annotations?.[ANNOTATIONS.locality];
  const locality = awaitsBinding ? { hasLocality: true as const } : undefined;
  if (isGated(parsed))
    return { ...idle(), ...locality, pod: devices, deferred: true, queued: queuedOf(parsed) };

  const outcomes = outcomesOf(POD, object, policies, requests);
  const running = devices || locality ? { ...outcomes, ...locality, pod: devices } : outcomes;
  const deadline = parsed.metadata.deletionTimestamp;
  return deadline && running !== NOTHING
    ? { ...running, lapses: { at: Date.parse(deadline), to: idle() } }
    : running;
}

function draDemand(object: JsonObject): Demand {
  const claim = draClaim.parse(object);
  const results = claim.status?.allocation?.devices.results;
  if (isSchedulersClaim(claim))
    return results
      ? { claim: { requests: claim.spec.devices.requests, results, schedulers: true } }
      : NOTHING;
  const owner = ownerPodOf(claim.metadata);
  return {
    claim: { requests: claim.spec.devices.requests, results },
    ...(!results && claim.metadata.annotations?.[ANNOTATIONS.deferred] !== undefined && { deferred: true }),
    ...(owner && { ref: { kind: POD, name: owner.name }, madeFor: owner }),
  };
}

/** What a hand-written claim asks for, granted or not. */
export function reservationOf({ spec: { requests, resourceRef, consumer } }: ResourceClaim): Demand {
  const amounts = new Map(requests.map(({ resourceType, amount }) => [resourceType, parseAmount(amount)]));
  const ref = resourceRef && {
    kind: kindKey({ ...resourceRef, group: resourceRef.apiGroup }),
    name: resourceRef.name,
  };
  return { reservation: { amounts, consumer }, ref };
}

/** `kind` is a kind key. Throws a ZodError for an object that is not of that kind. */
export function demand(kind: string, object: JsonObject, policies: Policies): Demand {
  if (kind === POD) return podDemand(object, policies);
  if (kind === DRA_CLAIM) return { ...outcomesOf(kind, object, policies), ...draDemand(object) };
  if (kind !== CLAIMS.key) return outcomesOf(kind, object, policies);
  const claim = CLAIMS.schema.parse(object);
  return !isAutoCreated(claim) && isGranted(claim) ? reservationOf(claim) : NOTHING;
}

export const asksNothing = (asked: Demand): boolean => asked === NOTHING;

export const demandAt = (asked: Demand, now: number): Demand =>
  asked.lapses && now >= asked.lapses.at ? asked.lapses.to : asked;
