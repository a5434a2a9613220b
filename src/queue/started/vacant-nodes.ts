import type { Pausable } from '../../api/pausable.ts';
import { assign } from '../assignment.ts';
import type { Capacity } from '../capacity.ts';
import { wasStartedWithoutNodes } from '../group-claim.ts';
import { situate } from '../member.ts';
import { ModelChoices } from '../models.ts';
import type { NodeNeed } from '../nodes/need.ts';
import { QuotaRoom } from '../quota-room.ts';
import type { Turn } from '../units.ts';
import type { StartedGroup } from './started-group.ts';
import type { OpenVacancy } from './vacancies.ts';

/** A vacancy, and what its pod will need. `unit` is the key of the one that is to fill it, if that exists. */
interface Vacant {
  group: string;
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
      const { group, arriving } = started.roster;
      const restarting = started.isRestarting && arriving.length > 0 ? group.key : undefined;
      for (const [vacancy, need] of yield* this.#needsOf(started)) {
        const unit = restarting ?? vacancy.replacement?.uid;
        const room = nodes.isServing(unit) ? undefined : yield* nodes.room();
        const hasOwnNode = room?.fitsAssigned(need) !== undefined;
        if (hasOwnNode) yield* nodes.keepVacant(group.key, need, unit);
        // The old pod itself keeps a node that its replacement can have next.
        if (room && !(vacancy.isOccupied && room.assignedNodeOf(need)))
          this.#all.push({ group: group.key, vacancy, need, unit, hasOwnNode });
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
    if (isRestarting && snapshot.progress.inFlight.get(group.key)?.type === 'startGroup') return [];
    const prepaid = new QuotaRoom(capacity.quota, { isKept: () => true });
    // An old pod that is still charged will leave its own quota to its replacement.
    const inherited = new QuotaRoom(capacity.quota, { isEmptied: () => true });
    const [choices, knownNeeds] = [
      new ModelChoices(capacity, nodes.occupancy),
      new Map<string, NodeNeed | null>(),
    ];
    const found: [OpenVacancy, NodeNeed][] = [];
    for (const vacancy of vacancies) {
      if (snapshot.progress.inFlight.has(vacancy.replacement?.uid ?? '')) continue;
      const member = situate(vacancy.standIn, group.namespace, nodes.surroundingsOf);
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
