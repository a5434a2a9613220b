// The nodes as a tree of domains, such as blocks and their racks.
import { getOrCreate } from '../api/collections.ts';
import { compareNumerically } from '../api/text.ts';
import { pathOf, type Levels } from '../api/topology.ts';
import type { HardwareCache, Inventory, NodeInfo } from './inventory.ts';

/** The whole cluster has the depth 0, a domain of the widest level has 1, and a node is one deeper than the narrowest. */
export interface Domain {
  /** No other domain of its tree has it. */
  id: string;
  depth: number;
  /** Its label values, the widest first. A node that is a domain of its own, for want of a label, has fewer than its depth. */
  path: readonly string[];
  parent?: Domain;
  /** In the order of their names. */
  children: Domain[];
  /** The names of its nodes. */
  nodes: Set<string>;
}

/** Whether it is one node, and no label tells it from the others. */
export const isLone = ({ path, depth }: Domain): boolean => path.length < depth;

/** For a domain that is a node. */
export const nameOf = ({ nodes: [name = ''] }: Domain): string => name;

/** Itself, and then each wider domain that it is in. */
export const outwardFrom = (domain: Domain | undefined): Domain[] =>
  domain ? [domain, ...outwardFrom(domain.parent)] : [];

/** The domains of one depth that are inside another. */
export function domainsIn(domain: Domain, depth: number): Domain[] {
  if (domain.depth >= depth) return [domain];
  return domain.depth + 1 === depth
    ? domain.children
    : domain.children.flatMap((child) => domainsIn(child, depth));
}

/** The depth of a level's domains, if there is such a level. */
export function depthOf(levels: Levels, name: string): number | undefined {
  const at = levels.findIndex((level) => level.name === name);
  return at < 0 ? undefined : at + 1;
}

export class Topology {
  readonly root: Domain = { id: '', depth: 0, path: [], children: [], nodes: new Set() };
  readonly #leaves = new Map<string, Domain>();

  constructor(
    readonly levels: Levels,
    nodes: Iterable<NodeInfo>,
  ) {
    const domains = new Map<string, Domain>();
    for (const { name, labels } of nodes) {
      const path = pathOf(levels, labels);
      let domain = this.root;
      domain.nodes.add(name);
      for (let depth = 1; depth <= levels.length + 1; depth++) {
        // No label's value has a slash or a tilde.
        const [parent, id] = [domain, `${domain.id}/${path[depth - 1] ?? `~${name}`}`];
        domain = getOrCreate(domains, id, () => {
          const made = {
            id,
            depth,
            path: path.slice(0, depth),
            parent,
            children: [],
            nodes: new Set<string>(),
          };
          parent.children.push(made);
          return made;
        });
        domain.nodes.add(name);
      }
      this.#leaves.set(name, domain);
    }
    for (const { children } of [this.root, ...domains.values()])
      children.sort((a, b) => compareNumerically(a.id, b.id));
  }

  /** A node's domain at some depth, by default that of the node itself. */
  domainOf(node: string | undefined, depth = Infinity): Domain | undefined {
    let domain = node === undefined ? undefined : this.#leaves.get(node);
    while (domain && domain.depth > depth) domain = domain.parent;
    return domain;
  }
}

const TOPOLOGIES: HardwareCache<Topology> = new WeakMap();

export const topologyOf = (levels: Levels, inventory: Inventory): Topology =>
  inventory.cached(TOPOLOGIES, JSON.stringify(levels), () => new Topology(levels, inventory.nodes.values()));
