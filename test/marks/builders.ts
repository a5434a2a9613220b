import { Patch } from '../../src/api/patch.ts';
import { pod as podSchema } from '../../src/api/pod.ts';
import { suspendableKindOf } from '../../src/queue/marks/suspendable.ts';
import { merged } from '../in-memory-leader.ts';

export const START = Date.parse('2030-01-01T00:00:00Z');
/** This many seconds after `START`. */
export const at = (seconds) => START + seconds * 1000;
export const timeAt = (seconds) => new Date(at(seconds)).toISOString().replace('.000', '');

const workload = (apiVersion, kind, rest) => (change?) =>
  merged(
    { apiVersion, kind, metadata: { namespace: 'a', name: 'w', uid: 'w', generation: 1 }, ...rest },
    change ?? {},
  );

/** Each takes a merge patch. */
export const aJob = workload('batch/v1', 'Job', {
  spec: { suspend: false, selector: { matchLabels: { job: 'w' } } },
  status: { startTime: timeAt(0) },
});
export const aJobSet = workload('jobset.x-k8s.io/v1alpha2', 'JobSet', { spec: {} });
export const aTfJob = workload('kubeflow.org/v1', 'TFJob', { spec: {} });
export const aRayJob = workload('ray.io/v1', 'RayJob', { spec: { shutdownAfterJobFinishes: true } });
export const aRayCluster = workload('ray.io/v1', 'RayCluster', { spec: {} });

export const kindOf = suspendableKindOf;
export const ownedBy = (apiVersion, kind, uid = 'owner') => [
  { apiVersion, kind, name: 'o', uid, controller: true },
];
export const withCondition = (type) => ({ status: { conditions: [{ type, status: 'True' }] } });

export const aPod = (uid, change = {}) =>
  podSchema.parse(
    merged(
      { metadata: { uid, ownerReferences: ownedBy('batch/v1', 'Job', 'w') }, spec: { nodeName: 'n' } },
      change,
    ),
  );

export const managing = (field, ...managers) => ({
  metadata: {
    managedFields: managers.map((manager) => ({ manager, fieldsV1: { 'f:spec': { [`f:${field}`]: {} } } })),
  },
});

export const patched = (object, operations) => Patch.replay(object, operations);
