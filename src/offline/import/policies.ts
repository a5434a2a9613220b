// Limits as ResourceRegistrations and ClaimCreationPolicies.
import { groupBy } from '../../api/collections.ts';
import { CLAIM_POLICIES } from '../../api/creation-policy.ts';
import type { JsonObject } from '../../api/object.ts';
import { REGISTRATIONS } from '../../api/resource-registration.ts';
import { DRA_CLAIMS, PODS } from '../../api/resource.ts';
import { consumerKey } from '../../quota/account.ts';
import { manifestOf, type Conversion } from './conversion.ts';
import type { Definitions } from './grants.ts';
import { conditionsOf, consumerOf, layersOf, selectorOf, type Layer } from './layers.ts';
import { union, type Limit } from './limit.ts';
import { measureKey } from './measure.ts';
import { typeName, type Names } from './names.ts';

/** A policy has one consumer, so each pool gets a limit of its own, over the namespaces of all its queues. So does each department that may use less. */
function limitsOfPools(limits: readonly Limit[]): Limit[] {
  const members = limits.flatMap((limit) => {
    if (!limit.lending) return [];
    const { pool, departments } = limit.lending;
    const limiting = [...departments.filter(({ amount }) => amount < pool.amount), pool];
    return limiting.map((one) => ({ ...limit, pool: one }));
  });
  return [...groupBy(members, ({ pool }) => consumerKey(pool)).values()].map((same) => {
    const [{ measure, whenExhausted, payer, pool }] = same;
    const namespaces = union(same.map((one) => one.payer.namespaces)) ?? payer.namespaces;
    return {
      measure,
      whenExhausted,
      amount: pool.amount,
      payer: { kind: pool.kind, name: pool.name, namespaces },
    };
  });
}

function policyOf(type: string, layer: Layer, names: Names): JsonObject {
  const [{ measure, payer, whenExhausted }] = layer;
  const wanted = payer.kind === 'Namespace' ? type : `${type}.${typeName(payer.kind)}`;
  const conditions = [...conditionsOf(layer), ...measure.conditions];
  return manifestOf(CLAIM_POLICIES, names.of(CLAIM_POLICIES.kind, wanted, [type, consumerKey(payer)]), {
    trigger: measure.trigger,
    namespaceSelector: selectorOf(layer),
    matchConditions: conditions.length > 0 ? conditions : undefined,
    whenExhausted: whenExhausted === 'Warn' ? 'Warn' : undefined,
    claim: { consumer: consumerOf(layer), requests: [{ resourceType: type, amount: measure.amount }] },
  });
}

function noteEffects(limits: readonly Limit[], { note }: Conversion): void {
  const distinct = (texts: string[]) => [...new Set(texts)].join(', ');
  const typesOf = (some: Limit[]) => distinct(some.map(({ measure }) => measure.type));
  const unwatched = distinct(
    limits
      .map(({ measure }) => measure.trigger.kind)
      .filter((kind) => ![PODS.kind, DRA_CLAIMS.kind].includes(kind)),
  );
  const waited = typesOf(limits.filter(({ whenExhausted }) => whenExhausted === 'Queue'));
  const lent = typesOf(limits.filter(({ lending }) => lending));
  const flavored = typesOf(limits.filter(({ flavors = [] }) => flavors.length > 1));
  if (unwatched)
    note(`Berth must be allowed to read ${unwatched}: add them to the chart's rbac.governedKinds`);
  if (waited)
    note(`a pod past its queue's limit on ${waited} is refused, and does not wait, unless it is gated`);
  if (lent)
    note(
      `only a DeviceProfile takes back what it lends, so no queue is guaranteed its share of ${lent}: each may use its share and what it could borrow, while its pool has room`,
    );
  if (flavored) note(`the flavors of ${flavored} were added up, so no flavor has a limit of its own`);
}

export function policiesOf(limits: readonly Limit[], conversion: Conversion): Definitions {
  const { names } = conversion;
  noteEffects(limits, conversion);
  const byMeasure = [...groupBy(limits, ({ measure }) => measureKey(measure))].map(([key, same]) => {
    const [{ measure }] = same;
    return {
      type: names.ofType(measure.type, [key]),
      unit: measure.unit,
      all: [...same, ...limitsOfPools(same)],
    };
  });
  return {
    manifests: byMeasure.flatMap(({ type, unit, all }) => [
      manifestOf(REGISTRATIONS, type, { unit }),
      ...layersOf(all).map((layer) => policyOf(type, layer, names)),
    ]),
    allowances: byMeasure.flatMap(({ type, unit, all }) =>
      all.map(({ payer, amount }) => ({ to: payer, type, amount, unit })),
    ),
  };
}
