import { DRA_CLAIM, POD, PODS, typeMetaOf } from '../../api/resource.ts';
import { HARDWARE_KINDS, INPUT_KINDS } from '../../state/kind-caches.ts';
import { describeSplit, SPLIT_REMEDY, splitGroupsIn, type SplitGroup } from '../../state/split-groups.ts';
import type { Controller, LeaderContext } from '../controller.ts';
import { StandingEvents, type Telling } from './standing-events.ts';

/** A label may go for a moment while its node, or whatever sets it, restarts. In milliseconds. */
const LASTS = 2 * 60_000;
const EVENT_RATE = { burst: 25, perSecond: 5 };

const SPLIT_EVENTS: Telling<SplitGroup> = {
  topicOf: ({ ref, level, segmentSize }) => [ref.instance, level, segmentSize].join(),
  delayOf: () => LASTS,
  eventsOf(group) {
    const { namespace, ref, firstPod } = group;
    const about = ref.workload ?? { ...typeMetaOf(PODS), name: firstPod.name, uid: firstPod.uid };
    const message = `the group ${describeSplit(group)}; ${SPLIT_REMEDY}`;
    return [{ about: { ...about, namespace }, type: 'Warning', reason: 'GroupSplit', message }];
  },
};

/** Records a Warning for a running group that is no longer in the domain that it requires. Its owner cannot run `doctor`. */
export function splitEventsController({ view, events }: LeaderContext): Controller {
  const standing = new StandingEvents(events.withRate(EVENT_RATE), view.clock, SPLIT_EVENTS);
  return {
    name: 'split-events',
    needs: [...INPUT_KINDS, ...HARDWARE_KINDS, POD, DRA_CLAIM],
    minInterval: 15_000,
    inputs: () => [view.policies, view.inventory.revision, view.usage.revision],
    reconcile() {
      const groups = splitGroupsIn(view);
      for (const group of groups) standing.note(group);
      standing.endRound(() => false);
      return Promise.resolve(groups.length > 0 ? { requeueAfter: standing.isBehind ? 0 : 60_000 } : {});
    },
  };
}
