import { withValue } from '../../api/patch.ts';
import { skipsQueue } from '../../booking/problems.ts';
import { describeTime } from '../../queue/reason.ts';
import { bookingsWith } from '../../queue/reservations/access.ts';
import { ReservationRights } from '../../queue/reservations/rights.ts';
import { podDemand } from '../../quota/pod-demand.ts';
import { queueSnapshotOf } from '../../state/queue-snapshot.ts';
import { enforcingProfilesUsed } from '../../terms/device-use.ts';
import type { Rule } from '../request.ts';
import { allowed, forbidden, warned } from '../response.ts';

/**
 * A pod that is created with its node passes neither the queue nor the scheduler. A DaemonSet's pods are not made so,
 * and any tenant can write such an owner, so that is no exception.
 */
export const keepOffBookedNode: Rule = async (request) => {
  const { view, context, review } = request;
  const node = review.oldObject ? undefined : request.pod().spec.nodeName;
  // A kubelet runs a static pod whatever becomes of its mirror, so to refuse that would only hide it.
  if (!node || review.userInfo.username === `system:node:${node}`) return allowed();
  if (!view.nodeReservations.bookedAfter(view.clock.now()).some(({ nodes }) => nodes.has(node)))
    return allowed();

  const demand = podDemand(withValue(review.object, ['spec', 'nodeName'], undefined), context);
  const rights = new ReservationRights(queueSnapshotOf(view, { workloads: new Map() }));
  const access = rights.of({ namespace: review.namespace, demand });
  const closed = bookingsWith('closed', access).find(({ nodes }) => nodes.has(node));
  if (!closed) return allowed();
  const problem = `NodeReservation ${closed.name} has booked the node ${node}, which is closed to this pod until ${describeTime(closed.until)}`;
  const isEnforced = !enforcingProfilesUsed(await request.deviceRequests(), context).every(skipsQueue);
  return isEnforced
    ? forbidden(
        'spec.nodeName',
        `${problem}; name another node, or use node affinity so that the pod can wait`,
      )
    : warned(problem);
};
