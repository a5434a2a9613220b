// A later pod that its group's domain could not hold beside the others would keep quota for as long as they run.
import { getOrMake, type Pausable } from '../../api/pausable.ts';
import { assign, type Variant } from '../assignment.ts';
import type { Capacity } from '../capacity.ts';
import { nodeShortageOf } from '../nodes/need.ts';
import { fitOnceNodesAreBack, neverFits } from '../nodes/never-fits.ts';
import { QuotaRoom } from '../quota-room.ts';
import type { Reason } from '../reason.ts';
import type { UnpricedUnit } from '../units.ts';
import { ownDomainOf } from './shortage.ts';
import { whyReserved } from '../reservations/waiting.ts';

export class OutgrownDomains {
  readonly #known = new Map<string, Reason | null>();

  constructor(private readonly capacity: Capacity) {}

  /** Why such a pod could not start, whatever else ends. */
  *of({ startedGroup: group, isPrepaid }: UnpricedUnit, variant: Variant): Pausable<Reason | undefined> {
    const { nodes, quota } = this.capacity;
    const { occupancy } = nodes;
    if (!group || isPrepaid || !occupancy || !variant.members[0]?.participant.request) return undefined;
    const [need] = (yield* assign(variant, new QuotaRoom(quota, { isEmptied: () => true }))).needs;
    const racks = need?.levels && (yield* nodes.racks());
    if (!need || !racks) return undefined;
    yield* racks.sites.pinPod(group, need);
    if (!need.pinned?.domain.nodes.size) return undefined;
    const reason = yield* getOrMake(
      this.#known,
      `${group.key} ${need.keys.whole}`,
      function* (): Pausable<Reason | null> {
        if (!(yield* neverFits(occupancy, [need], group.released))) return null;
        const reserved = yield* whyReserved(occupancy, [need], group.released);
        if (reserved) return reserved;
        const awaitsNodes = (yield* fitOnceNodesAreBack(occupancy, [need], group.released)) || undefined;
        return {
          code: 'NoNodeFits',
          ...nodeShortageOf({ need, topology: ownDomainOf(need) }, 1),
          awaitsNodes,
        };
      },
    );
    return reason ?? undefined;
  }
}
