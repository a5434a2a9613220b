import { groupBy } from '../api/collections.ts';

/** How devices of one or two profiles fall into groups. With two, each group has one device of the minor side. */
export interface GroupShape {
  /** Which side has several devices in a group: the first, unless the second has more. */
  major: 0 | 1;
  /** The major side's devices in each group, spread evenly, the larger groups first. */
  sizes: number[];
  paired: boolean;
}

export function groupShapeOf([first = 0, second]: readonly number[]): GroupShape {
  if (second === undefined) return { major: 0, sizes: [first], paired: false };
  const [groups, most] = [Math.min(first, second), Math.max(first, second)];
  const sizes = Array.from(
    { length: groups },
    (_, i) => Math.floor(most / groups) + Number(i < most % groups),
  );
  return { major: second > first ? 1 : 0, sizes, paired: true };
}

/**
 * Whether every group can be made from devices that share a place, such as a PCIe root.
 * `places` has each side's devices, by their place; one whose place is unknown is of no use.
 */
export function canGroup(
  { major, sizes, paired }: GroupShape,
  places: readonly (readonly unknown[])[],
): boolean {
  const small = sizes.at(-1) ?? 0;
  const minors = groupBy(places[1 - major] ?? [], (place) => place);
  // For each number of groups made so far, the most of them that can be the larger size.
  let best = [0];
  for (const [place, devices] of groupBy(places[major] ?? [], (one) => one)) {
    const partners = paired ? (minors.get(place)?.length ?? 0) : 1;
    const most = place === undefined ? 0 : Math.min(partners, Math.floor(devices.length / small));
    const next = [...best];
    for (const [made, larger] of best.entries()) {
      for (let here = 1; here <= most && made + here <= sizes.length; here++) {
        next[made + here] = Math.max(
          next[made + here] ?? 0,
          larger + Math.min(here, devices.length - here * small),
        );
      }
    }
    best = next;
  }
  return (best[sizes.length] ?? -1) >= sizes.filter((size) => size > small).length;
}
