import { isDeepStrictEqual } from 'node:util';
import { ownerPodOf } from '../../api/dra.ts';
import { LABELS } from '../../api/keys.ts';
import { controllerOf } from '../../api/object.ts';
import type { Amounts } from '../../api/quantity.ts';
import { POD } from '../../api/resource.ts';
import { termsOf } from '../../api/terms.ts';
import { payerOf, type Account } from '../../quota/account.ts';
import { fit, sharingProfilesIn } from '../../quota/fitting.ts';
import { podDemand } from '../../quota/pod-demand.ts';
import { priceOf, totalsByAccount } from '../../quota/price.ts';
import { describeShortage } from '../../quota/shortage.ts';
import { TallyWithHolds } from '../../quota/tally.ts';
import type { UsageEntry } from '../../quota/usage-entry.ts';
import { typeNotSynced } from '../../state/not-synced.ts';
import { waitsUnderDeny } from '../../state/sharing.ts';
import { evictionWarnings, idleLabelWarnings, profilesCharging } from '../../terms/preemptible.ts';
import type { AdmissionRequest, Rule } from '../request.ts';
import { workloadPolicyOf } from '../resolve-terms.ts';
import { allowed, awaitingSelectors, invalid, notSyncedResponse, warned } from '../response.ts';
import { unchargedDraClaims } from './dra-claim-templates.ts';
import { refuseForShortage } from './shortage.ts';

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

/** What the pods that were admitted under `Deny`, and are still gated, will add to the total of each profile, by account key. */
function pendingCharges({ view }: AdmissionRequest): Amounts {
  const isPrepaid = (pod: UsageEntry) =>
    pod.demand.countsWith ?? view.quotaClaims.byTarget(pod).some(({ handWritten }) => handWritten);
  const lineItems = [...view.usage.sharing.queuedUnderDeny].flatMap((pod) => {
    const context = view.contexts.of(pod.namespace);
    if (!context || isPrepaid(pod)) return [];
    return [pod, ...view.usage.draClaimsOf(pod).filter(({ demand }) => demand.deferred)].flatMap(
      ({ kind, demand }) => priceOf(kind, { ...demand, deferred: undefined }, context).lineItems,
    );
  });
  // Their models are not chosen yet.
  const totals = [...totalsByAccount(lineItems)].filter(
    ([, { account }]) => view.policies.profileOwning(account.type)?.name === account.type,
  );
  return new Map(totals.map(([key, { amount }]) => [key, amount]));
}

/**
 * With `sharing`, a pod is gated even under `Deny`, so that lending never causes a refusal. This refuses it if firm
 * pods alone leave it no room. It takes no hold: of two that race, one may wait in the queue instead.
 */
export const denyBeyondFirmRoom: Rule = async (request) => {
  const { view, review, context, ref } = request;
  if (review.oldObject || !context.policies.hasSharing || view.usage.get(ref)) return allowed();

  const demand = podDemand(review.object, context, request.pod(), request.podRequests());
  if (!demand.queued || !waitsUnderDeny(demand)) return allowed();

  const waiting = pendingCharges(request);
  const correction = (account: Account) => (waiting.get(account.key) ?? 0n) - view.quota.lent(account);
  const chargeKey = request.chargeKey(demand.countsWith);
  const candidates = [
    { kind: POD, demand: demand.queued.released, steerable: true },
    ...unchargedDraClaims(await request.deviceRequests(), [], payerOf(demand)),
  ];
  const short = fit(candidates, context, (account) =>
    new TallyWithHolds(view.quota.tally(account)).room(
      chargeKey,
      view.quota.limit(account).amount - correction(account),
    ),
  ).lacking.find(({ enforced }) => enforced);
  if (!short) return allowed();

  const { account, amount: requested } = short;
  const notSynced = typeNotSynced(view, account.type);
  if (notSynced) return notSyncedResponse(notSynced);
  if (request.mayBeOverpriced(account)) return awaitingSelectors(account);
  const used = (view.quota.tally(account)?.total ?? 0n) + correction(account);
  return refuseForShortage(request, { account, requested, used });
};
