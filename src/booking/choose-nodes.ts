// Which nodes a reservation books. Given its own last answer as `isHeld`, and the same nodes, it gives that again.
import { groupBy } from '../api/collections.ts';
import { compareNumerically } from '../api/text.ts';
import { outwardFrom, type Domain, type Topology } from '../devices/topology.ts';

/** A node that matches a reservation, and that no older one has at that time. */
export interface BookableNode {
  name: string;
  /** Whether the reservation has it already. */
  isHeld: boolean;
  /** Such a node is booked only for want of another, so that it is still booked when it recovers. */
  hasFailed: boolean;
  /** Whether it is held, and has failed so lately that it may soon be back. */
  isAwaited: boolean;
  /** Whether a younger reservation would lose it. */
  isHeldByYounger: boolean;
  /** Whether another reservation has it, and one of the two would drain it while the other uses it. */
  isContended: boolean;
  /** How long after the start its last pod will have ended, in milliseconds. It is 0 if it will be clear. */
  lateBy(): number;
}

export interface NodesWanted {
  /** Absent for all of them. */
  count?: number;
  /** The depth of the domain that they must share. That of the whole cluster is 0. */
  depth: number;
  hasStarted: boolean;
}

/** Of two ranks, the one with the lower number at the first difference is better. */
type Rank = readonly number[];

function compareRanks(a: Rank, b: Rank): number {
  const at = a.findIndex((value, i) => value !== b[i]);
  return at < 0 ? 0 : (a[at] ?? 0) < (b[at] ?? 0) ? -1 : 1;
}

/** Equal ones keep their order. */
const bestFirst = <T>(items: Iterable<T>, rankOf: (item: T) => Rank): T[] =>
  [...items]
    .map((item) => ({ item, rank: rankOf(item) }))
    .sort((a, b) => compareRanks(a.rank, b.rank))
    .map(({ item }) => item);

const byDomain = (nodes: readonly BookableNode[], depth: number, topology: Topology) =>
  groupBy(nodes, ({ name }) => topology.domainOf(name, depth));

/**
 * Picks among equally good nodes. It takes the narrowest domain that has enough, near those that are chosen, and of
 * those the smallest, which leaves whole racks whole. Across racks it takes the largest first, so it breaks at most one.
 */
function closestTogether(
  nodes: readonly BookableNode[],
  count: number,
  chosen: readonly BookableNode[],
  topology: Topology,
): BookableNode[] {
  const used = new Set(chosen.flatMap(({ name }) => outwardFrom(topology.domainOf(name))));
  const nearness = (domain: Domain | undefined) => outwardFrom(domain).filter((one) => used.has(one)).length;
  const pick = (from: readonly BookableNode[], wanted: number): BookableNode[] => {
    for (let depth = topology.levels.length; depth >= 0; depth--) {
      const enough = [...byDomain(from, depth, topology)].filter(([, inside]) => inside.length >= wanted);
      const [best] = bestFirst(enough, ([domain, inside]) => [-nearness(domain), inside.length]);
      if (!best) continue;
      if (depth === topology.levels.length) return best[1].slice(0, wanted);
      const parts = bestFirst(byDomain(best[1], depth + 1, topology).values(), (part) => [-part.length]);
      const whole: BookableNode[] = [];
      // Whole parts are taken until one could hold the rest.
      while (parts[0] && parts[0].length < wanted - whole.length) whole.push(...(parts.shift() ?? []));
      return [...whole, ...pick(parts.flat(), wanted - whole.length)];
    }
    return [...from];
  };
  return pick(nodes, count);
}

/** A node that is awaited has been drained, so it is given up only for one that will be clear. */
function healthAmong(nodes: readonly BookableNode[]): (node: BookableNode) => number {
  const isAnyAwaited = nodes.some(({ isAwaited }) => isAwaited);
  return (node) => {
    if (node.hasFailed) return node.isAwaited ? 1 : 3;
    return isAnyAwaited && !node.isHeld && node.lateBy() > 0 ? 2 : 0;
  };
}

/** After health, each test is used only to choose among the nodes that the earlier ones leave equal. */
const PREFERENCES: readonly ((node: BookableNode) => number)[] = [
  ({ isHeld }) => Number(!isHeld),
  ({ isHeldByYounger }) => Number(isHeldByYounger),
  ({ isContended }) => Number(isContended),
  (node) => node.lateBy(),
];

function bestNodes(nodes: readonly BookableNode[], count: number, topology: Topology): BookableNode[] {
  if (nodes.length <= count) return [...nodes];
  const chosen: BookableNode[] = [];
  let equals = nodes;
  for (const preference of [healthAmong(nodes), ...PREFERENCES]) {
    for (const [, tier] of bestFirst(groupBy(equals, preference), ([value]) => [value])) {
      equals = tier;
      if (chosen.length + tier.length > count) break;
      chosen.push(...tier);
      if (chosen.length === count) return chosen;
    }
  }
  return [...chosen, ...closestTogether(equals, count - chosen.length, chosen, topology)];
}

/**
 * Returns the nodes in the order of their names. With a count, a reservation that holds none gets all or none, so that
 * a mistake drains no cluster. One that holds some keeps what it can.
 */
export function chooseNodes(
  bookable: readonly BookableNode[],
  { count, depth, hasStarted }: NodesWanted,
  topology: Topology,
): BookableNode[] {
  const inOrder = (nodes: readonly BookableNode[]) =>
    [...nodes].sort((a, b) => compareNumerically(a.name, b.name));
  // As a rule nothing has changed, and the other nodes need no look.
  const own = bookable.filter(({ isHeld }) => isHeld);
  if (
    own.length === count &&
    !own.some(({ hasFailed }) => hasFailed) &&
    byDomain(own, depth, topology).size === 1
  )
    return inOrder(own);

  const domains = [...byDomain(inOrder(bookable), depth, topology).values()];
  const choiceIn = (nodes: readonly BookableNode[]) => bestNodes(nodes, count ?? Infinity, topology);
  const howMany = (nodes: readonly BookableNode[], test: (node: BookableNode) => boolean) =>
    nodes.filter(test).length;
  const working = (nodes: readonly BookableNode[]) => howMany(nodes, ({ hasFailed }) => !hasFailed);
  const late = (nodes: readonly BookableNode[]) => howMany(nodes, (node) => node.lateBy() > 0);

  const [held] = bestFirst(
    domains.filter((nodes) => nodes.some(({ isHeld }) => isHeld)),
    (nodes) => [-howMany(nodes, ({ isHeld }) => isHeld)],
  );
  const kept = held && choiceIn(held);
  if (kept && (hasStarted || working(kept) >= (count ?? 0))) return inOrder(kept);

  const [best] = bestFirst(
    domains
      .filter((nodes) => nodes.length >= (count ?? 0))
      .map((nodes) => ({ size: nodes.length, choice: choiceIn(nodes) })),
    ({ size, choice }) => [
      -working(choice),
      howMany(choice, ({ isHeldByYounger }) => isHeldByYounger),
      howMany(choice, ({ isContended }) => isContended),
      late(choice),
      size,
    ],
  );
  // To move is to lose what has been drained, so it is only for a domain that will be whole and clear.
  const isWorthMoving = best && working(best.choice) === count && late(best.choice) === 0;
  return inOrder((kept && !isWorthMoving ? kept : best?.choice) ?? []);
}
