import { DEVICE_PROFILES } from '../api/device-profile.ts';
import type { BerthKind } from '../api/kind.ts';
import { messageOf } from '../api/object.ts';
import { DISRUPTION_BUDGET, typeMetaOf } from '../api/resource.ts';
import type { ConditionUpdate } from '../api/status.ts';
import { ApiError } from '../kube/api-error.ts';
import type { CompiledPolicy } from '../quota/compiled-policy.ts';
import type { CreationPolicy } from '../quota/creation-policy.ts';
import type { FailureSummary } from '../quota/failure-summary.ts';
import { IN_PART } from '../quota/not-in-force.ts';
import type { KindCaches } from '../state/kind-caches.ts';
import { kindsNotSynced, policyNotSynced, typeNotSynced, type NotSynced } from '../state/not-synced.ts';
import type { View } from '../state/view.ts';
import type { EvictionRights } from './eviction-right.ts';
import type { WebhookConfigurationController } from './webhook-configurations.ts';

const MAX_MESSAGE = 2000;

const WITHOUT_DELETION =
  "maxProtectionTime is not enforced, so a PodDisruptionBudget can keep a loan for ever: Berth needs both delete on pods and patch on pods/status, which the chart's rbac.evictPods grants";

const notReady = (reason: string, message: string): ConditionUpdate => ({
  type: 'Ready',
  status: 'False',
  reason,
  message,
});
const waiting = ({ failure, message }: NotSynced) =>
  notReady(failure === 'permission' ? 'MissingPermission' : 'Syncing', message);

function triggerNotReady(kinds: KindCaches, policy: CreationPolicy): ConditionUpdate | undefined {
  const { apiVersion, kind } = typeMetaOf(policy.trigger);
  if (kinds.get(policy.triggerKind)?.served === null) {
    return notReady(
      'ValidationFailed',
      `the cluster does not serve ${kind} in ${apiVersion}; the policy starts when it does`,
    );
  }
  const notSynced = kindsNotSynced(kinds, [policy.triggerKind]) ?? policyNotSynced(kinds, policy);
  return notSynced && waiting(notSynced);
}

/** Ready means in force: existing objects are counted, and the API server calls Berth. */
function readiness(
  view: View,
  kind: BerthKind,
  compiled: CompiledPolicy,
  webhooks: WebhookConfigurationController,
): ConditionUpdate {
  const { profiles, claimPolicies, grantPolicies } = view.policyCache;
  const policy = [...claimPolicies.compiledPolicies, ...grantPolicies.compiledPolicies].find(
    (one) => one === compiled,
  );
  if (policy?.disabled) return notReady('Disabled', 'spec.disabled is true');
  const rejection = view.policyCache.rejection(compiled);
  if (rejection !== undefined) return notReady('ValidationFailed', rejection);

  const type = profiles.compiledPolicies.find((one) => one === compiled)?.types[0];
  const notSynced = type && typeNotSynced(view, type.name);
  const blocked = policy ? triggerNotReady(view.kinds, policy) : notSynced && waiting(notSynced);
  if (blocked) return blocked;

  if (kind.needsWebhook && !webhooks.inForce.has(compiled.revision)) {
    const { failure } = webhooks;
    if (failure === undefined) return notReady('Syncing', `waiting for ${webhooks.waitingFor}`);
    const reason =
      failure instanceof ApiError && failure.unauthorized ? 'MissingPermission' : 'RegistrationFailed';
    // The API server's answer can quote a whole condition.
    return notReady(reason, messageOf(failure).slice(0, MAX_MESSAGE));
  }
  return { type: 'Ready', status: 'True', reason: 'Ready', message: 'in force' };
}

/** What a policy cannot do without the right to evict, if it needs that. */
function lossWithoutEviction({ policies, policyCache }: View, compiled: CompiledPolicy): string | undefined {
  if (policies.profiles.some((one) => one === compiled && one.sharing && one.whenExhausted !== 'Warn'))
    return 'what is lent cannot be taken back';
  const policy = policyCache.workloadPolicies.compiledPolicies.find((one) => one === compiled);
  const limits = (['maxPendingTime', 'maxIncompleteTime'] as const).filter((field) => policy?.spec[field]);
  return limits.length > 0
    ? `${limits.join(' and ')} ${limits.length > 1 ? 'are' : 'is'} not enforced`
    : undefined;
}

function withEvictionRight(
  view: View,
  compiled: CompiledPolicy,
  ready: ConditionUpdate,
  { isGranted, mayDelete }: EvictionRights,
): ConditionUpdate {
  const loss = lossWithoutEviction(view, compiled);
  if (ready.status !== 'True' || loss === undefined) return ready;
  const noBudgets =
    compiled.kind === DEVICE_PROFILES.kind ? kindsNotSynced(view.kinds, [DISRUPTION_BUDGET]) : undefined;
  if (noBudgets) return waiting({ ...noBudgets, message: `${loss}: ${noBudgets.message}` });
  if (isGranted && mayDelete === false && compiled.kind === DEVICE_PROFILES.kind)
    return { ...ready, message: ready.message + IN_PART + WITHOUT_DELETION };
  if (isGranted) return ready;
  if (isGranted === undefined) return notReady('Syncing', 'waiting to learn whether Berth may evict pods');
  return notReady(
    'MissingPermission',
    `${loss}, because Berth may not create pods/eviction; set the chart's rbac.evictPods. The rest of this ${compiled.kind === DEVICE_PROFILES.kind ? 'profile' : 'policy'} is in force`,
  );
}

/** Adds to the message of a policy that is in force, if its expressions fail on some objects. */
function withFailures(ready: ConditionUpdate, failures: FailureSummary | undefined): ConditionUpdate {
  return ready.status === 'True' && failures
    ? { ...ready, message: ready.message + IN_PART + failures.description }
    : ready;
}

/** The `Ready` condition of a profile, policy or registration. */
export function readyCondition(
  view: View,
  kind: BerthKind,
  compiled: CompiledPolicy,
  known: {
    webhooks: WebhookConfigurationController;
    failures?: FailureSummary;
    evictionRight: EvictionRights;
  },
): ConditionUpdate {
  const ready = withFailures(readiness(view, kind, compiled, known.webhooks), known.failures);
  return withEvictionRight(view, compiled, ready, known.evictionRight);
}
