import { GRANT_POLICIES } from '../api/creation-policy.ts';
import { ANNOTATIONS, LABELS } from '../api/names.ts';
import { includesAll } from '../api/object.ts';
import { amountToJson } from '../api/quantity.ts';
import { isAutoCreated } from '../api/resource-claim.ts';
import { GRANTS, type ResourceGrant } from '../api/resource-grant.ts';
import { objectKey, typeMetaOf } from '../api/resource.ts';
import { canonical, compareText } from '../api/text.ts';
import { FieldError } from '../cel/fields.ts';
import { derivedName } from '../quota/claim-name.ts';
import { obstacleIn, uncounted } from '../state/obstacle.ts';
import { INPUTS, type View } from '../state/view.ts';
import { eachInTurn, type Controller, type Term } from './controller.ts';

const sourceOf = ({ metadata }: ResourceGrant) => metadata.annotations?.[ANNOTATIONS.source];

/** The grants that objects have earned, by name. Where a name is taken, the derived one is used. */
export function earnedGrants(view: View) {
  const earned = [...view.usage.awarded]
    .sort(([a], [b]) => compareText(objectKey(a), objectKey(b)))
    .flatMap(([entry, awards]) => awards.map((award) => ({ entry, ...award })));
  const names = new Set<string>();
  return earned.flatMap(({ entry, policy, outcome }) => {
    if (outcome instanceof FieldError) return [];
    const isFree = (name: string) => {
      const stored = view.grants.get(name);
      return !names.has(name) && (!stored || (isAutoCreated(stored) && sourceOf(stored) === policy.key));
    };
    const name = [outcome.name, derivedName(policy, entry)].find((one) => one !== undefined && isFree(one));
    if (name === undefined) return [];
    names.add(name);
    const metadata = {
      name,
      labels: { ...outcome.labels, [LABELS.autoCreated]: 'true' },
      annotations: { ...outcome.annotations, [ANNOTATIONS.source]: policy.key },
      ownerReferences: [{ ...typeMetaOf(GRANT_POLICIES), name: policy.name, uid: policy.metadata.uid }],
    };
    const allowances = [...outcome.amounts].map(([resourceType, amount]) => ({
      resourceType,
      amount: amountToJson(amount),
    }));
    return [{ metadata, spec: { consumer: outcome.consumer, allowances } }];
  });
}

/** The policies whose grants must be left as they are, because the view cannot yet say which they should be. */
function undecided(view: View): Set<string> {
  const policies = [...view.policies.grantPolicies.values()].flat();
  return new Set(
    policies.filter((one) => obstacleIn(view, [one.governed]) ?? uncounted(view, one)).map(({ key }) => key),
  );
}

/** Makes a grant follow the object that earned it, and go with it. */
export function generatedGrants(term: Term): Controller {
  const { view, client } = term;
  return {
    name: 'generated-grants',
    soonest: 250,
    latest: 5000,
    async reconcile() {
      if (obstacleIn(view, [...INPUTS, GRANT_POLICIES.key])) return;
      const wanted = earnedGrants(view);
      const names = new Set(wanted.map(({ metadata }) => metadata.name));
      const spared = undecided(view);
      const stale = view.grants
        .all()
        .filter(
          (grant) =>
            isAutoCreated(grant) && !names.has(grant.metadata.name) && !spared.has(sourceOf(grant) ?? ''),
        );

      // Stale grants go first: a moment with too little is safe, and one with both old and new is not.
      await eachInTurn(term, stale, ({ metadata: { name, resourceVersion } }) =>
        client.delete(GRANTS, { name }, { preconditions: { resourceVersion } }),
      );
      await eachInTurn(term, wanted, async ({ metadata, spec }) => {
        const stored = view.grants.get(metadata.name);
        if (!stored) return client.create(GRANTS, { metadata, spec });
        const { labels, annotations, resourceVersion } = stored.metadata;
        const described =
          includesAll(labels, metadata.labels) && includesAll(annotations, metadata.annotations);
        if (described && canonical(stored.spec) === canonical(spec)) return undefined;
        return client.update(GRANTS, { metadata: { ...metadata, resourceVersion }, spec });
      });
    },
  };
}
