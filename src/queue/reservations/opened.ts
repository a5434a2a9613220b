import { getOrCreate } from '../../api/collections.ts';
import type { NodeNeed } from '../nodes/need.ts';
import { pinnedCopy } from '../nodes/pin.ts';
import { accessTo, type Access } from './access.ts';

/** A copy of a pod's need. Its keys say so, and all that goes by those then holds. */
export function withOtherAccess(need: NodeNeed, access: Access): NodeNeed {
  const { keys, ...rest } = pinnedCopy(need, undefined);
  const [eligibility, whole] = [`${keys.eligibility} ${access.key}`, `${keys.whole} ${access.key}`];
  return pinnedCopy({ ...rest, access, keys: { ...keys, eligibility, whole } }, need.pinned?.domain);
}

/** By a pod's access, and then by how many of its bookings are left. A large group asks once for each pod. */
const OPENED = new WeakMap<Access, Map<number, Access>>();

/** The same pod, as if the nodes were open that will be by some time. By default all are. */
export function opened(need: NodeNeed, time = Infinity): NodeNeed {
  const { access } = need;
  if (!access) return need;
  const left = access.bookings.filter(({ right, until }) => right !== 'closed' || until > time);
  if (left.length === access.bookings.length) return need;
  const known = getOrCreate(OPENED, access, () => new Map<number, Access>());
  return withOtherAccess(
    need,
    getOrCreate(known, left.length, () => accessTo(left)),
  );
}
