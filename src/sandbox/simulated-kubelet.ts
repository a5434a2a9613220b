import { z } from 'zod';
import { timeOf } from '../api/calendar.ts';
import { metadata, metadataOf, type JsonObject } from '../api/object.ts';
import { NODES, PODS } from '../api/resource.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { sleep, systemClock as clock } from '../kube/clock.ts';
import { eventHandlerStore, listAndWatch } from '../kube/reflector.ts';
import { SIMULATED } from './fleet.ts';

const strings = z.array(z.string()).default([]);
const boundPod = z.object({
  metadata,
  spec: z.object({
    nodeName: z.string(),
    restartPolicy: z.string(),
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
    observedGeneration: z.number().optional(),
    conditions: z.array(z.looseObject({ type: z.string() })).default([]),
    containerStatuses: z.array(z.object({ image: z.string() })).default([]),
  }),
});
type Phase = 'Pending' | 'Running' | 'Succeeded' | 'Failed';
type BoundPod = z.infer<typeof boundPod>;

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

function stateOf(container: { image: string }, phase: Phase): JsonObject {
  if (phase === 'Pending' && cannotBePulled(container))
    return {
      waiting: { reason: 'ImagePullBackOff', message: `Back-off pulling image "${container.image}"` },
    };
  if (phase === 'Pending' || phase === 'Running') return { running: {} };
  return {
    terminated: {
      ...(phase === 'Failed' ? { exitCode: 143, reason: 'Error' } : { exitCode: 0, reason: 'Completed' }),
      finishedAt: timeOf(Math.floor(clock.now() / 1000)),
    },
  };
}

function statusOf(pod: BoundPod, phase: Phase): JsonObject {
  const ready = phase === 'Running';
  const containerStatuses = pod.spec.containers.map(({ name, image, resources }) => {
    const state = stateOf({ image }, phase);
    const imageID = state.waiting ? '' : image;
    return { name, image, imageID, ready: 'running' in state, restartCount: 0, resources, state };
  });
  const conditions = [
    // A merge patch replaces the whole list, and this one says when the pod was bound.
    ...pod.status.conditions.filter(({ type }) => type !== 'Ready'),
    { type: 'Ready', status: ready ? 'True' : 'False' },
  ];
  return { phase, observedGeneration: pod.metadata.generation, conditions, containerStatuses };
}

/** Plays the kubelet of every simulated node: it reports pods as running or unable to, ends them, and completes their deletion. */
export async function runSimulatedKubelet(client: KubeClient, signal: AbortSignal): Promise<void> {
  const nodes = new Set<string>();

  const report = (pod: BoundPod, phase: Phase, precondition: JsonObject) =>
    client.patch(
      PODS,
      { ...pod.metadata, subresource: 'status' },
      { metadata: precondition, status: statusOf(pod, phase) },
    );

  const sync = async (pod: BoundPod) => {
    const { uid, deletionTimestamp, resourceVersion, generation } = pod.metadata;
    const { phase, observedGeneration = generation } = pod.status;
    if (deletionTimestamp) {
      // A Job keeps its finalizer, and a DRA claim its devices, until the pod has ended.
      if (pod.metadata.finalizers?.length && (phase === 'Pending' || phase === 'Running'))
        await report(pod, 'Failed', { uid });
      await client.delete(PODS, pod.metadata, { gracePeriodSeconds: 0, preconditions: { uid } });
    } else if (phase === 'Pending' && pod.spec.containers.some(cannotBePulled)) {
      if (!pod.status.containerStatuses.some(cannotBePulled))
        await report(pod, 'Pending', { resourceVersion });
    } else if (phase === 'Pending' || (phase === 'Running' && observedGeneration < generation)) {
      await report(pod, 'Running', { resourceVersion });
      const lifetime = phase === 'Pending' ? lifetimeOf(pod) : undefined;
      if (lifetime === undefined) return;
      await sleep(clock, Math.min(lifetime, 2 ** 31 - 1), signal);
      if (!signal.aborted) await report(pod, 'Succeeded', { uid });
    }
  };

  const onPod = (object: JsonObject) => {
    const pod = boundPod.safeParse(object).data;
    if (!pod || !nodes.has(pod.spec.nodeName) || signal.aborted) return;
    // 404, 409 and 422 mean that the pod changed or went, and another event will follow. Any other error is
    // retried.
    ignoreCodes(sync(pod), 404, 409, 422).catch(async () => {
      await sleep(clock, 500, signal);
      onPod(object);
    });
  };
  const nodeSink = eventHandlerStore(
    (node) => nodes.add(metadataOf(node).name),
    (node) => nodes.delete(metadataOf(node).name),
  );
  await Promise.all([
    listAndWatch(client, NODES, nodeSink, { clock, signal, query: { labelSelector: SIMULATED } }),
    listAndWatch(client, PODS, eventHandlerStore(onPod), {
      clock,
      signal,
      query: { fieldSelector: 'spec.nodeName!=' },
    }),
  ]);
}
