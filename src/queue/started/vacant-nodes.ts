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

/**
 * Keeps a node for each vacancy that its group's claim still prepays. Each first gets its own node back, so that no
 * group takes another's. Those whose own is gone choose after the pods of started groups, and before any other unit.
 */
export class VacantNodes {
  #homeless: { group: string; vacancy: OpenVacancy; need: NodeNeed }[] = [];

  constructor(private readonly capacity: Capacity) {}

  *keepTheirOwn(): Pausable<void> {
    const { upkeep, nodes } = this.capacity;
    for (const started of nodes.occupancy ? upkeep.started.values() : []) {
      const {
        group: { key: group },
        arriving,
      } = started.roster;
      const restartingUnit = started.isRestarting && arriving.length > 0 ? group : undefined;
      for (const [vacancy, need] of yield* this.#needsOf(started)) {
        const unit = restartingUnit ?? vacancy.replacement?.uid;
        const isKept = yield* nodes.keepOwnNode(group, need, unit);
        if (!isKept && unit === undefined) this.#homeless.push({ group, vacancy, need });
      }
    }
  }

  *beforeTurn({ unit }: Turn): Pausable<void> {
    if (unit.isMember || this.#homeless.length === 0) return;
    for (const { group, vacancy, need } of this.#homeless.splice(0)) {
      yield* this.capacity.nodes.keepAnyNode(group, need);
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
        prepaid,
      );
      if (lacking.length === 0) prepaid.take(charges);
      if (needs[0]) found.push([vacancy, Object.assign(needs[0], { node: vacancy.node })]);
    }
    return found;
  }
}
