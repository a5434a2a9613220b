import { groupBy } from '../../api/collections.ts';
import { GRANT_POLICIES } from '../../api/creation-policy.ts';
import type { Consumer } from '../../api/fields.ts';
import type { JsonObject } from '../../api/object.ts';
import { formatAmount, MAX_AMOUNT, smaller, type DisplayUnit } from '../../api/quantity.ts';
import { GRANTS } from '../../api/resource-grant.ts';
import { NAMESPACES, typeMetaOf } from '../../api/resource.ts';
import { consumerKey } from '../../quota/account.ts';
import { manifestOf } from './conversion.ts';
import { total, type Payer } from './limit.ts';
import { typeName, type Names } from './names.ts';

export interface Allowance {
  to: Consumer & Partial<Payer>;
  type: string;
  amount: bigint;
  unit?: DisplayUnit;
}

/** Some of Berth's objects, and what must be granted for them. */
export interface Definitions {
  manifests: JsonObject[];
  allowances: Allowance[];
}

/** The most that one grant can have. */
const MAX_ALLOWANCES = 64;

function grantOf(to: Allowance['to'], allowances: JsonObject[], part: number, names: Names): JsonObject {
  const { kind, name, namespaces, perNamespace } = to;
  const wanted = `imported-${kind === 'Namespace' ? name : typeName(`${kind}-${name}`)}`;
  const nameOf = (of: string) => names.of(of, wanted, [kind, name, String(part)]);
  if (!perNamespace || !namespaces || !('key' in namespaces))
    return manifestOf(GRANTS, nameOf(GRANTS.kind), { consumer: { kind, name }, allowances });
  return manifestOf(GRANT_POLICIES, nameOf(GRANT_POLICIES.kind), {
    trigger: typeMetaOf(NAMESPACES),
    namespaceSelector: {
      matchExpressions: [{ key: namespaces.key, operator: 'In', values: namespaces.values }],
    },
    grant: { consumer: { kind, name: '{{ trigger.metadata.name }}' }, allowances },
  });
}

/** An amount as a person would write it in a manifest. */
export function amountOf(amount: bigint, unit?: DisplayUnit): number | string {
  const text = formatAmount(smaller(amount, MAX_AMOUNT), unit);
  return /^\d{1,15}$/.test(text) ? Number(text) : text;
}

/** One grant for each consumer. Its allowances of one type add up. */
export const grantsOf = (all: readonly Allowance[], names: Names): JsonObject[] =>
  [...groupBy(all, ({ to }) => consumerKey(to)).values()].flatMap((own) => {
    const allowances = [...groupBy(own, ({ type }) => type)].map(([resourceType, same]) => ({
      resourceType,
      amount: amountOf(total(same.map(({ amount }) => amount)), same[0].unit),
    }));
    const parts = groupBy(allowances.entries(), ([i]) => Math.floor(i / MAX_ALLOWANCES));
    return [...parts].map(([part, some]) =>
      grantOf(
        own[0].to,
        some.map(([, allowance]) => allowance),
        part,
        names,
      ),
    );
  });
