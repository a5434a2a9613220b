import { ANNOTATIONS } from '../../api/names.ts';
import { metadataOf } from '../../api/object.ts';
import { isGated } from '../../api/pod.ts';
import { POD } from '../../api/resource.ts';
import { allowed, invalid } from '../response.ts';
import type { AdmissionRequest, Rule } from '../request.ts';
import { makesSchedulable } from '../governed.ts';
import { parseSubmitted } from '../mutate/submitted-spec.ts';
import { localityOf } from '../pod-locality.ts';
import { reservedChanges, type ReservedChange } from '../reserved-keys.ts';

/** Whether this is a change that Berth's own mutation would have made. */
async function isBerths({ map, key, value }: ReservedChange, request: AdmissionRequest): Promise<boolean> {
  const { object, oldObject } = request.review;
  const isPod = request.review.key === POD;
  if (map !== 'annotations') return false;
  if (key === ANNOTATIONS.submittedSpec) {
    return parseSubmitted(value) !== undefined && (!oldObject || (isPod && makesSchedulable(request)));
  }
  if (oldObject) return false;
  if (key === ANNOTATIONS.deferred && !isPod) {
    const owner = await request.ownerPod();
    return owner !== undefined && isGated(owner.pod);
  }
  const locality =
    key === ANNOTATIONS.locality && isPod
      ? localityOf(request, object, request.pod(), await request.deviceRequests())
      : undefined;
  return (
    locality !== undefined &&
    'localityRequest' in locality &&
    JSON.stringify(locality.localityRequest) === value
  );
}

/** Mutation may have been skipped, or another webhook may have run after it. */
export const keepReservedKeys: Rule = async (request) => {
  const { oldObject } = request.review;
  if (oldObject && (request.fromBerth || request.fromAgent)) return allowed();
  for (const change of reservedChanges(request.meta, oldObject && metadataOf(oldObject))) {
    if (await isBerths(change, request)) continue;
    const remedy = change.old === undefined ? 'remove it' : 'leave it as it is';
    return invalid(`metadata.${change.map}[${change.key}]`, `only Berth may set this; ${remedy}`);
  }
  return allowed();
};
