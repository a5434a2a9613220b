import { parseDuration } from '../api/duration.ts';
import { controllerOf } from '../api/object.ts';
import type { Pod } from '../api/pod.ts';
import { kindKey, parseTypeMeta, POD } from '../api/resource.ts';
import type { GroupRef, Terms } from '../api/terms.ts';
import { chosenName } from './policy-subject.ts';
import type { CompiledWorkloadPolicy } from './workload-policy.ts';

/** What Berth must write on a new pod. */
export interface PodTerms {
  terms: Terms;
  /** `required`: validation refuses the pod without it. `wanted`: a pod whose mutation was skipped may go without, if it fits. */
  gate: 'required' | 'wanted' | 'none';
  /** The most that its `activeDeadlineSeconds` may be. */
  deadlineSeconds?: number;
}

export interface TermsInputs {
  pod: Pod;
  /** Whether a profile with `whenExhausted: Queue` will charge it, and whether any enforcing profile will. */
  chargedBy: { queueing: boolean; enforcing: boolean };
  policy?: CompiledWorkloadPolicy;
  group?: GroupRef;
  /** Whether a hand-written quota claim names this object, in the pod's namespace. */
  isReserved: (target: { kind: string; name: string }) => boolean;
}

/**
 * A member always counts with its group, since one claim must cover them all. For any other pod, a quota claim that
 * names the pod comes first, and then one that names its controller.
 */
function prepaymentOf({ pod: { metadata }, group, isReserved }: TermsInputs): Terms['prepaidAs'] {
  if (group) return { kind: group.kind, name: group.name };
  const name = chosenName(metadata);
  if (name !== undefined && isReserved({ kind: POD, name })) return undefined;
  const controller = controllerOf(metadata);
  const owner = controller && { kind: kindKey(parseTypeMeta(controller)), name: controller.name };
  return owner && isReserved(owner) ? owner : undefined;
}

function gateOf({ pod, chargedBy, policy, group }: TermsInputs): PodTerms['gate'] {
  if (group) return 'required';
  if (pod.spec.nodeName || !chargedBy.enforcing || policy?.spec.whenExhausted === 'Deny') return 'none';
  return policy?.spec.whenExhausted === 'Queue' ? 'required' : chargedBy.queueing ? 'wanted' : 'none';
}

export function podTermsOf(inputs: TermsInputs): PodTerms {
  const { maxRunTime, maxPendingTime } = inputs.policy?.spec ?? {};
  const runTime = maxRunTime === undefined ? undefined : parseDuration(maxRunTime);
  return {
    terms: {
      group: inputs.group,
      prepaidAs: prepaymentOf(inputs),
      policy: (maxRunTime ?? maxPendingTime) === undefined ? undefined : inputs.policy?.name,
      maxRunTime,
      maxPendingTime,
    },
    gate: gateOf(inputs),
    deadlineSeconds: runTime === undefined ? undefined : Math.ceil(runTime / 1000),
  };
}
