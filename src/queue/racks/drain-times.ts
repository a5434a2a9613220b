// How soon each domain will have room for a bundle.
import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { nameOf, type Domain } from '../../devices/topology.ts';
import { eligibleNames } from '../nodes/filters.ts';
import { pinnedCopy } from '../nodes/pin.ts';
import type { NodeRoom } from '../nodes/room.ts';
import { compareRanks, type Rank } from '../rank.ts';
import type { Bundle } from './bundles.ts';
import { DomainMemo } from './stock.ts';

/** When it is sure to have the room, how few pods would have to end, and how many devices it lacks. */
export const DRAIN_RANK_LENGTH = 3;

export class DrainTimes {
  /** For the first few pods that a domain could hold once it has drained: how soon, the soonest first. They go by devices alone. */
  readonly #slots = new Map<string, DomainMemo<Rank[]>>();

  constructor(private readonly room: NodeRoom) {}

  /** The narrowest domain inside one that has this rank too, or else that one. That of the bundle's nodes goes first. */
  *narrowestAsSoon(bundle: Bundle, within: Domain, rank: Rank): Pausable<Domain> {
    const { topology, needs } = bundle;
    const [own, narrowest] = [topology.domainOf(needs[0].node, within.depth + 1), topology.levels.length];
    // Where the time is known, nothing else makes a domain later.
    const decisive = rank[0] === Infinity ? DRAIN_RANK_LENGTH : 1;
    let best = within;
    for (const domain of own?.parent === within ? [own, ...within.children] : within.children) {
      if (best.depth === narrowest) break;
      const its = yield* this.of(bundle, domain);
      const found =
        its && compareRanks(its.slice(0, decisive), rank) <= 0
          ? yield* this.narrowestAsSoon(bundle, domain, rank)
          : within;
      if (found.depth > best.depth) best = found;
    }
    return best;
  }

  *of({ sorts, needs, topology }: Bundle, domain: Domain): Pausable<Rank | undefined> {
    const [[alike], { occupancy, changed, draining }] = [sorts, this.room];
    const need = pinnedCopy(alike[0], undefined);
    const eligible = eligibleNames(need, occupancy.inventory);
    const most = 2 ** Math.ceil(Math.log2(needs.length));
    const memo = getOrCreate(
      this.#slots,
      `${most} ${need.keys.eligibility}`,
      () => new DomainMemo(topology, changed),
    );
    const slots = yield* memo.of(
      domain,
      (node) => (eligible.has(nameOf(node)) ? draining().slotsOn(nameOf(node), need) : []),
      (parts) => parts.flat().sort(compareRanks).slice(0, most),
    );
    // Pods can share a DRA device, so that more fit than there are slots.
    if (slots.length < alike.length) return need.dra.length > 0 ? [Infinity, Infinity, Infinity] : undefined;
    let [last, ending, lacking] = [0, 0, 0];
    for (const [time = 0, pods = 0, devices = 0] of slots.slice(0, needs.length))
      [last, ending, lacking] = [Math.max(last, time), ending + pods, lacking + devices];
    return [slots.length < needs.length ? Infinity : last, ending, lacking];
  }
}
