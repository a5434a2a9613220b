import { recordSubmitted } from '../admission/mutate/submitted-spec.ts';
import { QUOTA_GATE } from '../api/names.ts';
import { valueAt, type JsonObject } from '../api/object.ts';
import { Patch } from '../api/patch.ts';
import { gatesOf, pod, REQUIRED_TERMS } from '../api/pod.ts';
import { PODS } from '../api/resource.ts';
import type { NodeSelectorTerm } from '../api/selector.ts';
import type { CallOptions, KubeClient } from '../kube/client.ts';

/** Lifts Berth's gate, and no other, from this version of a pod. Says whether it had one. */
export async function liftGate(
  client: KubeClient,
  object: JsonObject,
  terms?: NodeSelectorTerm[],
  options?: CallOptions,
): Promise<boolean> {
  const parsed = pod.parse(object);
  const index = gatesOf(parsed).indexOf(QUOTA_GATE);
  if (index < 0) return false;
  const patch = new Patch(object);
  if (terms) patch.set(REQUIRED_TERMS, terms);
  recordSubmitted(patch, object);
  await client.patch(
    PODS,
    parsed.metadata,
    [
      // Written rather than tested, so that a pod which has changed gives a conflict.
      {
        op: 'replace',
        path: '/metadata/resourceVersion',
        value: valueAt(object, ['metadata', 'resourceVersion']),
      },
      { op: 'remove', path: `/spec/schedulingGates/${index}` },
      ...patch.operations,
    ],
    options,
  );
  return true;
}
