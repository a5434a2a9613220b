// Device-plugin devices. The kubelet picks them, and its Topology Manager wants them all on one NUMA node.
import { freeLabel, type NumaReport } from '../api/numa-report.ts';
import { UNIT } from '../api/quantity.ts';
import type { Inventory } from '../devices/inventory.ts';
import { mayRunOn, requestsIn, type PodDevices } from '../devices/pod-cost.ts';
import type { Profile } from '../devices/profile.ts';
import type { Locality } from './policy.ts';

/** Whole devices, by resource name. */
export type Need = ReadonlyMap<string, number>;

export const toNeed = (requests: Iterable<[string, bigint]>): Need =>
  new Map([...requests].map(([name, amount]) => [name, Number(amount / UNIT)]));

export const needOf = (pod: PodDevices, profiles: readonly Profile[], inventory: Inventory): Need =>
  toNeed(profiles.flatMap((profile) => requestsIn(profile, pod, inventory)));

export const describeNeed = (need: Need): string =>
  [...need].map(([resource, count]) => `${count} ${resource}`).join(' and ');

const numaNodesOf = ({ devices }: NumaReport) => [...new Set(devices.map(({ numaNode }) => numaNode))];

/** A device with no NUMA node of its own goes with any. */
const located = (need: Need, { devices }: NumaReport) =>
  [...need].filter(([name]) => devices.some(({ resource }) => resource === name));

/** How many such pods each NUMA node can take, after `taken` has gone from each. */
function placesFor(
  need: Need,
  report: NumaReport,
  field: 'total' | 'free',
  taken: (resource: string) => number = () => 0,
): number[] {
  return numaNodesOf(report).map((numaNode) => {
    const has = (name: string) =>
      report.devices.find((one) => one.numaNode === numaNode && one.resource === name)?.[field] ?? 0;
    return Math.min(
      ...located(need, report).map(([name, count]) =>
        Math.max(0, Math.floor((has(name) - taken(name)) / count)),
      ),
    );
  });
}

/** Whether a NUMA node is sure to have room for the pod, wherever the kubelet puts the pods that the report lacks. */
export function fitsNow(need: Need, report: NumaReport, unreported: readonly Need[]): boolean {
  const wanted = located(need, report);
  if (wanted.length === 0) return true;
  const rivals = unreported.filter((other) => wanted.some(([name]) => other.has(name)));
  const all = (name: string) => rivals.reduce((sum, other) => sum + (other.get(name) ?? 0), 0);
  if (placesFor(need, report, 'free', all).some((places) => places > 0)) return true;
  // A rival that is no larger than this pod takes one of its places at the most.
  const noLarger = rivals.every((other) => wanted.every(([name, count]) => (other.get(name) ?? 0) <= count));
  return noLarger && placesFor(need, report, 'free').reduce((sum, places) => sum + places, 0) > rivals.length;
}

const nodesFor = (pod: PodDevices, need: Need, inventory: Inventory) =>
  [...inventory.nodes.values()].filter(
    (node) =>
      [...need.keys()].every((name) => node.resources.includes(name)) &&
      (pod.nodeName ? node.name === pod.nodeName : mayRunOn(pod, node)),
  );

/** Only says so where every node that the pod could run on has reported: of any other, nothing is known. */
export function whyNoNodeAligns(
  pod: PodDevices,
  { spec, profiles }: Locality,
  inventory: Inventory,
): { obstacle?: string } {
  if (!spec.align.includes('NUMA'))
    return {
      obstacle: 'the kubelet reports no PCIe root for device-plugin devices; add NUMA to align, or use DRA',
    };
  if (inventory.reports.size === 0) return {};
  const need = needOf(pod, profiles, inventory);
  const reports = nodesFor(pod, need, inventory).map(({ name }) => inventory.reports.get(name));
  const never = (report: NumaReport | undefined) =>
    report !== undefined &&
    located(need, report).length > 0 &&
    placesFor(need, report, 'total').every((places) => places === 0);
  return reports.length > 0 && reports.every(never)
    ? { obstacle: `no node has ${describeNeed(need)} on one NUMA node; ask for fewer in each pod` }
    : {};
}

/** The highest weight that the API allows. */
const WEIGHT = 100;

/** One preferred term for each NUMA node. They read the agent's labels, so they stay true while the pod waits. */
export function preferredTerms(need: Need, inventory: Inventory) {
  const reported = [...inventory.reports.values()]
    .flatMap(({ devices }) => devices)
    .filter(({ resource }) => need.has(resource));
  const resources = new Set(reported.map(({ resource }) => resource));
  return [...new Set(reported.map(({ numaNode }) => numaNode))]
    .sort((a, b) => a - b)
    .map((numaNode) => ({
      weight: WEIGHT,
      preference: {
        matchExpressions: [...need]
          .filter(([resource]) => resources.has(resource))
          .map(([resource, count]) => ({
            key: freeLabel(numaNode, resource),
            operator: 'Gt',
            values: [String(count - 1)],
          })),
      },
    }));
}
