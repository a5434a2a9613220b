// A reclaim for a group chooses the domain first, and then victims inside it. Each domain is searched by itself, so all
// those of one level take about as long as one search of the whole cluster.
import type { Pausable } from '../../api/pausable.ts';
import { domainsIn, type Domain, type Topology } from '../../devices/topology.ts';
import type { NodeNeed } from '../nodes/need.ts';
import type { Occupancy } from '../nodes/occupancy.ts';
import { whilePinned } from '../nodes/pin.ts';
import { hasBonds } from '../racks/bundles.ts';
import { settle, settleAll, type Strategy } from '../racks/settle.ts';
import { compareRanks, type Rank } from '../rank.ts';
import { causeOf } from './causes.ts';
import { evictedDevicesOf, harmsOf, rankOfAll, weighed, type Victim } from './harm.ts';
import type { VictimSet } from './set.ts';
import type { Want } from './want.ts';

/** The search that this directs. Its `undoLog` takes back what `free` does, the additions to `victims` too. */
export interface NodeSearch {
  want: Want;
  victimSet: VictimSet;
  victims: readonly Victim[];
  /** Chooses victims until these pods have room, each in the domain that it is pinned to. */
  free(needs: readonly NodeNeed[]): Pausable<boolean>;
}

/** The victims that an attempt would add, if it succeeds. Each goes by how far its team is above its share now, or their order would count. */
function* victimsOf(
  { want, victimSet, victims }: NodeSearch,
  attempt: () => Pausable<boolean>,
): Pausable<Victim[] | undefined> {
  const [undo, { length }] = [victimSet.capacity.nodes.undoLog.checkpoint(), victims];
  const added = (yield* attempt()) ? victims.slice(length) : undefined;
  undo();
  return added?.map((victim) => {
    const cause = victim.cause && causeOf(victim.loan, want, victimSet);
    return cause
      ? { ...victim, ...weighed(victim.loan, cause, want, victimSet), harms: victim.harms }
      : victim;
  });
}

function strategyFor(search: NodeSearch): Strategy {
  const { victims, victimSet } = search;
  const strategy: Strategy = {
    undoLog: victimSet.capacity.nodes.undoLog,
    decisive: Infinity,
    *weigh(bundle, domain) {
      const added = yield* victimsOf(search, () => settle(bundle, domain, strategy));
      return added && rankOfAll(added);
    },
    seat: (needs) => search.free(needs),
    watch() {
      const { length } = victims;
      return () =>
        victims.slice(length).flatMap(({ loan }) => victimSet.allocationsOf(loan).map(({ node }) => node));
    },
  };
  return strategy;
}

const freeIn = (domain: Domain | undefined, search: NodeSearch): Pausable<boolean> =>
  whilePinned(search.want.needs, domain, () => search.free(search.want.needs));

/** For a group that needs no domain: the narrowest in which it would do no more harm, and evict no more devices, than anywhere. */
function* noDearerDomain(
  search: NodeSearch,
  anywhere: readonly Victim[],
  { root, levels }: Topology,
): Pausable<Domain | undefined> {
  const most = evictedDevicesOf(anywhere);
  for (let depth = most > 0 ? levels.length : 0; depth > 0; depth--) {
    let best: { domain: Domain; rank: Rank } | undefined;
    for (const domain of domainsIn(root, depth)) {
      const added = yield* victimsOf(search, () => freeIn(domain, search));
      const rank =
        added && harmsOf(added) <= harmsOf(anywhere) && evictedDevicesOf(added) <= most
          ? rankOfAll(added)
          : undefined;
      if (rank && (!best || compareRanks(rank, best.rank) < 0)) best = { domain, rank };
    }
    if (best) return best.domain;
  }
  return undefined;
}

export function* freeNodes(search: NodeSearch, occupancy: Occupancy): Pausable<boolean> {
  const { needs } = search.want;
  if (hasBonds(needs)) return yield* settleAll(needs, occupancy, strategyFor(search));
  const topology = needs[0] && needs.length > 1 ? occupancy.topologyOf(needs[0]) : undefined;
  if (!topology) return yield* search.free(needs);
  const anywhere = yield* victimsOf(search, () => search.free(needs));
  if (!anywhere) return false;
  return yield* freeIn(yield* noDearerDomain(search, anywhere, topology), search);
}
