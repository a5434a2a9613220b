import { keptRoomOf } from '../queue/kept-room.ts';
import type { Wait } from '../queue/steps.ts';
import type { Controller, LeaderContext } from './controller.ts';

/** Gives `publish` the room that waiting groups keep, for as long as this replica leads. Only `Deny` needs that. */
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
      const denies =
        view.policies.enforcingProfiles.some(({ whenExhausted }) => whenExhausted === 'Deny') ||
        view.policyCache.activeWorkloadPolicies.some(({ spec }) => spec.whenExhausted === 'Deny');
      const kept = denies ? keptRoomOf(queue.waiting ?? [], view.quota) : [];
      if (!signal.aborted) publish(kept.length > 0 ? JSON.stringify(kept) : undefined);
      return Promise.resolve({ work: view.clock.monotonic() - began });
    },
  };
}
