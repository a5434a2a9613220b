// What a kubelet would report of a pod, which on a simulated node runs nothing.
import { z } from 'zod';
import { timeOf } from '../api/calendar.ts';
import { metadata, type JsonObject } from '../api/object.ts';

const strings = z.array(z.string()).default([]);
export const boundPod = z.object({
  metadata,
  spec: z.object({
    nodeName: z.string(),
    restartPolicy: z.string(),
    activeDeadlineSeconds: z.number().optional(),
    containers: z.array(
      z.object({
        name: z.string(),
        image: z.string(),
        command: strings,
        args: strings,
        resources: z.unknown(),
      }),
    ),
  }),
  status: z.object({
    phase: z.string(),
    startTime: z.string().optional(),
    observedGeneration: z.number().optional(),
    conditions: z.array(z.looseObject({ type: z.string() })).default([]),
    containerStatuses: z.array(z.object({ image: z.string() })).default([]),
  }),
});
type Phase = 'Pending' | 'Running' | 'Succeeded' | 'Failed';
export type BoundPod = z.infer<typeof boundPod>;

/** A pod whose first container runs `sleep N` ends after N seconds, unless it always restarts. Any other runs on. */
function lifetimeOf({ spec }: BoundPod): number | undefined {
  const [first] = spec.containers;
  const seconds = /\bsleep (\d+(?:\.\d+)?)$/.exec(
    [...(first?.command ?? []), ...(first?.args ?? [])].join(' '),
  )?.[1];
  return seconds === undefined || spec.restartPolicy === 'Always' ? undefined : Number(seconds) * 1000;
}

/** RFC 2606 reserves the domain `.invalid`, so no real kubelet could pull from such a registry either. */
const cannotBePulled = ({ image }: { image: string }): boolean => /^[^/]+\.invalid(:\d+)?\//.test(image);

function stateOf(container: { image: string }, phase: Phase, now: number): JsonObject {
  if (phase === 'Pending' && cannotBePulled(container))
    return {
      waiting: { reason: 'ImagePullBackOff', message: `Back-off pulling image "${container.image}"` },
    };
  if (phase === 'Pending' || phase === 'Running') return { running: {} };
  return {
    terminated: {
      ...(phase === 'Failed' ? { exitCode: 143, reason: 'Error' } : { exitCode: 0, reason: 'Completed' }),
      finishedAt: timeOf(Math.floor(now / 1000)),
    },
  };
}

function statusOf(pod: BoundPod, phase: Phase, now: number): JsonObject {
  const ready = phase === 'Running';
  const containerStatuses = pod.spec.containers.map(({ name, image, resources }) => {
    const state = stateOf({ image }, phase, now);
    const imageID = state.waiting ? '' : image;
    return { name, image, imageID, ready: 'running' in state, restartCount: 0, resources, state };
  });
  const conditions = [
    // A merge patch replaces the whole list, and this one says when the pod was bound.
    ...pod.status.conditions.filter(({ type }) => type !== 'Ready'),
    { type: 'Ready', status: ready ? 'True' : 'False' },
  ];
  // A kubelet sets this as it accepts the pod, before it pulls an image.
  const { startTime = timeOf(Math.floor(now / 1000)) } = pod.status;
  return { phase, startTime, observedGeneration: pod.metadata.generation, conditions, containerStatuses };
}

const DEADLINE_EXCEEDED = {
  reason: 'DeadlineExceeded',
  message: 'Pod was active on the node longer than the specified deadline',
};

const isActive = ({ status }: BoundPod): boolean => status.phase === 'Pending' || status.phase === 'Running';

/**
 * When its command exits or its time limit is up, whichever is first. `runningSince` is unset until its containers
 * run. Times are in milliseconds since the epoch.
 */
export function endOf(pod: BoundPod, runningSince?: number): { at: number; isLate: boolean } | undefined {
  const [{ startTime }, { activeDeadlineSeconds = Infinity }] = [pod.status, pod.spec];
  const deadline = startTime === undefined ? Infinity : Date.parse(startTime) + activeDeadlineSeconds * 1000;
  const exit = (runningSince ?? Infinity) + (lifetimeOf(pod) ?? Infinity);
  const at = Math.min(deadline, exit);
  return isActive(pod) && at < Infinity ? { at, isLate: deadline < exit } : undefined;
}

/** The status to report now, unless the pod's own still holds. */
export function nextStatusOf(pod: BoundPod, now: number, runningSince?: number): JsonObject | undefined {
  if (!isActive(pod)) return undefined;
  const { deletionTimestamp, finalizers, generation } = pod.metadata;
  const { phase, observedGeneration = generation, containerStatuses } = pod.status;
  // A Job keeps its finalizer, and a DRA claim its devices, until the pod has ended.
  if (deletionTimestamp) return finalizers?.length ? statusOf(pod, 'Failed', now) : undefined;
  const end = endOf(pod, runningSince);
  if (end && end.at <= now)
    return end.isLate
      ? { ...statusOf(pod, 'Failed', now), ...DEADLINE_EXCEEDED }
      : statusOf(pod, 'Succeeded', now);
  if (phase === 'Pending' && pod.spec.containers.some(cannotBePulled))
    return containerStatuses.some(cannotBePulled) ? undefined : statusOf(pod, 'Pending', now);
  return phase === 'Pending' || observedGeneration < generation ? statusOf(pod, 'Running', now) : undefined;
}
