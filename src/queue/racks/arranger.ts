// The measures by which a group chooses its domains: when it starts, and while it waits.
import type { Pausable } from '../../api/pausable.ts';
import { outwardFrom, type Domain, type Topology } from '../../devices/topology.ts';
import type { Siblings } from '../nodes/draining.ts';
import type { NodeNeed } from '../nodes/need.ts';
import type { NodeRoom } from '../nodes/room.ts';
import { Seating } from '../nodes/seating.ts';
import { whilePinned } from '../nodes/pin.ts';
import { compareRanks, type Rank } from '../rank.ts';
import type { DomainShortage } from '../reason.ts';
import { bundlesOf, hasBonds, type Bundle } from './bundles.ts';
import { DRAIN_RANK_LENGTH, DrainTimes } from './drain-times.ts';
import { settleAll, type Strategy } from './settle.ts';
import { domainShortageOf } from './shortage.ts';
import { Suggestions } from './suggest.ts';
import { Supply } from './supply.ts';

interface Wishes {
  /** How many more pods an elastic group would take. */
  extra: number;
  /** Whether the nodes that its pods have are to be tried before the best fit, and not after. */
  prefersOwn: boolean;
}

/** How many domains of each level the nodes of these pods are in. */
const spreadIn = (topology: Topology, needs: readonly NodeNeed[]): Rank =>
  topology.levels.map((_, i) => new Set(needs.map(({ node }) => topology.domainOf(node, i + 1))).size);

export class Arranger {
  readonly #supply: Supply;
  readonly #drainTimes: DrainTimes;

  constructor(private readonly room: NodeRoom) {
    this.#supply = new Supply(room);
    this.#drainTimes = new DrainTimes(room);
  }

  /** Seats a group in free room. If that succeeds, it returns the nodes for its extra pods. If not, its pods keep the nodes that they had. */
  *place(
    needs: readonly NodeNeed[],
    seating: Seating,
    { extra, prefersOwn }: Wishes,
  ): Pausable<string[] | undefined> {
    const [{ room }, own] = [this, needs.map(({ node }) => node)];
    const suggestions = new Suggestions(room, this.#supply, { pods: needs.length, extra });
    const hasOwn = own.some((node) => node !== undefined);
    for (const isAfresh of hasOwn ? [!prefersOwn, prefersOwn] : [true]) {
      if (isAfresh) for (const need of needs) need.node = undefined;
      if (yield* settleAll(needs, room.occupancy, this.#placing(seating, suggestions, isAfresh)))
        return suggestions.spare;
      for (const [i, need] of needs.entries()) need.node = own[i];
    }
    return undefined;
  }

  /** Seats a unit that waits. Each bundle gets the domain that will have room soonest. */
  *keep(needs: readonly NodeNeed[], seating: Seating): Pausable<boolean> {
    if (hasBonds(needs)) return yield* this.#keepDomains(needs, seating);
    const domain = needs.length > 1 ? yield* this.#asSoonAsAnywhere(needs) : undefined;
    const isSeated =
      domain !== undefined && (yield* whilePinned(needs, domain, () => seating.add(needs, true)));
    return isSeated || (yield* seating.add(needs));
  }

  /** Pins pods to the domains that `keep` would keep for them, and keeps nothing. Returns whether there are any. */
  *chooseDomains(needs: readonly NodeNeed[], within: Domain, siblings: Siblings): Pausable<boolean> {
    const { room } = this;
    const undo = room.undoLog.checkpoint();
    const found = yield* this.#keepDomains(needs, new Seating(room, 'kept', { siblings }), within);
    undo();
    return found;
  }

  /** How many domains of each level these pods would get now. It is `undefined` if they would not fit. */
  *spreadOf(needs: readonly NodeNeed[]): Pausable<Rank | undefined> {
    const suggestions = new Suggestions(this.room, this.#supply, { pods: needs.length, extra: 0 });
    const [bundle] = bundlesOf(needs, this.room.occupancy).bundles;
    if (!bundle) return undefined;
    const { topology } = bundle;
    yield* suggestions.apply(bundle, topology.root);
    return bundle.needs[0].node === undefined ? undefined : spreadIn(topology, needs);
  }

  /** Whether these pods have room on the nodes that they have, and the best fit would be in no fewer domains. */
  *areOwnAsClose(needs: readonly NodeNeed[]): Pausable<boolean> {
    const topology = needs[0] && this.room.occupancy.topologyOf(needs[0]);
    if (!topology || !needs.every((need) => this.room.fitsAssigned(need))) return false;
    const best = yield* this.spreadOf(needs.map((need) => ({ ...need, node: undefined })));
    return !best || compareRanks(spreadIn(topology, needs), best) <= 0;
  }

  *shortageOf(needs: readonly NodeNeed[]): Pausable<DomainShortage | undefined> {
    return yield* domainShortageOf(needs, this.room.occupancy, ({ sorts, topology }, domain) =>
      this.#supply.stockOf(sorts[0][0], topology, domain),
    );
  }

  /** For pods that need no domain: the narrowest that will have room for them all as soon as any nodes would. */
  *#asSoonAsAnywhere(needs: readonly NodeNeed[]): Pausable<Domain | undefined> {
    const [bundle] = bundlesOf(needs, this.room.occupancy).bundles;
    const soonest = bundle && (yield* this.#drainTimes.of(bundle, bundle.topology.root));
    // A rank goes by one sort of pod, so a domain could make the others later than their known time.
    if (!soonest || (bundle.sorts.length > 1 && soonest[0] !== Infinity)) return undefined;
    const domain = yield* this.#drainTimes.narrowestAsSoon(bundle, bundle.topology.root, soonest);
    return domain.parent && domain;
  }

  /** A domain where pods without devices are in the way is kept only if no other will do. */
  *#keepDomains(needs: readonly NodeNeed[], seating: Seating, within?: Domain): Pausable<boolean> {
    for (const mustDrain of [true, false])
      if (yield* settleAll(needs, this.room.occupancy, this.#keeping(seating, mustDrain), within))
        return true;
    return false;
  }

  #placing(seating: Seating, suggestions: Suggestions, isAfresh: boolean): Strategy {
    const { room } = this;
    return {
      undoLog: room.undoLog,
      decisive: 0,
      weigh: (bundle, domain) => suggestions.weigh(bundle, domain),
      *enter(bundle, domain) {
        const isOutside = ({ node = '' }: NodeNeed) => !domain.nodes.has(node);
        // A bundle that only wraps another leaves the choice to that.
        const isWrapper = bundle.inner[0]?.needs.length === bundle.needs.length;
        if (isAfresh && !isWrapper && bundle.needs.some(isOutside)) yield* suggestions.apply(bundle, domain);
        return true;
      },
      seat: (needs) => seating.add(needs),
    };
  }

  #keeping(seating: Seating, mustDrain: boolean): Strategy {
    const [{ room }, drainTimes] = [this, this.#drainTimes];
    return {
      undoLog: room.undoLog,
      decisive: DRAIN_RANK_LENGTH,
      *weigh(bundle, domain) {
        const rank = yield* drainTimes.of(bundle, domain);
        return rank && [...rank, distanceFromGroup(bundle, domain), domain.nodes.size];
      },
      seat: (needs) => seating.add(needs, mustDrain),
    };
  }
}

/** How many levels up a domain first meets the rest of a bundle's group. */
function distanceFromGroup({ needs: [{ near = [] }] }: Bundle, domain: Domain): number {
  const at = outwardFrom(domain).findIndex((one) => near.includes(one));
  return at < 0 ? domain.depth : at;
}
