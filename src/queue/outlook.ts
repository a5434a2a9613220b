// What a unit could have with nothing else running: its cost, the models that could hold it, or why nothing could.
import { getOrCreate, groupBy } from '../api/collections.ts';
import type { Pausable } from '../api/pausable.ts';
import { toSignature } from '../api/text.ts';
import type { NodeInfo } from '../devices/inventory.ts';
import { nodeOf } from '../quota/pod-demand.ts';
import { describeFailure, totalsByAccount, type Charge } from '../quota/price.ts';
import { figuresOf } from '../quota/shortage.ts';
import type { PodEntry } from '../quota/usage-entry.ts';
import { assign, type Model, type Variant } from './assignment.ts';
import type { Capacity } from './capacity.ts';
import type { Group } from './groups.ts';
import type { Member } from './member.ts';
import { eligibleNodes, modelOn, requirementFor } from './nodes/filters.ts';
import { nodeShortageOf, type NodeNeed } from './nodes/need.ts';
import { QuotaRoom } from './quota-room.ts';
import type { Reason } from './reason.ts';
import { withDraClaims } from './snapshot.ts';
import type { UnpricedUnit } from './units.ts';

export interface Outlook {
  cost: readonly Charge[];
  /** Why it could not run even then. */
  never?: Reason;
  variants: Variant[];
  /** What sets it apart from other units that ask for the same. */
  signature: string;
}

/** What holds for every unit of one signature. */
interface Trial extends Pick<Outlook, 'cost' | 'never'>, Pick<Variant, 'isLeftAlone'> {
  /** One for each pod set that waits for nodes. */
  needs: ReadonlyMap<string, NodeNeed>;
}

type Models = ReadonlyMap<string, Model>;

/** How many of a started group's pods are asked for their model. */
const SIBLINGS_ASKED = 100;
const MODELS = new WeakMap<readonly NodeInfo[], Map<object, string[]>>();

export class Outlooks {
  readonly #trials = new Map<string, Trial>();
  readonly #models = new Map<string, Models[]>();
  readonly #rollouts = new Map<string, Reason | null>();
  /** By a started group, and then by its pods' devices: the nodes of those that run. */
  readonly #siblings = new Map<Group, Map<string, string[]>>();

  constructor(private readonly capacity: Capacity) {}

  *of(unit: UnpricedUnit, members: readonly Member[], signature: string): Pausable<Outlook> {
    const plain = { members, context: unit.context };
    const trial = yield* this.#remembered(this.#trials, signature, () => this.#try(plain));
    const { cost, isLeftAlone } = trial;
    const waitsForNodes = trial.needs.size > 0;
    const missing = waitsForNodes ? members.find(({ surroundings }) => surroundings?.missing) : undefined;
    const never =
      missing?.surroundings?.missing ??
      trial.never ??
      (yield* this.#awaitsOwnRollout(unit, plain, signature));
    const found = { cost, never, variants: [isLeftAlone ? { ...plain, isLeftAlone } : plain], signature: '' };
    if (never || !waitsForNodes || isLeftAlone) return found;

    const own = unit.startedGroup && this.#modelOfGroup(unit, unit.startedGroup, trial);
    const choices = own
      ? yield* this.#remembered(this.#models, `${signature} ${own}`, () =>
          this.#holding(plain, [only(trial, own)]),
        )
      : members.length > 1
        ? yield* this.#remembered(this.#models, signature, () => this.#modelsFor(plain, trial))
        : [];
    if (choices.length === 0) return found;
    // A unit goes on waiting for the model whose nodes are kept for it.
    const kept = new Set(this.capacity.nodes.old.kept.get(unit.key)?.map(({ model }) => model));
    const isKept = (models: Models) => Number([...models.values()].every(({ name }) => kept.has(name)));
    const variants = choices
      .toSorted((a, b) => isKept(b) - isKept(a))
      .map((models) => ({ ...plain, models }));
    return { cost, variants, signature: own ?? '' };
  }

  *#remembered<T>(cache: Map<string, T>, key: string, compute: () => Pausable<T>): Pausable<T> {
    const value = cache.get(key);
    if (value !== undefined) return value;
    const computed = yield* compute();
    cache.set(key, computed);
    return computed;
  }

  *#try(variant: Variant): Pausable<Trial> {
    const { quota, snapshot, nodes } = this.capacity;
    const {
      cost,
      members,
      needs: all,
      failure,
      lacking,
    } = yield* assign(variant, quota, { isEmptied: () => true });
    const waiting = new Set(all);
    const needs = new Map(
      members.flatMap(({ member, need }) =>
        need && waiting.has(need) ? [[member.podSet, need] as const] : [],
      ),
    );
    if (failure) return { cost, needs, never: { code: 'PolicyFailed', error: describeFailure(failure) } };
    if (lacking[0])
      return { cost, needs, never: { code: 'ExceedsLimit', ...figuresOf(snapshot.quota, lacking[0]) } };
    const unplaced = nodes.occupancy && all.length > 0 ? yield* nodes.occupancy.neverFits(all) : undefined;
    if (!unplaced) return { cost, needs };
    // Where Berth only assumes that no node will be added, or is not sure itself, a Pending pod is the lesser harm.
    if (unplaced.need.nodePool === 'AssumedFixed' || !unplaced.isSure)
      return { cost, needs, isLeftAlone: true };
    return { cost, needs, never: { code: 'NoNodeFits', ...nodeShortageOf(unplaced, all.length) } };
  }

  /** The choices that could hold a unit. */
  *#holding(variant: Variant, choices: readonly Models[]): Pausable<Models[]> {
    const holding: Models[] = [];
    for (const models of choices) {
      const { never, isLeftAlone } = yield* this.#try({ ...variant, models });
      if (models.size > 0 && !never && !isLeftAlone) holding.push(models);
    }
    return holding;
  }

  /** Each pod set gets one model, unless none could ever hold it. All sets get the same where they can, and else each the next. */
  *#modelsFor(variant: Variant, { needs }: Trial): Pausable<Models[]> {
    const bySet: [string, Model[]][] = [];
    for (const [podSet, members] of groupBy(variant.members, (member) => member.podSet)) {
      const need = needs.get(podSet);
      const names = need && members.length > 1 ? this.#modelsOn(need) : [];
      if (!need || names.length < 2) continue;
      const alone = names.map(
        (name) => new Map([[podSet, { name, requirement: requirementFor(name, need.profile) }]]),
      );
      const holding = yield* this.#holding({ ...variant, members }, alone);
      if (holding.length > 0) bySet.push([podSet, holding.flatMap((models) => [...models.values()])]);
    }
    const choose = (pick: (models: Model[], set: number) => Model | undefined): Models =>
      new Map(
        bySet.flatMap(([podSet, models], i) =>
          [pick(models, i) ?? models[0] ?? []].flat().map((model) => [podSet, model] as const),
        ),
      );
    const names = [...new Set(bySet.flatMap(([, models]) => models.map(({ name }) => name)))];
    const choices = [
      ...names.map((name) => choose((models) => models.find((model) => model.name === name))),
      ...names.map((_, turn) => choose((models, set) => models[(set + turn) % models.length])),
    ];
    const distinct = [...new Map(choices.map((models) => [toSignature(models), models])).values()];
    return needs.size > 1 ? yield* this.#holding(variant, distinct) : distinct;
  }

  #modelsOn(need: NodeNeed): string[] {
    const inventory = this.capacity.nodes.occupancy?.inventory;
    if (!inventory) return [];
    const nodes = eligibleNodes(need, inventory);
    return getOrCreate(
      getOrCreate(MODELS, nodes, () => new Map<object, string[]>()),
      need.profile,
      () => [...new Set(nodes.map((node) => modelOn(node, need, inventory)))].sort(),
    );
  }

  /** A pod of a started group gets the model that it was assigned, or else the one that all the others like it run on. */
  #modelOfGroup(
    { pods: [pod], stored, context: { inventory } }: UnpricedUnit,
    group: Group,
    { needs }: Trial,
  ): string | undefined {
    const [need] = needs.values();
    if (!pod || !need || this.#modelsOn(need).length < 2) return undefined;
    const devicesOf = ({ demand }: PodEntry) => toSignature(demand.pod?.requests ?? []);
    const siblings = getOrCreate(this.#siblings, group, () => {
      const alike = [...groupBy(group.released, devicesOf)];
      return new Map(
        alike.map(([devices, all]) => [
          devices,
          all.flatMap(({ demand }) => nodeOf(demand) ?? demand.unbound?.node ?? []),
        ]),
      );
    });
    const nodes =
      stored?.node === undefined
        ? (siblings.get(devicesOf(pod)) ?? []).slice(0, SIBLINGS_ASKED)
        : [stored.node];
    const models = new Set(
      nodes.flatMap((name) => inventory.nodes.get(name) ?? []).map((node) => modelOn(node, need, inventory)),
    );
    return models.size === 1 ? [...models][0] : undefined;
  }

  /** A Deployment's new pod that has no room beside the Deployment's others keeps none: only its own rollout can free any. */
  *#awaitsOwnRollout(
    { pods: [pod], group, startedGroup }: UnpricedUnit,
    variant: Variant,
    signature: string,
  ): Pausable<Reason | undefined> {
    const key = (group ?? startedGroup) ? undefined : pod?.demand.replicaOf;
    if (key === undefined) return undefined;
    const { quota, snapshot, nodes } = this.capacity;
    function* judge(of: string): Pausable<Reason | null> {
      const others = snapshot.pods.replicasOf(of);
      if (others.every(({ demand }) => demand.ungroupedOf === pod?.demand.ungroupedOf)) return null;
      const beside = new QuotaRoom(quota, { isEmptied: () => true });
      for (const entry of others.flatMap((one) => withDraClaims(one, snapshot.pods))) {
        const chargeKey = snapshot.pods.chargeKeyOf(entry);
        beside.take(
          [...totalsByAccount(entry.price.lineItems).values()].map((charge) => ({
            ...charge,
            key: chargeKey,
          })),
        );
      }
      const { lacking, needs } = yield* assign(variant, beside);
      const hasNoRoom =
        lacking.length > 0 || (nodes.occupancy && (yield* nodes.occupancy.neverFits(needs, others)));
      return hasNoRoom ? { code: 'AwaitsOwnRollout', deployment: of.slice(of.lastIndexOf('/') + 1) } : null;
    }
    return (
      (yield* this.#remembered(this.#rollouts, `${key} ${pod?.demand.ungroupedOf ?? ''} ${signature}`, () =>
        judge(key),
      )) ?? undefined
    );
  }
}

const only = ({ needs }: Trial, name: string): Models =>
  new Map(
    [...needs].map(([podSet, { profile }]) => [podSet, { name, requirement: requirementFor(name, profile) }]),
  );
