// ResourceQuotas, and the spec that OpenShift and Capsule borrow from them.
import { z } from 'zod';
import { DEFAULT_INSTALLATION, exemptNamespaces } from '../../api/names.ts';
import { RESOURCE_QUOTAS } from '../../api/resource.ts';
import { type Conversion, type Note } from './conversion.ts';
import { labelled, NAME_LABEL, type Limit, type Payer } from './limit.ts';
import { measureOfQuotaKey } from './measure.ts';
import { quantities, readSources } from './reading.ts';
import { scopeRequirement, withScopes } from './scopes.ts';

export const quotaSpec = z.object({
  hard: quantities,
  scopes: z.array(z.string()).default([]),
  scopeSelector: z.object({ matchExpressions: z.array(scopeRequirement).default([]) }).prefault({}),
});

export function limitsOfQuota(
  { hard, scopes, scopeSelector }: z.infer<typeof quotaSpec>,
  payer: Payer,
  note: Note,
  conversion: Conversion,
): Limit[] {
  const requirements = [
    ...scopes.map((scopeName) => ({ scopeName, operator: 'Exists' as const, values: [] })),
    ...scopeSelector.matchExpressions,
  ];
  if (Object.keys(hard).length === 0) note('a quota with nothing under hard limits nothing');
  if (requirements.some(({ scopeName }) => scopeName === 'VolumeAttributesClass'))
    note(
      'a PersistentVolumeClaim is counted by the VolumeAttributesClass in its spec, and not by those in its status',
    );
  return Object.entries(hard).flatMap(([key, amount]): Limit[] => {
    const whole = measureOfQuotaKey(key);
    const measure = typeof whole === 'string' ? whole : withScopes(whole, requirements);
    if (typeof measure === 'string') {
      note(`${key} was not carried over: ${measure}`);
      return [];
    }
    if (/^(requests\.)?(cpu|memory)$/.test(key))
      conversion.note(
        'a quota on cpu or memory refuses a container that requests none, and Berth admits it at no cost; give those namespaces a LimitRange with default requests',
      );
    return [{ measure, payer, amount, whenExhausted: 'Deny' }];
  });
}

export const readResourceQuotas = (conversion: Conversion): Limit[] =>
  readSources(conversion, RESOURCE_QUOTAS, quotaSpec).flatMap(({ namespace, spec, note }) => {
    if (exemptNamespaces(DEFAULT_INSTALLATION).includes(namespace)) {
      note(`was not carried over: Berth never governs ${namespace}`);
      return [];
    }
    const payer = { kind: 'Namespace', name: namespace, namespaces: labelled(NAME_LABEL, [namespace]) };
    return limitsOfQuota(spec, payer, note, conversion);
  });
