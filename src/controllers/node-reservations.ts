import { NODE_RESERVATIONS } from '../api/node-reservation.ts';
import { POD, typeMetaOf } from '../api/resource.ts';
import { bookNodes, datesOf, statusFieldsOf, type Booking } from '../booking/bookings.ts';
import { newsOf } from '../booking/news.ts';
import { sleep } from '../kube/clock.ts';
import { HARDWARE_KINDS, INPUT_KINDS } from '../state/kind-caches.ts';
import {
  anyChange,
  forEachWhileLeading,
  TIME_SLICE,
  type Controller,
  type LeaderContext,
} from './controller.ts';
import type { EvictionRights } from './eviction-right.ts';
import { MAX_WAIT_FOR_DATE } from './statuses.ts';
import { writeStatus } from './write-status.ts';

/** Writes a reservation's status, and tells what has changed in it. Events expire, so the log has that too. */
async function publish(leader: LeaderContext, booking: Booking): Promise<void> {
  const [{ reservation, booked, clear }, news] = [booking, newsOf(booking)];
  await writeStatus(leader, NODE_RESERVATIONS, reservation, [booked, clear], statusFieldsOf(booking));
  const { name, uid } = reservation.metadata;
  for (const { type, reason, message } of news) {
    const about = { ...typeMetaOf(NODE_RESERVATIONS), name, uid };
    leader.events.record({ about, type, reason, message }, message);
    leader.log.info({ reservation: name, reason, change: message }, 'a NodeReservation has changed');
  }
}

/**
 * Chooses each NodeReservation's nodes, and keeps its conditions up to date. The choice is kept only in the status, so
 * a new leader goes on from it.
 */
export function nodeReservationController(leader: LeaderContext, evictionRight: EvictionRights): Controller {
  const { view, metrics } = leader;
  const resetGauges = () => {
    metrics.bookedNodes.reset();
    metrics.podsInTheWay.reset();
  };
  leader.signal.addEventListener('abort', resetGauges);
  let isAnyLive = false;
  return {
    name: 'node-reservations',
    needs: [...INPUT_KINDS, ...HARDWARE_KINDS, POD, NODE_RESERVATIONS.key],
    minInterval: 100,
    restFactor: 20,
    inputs: () => (isAnyLive ? anyChange() : [view.kinds.versionsOf([NODE_RESERVATIONS.key])]),
    follows: [evictionRight],
    async reconcile() {
      const now = view.clock.now();
      const mayEvict = evictionRight.isGranted !== false;
      const mayDelete = evictionRight.mayDelete ?? mayEvict;
      const bookings: Booking[] = [];
      let [sliceStart, work] = [view.clock.monotonic(), 0];
      for (const booking of bookNodes(view.nodeReservations.all(), { view, now, mayEvict, mayDelete })) {
        bookings.push(booking);
        if (view.clock.monotonic() - sliceStart < TIME_SLICE) continue;
        work += view.clock.monotonic() - sliceStart;
        await sleep(view.clock, 0);
        if (leader.signal.aborted) return {};
        sliceStart = view.clock.monotonic();
      }
      work += view.clock.monotonic() - sliceStart;
      const live = bookings.filter(({ phase }) => phase !== 'Ended');
      isAnyLive = live.length > 0;
      resetGauges();
      for (const { reservation, phase, nodes, podsInTheWay } of live) {
        const labels = { reservation: reservation.metadata.name, phase };
        metrics.bookedNodes.set(labels, nodes.length);
        metrics.podsInTheWay.set(labels, podsInTheWay);
      }
      await forEachWhileLeading(leader, bookings, (booking) => publish(leader, booking));
      if (!isAnyLive) return { work };
      const dates = live.flatMap((booking) => datesOf(booking).filter((date) => date > now));
      const next = Math.min(...dates, view.grants.nextDate(now));
      return { work, requeueAfter: Math.min(next - view.clock.now(), MAX_WAIT_FOR_DATE) };
    },
  };
}
