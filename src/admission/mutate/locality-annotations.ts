import { ANNOTATIONS } from '../../api/keys.ts';
import { ownValue } from '../../api/object.ts';
import { localityOf } from '../pod-locality.ts';
import type { Mutation } from './mutation.ts';

/**
 * Records in `berth.dev/locality` which LocalityPolicy applies to the pod. If an expression fails, validation
 * reports it.
 */
export const annotateLocality: Mutation = async (request, patch) => {
  const found = localityOf(request, request.review.object, request.pod(), await request.deviceRequests());
  const locality = found && 'localityRequest' in found ? found : undefined;
  patch.annotate(ANNOTATIONS.locality, locality && JSON.stringify(locality.localityRequest));
  for (const [key, value] of Object.entries(locality?.annotations ?? {})) {
    if (ownValue(request.meta.annotations, key) === undefined) patch.annotate(key, value);
  }
};
