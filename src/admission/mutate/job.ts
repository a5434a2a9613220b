import { Patch } from '../../api/patch.ts';
import { keepWaitOutOfDeadline } from '../../queue/marks/deadline.ts';
import type { Rule } from '../request.ts';
import { warned } from '../response.ts';
import { addFailureRule } from './failure-rule.ts';
import { keepSubmittedRecord, recordSubmitted, restoreSubmitted } from './submitted-spec.ts';

/** An update is judged by what the Job's annotations say, and by no policy: any may have changed since it was created. */
export const mutateJob: Rule = async (request) => {
  const { object, oldObject } = request.review;
  const patch = new Patch(object);
  if (oldObject) {
    for (const restore of [restoreSubmitted, keepSubmittedRecord]) await restore(request, patch);
    keepWaitOutOfDeadline(patch, oldObject);
    return { patch: patch.operations };
  }
  const warnings = await addFailureRule(request, patch);
  recordSubmitted(patch, object);
  return { ...warned(...warnings), patch: patch.operations };
};
