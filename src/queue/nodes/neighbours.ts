import { groupBy, lazy } from '../../api/collections.ts';
import { ownValue } from '../../api/object.ts';
import type { Occupant } from '../../devices/footprint.ts';
import type { HardwareCache, Inventory, NodeInfo } from '../../devices/inventory.ts';
import type { AntiAffinityTerms } from './anti-affinity.ts';
import type { Candidates } from './candidates.ts';
import type { AntiAffinity, Term } from './need.ts';

/** The pods that are on the nodes before a plan adds any. */
export interface Population {
  inventory: Inventory;
  candidates: Candidates;
  antiAffinity: AntiAffinityTerms;
  on(node: string): readonly Occupant[];
  /** Those of them that have anti-affinity. */
  withAntiAffinity(): readonly Occupant[];
}

type Role = 'holds' | 'selectedBy';
/** Numbers of pods, by role, term and domain. */
type Counts = Map<string, number>;

const NODES_BY_LABEL: HardwareCache<Map<string | undefined, NodeInfo[]>> = new WeakMap();

const keyOf = (role: Role, { id }: Term, domain: string) => `${role} ${id} ${domain}`;

function count(counts: Counts, role: Role, terms: readonly Term[], node: NodeInfo, sign = 1): void {
  for (const term of terms) {
    const domain = ownValue(node.labels, term.topologyKey);
    const key = domain === undefined ? undefined : keyOf(role, term, domain);
    if (key !== undefined) counts.set(key, (counts.get(key) ?? 0) + sign);
  }
}

/** For each term of anti-affinity, the domains that have a pod which holds it, or which it selects. */
export class Neighbours {
  readonly #counts: Counts = new Map();
  /** The domains whose selected pods have been counted, as `KEY=VALUE`. That takes a look at each of their pods. */
  readonly #counted = new Set<string>();

  constructor(private readonly population: Population) {}

  readonly #countHolders = lazy(() => {
    for (const { namespace, footprint, node: name } of this.population.withAntiAffinity()) {
      const [node, its] = [
        this.population.inventory.nodes.get(name),
        this.population.antiAffinity.of(namespace, footprint),
      ];
      if (node && its) count(this.#counts, 'holds', its.holds, node);
    }
  });

  /** A node that lacks a term's label is in none of its domains. */
  allow({ holds, selectedBy }: AntiAffinity, node: NodeInfo): boolean {
    const hasAny = (role: Role) => (term: Term) => {
      const domain = ownValue(node.labels, term.topologyKey);
      if (domain === undefined) return false;
      if (role === 'holds') this.#countHolders();
      else this.#countSelected(term.topologyKey, domain);
      return (this.#counts.get(keyOf(role, term, domain)) ?? 0) > 0;
    };
    return !selectedBy.some(hasAny('holds')) && !holds.some(hasAny('selectedBy'));
  }

  change({ holds, selectedBy }: AntiAffinity, node: NodeInfo, sign: 1 | -1): void {
    count(this.#counts, 'holds', holds, node, sign);
    count(this.#counts, 'selectedBy', selectedBy, node, sign);
  }

  #countSelected(label: string, domain: string): void {
    if (this.#counted.has(`${label}=${domain}`)) return;
    this.#counted.add(`${label}=${domain}`);
    const { population } = this;
    const { inventory, antiAffinity } = population;
    const byDomain = inventory.cached(NODES_BY_LABEL, label, () =>
      groupBy(inventory.nodes.values(), ({ labels }) => ownValue(labels, label)),
    );
    for (const node of byDomain.get(domain) ?? [])
      for (const { namespace, footprint } of population.on(node.name)) {
        const terms = antiAffinity.of(namespace, footprint)?.selectedBy;
        if (terms?.length)
          count(
            this.#counts,
            'selectedBy',
            terms.filter((term) => term.topologyKey === label),
            node,
          );
      }
  }
}
