import { lazy } from '../../api/collections.ts';
import { openApiSchema, type JsonSchema } from '../../api/crd.ts';
import { KINDS } from '../../api/kinds.ts';
import { GROUP } from '../../api/names.ts';
import { formatPath, isObject, type JsonObject, type Path, valueAt } from '../../api/object.ts';
import { parseNanos } from '../../api/quantity.ts';
import {
  kindKey,
  NAMESPACES,
  NODES,
  parseTypeMeta,
  PODS,
  RESOURCE_QUOTAS,
  type TypeMeta,
  typeMetaOf,
} from '../../api/resource.ts';
import { suggestion } from '../../api/text.ts';
import { BUILT_IN_WORKLOADS, RUNTIMES, type WorkloadKind, WORKLOADS } from '../../api/workload-kinds.ts';
import { DRA_KINDS, DRA_VERSIONS } from './dra-versions.ts';
import { fieldsOf, isBuiltInGroup, modelOf } from './kubernetes-models.ts';
import { judgeUnknownField, SIZE_FIELDS, slipOf } from './misspellings.ts';
import { COUNT_FIELDS, COUNTED_FIELDS, fieldsNearCounts, RESOURCE_FIELDS } from './runtime-fields.ts';

export interface FieldMistake {
  path: Path;
  message: string;
  /** It may be from a later Kubernetes, and not a misspelling. */
  maybeNewerField?: boolean;
}

/** Suggests the right suffix for a mistyped quantity, such as `8Gi` for `8GB`. */
export function quantityFix(value: unknown): string {
  const [, number, prefix] = /^([\d.]+) ?([kmgtp])i?b?$/i.exec(String(value)) ?? [];
  return number && prefix
    ? `; write ${number}${prefix.toUpperCase()}i, or ${number}${prefix.toUpperCase().replace('K', 'k')} for powers of ten`
    : '';
}

const unknownField = (path: Path, key: string, known: string[]): FieldMistake => ({
  path: [...path, key],
  message: `is not a known field${suggestion(key, known)}`,
});

function* againstSchema(value: unknown, schema: JsonSchema | undefined, path: Path): Generator<FieldMistake> {
  const child = (one: unknown) => (isObject(one) ? one : undefined);
  if (Array.isArray(value))
    for (const [i, item] of value.entries()) yield* againstSchema(item, child(schema?.items), [...path, i]);
  if (!isObject(value) || !schema?.properties) return;
  for (const [key, item] of Object.entries(value)) {
    if (Object.hasOwn(schema.properties, key))
      yield* againstSchema(item, child(schema.properties[key]), [...path, key]);
    else yield unknownField(path, key, Object.keys(schema.properties));
  }
}

const QUANTITY_MAPS = [
  'requests',
  'limits',
  'overhead',
  'hard',
  'capacity',
  'allocatable',
  'default',
  'defaultRequest',
  'max',
  'min',
];

function* inMap(map: JsonObject, path: Path): Generator<FieldMistake> {
  for (const [key, item] of Object.entries(map)) {
    const mistake = (message: string) => ({ path: [...path, key], message });
    if (QUANTITY_MAPS.includes(String(path.at(-1)))) {
      try {
        if (parseNanos(String(item)) < 0n) yield mistake('cannot be negative');
      } catch {
        yield mistake(`${JSON.stringify(item)} is not a quantity${quantityFix(item)}`);
      }
    } else if (typeof item !== 'string')
      yield mistake(`reads as ${JSON.stringify(item)}, and must be text; put it in quotes`);
  }
}

function* againstModel(value: unknown, type: string, path: Path): Generator<FieldMistake> {
  const itemType = /^Array<(.*)>$/.exec(type)?.[1];
  const fields = fieldsOf(type);
  if (itemType !== undefined) {
    if (!Array.isArray(value)) yield { path, message: 'must be a list; start each item with "- "' };
    else for (const [i, item] of value.entries()) yield* againstModel(item, itemType, [...path, i]);
  } else if (type === 'number' || type === 'boolean') {
    if (typeof value !== type) yield { path, message: `must be a ${type}, without quotes` };
  } else if (!isObject(value)) {
    if (fields || type.startsWith('{')) yield { path, message: 'must be a map; check its indentation' };
  } else if (type.startsWith('{ [key: string]: string')) yield* inMap(value, path);
  else if (fields) {
    for (const [key, item] of Object.entries(value)) {
      const fieldType = fields.get(key);
      if (fieldType) yield* againstModel(item, fieldType, [...path, key]);
      else yield { path: [...path, key], ...judgeUnknownField(key, [...fields.keys()], Object.keys(value)) };
    }
  }
}

const specSchemas = lazy(() => new Map(KINDS.map(({ kind, spec }) => [kind, openApiSchema(spec)])));

function* inBerthKind(object: JsonObject & TypeMeta): Generator<FieldMistake> {
  const { group, version, kind } = parseTypeMeta(object);
  const ours = KINDS.find((one) => one.kind === kind);
  if (!ours)
    yield { path: ['kind'], message: `Berth has no such kind${suggestion(kind, specSchemas().keys())}` };
  else if (version !== ours.version)
    yield { path: ['apiVersion'], message: `must be ${group}/${ours.version}` };
  const top = ['apiVersion', 'kind', 'metadata', 'spec', 'status'];
  for (const key of Object.keys(object)) if (!top.includes(key)) yield unknownField([], key, top);
  yield* againstSchema(object.spec, specSchemas().get(kind), ['spec']);
}

/** Berth has no schema of these kinds, but knows where their pod templates are, and what gives their number. */
function* inCustomWorkload(kind: WorkloadKind, object: JsonObject): Generator<FieldMistake> {
  const templates = new Map(kind.podSets(object).map(({ template }) => [formatPath(template), template]));
  const parents = new Map<string, Path>();
  for (const path of templates.values()) {
    const template = valueAt(object, path);
    if (template !== undefined) yield* againstModel(template, 'V1PodTemplateSpec', path);
    for (let length = 1; length < path.length; length++)
      parents.set(formatPath(path.slice(0, length)), path.slice(0, length));
  }
  for (const path of parents.values()) {
    const parent = valueAt(object, path);
    for (const [key, value] of Object.entries(isObject(parent) ? parent : {})) {
      const meant = slipOf(key, SIZE_FIELDS);
      if (meant) yield unknownField(path, key, [meant]);
      else if (SIZE_FIELDS.includes(key) && typeof value !== 'object' && !Number.isInteger(value))
        yield { path: [...path, key], message: 'must be a whole number, without quotes' };
    }
  }
}

/** For a kind whose controller builds the pod templates, and for the runtimes that it builds them from. */
function* inPartsOfTemplates(object: JsonObject): Generator<FieldMistake> {
  for (const { parent, key, value } of fieldsNearCounts(object.spec, ['spec'])) {
    const meant = slipOf(key, COUNTED_FIELDS);
    if (meant) yield unknownField(parent, key, [meant]);
    else if (RESOURCE_FIELDS.includes(key))
      yield* againstModel(value, 'V1ResourceRequirements', [...parent, key]);
    else if (COUNT_FIELDS.includes(key) && !Number.isInteger(value))
      yield { path: [...parent, key], message: 'must be a whole number, without quotes' };
  }
}

const JUDGED_KINDS = [PODS, NAMESPACES, NODES, RESOURCE_QUOTAS, ...BUILT_IN_WORKLOADS, ...DRA_KINDS];

/** An object of the wrong kind or apiVersion would pass as one that Berth has no interest in. */
function wrongType(object: TypeMeta): FieldMistake | undefined {
  const { group, version, kind } = parseTypeMeta(object);
  const judged = JUDGED_KINDS.find((one) => one.kind === kind);
  if (judged) {
    const isRight = judged.group === group && (!DRA_KINDS.includes(judged) || DRA_VERSIONS.includes(version));
    return isRight
      ? undefined
      : { path: ['apiVersion'], message: `must be ${typeMetaOf(judged).apiVersion} for a ${kind}` };
  }
  const meant = modelOf(object)
    ? undefined
    : slipOf(
        kind,
        JUDGED_KINDS.map((one) => one.kind),
      );
  return meant === undefined
    ? undefined
    : { path: ['kind'], message: `${object.apiVersion} has no kind ${kind}; did you mean "${meant}"?` };
}

/**
 * Finds misspelt fields and values of the wrong type. Parsing would drop them silently, and the verdict would
 * be wrong.
 */
export function* mistakesIn(object: JsonObject & TypeMeta): Generator<FieldMistake> {
  const type = parseTypeMeta(object);
  const mistyped = isBuiltInGroup(type.group) ? wrongType(object) : undefined;
  const [model, workload] = [modelOf(object), WORKLOADS.get(kindKey(type))];
  if (mistyped) yield mistyped;
  else if (model) yield* againstModel(object, model, []);
  else {
    yield* againstModel(object.metadata ?? {}, 'V1ObjectMeta', ['metadata']);
    if (type.group === GROUP) yield* inBerthKind(object);
    if (workload?.makes ?? RUNTIMES.some((one) => kindKey(one) === kindKey(type)))
      yield* inPartsOfTemplates(object);
    else if (workload) yield* inCustomWorkload(workload, object);
  }
}
