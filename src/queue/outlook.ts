import type { Pausable } from '../api/pausable.ts';
import { describeFailure, type Charge, type PricingContext } from '../quota/price.ts';
import { figuresOf } from '../quota/shortage.ts';
import { costIn, needsOf, type Fitted } from './fit-members.ts';
import { nodeShortageOf } from './node-need.ts';
import { NodeRoom } from './node-room.ts';
import type { Reason } from './reason.ts';
import type { QueueSnapshot } from './snapshot.ts';

/** What a unit would cost with nothing else running, and why it could never run if that is so. */
export interface Outlook {
  cost: Charge[];
  never?: Reason;
}

/** Why a unit could not run even in an empty cluster. `fitted` is the unit in accounts that have no usage. */
export function* whyNever(
  fitted: Fitted,
  context: PricingContext,
  snapshot: QueueSnapshot,
): Pausable<Reason | undefined> {
  if (fitted.failure) return { code: 'PolicyFailed', error: describeFailure(fitted.failure) };
  const [account] = fitted.lacking;
  if (account)
    return { code: 'ExceedsLimit', ...figuresOf(snapshot, { account, requested: costIn(fitted, account) }) };
  const needs = yield* needsOf(fitted, context);
  const { unplaced } = snapshot.nodes ? yield* new NodeRoom(snapshot.nodes.inventory).place(needs) : {};
  return unplaced && { code: 'NoNodeFits', ...nodeShortageOf(unplaced, needs.length) };
}
