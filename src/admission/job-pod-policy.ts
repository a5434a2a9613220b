import { metadataOf, type JsonObject } from '../api/object.ts';
import { Patch } from '../api/patch.ts';
import { pod } from '../api/pod.ts';
import { typeMetaOf } from '../api/resource.ts';
import { JOBS } from '../api/workload-marks.ts';
import { serviceAccountUser } from '../kube/access.ts';
import type { AdmissionRequest } from './request.ts';
import { workloadPolicyOf } from './resolve-terms.ts';

const JOB_CONTROLLER = serviceAccountUser({ namespace: 'kube-system', name: 'job-controller' });

/** The WorkloadPolicy of the pods that a Job will make from a template. A policy may ask for their owner, or their creator. */
export function policyOfJobPods({ view, context, review }: AdmissionRequest, template: JsonObject) {
  const { name: given, generateName = '', uid } = metadataOf(review.object);
  const name = given || generateName;
  const made = new Patch(template);
  made.set(['metadata', 'name'], undefined);
  made.set(['metadata', 'generateName'], `${name}-`);
  made.set(['metadata', 'ownerReferences'], [{ ...typeMetaOf(JOBS), name, uid, controller: true }]);
  for (const key of ['job-name', 'batch.kubernetes.io/job-name']) made.set(['metadata', 'labels', key], name);
  const byController = { view, context, review: { ...review, userInfo: JOB_CONTROLLER } };
  return workloadPolicyOf(byController, made.object, pod.parse(made.object));
}
