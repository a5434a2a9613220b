// A model of kube-scheduler with its default configuration. It judges Berth's placement, so it shares none of the planner's code.
// It leaves out preemption, ports, volumes, affinity between pods, spread constraints and `PreferNoSchedule`.
import { z } from 'zod';
import { stringMap } from '../../api/object.ts';
import {
  podToleration,
  resourceList,
  taint,
  type ResourceList,
  type Taint,
  type Toleration,
} from '../../api/pod.ts';
import { parseAmount } from '../../api/quantity.ts';
import {
  nodeSelectorTerm,
  preferredTerm,
  type NodeSelectorTerm,
  type Requirement,
} from '../../api/selector.ts';

/** In thousandths, by resource. */
export type Resources = ReadonlyMap<string, number>;

export const schedulerNode = z.object({
  metadata: z.object({ name: z.string(), labels: stringMap.optional() }),
  spec: z.object({ unschedulable: z.boolean().optional(), taints: z.array(taint).optional() }).optional(),
  status: z.object({ capacity: resourceList.optional(), allocatable: resourceList.optional() }).optional(),
});
type SchedulerNode = z.infer<typeof schedulerNode>;

const nodeAffinity = z.object({
  requiredDuringSchedulingIgnoredDuringExecution: z
    .object({ nodeSelectorTerms: z.array(nodeSelectorTerm) })
    .optional(),
  preferredDuringSchedulingIgnoredDuringExecution: z.array(preferredTerm).optional(),
});

export const schedulerPod = z.object({
  metadata: z.object({ uid: z.string() }),
  spec: z.object({
    containers: z.array(z.object({ resources: z.object({ requests: resourceList.optional() }).optional() })),
    nodeSelector: stringMap.optional(),
    tolerations: z.array(podToleration).optional(),
    affinity: z.object({ nodeAffinity: nodeAffinity.optional() }).optional(),
  }),
});
export type SchedulerPod = z.infer<typeof schedulerPod>;

const MAX_SCORE = 100;
/** The other scores have a weight of 1. */
const NODE_AFFINITY_WEIGHT = 2;
/** Up to this many nodes, every one is scored. */
const MIN_SAMPLE = 100;
/** What a container without a request counts as, in the score of least allocated: 100m and 200Mi. */
const DEFAULT_REQUESTS = { cpu: 100, memory: 200 * 2 ** 20 * 1000 };
const SCORED = ['cpu', 'memory'] as const;
const CORDON: Taint = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };

const resourcesOf = (list: ResourceList = {}): Map<string, number> =>
  new Map(Object.entries(list).map(([name, amount]) => [name, Number(parseAmount(amount))]));

function addTo(total: Map<string, number>, amounts: Resources, sign = 1): void {
  for (const [name, amount] of amounts) total.set(name, (total.get(name) ?? 0) + sign * amount);
}

interface Demand {
  /** With one of `pods`. */
  requests: Resources;
  /** CPU and memory, with the defaults. */
  scored: Resources;
}

export function demandOf({ spec }: SchedulerPod): Demand {
  const [requests, scored] = [new Map([['pods', 1000]]), new Map<string, number>()];
  for (const { resources } of spec.containers) {
    const own = resourcesOf(resources?.requests);
    addTo(requests, own);
    addTo(scored, new Map(SCORED.map((name) => [name, own.get(name) ?? DEFAULT_REQUESTS[name]])));
  }
  return { requests, scored };
}

function meets(value: string | undefined, { operator, values = [] }: Requirement): boolean {
  switch (operator) {
    case 'In':
      return value !== undefined && values.includes(value);
    case 'NotIn':
      return value === undefined || !values.includes(value);
    case 'Exists':
      return value !== undefined;
    case 'DoesNotExist':
      return value === undefined;
    case 'Gt':
      return Number(value) > Number(values[0]);
    case 'Lt':
      return Number(value) < Number(values[0]);
    default:
      return false;
  }
}

/** An empty term matches no node, and neither does a field with other than one value, which the API server refuses. */
const matchesTerm = (
  { metadata: { name, labels } }: SchedulerNode,
  { matchExpressions = [], matchFields = [] }: NodeSelectorTerm,
): boolean =>
  matchExpressions.length + matchFields.length > 0 &&
  matchFields.every((one) => one.key === 'metadata.name' && one.values?.length === 1 && meets(name, one)) &&
  matchExpressions.every((one) => meets(labels?.[one.key], one));

const tolerates = ({ key, operator, value = '', effect }: Toleration, taint: Taint): boolean =>
  (!effect || effect === taint.effect) &&
  (!key || key === taint.key) &&
  (operator === 'Exists' || value === (taint.value ?? ''));

/** The filters that do not depend on the node's other pods. */
export function mayRunOn({ spec }: SchedulerPod, node: SchedulerNode): boolean {
  const { nodeSelector, tolerations = [], affinity } = spec;
  const bars = (taint: Taint) =>
    taint.effect !== 'PreferNoSchedule' && !tolerations.some((one) => tolerates(one, taint));
  if ((node.spec?.unschedulable && bars(CORDON)) || node.spec?.taints?.some(bars)) return false;
  for (const key in nodeSelector) if (node.metadata.labels?.[key] !== nodeSelector[key]) return false;
  const required = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return required?.nodeSelectorTerms.some((term) => matchesTerm(node, term)) ?? true;
}

/** How many nodes that pass the filters are looked for, in a cluster of this size. */
export function sampleSizeOf(nodes: number): number {
  const percentage = Math.max(5, 50 - Math.floor(nodes / 125));
  return Math.max(MIN_SAMPLE, Math.floor((nodes * percentage) / 100));
}

/** A node, with the sum of its pods' demands. */
interface NodeInfo {
  node: SchedulerNode;
  allocatable: Resources;
  requests: Map<string, number>;
  scored: Map<string, number>;
}

function hasRoom({ allocatable, requests }: NodeInfo, demand: Demand): boolean {
  for (const [name, amount] of demand.requests)
    if (amount > 0 && amount + (requests.get(name) ?? 0) > (allocatable.get(name) ?? 0)) return false;
  return true;
}

/** The part of a node's resource that would be in use with the pod. */
function partInUse(info: NodeInfo, demand: Demand, measure: keyof Demand, resource: string): number {
  const used = (info[measure].get(resource) ?? 0) + (demand[measure].get(resource) ?? 0);
  const allocatable = info.allocatable.get(resource) ?? 0;
  return used >= allocatable ? 1 : used / allocatable;
}

/** Devices do not count, so this is what spreads GPU pods. */
function leastAllocatedScore(info: NodeInfo, demand: Demand): number {
  const scoreOf = (resource: string) =>
    Math.floor((1 - partInUse(info, demand, 'scored', resource)) * MAX_SCORE);
  return Math.floor((scoreOf('cpu') + scoreOf('memory')) / 2);
}

function balanceScore(info: NodeInfo, demand: Demand): number {
  if (!SCORED.some((resource) => demand.requests.get(resource))) return 0;
  const gap = partInUse(info, demand, 'requests', 'cpu') - partInUse(info, demand, 'requests', 'memory');
  return Math.floor((1 - Math.abs(gap) / 2) * MAX_SCORE);
}

function preferenceFor({ spec }: SchedulerPod, node: SchedulerNode): number {
  const preferred = spec.affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [];
  return preferred.reduce((sum, one) => sum + (matchesTerm(node, one.preference) ? one.weight : 0), 0);
}

export class StockScheduler {
  readonly #random: () => number;
  /** In the order in which they are searched. */
  readonly #nodes: NodeInfo[] = [];
  readonly #byName = new Map<string, NodeInfo>();
  /** By uid. */
  readonly #bound = new Map<string, { info: NodeInfo; demand: Demand }>();
  /** Each search begins where the last one stopped. */
  #nextStart = 0;

  /** `random` gives numbers from 0 up to 1, and breaks ties. */
  constructor(random: () => number) {
    this.#random = random;
  }

  /** Adds a node, or takes note of a change to it. */
  setNode(node: SchedulerNode): void {
    const allocatable = resourcesOf(node.status?.allocatable ?? node.status?.capacity);
    // Only a node that was written by hand has no pod slots.
    if (!allocatable.has('pods')) allocatable.set('pods', Infinity);
    const known = this.#byName.get(node.metadata.name);
    if (known) {
      Object.assign(known, { node, allocatable });
      return;
    }
    const info: NodeInfo = { node, allocatable, requests: new Map(), scored: new Map() };
    this.#byName.set(node.metadata.name, info);
    this.#nodes.push(info);
  }

  removeNode(name: string): void {
    const info = this.#byName.get(name);
    if (info) this.#nodes.splice(this.#nodes.indexOf(info), 1);
    this.#byName.delete(name);
  }

  /** Counts a pod against a node until `removePod`, which is also how a pod that is ending counts. */
  addPod(pod: SchedulerPod, nodeName: string): void {
    const info = this.#byName.get(nodeName);
    if (!info) throw new Error(`there is no node named ${nodeName}`);
    this.removePod(pod);
    const demand = demandOf(pod);
    addTo(info.requests, demand.requests);
    addTo(info.scored, demand.scored);
    this.#bound.set(pod.metadata.uid, { info, demand });
  }

  removePod({ metadata: { uid } }: SchedulerPod): void {
    const bound = this.#bound.get(uid);
    if (!bound) return;
    addTo(bound.info.requests, bound.demand.requests, -1);
    addTo(bound.info.scored, bound.demand.scored, -1);
    this.#bound.delete(uid);
  }

  /** The node for a pod, if one passes the filters. `accepts` is a further filter, such as that of DRA. */
  choose(pod: SchedulerPod, accepts: (nodeName: string) => boolean = () => true): string | undefined {
    const demand = demandOf(pod);
    const sample = this.#sample(
      (info) => hasRoom(info, demand) && mayRunOn(pod, info.node) && accepts(info.node.metadata.name),
    ).map((info) => ({ info, preference: preferenceFor(pod, info.node) }));
    const strongest = sample.reduce((most, { preference }) => Math.max(most, preference), 1);

    let best: NodeInfo[] = [];
    let bestScore = -1;
    for (const { info, preference } of sample) {
      const score =
        leastAllocatedScore(info, demand) +
        balanceScore(info, demand) +
        NODE_AFFINITY_WEIGHT * Math.floor((MAX_SCORE * preference) / strongest);
      if (score > bestScore) [best, bestScore] = [[info], score];
      else if (score === bestScore) best.push(info);
    }
    return best[best.length > 1 ? Math.floor(this.#random() * best.length) : 0]?.node.metadata.name;
  }

  #sample(isFeasible: (info: NodeInfo) => boolean): NodeInfo[] {
    const { length } = this.#nodes;
    const sample: NodeInfo[] = [];
    const wanted = sampleSizeOf(length);
    let searched = 0;
    for (; searched < length && sample.length < wanted; searched++) {
      const info = this.#nodes[(this.#nextStart + searched) % length];
      if (info && isFeasible(info)) sample.push(info);
    }
    this.#nextStart = (this.#nextStart + searched) % Math.max(1, length);
    return sample;
  }
}
