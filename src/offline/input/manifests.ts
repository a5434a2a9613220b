import type { z } from 'zod';
import { formatPath, isObject, valueAt, type JsonObject, type Path } from '../../api/object.ts';
import { kindKey, parseTypeMeta, type TypeMeta } from '../../api/resource.ts';
import type { Warn } from '../../telemetry/logger.ts';
import { parseDocuments, type Located, type ParsedDocument } from './documents.ts';
import { withDraAsV1 } from './dra-versions.ts';
import { mistakesIn } from './field-check.ts';
import { nameOf, readText } from './files.ts';
import { filesAt, type FolderOptions } from './folders.ts';
import { InputError, Mistakes } from './input-error.ts';
import { modelOf } from './kubernetes-models.ts';
import { hasObjects, isKustomization, readsLikeChart, readsLikeManifest } from './other-files.ts';
import { causeOf } from './value-causes.ts';

export interface Input extends Located<JsonObject & TypeMeta> {
  /** Its kind key. */
  kind: string;
  /** The fields in which a mistake has been reported. */
  mistakenFields?: string[];
  /** The `creationTimestamp` that it had in a dump. */
  created?: string;
}

const MAX_TOTAL_BYTES = 128 * 2 ** 20;

/** Flattens a document into objects. Items of a typed list, such as a PodList, inherit their kind from it. */
function objectsIn(
  { value, where }: Located,
  mistakes: Mistakes,
  inherited: Partial<TypeMeta> = {},
): Input[] {
  const items = (list: unknown[], prefix: Path, type?: Partial<TypeMeta>) =>
    list.flatMap((item, i) =>
      objectsIn({ value: item, where: (path = []) => where([...prefix, i, ...path]) }, mistakes, type),
    );
  const refuse = (cause: string) => {
    mistakes.add(where(), cause);
    return [];
  };
  if (value === null) return [];
  if (Array.isArray(value)) return items(value, []);
  if (!isObject(value))
    return refuse('is not a Kubernetes object; a manifest starts with apiVersion and kind');
  if (Object.keys(value).length === 0) return [];
  const { apiVersion = inherited.apiVersion, kind = inherited.kind, items: list = [] } = value;
  if (typeof apiVersion !== 'string' || typeof kind !== 'string')
    return refuse(
      `has no ${typeof kind === 'string' ? 'apiVersion' : 'kind'}; add it, and check its spelling and case`,
    );
  // A custom kind may be called AllowList, but a list has no name.
  const isNamed = ['name', 'generateName'].some((field) => valueAt(value, ['metadata', field]) !== undefined);
  const isList =
    kind === 'List' ||
    (kind.endsWith('List') && (modelOf({ apiVersion, kind }) !== undefined || (!isNamed && !value.spec)));
  const other = isList && !value.items && Object.keys(value).find((key) => Array.isArray(value[key]));
  if (other) return refuse(`is a list, and has ${other} in place of items`);
  if (isList && !Array.isArray(list)) return refuse('its items must be a list; start each with "- "');
  if (isList && Array.isArray(list))
    return items(list, ['items'], kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -4) });
  return [
    { value: { ...value, apiVersion, kind }, kind: kindKey(parseTypeMeta({ apiVersion, kind })), where },
  ];
}

function checked(input: Input, warn: Warn, mistakes: Mistakes): Input {
  const { value, where } = input;
  const mistakenFields: string[] = [];
  // Of all statuses, only a Node's is read.
  const isNode = value.kind === 'Node';
  for (const { path, message, maybeNewerField } of mistakesIn({
    ...value,
    status: isNode ? (value.status ?? {}) : undefined,
  })) {
    if (path[0] === 'status' && (!isNode || maybeNewerField !== undefined)) continue;
    if (maybeNewerField) warn(`${where(path)}: ${formatPath(path)}: ${message}`);
    else {
      mistakes.add(where(path), `${formatPath(path)}: ${message}`);
      mistakenFields.push(formatPath(path));
    }
  }
  return { ...input, value: withDraAsV1(value), ...(mistakenFields.length > 0 && { mistakenFields }) };
}

/** The objects in some text. Without `collected`, it throws if there is any mistake. */
export function parseInputs(text: string, name: string, warn: Warn, collected?: Mistakes): Input[] {
  const mistakes = collected ?? new Mistakes();
  const inputs = inputsOf(parseDocuments(text, name, mistakes), warn, mistakes);
  if (!collected) mistakes.throwIfAny();
  return inputs;
}

function inputsOf(documents: readonly ParsedDocument[], warn: Warn, mistakes: Mistakes): Input[] {
  for (const text of documents.flatMap(({ warnings }) => warnings)) warn(text);
  return documents
    .flatMap((document) => objectsIn(document, mistakes))
    .map((input) => checked(input, warn, mistakes));
}

/** A chart or a Kustomization may hide pods, so to pass one over is worth a warning. */
function parseFoundFile(text: string, path: string, warn: Warn, { mistakes, note }: FolderOptions): Input[] {
  const syntax = new Mistakes();
  const documents = parseDocuments(text, path, syntax);
  if (isKustomization(path))
    warn(`${path}: a Kustomization is not applied; pipe in the output of kustomize build`);
  else if (!syntax.isEmpty && readsLikeChart(text))
    warn(`${path}: passed over, as a chart's template; pipe in the output of helm template`);
  else if (!syntax.isEmpty && (readsLikeManifest(text) || hasObjects(documents)))
    return parseInputs(text, path, warn, mistakes);
  else if (hasObjects(documents)) return inputsOf(documents, warn, mistakes);
  else note(`${path}: passed over, as it is no manifest`);
  return [];
}

interface ReadOptions extends FolderOptions {
  /** Takes the mistakes inside one document, in place of `mistakes`, which then has only those of whole files. */
  objectMistakes: Mistakes;
}

/** Every object in some files and folders, or in standard input for `-`. Without `mistakes`, it throws if there is any. */
export async function readInputs(
  paths: readonly string[],
  warn: Warn,
  given: Partial<ReadOptions> = {},
): Promise<Input[]> {
  const { recursive = false, mistakes = new Mistakes(), note = warn, objectMistakes = mistakes } = given;
  const options = { recursive, mistakes, note, warn };
  const files = paths.flatMap((one) => filesAt(one, options));
  if (files.reduce((sum, { size }) => sum + size, 0) > MAX_TOTAL_BYTES)
    throw new InputError(
      paths.join(', '),
      `holds more than ${MAX_TOTAL_BYTES / 2 ** 20} MiB in all; read fewer files at once`,
    );
  const byFile: Input[][] = [];
  const empty: string[] = [];
  for (const { path, isInFolder } of files) {
    const own = new Mistakes();
    try {
      const text = await readText(path);
      const found = isInFolder
        ? parseFoundFile(text, path, warn, { ...options, mistakes: own })
        : parseInputs(text, nameOf(path), warn, own);
      byFile.push(found);
      if (found.length === 0 && own.isEmpty && !isInFolder) empty.push(nameOf(path));
    } catch (error) {
      mistakes.take(error);
    }
    if (!own.isEmpty) objectMistakes.take(own.toError());
  }
  const inputs = byFile.flat();
  if (inputs.length === 0 && mistakes.isEmpty && objectMistakes.isEmpty)
    mistakes.add(paths.map(nameOf).join(', '), 'holds no object');
  // A chart may rightly render nothing, but so does one that fails.
  else for (const name of empty) warn(`${name} holds no object`);
  if (!given.mistakes) mistakes.throwIfAny();
  return inputs;
}

/** What a schema finds wrong in a value. */
export const issuesOf = (error: z.ZodError, value: unknown): { path: Path; cause: string }[] =>
  error.issues.map((issue) => {
    const path = issue.path.filter((step) => typeof step !== 'symbol');
    return { path, cause: `${formatPath(path)}: ${causeOf(issue, valueAt(value, path))}` };
  });

/** Reads an input by a schema, and throws everything that is wrong in it, each at its line. */
export function parseAs<T>(schema: z.ZodType<T>, { value, where }: Located): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const mistakes = new Mistakes();
  for (const { path, cause } of issuesOf(result.error, value)) mistakes.add(where(path), cause);
  throw mistakes.toError();
}

/** Reads every input of one kind by a schema. `kind` is a kind key. */
export const parseAllOf = <T>(inputs: readonly Input[], kind: string, schema: z.ZodType<T>): T[] =>
  inputs.filter((input) => input.kind === kind).map((input) => parseAs(schema, input));
