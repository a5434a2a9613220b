import { MODELS_LISTED } from '../api/device-profile.ts';
import type { BerthObject } from '../api/kind.ts';
import { conditionOf, type ConditionUpdate } from '../api/status.ts';
import { describeUnlistedModels } from '../devices/unlisted-models.ts';
import type { CompiledPolicy } from '../quota/compiled-policy.ts';
import { kindsNotSynced } from '../state/not-synced.ts';
import { HARDWARE_KINDS } from '../state/kind-caches.ts';
import type { View } from '../state/view.ts';

/**
 * The `ModelsListed` condition of a profile. One that has had it keeps it, so that a stale `False` cannot
 * remain.
 */
export function modelsListed(
  view: View,
  compiled: CompiledPolicy,
  { status }: BerthObject,
): ConditionUpdate[] {
  const profile = view.policies.profiles.find((one) => one === compiled)?.profile;
  if (
    !profile ||
    !(profile.spec.modelLabel ?? profile.models[0] ?? conditionOf(status, MODELS_LISTED)) ||
    kindsNotSynced(view.kinds, HARDWARE_KINDS)
  )
    return [];
  const message = describeUnlistedModels(profile, view.inventory);
  return [
    message === undefined
      ? {
          type: MODELS_LISTED,
          status: 'True',
          reason: 'AllListed',
          message: 'no node has a model that is not listed',
        }
      : { type: MODELS_LISTED, status: 'False', reason: 'UnlistedModel', message },
  ];
}
