// With no time known, a unit's own room may still be sure to free some of its quota. Later units may have that much.
import { larger } from '../../api/quantity.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { Account } from '../../quota/account.ts';
import { costInTotal } from '../../quota/cost-in-total.ts';
import type { Charge } from '../../quota/price.ts';
import { assign } from '../assignment.ts';
import type { Capacity } from '../capacity.ts';
import { deviceCountOf } from '../nodes/need.ts';
import { costsDifferByModel, type Unit } from '../units.ts';
import type { Waiter } from './waiter.ts';

/** The accounts of the models that a unit lacks, however much of its profile's total it is given. */
export function* modelsAwaitedBy(
  unit: Unit,
  { started }: Capacity,
  roomIn: (account: Account) => bigint,
): Pausable<Account[]> {
  const [variant, other] = unit.variants;
  if (!variant || other || !costsDifferByModel(unit)) return [];
  const { lacking } = yield* assign(variant, started, {
    roomIn: (account) =>
      unit.context.policies.isTotal(account.type) ? started.limit(account) : roomIn(account),
  });
  // One that lacks two could be given either.
  return new Set(lacking.map(({ account }) => account.type)).size === 1
    ? lacking.map(({ account }) => account)
    : [];
}

/** Whatever frees a model frees the total too. `overdraft` counts the unit itself. */
export function freedWithModel(
  total: Account,
  models: readonly Account[],
  unit: Unit,
  overdraft: (account: Account) => bigint,
): bigint {
  const lackingIn = (account: Account) => ({ account, amount: larger(0n, overdraft(account)) });
  return models.flatMap((model) => costInTotal(lackingIn(model), total, unit.context) ?? [])[0] ?? 0n;
}

/** What must end on a unit's own nodes frees this much of an account, even if the pods that do not pay into it end first. */
export function freedWithNodes(
  { account, amount }: Charge,
  { turn, seats, lacking }: Waiter,
  { started, snapshot, nodes }: Capacity,
): bigint {
  const devices = seats.reduce((sum, [need]) => sum + deviceCountOf(need), 0);
  if (!lacking || devices === 0 || !turn.unit.context.policies.profileOwning(account.type)) return 0n;
  let freed = 0;
  for (const [node, count] of lacking) {
    const holders = nodes.occupancy?.holdersOn(node) ?? [];
    const isPayer = ({ pod }: (typeof holders)[number]) =>
      pod !== undefined && started.tally(account).totalOf(snapshot.pods.chargeKeyOf(pod).target) > 0n;
    const ofOthers = holders.filter((one) => !isPayer(one)).reduce((sum, one) => sum + one.devices, 0);
    const ofPayers = holders.filter(isPayer).reduce((sum, one) => sum + one.devices, 0);
    freed += Math.min(ofPayers, Math.max(0, count - ofOthers));
  }
  return (amount * BigInt(freed)) / BigInt(devices);
}
