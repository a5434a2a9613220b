// The sites of the started groups that one plan places pods of. Where a profile has no topology, it does nothing.
import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { Topology } from '../../devices/topology.ts';
import { runKeyOf, type Group } from '../groups.ts';
import type { Siblings } from '../nodes/draining.ts';
import type { NodeNeed } from '../nodes/need.ts';
import type { Occupancy } from '../nodes/occupancy.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { OpenVacancy } from '../started/vacancies.ts';
import type { UpkeepMemory } from '../upkeep.ts';
import type { Arranger } from './arranger.ts';
import { occupiersOf, type OccupierKey } from './occupiers.ts';
import { Site, type Occupier } from './site.ts';

export interface StartedGroups {
  snapshot: QueueSnapshot;
  started: UpkeepMemory['groups'];
  siblingsOf: (group: Group) => Siblings;
}

interface Known {
  occupiers: Map<OccupierKey, Occupier>;
  sites: Map<Topology, Site>;
  /** For an elastic group that has just started: the nodes for its next pods. */
  spare: string[];
}

export class Sites {
  readonly #known = new Map<string, Known>();

  constructor(
    private readonly groups: StartedGroups,
    private readonly occupancy: Occupancy,
    private readonly arranger: Arranger,
  ) {}

  /** For a pod of a started group. */
  *pinPod(group: Group, need: NodeNeed): Pausable<void> {
    if (!need.levels || !need.pod || need.place) return;
    yield* this.#pin(group, need, need.pod.uid);
    need.node ??= this.#of(group).spare.shift();
  }

  /** Call this before any room is kept for them, so that the nodes which they had count as free. */
  *pinVacancies(group: Group, needs: readonly [OpenVacancy, NodeNeed][]): Pausable<void> {
    const placed = needs.filter(([, { levels }]) => levels);
    for (const [vacancy, need] of placed) {
      const occupier = this.#of(group).occupiers.get(vacancy);
      if (occupier) occupier.need = need;
    }
    for (const [vacancy, need] of placed) yield* this.#pin(group, need, vacancy);
  }

  /** Notes where an elastic group starts, for the pods beyond its minimum. */
  noteStart(group: Group, needs: readonly NodeNeed[], spare: string[]): void {
    const known = this.#of(group);
    for (const { pod, node } of needs) {
      const occupier = pod && known.occupiers.get(pod.uid);
      if (occupier) occupier.node = node;
    }
    known.sites.clear();
    known.spare = spare;
  }

  *#pin(group: Group, need: NodeNeed, key: OccupierKey): Pausable<void> {
    const [{ occupancy, arranger, groups }, { occupiers, sites }] = [this, this.#of(group)];
    const [topology, occupier] = [occupancy.topologyOf(need), occupiers.get(key)];
    if (!topology || !occupier) return;
    const make = () =>
      new Site([...new Set(occupiers.values())], topology, arranger, groups.siblingsOf(group));
    yield* getOrCreate(sites, topology, make).pin(need, occupier);
  }

  #of(group: Group): Known {
    const [{ started, snapshot }, run] = [this.groups, runKeyOf(group.key, group.ref.instance)];
    return getOrCreate(this.#known, run, () => ({
      occupiers: occupiersOf(group, started.get(run), snapshot),
      sites: new Map(),
      spare: [],
    }));
  }
}
