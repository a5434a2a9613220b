// Where a TrainJob, an InferenceService or a runtime of theirs says what its pods ask for. They have no pod template of their own.
import { COMPONENTS, MODEL_FIELDS } from '../../api/inference-service.ts';
import { isObject, type Path } from '../../api/object.ts';

export const COUNT_FIELDS = [
  'numNodes',
  'minReplicas',
  'maxReplicas',
  'pipelineParallelSize',
  'tensorParallelSize',
];
export const RESOURCE_FIELDS = ['resources', 'resourcesPerNode'];

/** The fields that lead to those. */
const PARENT_FIELDS = [
  'spec',
  'trainer',
  'mlPolicy',
  'template',
  'replicatedJobs',
  'workerSpec',
  'containers',
  ...COMPONENTS,
  ...MODEL_FIELDS,
];

/** If one of these is misspelt, pods or devices go uncounted. */
export const COUNTED_FIELDS = [
  ...COUNT_FIELDS,
  ...RESOURCE_FIELDS,
  'runtimeRef',
  'runtime',
  ...PARENT_FIELDS,
];

/** Each field of the maps that may have a counted one, with the path of its map. */
export function* fieldsNearCounts(
  value: unknown,
  parent: Path,
): Generator<{ parent: Path; key: string; value: unknown }> {
  if (Array.isArray(value))
    for (const [i, item] of value.entries()) yield* fieldsNearCounts(item, [...parent, i]);
  for (const [key, item] of Object.entries(isObject(value) ? value : {})) {
    yield { parent, key, value: item };
    if (PARENT_FIELDS.includes(key)) yield* fieldsNearCounts(item, [...parent, key]);
  }
}
