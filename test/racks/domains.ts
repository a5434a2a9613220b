// Which nodes are in one domain, going by their labels. It judges Berth's choices, so it shares none of Berth's code.

/** A value that says nothing of where a node is. */
export const UNKNOWN = 'no-data';

export const labelOf = (level) => `example.com/${level}`;

/** A profile's `topology`, from the names of its levels. */
export const topologyWith = (levels) =>
  levels.map((name) => ({ name, nodeLabel: labelOf(name), unknownValues: [UNKNOWN] }));

/** The labels of a node with this path. */
export const labelsAt = (levels, path) =>
  Object.fromEntries(
    levels.flatMap((level, i) => (path[i] === undefined ? [] : [[labelOf(level), path[i]]])),
  );

/** Depth 0 is the cluster, 1 the widest level, and one past the narrowest is the node, for which there is no label. */
export const isLabelled = (depth, { path }) =>
  path.slice(0, depth).filter((value) => value !== undefined && value !== UNKNOWN).length === depth;

/** The name of a node's domain. */
export const domainAt = (depth, node) =>
  isLabelled(depth, node) ? node.path.slice(0, depth).join('/') : `only ${node.name}`;

export const countDomains = (depth, nodes) => new Set(nodes.map((node) => domainAt(depth, node))).size;

/** The nodes of each domain. */
export function domainsAt(depth, nodes) {
  const domains = new Map();
  for (const node of nodes)
    domains.set(domainAt(depth, node), [...(domains.get(domainAt(depth, node)) ?? []), node]);
  return [...domains.values()];
}

export const annotationsFor = ({
  require = undefined,
  prefer = undefined,
  waitFor = undefined,
  segmentSize = undefined,
  segmentIn = undefined,
} = {}) => ({
  ...(require && { 'berth.dev/require-topology': require }),
  ...(prefer && { 'berth.dev/prefer-topology': prefer }),
  ...(waitFor && { 'berth.dev/prefer-topology-for': `${waitFor / 1000}s` }),
  ...(segmentSize && { 'berth.dev/segment-size': String(segmentSize) }),
  ...(segmentIn && { 'berth.dev/segment-topology': segmentIn }),
});

/** The depths of the domains that a request names. What it leaves open has the depth 0, the whole cluster. */
export function depthsOf(levels, { require, prefer, segmentSize, segmentIn = levels.at(-1) }) {
  const depthOf = (level) => levels.indexOf(level) + 1;
  return {
    required: depthOf(require),
    preferred: depthOf(prefer),
    segment: segmentSize ? depthOf(segmentIn) : 0,
  };
}
