import { isDeepStrictEqual } from 'node:util';
import { ownerPodOf } from '../../api/dra.ts';
import { LABELS } from '../../api/keys.ts';
import { controllerOf } from '../../api/object.ts';
import { POD } from '../../api/resource.ts';
import { termsOf } from '../../api/terms.ts';
import { payerOf } from '../../quota/account.ts';
import { fit, sharingProfilesIn } from '../../quota/fitting.ts';
import { podDemand } from '../../quota/pod-demand.ts';
import { describeShortage } from '../../quota/shortage.ts';
import { typeNotSynced } from '../../state/not-synced.ts';
import { evictionWarnings, idleLabelWarnings, profilesCharging } from '../../terms/preemptible.ts';
import type { Rule } from '../request.ts';
import { workloadPolicyOf } from '../resolve-terms.ts';
import { allowed, invalid, warned } from '../response.ts';
import { unchargedDraClaims } from './dra-claim-templates.ts';

export const warnOfIdlePreemptibleLabel: Rule = async (request) =>
  request.review.oldObject ||
  request.meta.labels?.[LABELS.preemptible] === undefined ||
  termsOf(request.meta)?.preemptible
    ? allowed()
    : warned(
        ...idleLabelWarnings(request.meta, profilesCharging(await request.deviceRequests(), request.context)),
      );

/** A workload's author is warned when it is applied. This is for a pod that is created directly. */
export const warnOfPreemptiblePod: Rule = async (request) => {
  const { view, review, context, meta } = request;
  if (review.oldObject || controllerOf(meta) || !termsOf(meta)?.preemptible) return allowed();
  const requests = await request.deviceRequests();
  const demand = podDemand(review.object, context, request.pod(), request.podRequests());
  const candidates = [
    { kind: POD, demand, steerable: true },
    ...unchargedDraClaims(requests, [], payerOf(demand)),
  ];
  const overLimit = fit(candidates, context, (account) => view.quota.limit(account).amount).lacking.find(
    ({ enforced }) => enforced,
  );
  return warned(
    ...evictionWarnings(
      request.pod(),
      workloadPolicyOf(request, review.object, request.pod())?.policy,
      sharingProfilesIn(context),
    ),
    ...(overLimit &&
    !typeNotSynced(view, overLimit.account.type) &&
    !request.mayBeOverpriced(overLimit.account)
      ? [
          `it needs more than its limit, and waits until that is raised: ${describeShortage(view.quota, { ...overLimit, requested: overLimit.amount })}`,
        ]
      : []),
  );
};

/** Under another pod, a preemptible DRA claim would outlive its own pod's eviction. */
export const keepPreemptibleOwner: Rule = (request) => {
  const old = request.oldDraClaim()?.metadata;
  const owner = ownerPodOf(request.meta);
  return old && owner && termsOf(old)?.preemptible && !isDeepStrictEqual(owner, ownerPodOf(old))
    ? invalid(
        'metadata.ownerReferences',
        'this DRA claim was made for a preemptible pod, and cannot pass to another',
      )
    : allowed();
};
