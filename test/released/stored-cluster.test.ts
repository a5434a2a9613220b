// Today's code takes over a cluster that a release left, and comes to the same conclusions.
import t from 'tap';
import { parseAmount } from '../../src/api/quantity.ts';
import { planQuotaClaims } from '../../src/controllers/quota-claim-plan.ts';
import { desiredGrants } from '../../src/controllers/generated-grants.ts';
import { accountOf, bucketName } from '../../src/quota/account.ts';
import { clusterWith, verdictOf } from '../cluster.ts';
import { nameOf, RELEASES } from './releases.ts';

const isGenerated = ({ metadata }) => metadata.labels?.['berth.dev/auto-created'] === 'true';
const names = (all) => [...all].map((one) => (one.metadata ?? one).name).sort();

for (const { commit, objects, workloads, hardware, resubmitted } of RELEASES) {
  const takeOver = () => clusterWith(...hardware, ...workloads, ...objects);
  const ofKind = (kind) => objects.filter((one) => one.kind === kind);
  const { view } = takeOver();

  t.test(`each bucket from ${commit} has the name, usage and limit that are worked out today`, async (t) => {
    const buckets = ofKind('AllowanceBucket');
    for (const { metadata, spec, status } of buckets) {
      const account = accountOf(spec.consumer, spec.resourceType);
      const { total = 0n, holderCount = 0 } = view.usage.tally(account) ?? {};
      const { amount: limit, grants } = view.quota.limit(account);
      t.equal(bucketName(account), metadata.name);
      t.strictSame(
        [total, limit, names(grants)],
        [parseAmount(status.allocated), parseAmount(status.limit), names(status.grants)],
        metadata.name,
      );
      // A bucket with holds was written before their objects were.
      if (status.holds.length === 0) t.equal(holderCount, status.claimCount, metadata.name);
      const unknown = Object.keys(status.watermarks).filter((kind) => !view.kinds.get(kind));
      t.strictSame(unknown, [], 'its watermarks name kinds that are followed');
    }
    const charged = [...view.usage.tallies.values()].map(({ account }) => bucketName(account));
    t.strictSame(
      charged.filter((name) => !names(buckets).includes(name)),
      [],
      'nothing else is charged',
    );
  });

  t.test(`the policies that were in force in ${commit} still are`, async (t) => {
    const policies = view.policyCache.stores.flatMap(({ kind, items }) =>
      ofKind(kind.kind).map((object) => [object, items.get(object.metadata.name).policy]),
    );
    const ready = ({ status }) =>
      status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
    const inForce = policies.filter(([object]) => ready(object));
    t.equal(inForce.length, objects.filter(ready).length);
    for (const [object, policy] of inForce)
      t.strictSame([policy.problems, view.policyCache.rejection(policy)], [[], undefined], nameOf(object));
    t.strictSame(names(view.usage.failing), [], 'no expression fails');
  });

  t.test(`the claims that ${commit} made are found by name, and need no write`, async (t) => {
    const plans = view.usage
      .withDemand()
      .filter(({ kind }) => kind !== 'ResourceClaim.berth.dev')
      .map((entry) => planQuotaClaims(entry, entry, view.quotaClaims, view.installation));
    const steps = plans.flatMap((plan) => plan.steps);
    t.strictSame(
      names(steps.flatMap(({ existing }) => existing ?? [])),
      names(ofKind('ResourceClaim').filter(isGenerated)),
    );
    t.strictSame(
      steps.flatMap(({ write }) => write ?? []),
      [],
    );
    t.strictSame(
      plans.flatMap(({ obsolete }) => obsolete),
      [],
    );
  });

  t.test(`the grants that ${commit} generated are earned again as they are`, async (t) => {
    const essence = ({ metadata: { name, labels, annotations, ownerReferences }, spec }) => [
      name,
      { labels, annotations, ownerReferences, spec },
    ];
    t.strictSame(
      Object.fromEntries(desiredGrants(view).map(essence)),
      Object.fromEntries(ofKind('ResourceGrant').filter(isGenerated).map(essence)),
    );
  });

  t.test(`a pod that ${commit} gated is still queued, with its DRA claim`, async (t) => {
    const gated = workloads.filter(({ spec }) => spec?.schedulingGates);
    const deferred = workloads.filter(({ metadata }) => metadata.annotations?.['berth.dev/deferred']);
    t.ok(gated.length > 0 && deferred.length > 0);
    t.strictSame(
      [names(view.usage.queued), names(view.usage.deferredDraClaims)],
      [names(gated), names(deferred)],
    );
  });

  t.test(`a second apply of what ${commit} changed is restored through submitted-spec`, async (t) => {
    const restored = new Set();
    for (const again of resubmitted) {
      const stored = workloads.find((one) => nameOf(one) === nameOf(again));
      const noted = Object.keys(
        JSON.parse(stored.metadata.annotations?.['berth.dev/submitted-spec'] ?? '{}'),
      );
      const { tolerations, affinity, devices } = again.spec;
      const spec = JSON.parse(JSON.stringify({ ...stored.spec, tolerations, affinity, devices }));
      const outcome = await takeOver().apply({ ...stored, spec });
      t.strictSame([verdictOf(outcome), outcome.object.spec], ['ok', stored.spec], nameOf(stored));
      for (const field of noted) restored.add(field);
    }
    for (const field of ['spec.tolerations', 'spec.affinity', 'spec.devices.requests'])
      t.ok(restored.has(field), field);
  });
}
