// How Berth would evict a workload's pods, as far as can be told before there are any.
import { isObject, metadataOf, valueAt } from '../api/object.ts';
import type { Pod } from '../api/pod.ts';
import { typeMetaOf } from '../api/resource.ts';
import { kueueGroupOf, LABELLED_GROUP } from '../api/terms.ts';
import type { WorkloadKind } from '../api/workload-kinds.ts';
import { JOBS } from '../api/workload-marks.ts';
import { outermostOf } from './owning-workload.ts';
import { hasKueueKey, suspendableKindOf, whyNotSuspendable } from '../queue/marks/suspendable.ts';
import { podsOf } from '../quota/workload.ts';
import type { CompiledWorkloadPolicy } from '../terms/workload-policy.ts';
import type { AdmissionRequest } from './request.ts';
import type { TemplateGroup } from './validate/template-group.ts';

/** Why Berth may evict the pods of a template. */
export interface Evictability {
  cause: 'preemptible' | 'maxPendingTime' | 'incomplete';
  /** What goes at once: one pod, all the workload's pods, or a group that its pods declare and that may span workloads. */
  unit: 'pod' | 'workload' | 'declaredGroup';
}

function unitOf({ metadata, spec }: Pod, group: TemplateGroup | undefined): Evictability['unit'] {
  if (!group?.isGrouped) return 'pod';
  // A gang that its template does not name is the Job's own.
  const isDeclared = group.declaredGroup
    ? group.declaredGroup.kind === LABELLED_GROUP || spec.schedulingGroup !== undefined
    : kueueGroupOf(metadata) !== undefined;
  return isDeclared ? 'declaredGroup' : 'workload';
}

/** Returns `undefined` for pods that Berth evicts only if it strands them. */
export function evictabilityOf(
  template: Pod,
  {
    preemptible,
    policy,
    group,
  }: { preemptible?: true; policy?: CompiledWorkloadPolicy; group?: TemplateGroup },
): Evictability | undefined {
  const unit = unitOf(template, group);
  if (preemptible) return { cause: 'preemptible', unit };
  if (policy?.spec.maxPendingTime) return { cause: 'maxPendingTime', unit };
  return unit === 'pod' ? undefined : { cause: 'incomplete', unit };
}

export const mayEvict = ({ apiReader }: AdmissionRequest): Promise<boolean> =>
  apiReader.may({ verb: 'create', group: '', resource: 'pods/eviction' });

export const mayPatch = (
  { apiReader }: AdmissionRequest,
  { group, plural }: WorkloadKind,
): Promise<boolean> => apiReader.may({ verb: 'patch', group, resource: plural });

/** Why Berth would not suspend the workload under review, even to evict all its pods. For a CronJob, that is each Job. */
export async function whyNeverSuspended(
  request: AdmissionRequest,
  kind: WorkloadKind,
): Promise<string | undefined> {
  const { object } = request.review;
  const job = kind.kind === 'CronJob' ? valueAt(object, ['spec', 'jobTemplate']) : undefined;
  const suspendable = isObject(job) ? JOBS : suspendableKindOf(typeMetaOf(kind));
  if (!suspendable) return 'its kind cannot be suspended';
  if (podsOf(kind, object).some(({ pod }) => pod && hasKueueKey(metadataOf(pod)))) return 'Kueue manages it';
  const outer = await outermostOf(request, { kind: suspendable, object: isObject(job) ? job : object });
  return (
    whyNotSuspendable(outer.kind, outer.object) ??
    ((await mayPatch(request, outer.kind)) ? undefined : `Berth may not patch ${outer.kind.plural}`)
  );
}
