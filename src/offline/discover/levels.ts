// Proposes a profile's `topology`, from the labels of the nodes that have its devices.
import { groupBy } from '../../api/collections.ts';
import { listSome } from '../../api/text.ts';
import { MAX_LEVELS, pathOf, type Levels } from '../../api/topology.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import { networkFamilies, NVLINK, NVLINK_LEVELS } from './known-levels.ts';

type Level = Levels[number];
type Nodes = readonly NodeInfo[];

const has = (level: Level) => (node: NodeInfo) => pathOf([level], node.labels).length > 0;
const labelsOf = (levels: Levels) => levels.map(({ nodeLabel }) => nodeLabel).join(', ');

/** The nodes that have every one of these labels, grouped by their values. */
const domainsOf = (levels: Levels, nodes: Nodes): Nodes[] => [
  ...groupBy(
    nodes.filter(({ labels }) => pathOf(levels, labels).length === levels.length),
    ({ labels }) => pathOf(levels, labels).join('/'),
  ).values(),
];

/** Whether no domain of `inner` has nodes in two domains of `outer`. */
const liesWithin = (inner: Levels, outer: Levels, nodes: Nodes): boolean =>
  domainsOf(inner, nodes).every((domain) => domainsOf(outer, domain).length <= 1);

/** A path ends at its first missing label. So a level that all the nodes of a narrower domain lack would hide that domain. */
function hides(level: Level, levels: Levels, nodes: Nodes): boolean {
  const narrower = levels.slice(levels.indexOf(level) + 1);
  const others = levels.filter((one) => one !== level);
  const neighbours = groupBy(
    nodes.filter((node) => narrower.some((one) => has(one)(node))),
    ({ labels }) => JSON.stringify(others.map((one) => pathOf([one], labels))),
  );
  return [...neighbours.values()].some((domain) => domain.length > 1 && !domain.some(has(level)));
}

/** Whether the other levels tell their domains apart without this one. They do not if two blocks each have a `rack-1`. */
function canSpare(level: Level, levels: Levels, nodes: Nodes): boolean {
  const at = levels.indexOf(level);
  return at === levels.length - 1 || liesWithin(levels.slice(0, at + 2).toSpliced(at, 1), [level], nodes);
}

/** The family that is on the most nodes, and then the one that divides them most finely. */
function bestOf(families: readonly Levels[], nodes: Nodes, notes: string[]): Levels {
  const [best, ...others] = families
    .map((family) => family.filter((level) => nodes.some(has(level))))
    .filter((levels) => levels.length > 0)
    .map((levels) => ({
      levels,
      labelled: nodes.filter((node) => levels.some((level) => has(level)(node))).length,
      domains: domainsOf(levels, nodes).length,
    }))
    .sort((a, b) => b.labelled - a.labelled || b.domains - a.domains);
  for (const { levels } of others)
    notes.push(
      `topology leaves out ${labelsOf(levels)}: the labels taken instead are on more nodes, or on as many and at least as fine`,
    );
  return best?.levels ?? [];
}

function withoutHiding(levels: Levels, nodes: Nodes, notes: string[]): Levels {
  const hiding = levels.find((level) => hides(level, levels, nodes) && canSpare(level, levels, nodes));
  if (!hiding) return levels;
  notes.push(
    `topology leaves out ${hiding.nodeLabel}: whole domains of a narrower level lack it, and their nodes would each count as alone`,
  );
  return withoutHiding(
    levels.filter((level) => level !== hiding),
    nodes,
    notes,
  );
}

/** An NVLink domain goes below each level that holds it whole, and above the rest, so that no level divides it. */
function withNvlink(network: Levels, nvlink: Level, nodes: Nodes, notes: string[]): Levels {
  const dividing = network.findIndex((_, at) => !liesWithin([nvlink], network.slice(0, at + 1), nodes));
  const wanted = dividing < 0 ? network.length : dividing;
  const at = hides(nvlink, network.toSpliced(wanted, 0, nvlink), nodes) ? network.length : wanted;
  const levels = network.toSpliced(at, 0, nvlink);
  // The nodes with NVLink lack the network's labels, so no path would lead to it.
  if (domainsOf(levels.slice(0, at + 1), nodes).length === 0)
    return bestOf([network, [nvlink]], nodes, notes);

  const narrower = network.slice(wanted, wanted + 1);
  if (at !== wanted)
    notes.push(
      `${nvlink.nodeLabel} is the last level of topology, since some nodes have no NVLink domain; ${labelsOf(narrower)} therefore divides some of those domains, so move it above that level if they matter more`,
    );
  else if (narrower.length > 0 && !liesWithin(network.slice(0, at + 1), [nvlink], nodes))
    notes.push(
      `the domains of ${nvlink.nodeLabel} and ${labelsOf(narrower)} overlap, and neither holds the other; topology keeps the NVLink domains whole`,
    );
  return levels;
}

/** The narrow levels matter most to a job, so the widest that can be spared go first. */
function withinLimit(levels: Levels, nodes: Nodes, notes: string[]): Levels {
  if (levels.length <= MAX_LEVELS) return levels;
  const spare = levels.find((level) => level.name !== NVLINK && canSpare(level, levels, nodes));
  const left = spare ? [spare] : levels.filter(({ name }) => name !== NVLINK).slice(-1);
  notes.push(`topology leaves out ${labelsOf(left)}: a profile has at most ${MAX_LEVELS} levels`);
  return withinLimit(
    levels.filter((level) => !left.includes(level)),
    nodes,
    notes,
  );
}

/** The levels, widest first, or `undefined` if the nodes have no label that is known. */
export function discoverLevels(nodes: Nodes, notes: string[]): Levels | undefined {
  const keys = [...new Set(nodes.flatMap(({ labels = {} }) => Object.keys(labels)))];
  const network = withoutHiding(bestOf(networkFamilies(keys), nodes, notes), nodes, notes);
  const [nvlink] = bestOf(
    NVLINK_LEVELS.map((level) => [level]),
    nodes,
    notes,
  );
  const levels = withinLimit(nvlink ? withNvlink(network, nvlink, nodes, notes) : network, nodes, notes);

  for (const [missing, lacking] of groupBy(nodes, ({ labels }) => levels[pathOf(levels, labels).length]))
    if (missing)
      notes.push(
        `${missing.nodeLabel} is missing or unknown on ${lacking.length} of ${nodes.length} GPU nodes (${listSome(lacking.map(({ name }) => name))}); each is a domain of its own from the level ${missing.name} down`,
      );
  return levels.length > 0 ? levels : undefined;
}
