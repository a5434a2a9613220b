import { ANNOTATIONS, QUOTA_GATE } from '../../api/keys.ts';
import { gatesOf } from '../../api/pod.ts';
import { encodeTerms, termsOf } from '../../api/terms.ts';
import { missingTemplates } from '../../terms/device-use.ts';
import type { Rule } from '../request.ts';
import { inheritedTerms, resolveTerms } from '../resolve-terms.ts';
import { allowed, forbidden, invalid, retryLater, warned } from '../response.ts';

const notMutated = (what: string) =>
  retryLater(`${what} is not as Berth's mutating webhook should have left it`);

/** Works a new pod's terms out again, because mutation may have been skipped, or have seen other policies. */
export const checkPodTerms: Rule = async (request) => {
  if (request.review.oldObject) return allowed();
  const resolved = await resolveTerms(request);
  if (!('terms' in resolved)) return resolved;
  const { terms, gate, deadlineSeconds = Infinity } = resolved;
  const pod = request.pod();
  const queued = gatesOf(pod).includes(QUOTA_GATE);
  // A pod that goes without the gate is charged at once, and so needs no note that `Deny` applies to it. That also
  // keeps creates working while an earlier release leads, and has not registered `/mutate` for them.
  const accepted = [terms, ...(gate === 'wanted' && !queued ? [{ ...terms, whenExhausted: undefined }] : [])];
  if (!accepted.map(encodeTerms).includes(pod.metadata.annotations?.[ANNOTATIONS.workload]))
    return notMutated(`the annotation ${ANNOTATIONS.workload}`);
  if (gate === 'required' && !queued) return notMutated(`the scheduling gate ${QUOTA_GATE}`);
  if ((pod.spec.activeDeadlineSeconds ?? Infinity) > deadlineSeconds)
    return notMutated('spec.activeDeadlineSeconds');
  const missing = queued ? missingTemplates(await request.deviceRequests()) : [];
  return warned(
    ...missing.map(
      (name) => `the ResourceClaimTemplate ${name} does not exist; the pod waits in the queue until it does`,
    ),
  );
};

export const checkDraClaimTerms: Rule = async (request) =>
  request.review.oldObject ||
  request.meta.annotations?.[ANNOTATIONS.workload] === (await inheritedTerms(request))
    ? allowed()
    : notMutated(`the annotation ${ANNOTATIONS.workload}`);

/** A member that was released by hand would start without the rest of its group, and a preemptible pod out of its turn. */
export const keepGate: Rule = (request) => {
  const old = request.oldPod();
  const lifts = old && gatesOf(old).includes(QUOTA_GATE) && !gatesOf(request.pod()).includes(QUOTA_GATE);
  const terms = lifts && !request.fromBerth ? termsOf(old.metadata) : undefined;
  return (terms?.group ?? terms?.preemptible)
    ? forbidden(
        'spec.schedulingGates',
        `only Berth may lift ${QUOTA_GATE} from ${terms.group ? 'a pod of a group' : 'a preemptible pod'}; berth usage says why it waits`,
      )
    : allowed();
};

/** Another pod could keep the devices allocated after their own pod was evicted, or its time was up. */
export const refuseSharedLimitedDraClaim: Rule = async (request) => {
  const draClaims = request.review.oldObject ? [] : (await request.deviceRequests()).draClaims;
  const shared = draClaims.find(
    ({ terms }) =>
      terms?.preemptible ?? terms?.maxRunTime ?? terms?.maxPendingTime ?? terms?.maxIncompleteTime,
  );
  return shared
    ? invalid(
        'spec.resourceClaims',
        `${shared.name} was made for another pod, ${shared.terms?.preemptible ? 'which is preemptible' : 'whose time is limited'}; use a DRA claim of your own`,
      )
    : allowed();
};
