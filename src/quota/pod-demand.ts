import { secondsOf } from '../api/calendar.ts';
import { Interner } from '../api/collections.ts';
import { ANNOTATIONS, QUOTA_GATE } from '../api/keys.ts';
import { controllerOf, type JsonObject } from '../api/object.ts';
import { withValue } from '../api/patch.ts';
import {
  boundTimeOf,
  deletionDeadlineOf,
  gatesOf,
  hasFinished,
  isExtendedResource,
  isGated,
  pod,
  requiredTermsOf,
  type Pod,
} from '../api/pod.ts';
import type { Amounts } from '../api/quantity.ts';
import { POD } from '../api/resource.ts';
import { kueueGroupOf, termsOf } from '../api/terms.ts';
import type { ExtendedResourceRequests } from '../devices/pod-cost.ts';
import { creationPolicyDemand } from './creation-policy-demand.ts';
import { EMPTY_DEMAND, type Demand, type NodeConstraints, type QueuedPod } from './demand.ts';
import { evictableOf } from './evictable.ts';
import { podRequests, summedExtendedRequests } from './pod-requests.ts';
import type { PricingContext } from './price.ts';

const REQUESTS = new Interner<Amounts>();

/** The view keeps a demand for each object. A spread here would give each its own hidden class, of 200 bytes. */
const merged = (...parts: Demand[]): Demand => parts.reduce((all, part) => Object.assign(all, part), {});

/** Returns `undefined` for a pod that asks for no extended resource. */
export function extendedRequestsOf(
  parsed: Pod,
  requests = podRequests(parsed),
): ExtendedResourceRequests | undefined {
  const extended = new Map([...requests].filter(([name, amount]) => amount > 0n && isExtendedResource(name)));
  if (extended.size === 0) return undefined;
  const { nodeName, nodeSelector } = parsed.spec;
  const withInitContainers = summedExtendedRequests(parsed);
  const requested = REQUESTS.share(extended, [...extended].join());
  const place = nodeName ? { nodeName } : { nodeSelector, terms: requiredTermsOf(parsed) };
  return { requests: requested, ...place, ...(withInitContainers && { withInitContainers }) };
}

/** The part of a pod's demand that comes from its terms, and that outlasts its charge. */
function termsDemand(parsed: Pod): Demand | undefined {
  const { metadata, status } = parsed;
  const terms = termsOf(metadata);
  const failed = status?.phase === 'Failed';
  const kueueGroup =
    terms?.group || failed || metadata.deletionTimestamp ? undefined : kueueGroupOf(metadata);
  if (!terms) return kueueGroup === undefined ? undefined : { kueueGroup };
  const live = metadata.deletionTimestamp ? 'terminating' : 'active';
  // A pod that exits cleanly because it was deleted has not finished its work.
  const ended = failed || metadata.deletionTimestamp ? 'failed' : 'succeeded';
  const phase = failed || status?.phase === 'Succeeded' ? ended : live;
  return {
    kueueGroup,
    countsWith: terms.prepaidAs,
    user: terms.user,
    ...(terms.preemptible && { preemptible: true, evictable: evictableOf(parsed) }),
    withTerms: {
      terms,
      phase,
      created: metadata.creationTimestamp ?? '',
      controllerUid: controllerOf(metadata)?.uid,
    },
  };
}

function queuedOf(parsed: Pod, released: () => Demand): QueuedPod | undefined {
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

function nodeConstraintsOf(parsed: Pod, requests: Amounts): NodeConstraints {
  const { nodeSelector, tolerations } = parsed.spec;
  return { requests, nodeSelector, terms: requiredTermsOf(parsed), tolerations };
}

/**
 * A pod's demand. A caller that has already parsed the pod, or summed its requests, can pass them to save
 * that work.
 */
export function podDemand(
  object: JsonObject,
  context: PricingContext,
  parsed = pod.parse(object),
  summed?: Amounts,
): Demand {
  const fromTerms = termsDemand(parsed);
  const fromPoliciesAndTerms = (of: JsonObject, requests?: Amounts) => {
    const demand = creationPolicyDemand(POD, of, context, requests) ?? EMPTY_DEMAND;
    return fromTerms ? merged(demand, fromTerms) : demand;
  };
  const withoutRequests = () => fromPoliciesAndTerms(object);
  if (hasFinished(parsed)) return withoutRequests();

  const requests = summed ?? podRequests(parsed);
  const devices = extendedRequestsOf(parsed, requests);
  const mayUseDevices = devices !== undefined || Boolean(parsed.spec.resourceClaims?.length);
  const own: Demand = { pod: devices };
  const bound = mayUseDevices ? boundTimeOf(parsed) : undefined;
  if (bound !== undefined) own.inUseSince = secondsOf(bound);
  const controller = controllerOf(parsed.metadata);
  if (mayUseDevices && controller && !fromTerms?.withTerms?.terms.group && !parsed.metadata.deletionTimestamp)
    own.ungroupedOf = controller.uid;
  if (mayUseDevices && !parsed.spec.nodeName) {
    own.unbound = nodeConstraintsOf(parsed, requests);
    if (parsed.metadata.annotations?.[ANNOTATIONS.locality]) own.hasLocality = true;
  }
  const { annotations } = parsed.metadata;
  if (parsed.spec.nodeName && annotations?.[ANNOTATIONS.locality] && !annotations[ANNOTATIONS.deviceLocality])
    own.lacksPlacement = true;
  if (isGated(parsed)) {
    const released = () => ({
      ...fromPoliciesAndTerms(withValue(object, ['spec', 'schedulingGates'], undefined), requests),
      ...own,
    });
    return { ...withoutRequests(), ...own, deferred: true, queued: queuedOf(parsed, released) };
  }

  const base = fromPoliciesAndTerms(object, requests);
  const running =
    devices || own.unbound || own.ungroupedOf || own.lacksPlacement || own.inUseSince
      ? merged(base, own)
      : base;
  const deadline = deletionDeadlineOf(parsed);
  return deadline !== undefined && running !== EMPTY_DEMAND
    ? { ...running, afterDeletion: { deadline, demand: withoutRequests() } }
    : running;
}
