import { ANNOTATIONS } from '../../api/names.ts';
import { own } from '../../api/object.ts';
import { localityOf } from '../pod-locality.ts';
import type { Mutation } from './mutation.ts';

/** Says on the pod which policy applies. An expression that fails is left for validation to report. */
export const annotateLocality: Mutation = async (call, patch) => {
  const found = localityOf(call, call.review.object, call.pod(), await call.use());
  const locality = found && 'intent' in found ? found : undefined;
  patch.annotate(ANNOTATIONS.locality, locality && JSON.stringify(locality.intent));
  for (const [key, value] of Object.entries(locality?.annotations ?? {})) {
    if (own(call.meta.annotations, key) === undefined) patch.annotate(key, value);
  }
};
