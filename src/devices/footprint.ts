// What a pod takes of whichever node it runs on, and which other pods it keeps away, as the scheduler reads them.
import { Interner } from '../api/collections.ts';
import { controllerOf, isObject, ownValue, valueAt, type StringMap } from '../api/object.ts';
import { isExtendedResource, podAffinityTerm, type Pod, type PodAffinityTerm } from '../api/pod.ts';
import { amountsKey, divideAwayFromZero, ONE_UNIT, type Amounts } from '../api/quantity.ts';
import type { NamespacedName } from '../api/resource.ts';
import { requirementsOf, type Requirement } from '../api/selector.ts';
import { termsOf } from '../api/terms.ts';

/** The resource of which every pod takes one. */
export const POD_SLOTS = 'pods';
export const ANY_ADDRESS = '0.0.0.0';

/** The most that Berth reads of one pod. `values` counts those of all the selectors of a term. */
export const FOOTPRINT_LIMITS = { labels: 64, terms: 8, requirements: 16, values: 64 };

/** A term with more JSON values than this is not parsed. One that is within the limits has under 200. */
const MAX_TERM_SIZE = 512;

export interface HostPort {
  /** As in `TCP/8080`. */
  port: string;
  address: string;
}

/** A term of a pod's required anti-affinity. With neither kind of namespaces, it is about the pod's own. */
export interface AntiAffinityTerm {
  topologyKey: string;
  selector: Requirement[];
  namespaces?: string[];
  namespaceSelector?: Requirement[];
}

/** Pods that take the same mostly share one of these, so it must not be modified. */
export interface Footprint {
  /** Of every resource, with its pod slot. */
  requests: Amounts;
  priority: number;
  /** `tooMany` is past the limit. Any anti-affinity is then taken to select the pod. */
  labels?: StringMap | 'tooMany';
  hostPorts?: HostPort[];
  antiAffinity?: AntiAffinityTerm[];
  /** Set in place of anti-affinity that is past the limits: whose pods that may keep away. */
  unreadAntiAffinity?: 'ownNamespace' | 'anyNamespace';
  /** Set for a DaemonSet's pod or a static one, which stays for as long as its node does. */
  isPermanent?: true;
  /** Set if it has an extended resource or a DRA claim. */
  hasDevices?: true;
}

/**
 * A pod that is bound to a node and has not finished, whether or not Berth governs it. Each version of a pod is
 * another object, so tell pods apart by namespace and name.
 */
export interface Occupant extends NamespacedName {
  node: string;
  footprint: Footprint;
}

export const reachesOtherNamespaces = ({ namespaces, namespaceSelector }: AntiAffinityTerm): boolean =>
  (namespaces ?? namespaceSelector) !== undefined;

// A pod with a label of its own, as in a StatefulSet, cannot share a footprint, but still shares the parts.
const REQUESTS = new Interner<Amounts>();
const LABEL_VALUES = new Interner<string>(8192);
const FOOTPRINTS = new Interner<Footprint>();

/** The scheduler counts CPU in thousandths, and everything else in whole units. */
const asScheduled = (requests: Amounts): Amounts =>
  new Map([
    ...[...requests]
      .filter(([, amount]) => amount > 0n)
      .map(([name, amount]): [string, bigint] => [
        name,
        name === 'cpu' ? amount : divideAwayFromZero(amount, ONE_UNIT) * ONE_UNIT,
      ]),
    [POD_SLOTS, ONE_UNIT],
  ]);

const withSharedValues = (labels: StringMap): StringMap =>
  Object.fromEntries(Object.entries(labels).map(([key, value]) => [key, LABEL_VALUES.share(value)]));

function hostPortsOf({ spec: { containers, initContainers = [], hostNetwork } }: Pod): HostPort[] {
  const sidecars = initContainers.filter(({ restartPolicy }) => restartPolicy === 'Always');
  const hostPorts: HostPort[] = [];
  for (const { ports } of [...sidecars, ...containers]) {
    for (const { containerPort, hostPort = 0, hostIP = '', protocol = 'TCP' } of ports ?? []) {
      // The API server does this for a pod, and not for a template.
      const port = hostPort === 0 && hostNetwork ? containerPort : hostPort;
      if (port) hostPorts.push({ port: `${protocol}/${port}`, address: hostIP || ANY_ADDRESS });
    }
  }
  return hostPorts;
}

function antiAffinityTermOf(term: PodAffinityTerm, labels: StringMap | undefined): AntiAffinityTerm {
  const { topologyKey, labelSelector, namespaces, namespaceSelector } = term;
  const selector = requirementsOf(labelSelector ?? {});
  // The API server merges these keys into a pod's selector, and not into a template's.
  const merged = new Set(selector.map(({ key }) => key));
  const fromOwnLabels = (keys: string[] | null | undefined, operator: string) =>
    (keys ?? []).flatMap((key) => {
      const value = ownValue(labels, key);
      return value === undefined || merged.has(key) ? [] : [{ key, operator, values: [value] }];
    });
  return {
    topologyKey,
    selector: [
      ...selector,
      ...fromOwnLabels(term.matchLabelKeys, 'In'),
      ...fromOwnLabels(term.mismatchLabelKeys, 'NotIn'),
    ],
    ...(namespaces?.length && { namespaces }),
    ...(namespaceSelector && { namespaceSelector: requirementsOf(namespaceSelector) }),
  };
}

function isWithinLimits({ selector, namespaceSelector = [], namespaces = [] }: AntiAffinityTerm): boolean {
  const requirements = [...selector, ...namespaceSelector];
  const values = requirements.reduce((sum, one) => sum + (one.values?.length ?? 0), namespaces.length);
  return requirements.length <= FOOTPRINT_LIMITS.requirements && values <= FOOTPRINT_LIMITS.values;
}

/** How many values some JSON has, itself included. It stops counting once past `limit`. */
function sizeOf(json: unknown, limit: number): number {
  const parts = Array.isArray(json) ? json.length : isObject(json) ? Object.keys(json).length : 0;
  if (parts === 0 || parts > limit) return 1 + parts;
  let size = 1;
  for (const part of Object.values(json ?? {})) {
    size += sizeOf(part, limit - size);
    if (size > limit) break;
  }
  return size;
}

/** Returns `undefined` for a term that is past the limits, or malformed. */
function readTerm(json: unknown, labels: StringMap | undefined): AntiAffinityTerm | undefined {
  if (sizeOf(json, MAX_TERM_SIZE) > MAX_TERM_SIZE) return undefined;
  const parsed = podAffinityTerm.safeParse(json).data;
  const term = parsed && antiAffinityTermOf(parsed, labels);
  return term && isWithinLimits(term) ? term : undefined;
}

const namesNamespaces = (term: unknown): boolean =>
  isObject(term) && (isObject(term.namespaceSelector) || valueAt(term.namespaces, [0]) !== undefined);

function antiAffinityOf({ metadata, spec }: Pod): Pick<Footprint, 'antiAffinity' | 'unreadAntiAffinity'> {
  const required = spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  // A term without a label selector selects no pod.
  const selecting = required.filter((term) => isObject(term) && term.labelSelector);
  if (selecting.length === 0) return {};
  const terms = selecting
    .slice(0, FOOTPRINT_LIMITS.terms)
    .flatMap((term) => readTerm(term, metadata.labels) ?? []);
  return terms.length === selecting.length
    ? { antiAffinity: terms }
    : { unreadAntiAffinity: selecting.some(namesNamespaces) ? 'anyNamespace' : 'ownNamespace' };
}

/** `requests` are those of the whole pod. */
export function footprintOf(parsed: Pod, requests: Amounts): Footprint {
  const { labels } = parsed.metadata;
  const hostPorts = hostPortsOf(parsed);
  const owner = controllerOf(parsed.metadata)?.kind;
  const own: Omit<Footprint, 'requests'> = {
    priority: parsed.spec.priority ?? 0,
    labels: labels && Object.keys(labels).length > FOOTPRINT_LIMITS.labels ? 'tooMany' : labels,
    ...antiAffinityOf(parsed),
  };
  if (hostPorts.length > 0) own.hostPorts = hostPorts;
  // A tenant can write any owner, and a loan must not pass for one that stays.
  if ((owner === 'DaemonSet' || owner === 'Node') && !termsOf(parsed.metadata)?.preemptible)
    own.isPermanent = true;
  if (
    parsed.spec.resourceClaims?.length ||
    [...requests].some(([name, amount]) => amount > 0n && isExtendedResource(name))
  )
    own.hasDevices = true;
  const requestsKey = amountsKey(requests);
  return FOOTPRINTS.shareLazily(requestsKey + JSON.stringify(own), () => {
    const footprint = { requests: REQUESTS.shareLazily(requestsKey, () => asScheduled(requests)), ...own };
    if (typeof own.labels === 'object') footprint.labels = withSharedValues(own.labels);
    return footprint;
  });
}
