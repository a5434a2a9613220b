import { POD, PODS, typeMetaOf } from '../../api/resource.ts';
import { groupRefOf } from '../../queue/groups.ts';
import { gistOf, isOftenBrief } from '../../queue/reason.ts';
import type { Wait } from '../../queue/steps.ts';
import { isStartNews } from '../../reports/published-start.ts';
import { eventAnnotationsOf, eventMessageOf, QUEUED_EVENT } from '../../reports/published-wait.ts';
import { PENDING_AT_MOST } from './pending-estimates.ts';
import type { Telling } from './standing-events.ts';

/** A reason that is often brief gets an Event only once it has lasted this long. */
const BRIEF = 2000;

/** The Events of units that wait. A new position, or new figures in a reason, bring none. */
export const WAITING_EVENTS: Telling<Wait> = {
  // Readers find a unit's Event by its oldest pod, and add up what is queued from its cost.
  topicOf: ({ pods, reason, cost }) =>
    [pods[0]?.uid, gistOf(reason), ...cost.map(({ account, amount }) => `${account.key}${amount}`)].join(),

  delayOf: ({ reason, isEstimatePending }) =>
    isEstimatePending ? PENDING_AT_MOST : isOftenBrief(reason) ? BRIEF : 0,

  isOutdated: ({ subject, at }, { start }, now) =>
    isStartNews({ told: subject.start, toldAt: at }, start, now),

  /** A group's Event goes on its oldest pod, and on its workload if it has one. */
  eventsOf(wait, now) {
    const [pod] = wait.pods;
    if (!pod) return [];
    const workload = wait.kind === POD ? undefined : groupRefOf(pod)?.workload;
    const content = {
      reason: QUEUED_EVENT,
      message: eventMessageOf(wait, now),
      annotations: eventAnnotationsOf(wait),
    };
    return [{ ...typeMetaOf(PODS), name: pod.name, uid: pod.uid }, ...(workload ? [workload] : [])].map(
      (about) => ({
        about: { ...about, namespace: wait.namespace },
        type: 'Normal',
        ...content,
      }),
    );
  },
};
