import { objectKey, POD } from '../api/resource.ts';
import type { GroupRef } from '../api/terms.ts';
import { groupRefOf, isActive } from '../queue/groups.ts';
import type { PodEntry } from '../quota/usage-entry.ts';
import type { AdmissionRequest } from './request.ts';

/** The live pods of this run of a group, which the pod or the workload of a request would join. */
export function* liveMembersOf(
  { view, review, meta }: AdmissionRequest,
  group: GroupRef,
): Generator<PodEntry> {
  for (const pod of view.usage.members.each(objectKey({ ...group, namespace: review.namespace }))) {
    // A pod of the same name is being replaced, or makes this create fail.
    const isReplaced = review.key === POD && pod.name === meta.name;
    if (groupRefOf(pod)?.instance === group.instance && isActive(pod) && !isReplaced) yield pod;
  }
}
