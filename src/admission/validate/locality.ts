import { checkPodAlignment } from '../../locality/pod-pairing.ts';
import type { ActiveLocalityPolicy } from '../../locality/policy.ts';
import { describePolicy, governs } from '../../quota/compiled-policy.ts';
import { kindsNotSynced } from '../../state/not-synced.ts';
import { HARDWARE_KINDS } from '../../state/kind-caches.ts';
import { chargedField } from '../charged-field.ts';
import { pairingContextOf, pairingOf } from '../dra-claim-locality.ts';
import { localityOf } from '../pod-locality.ts';
import type { AdmissionRequest, Rule } from '../request.ts';
import {
  allowed,
  invalidUnderPolicy,
  notSyncedResponse,
  warned,
  type AdmissionResponse,
} from '../response.ts';

function unmet(request: AdmissionRequest, policy: ActiveLocalityPolicy, cause: string): AdmissionResponse {
  const text = `${describePolicy(policy)}: ${cause}`;
  if (policy.spec.mode === 'Prefer') return warned(text);
  const notSynced = kindsNotSynced(request.view.kinds, HARDWARE_KINDS);
  return notSynced ? notSyncedResponse(notSynced) : invalidUnderPolicy(chargedField(request), text);
}

/** An entry of `resourceClaims` with a source from a later Kubernetes could bring any devices, so no policy would match it. */
export const refuseUnknownDraClaims: Rule = (request) => {
  const entries = request.review.oldObject ? [] : (request.pod().spec.resourceClaims ?? []);
  const unknown = entries.find(
    (one) => (one.resourceClaimName ?? one.resourceClaimTemplateName) === undefined,
  );
  const policy =
    unknown &&
    request.view.policyCache.activeLocalityPolicies.find(
      (one) =>
        one.spec.mode === 'Require' &&
        governs(one, request.context.namespace) &&
        one.profiles.every(({ hasDra }) => hasDra),
    );
  return policy
    ? unmet(
        request,
        policy,
        `Berth cannot tell which devices the entry ${unknown.name} brings; give it a resourceClaimName or resourceClaimTemplateName`,
      )
    : allowed();
};

/**
 * Tells the pod's author, at creation, if its devices cannot be aligned. A later refusal of its DRA claim
 * would reach only the controller manager.
 */
export const checkPodLocality: Rule = async (request) => {
  const deviceRequests = request.review.oldObject ? undefined : await request.deviceRequests();
  const locality =
    deviceRequests && localityOf(request, request.review.object, request.pod(), deviceRequests);
  if (!locality) return allowed();
  const { policy } = locality;
  if ('error' in locality)
    return unmet(request, policy, `${locality.error.field}: ${locality.error.message}`);
  const { whyUnaligned, warning } = checkPodAlignment(
    request.pod(),
    deviceRequests,
    pairingContextOf(request, policy),
  );
  if (whyUnaligned)
    return unmet(request, policy, `cannot align ${policy.spec.devices.join(' with ')}: ${whyUnaligned}`);
  return warning ? warned(`${describePolicy(policy)}: ${warning}`) : allowed();
};

/**
 * Enforces `Require` on a DRA claim even if mutation was skipped. One that a user wrote directly and that
 * cannot be paired is allowed here, and the pod that names it is refused.
 */
export const checkDraClaimLocality: Rule = async (request) => {
  const pairing = request.review.oldObject ? undefined : await pairingOf(request, request.review.object);
  if (pairing?.policy.spec.mode !== 'Require') return allowed();
  const cause = pairing.rewritten
    ? "Berth's mutating webhook did not add its constraints; create it again"
    : pairing.fromTemplate && pairing.whyUnaligned;
  return cause ? unmet(request, pairing.policy, `this DRA claim would not be aligned: ${cause}`) : allowed();
};
