// What a sharing simulation has reached, for a check that its runs meet the cases that they are meant to.
import { isGated, isLive } from '../queue/true-usage.ts';
import { accountsOf } from './promises.ts';
import { isReleased, isSteered, leastOf } from './true-holdings.ts';
import { USER_WITH_GRANT } from './world.ts';

const describe = ({ kind, consumer }) =>
  kind === 'User' && consumer !== USER_WITH_GRANT ? 'a User with the default' : `a ${kind}`;

/** Gives a word for each notable thing about a write, and about the cluster just after it. */
export function* notable(world, held, { kind, metadata, spec }) {
  if (kind === 'Pod' && isSteered({ spec }) && isReleased({ metadata, spec })) yield 'pod steered';
  if (metadata.annotations?.['berth.dev/deferred']) yield 'DRA claim deferred';
  if (spec.devices?.requests[0].exactly.selectors?.some(({ cel }) => cel.expression.startsWith('!')))
    yield 'DRA claim steered';
  const isWaiting = (one) => held([one]) === 0 && one.pods.some((pod) => isLive(pod) && isGated(pod));
  for (const account of accountsOf(world)) {
    const { name, type, limit, payers } = account;
    const room = limit - held(payers, type);
    if (room < limit && payers.some((one) => isWaiting(one) && leastOf(one, type) > room))
      yield `waited for ${name} of ${describe(account)}`;
  }
}
