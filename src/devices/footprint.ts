// What a pod takes of whichever node it runs on, and which other pods it keeps away, as the scheduler reads them.
import { controllerOf, ownValue, type StringMap } from '../api/object.ts';
import type { Pod, PodAffinityTerm } from '../api/pod.ts';
import { divideAwayFromZero, ONE_UNIT, type Amounts } from '../api/quantity.ts';
import type { NamespacedName } from '../api/resource.ts';
import { requirementsOf, type Requirement } from '../api/selector.ts';

/** The resource of which every pod takes one. */
export const POD_SLOTS = 'pods';
export const ANY_ADDRESS = '0.0.0.0';

/** The most that Berth reads of one pod. `values` counts those of all the selectors of a term. */
export const FOOTPRINT_LIMITS = { labels: 64, terms: 8, requirements: 16, values: 64 };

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
}

/** A pod that is bound to a node and has not finished, whether or not Berth governs it. */
export interface Occupant extends NamespacedName {
  node: string;
  footprint: Footprint;
}

export const reachesOtherNamespaces = ({ namespaces, namespaceSelector }: AntiAffinityTerm): boolean =>
  (namespaces ?? namespaceSelector) !== undefined;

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

function hostPortsOf({ spec: { containers, initContainers = [], hostNetwork } }: Pod): HostPort[] {
  const sidecars = initContainers.filter(({ restartPolicy }) => restartPolicy === 'Always');
  return [...sidecars, ...containers]
    .flatMap(({ ports }) => ports ?? [])
    .flatMap(({ containerPort, hostPort = 0, hostIP = '', protocol = 'TCP' }) => {
      // The API server does this for a pod, and not for a template.
      const port = hostPort === 0 && hostNetwork ? containerPort : hostPort;
      return port ? [{ port: `${protocol}/${port}`, address: hostIP || ANY_ADDRESS }] : [];
    });
}

/** A term without a label selector selects no pod. */
function antiAffinityTermOf(term: PodAffinityTerm, labels: StringMap | undefined): AntiAffinityTerm[] {
  const { topologyKey, labelSelector, namespaces, namespaceSelector } = term;
  if (!labelSelector) return [];
  const selector = requirementsOf(labelSelector);
  // The API server merges these keys into a pod's selector, and not into a template's.
  const merged = new Set(selector.map(({ key }) => key));
  const fromOwnLabels = (keys: string[] | null | undefined, operator: string) =>
    (keys ?? []).flatMap((key) => {
      const value = ownValue(labels, key);
      return value === undefined || merged.has(key) ? [] : [{ key, operator, values: [value] }];
    });
  return [
    {
      topologyKey,
      selector: [
        ...selector,
        ...fromOwnLabels(term.matchLabelKeys, 'In'),
        ...fromOwnLabels(term.mismatchLabelKeys, 'NotIn'),
      ],
      ...(namespaces?.length && { namespaces }),
      ...(namespaceSelector && { namespaceSelector: requirementsOf(namespaceSelector) }),
    },
  ];
}

function isWithinLimits({ selector, namespaceSelector = [], namespaces = [] }: AntiAffinityTerm): boolean {
  const requirements = [...selector, ...namespaceSelector];
  const values = requirements.reduce((sum, one) => sum + (one.values?.length ?? 0), namespaces.length);
  return requirements.length <= FOOTPRINT_LIMITS.requirements && values <= FOOTPRINT_LIMITS.values;
}

/** `requests` are those of the whole pod. */
export function footprintOf(parsed: Pod, requests: Amounts): Footprint {
  const { metadata, spec } = parsed;
  const { labels } = metadata;
  const footprint: Footprint = {
    requests: asScheduled(requests),
    priority: spec.priority ?? 0,
    labels: labels && Object.keys(labels).length > FOOTPRINT_LIMITS.labels ? 'tooMany' : labels,
  };
  const hostPorts = hostPortsOf(parsed);
  if (hostPorts.length > 0) footprint.hostPorts = hostPorts;
  const terms = (
    spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []
  ).flatMap((term) => antiAffinityTermOf(term, labels));
  if (terms.length > FOOTPRINT_LIMITS.terms || !terms.every(isWithinLimits))
    footprint.unreadAntiAffinity = terms.some(reachesOtherNamespaces) ? 'anyNamespace' : 'ownNamespace';
  else if (terms.length > 0) footprint.antiAffinity = terms;
  const owner = controllerOf(metadata)?.kind;
  if (owner === 'DaemonSet' || owner === 'Node') footprint.isPermanent = true;
  return footprint;
}
