// How many pods of one sort each domain has room for.
import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { nameOf, type Domain, type Topology } from '../../devices/topology.ts';

/** What one node offers. */
export interface NodeStock {
  pods: number;
  /** Its free devices. */
  free: number;
  /** Whether it is to be used only if the pods fit no other way. */
  isLastResort?: boolean;
  /** Whether it would then have both firm and preemptible pods. */
  isMixed?: boolean;
}

/** It never changes, so that what is worked out from it can be remembered. */
export interface Stock extends NodeStock {
  domain: Domain;
  /** Whether it has several nodes, and all have room. */
  isWhole: boolean;
  /** Those of the domain's children that have any room. */
  parts: readonly Stock[];
}

/** Remembers something of each domain until one of its nodes changes. `changed` only ever grows. */
export class DomainMemo<T> {
  readonly #known = new Map<Domain, T>();
  #seen: number;

  constructor(
    private readonly topology: Topology,
    private readonly changed: readonly string[],
  ) {
    this.#seen = changed.length;
  }

  /** Of a domain, from the same of its children, or from the node that it is. */
  *of(domain: Domain, ofNode: (leaf: Domain) => T, join: (parts: T[], domain: Domain) => T): Pausable<T> {
    for (const node of this.changed.slice(this.#seen))
      for (let one = this.topology.domainOf(node); one; one = one.parent) this.#known.delete(one);
    this.#seen = this.changed.length;
    const known = this.#known.get(domain);
    if (known) return known;
    const parts: T[] = [];
    for (const child of domain.children)
      parts.push(
        child.children.length === 0
          ? ofNode(child)
          : (this.#known.get(child) ?? (yield* this.of(child, ofNode, join))),
      );
    yield;
    return getOrCreate(this.#known, domain, () => join(parts, domain));
  }
}

function joined(all: readonly (Stock | undefined)[], domain: Domain): Stock {
  const stock = {
    domain,
    pods: 0,
    free: 0,
    isWhole: domain.nodes.size > 1 && all.length === domain.children.length,
    parts: new Array<Stock>(),
  };
  for (const part of all) {
    stock.isWhole &&= Boolean(part?.pods) && (part?.isWhole === true || part?.domain.nodes.size === 1);
    if (!part?.pods) continue;
    stock.pods += part.pods;
    stock.free += part.free;
    stock.parts.push(part);
  }
  return stock;
}

export type StockOf = (domain: Domain) => Pausable<Stock>;

/** `count` gives `undefined` for a node with no room. */
export function stocksIn(
  topology: Topology,
  count: (node: string) => NodeStock | undefined,
  changed: readonly string[] = [],
): StockOf {
  const memo = new DomainMemo<Stock | undefined>(topology, changed);
  const ofNode = (domain: Domain): Stock | undefined => {
    const own = count(nameOf(domain));
    return own && Object.assign(own, { domain, isWhole: false, parts: [] });
  };
  return function* (domain) {
    return (yield* memo.of(domain, ofNode, joined)) ?? joined([], domain);
  };
}

/** Gives a stock with only so many pods on each node. That is the same object wherever nothing is left out. */
export function narrowing(podsOn: (node: Stock) => number): (stock: Stock) => Stock {
  const known = new WeakMap<Stock, Stock>();
  const narrow = (stock: Stock): Stock => {
    if (stock.pods === 0) return stock;
    if (stock.parts.length === 0) {
      const pods = podsOn(stock);
      return pods < stock.pods ? { ...stock, pods } : stock;
    }
    return getOrCreate(known, stock, () => {
      const parts = stock.parts.map(narrow);
      return parts.every((part, i) => part === stock.parts[i]) ? stock : joined(parts, stock.domain);
    });
  };
  return narrow;
}
