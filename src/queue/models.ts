// The members of one pod set get one model, unless no one model could ever hold them.
import { getOrCreate, groupBy } from '../api/collections.ts';
import { getOrMake, type Pausable } from '../api/pausable.ts';
import { toSignature } from '../api/text.ts';
import type { NodeInfo } from '../devices/inventory.ts';
import type { Profile } from '../devices/profile.ts';
import type { PodEntry } from '../quota/usage-entry.ts';
import type { Model, Variant } from './assignment.ts';
import type { Capacity } from './capacity.ts';
import { placedNodeOf, type Group } from './groups.ts';
import { devicesOf } from './member.ts';
import { eligibleNodes, modelOn, requirementFor } from './nodes/filters.ts';
import type { NodeNeed } from './nodes/need.ts';
import type { Occupancy } from './nodes/occupancy.ts';
import { couldRun, tryAlone, type Trial } from './trial.ts';
import type { UnpricedUnit } from './units.ts';
import { opened } from './reservations/opened.ts';

/** A model for each pod set that is held to one. */
export type Models = ReadonlyMap<string, Model>;

const NAMES = new WeakMap<readonly NodeInfo[], WeakMap<Profile, string[]>>();

const modelFor = (podSet: string, name: string, { profile }: NodeNeed): Models =>
  new Map([[podSet, { name, requirement: requirementFor(name, profile) }]]);

/** Every way to give all pod sets the same model where they can have it, and then to give each the next. */
function combinationsOf(bySet: readonly [podSet: string, models: [Model, ...Model[]]][]): Models[] {
  const choose = (pick: (models: Model[], set: number) => Model | undefined): Models =>
    new Map(bySet.map(([podSet, models], i) => [podSet, pick(models, i) ?? models[0]]));
  const names = [...new Set(bySet.flatMap(([, models]) => models.map(({ name }) => name)))];
  const all = [
    ...names.map((name) => choose((models) => models.find((model) => model.name === name))),
    ...names.map((_, turn) => choose((models, set) => models[(set + turn) % models.length])),
  ];
  return [...new Map(all.map((models) => [toSignature(models), models])).values()];
}

export class ModelChoices {
  readonly #known = new Map<string, Models[]>();

  constructor(
    private readonly capacity: Capacity,
    private readonly occupancy: Occupancy,
  ) {}

  /** The choices that a unit has, best first. There are none if it is not held to a model. */
  *of(unit: UnpricedUnit, variant: Variant, trial: Trial, signature: string): Pausable<Models[]> {
    const { startedGroup, stored, key } = unit;
    if (startedGroup) {
      const [[podSet, need] = []] = trial.needs;
      if (podSet === undefined || !need || this.#namesFor(need).length < 2) return [];
      const assigned = this.#modelOn(stored?.node, need);
      return yield* getOrMake(this.#known, `${signature} ${assigned ?? startedGroup.key}`, () =>
        assigned === undefined
          ? this.#ofSiblings(variant, startedGroup, podSet, need)
          : this.#holding(variant, [modelFor(podSet, assigned, need)]),
      );
    }
    const choices = yield* getOrMake(this.#known, signature, () =>
      this.#ofPodSets(variant, trial, unit.extraPods !== undefined),
    );
    // A unit goes on waiting for the models whose nodes are kept for it.
    const kept = this.capacity.nodes.assignedTo(key);
    const names = new Set(kept?.map(({ model }) => model));
    const isKept = (models: Models) => Number([...models.values()].every(({ name }) => names.has(name)));
    return kept ? choices.toSorted((a, b) => isKept(b) - isKept(a)) : choices;
  }

  /** For a pod that a started group has yet to get: the model that it will then be held to. */
  *ofStandIn(variant: Variant, group: Group): Pausable<Models | undefined> {
    const signature = `${variant.members[0]?.signature ?? ''} ${group.key}`;
    return (yield* getOrMake(this.#known, signature, () => this.#ofStandIn(variant, group)))[0];
  }

  *#ofStandIn(variant: Variant, group: Group): Pausable<Models[]> {
    const [[podSet, need] = []] = (yield* tryAlone(variant, this.capacity)).needs;
    if (podSet === undefined || !need || this.#namesFor(need).length < 2) return [];
    return yield* this.#ofSiblings(variant, group, podSet, need);
  }

  *#ofPodSets(variant: Variant, { needs }: Trial, isElastic: boolean): Pausable<Models[]> {
    const bySet: [string, [Model, ...Model[]]][] = [];
    for (const [podSet, members] of groupBy(variant.members, (member) => member.podSet)) {
      const need = needs.get(podSet);
      if (!need || (members.length < 2 && !isElastic) || this.#namesFor(need).length < 2) continue;
      const each = this.#namesFor(need).map((name) => modelFor(podSet, name, need));
      const [first, ...others] = (yield* this.#holding({ ...variant, members }, each)).flatMap((models) => [
        ...models.values(),
      ]);
      if (first) bySet.push([podSet, [first, ...others]]);
    }
    return needs.size > 1 ? yield* this.#holding(variant, combinationsOf(bySet)) : combinationsOf(bySet);
  }

  /** A pod that was made since its group started gets the model of the others like it, if that could hold them all. */
  *#ofSiblings(variant: Variant, group: Group, podSet: string, need: NodeNeed): Pausable<Models[]> {
    const devices = devicesOf(variant.members[0]?.objects.at(-1)?.demand ?? {});
    const siblings = group.released.filter(({ demand }) => devicesOf(demand) === devices);
    const [name, ...others] = new Set(
      siblings.flatMap((pod) => this.#modelOn(placedNodeOf(pod), need) ?? []),
    );
    return name === undefined || others.length > 0
      ? []
      : yield* this.#holding(variant, [modelFor(podSet, name, need)], siblings);
  }

  *#holding(variant: Variant, choices: readonly Models[], staying?: readonly PodEntry[]): Pausable<Models[]> {
    const holding: Models[] = [];
    for (const models of choices) {
      const trial = yield* tryAlone({ ...variant, models }, this.capacity, staying);
      // A group waits for a model's booked nodes, rather than mix models.
      if (couldRun(trial) || trial.never?.code === 'NodesReserved') holding.push(models);
    }
    return holding;
  }

  #modelOn(name: string | undefined, need: NodeNeed): string | undefined {
    const node = name === undefined ? undefined : this.occupancy.inventory.nodes.get(name);
    return node && modelOn(node, need, this.occupancy.candidates);
  }

  #namesFor(need: NodeNeed): string[] {
    const { inventory, candidates } = this.occupancy;
    const nodes = eligibleNodes(opened(need), inventory);
    const names = () => [...new Set(nodes.map((node) => modelOn(node, need, candidates)))].sort();
    return getOrCreate(
      getOrCreate(NAMES, nodes, () => new WeakMap()),
      need.profile,
      names,
    );
  }
}
