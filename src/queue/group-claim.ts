import { ANNOTATIONS, LABELS } from '../api/keys.ts';
import { amountToJson, larger, type Amounts } from '../api/quantity.ts';
import { encodeGroupState, type GroupState, type QuotaClaim } from '../api/quota-claim.ts';
import { parseKindKey } from '../api/resource.ts';
import { payerOf } from '../quota/account.ts';
import { claimAccounts, type PricingContext } from '../quota/price.ts';
import { groupClaimName } from '../quota/quota-claim-name.ts';
import type { QuotaReader } from '../quota/quota-reader.ts';
import type { Assignment } from './assignment.ts';
import type { Group } from './groups.ts';
import type { DesiredGroupClaim } from './steps.ts';

/**
 * The claim that gets a group its quota. The claim covers whatever
 * the group will then hold that no reservation prepays, and is `undefined` if that is nothing.
 */
export function desiredGroupClaim(
  group: Group,
  { cost, members, after }: Assignment,
  context: PricingContext,
  live: Pick<QuotaReader, 'tally'>,
): DesiredGroupClaim | undefined {
  const { key, ref, namespace, queued } = group;
  const payer = payerOf(queued[0]?.demand);
  const charges = [...new Set(cost.map(({ account }) => account.type))].flatMap((type) => {
    const accounts = claimAccounts(type, context, payer);
    // A reservation has no user.
    const first = accounts.find(({ ofUser }) => !ofUser);
    const held = first ? after.tally(first).sums(key).held : 0n;
    // `after` also counts holds, and the hold of a grant that was never stored would pass for a reservation.
    const prepaid = (first && live.tally(first)?.sums(key).prepaid) ?? 0n;
    return held > prepaid ? accounts.map((account) => ({ account, amount: held - prepaid })) : [];
  });
  if (charges.length === 0) return undefined;
  const amounts = new Map(charges.map(({ account, amount }) => [account.type, amount]));
  const { group: apiGroup, kind } = parseKindKey(ref.kind);
  const state: GroupState = {
    instance: ref.instance,
    ...payer,
    firstPod: queued[0]?.uid,
    ...(queued.length > members.length && { hasSurplus: true }),
    podsVersion: queued.reduce((newest, { version }) => larger(newest, version), 0n),
  };
  return {
    metadata: {
      namespace,
      name: groupClaimName({ ...ref, namespace }),
      labels: { [LABELS.groupClaim]: 'true' },
      annotations: { [ANNOTATIONS.groupState]: encodeGroupState(state) },
    },
    spec: { requests: requestsFor(amounts), resourceRef: { apiGroup, kind, name: ref.name } },
  };
}

export const requestsFor = (amounts: Amounts): QuotaClaim['spec']['requests'] =>
  [...amounts]
    .filter(([, amount]) => amount > 0n)
    .map(([resourceType, amount]) => ({ resourceType, amount: amountToJson(amount) }));
