import type { QueueSnapshot } from '../queue/queue-pass.ts';
import { typeNotSynced } from './not-synced.ts';
import type { View } from './view.ts';

/** A view as the queue reads it. The leader passes its ledger as `rooms`, so that holds count too. */
export const queueSnapshotOf = (view: View, rooms: Pick<View, 'room'> = view): QueueSnapshot => ({
  get policies() {
    return view.policies;
  },
  limit: (account) => view.limit(account),
  tally: (account) => view.tally(account),
  draClaimsOf: (pod) => view.usage.draClaimsOf(pod),
  isSynced: (type) => !typeNotSynced(view, type),
  room: (account, chargeKey) => rooms.room(account, chargeKey),
});
