import { describeFailure } from '../../quota/price.ts';
import { allowed, invalid, warned } from '../answer.ts';
import type { Rule } from '../call.ts';
import { localityOf } from '../pod-locality.ts';

export const checkPodLocality: Rule = async (call) => {
  if (call.review.oldObject) return allowed();
  const locality = localityOf(call, call.review.object, call.pod(), await call.use());
  if (!locality || !('error' in locality)) return allowed();
  const text = describeFailure({
    source: locality.policy,
    field: locality.error.field,
    message: locality.error.message,
  });
  return locality.policy.spec.mode === 'Require' ? invalid('', text) : warned(text);
};
