import { GRANT_POLICIES } from '../api/creation-policy.ts';
import { ANNOTATIONS, LABELS } from '../api/keys.ts';
import { includesAll } from '../api/object.ts';
import { amountToJson } from '../api/quantity.ts';
import { isAutoCreated } from '../api/quota-claim.ts';
import { GRANTS, type ResourceGrant } from '../api/resource-grant.ts';
import { objectKey, typeMetaOf } from '../api/resource.ts';
import { canonicalJson, compareText } from '../api/text.ts';
import { FieldError } from '../cel/fields.ts';
import { governs } from '../quota/compiled-policy.ts';
import type { CreationPolicy } from '../quota/creation-policy.ts';
import { derivedName } from '../quota/quota-claim-name.ts';
import { kindsNotSynced, policyNotSynced } from '../state/not-synced.ts';
import { INPUT_KINDS } from '../state/kind-caches.ts';
import type { View } from '../state/view.ts';
import { anyChange, forEachWhileLeading, type Controller, type LeaderContext } from './controller.ts';

const policyKeyOf = ({ metadata }: ResourceGrant) => metadata.annotations?.[ANNOTATIONS.source];

/**
 * The ResourceGrants that GrantCreationPolicies call for. If a templated name is taken, the derived name is
 * used.
 */
export function desiredGrants(view: View) {
  const earned = [...view.usage.earnedGrants]
    .sort(([a], [b]) => compareText(objectKey(a), objectKey(b)))
    .flatMap(([entry, grants]) => grants.map((grant) => ({ entry, ...grant })));
  const names = new Set<string>();
  return earned.flatMap(({ entry, policy, result }) => {
    if (result instanceof FieldError) return [];
    const isFree = (name: string) => {
      const stored = view.grants.get(name);
      return !names.has(name) && (!stored || (isAutoCreated(stored) && policyKeyOf(stored) === policy.key));
    };
    const name = [result.name, derivedName(policy, entry)].find((one) => one !== undefined && isFree(one));
    if (name === undefined) return [];
    names.add(name);
    const metadata = {
      name,
      labels: { ...result.labels, [LABELS.autoCreated]: 'true' },
      annotations: { ...result.annotations, [ANNOTATIONS.source]: policy.key },
      ownerReferences: [{ ...typeMetaOf(GRANT_POLICIES), name: policy.name, uid: policy.metadata.uid }],
    };
    const allowances = [...result.amounts].map(([resourceType, amount]) => ({
      resourceType,
      amount: amountToJson(amount),
    }));
    return [{ metadata, spec: { consumer: result.consumer, allowances } }];
  });
}

/**
 * The GrantCreationPolicies whose trigger kind is not synced. Their grants must not be deleted, because the
 * view may be missing triggers.
 */
function unsyncedPolicies(view: View): Set<string> {
  const policies = [...view.policies.grantPolicies.values()].flat();
  const isUncounted = (policy: CreationPolicy) =>
    view.usage.uncounted.keys().some((name) => governs(policy, view.namespaces.get(name)));
  return new Set(
    policies
      .filter(
        (one) =>
          kindsNotSynced(view.kinds, [one.triggerKind]) ??
          policyNotSynced(view.kinds, one) ??
          isUncounted(one),
      )
      .map(({ key }) => key),
  );
}

/**
 * Creates, updates and deletes the ResourceGrants of GrantCreationPolicies as their trigger objects change.
 */
export function generatedGrantController(leader: LeaderContext): Controller {
  const { view, client } = leader;
  return {
    name: 'generated-grants',
    minInterval: 250,
    needs: [...INPUT_KINDS, GRANT_POLICIES.key],
    inputs: anyChange,
    async reconcile() {
      const wanted = desiredGrants(view);
      const names = new Set(wanted.map(({ metadata }) => metadata.name));
      const spared = unsyncedPolicies(view);
      const stale = view.grants
        .all()
        .filter(
          (grant) =>
            isAutoCreated(grant) && !names.has(grant.metadata.name) && !spared.has(policyKeyOf(grant) ?? ''),
        );

      // Delete before creating. A limit that is briefly too low is safe, but old and new grants together
      // would raise it.
      await forEachWhileLeading(leader, stale, ({ metadata: { name, resourceVersion } }) =>
        client.delete(GRANTS, { name }, { preconditions: { resourceVersion } }),
      );
      await forEachWhileLeading(leader, wanted, async ({ metadata, spec }) => {
        const stored = view.grants.get(metadata.name);
        if (!stored) return client.create(GRANTS, { metadata, spec });
        const { labels, annotations, resourceVersion } = stored.metadata;
        const described =
          includesAll(labels, metadata.labels) && includesAll(annotations, metadata.annotations);
        if (described && canonicalJson(stored.spec) === canonicalJson(spec)) return undefined;
        return client.update(GRANTS, { metadata: { ...metadata, resourceVersion }, spec });
      });
      return {};
    },
  };
}
