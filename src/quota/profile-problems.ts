// What can be wrong in a DeviceProfile that its schema cannot say.
import { isTimeZone } from '../api/calendar.ts';
import { isAttributeName, type DeviceProfile } from '../api/device-profile.ts';
import type { FieldProblem } from '../api/object.ts';
import { HOSTNAME_LABEL } from '../api/placement.ts';
import { amountToNanos, ONE_UNIT, parseAmount, parseNanos } from '../api/quantity.ts';
import { firstDuplicate, suggestion } from '../api/text.ts';
import { sharingProblems } from './sharing-problems.ts';

/** `userPositions` are the indexes of the consumers whose templates read `user`. */
export const profileProblems = (profile: DeviceProfile, userPositions: readonly number[]): FieldProblem[] => [
  ...userConsumerProblems(profile, userPositions),
  ...deviceProblems(profile),
  ...topologyProblems(profile),
  ...sharingProblems(profile, userPositions),
  ...meteringProblems(profile),
];

function* userConsumerProblems(
  { spec: { consumers } }: DeviceProfile,
  userPositions: readonly number[],
): Generator<FieldProblem> {
  if (userPositions.length === consumers?.length)
    yield {
      field: 'spec.consumers',
      message: 'a pod that has no user would cost nobody anything; add a consumer such as its team',
    };
}

function isValidWeight(weight: string | number): boolean {
  const amount = parseAmount(weight);
  return amount > 0n && amount <= 1000n * ONE_UNIT && amountToNanos(amount) === parseNanos(weight);
}

function* deviceProblems({ spec }: DeviceProfile): Generator<FieldProblem> {
  const { models = [], tolerations = [] } = spec;
  if (![spec.extendedResources, spec.deviceClasses, spec.drivers].some((names) => names?.length)) {
    yield { field: 'spec', message: 'names no device; set extendedResources, deviceClasses or drivers' };
  }
  const twice = firstDuplicate(models.map(({ name }) => name));
  if (twice !== undefined) yield { field: 'spec.models', message: `names the model ${twice} twice` };
  if (spec.limitMemory && models.length === 0) {
    yield { field: 'spec.limitMemory', message: 'needs models, each with its memory' };
  }
  for (const [i, model] of models.entries()) {
    const at = (name: string, message: string) => ({ field: `spec.models[${i}]${name}`, message });
    const attributes = Object.keys(model.attributes ?? {});
    if (model.name === 'memory') yield at('.name', 'memory is reserved for the memory type');
    if (model.weight !== undefined && !isValidWeight(model.weight))
      yield at('.weight', 'must be from 1m to 1000, in steps of 1m, such as 250m for a quarter');
    if (spec.limitMemory && model.memory === undefined) yield at('.memory', 'is required by limitMemory');
    if (model.labelValues && !spec.modelLabel) yield at('.labelValues', 'needs spec.modelLabel');
    if (!model.labelValues?.length && !model.extendedResource && attributes.length === 0) {
      yield at('', 'matches no device; set labelValues, extendedResource or attributes');
    }
    for (const name of attributes.filter((attribute) => !isAttributeName(attribute))) {
      yield at(
        '.attributes',
        `${JSON.stringify(name)} must be DOMAIN/NAME, such as gpu.nvidia.com/productName`,
      );
    }
  }
  // The API server would refuse every pod that such a toleration was added to.
  for (const [i, { key, operator, value, effect, tolerationSeconds }] of tolerations.entries()) {
    const at = (message: string) => ({ field: `spec.tolerations[${i}]`, message });
    if (operator === 'Exists' && value) yield at('takes no value when its operator is Exists');
    if (operator !== 'Exists' && !key) yield at('needs a key, or the operator Exists');
    if (tolerationSeconds !== undefined && effect !== 'NoExecute')
      yield at('tolerationSeconds needs NoExecute');
  }
}

function* topologyProblems({ spec: { topology = [] } }: DeviceProfile): Generator<FieldProblem> {
  const isImplied = 'the node itself is always the last level, and is not listed';
  for (const [i, { name, nodeLabel }] of topology.entries()) {
    const at = (field: string, message: string) => ({ field: `spec.topology[${i}].${field}`, message });
    const wider = topology.slice(0, i);
    const sameLabel = wider.find((level) => level.nodeLabel === nodeLabel);
    if (nodeLabel === HOSTNAME_LABEL) yield at('nodeLabel', `${isImplied}; remove this level`);
    else if (name === 'node') yield at('name', `${isImplied}; remove this level, or rename it`);
    if (wider.some((level) => level.name === name))
      yield at('name', `${name} is the name of an earlier level too; rename one`);
    if (sameLabel)
      yield at('nodeLabel', `is the label of the level ${sameLabel.name} too; each level needs its own`);
  }
}

function* meteringProblems({ spec }: DeviceProfile): Generator<FieldProblem> {
  const { metering, consumers = [{ kind: 'Namespace' }], models = [] } = spec;
  if (!metering) return;
  const { timeZone, budget } = metering;
  if (!isTimeZone(timeZone))
    yield {
      field: 'spec.metering.timeZone',
      message: `${JSON.stringify(timeZone)} is not an IANA time zone${suggestion(timeZone, Intl.supportedValuesOf('timeZone')) || ', such as Europe/Paris'}`,
    };
  if (spec.quota === 'None')
    yield {
      field: 'spec.metering',
      message: 'needs consumers to bill, and spec.quota is None; to limit nothing, use whenExhausted: Warn',
    };
  if (!budget) return;
  const kinds = consumers.map(({ kind }) => kind);
  const count = kinds.filter((kind) => kind === budget.consumer).length;
  const named = JSON.stringify(budget.consumer);
  if (count !== 1)
    yield {
      field: 'spec.metering.budget.consumer',
      message:
        count > 1
          ? `more than one consumer has the kind ${named}`
          : `no consumer has the kind ${named}${suggestion(budget.consumer, kinds) || `; choose from ${kinds.join(', ')}`}`,
    };
  const reserved = models.findIndex(({ name }) => name === 'hours');
  if (reserved >= 0)
    yield {
      field: `spec.models[${reserved}].name`,
      message: 'with spec.metering.budget, hours is reserved for the budget; rename the model',
    };
}
