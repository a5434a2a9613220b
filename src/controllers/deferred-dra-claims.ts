import { DRA_CLAIM, POD } from '../api/resource.ts';
import { fit } from '../quota/fitting.ts';
import { chargeKeyOf } from '../quota/tally.ts';
import type { DraClaimEntry } from '../quota/usage-entry.ts';
import { HARDWARE_KINDS, INPUT_KINDS } from '../state/kind-caches.ts';
import type { View } from '../state/view.ts';
import { anyChange, forEachWhileLeading, type Controller, type LeaderContext } from './controller.ts';
import { removeDeferred } from './queue/releasing.ts';

/** Whether a deferred DRA claim's pod has lost its last gate, and the DRA claim now fits. */
function isDue(view: View, draClaim: DraClaimEntry): boolean {
  const { namespace, demand } = draClaim;
  const owner = demand.ownerPod && view.usage.pod({ namespace, name: demand.ownerPod.name });
  const context =
    owner?.uid === demand.ownerPod?.uid && owner && !owner.demand.deferred
      ? view.contexts.of(namespace)
      : undefined;
  if (!context) return false;
  const chargeKey = chargeKeyOf(draClaim, demand.countsWith, view.installation);
  const { lacking } = fit([{ kind: DRA_CLAIM, demand, steerable: false }], context, (account) =>
    view.quota.room(account, chargeKey),
  );
  return !lacking.some(({ enforced }) => enforced);
}

/** Starts to charge the DRA claims of a pod whose last gate another tool lifted. One that does not fit is stopped at allocation. */
export function deferredDraClaimController(leader: LeaderContext): Controller {
  const { view, client } = leader;
  return {
    name: 'deferred-dra-claims',
    minInterval: 100,
    needs: [...INPUT_KINDS, ...HARDWARE_KINDS, POD, DRA_CLAIM],
    inputs: anyChange,
    async reconcile() {
      await forEachWhileLeading(
        leader,
        [...view.usage.deferredDraClaims].filter((one) => isDue(view, one)),
        (draClaim) => removeDeferred(client, draClaim),
      );
      return {};
    },
  };
}
