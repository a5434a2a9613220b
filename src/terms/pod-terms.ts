import { parseDuration } from '../api/duration.ts';
import { controllerOf } from '../api/object.ts';
import { hasOtherScheduler, isPlacedByOther, type Pod } from '../api/pod.ts';
import { kindKey, parseTypeMeta, POD } from '../api/resource.ts';
import type { GroupRef, Terms } from '../api/terms.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import { chosenName } from './policy-subject.ts';
import { priorityTermOf } from './priority.ts';
import { topologyTermsOf } from './topology-request.ts';
import type { CompiledWorkloadPolicy } from './workload-policy.ts';

/** What Berth must write on a new pod. */
export interface PodTerms {
  terms: Terms;
  /** `required`: validation refuses the pod without it. `wanted`: a pod whose mutation was skipped may go without, if it fits. */
  gate: 'required' | 'wanted' | 'none';
  /** The most that its `activeDeadlineSeconds` may be. */
  deadlineSeconds?: number;
}

interface TermsInputs {
  pod: Pod;
  /** The enforcing profiles that it uses. */
  profiles: readonly CompiledProfile[];
  /** Whether it will be charged by a profile with `whenExhausted: Queue`, by one with `sharing`, by one that states `nodePool: Fixed`, and by any that enforces. */
  chargedBy: { queueing: boolean; sharing: boolean; fixed: boolean; enforcing: boolean };
  preemptible?: true;
  user?: string;
  policy?: CompiledWorkloadPolicy;
  group?: GroupRef;
  placedByPodGroup?: true;
  /** Whether a hand-written quota claim names this object, in the pod's namespace. */
  isReserved: (target: { kind: string; name: string }) => boolean;
}

/**
 * A member always counts with its group, since one claim must cover them all. For any other pod, a quota claim that
 * names the pod comes first, and then one that names its controller. That one is not for a preemptible pod, whose
 * eviction would then free nothing.
 */
function prepaymentOf({
  pod: { metadata },
  group,
  preemptible,
  isReserved,
}: TermsInputs): Terms['prepaidAs'] {
  if (group) return { kind: group.kind, name: group.name };
  if (preemptible) return undefined;
  const name = chosenName(metadata);
  if (name !== undefined && isReserved({ kind: POD, name })) return undefined;
  const controller = controllerOf(metadata);
  const owner = controller && { kind: kindKey(parseTypeMeta(controller)), name: controller.name };
  return owner && isReserved(owner) ? owner : undefined;
}

const isDenied = ({ chargedBy, policy }: TermsInputs): boolean =>
  (policy?.spec.whenExhausted ?? (chargedBy.queueing ? 'Queue' : 'Deny')) === 'Deny';

/** Only the queue can take back what was lent, or choose a node. So for those a firm pod is gated even where `Deny` applies. */
const isGatedUnderDeny = (inputs: TermsInputs): boolean =>
  (inputs.chargedBy.sharing ||
    (inputs.chargedBy.fixed && !inputs.placedByPodGroup && !isPlacedByOther(inputs.pod))) &&
  !(inputs.group ?? inputs.preemptible ?? inputs.pod.spec.nodeName) &&
  isDenied(inputs);

function gateOf(inputs: TermsInputs): PodTerms['gate'] {
  const { pod, chargedBy, policy, group, preemptible } = inputs;
  if (group ?? preemptible) return 'required';
  if (pod.spec.nodeName || !chargedBy.enforcing) return 'none';
  if (chargedBy.sharing || policy?.spec.whenExhausted === 'Queue') return 'required';
  return isDenied(inputs) && !isGatedUnderDeny(inputs) ? 'none' : 'wanted';
}

/** What chooses a pod's node, in words, if that is not Berth with the stock scheduler. */
export function placerOf(pod: Pod, isPlacedByPodGroup = false): string | undefined {
  if (isPlacedByPodGroup) return "its PodGroup's topology";
  if (!isPlacedByOther(pod)) return undefined;
  return hasOtherScheduler(pod) ? `the scheduler ${pod.spec.schedulerName ?? ''}` : 'Kueue';
}

export function podTermsOf(inputs: TermsInputs): PodTerms {
  const { maxRunTime, maxPendingTime } = inputs.policy?.spec ?? {};
  const maxIncompleteTime = inputs.group && inputs.policy?.spec.maxIncompleteTime;
  const runTime = maxRunTime === undefined ? undefined : parseDuration(maxRunTime);
  return {
    terms: {
      group: inputs.group,
      prepaidAs: prepaymentOf(inputs),
      preemptible: inputs.preemptible,
      user: inputs.user,
      priority: priorityTermOf(inputs.pod.metadata, inputs.policy?.spec),
      placedByPodGroup: inputs.placedByPodGroup,
      whenExhausted: isGatedUnderDeny(inputs) ? 'Deny' : undefined,
      policy:
        (maxRunTime ?? maxPendingTime ?? maxIncompleteTime) === undefined ? undefined : inputs.policy?.name,
      maxRunTime,
      maxPendingTime,
      maxIncompleteTime,
      topology:
        inputs.group &&
        topologyTermsOf(inputs.pod.metadata, inputs.policy?.spec.topology, {
          profiles: inputs.profiles,
          placedBy: placerOf(inputs.pod, inputs.placedByPodGroup),
        }),
    },
    gate: gateOf(inputs),
    deadlineSeconds: runTime === undefined ? undefined : Math.ceil(runTime / 1000),
  };
}
