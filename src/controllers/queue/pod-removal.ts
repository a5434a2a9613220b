// The requests that end one pod: an Eviction, or a deletion where PodDisruptionBudgets are overridden.
import type { JsonObject } from '../../api/object.ts';
import { versionOf } from '../../api/resource-version.ts';
import { DISRUPTION_TARGET } from '../../api/pod.ts';
import { PODS } from '../../api/resource.ts';
import { ApiError } from '../../kube/api-error.ts';
import type { Evict } from '../../queue/steps.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import type { LeaderContext } from '../controller.ts';

type Deps = Pick<LeaderContext, 'view' | 'client'>;

type GraceLimit = Pick<NonNullable<Evict['reclaim']>, 'maxGracePeriodSeconds'>;

interface RemovalOptions {
  /** With this, the API server refuses if the pod has changed since the view saw it, as it has if it was bound. */
  onlyIfUnchanged?: boolean;
  dryRun?: boolean;
}

/** After a wait, the view might no longer be current. */
const SEND_ONCE = { resend: false };

/** Whatever a step says, the budgets of a pod that is not preemptible hold. */
export const overridesBudgetsOf = ({ reclaim }: Pick<Evict, 'reclaim'>, pod: PodEntry | undefined): boolean =>
  reclaim?.overridesBudgets === true && pod?.demand.preemptible === true;

/** With `reclaim`, the pod's grace period is cut to the most that the profile allows. */
function deleteOptionsOf(
  { uid, version, demand }: PodEntry,
  reclaim: GraceLimit | undefined,
  { onlyIfUnchanged, dryRun }: RemovalOptions,
) {
  const isCut = reclaim && reclaim.maxGracePeriodSeconds < (demand.evictable?.gracePeriodSeconds ?? 0);
  // A deletion that is under way may have been given any grace, whatever the pod's own.
  const isShortened = reclaim && demand.withTerms?.phase === 'terminating';
  return {
    preconditions: { uid, ...(onlyIfUnchanged && { resourceVersion: String(version) }) },
    ...((isCut || isShortened) && { gracePeriodSeconds: reclaim.maxGracePeriodSeconds }),
    ...(dryRun && { dryRun: ['All'] }),
  };
}

export function sendEviction(
  client: Deps['client'],
  pod: PodEntry,
  { reclaim, gracePeriodSeconds }: { reclaim?: GraceLimit; gracePeriodSeconds?: number },
  options: RemovalOptions = {},
): Promise<JsonObject> {
  const metadata = { namespace: pod.namespace, name: pod.name };
  const deleteOptions = {
    ...deleteOptionsOf(pod, reclaim, options),
    ...(gracePeriodSeconds !== undefined && { gracePeriodSeconds }),
  };
  return client.create(
    PODS,
    { apiVersion: 'policy/v1', kind: 'Eviction', metadata, deleteOptions },
    { subresource: 'eviction', ...SEND_ONCE },
  );
}

/**
 * The condition by which a Job's `podFailurePolicy` knows an eviction. If the pod is not being deleted two minutes after
 * `lastTransitionTime`, Kubernetes' disruption controller sets it to False. Berth never does: a deletion that seemed to
 * fail may have been stored.
 */
export const disruptionTarget = (message: string, now: number): JsonObject => ({
  type: DISRUPTION_TARGET,
  status: 'True',
  reason: 'PreemptionByBerth',
  message,
  lastTransitionTime: new Date(now).toISOString(),
});

/** Sets the condition and then deletes the pod, as the scheduler's preemption does. */
async function sendDeletion(
  { view, client }: Deps,
  pod: PodEntry,
  { reclaim, message }: Evict,
  options: RemovalOptions,
): Promise<JsonObject | undefined> {
  const named = { namespace: pod.namespace, name: pod.name };
  // A strategic patch needs no resourceVersion, so a tenant cannot make it conflict by writing to the pod.
  const patch = {
    metadata: deleteOptionsOf(pod, reclaim, options).preconditions,
    status: { conditions: [disruptionTarget(message, view.clock.now())] },
  };
  const how = { isStrategic: true, ...SEND_ONCE, ...(options.dryRun && { query: { dryRun: 'All' } }) };
  const marked = await client
    .patch(PODS, { ...named, subresource: 'status' }, patch, how)
    .catch((error: unknown) => {
      // This is how a patch is told that another pod has taken the name. An Eviction is told with a 409.
      const isAnother =
        error instanceof ApiError && error.code === 422 && error.detail.includes('metadata.uid');
      throw isAnother ? new ApiError(error.action, 409, error.detail) : error;
    });
  const current = options.onlyIfUnchanged ? { ...pod, version: versionOf(marked) } : pod;
  return client.delete(PODS, named, deleteOptionsOf(current, reclaim, options), SEND_ONCE);
}

/** Ends a pod of a step. A 404 or `undefined` means that it has gone, and a 409 that it is not the pod that was meant. */
export const removePod = (
  deps: Deps,
  pod: PodEntry,
  step: Evict,
  options: RemovalOptions = {},
): Promise<JsonObject | undefined> =>
  overridesBudgetsOf(step, pod)
    ? sendDeletion(deps, pod, step, options)
    : sendEviction(deps.client, pod, step, options);
