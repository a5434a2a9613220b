// What a unit could have with nothing else running: its cost and its choice of models, or why it could not run even then.
import { getOrMake, type Pausable } from '../api/pausable.ts';
import type { QueuedPod } from '../quota/usage-entry.ts';
import type { Variant } from './assignment.ts';
import type { Capacity } from './capacity.ts';
import type { Member } from './member.ts';
import { ModelChoices, type Models } from './models.ts';
import { OutgrownDomains } from './racks/outgrown.ts';
import type { Reason } from './reason.ts';
import { couldRun, tryAlone, type Trial } from './trial.ts';
import type { Unit, UnpricedUnit } from './units.ts';
import { toSignature } from '../api/text.ts';

export type Outlook = Pick<Unit, 'cost' | 'variants' | 'signature'> & { never?: Reason };

export class Outlooks {
  /** By the signature of the units that they hold for. */
  readonly #trials = new Map<string, { trial: Trial; knownNeeds: Variant['knownNeeds'] }>();
  readonly #rollouts = new Map<string, Reason | null>();
  readonly #models?: ModelChoices;
  readonly #outgrown: OutgrownDomains;

  constructor(private readonly capacity: Capacity) {
    const { occupancy } = capacity.nodes;
    this.#outgrown = new OutgrownDomains(capacity);
    this.#models = occupancy && new ModelChoices(capacity, occupancy);
  }

  /** A group does not wait for a preferred domain that could never hold it. */
  *of(unit: UnpricedUnit, members: readonly Member[], signature: string): Pausable<Outlook> {
    const prefersUntil = this.capacity.nodes.patience.endOf(unit);
    const patient =
      prefersUntil === undefined
        ? undefined
        : yield* this.#of(unit, members, `${signature} preferring`, prefersUntil);
    // Each has its own clock, so it shares its reason with no other.
    if (patient && !patient.never) return { ...patient, signature: `${patient.signature} ${unit.key}` };
    return yield* this.#of(unit, members, signature);
  }

  *#of(
    unit: UnpricedUnit,
    members: readonly Member[],
    signature: string,
    prefersUntil?: number,
  ): Pausable<Outlook> {
    const { context, pods, group, startedGroup } = unit;
    const { trial, knownNeeds } =
      this.#trials.get(signature) ?? (yield* this.#try({ members, context, prefersUntil }, signature));
    const { cost, needs } = trial;
    // A group that started with no nodes is released whole, as it is where Berth assumes nothing.
    const startedUnplaced =
      unit.stored && !unit.stored.wasPlaced && [...needs.values()][0]?.nodePool === 'AssumedFixed';
    const isLeftAlone = trial.isLeftAlone ?? startedUnplaced;
    const variant: Variant = { members, context, models: undefined, isLeftAlone, prefersUntil, knownNeeds };
    const isGroup = (group ?? startedGroup) !== undefined;
    const missing =
      needs.size > 0 ? members.find((one) => one.surroundings?.missing)?.surroundings?.missing : undefined;
    const replica = isGroup || pods[0]?.demand.replicaOf === undefined ? undefined : pods[0];
    const never =
      missing ??
      trial.never ??
      (startedGroup && (yield* this.#outgrown.of(unit, variant))) ??
      (replica && !isLeftAlone ? yield* this.#awaitsOwnRollout(replica, variant, signature) : undefined);
    const hasChoice = isGroup && !never && !isLeftAlone && needs.size > 0;
    const all = hasChoice && this.#models ? yield* this.#models.of(unit, variant, trial, signature) : [];
    const { choices, reserved } = yield* this.#open(all, variant, signature);
    if (choices.length === 0) return { cost, never: never ?? reserved, variants: [variant], signature };
    const own = startedGroup ? [...(choices[0]?.values() ?? [])].map(({ name }) => name).join() : '';
    return {
      cost,
      never,
      variants: choices.map((models) => ({ ...variant, models })),
      signature: signature + own,
    };
  }

  /** The choices of models that do not need closed nodes, and else why the one that opens first has to wait. */
  *#open(
    all: Models[],
    variant: Variant,
    signature: string,
  ): Pausable<{ choices: Models[]; reserved?: Reason }> {
    if (this.capacity.snapshot.reservations.length === 0) return { choices: all };
    const choices: Models[] = [];
    let reserved: Extract<Reason, { code: 'NodesReserved' }> | undefined;
    for (const models of all) {
      const key = `${signature} on ${toSignature(models)}`;
      const { never } = (this.#trials.get(key) ?? (yield* this.#try({ ...variant, models }, key))).trial;
      if (never?.code !== 'NodesReserved') choices.push(models);
      else if (never.until < (reserved?.until ?? Infinity)) reserved = never;
    }
    return { choices, reserved };
  }

  *#try(variant: Variant, signature: string) {
    const knownNeeds: Variant['knownNeeds'] = new Map();
    const tried = { trial: yield* tryAlone({ ...variant, knownNeeds }, this.capacity), knownNeeds };
    this.#trials.set(signature, tried);
    return tried;
  }

  /** A Deployment's new pod that has no room beside the Deployment's others keeps none: only its own rollout can free any. */
  *#awaitsOwnRollout(
    { demand }: QueuedPod,
    variant: Variant,
    signature: string,
  ): Pausable<Reason | undefined> {
    const [{ replicaOf = '', ungroupedOf: replicaSet = '' }, { capacity }] = [demand, this];
    function* judge(): Pausable<Reason | null> {
      const others = capacity.snapshot.pods.replicasOf(replicaOf);
      const isRollout = others.some((other) => other.demand.ungroupedOf !== replicaSet);
      if (!isRollout || couldRun(yield* tryAlone(variant, capacity, others))) return null;
      return { code: 'AwaitsOwnRollout', deployment: replicaOf.slice(replicaOf.lastIndexOf('/') + 1) };
    }
    return (yield* getOrMake(this.#rollouts, `${replicaSet} ${signature}`, judge)) ?? undefined;
  }
}
