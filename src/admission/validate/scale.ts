import { valueAt } from '../../api/object.ts';
import { withValue } from '../../api/patch.ts';
import type { AdmissionDeps } from '../request.ts';
import type { Review } from '../review.ts';

/**
 * A write to the `scale` subresource carries only a Scale, without the template that a policy may read. This
 * converts it to the equivalent update of the scaled object.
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
  // Use the Scale's resourceVersion, which is the one that this write replaces. If the object has changed
  // since, the API server runs admission again.
  const version = valueAt(review.oldObject, ['metadata', 'resourceVersion']);
  return {
    ...review,
    key,
    object: withReplicasOf(review.object),
    oldObject: withValue(withReplicasOf(review.oldObject), ['metadata', 'resourceVersion'], version),
  };
}
