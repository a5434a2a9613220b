// Which domain a unit lacks, and how near it is to having one.
import { groupBy } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { domainsIn, type Domain } from '../../devices/topology.ts';
import type { NodeNeed } from '../nodes/need.ts';
import type { Occupancy } from '../nodes/occupancy.ts';
import type { DomainShortage } from '../reason.ts';
import { capacityOf } from './best-fit.ts';
import { bundlesOf, type Bundle } from './bundles.ts';
import type { Stock } from './stock.ts';

/** The room in a domain for the pods that a bundle has most of. */
export type RoomFor = (bundle: Bundle, domain: Domain) => Pausable<Stock>;

function* shortageIn(
  outer: Bundle,
  within: readonly Domain[],
  roomFor: RoomFor,
): Pausable<DomainShortage | undefined> {
  let unexplained: DomainShortage | undefined;
  for (const alike of groupBy(outer.inner, ({ depth, segmentSize }) =>
    [depth, segmentSize].join(),
  ).values()) {
    const bundle = alike.at(-1) ?? alike[0];
    const { topology, depth, segmentSize } = bundle;
    const pods = alike.reduce((sum, { needs }) => sum + needs.length, 0);
    const shortage = {
      level: topology.levels[depth - 1]?.name ?? '',
      pods,
      ...(segmentSize && { segmentSize }),
    };
    const segment = segmentSize === undefined ? undefined : { depth, size: segmentSize };
    const rooms = new Map<Domain, number>();
    for (const domain of segment ? within : within.flatMap((one) => domainsIn(one, depth)))
      rooms.set(domain, capacityOf(yield* roomFor(bundle, domain), segment));
    const room = [...rooms.values()].reduce((most, one) => Math.max(most, one), 0);
    if (room < pods) return { ...shortage, room };
    const enough = [...rooms].flatMap(([domain, one]) => (one >= pods ? domain : []));
    const inside = yield* shortageIn(bundle, enough, roomFor);
    if (inside?.room !== undefined) return inside;
    unexplained ??= shortage;
  }
  return unexplained;
}

/** For a unit whose pods did not fit in their domains. It is `undefined` if they need none. */
export function* domainShortageOf(
  needs: readonly NodeNeed[],
  occupancy: Occupancy,
  roomFor: RoomFor,
): Pausable<DomainShortage | undefined> {
  for (const bundle of bundlesOf(needs, occupancy).bundles) {
    const shortage = yield* shortageIn(bundle, [bundle.topology.root], roomFor);
    if (shortage) return shortage;
  }
  return undefined;
}

/** For a started group's pod: the domain that it is pinned to. */
export function ownDomainOf({ pinned, levels }: NodeNeed): DomainShortage | undefined {
  if (!pinned) return undefined;
  const { depth, path } = pinned.domain;
  return {
    level: levels?.[depth - 1]?.name ?? '',
    pods: 1,
    ...(path.length === depth && { domain: path.join('/') }),
  };
}
