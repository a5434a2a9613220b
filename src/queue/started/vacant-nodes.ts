import type { Pausable } from '../../api/pausable.ts';
import { assign } from '../assignment.ts';
import type { Capacity } from '../capacity.ts';
import { wasStartedWithoutNodes } from '../group-claim.ts';
import { placedNodeOf, type Group } from '../groups.ts';
import { situate } from '../member.ts';
import { ModelChoices } from '../models.ts';
import type { NodeNeed } from '../nodes/need.ts';
import { QuotaRoom } from '../quota-room.ts';
import type { Turn } from '../units.ts';
import type { StartedGroup } from './started-group.ts';
import type { OpenVacancy } from './vacancies.ts';
import { situationOf } from '../reservations/rights.ts';

/** A vacancy, and what its pod will need. `unit` is the key of the one that is to fill it, if that exists. */
interface Vacant {
  group: Group;
  vacancy: OpenVacancy;
  need: NodeNeed;
  unit?: string;
  hasOwnNode: boolean;
}

/**
 * Keeps a node for each vacancy that its group's claim still prepays. Each first gets its own node back, so that no
 * group takes another's. The members of started groups then have their turns, in which a replacement takes over from its
 * vacancy. The vacancies that are left with no node choose one before any other unit does.
 */
export class VacantNodes {
  readonly #all: Vacant[] = [];
  readonly #hadTurns = new Set<string | undefined>();
  #isPastMembers = false;

  constructor(private readonly capacity: Capacity) {}

  *keepTheirOwn(): Pausable<void> {
    const { upkeep, nodes } = this.capacity;
    for (const started of nodes.occupancy ? upkeep.started.values() : []) {
      const { group } = started.roster;
      const needs = yield* this.#needsOf(started);
      const room = needs.length > 0 ? yield* nodes.room() : undefined;
      // One that restarts chooses its domains as a whole.
      const racks = room && !started.isRestarting ? yield* nodes.racks() : undefined;
      if (racks) yield* racks.sites.pinVacancies(group, needs);
      // A group that restarts is one unit, of its minimum, and that needs the nodes which have room the most.
      let unitSize =
        started.isRestarting && group.queued.length > 0 ? (started.completeness?.shortfall?.minimum ?? 0) : 0;
      if (unitSize > 0)
        needs.sort(([, a], [, b]) => Number(!room?.fitsAssigned(a)) - Number(!room?.fitsAssigned(b)));
      for (const [vacancy, need] of needs) {
        const unit = unitSize-- > 0 ? group.key : started.isRestarting ? undefined : vacancy.replacement?.uid;
        if (!room || nodes.isServing(unit)) continue;
        const hasOwnNode = room.fitsAssigned(need) !== undefined;
        if (hasOwnNode) yield* nodes.keepVacant(group, need, unit);
        // The old pod itself keeps a node that its replacement can have next.
        const isOnOldNode =
          vacancy.isOccupied && vacancy.like && need.node === placedNodeOf(vacancy.like.pod);
        if (!(isOnOldNode && room.assignedNodeOf(need)))
          this.#all.push({ group, vacancy, need, unit, hasOwnNode });
      }
    }
  }

  *beforeTurn({ unit: { key, isMember } }: Turn): Pausable<void> {
    if (this.#isPastMembers) return;
    if (isMember) {
      this.#hadTurns.add(key);
      return;
    }
    this.#isPastMembers = true;
    const { nodes } = this.capacity;
    nodes.holdForClaimants();
    for (const { group, vacancy, need, unit, hasOwnNode } of this.#all) {
      if (nodes.isServing(unit) || (hasOwnNode && !this.#hadTurns.has(unit))) continue;
      yield* nodes.keepVacant(group, need, unit);
      vacancy.node = need.node;
    }
  }

  *#needsOf({ roster, vacancies, isRestarting }: StartedGroup): Pausable<[OpenVacancy, NodeNeed][]> {
    const { capacity } = this;
    const [{ snapshot, nodes }, { group, claim }] = [capacity, roster];
    const context = snapshot.context(group.namespace);
    if (!vacancies?.length || !context || !nodes.occupancy || (claim && wasStartedWithoutNodes(claim)))
      return [];
    const sent = isRestarting && snapshot.progress.inFlight.get(group.key);
    const starting = sent && sent.type === 'startGroup' ? sent.needs.map(({ node }) => node) : [];
    const prepaid = new QuotaRoom(capacity.quota, { isKept: () => true });
    // An old pod that is still charged will leave its own quota to its replacement.
    const inherited = new QuotaRoom(capacity.quota, { isEmptied: () => true });
    const [choices, knownNeeds] = [
      new ModelChoices(capacity, nodes.occupancy),
      new Map<string, NodeNeed | null>(),
    ];
    const found: [OpenVacancy, NodeNeed][] = [];
    // A restart that is under way has nodes for some of the vacancies: their own, where it could.
    const taken = new Set(starting);
    const byTaken = vacancies.toSorted((a, b) => Number(taken.has(b.node)) - Number(taken.has(a.node)));
    for (const vacancy of byTaken.slice(starting.length)) {
      if (snapshot.progress.inFlight.has(vacancy.replacement?.uid ?? '')) continue;
      const member = situate(
        vacancy.standIn,
        situationOf({ namespace: group.namespace, startedGroup: group }),
        nodes.surroundingsOf,
      );
      const variant = { members: [member], context, knownNeeds };
      const { needs, charges, lacking } = yield* assign(
        { ...variant, models: yield* choices.ofStandIn(variant, group) },
        vacancy.isOccupied ? inherited : prepaid,
      );
      if (lacking.length === 0 && !vacancy.isOccupied) prepaid.take(charges);
      if (needs[0]) found.push([vacancy, Object.assign(needs[0], { node: vacancy.node })]);
    }
    return found;
  }
}
