// A unit's pods, as sets within sets that must each be inside one domain.
import { groupBy } from '../../api/collections.ts';
import type { Topology } from '../../devices/topology.ts';
import type { NodeNeed } from '../nodes/need.ts';
import type { Occupancy } from '../nodes/occupancy.ts';
import { unpinnedKeysOf } from '../nodes/pin.ts';

export type Needs = readonly [NodeNeed, ...NodeNeed[]];

export interface Bundle {
  topology: Topology;
  /** That of its domain. It is 0 for the bundle of all the pods. */
  depth: number;
  /** Set for a segment. */
  segmentSize?: number;
  /** All its pods, in the order of their ranks. */
  needs: Needs;
  /** Those in sets of equal pods, the largest set first. */
  sorts: readonly [Needs, ...Needs[]];
  inner: readonly Bundle[];
  /** The pods that are in none of those. */
  loose: readonly NodeNeed[];
  /** Equal for bundles that would fit in the same places. */
  shape: string;
}

export function sortsOf(needs: Needs): [Needs, ...Needs[]] {
  const sorts = groupBy(needs, (need) => unpinnedKeysOf(need).whole);
  const [largest = needs, ...others] = [...sorts.values()].sort((a, b) => b.length - a.length);
  return [largest, ...others];
}

/** These pods have the same bonds before the one `at` this position. */
function bundleOf(needs: Needs, at: number, topology: Topology): Bundle {
  const [inner, loose] = [new Array<Bundle>(), new Array<NodeNeed>()];
  for (const [key, bonded] of groupBy(needs, ({ bonds }) => bonds?.[at]?.key)) {
    const isAlone = bonded.length < 2 && !bonded[0].place?.isJoinedLater;
    if (key === undefined || isAlone) for (const need of bonded) loose.push(need);
    else inner.push(bundleOf(bonded, at + 1, topology));
  }
  const bond = needs[0].bonds?.[at - 1];
  // One rack is in one block.
  if (bond && inner[0]?.needs.length === needs.length) return inner[0];
  const [depth, sorts] = [bond?.depth ?? 0, sortsOf(needs)];
  const parts = [
    ...sorts.map((alike) => `${alike.length} ${unpinnedKeysOf(alike[0]).whole}`),
    ...inner.map((one) => `${one.depth}:${one.needs.length}`),
  ];
  return {
    topology,
    depth,
    segmentSize: bond?.size,
    needs,
    sorts,
    inner,
    loose,
    shape: [depth, ...parts].join(),
  };
}

/** One bundle for each topology, which is usually one, and the pods of the profiles that have none. */
export function bundlesOf(
  needs: readonly NodeNeed[],
  occupancy: Occupancy,
): { bundles: Bundle[]; others: readonly NodeNeed[] } {
  const ordered = needs.toSorted((a, b) => (a.place?.order ?? 0) - (b.place?.order ?? 0));
  const byTopology = groupBy(ordered, (need) => occupancy.topologyOf(need));
  return {
    bundles: [...byTopology].flatMap(([topology, own]) => (topology ? [bundleOf(own, 0, topology)] : [])),
    others: byTopology.get(undefined) ?? [],
  };
}

export const hasBonds = (needs: readonly NodeNeed[]): boolean => needs.some(({ bonds }) => bonds?.length);
