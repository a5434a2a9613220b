import { ONE_UNIT } from '../api/quantity.ts';
import { consumerKey, type Account } from './account.ts';
import type { Charge, PricingContext } from './price.ts';

/** What some devices of a model cost in another account, if that is the same consumer's total in the model's profile. */
export function costInTotal(
  { account, amount }: Charge,
  total: Account,
  { policies }: PricingContext,
): bigint | undefined {
  const policy = policies.profileOwning(account.type);
  const isItsTotal =
    policy?.name === total.type && consumerKey(account.consumer) === consumerKey(total.consumer);
  const models = isItsTotal ? policy.profile.models : [];
  const model = models.find(({ name }) => account.type === `${total.type}/${name}`);
  return model && (amount * (model.weight ?? ONE_UNIT)) / ONE_UNIT;
}
