import { z } from 'zod';
import { metadataOf, ownValue } from '../../api/object.ts';
import { kindKey, RESOURCE_QUOTAS } from '../../api/resource.ts';
import { LABEL_VALUE } from '../../api/selector.ts';
import { listSome } from '../../api/text.ts';
import type { Input } from '../input/manifests.ts';
import { inputsOf, type Conversion } from './conversion.ts';
import { GLOBAL_QUOTAS, TENANTS } from './kinds.ts';
import { labelled, selected, type Limit } from './limit.ts';
import { limitsOfQuota, quotaSpec } from './native.ts';
import { objectName, readSources, selector, type Source } from './reading.ts';

/** Capsule puts this on each namespace of a tenant. */
const TENANT_LABEL = 'capsule.clastix.io/tenant';
const COUNT_ANNOTATION_PREFIX = 'quota.resources.capsule.clastix.io/';

const tenant = z.object({
  resourceQuotas: z
    .object({
      scope: z.enum(['Tenant', 'Namespace']).default('Tenant'),
      items: z.array(quotaSpec).default([]),
    })
    .prefault({}),
  rules: z
    .array(
      z.object({
        namespaceSelector: selector.optional(),
        quota: z.array(quotaSpec.extend({ name: objectName })).default([]),
      }),
    )
    .default([]),
  // None of its fields is read, so that the note names `quota`, the limit on namespaces, by itself.
  namespaceOptions: z.object({}).optional(),
});

function limitsOfTenant(
  { input, name, spec, note }: Source<z.infer<typeof tenant>>,
  conversion: Conversion,
): Limit[] {
  if (!LABEL_VALUE.test(name)) {
    conversion.mistakes.add(
      input.where(['metadata', 'name']),
      'metadata.name: must be at most 63 characters, as it is the value of a label',
    );
    return [];
  }
  for (const key of Object.keys(metadataOf(input.value).annotations ?? {}))
    if (key.startsWith(COUNT_ANNOTATION_PREFIX))
      note(`${key} was not carried over: it needs a ClaimCreationPolicy written by hand`);

  const { scope, items } = spec.resourceQuotas;
  if (items.length === 0 && spec.rules.every(({ quota }) => quota.length === 0))
    note('it has no quota on resources');
  const whole = { kind: TENANTS.kind, name, namespaces: labelled(TENANT_LABEL, [name]) };
  // Not the kind Namespace, whose grants would add to those of the namespace's own ResourceQuotas.
  const payer = scope === 'Tenant' ? whole : { ...whole, kind: 'TenantNamespace', perNamespace: true };
  const ofRules = spec.rules.flatMap(({ namespaceSelector, quota }, i) =>
    quota.flatMap((one) => {
      const own = { key: TENANT_LABEL, operator: 'In' as const, values: [name] };
      const matchExpressions = [own, ...(namespaceSelector?.matchExpressions ?? [])];
      const namespaces = selected({ ...namespaceSelector, matchExpressions });
      const part = { ...whole, name: `${name}/rule-${i + 1}`, namespaces };
      return limitsOfQuota(one, namespaceSelector ? part : whole, note, conversion);
    }),
  );
  return [...items.flatMap((item) => limitsOfQuota(item, payer, note, conversion)), ...ofRules];
}

const globalQuota = z.object({ namespaceSelectors: z.array(selector).default([]), quota: quotaSpec });

function limitsOfGlobalQuota(
  { name, spec, note }: Source<z.infer<typeof globalQuota>>,
  conversion: Conversion,
): Limit[] {
  const { length } = spec.namespaceSelectors;
  if (length !== 1) {
    note(`was not carried over: it has ${length} namespaceSelectors, and a policy takes one`);
    return [];
  }
  const payer = { kind: GLOBAL_QUOTAS.kind, name, namespaces: selected(spec.namespaceSelectors[0]) };
  return limitsOfQuota(spec.quota, payer, note, conversion);
}

export const readCapsule = (conversion: Conversion): Limit[] => [
  ...readSources(conversion, TENANTS, tenant).flatMap((one) => limitsOfTenant(one, conversion)),
  ...readSources(conversion, GLOBAL_QUOTAS, globalQuota).flatMap((one) =>
    limitsOfGlobalQuota(one, conversion),
  ),
];

/** The Tenant or GlobalResourceQuota that Capsule made a quota from, as `Kind name`. */
function makerOf({ kind, value }: Input): string | undefined {
  if (kind !== kindKey(RESOURCE_QUOTAS) && kind !== kindKey(GLOBAL_QUOTAS)) return undefined;
  const label = (key: string) => ownValue(metadataOf(value).labels, key);
  const global = kind === kindKey(RESOURCE_QUOTAS) && label('projectcapsule.dev/global-resource-quota');
  if (global) return `${GLOBAL_QUOTAS.kind} ${global}`;
  const isMade = label('capsule.clastix.io/resource-quota') ?? label('projectcapsule.dev/rule-quota');
  const owner = label('projectcapsule.dev/tenant') ?? label(TENANT_LABEL);
  return isMade !== undefined && owner ? `${TENANTS.kind} ${owner}` : undefined;
}

/** Leaves out the quotas that Capsule made from another input. It rewrites their limits as usage moves. */
export function withoutCapsuleCopies(conversion: Conversion): Input[] {
  const describe = ({ value }: Input) => {
    const { namespace, name } = metadataOf(value);
    return `${value.kind} ${namespace ? `${namespace}/` : ''}${name}`;
  };
  const makers = new Set(
    [TENANTS, GLOBAL_QUOTAS].flatMap((kind) => inputsOf(conversion, kind)).map(describe),
  );
  const copies = new Set<Input>();
  for (const input of conversion.inputs) {
    const maker = makerOf(input);
    if (maker === undefined) continue;
    if (makers.has(maker)) copies.add(input);
    else
      conversion.note(
        `${describe(input)}: Capsule made it from ${maker}, so its limits may be only what was left of those; import that too`,
      );
  }
  if (copies.size > 0)
    conversion.note(
      `passed over, as Capsule made them from another input: ${listSome([...copies].map(describe))}`,
    );
  return conversion.inputs.filter((input) => !copies.has(input));
}
