// How another tool's object is read: one with a mistake is left out, and a field that is not read is noted.
import { z } from 'zod';
import { formatPath, isObject, messageOf, metadata, valueAt, type Path } from '../../api/object.ts';
import { MAX_AMOUNT, parseAmount } from '../../api/quantity.ts';
import type { GroupKind } from '../../api/resource.ts';
import { DNS_SUBDOMAIN, labelSelector, selectorProblems } from '../../api/selector.ts';
import { parseAs, type Input } from '../input/manifests.ts';
import { inputsOf, readEach, type Conversion, type Note } from './conversion.ts';

export const objectName = z
  .string()
  .max(253)
  .regex(DNS_SUBDOMAIN, 'must be a name of lower-case letters, digits, "-" and "."');

export const namespaceName = z
  .string()
  .regex(
    /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/,
    'must be a name of at most 63 lower-case letters, digits and "-"',
  );

/** Go's clients write an unset reference as empty text. */
const optional = (name: z.ZodString) =>
  z.preprocess((value) => (value === '' ? undefined : value), name.optional());

export const optionalName = optional(objectName);

export const quantity = z
  .union([z.string(), z.number()], 'must be a quantity such as 8, 500m or 80Gi')
  .transform((value, context) => {
    try {
      const amount = parseAmount(value);
      if (amount < 0n) throw new RangeError('cannot be negative');
      if (amount > MAX_AMOUNT) throw new RangeError('is too large; it may have at most 30 digits');
      return amount;
    } catch (error) {
      context.addIssue(messageOf(error));
      return z.NEVER;
    }
  });

export const quantities = z.record(z.string(), quantity).default({});

/** Strict, because a selector whose field is misspelt would select every namespace. */
export const selector = z.strictObject(labelSelector.shape).superRefine((value, context) => {
  for (const { message } of selectorProblems(value, '')) context.addIssue(message);
});

const saysNothing = (value: unknown): boolean =>
  value === null || value === '' || (typeof value === 'object' && Object.values(value).every(saysNothing));

/** The paths of the fields in `value` that the parsed result `read` dropped. */
function unread(value: unknown, read: unknown, path: Path): string[] {
  if (read === undefined) return value === undefined || saysNothing(value) ? [] : [formatPath(path)];
  const steps: Path = Array.isArray(value) ? [...value.keys()] : isObject(value) ? Object.keys(value) : [];
  return steps.flatMap((step) => unread(valueAt(value, [step]), valueAt(read, [step]), [...path, step]));
}

export function noteUnread({ value }: Input, spec: unknown, note: Note): void {
  const known = ['apiVersion', 'kind', 'metadata', 'spec', 'status'];
  const left = [
    ...unread(value.spec, spec, ['spec']),
    ...Object.keys(value).filter((key) => !known.includes(key)),
  ];
  if (left.length > 0) note(`not carried over, as Berth has no such field: ${left.join(', ')}`);
}

export interface Source<T> {
  input: Input;
  name: string;
  /** Empty for a cluster-scoped object. */
  namespace: string;
  spec: T;
  /** Starts each note with the object's kind and name. */
  note: Note;
}

const sourceMetadata = metadata.extend({ name: objectName, namespace: optional(namespaceName) });

function readSource<T>(
  input: Input,
  schema: z.ZodType<T>,
  conversion: Conversion,
  namespaced: boolean,
): Source<T> {
  const { metadata: meta, spec } = parseAs(
    z.object({
      metadata: sourceMetadata,
      spec: z.preprocess((value) => value ?? {}, schema),
    }),
    input,
  );
  const namespace = namespaced ? (meta.namespace ?? conversion.defaultNamespace) : '';
  const note: Note = (text) => {
    conversion.note(`${input.value.kind} ${namespace ? `${namespace}/` : ''}${meta.name}: ${text}`);
  };
  if (namespaced && meta.namespace === undefined)
    conversion.note(
      `${input.where()}: ${input.value.kind} ${meta.name} names no namespace, so ${namespace} was taken; set another with -n`,
    );
  noteUnread(input, spec, note);
  return { input, name: meta.name, namespace, spec, note };
}

/** The objects of one kind whose spec fits the schema. */
export const readSources = <T>(
  conversion: Conversion,
  kind: GroupKind & { namespaced: boolean },
  schema: z.ZodType<T>,
): Source<T>[] =>
  readEach(inputsOf(conversion, kind), conversion, (input) =>
    readSource(input, schema, conversion, kind.namespaced),
  );
