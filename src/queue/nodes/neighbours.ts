import { getOrCreate, groupBy, lazy } from '../../api/collections.ts';
import { ownValue } from '../../api/object.ts';
import { reachesOtherNamespaces, type Occupant } from '../../devices/footprint.ts';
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
  /** The counts that have the pods of the population in them. Those are added when first asked for. */
  readonly #counted = new Set<string>();
  /** The pods of each domain by namespace, by `KEY=VALUE`. */
  readonly #domains = new Map<string, Map<string, Occupant[]>>();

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
      else this.#countSelected(term, domain);
      return (this.#counts.get(keyOf(role, term, domain)) ?? 0) > 0;
    };
    return !selectedBy.some(hasAny('holds')) && !holds.some(hasAny('selectedBy'));
  }

  change({ holds, selectedBy }: AntiAffinity, node: NodeInfo, sign: 1 | -1): void {
    count(this.#counts, 'holds', holds, node, sign);
    count(this.#counts, 'selectedBy', selectedBy, node, sign);
  }

  #countSelected(term: Term, domain: string): void {
    const key = keyOf('selectedBy', term, domain);
    if (this.#counted.has(key)) return;
    this.#counted.add(key);
    const { antiAffinity } = this.population;
    const byNamespace = this.#podsIn(term.topologyKey, domain);
    const isWide = antiAffinity.readsAllPods && reachesOtherNamespaces(term);
    const pods = isWide ? [...byNamespace.values()].flat() : (byNamespace.get(term.namespace) ?? []);
    const selected = pods.filter(({ namespace, footprint }) =>
      antiAffinity.selects(term, namespace, footprint),
    );
    this.#counts.set(key, (this.#counts.get(key) ?? 0) + selected.length);
  }

  #podsIn(label: string, domain: string): Map<string, Occupant[]> {
    const { population } = this;
    const { inventory } = population;
    return getOrCreate(this.#domains, `${label}=${domain}`, () => {
      const byDomain = inventory.cached(NODES_BY_LABEL, label, () =>
        groupBy(inventory.nodes.values(), ({ labels }) => ownValue(labels, label)),
      );
      const pods = (byDomain.get(domain) ?? []).flatMap(({ name }) => population.on(name));
      return groupBy(pods, ({ namespace }) => namespace);
    });
  }
}
