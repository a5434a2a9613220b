// The reads and writes that suspending a workload, and undoing that, have in common.
import { LABELS } from '../../api/keys.ts';
import { metadataOf, type JsonObject } from '../../api/object.ts';
import type { Operation } from '../../api/patch.ts';
import { pod, type Pod } from '../../api/pod.ts';
import { PODS } from '../../api/resource.ts';
import type { SuspendableKind } from '../../api/workload-marks.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ownPodsOf, podLabelsOf } from '../../queue/marks/suspendable.ts';

/** The query that selects the workloads on which Berth has something to undo. */
export const ONLY_MARKED = { labelSelector: LABELS.marked };

/** Lists a workload's pods afresh. The view may lag, and does not know the owner of a pod without devices. */
export async function listOwnPods(
  client: Pick<KubeClient, 'list'>,
  kind: SuspendableKind,
  object: JsonObject,
): Promise<Pod[]> {
  const labels = Object.entries(podLabelsOf(kind, object) ?? {});
  // No label can hold a longer name, so such a workload has no pods, and the API server would refuse the selector.
  if (labels.length === 0 || labels.some(([, value]) => value.length > 63)) return [];
  const query = { labelSelector: labels.map((label) => label.join('=')).join(',') };
  const listed = await client.list(PODS, { namespace: metadataOf(object).namespace, query });
  return ownPodsOf(kind, object, pod.array().parse(listed));
}

/** Throws a 409 if the workload has changed since it was read. */
export function patchWorkload(
  client: Pick<KubeClient, 'patch'>,
  kind: SuspendableKind,
  object: JsonObject,
  operations: readonly Operation[],
): Promise<JsonObject> {
  const meta = metadataOf(object);
  const unchanged = { op: 'replace', path: '/metadata/resourceVersion', value: meta.resourceVersion };
  return client.patch(kind, meta, [unchanged, ...operations], { resend: false });
}
