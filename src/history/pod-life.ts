// What the history needs of a pod beyond its demand: whose it is, its times, and how it ends.
import { z } from 'zod';
import { secondsOf } from '../api/calendar.ts';
import { Interner } from '../api/collections.ts';
import type { Outcome } from '../api/job-row.ts';
import { controllerOf, ownValue, type JsonObject, type Metadata } from '../api/object.ts';
import {
  boundTimeOf,
  containersOf,
  deletionDeadlineOf,
  DISRUPTION_TARGET,
  hasFinished,
  isExtendedResource,
  type Pod,
} from '../api/pod.ts';
import { clip } from '../api/text.ts';
import type { ExtendedResourceRequests } from '../devices/pod-cost.ts';
import { deploymentOf, extendedRequestsOf, type PodDemand } from '../quota/pod-demand.ts';
import { asWord } from '../quota/pod-start.ts';
import type { PodEntry } from '../quota/usage-entry.ts';
import { MAX_BYTES } from './unit.ts';

export interface Ending {
  outcome: Exclude<Outcome, 'Waiting' | 'Running'>;
  reason?: string;
}

/** Times are in seconds since the epoch. */
export interface PodEnd extends Ending {
  /** When it finished or was asked to go, if it says. */
  leftAt?: number;
  /** When it stopped holding devices, if it says. For a pod that is terminating, the latest that it will. */
  at?: number;
  isTerminating: boolean;
  /** A pod that has finished has none in its demand. */
  requests?: ExtendedResourceRequests;
}

export interface PodLife {
  /** Its controlling workload. */
  owner?: { kind: string; name: string };
  created: number;
  bound?: number;
  timeLimit?: number;
  hasDraClaims: boolean;
  /** Set once it has finished, or is being deleted. */
  end?: PodEnd;
}

/** A pod that may use devices. */
export type JobPod = PodEntry & { life: PodLife };

const containerStatuses = z
  .array(
    z.object({
      state: z
        .object({
          terminated: z
            .object({
              exitCode: z.int().optional(),
              reason: z.string().optional(),
              finishedAt: z.iso.datetime().nullish().catch(undefined),
            })
            .optional(),
        })
        .prefault({}),
    }),
  )
  .catch([]);
const endedPod = z.object({
  status: z
    .object({ reason: z.string().optional(), initContainerStatuses: containerStatuses, containerStatuses })
    .catch({ initContainerStatuses: [], containerStatuses: [] }),
});
type EndedStatus = z.infer<typeof endedPod>['status'];

/** By the reason of the condition `DisruptionTarget`. Its message is never used, since it can name another tenant's pod. */
const DISRUPTIONS = {
  EvictionByEvictionAPI: 'evicted through the Eviction API, as by a drain',
  PreemptionByScheduler: 'preempted by the scheduler for a pod of a higher PriorityClass',
  PreemptionByBerth: 'evicted by Berth past its PodDisruptionBudget',
  DeletionByTaintManager: 'evicted for a taint of its node',
  DeletionByDeviceTaintManager: 'evicted for a taint of its device',
  DeletionByPodGC: 'deleted because its node has gone',
  TerminationByKubelet: 'ended by its kubelet, because the node was short of a resource or shut down',
};

function evictionOf({ status }: Pod, { reason }: EndedStatus): Ending | undefined {
  const target = status?.conditions?.find((one) => one.type === DISRUPTION_TARGET && one.status === 'True');
  if (target) {
    const cause = target.reason ?? '';
    return { outcome: 'Evicted', reason: ownValue(DISRUPTIONS, cause) ?? asWord(cause) };
  }
  // A kubelet sets no condition on a pod that it evicts for passing its own limit of storage.
  return reason === 'Evicted' ? { outcome: 'Evicted', reason: 'evicted by its kubelet' } : undefined;
}

/** The pod's own reason, such as `DeadlineExceeded`, or else that of the container that failed. */
function causeOfFailure(status: EndedStatus): string | undefined {
  // A sidecar is an init container, and is killed once the others have ended.
  const failed = [...status.containerStatuses, ...status.initContainerStatuses].flatMap(({ state }) =>
    state.terminated?.exitCode ? [state.terminated] : [],
  );
  const { reason, exitCode } = failed.find((one) => one.reason === 'OOMKilled') ?? failed[0] ?? {};
  const word = asWord(status.reason) ?? (reason === 'Error' ? undefined : asWord(reason));
  return word ?? (exitCode === undefined ? undefined : `exit code ${exitCode}`);
}

/** Absent unless every container says, since that of one alone may be long before the pod's end. */
function finishTimeOf(status: EndedStatus): number | undefined {
  const timesOf = (all: EndedStatus['containerStatuses']) =>
    all.flatMap(({ state }) => state.terminated?.finishedAt ?? []).map(secondsOf);
  const times = timesOf(status.containerStatuses);
  const isKnown = times.length > 0 && times.length === status.containerStatuses.length;
  return isKnown ? Math.max(...times, ...timesOf(status.initContainerStatuses)) : undefined;
}

function endOf(object: JsonObject, parsed: Pod): PodEnd | undefined {
  const { deletionTimestamp, deletionGracePeriodSeconds } = parsed.metadata;
  const isFinished = hasFinished(parsed);
  if (!isFinished && !deletionTimestamp) return undefined;
  const { status } = endedPod.parse(object);
  const due = deletionDeadlineOf(parsed);
  const deadline = due === undefined ? undefined : Math.floor(due / 1000);
  const deletedAt = deadline === undefined ? undefined : deadline - (deletionGracePeriodSeconds ?? 0);
  const finishedAt = isFinished ? finishTimeOf(status) : undefined;
  // A pod that exits because it was deleted has neither finished its work nor failed.
  const wasDeleted = Boolean(deletionTimestamp) && (finishedAt ?? Infinity) >= (deletedAt ?? 0);
  const own: Ending =
    parsed.status?.phase === 'Succeeded'
      ? { outcome: 'Succeeded' }
      : (evictionOf(parsed, status) ?? { outcome: 'Failed', reason: causeOfFailure(status) });
  const { outcome, reason } = wasDeleted ? (evictionOf(parsed, status) ?? DELETED) : own;
  return {
    outcome,
    reason,
    leftAt: wasDeleted ? deletedAt : finishedAt,
    at: finishedAt ?? deadline,
    isTerminating: !isFinished && Boolean(parsed.spec.nodeName),
    requests: isFinished ? extendedRequestsOf(parsed) : undefined,
  };
}

export const DELETED: Ending = { outcome: 'Deleted' };

const OWNERS = new Interner<NonNullable<PodLife['owner']>>();

function ownerOf(metadata: Metadata): PodLife['owner'] {
  const controller = controllerOf(metadata);
  if (!controller) return undefined;
  const deployment = deploymentOf(metadata);
  const { kind, name } = deployment === undefined ? controller : { kind: 'Deployment', name: deployment };
  return OWNERS.shareLazily(`${kind}/${name}`, () => ({
    kind: clip(kind, MAX_BYTES.kind),
    name: clip(name, MAX_BYTES.name),
  }));
}

export const mayUseDevices = (parsed: Pod): boolean =>
  Boolean(parsed.spec.resourceClaims?.length) ||
  containersOf(parsed).some(({ resources }) =>
    Object.keys(resources?.requests ?? resources?.limits ?? {}).some(isExtendedResource),
  );

/** Absent for a pod that can use no device, which is most of them. */
export function podLifeOf(object: JsonObject, parsed: Pod, demand: PodDemand): PodLife | undefined {
  const hasDraClaims = Boolean(parsed.spec.resourceClaims?.length);
  if (!demand.pod && !hasDraClaims && !(hasFinished(parsed) && mayUseDevices(parsed))) return undefined;
  const bound = boundTimeOf(parsed);
  const created = Math.max(0, secondsOf(parsed.metadata.creationTimestamp ?? '') || 0);
  return {
    owner: ownerOf(parsed.metadata),
    created,
    // Whoever writes a pod's status chooses this time, and one from before 1970 would make its part unreadable.
    bound: bound === undefined ? undefined : Math.max(created, secondsOf(bound) || 0),
    timeLimit: parsed.spec.activeDeadlineSeconds,
    hasDraClaims,
    end: endOf(object, parsed),
  };
}
