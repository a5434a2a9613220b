import { ownValue, type StringMap } from '../api/object.ts';
import { parseVersion, type ResourceVersion } from '../api/resource-version.ts';
import { USAGE_RECORDS } from '../api/usage-record.ts';
import type { Account } from '../quota/account.ts';
import { governs, type CompiledPolicy } from '../quota/compiled-policy.ts';
import { profileBudgeting } from '../quota/hours.ts';
import { claimAccounts } from '../quota/price.ts';
import { HARDWARE_KINDS, INPUT_KINDS, type KindCaches } from './kind-caches.ts';
import type { View } from './view.ts';

/**
 * Why the view is not fit to decide from. `failure` is set if an API call is failing, so that waiting may not
 * be enough.
 */
export interface NotSynced {
  message: string;
  failure?: 'permission' | 'api';
}

/** How far each kind has come, and the policies that say which kinds matter. */
export type SyncState = Pick<View, 'clock' | 'kinds' | 'policies'>;

export type Watermarks = Readonly<StringMap>;

export const watermarkOf = (watermarks: Watermarks | undefined, kind: string): ResourceVersion =>
  parseVersion(ownValue(watermarks, kind));

/**
 * Reports the first of these kinds that has not been listed, has a failing watch, or is behind its watermark.
 */
export function kindsNotSynced(
  caches: KindCaches,
  kinds: Iterable<string>,
  watermarks?: Watermarks,
): NotSynced | undefined {
  for (const kind of kinds) {
    const cache = caches.get(kind);
    const { watchError } = cache ?? {};
    if (watchError)
      return { message: watchError.message, failure: watchError.unauthorized ? 'permission' : 'api' };
    if (!cache?.hasSynced) return { message: `waiting for the list of ${kind} objects` };
    if (cache.served !== null && cache.version < watermarkOf(watermarks, kind)) {
      return { message: `waiting for the watch of ${kind} objects to catch up with another replica's` };
    }
  }
  return undefined;
}

/** Reports a namespace that may pay into this account, and whose objects have yet to be counted under some policy. */
export function accountNotSynced(view: View, { key, type }: Account): NotSynced | undefined {
  const mayPay = (name: string) => {
    const context = view.contexts.of(name);
    const charging = view.policies
      .policiesCharging(type)
      .filter((policy) => governs(policy, context?.namespace));
    return charging.some(
      ({ consumer }) => consumer ?? (context && claimAccounts(type, context).some((one) => one.key === key)),
    );
  };
  return view.usage.uncounted.keys().some(mayPay)
    ? { message: 'waiting for the objects of a relabelled namespace to be counted' }
    : undefined;
}

export function policyNotSynced(
  kinds: KindCaches,
  policy: CompiledPolicy & { triggerKind: string },
): NotSynced | undefined {
  if (kinds.get(policy.triggerKind)?.hasCounted(policy.revision)) return undefined;
  return (
    kindsNotSynced(kinds, [policy.triggerKind]) ?? {
      message: `waiting for existing ${policy.triggerKind} objects to be counted`,
    }
  );
}

/**
 * Reports why the view cannot decide on a resource type. The input kinds are checked first, because they say
 * which kinds can charge the type. Other kinds are ignored, so a kind that cannot be listed blocks only its
 * own types.
 */
export function typeNotSynced(view: SyncState, type: string, watermarks?: Watermarks): NotSynced | undefined {
  const { policies } = view;
  return (
    kindsNotSynced(view.kinds, INPUT_KINDS, watermarks) ??
    kindsNotSynced(view.kinds, policies.kindsCharging(type), watermarks) ??
    kindsNotSynced(view.kinds, policies.profileOwning(type) ? HARDWARE_KINDS : []) ??
    kindsNotSynced(view.kinds, profileBudgeting(type, policies) ? [USAGE_RECORDS.key] : []) ??
    policies
      .policiesCharging(type)
      .reduce<NotSynced | undefined>((found, one) => found ?? policyNotSynced(view.kinds, one), undefined)
  );
}
