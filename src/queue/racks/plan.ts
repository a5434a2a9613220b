// The domains' part of one plan. For the pods of a profile with no topology, it only passes on to `Seating`.
import type { Pausable } from '../../api/pausable.ts';
import type { Assignment } from '../assignment.ts';
import type { NodeNeed, Unplaced } from '../nodes/need.ts';
import type { NodeRoom } from '../nodes/room.ts';
import { Seating, type Limits } from '../nodes/seating.ts';
import type { DomainShortage } from '../reason.ts';
import { whenOpen } from '../reservations/closings.ts';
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
    private readonly groups: StartedGroups,
  ) {
    this.arranger = new Arranger(room);
    this.sites = new Sites(groups, room.occupancy, this.arranger);
  }

  /**
   * Takes room for all of a unit's pods and sets their `node`, or takes none and returns one that found no node. With
   * `wasForeseen`, other units' estimates rest on the nodes that its pods have.
   */
  *place(
    { group, extraPods, isMember = false }: Unit,
    needs: readonly NodeNeed[],
    limits: Limits,
    wasForeseen: boolean,
  ): Pausable<Unplaced | undefined> {
    const seating = new Seating(this.room, 'onItsWay', limits);
    if (!group || !needs.some(({ place }) => place)) return yield* seating.all(needs);
    const spare = yield* this.arranger.place(needs, seating, {
      extra: extraPods?.length ?? 0,
      prefersOwn: isMember || (wasForeseen && !extraPods && (yield* this.arranger.areOwnAsClose(needs))),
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

  /**
   * As `keep`, for a unit that needs no nodes before a time. Other units' estimates rest on the nodes that its pods
   * have, so it leaves those only to start sooner.
   */
  *keepForeseen(needs: readonly NodeNeed[], from: number): Pausable<Unplaced | undefined> {
    const [{ snapshot }, undo] = [this.groups, this.room.undoLog.checkpoint()];
    const trial = new Seating(this.room, 'kept');
    const at = Math.max(from, trial.addAsAssigned(needs) ? trial.readyAt : Infinity);
    undo();
    const seats = needs.map((need) => [need, { node: need.node ?? '' }] as const);
    // If those were of use now, it would have started.
    const mayStay = at > snapshot.time && at < Infinity && whenOpen(at, seats, snapshot) === at;
    if (!mayStay || (at > from && (yield* this.readyAt(needs)) < at)) return yield* this.keep(needs, {});
    const seating = new Seating(this.room, 'kept');
    return seating.finish(needs, seating.addAsAssigned(needs));
  }

  /** When these pods would all have room on the nodes that `keep` would keep. It keeps nothing. */
  *readyAt(needs: readonly NodeNeed[]): Pausable<number> {
    const [seating, undo] = [new Seating(this.room, 'kept'), this.room.undoLog.checkpoint()];
    const copies = needs.map((need) => ({ ...need }));
    const at = (yield* this.arranger.keep(copies, seating)) ? seating.readyAt : Infinity;
    undo();
    return at;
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
