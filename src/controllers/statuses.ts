import { conditionOf, stamp, type Assessment } from '../api/fields.ts';
import type { Kind, Stored } from '../api/kind.ts';
import type { JsonObject } from '../api/object.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { typeMetaOf } from '../api/resource.ts';
import { canonical } from '../api/text.ts';
import { FieldError } from '../cel/fields.ts';
import type { CreationPolicy } from '../quota/creation-policy.ts';
import { standingOf } from '../quota/grant.ts';
import type { Source } from '../quota/source.ts';
import { obstacleIn, obstacleTo, uncounted, type Obstacle } from '../state/obstacle.ts';
import { INPUTS, type View } from '../state/view.ts';
import { eachInTurn, type Controller, type Term } from './controller.ts';
import type { WebhookRules } from './webhook-rules.ts';

/** Writes a status if it differs from the stored one. */
export async function writeStatus(
  term: Term,
  kind: Kind,
  object: Stored,
  verdict: Assessment,
  fields?: JsonObject,
) {
  const { name, namespace, resourceVersion, generation } = object.metadata;
  const status = { ...stamp(verdict, object.status, generation, term.view.clock.now()), ...fields };
  if (canonical(status) === canonical(object.status)) return;
  const metadata = { name, resourceVersion, ...(namespace && { namespace }) };
  await term.client.update(kind, { metadata, spec: object.spec, status }, { subresource: 'status' });
}

const notReady = (reason: string, message: string): Assessment => ({
  type: 'Ready',
  status: 'False',
  reason,
  message,
});
const waiting = ({ fault, message }: Obstacle) =>
  notReady(fault === 'permission' ? 'MissingPermission' : 'Syncing', message);

function policyReadiness(view: View, policy: CreationPolicy): Assessment | undefined {
  const { apiVersion, kind } = typeMetaOf(policy.trigger);
  if (view.kinds.get(policy.governed)?.served === null) {
    return notReady(
      'ValidationFailed',
      `the cluster does not serve ${kind} in ${apiVersion}; the policy starts when it does`,
    );
  }
  const obstacle = obstacleIn(view, [policy.governed]) ?? uncounted(view, policy);
  return obstacle && waiting(obstacle);
}

/** Ready means in force: existing objects are counted, and the API server calls Berth. */
function readiness(view: View, source: Source, webhooks: WebhookRules): Assessment {
  const { profiles, claimPolicies, grantPolicies, registrations } = view.rules;
  const policy = [...claimPolicies.sources, ...grantPolicies.sources].find((one) => one === source);
  if (policy?.disabled) return notReady('Disabled', 'spec.disabled is true');
  const rejection = view.rules.rejection(source);
  if (rejection !== undefined) return notReady('ValidationFailed', rejection);

  const type = profiles.sources.find((one) => one === source)?.types[0];
  const obstacle = type && obstacleTo(view, type.name);
  const blocked = policy ? policyReadiness(view, policy) : obstacle && waiting(obstacle);
  if (blocked) return blocked;
  const needsWebhook = source.kind !== grantPolicies.kind.kind && source.kind !== registrations.kind.kind;
  if (needsWebhook && !webhooks.inForce.has(source.revision))
    return notReady('Syncing', `waiting for ${webhooks.waitingFor}`);
  return { type: 'Ready', status: 'True', reason: 'Ready', message: 'in force' };
}

function failuresBySource({ usage }: View): Map<string, number> {
  const keys = [
    ...[...usage.failing].flatMap(({ price }) => price.failures.map(({ source }) => source.key)),
    ...[...usage.awarded.values()]
      .flat()
      .flatMap(({ policy, outcome }) => (outcome instanceof FieldError ? [policy.key] : [])),
  ];
  return keys.reduce((counts, key) => counts.set(key, (counts.get(key) ?? 0) + 1), new Map<string, number>());
}

/** Keeps the conditions of profiles, policies, registrations and grants. */
export function statuses(term: Term, webhooks: WebhookRules): Controller {
  const { view } = term;
  const startedAt = view.clock.monotonic();

  const reconcileSources = () => {
    const failures = failuresBySource(view);
    const all = view.rules.shelves.flatMap(({ kind, items }) =>
      [...items.values()].map((item) => ({ kind, ...item })),
    );
    return eachInTurn(term, all, async ({ kind, object, source }) => {
      const verdict = readiness(view, source, webhooks);
      // A new leader has yet to confirm what the last one knew, which is no reason to flap.
      const wasReady = conditionOf(object.status, 'Ready')?.status === 'True';
      const current = object.status?.observedGeneration === object.metadata.generation;
      if (verdict.reason === 'Syncing' && wasReady && current && view.clock.monotonic() - startedAt < 30_000)
        return;
      const counts =
        'failedObjects' in kind.status.shape ? { failedObjects: failures.get(source.key) ?? 0 } : {};
      await writeStatus(term, kind, object, verdict, counts);
    });
  };

  const reconcileGrants = () =>
    eachInTurn(term, obstacleIn(view, INPUTS) ? [] : view.grants.all(), async (grant) => {
      const standing = standingOf(grant, view.policies, view.clock.now());
      const old = conditionOf(grant.status, 'Active');
      if (old?.message === standing.message && old.observedGeneration === grant.metadata.generation) return;
      const status = standing.reason === 'GrantActive' ? 'True' : 'False';
      await writeStatus(term, GRANTS, grant, { type: 'Active', status, ...standing });
    });

  return {
    name: 'statuses',
    soonest: 250,
    latest: 250,
    async reconcile() {
      await Promise.all([reconcileSources(), reconcileGrants()]);
    },
  };
}
