// Each different set of node constraints is checked against every node. This bounds what one namespace adds to that work.
import { getOrCreate } from '../../api/collections.ts';
import type { NodeSelectorTerm } from '../../api/selector.ts';
import { digest } from '../../api/text.ts';
import { constraintCountOf, countInTerms, MAX_NODE_CONSTRAINTS } from '../../devices/pod-cost.ts';
import type { NodeConstraints } from '../../quota/unbound-pod.ts';
import type { AntiAffinity } from './need.ts';

/** A set counts as its constraints, and `forEachSet` more for the walk over the nodes. */
export const CONSTRAINT_LIMIT = { forNamespace: 4096, forEachSet: 32 };

const MEASURED = new WeakMap<NodeConstraints, { id: string; count: number }>();

function measure(constraints: NodeConstraints) {
  const { nodeSelector, terms, tolerations = [], preferred = [], hostPorts = [] } = constraints;
  const inPreferences = countInTerms(preferred.map(({ preference }) => preference));
  return {
    id: digest([nodeSelector, terms, tolerations, preferred], 16),
    count: constraintCountOf(constraints) + tolerations.length + hostPorts.length + inPreferences,
  };
}

interface Used {
  spent: number;
  sets: Set<string>;
}

export class ConstraintLimit {
  readonly #namespaces = new Map<string, Used>();
  readonly #ofPlainPods = new Map<string, Used>();

  /** Whether a pod's constraints are checked in this plan. Ask in queue order, so that those at the front are. */
  allows(
    namespace: string,
    constraints: NodeConstraints,
    ties: readonly NodeSelectorTerm[][],
    antiAffinity?: AntiAffinity,
  ): boolean {
    const own = getOrCreate(MEASURED, constraints, () => measure(constraints));
    const holds = antiAffinity?.holds ?? [];
    const count = own.count + (ties.length > 0 ? countInTerms(ties.flat()) : 0);
    if (count > MAX_NODE_CONSTRAINTS) return false;
    // A pod that may run anywhere is not crowded out by those that choose their nodes.
    const isPlain =
      ties.length + holds.length === 0 &&
      !(constraints.nodeSelector ?? constraints.terms ?? constraints.preferred);
    const used = getOrCreate(isPlain ? this.#ofPlainPods : this.#namespaces, namespace, () => ({
      spent: 0,
      sets: new Set<string>(),
    }));
    const id =
      ties.length + holds.length > 0 ? own.id + JSON.stringify([ties, holds.map((term) => term.id)]) : own.id;
    if (used.sets.has(id)) return true;
    const cost =
      CONSTRAINT_LIMIT.forEachSet + holds.reduce((sum, { selector }) => sum + selector.length, count);
    if (used.spent + cost > CONSTRAINT_LIMIT.forNamespace) return false;
    used.spent += cost;
    used.sets.add(id);
    return true;
  }
}
