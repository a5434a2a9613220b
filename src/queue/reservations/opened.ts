import type { NodeNeed } from '../nodes/need.ts';
import { pinnedCopy } from '../nodes/pin.ts';
import { bookingsWith } from './access.ts';

/** The same pod, as if the nodes were open that will be by some time. By default all are. */
export function opened(need: NodeNeed, time = Infinity): NodeNeed {
  const opening = bookingsWith('closed', need.access).filter(({ until }) => until <= time);
  if (!need.access || opening.length === 0) return need;
  const { keys, ...rest } = pinnedCopy(need, undefined);
  const { bookings } = need.access;
  const mark = ` opened ${opening.map((one) => bookings.indexOf(one)).join()}`;
  const open = {
    ...rest,
    access: { ...need.access, bookings: bookings.filter((one) => !opening.includes(one)) },
    keys: { ...keys, eligibility: keys.eligibility + mark, whole: keys.whole + mark },
  };
  return pinnedCopy(open, need.pinned?.domain);
}
