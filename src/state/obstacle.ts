import type { Source } from '../quota/source.ts';
import { HARDWARE, INPUTS, type View } from './view.ts';

/** Why a view may not be judged from yet. With `fault`, waiting alone may not clear it. */
export interface Obstacle {
  message: string;
  fault?: 'permission' | 'api';
}

export type Watermarks = ReadonlyMap<string, number>;

/** The first of these kinds that is not listed, has stopped, or is behind its watermark. */
export function obstacleIn(
  view: View,
  kinds: Iterable<string>,
  watermarks?: Watermarks,
): Obstacle | undefined {
  for (const kind of kinds) {
    const progress = view.kinds.get(kind);
    const { fault } = progress ?? {};
    if (fault) return { message: fault.message, fault: fault.unauthorized ? 'permission' : 'api' };
    if (!progress?.listed) return { message: `waiting for the list of ${kind} objects` };
    if (progress.served !== null && progress.version < (watermarks?.get(kind) ?? 0)) {
      return { message: `waiting for the watch of ${kind} objects to catch up with another replica's` };
    }
  }
  return undefined;
}

export function uncounted(view: View, policy: Source & { governed: string }): Obstacle | undefined {
  if (view.kinds.get(policy.governed)?.hasCounted(policy.revision)) return undefined;
  return (
    obstacleIn(view, [policy.governed]) ?? {
      message: `waiting for existing ${policy.governed} objects to be counted`,
    }
  );
}

/**
 * What keeps a view from judging a resource type. The inputs come first, because they say which kinds can charge it;
 * no other kind matters, so one that cannot be listed stops only its own types.
 */
export function obstacleTo(view: View, type: string, watermarks?: Watermarks): Obstacle | undefined {
  const { policies } = view;
  return (
    obstacleIn(view, INPUTS, watermarks) ??
    obstacleIn(view, policies.kindsCharging(type), watermarks) ??
    obstacleIn(view, policies.profileOwning(type) ? HARDWARE : []) ??
    policies
      .policiesCharging(type)
      .reduce<Obstacle | undefined>((found, one) => found ?? uncounted(view, one), undefined)
  );
}
