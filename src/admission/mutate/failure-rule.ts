import { valueAt } from '../../api/object.ts';
import type { Patch } from '../../api/patch.ts';
import { JOBS } from '../../api/workload-marks.ts';
import {
  countsEvictions,
  failsOnExitCodes,
  ignoresEvictions,
  withRuleFirst,
} from '../../terms/failure-rule.ts';
import type { AdmissionRequest } from '../request.ts';
import { podSetsOf } from '../validate/workload-pods.ts';
import { mayEvict, whyNeverSuspended, type Evictability } from '../workload-eviction.ts';

/** A firm group that Berth can suspend needs no rule. One that is more often evicted gets it in case a suspension fails. */
async function isLeftToSuspension(
  request: AdmissionRequest,
  { cause, unit }: Evictability,
): Promise<boolean> {
  const spec = valueAt(request.review.object, ['spec']);
  // Kueue also takes on Jobs that have none of its labels, and then shows only in their being created suspended.
  const mayBeManaged = valueAt(spec, ['suspend']) === true;
  if (cause !== 'incomplete' || unit !== 'workload' || mayBeManaged || failsOnExitCodes(spec)) return false;
  return (await whyNeverSuspended(request, JOBS)) === undefined;
}

/** Gives a new Job that Berth may evict the rule that ignores evictions. Returns what its author should be told. */
export async function addFailureRule(request: AdmissionRequest, patch: Patch): Promise<string[]> {
  const spec = valueAt(patch.object, ['spec']);
  const changed = withRuleFirst(spec);
  if (ignoresEvictions(spec) || !('rules' in changed)) return [];
  const [{ evictability } = {}] = await podSetsOf(request, JOBS, patch.object);
  if (!evictability || !(await mayEvict(request)) || (await isLeftToSuspension(request, evictability)))
    return [];
  patch.set(['spec', 'podFailurePolicy', 'rules'], changed.rules);
  // The only value that the API server takes with a podFailurePolicy. The default for a Job without one is set already.
  patch.set(['spec', 'podReplacementPolicy'], 'Failed');
  return countsEvictions(spec)
    ? [
        'Berth may evict its pods, so a rule that ignores DisruptionTarget now comes before its own rule for that',
      ]
    : [];
}
