import { z } from 'zod';
import { groupBy } from '../../api/collections.ts';
import { DEVICE_PROFILES } from '../../api/device-profile.ts';
import { deviceClass, resourceSlice } from '../../api/dra.ts';
import { metadata, metadataOf, valueAt, type JsonObject } from '../../api/object.ts';
import { node } from '../../api/pod.ts';
import {
  DEVICE_CLASSES,
  kindKey,
  NAMESPACES,
  NODES,
  objectKey,
  RESOURCE_QUOTAS,
  SLICES,
} from '../../api/resource.ts';
import { canonicalJson } from '../../api/text.ts';
import { Mistakes } from '../input/input-error.ts';
import { parseAs, type Input } from '../input/manifests.ts';
import { readCapsule, withoutCapsuleCopies } from './capsule.ts';
import { readEach, type Conversion } from './conversion.ts';
import { profilesOf } from './devices.ts';
import { grantsOf } from './grants.ts';
import { CONVERTED_KINDS } from './kinds.ts';
import { readKueue } from './kueue.ts';
import { strictest } from './limit.ts';
import { convertMilo, isMilo } from './milo.ts';
import { Names } from './names.ts';
import { readResourceQuotas } from './native.ts';
import { readClusterQuotas, UNGROUPED_CLUSTER_QUOTAS } from './openshift.ts';
import { policiesOf } from './policies.ts';
import { namespaceName } from './reading.ts';
import { refusalOf } from './validity.ts';
import { readVolcano } from './volcano.ts';

/** These hold no quota, but say who pays, and what the devices are. */
const CONTEXT = [
  { kind: NAMESPACES, schema: z.object({ metadata: metadata.extend({ name: namespaceName }) }) },
  { kind: DEVICE_PROFILES, schema: DEVICE_PROFILES.schema },
  { kind: NODES, schema: node },
  { kind: SLICES, schema: resourceSlice },
  { kind: DEVICE_CLASSES, schema: deviceClass },
];
export const CONTEXT_KINDS = CONTEXT.map(({ kind }) => kind);

const READ = new Set(
  [RESOURCE_QUOTAS, UNGROUPED_CLUSTER_QUOTAS, ...CONVERTED_KINDS, ...CONTEXT_KINDS].map(kindKey),
);
const isRead = (input: Input) => READ.has(input.kind) || isMilo(input);

const withMetadata = z.object({ metadata: metadata.prefault({}) });

/** Leaves out the objects whose metadata has a mistake, and those of the context that have any. */
const readable = (inputs: readonly Input[], conversion: Conversion): Input[] =>
  readEach(inputs, conversion, (input) => {
    parseAs<unknown>(CONTEXT.find(({ kind }) => kindKey(kind) === input.kind)?.schema ?? withMetadata, input);
    return input;
  });

/** Of two objects with one name, the last counts, as it would after `kubectl apply`. Of two ResourceQuotas, the least does. */
function withoutRepeats(inputs: readonly Input[], { note }: Conversion): Input[] {
  const identityOf = (input: Input) => {
    const { namespace, name } = metadataOf(input.value);
    return name && input.kind !== kindKey(RESOURCE_QUOTAS)
      ? objectKey({ kind: input.kind, namespace, name })
      : input;
  };
  return [...groupBy(inputs, identityOf).values()].map((same) =>
    same.reduce((earlier, later) => {
      if (canonicalJson(earlier.value.spec) !== canonicalJson(later.value.spec))
        note(
          `${earlier.where()}: passed over, as the ${later.value.kind} at ${later.where()} has the same name`,
        );
      return later;
    }),
  );
}

export interface Imported {
  manifests: JsonObject[];
  /** All that was not carried over, or was changed on the way. */
  notes: string[];
}

const profileNamesIn = (inputs: readonly Input[]): string[] =>
  inputs
    .map(({ kind, value }) => kind === DEVICE_PROFILES.key && valueAt(value, ['metadata', 'name']))
    .filter((name) => typeof name === 'string');

function convert(given: readonly Input[], defaultNamespace: string, mistakes: Mistakes): Imported {
  const inputs = given.filter((input) => isRead(input) && !input.mistakenFields);
  const notes = new Set<string>();
  const start: Conversion = {
    inputs,
    defaultNamespace,
    names: new Names(),
    note: (text) => notes.add(text),
    mistakes,
  };
  const distinct = { ...start, inputs: withoutRepeats(readable(inputs, start), start) };
  // Under the name of a profile that was left out, the output would erase that profile when it is applied.
  const kept = profileNamesIn(distinct.inputs);
  for (const name of profileNamesIn(given).filter((one) => !kept.includes(one)))
    start.names.ofType(name, ['left out', name]);
  const conversion = { ...distinct, inputs: withoutCapsuleCopies(distinct) };

  const readers = [readResourceQuotas, readClusterQuotas, readCapsule, readKueue, readVolcano];
  const limits = strictest(
    readers.flatMap((read) => read(conversion)),
    conversion.note,
  );
  const profiles = profilesOf(limits, conversion);
  const policies = policiesOf(profiles.rest, conversion);
  const manifests = [
    ...profiles.manifests,
    ...policies.manifests,
    ...grantsOf([...profiles.allowances, ...policies.allowances], conversion.names),
    ...convertMilo(conversion),
  ];
  return { manifests, notes: [...notes] };
}

/** Converts again if Berth would refuse the result, without each object that it would refuse even alone. */
function convertAcceptably(inputs: readonly Input[], defaultNamespace: string, mistakes: Mistakes): Imported {
  const whole = convert(inputs, defaultNamespace, mistakes);
  if (refusalOf(whole.manifests) === undefined) return whole;
  const acceptable = inputs.filter((input) => {
    const refusal = refusalOf(convert([input], defaultNamespace, new Mistakes()).manifests);
    if (refusal !== undefined) mistakes.add(input.where(), refusal);
    return refusal === undefined;
  });
  const rest = convert(acceptable, defaultNamespace, mistakes);
  const refusal = refusalOf(rest.manifests);
  if (refusal !== undefined)
    throw new Error(`${refusal}; select the namespaces by one label, or import fewer quotas`);
  return rest;
}

/**
 * Berth's objects for every quota among the inputs. `mistakes` has any that were found in reading them. An object with
 * a mistake is left out, with a note. It is an error only if there is then nothing to import.
 */
export function convertQuotas(
  given: readonly Input[],
  defaultNamespace: string,
  mistakes = new Mistakes(),
): Imported {
  const { manifests, notes } = convertAcceptably(given, defaultNamespace, mistakes);
  if (manifests.length === 0) mistakes.throwIfAny();

  const others = new Set(given.filter((input) => !isRead(input)).map(({ kind }) => kind));
  if (others.size > 0)
    notes.push(`passed over, as they are no quota that import reads: ${[...others].join(', ')}`);
  // These come last, where they are seen, since each may be a limit that is missing from the output.
  notes.push(...mistakes.messages.map((text) => `an object was left out: ${text}`));
  return { manifests, notes };
}
