import { getOrCreate } from '../api/collections.ts';
import { alternativesOf, type DeviceRequest } from '../api/dra.ts';
import { messageOf, metadataOf, type JsonObject } from '../api/object.ts';
import { withValue } from '../api/patch.ts';
import { sharesDraClaim } from '../api/pod-group.ts';
import { pod as podSchema } from '../api/pod.ts';
import { DNS_SUBDOMAIN } from '../api/selector.ts';
import type { GroupRef, WorkloadRef } from '../api/terms.ts';
import { topologyRequestOf } from '../api/topology.ts';
import {
  MAX_POD_SETS,
  totalCount,
  workloadKindOf,
  type PodSet,
  type WorkloadKind,
} from '../api/workload-kinds.ts';
import { draRequestsOf } from '../devices/pod-device-requests.ts';
import { KSERVE_LABELS } from '../api/inference-service.ts';
import { ApiError, hasCode } from '../kube/api-error.ts';
import type { WorkloadInfo, WorkloadPodSet } from '../queue/snapshot.ts';
import { podDemand } from '../quota/pod-demand.ts';
import { minSizeOf, podsOf, type WorkloadPods } from '../quota/workload.ts';
import { enforcingProfilesUsed } from '../terms/device-use.ts';
import type { ApiReader } from './api-reader.ts';
import { MAX_DRA_CLAIMS, readDeviceRequests, type LiveReads } from './device-requests.ts';
import { evaluateSelectors } from './selectors.ts';

/** Room for the most pod sets, each with a request for 8 GPUs and one for each of 8 NICs. */
const MAX_WORKLOAD_DRA_REQUESTS = 2048;

/** The pods of a workload's group. Where other workloads run them, those are read, as they have the real templates. */
async function readPods(
  { apiReader }: LiveReads,
  namespace: string,
  kind: WorkloadKind,
  object: JsonObject,
): Promise<WorkloadPods[]> {
  if (!kind.groupParts) return podsOf(kind, object);
  const parts = kind.groupParts(object).map(async ({ resource, name }) => {
    const part = DNS_SUBDOMAIN.test(name) && (await apiReader.get(resource, { namespace, name }));
    if (!part) throw new Error(`the ${resource.kind} ${name} does not exist`);
    return podsOf(resource, part);
  });
  return (await Promise.all(parts)).flat();
}

/** Reads the runtime that holds part of a workload's templates. One that Berth may not read is as one that is missing. */
export async function readRuntime(
  { apiReader }: LiveReads,
  namespace: string,
  kind: WorkloadKind,
  object: JsonObject,
): Promise<JsonObject | undefined> {
  for (const { resource, name } of kind.runtimes?.(object) ?? []) {
    if (!DNS_SUBDOMAIN.test(name)) continue;
    try {
      const runtime = await apiReader.get(resource, resource.namespaced ? { namespace, name } : { name });
      if (runtime) return runtime;
    } catch (error) {
      if (!hasCode(error, 403)) throw error;
    }
  }
  return undefined;
}

const generationOf = (template: JsonObject | undefined): string | undefined =>
  template && metadataOf(template).labels?.[KSERVE_LABELS.generation];

/** Reads a group's workload live, since its size can change, and keeps the pod sets that use devices. */
export async function readWorkload(
  reads: LiveReads,
  namespace: string,
  ref: WorkloadRef,
): Promise<WorkloadInfo> {
  const what = `${ref.kind} ${ref.name}`;
  const kind = workloadKindOf(ref);
  const context = reads.view.contexts.of(namespace);
  try {
    const object = kind && (await reads.apiReader.get(kind, { namespace, name: ref.name }));
    if (!object || !context || metadataOf(object).uid !== ref.uid)
      return { error: `its ${what} no longer exists, so the size of its group is unknown; delete its pods` };
    // A DaemonSet's controller makes the pods first, and only then writes how many there are.
    if (kind.isUncounted?.(object))
      return { error: `waiting for the controller of ${what} to count its pods` };
    const podSets = await readPods(reads, namespace, kind, object);
    if (podSets.length > MAX_POD_SETS)
      return {
        error: `its ${what} has ${podSets.length} pod templates, and that of a group may have at most ${MAX_POD_SETS}`,
      };
    const all: (WorkloadPodSet & PodSet & { usesDevices: boolean })[] = [];
    const answers = new Map<string, Promise<JsonObject | undefined>>();
    const get: ApiReader['get'] = (resource, target) =>
      getOrCreate(answers, `${resource.plural}/${target.name ?? ''}`, () =>
        reads.apiReader.get(resource, target),
      );
    const podGroup = kind.podGroup?.(object);
    const draRequests: DeviceRequest[] = [];
    for (const { count, pod: template, template: path } of podSets) {
      if (!template) continue;
      const ungated = withValue(template, ['spec', 'schedulingGates'], undefined);
      const requests = await readDeviceRequests(
        { ...reads, apiReader: { get } },
        namespace,
        podSchema.parse(ungated),
      );
      draRequests.push(...draRequestsOf(requests));
      if (
        answers.size > MAX_DRA_CLAIMS ||
        draRequests.flatMap(alternativesOf).length > MAX_WORKLOAD_DRA_REQUESTS
      )
        return {
          error: `the pod templates of its ${what} name more than ${MAX_DRA_CLAIMS} DRA claims or templates, or have more than ${MAX_WORKLOAD_DRA_REQUESTS} device requests, in all`,
        };
      all.push({
        count,
        template: path,
        demand: podDemand(ungated, context),
        draClaims: requests.draClaims.flatMap(({ entry, name, fromTemplate, devices }) =>
          fromTemplate && devices && !sharesDraClaim(podGroup, entry, name) ? [devices] : [],
        ),
        topology: topologyRequestOf(metadataOf(template)),
        usesDevices: enforcingProfilesUsed(requests, context).length > 0,
      });
    }
    await evaluateSelectors(reads.view, namespace, draRequests);
    // If no template has devices, another webhook must be adding them to the pods.
    const withDevices = all.filter(({ usesDevices }) => usesDevices);
    const members = withDevices.length > 0 ? withDevices : all;
    return {
      podSets: members,
      minSize: minSizeOf(kind, object, members),
      generation: kind.groupParts && generationOf(podSets[0]?.pod),
      groupCount: kind.groupCount?.(object),
      isStaged: kind.isStaged?.(object) ?? false,
    };
  } catch (error) {
    const isTransient = error instanceof ApiError && !hasCode(error, 403, 404);
    return { error: `cannot read its ${what}: ${messageOf(error)}`, ...(isTransient && { isTransient }) };
  }
}

/** How many pods that use devices a group has, as far as can be told now. */
export async function readGroupSize(
  reads: LiveReads,
  namespace: string,
  { size = 1, workload }: GroupRef,
): Promise<number> {
  const info = workload && (await readWorkload(reads, namespace, workload));
  return info && 'podSets' in info ? Math.max(1, totalCount(info.podSets)) : size;
}
