import type { z } from 'zod';
import { formatPath, isObject, valueAt, type JsonObject, type Path } from '../../api/object.ts';
import { kindKey, parseTypeMeta, type TypeMeta } from '../../api/resource.ts';
import type { Warn } from '../../telemetry/logger.ts';
import { parseDocuments, type Located } from './documents.ts';
import { mistakesIn, quantityFix } from './field-check.ts';
import { readTexts } from './files.ts';
import { InputError } from './input-error.ts';

export interface Input extends Located<JsonObject & TypeMeta> {
  /** Its kind key. */
  kind: string;
}

/** Flattens a document into objects. Items of a typed list, such as a PodList, inherit their kind from it. */
function objectsIn({ value, where }: Located, inherited: Partial<TypeMeta> = {}): Input[] {
  const items = (list: unknown[], prefix: Path, type?: Partial<TypeMeta>) =>
    list.flatMap((item, i) =>
      objectsIn({ value: item, where: (path = []) => where([...prefix, i, ...path]) }, type),
    );
  if (value === null) return [];
  if (Array.isArray(value)) return items(value, []);
  if (!isObject(value))
    throw new InputError(where(), 'is not a Kubernetes object; a manifest starts with apiVersion and kind');
  if (Object.keys(value).length === 0) return [];
  const { apiVersion = inherited.apiVersion, kind = inherited.kind, items: list = [] } = value;
  if (typeof apiVersion !== 'string' || typeof kind !== 'string') {
    throw new InputError(
      where(),
      `has no ${typeof kind === 'string' ? 'apiVersion' : 'kind'}; add it, and check its spelling and case`,
    );
  }
  if (kind.endsWith('List') && Array.isArray(list) && !value.spec)
    return items(list, ['items'], kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -4) });
  return [
    { value: { ...value, apiVersion, kind }, kind: kindKey(parseTypeMeta({ apiVersion, kind })), where },
  ];
}

export function parseInputs(text: string, name: string, warn: Warn): Input[] {
  const inputs = parseDocuments(text, name).flatMap((document) => objectsIn(document));
  for (const { value, where } of inputs) {
    for (const { path, message, maybeNewerField } of mistakesIn({
      ...value,
      status: value.kind === 'Node' ? (value.status ?? {}) : undefined,
    })) {
      if (path[0] === 'status' && (value.kind !== 'Node' || maybeNewerField !== undefined)) continue;
      if (!maybeNewerField) throw new InputError(where(path), `${formatPath(path)}: ${message}`);
      warn(`${where(path)}: ${formatPath(path)}: ${message}`);
    }
  }
  return inputs;
}

/** Every object in some files and folders, or in standard input for `-`. */
export async function readInputs(paths: readonly string[], warn: Warn): Promise<Input[]> {
  let inputs: Input[] = [];
  for await (const { name, text } of readTexts(paths)) inputs = inputs.concat(parseInputs(text, name, warn));
  if (inputs.length === 0) throw new InputError(paths.join(', '), 'holds no object');
  return inputs;
}

/** Reads an input by a schema, and reports the first thing wrong in it at its line. */
export function parseAs<T>(schema: z.ZodType<T>, { value, where }: Located): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const path = issue?.path.filter((step) => typeof step !== 'symbol') ?? [];
  const found = valueAt(value, path);
  const unquoted = issue?.code === 'invalid_type' && issue.expected === 'string' && typeof found !== 'object';
  const cause =
    found === undefined
      ? 'is required'
      : (issue?.message ?? '') + (unquoted ? '; put it in quotes' : quantityFix(found));
  throw new InputError(where(path), `${formatPath(path)}: ${cause}`);
}
