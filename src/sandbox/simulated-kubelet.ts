import { identityOf, metadataOf, type JsonObject } from '../api/object.ts';
import { NODES, PODS } from '../api/resource.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { onAbort, systemClock as clock, type Cancel } from '../kube/clock.ts';
import { eventHandlerStore, listAndWatch } from '../kube/reflector.ts';
import { SIMULATED } from './fleet.ts';
import { boundPod, endOf, nextStatusOf, type BoundPod } from './simulated-pod.ts';

const RETRY_DELAY = 500;
const LONGEST_TIMER = 2 ** 31 - 1;

/** A pod as it was last seen. */
interface Seen {
  pod: BoundPod;
  runningSince?: number;
  cancelTimer?: Cancel;
}

/** Plays the kubelet of every simulated node: it reports pods as running or unable to, ends them, and completes their deletion. */
export async function runSimulatedKubelet(client: KubeClient, signal: AbortSignal): Promise<void> {
  const nodes = new Set<string>();
  const byUid = new Map<string, Seen>();

  const write = async ({ metadata }: BoundPod, status: JsonObject | undefined) => {
    const { uid, deletionTimestamp, resourceVersion } = metadata;
    const precondition = deletionTimestamp ? { uid } : { resourceVersion };
    if (status)
      await client.patch(PODS, { ...metadata, subresource: 'status' }, { metadata: precondition, status });
    if (deletionTimestamp)
      await client.delete(PODS, metadata, { gracePeriodSeconds: 0, preconditions: { uid } });
  };

  const syncAfter = (seen: Seen, delay: number) => {
    if (signal.aborted || byUid.get(seen.pod.metadata.uid) !== seen) return;
    seen.cancelTimer?.();
    seen.cancelTimer = clock.after(Math.min(delay, LONGEST_TIMER), () => {
      sync(seen);
    });
  };

  const sync = (seen: Seen) => {
    const [{ pod, runningSince }, now] = [seen, clock.now()];
    const end = endOf(pod, runningSince);
    if (end && end.at > now) syncAfter(seen, end.at - now);
    // 404, 409 and 422 mean that the pod changed or went, and another event will follow. Any other error is
    // retried.
    ignoreCodes(write(pod, nextStatusOf(pod, now, runningSince)), 404, 409, 422).catch(() => {
      syncAfter(seen, RETRY_DELAY);
    });
  };

  const forget = (object: JsonObject) => {
    const { uid } = identityOf(object);
    byUid.get(uid)?.cancelTimer?.();
    byUid.delete(uid);
  };

  const onPod = (object: JsonObject) => {
    const pod = boundPod.safeParse(object).data;
    const before = pod && byUid.get(pod.metadata.uid);
    forget(object);
    if (!pod || !nodes.has(pod.spec.nodeName) || signal.aborted) return;
    const runningSince = before?.runningSince ?? (pod.status.phase === 'Running' ? clock.now() : undefined);
    const seen = { pod, runningSince };
    byUid.set(pod.metadata.uid, seen);
    sync(seen);
  };

  onAbort(signal, () => {
    for (const { cancelTimer } of byUid.values()) cancelTimer?.();
  });
  const nodeSink = eventHandlerStore(
    (node) => nodes.add(metadataOf(node).name),
    (node) => nodes.delete(metadataOf(node).name),
  );
  await Promise.all([
    listAndWatch(client, NODES, nodeSink, { clock, signal, query: { labelSelector: SIMULATED } }),
    listAndWatch(client, PODS, eventHandlerStore(onPod, forget), {
      clock,
      signal,
      query: { fieldSelector: 'spec.nodeName!=' },
    }),
  ]);
}
