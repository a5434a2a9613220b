import { ANNOTATIONS } from '../../api/names.ts';
import { metadataOf } from '../../api/object.ts';
import { isGated } from '../../api/pod.ts';
import { POD } from '../../api/resource.ts';
import { allowed, invalid } from '../answer.ts';
import type { Call, Rule } from '../call.ts';
import { makesSchedulable } from '../governed.ts';
import { parseSubmitted } from '../mutate/submitted-spec.ts';
import { localityOf } from '../pod-locality.ts';
import { reservedChanges, type ReservedChange } from '../reserved-keys.ts';

/** Whether this is a change that Berth's own mutation would have made. */
async function isBerths({ map, key, value }: ReservedChange, call: Call): Promise<boolean> {
  const { object, oldObject } = call.review;
  const isPod = call.review.key === POD;
  if (map !== 'annotations') return false;
  if (key === ANNOTATIONS.submittedSpec) {
    return parseSubmitted(value) !== undefined && (!oldObject || (isPod && makesSchedulable(call)));
  }
  if (oldObject) return false;
  if (key === ANNOTATIONS.deferred && !isPod) {
    const owner = await call.ownerPod();
    return owner !== undefined && isGated(owner.pod);
  }
  const locality =
    key === ANNOTATIONS.locality && isPod
      ? localityOf(call, object, call.pod(), await call.use())
      : undefined;
  return locality !== undefined && 'intent' in locality && JSON.stringify(locality.intent) === value;
}

/** Mutation may have been skipped, or another webhook may have run after it. */
export const keepReservedKeys: Rule = async (call) => {
  const { oldObject } = call.review;
  if (oldObject && (call.fromBerth || call.fromAgent)) return allowed();
  for (const change of reservedChanges(call.meta, oldObject && metadataOf(oldObject))) {
    if (await isBerths(change, call)) continue;
    const remedy = change.old === undefined ? 'remove it' : 'leave it as it is';
    return invalid(`metadata.${change.map}[${change.key}]`, `only Berth may set this; ${remedy}`);
  }
  return allowed();
};
