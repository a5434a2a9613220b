import { valueAt } from '../../api/object.ts';
import { withValue } from '../../api/patch.ts';
import type { AdmissionDeps } from '../request.ts';
import type { Review } from '../review.ts';

/**
 * A write to `scale` brings only a Scale, without the template that a policy may read.
 * This restates it as the update of the scaled object that it amounts to.
 */
export async function asUpdateOfScaled(review: Review, { view, apiReader }: AdmissionDeps): Promise<Review> {
  const { group, resource: plural } = review.resource;
  const [key, cache] =
    [...view.kinds].find(([, { served }]) => served?.group === group && served.plural === plural) ?? [];
  const served = cache?.served;
  const live = served && (await apiReader.get(served, review));
  if (key === undefined || !served || !live) return review;

  const path = await apiReader.replicasPath(served);
  const withReplicasOf = (scale: unknown) => withValue(live, path, valueAt(scale, ['spec', 'replicas']) ?? 0);
  // The Scale's version is the one that the write replaces. If the object has moved on, the API server asks again.
  const version = valueAt(review.oldObject, ['metadata', 'resourceVersion']);
  return {
    ...review,
    key,
    object: withReplicasOf(review.object),
    oldObject: withValue(withReplicasOf(review.oldObject), ['metadata', 'resourceVersion'], version),
  };
}
