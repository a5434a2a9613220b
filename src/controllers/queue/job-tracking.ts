// Any Job can have a pod that Berth's own terms keep from starting, and few have a podFailurePolicy that ignores its eviction.
import { metadataOf } from '../../api/object.ts';
import { versionOf } from '../../api/resource-version.ts';
import { PODS } from '../../api/resource.ts';
import { ignoreCodes } from '../../kube/api-error.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Evict } from '../../queue/steps.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import { isForUnstartedPod } from './evicting.ts';

/** The Job controller counts a pod, as a success or a failure, only if it has this. */
const TRACKING_FINALIZER = 'batch.kubernetes.io/job-tracking';

/** Each try fails only if the pod changes between a read and a write, as it does a few times while it starts. */
const RESTORE_TRIES = 5;

/** Has the Job count a pod again, so that its work is not done twice. A pod that is being deleted can take no finalizer. */
async function track(client: KubeClient, { namespace, name, uid }: PodEntry): Promise<void> {
  for (let i = 0; i < RESTORE_TRIES; i++) {
    const live = await client.get(PODS, { namespace, name });
    const meta = live && metadataOf(live);
    if (meta?.uid !== uid || meta.deletionTimestamp) return;
    const { resourceVersion, finalizers = [] } = meta;
    if (finalizers.includes(TRACKING_FINALIZER)) return;
    const metadata = { resourceVersion, finalizers: [...finalizers, TRACKING_FINALIZER] };
    if (await ignoreCodes(client.patch(PODS, { namespace, name }, { metadata }), 404, 409)) return;
  }
}

/**
 * Carries out an eviction so that a Job counts no failure for a pod that never started, and makes the next one without a back-off.
 * It removes the pod's finalizer first, as the Job controller does when it deletes a pod itself.
 */
export async function withUnstartedUntracked<T>(
  client: KubeClient,
  step: Evict,
  evict: (step: Evict) => Promise<T>,
): Promise<T> {
  const { overdue: pod } = step;
  if (!isForUnstartedPod(step) || !pod) return evict(step);
  const named = { namespace: pod.namespace, name: pod.name };
  const live = await client.get(PODS, named);
  const finalizers = (live && metadataOf(live).finalizers) ?? [];
  if (!finalizers.includes(TRACKING_FINALIZER)) return evict(step);

  try {
    // With the version that the plan saw, this fails if the pod has been bound since.
    const metadata = {
      resourceVersion: String(pod.version),
      finalizers: finalizers.filter((one) => one !== TRACKING_FINALIZER),
    };
    const version = versionOf(await client.patch(PODS, named, { metadata }));
    return await evict({ ...step, overdue: { ...pod, version } });
  } catch (error) {
    await track(client, pod);
    throw error;
  }
}
