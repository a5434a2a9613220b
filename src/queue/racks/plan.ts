// The domains' part of one plan. For the pods of a profile with no topology, it only passes on to `Seating`.
import type { Pausable } from '../../api/pausable.ts';
import type { Assignment } from '../assignment.ts';
import type { NodeNeed, Unplaced } from '../nodes/need.ts';
import type { NodeRoom } from '../nodes/room.ts';
import { Seating, type Limits } from '../nodes/seating.ts';
import type { DomainShortage } from '../reason.ts';
import type { Unit } from '../units.ts';
import { Arranger } from './arranger.ts';
import { hasBonds } from './bundles.ts';
import { ownDomainOf } from './shortage.ts';
import { Sites, type StartedGroups } from './sites.ts';

export class RackPlan {
  readonly arranger: Arranger;
  readonly sites: Sites;

  constructor(
    private readonly room: NodeRoom,
    groups: StartedGroups,
  ) {
    this.arranger = new Arranger(room);
    this.sites = new Sites(groups, room.occupancy, this.arranger);
  }

  /** Takes room for all of a unit's pods and sets their `node`, or takes none and returns one that found no node. */
  *place(
    { group, extraPods, isMember }: Unit,
    needs: readonly NodeNeed[],
    limits: Limits,
  ): Pausable<Unplaced | undefined> {
    const seating = new Seating(this.room, 'onItsWay', limits);
    if (!group || !needs.some(({ place }) => place)) return yield* seating.all(needs);
    const spare = yield* this.arranger.place(needs, seating, {
      extra: extraPods?.length ?? 0,
      prefersOwn: isMember ?? false,
    });
    const unplaced = seating.finish(needs, spare !== undefined);
    if (spare && extraPods) this.sites.noteStart(group, needs, spare);
    return unplaced;
  }

  /** Keeps room for all of a unit's pods, or for none, since a part would be of no use. Returns one that has no room now. */
  *keep(needs: readonly NodeNeed[], limits: Limits): Pausable<Unplaced | undefined> {
    const seating = new Seating(this.room, 'kept', limits);
    return seating.finish(needs, yield* this.arranger.keep(needs, seating));
  }

  /** The domain that a unit with no nodes waits for, if any. Call it before any are kept for it. */
  *lackedBy({ startedGroup }: Unit, { needs, variant }: Assignment): Pausable<DomainShortage | undefined> {
    if (startedGroup) return needs[0] && ownDomainOf(needs[0]);
    const shortage = hasBonds(needs) ? yield* this.arranger.shortageOf(needs) : undefined;
    return shortage && variant.prefersUntil !== undefined
      ? { ...shortage, until: variant.prefersUntil }
      : shortage;
  }
}
