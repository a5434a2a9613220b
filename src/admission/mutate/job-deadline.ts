import { Patch } from '../../api/patch.ts';
import { keepWaitOutOfDeadline } from '../../queue/marks/deadline.ts';
import type { Rule } from '../request.ts';
import { allowed } from '../response.ts';

/** Keeps a second apply, or an edit, from counting a Job's wait against its deadline after all. */
export const keepJobDeadline: Rule = ({ review: { object, oldObject } }) => {
  const patch = new Patch(object);
  if (oldObject) keepWaitOutOfDeadline(patch, oldObject);
  return { ...allowed(), patch: patch.operations };
};
