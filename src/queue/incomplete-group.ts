// What is told of a started group that has fewer running pods than its minimum. This file has the only wording of it.
import type { GroupRef } from '../api/terms.ts';
import type { UsageEntry } from '../quota/usage-entry.ts';
import { describeReason, type Reason } from './reason.ts';

/** Why one member does not run. `reason` is the kubelet's or the scheduler's word for it, such as `ImagePullBackOff`. */
export type IncompleteCause =
  | { code: 'PodsMissing'; count: number }
  | { code: 'PodGated'; pod: string; reason?: Reason }
  | { code: 'PodUnscheduled' | 'PodTerminating'; pod: string }
  | { code: 'PodStarting' | 'PodFailing' | 'PodFailed'; pod: string; reason?: string }
  | { code: 'NodeNotReady'; pod: string; node: string };

export interface IncompleteGroup {
  /** The object key of the group. */
  key: string;
  namespace: string;
  ref: GroupRef;
  /** Its claim, and its pods that have been released and have not ended. */
  holders: readonly UsageEntry[];
  /** How many of its pods are running or have succeeded. */
  running: number;
  minimum: number;
  /** In milliseconds since the epoch, as is `takenBackFrom`. */
  since: number;
  cause: IncompleteCause;
  /** When it can be taken back, if it can. */
  takenBackFrom?: number;
}

function describeCause(cause: IncompleteCause, viewer?: string): string {
  switch (cause.code) {
    case 'PodsMissing':
      return cause.count === 1 ? '1 pod does not exist' : `${cause.count} pods do not exist`;
    case 'PodGated':
      return `pod ${cause.pod} is gated${cause.reason ? `, ${describeReason(cause.reason, viewer)}` : ''}`;
    case 'PodUnscheduled':
      return `pod ${cause.pod} has no node`;
    case 'PodTerminating':
      return `pod ${cause.pod} is terminating, and has not been replaced`;
    case 'PodStarting':
      return `pod ${cause.pod} is still starting${cause.reason ? ` (${cause.reason})` : ''}`;
    case 'PodFailing':
      return `pod ${cause.pod} ${cause.reason ? `is in ${cause.reason}` : 'has not been started by its node'}`;
    case 'PodFailed':
      return `pod ${cause.pod} has failed${cause.reason ? ` (${cause.reason})` : ''}, and has not been replaced`;
    case 'NodeNotReady':
      return `pod ${cause.pod} is on node ${cause.node}, which is not ready`;
  }
}

/** With `viewer`, a namespace, it names no object of any other. */
export const describeIncomplete = (
  { running, minimum, cause }: Pick<IncompleteGroup, 'running' | 'minimum' | 'cause'>,
  viewer?: string,
): string => `${running} of the ${minimum} pods that it needs are running: ${describeCause(cause, viewer)}`;
