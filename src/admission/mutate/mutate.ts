import { isWithinApiLimits } from '../../api/dra.ts';
import { Patch } from '../../api/patch.ts';
import { DRA_CLAIM, kindKey, POD } from '../../api/resource.ts';
import { JOBS } from '../../api/workload-marks.ts';
import { usesDevices } from '../governed.ts';
import type { Rule } from '../request.ts';
import { allowed } from '../response.ts';
import { markDeferred } from './deferral.ts';
import { mutateJob } from './job.ts';
import { annotateLocality } from './locality-annotations.ts';
import type { Mutation } from './mutation.ts';
import { preferAlignedNodes } from './numa-preference.ts';
import { pairDevices } from './pairing.ts';
import { restoreReservedKeys, warnOfUnknownKeys } from './reserved-keys.ts';
import { steerDraClaim, steerPod } from './steering.ts';
import { recordSubmitted, restoreSubmitted } from './submitted-spec.ts';
import { applyTerms, inheritTerms } from './terms.ts';
import { addTolerations } from './tolerations.ts';

const CHANGES = new Map<string, Mutation[]>([
  [`CREATE ${POD}`, [addTolerations, annotateLocality, preferAlignedNodes, applyTerms, steerPod]],
  [`UPDATE ${POD}`, [steerPod]],
  [`CREATE ${DRA_CLAIM}`, [markDeferred, inheritTerms, steerDraClaim, pairDevices]],
  [`UPDATE ${DRA_CLAIM}`, []],
]);

/**
 * Runs the mutations for a pod, a DRA claim or a Job. Quota is not charged here, because later webhooks may still
 * change the object.
 */
export const mutate: Rule = async (request) => {
  const { operation, key, subResource, object } = request.review;
  if (key === kindKey(JOBS) && !subResource) return mutateJob(request);
  const changes = CHANGES.get(`${operation} ${key}`);
  if (!changes || subResource || !usesDevices(request)) return allowed();

  if (key === DRA_CLAIM && operation === 'CREATE') {
    const { devices } = request.draClaim().spec;
    if (!isWithinApiLimits(devices)) return allowed();
    await request.evaluateSelectors(devices.requests);
  }
  const patch = new Patch(object);
  for (const restore of [restoreReservedKeys, restoreSubmitted]) await restore(request, patch);
  const submitted = patch.object;
  for (const change of changes) await change(request, patch);
  recordSubmitted(patch, submitted);
  return { ...warnOfUnknownKeys(request), patch: patch.operations };
};
