import type { KeptRoom } from '../api/kept-room.ts';
import { keptRoomOf } from '../queue/kept-room.ts';
import type { Wait } from '../queue/steps.ts';
import type { View } from '../state/view.ts';
import type { Controller, LeaderContext } from './controller.ts';

/** Where no policy denies, later pods queue behind a group anyway. */
export function keptUnderDeny(view: View, waiting: readonly Wait[]): KeptRoom[] {
  const denies =
    view.policies.enforcingProfiles.some(({ whenExhausted }) => whenExhausted === 'Deny') ||
    view.policyCache.activeWorkloadPolicies.some(({ spec }) => spec.whenExhausted === 'Deny');
  return denies ? keptRoomOf(waiting, view.quota) : [];
}

/** Gives `publish` the room that waiting groups keep, for as long as this replica leads. */
export function keptRoomController(
  { view, signal }: LeaderContext,
  queue: { waiting?: readonly Wait[] },
  publish: (text: string | undefined) => void,
): Controller {
  signal.addEventListener('abort', () => {
    publish(undefined);
  });
  return {
    name: 'kept-room',
    minInterval: 250,
    restFactor: 40,
    follows: [queue],
    inputs: () => [queue.waiting, view.usage.revision, view.policyCache.inForce],
    reconcile() {
      const began = view.clock.monotonic();
      const kept = keptUnderDeny(view, queue.waiting ?? []);
      if (!signal.aborted) publish(kept.length > 0 ? JSON.stringify(kept) : undefined);
      return Promise.resolve({ work: view.clock.monotonic() - began });
    },
  };
}
