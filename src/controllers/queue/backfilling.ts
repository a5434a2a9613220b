// What the leader writes and tells of a backfilled pod, apart from its release.
import { recordSubmitted } from '../../admission/mutate/submitted-spec.ts';
import { timeOf } from '../../api/calendar.ts';
import { metadataOf } from '../../api/object.ts';
import { Patch } from '../../api/patch.ts';
import { pod as podSchema } from '../../api/pod.ts';
import { PODS } from '../../api/resource.ts';
import { DEADLINE_FIELD } from '../../api/workload-marks.ts';
import type { PodRelease, Shorten } from '../../queue/steps.ts';
import type { LeaderContext } from '../controller.ts';
import { requireCurrentView } from './evicting.ts';
import { sendEviction } from './pod-removal.ts';
import { disownSpec } from './releasing.ts';

/** For the Event of a release. It names no other unit, since that may be in another namespace. */
export function describeBackfill({ backfill, timeLimit }: PodRelease): string {
  const { endsBy, reservation, yields } = backfill ?? {};
  return [
    reservation === undefined
      ? 'Backfilled into room that is kept for others'
      : `May use nodes that NodeReservation ${reservation} has booked`,
    endsBy !== undefined && `it must have gone by ${timeOf(Math.floor(endsBy))}`,
    timeLimit !== undefined && `its activeDeadlineSeconds is set to ${timeLimit}`,
    yields && 'pods that it passed may evict it once it has had its minRunTime',
  ]
    .filter(Boolean)
    .join('; ');
}

/** Returns whether it wrote anything. */
export async function shortenPod(leader: LeaderContext, { pod, field, seconds }: Shorten): Promise<boolean> {
  const { client } = leader;
  if (field === 'gracePeriodSeconds') {
    requireCurrentView(leader);
    await sendEviction(client, pod, { gracePeriodSeconds: seconds });
    return true;
  }
  const object = await client.get(PODS, pod);
  if (!object || metadataOf(object).uid !== pod.uid) return false;
  if ((podSchema.parse(object).spec.activeDeadlineSeconds ?? Infinity) <= seconds) return false;
  const patch = new Patch(object);
  patch.set(DEADLINE_FIELD, seconds);
  recordSubmitted(patch, object);
  // With no resourceVersion, a tenant cannot make it conflict by writing to the pod. The API server refuses any rise.
  const isSamePod = { op: 'test', path: '/metadata/uid', value: pod.uid };
  await disownSpec(client, await client.patch(PODS, pod, [isSamePod, ...patch.operations]));
  return true;
}
