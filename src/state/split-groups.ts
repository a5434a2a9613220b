// The running groups whose pods must share a domain, and no longer do. A label such as `nvidia.com/gpu.clique` can change
// when a node restarts. Berth only tells of it, since the job may well prefer to run on.
import { groupBy } from '../api/collections.ts';
import { parseKindKey } from '../api/resource.ts';
import type { GroupRef } from '../api/terms.ts';
import { compareNumerically, listSome, pluralize } from '../api/text.ts';
import type { Levels } from '../api/topology.ts';
import { nodePoolOf } from '../devices/node-pool.ts';
import { isLone, topologyOf, type Topology } from '../devices/topology.ts';
import { groupRefOf } from '../queue/groups.ts';
import { bondsOf, participantOf, placesOf, type Bond } from '../queue/racks/bonds.ts';
import { nodeOf } from '../quota/pod-demand.ts';
import type { PodEntry } from '../quota/usage-entry.ts';
import { profileWithLevelsOf } from './pod-domain.ts';
import type { View } from './view.ts';

interface Split {
  level: string;
  /** Set if it is a segment that is split. */
  segmentSize?: number;
  /** The domains that those pods are in, the one with most nodes first. One that no label names has no `path`. */
  parts: { path?: readonly string[]; nodes: string[] }[];
}

export interface SplitGroup extends Split {
  key: string;
  namespace: string;
  ref: GroupRef;
  firstPod: PodEntry;
}

/** The bound pods that must be in one domain, the widest first. */
function bondedNodesOf(pods: readonly PodEntry[], levels: Levels): { bond: Bond; nodes: Set<string> }[] {
  const places = placesOf(pods.map((pod) => ({ ...participantOf(pod), node: nodeOf(pod.demand) })));
  const bonded = [...places].flatMap(([{ node }, place]) =>
    node === undefined ? [] : bondsOf(place, levels).map((bond) => ({ bond, node })),
  );
  return [...groupBy(bonded, ({ bond }) => bond.key).values()]
    .map((alike) => ({ bond: alike[0].bond, nodes: new Set(alike.map(({ node }) => node)) }))
    .sort((a, b) => a.bond.depth - b.bond.depth);
}

/** The widest, if there are several. A node that has been deleted is in no domain, and so splits none. */
function splitOf(pods: readonly PodEntry[], topology: Topology): Split | undefined {
  for (const { bond, nodes } of bondedNodesOf(pods, topology.levels)) {
    const byDomain = groupBy([...nodes].sort(compareNumerically), (node) =>
      topology.domainOf(node, bond.depth),
    );
    const parts = [...byDomain]
      .flatMap(([domain, some]) =>
        domain ? [{ path: isLone(domain) ? undefined : domain.path, nodes: some }] : [],
      )
      .sort((a, b) => b.nodes.length - a.nodes.length || Number(!a.path) - Number(!b.path));
    if (parts.length > 1)
      return { level: topology.levels[bond.depth - 1]?.name ?? '', segmentSize: bond.size, parts };
  }
  return undefined;
}

/** It is `undefined` if they ask for nothing, or Berth would not place them by it. */
function topologyFor(view: View, pods: readonly PodEntry[]): Topology | undefined {
  for (const pod of pods) {
    const node = pod.demand.withTerms?.terms.topology && view.inventory.nodes.get(nodeOf(pod.demand) ?? '');
    const profile = node && profileWithLevelsOf(view, pod, node);
    if (!profile) continue;
    const nodePool = nodePoolOf(profile, view.inventory);
    const isInForce = nodePool === 'Fixed' || nodePool === 'AssumedFixed';
    return isInForce ? topologyOf(profile.spec.topology ?? [], view.inventory) : undefined;
  }
  return undefined;
}

export function splitGroupsIn(view: View): SplitGroup[] {
  const { releasedMembers } = view.usage;
  const keys = view.policies.profilesWithLevels.length > 0 ? releasedMembers.keys() : [];
  // The pods of an earlier run of a group need not be with those of the next.
  const runsOf = (key: string) => [
    ...groupBy(releasedMembers.get(key), (pod) => groupRefOf(pod)?.instance).values(),
  ];
  return keys.flatMap((key) =>
    runsOf(key).flatMap((pods) => {
      const topology = topologyFor(view, pods);
      const split = topology && splitOf(pods, topology);
      if (!split) return [];
      const [firstPod] = pods.sort((a, b) => compareNumerically(a.name, b.name));
      const ref = groupRefOf(firstPod);
      return ref ? [{ key, namespace: firstPod.namespace, ref, firstPod, ...split }] : [];
    }),
  );
}

/** As in `Job vision/train`. */
export const nameOfSplitGroup = ({ ref, namespace }: SplitGroup): string =>
  `${parseKindKey(ref.kind).kind} ${namespace}/${ref.name}`;

/** It follows the group's name, or "it". */
export function describeSplit({ level, segmentSize, parts }: Split): string {
  const where = parts.map(
    ({ path, nodes }) => `${listSome(nodes, 2)} in ${path?.join('/') ?? `no known ${level}`}`,
  );
  const shown = where.slice(0, 3).join('; ') + (where.length > 3 ? `; and ${where.length - 3} more` : '');
  const [asked, whose] =
    segmentSize === undefined
      ? [`one ${level}`, 'its']
      : [`each ${pluralize(segmentSize, 'pod')} in one ${level}`, "one segment's"];
  return `requires ${asked}, and ${whose} nodes are now in ${parts.length}: ${shown}`;
}

export const SPLIT_REMEDY =
  "a node's label has probably changed under it, and Berth evicts nothing for that; if it runs too slowly, create the workload again to have it placed anew";
