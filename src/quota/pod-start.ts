// How far a bound pod has come, by its kubelet's report. The view keeps this only for the members of groups.
import { z } from 'zod';
import type { JsonObject } from '../api/object.ts';

/** `starting` is pulling an image or running an init container, with no error. `reason` is the kubelet's. */
export interface PodStart {
  state: 'running' | 'starting' | 'failing';
  reason?: string;
}

const withReason = z.object({ reason: z.string().optional(), exitCode: z.number().optional() }).optional();
const containerStatuses = z
  .array(
    z.object({
      restartCount: z.number().default(0),
      state: z.object({ waiting: withReason, terminated: withReason }).default({}),
    }),
  )
  .default([]);

const reportedPod = z.object({
  status: z.object({
    phase: z.string().optional(),
    reason: z.string().optional(),
    initContainerStatuses: containerStatuses,
    containerStatuses,
  }),
});

const RUNNING: PodStart = { state: 'running' };
const UNREPORTED: PodStart = { state: 'failing' };
/** Every other reason for which a container waits is an error. */
const ORDINARY_WAITS = new Set<string | undefined>(['ContainerCreating', 'PodInitializing', undefined]);

/** Whoever may write a pod's status chooses its reasons, and they are shown to others. */
export const asWord = (reason: string | undefined): string | undefined =>
  reason !== undefined && /^\w{1,64}$/.test(reason) ? reason : undefined;

export function podStartOf(object: JsonObject): PodStart {
  const status = reportedPod.safeParse(object).data?.status;
  if (!status) return UNREPORTED;
  const all = [...status.initContainerStatuses, ...status.containerStatuses];
  const exited = all.find(({ state }) => state.terminated?.exitCode)?.state.terminated;
  if (status.phase === 'Failed') return { state: 'failing', reason: asWord(status.reason ?? exited?.reason) };
  const error = all.find(({ state }) => !ORDINARY_WAITS.has(state.waiting?.reason))?.state.waiting;
  if (error) return { state: 'failing', reason: asWord(error.reason) ?? 'Error' };
  if (status.phase === 'Running') return RUNNING;
  if (all.length === 0) return UNREPORTED;
  // An init container that keeps failing runs again between its back-offs.
  if (exited ?? all.some(({ restartCount }) => restartCount > 0))
    return { state: 'failing', reason: 'Init:Error' };
  return { state: 'starting', reason: all.find(({ state }) => state.waiting)?.state.waiting?.reason };
}
