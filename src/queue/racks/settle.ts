// Gives each bundle a domain, from the outside in. Placing, keeping and reclaiming all do that, each by its own measure.
import TinyQueue from 'tinyqueue';
import { groupBy } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { domainsIn, outwardFrom, type Domain } from '../../devices/topology.ts';
import type { NodeNeed } from '../nodes/need.ts';
import type { Occupancy } from '../nodes/occupancy.ts';
import { pin } from '../nodes/pin.ts';
import { compareRanks, type Rank } from '../rank.ts';
import type { UndoLog } from '../undo-log.ts';
import { bundlesOf, type Bundle } from './bundles.ts';

export interface Strategy {
  undoLog: UndoLog;
  /** What it would cost to put a bundle in a domain. It is `undefined` if that cannot be done. */
  weigh(bundle: Bundle, domain: Domain): Pausable<Rank | undefined>;
  /** A bundle stays in the domain of its pods' nodes, unless another weighs less in so many of the first numbers. */
  decisive: number;
  /** Comes before a bundle's pods are seated in a domain, and says whether to go on. */
  enter?(bundle: Bundle, domain: Domain): Pausable<boolean>;
  /** Takes room for pods, each in the domain that it is pinned to. The `undoLog` must be able to give it back. */
  seat(needs: readonly NodeNeed[]): Pausable<boolean>;
  /** Where seating can change the cost of other domains: a function that gives the nodes that have changed since this call. */
  watch?(): () => readonly string[];
}

/** The domains that some bundles of one shape could have, the lightest first. */
class Choices {
  readonly #queue = new TinyQueue<{ domain: Domain; rank: Rank; turn: number }>(
    [],
    (a, b) => compareRanks(a.rank, b.rank) || a.turn - b.turn,
  );
  readonly #ranks = new Map<Domain, Rank>();
  #turns = 0;
  readonly unweighed: Set<Domain>;

  constructor(
    domains: readonly Domain[],
    private readonly strategy: Strategy,
  ) {
    this.unweighed = new Set(domains);
  }

  /** Gives each domain once, until it is `unweighed` again. */
  *take(bundle: Bundle, own: Domain | undefined): Pausable<Domain | undefined> {
    for (const domain of this.unweighed) {
      const rank = yield* this.strategy.weigh(bundle, domain);
      this.#ranks.delete(domain);
      if (rank) this.#ranks.set(domain, rank);
      if (rank) this.#queue.push({ domain, rank, turn: this.#turns++ });
      yield;
    }
    this.unweighed.clear();
    let best = this.#queue.peek();
    for (; best && this.#ranks.get(best.domain) !== best.rank; best = this.#queue.peek()) this.#queue.pop();
    if (!best) return undefined;
    const ownRank = own && this.#ranks.get(own)?.slice(0, this.strategy.decisive);
    const chosen = own && ownRank && compareRanks(ownRank, best.rank) <= 0 ? own : best.domain;
    this.#ranks.delete(chosen);
    return chosen;
  }
}

/** The domain that all the nodes of a bundle's pods are in, as far as they have any. */
function ownDomainOf({ needs, topology, depth }: Bundle, within: Domain): Domain | undefined {
  const [domain, other] = new Set(needs.flatMap(({ node }) => topology.domainOf(node, depth) ?? []));
  return !other && outwardFrom(domain).includes(within) ? domain : undefined;
}

function* settleAlike(
  alike: readonly [Bundle, ...Bundle[]],
  within: Domain,
  strategy: Strategy,
): Pausable<boolean> {
  const [{ topology, depth }] = alike;
  const choices = new Choices(domainsIn(within, depth), strategy);
  for (const bundle of alike) {
    const [own, changedNodes] = [ownDomainOf(bundle, within), strategy.watch?.()];
    let domain = strategy.decisive === 0 ? own : undefined;
    while (!domain || !(yield* settle(bundle, domain, strategy))) {
      domain = yield* choices.take(bundle, own);
      if (!domain) return false;
    }
    choices.unweighed.add(domain);
    for (const node of changedNodes?.() ?? []) {
      const changed = within.nodes.has(node) ? topology.domainOf(node, depth) : undefined;
      if (changed) choices.unweighed.add(changed);
    }
  }
  return true;
}

/** Seats all of a bundle's pods in a domain, and leaves each pinned to that of its innermost bundle, or seats none. */
export function* settle(bundle: Bundle, domain: Domain, strategy: Strategy): Pausable<boolean> {
  if (strategy.enter && !(yield* strategy.enter(bundle, domain))) return false;
  const { loose, inner } = bundle;
  for (const need of loose) pin(need, domain.depth > 0 ? domain : undefined);
  const largestFirst = inner.toSorted((a, b) => b.needs.length - a.needs.length);
  function* seatInner(): Pausable<boolean> {
    for (const alike of groupBy(largestFirst, ({ shape }) => shape).values())
      if (!(yield* settleAlike(alike, domain, strategy))) return false;
    return true;
  }
  const undo = strategy.undoLog.checkpoint();
  if ((yield* seatInner()) && (yield* strategy.seat(loose))) return true;
  undo();
  // A segment may have taken the only node that a loose pod can use.
  if (loose.length > 0 && inner.length > 0 && (yield* strategy.seat(loose)) && (yield* seatInner()))
    return true;
  undo();
  return false;
}

/** As `settle`, for all of a unit's pods. If it fails, it leaves none of them pinned. */
export function* settleAll(
  needs: readonly NodeNeed[],
  occupancy: Occupancy,
  strategy: Strategy,
  within?: Domain,
): Pausable<boolean> {
  const { bundles, others } = bundlesOf(needs, occupancy);
  const undo = strategy.undoLog.checkpoint();
  let isSettled = true;
  for (const bundle of bundles) isSettled &&= yield* settle(bundle, within ?? bundle.topology.root, strategy);
  if (isSettled && (yield* strategy.seat(others))) return true;
  undo();
  for (const need of needs) pin(need, undefined);
  return false;
}
