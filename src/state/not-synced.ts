import type { CompiledPolicy } from '../quota/compiled-policy.ts';
import { HARDWARE_KINDS, INPUT_KINDS, type View } from './view.ts';

/** Why a view may not be judged from yet. With `fault`, waiting alone may not clear it. */
export interface NotSynced {
  message: string;
  failure?: 'permission' | 'api';
}

export type Watermarks = ReadonlyMap<string, number>;

/** The first of these kinds that is not listed, has stopped, or is behind its watermark. */
export function kindsNotSynced(
  view: View,
  kinds: Iterable<string>,
  watermarks?: Watermarks,
): NotSynced | undefined {
  for (const kind of kinds) {
    const cache = view.kinds.get(kind);
    const { watchError } = cache ?? {};
    if (watchError)
      return { message: watchError.message, failure: watchError.unauthorized ? 'permission' : 'api' };
    if (!cache?.hasSynced) return { message: `waiting for the list of ${kind} objects` };
    if (cache.served !== null && cache.version < (watermarks?.get(kind) ?? 0)) {
      return { message: `waiting for the watch of ${kind} objects to catch up with another replica's` };
    }
  }
  return undefined;
}

export function policyNotSynced(
  view: View,
  policy: CompiledPolicy & { triggerKind: string },
): NotSynced | undefined {
  if (view.kinds.get(policy.triggerKind)?.hasCounted(policy.revision)) return undefined;
  return (
    kindsNotSynced(view, [policy.triggerKind]) ?? {
      message: `waiting for existing ${policy.triggerKind} objects to be counted`,
    }
  );
}

/**
 * What keeps a view from judging a resource type. The inputs come first, because they say which kinds can charge it;
 * no other kind matters, so one that cannot be listed stops only its own types.
 */
export function typeNotSynced(view: View, type: string, watermarks?: Watermarks): NotSynced | undefined {
  const { policies } = view;
  return (
    kindsNotSynced(view, INPUT_KINDS, watermarks) ??
    kindsNotSynced(view, policies.kindsCharging(type), watermarks) ??
    kindsNotSynced(view, policies.profileOwning(type) ? HARDWARE_KINDS : []) ??
    policies
      .policiesCharging(type)
      .reduce<NotSynced | undefined>((found, one) => found ?? policyNotSynced(view, one), undefined)
  );
}
