import { isDeepStrictEqual } from 'node:util';
import { valueAt } from '../../api/object.ts';
import { DEPLOYMENTS, kindKey } from '../../api/resource.ts';
import type { Review } from '../review.ts';

/** Resolves a count or percentage as the Deployment controller does. Both default to 25%. */
function resolve(value: unknown, replicas: number, round: (share: number) => number): number {
  return typeof value === 'number'
    ? value
    : round((parseFloat(typeof value === 'string' ? value : '25%') * replicas) / 100);
}

/** Whether this update starts a rollout that cannot stop any old pod until one more pod is running. */
export function needsSurgePod({ key, object, oldObject }: Review): boolean {
  const at = (...path: string[]) => valueAt(object, ['spec', ...path]);
  if (key !== kindKey(DEPLOYMENTS) || !oldObject || at('strategy', 'type') === 'Recreate') return false;
  if (isDeepStrictEqual(at('template'), valueAt(oldObject, ['spec', 'template']))) return false;
  const replicas = Number(at('replicas') ?? 1);
  const limit = (field: string) => at('strategy', 'rollingUpdate', field);
  return (
    resolve(limit('maxUnavailable'), replicas, Math.floor) === 0 &&
    resolve(limit('maxSurge'), replicas, Math.ceil) > 0
  );
}
