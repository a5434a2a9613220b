import { ANNOTATIONS, QUOTA_GATE } from '../../api/keys.ts';
import { gatesOf } from '../../api/pod.ts';
import { encodeTerms } from '../../api/terms.ts';
import { inheritedTerms, resolveTerms } from '../resolve-terms.ts';
import type { Mutation } from './mutation.ts';

/**
 * Writes a new pod's terms, its deadline and Berth's scheduling gate. Under `Queue` even a pod that fits now is gated,
 * so that it cannot overtake waiting pods. If the terms cannot be worked out, validation says why.
 */
export const applyTerms: Mutation = async (request, patch) => {
  const resolved = await resolveTerms(request);
  if (!('terms' in resolved)) return;
  const { terms, gate, deadlineSeconds } = resolved;
  const pod = request.pod();
  patch.annotate(ANNOTATIONS.workload, encodeTerms(terms));
  if (gate !== 'none' && !gatesOf(pod).includes(QUOTA_GATE))
    patch.append(['spec', 'schedulingGates'], { name: QUOTA_GATE });
  if (deadlineSeconds !== undefined && (pod.spec.activeDeadlineSeconds ?? Infinity) > deadlineSeconds)
    patch.set(['spec', 'activeDeadlineSeconds'], deadlineSeconds);
};

export const inheritTerms: Mutation = async (request, patch) => {
  patch.annotate(ANNOTATIONS.workload, await inheritedTerms(request));
};
