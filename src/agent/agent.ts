import { getOrCreate } from '../api/collections.ts';
import { DEVICE_PROFILES } from '../api/device-profile.ts';
import { ANNOTATIONS, FREE_LABEL_PREFIX } from '../api/keys.ts';
import { freeLabelsOf, numaReportOf, type NumaReport } from '../api/numa-report.ts';
import { includesAll, messageOf } from '../api/object.ts';
import { hasFinished, node as nodeSchema, pod as podSchema, type Node, type Pod } from '../api/pod.ts';
import { nameKey, NODES, PODS } from '../api/resource.ts';
import { Profile } from '../devices/profile.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { every, type Clock } from '../kube/clock.ts';
import { ObjectCache } from '../kube/object-cache.ts';
import { listAndWatch } from '../kube/reflector.ts';
import { localityRequestOf } from '../api/locality-policy.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { AgentMetrics } from '../telemetry/metrics.ts';
import { PodResourcesLookup } from './lookup.ts';
import { isComplete, reportOf } from './node-report.ts';
import { placementFor } from './pod-placement.ts';
import type { Kubelet, PodResources } from './pod-resources.ts';

export interface AgentOptions {
  nodeName: string;
  numaNodeOfCpu: ReadonlyMap<number, number>;
  kubelet: Kubelet;
  client: KubeClient;
  clock: Clock;
  metrics: AgentMetrics;
  log: Logger;
}

/**
 * The agent reconciles this soon after a pod or node changes, and at least once a resync period, to notice
 * devices that turn unhealthy.
 */
const [MIN_INTERVAL, RESYNC_PERIOD] = [250, 2000];

/**
 * How long a resource that vanished is still reported. The kubelet waits as long for a device plugin to
 * register again.
 */
const PLUGIN_GRACE = 5 * 60_000;

/**
 * Publishes what only this node's kubelet knows: which device-plugin devices each pod got, and which are
 * free.
 */
export class Agent {
  /** Why the last reconcile failed, or that none has run yet. */
  whyNotReady: string | undefined = 'waiting for the first round';
  #due = 0;
  readonly #wake = () => (this.#due = 0);
  readonly #pods = new ObjectCache((object) => podSchema.parse(object), this.#wake);
  readonly #nodes = new ObjectCache((object) => nodeSchema.parse(object), this.#wake);
  readonly #profiles = new ObjectCache(
    (object) => new Profile(DEVICE_PROFILES.schema.parse(object)),
    this.#wake,
  );
  readonly #lookup: PodResourcesLookup;
  /** When the kubelet last offered each device-plugin resource. */
  readonly #offeredAt = new Map<string, number>();
  /**
   * The uids of the pods that are already annotated. A pod's devices never change, so each is looked up once.
   */
  #done = new Set<string>();

  constructor(private readonly options: AgentOptions) {
    this.#lookup = new PodResourcesLookup(options.kubelet, options.log);
  }

  async run(signal: AbortSignal): Promise<void> {
    const { client, clock, nodeName, log } = this.options;
    const where = (field: string) => ({
      clock,
      signal,
      query: { fieldSelector: `${field}=${nodeName.replace(/[\\,=]/g, '\\$&')}` },
    });
    const reconcileIfDue = async () => {
      if (clock.monotonic() < this.#due) return;
      this.#due = clock.monotonic() + RESYNC_PERIOD;
      const whyNotReady = await this.#reconcile().catch(messageOf);
      if (whyNotReady !== undefined) this.#due = clock.monotonic() + 2 * MIN_INTERVAL;
      if (whyNotReady !== undefined && this.whyNotReady === undefined)
        log.warn({ cause: whyNotReady }, 'cannot follow the node; will retry');
      if (whyNotReady === undefined && this.whyNotReady !== undefined) log.info('following the node');
      this.whyNotReady = whyNotReady;
    };
    await Promise.all([
      listAndWatch(client, PODS, this.#pods, where('spec.nodeName')),
      listAndWatch(client, NODES, this.#nodes, where('metadata.name')),
      every(clock, RESYNC_PERIOD, signal, () =>
        listAndWatch(client, DEVICE_PROFILES, this.#profiles, { clock, signal }),
      ),
      every(clock, MIN_INTERVAL, signal, reconcileIfDue),
    ]);
  }

  async #reconcile(): Promise<string | undefined> {
    const { kubelet, nodeName, metrics } = this.options;
    const notSynced = [this.#pods, this.#nodes, this.#profiles]
      .map((cache) => cache.whyNotSynced)
      .find(Boolean);
    const [node] = this.#nodes.values();
    if (notSynced !== undefined || !node) return notSynced ?? `there is no node named ${nodeName}`;

    const pods = this.#pods.values();
    this.#done = new Set(pods.map(({ metadata }) => metadata.uid).filter((uid) => this.#done.has(uid)));
    const waiting = pods.filter(
      (pod) =>
        pod.status?.startTime &&
        !hasFinished(pod) &&
        localityRequestOf(pod.metadata) &&
        !this.#done.has(pod.metadata.uid),
    );
    const allocatable = await kubelet.allocatable();
    const { found, listed } = await this.#lookup.find(waiting.map(({ metadata }) => metadata));
    metrics.usesGet.set(Number(this.#lookup.usesGet));

    const now = this.options.clock.monotonic();
    for (const { resource } of allocatable) this.#offeredAt.set(resource, now);
    const mayReturn = (resource: string) =>
      now - getOrCreate(this.#offeredAt, resource, () => now) < PLUGIN_GRACE;
    const report = reportOf({ mayReturn, pods, allocatable, listed, published: numaReportOf(node.metadata) });
    if (report) await this.#publish(node, report);
    const has = (resource: string) => this.#offeredAt.has(resource);
    // One pod that cannot be annotated must not hold up the others.
    const failures: unknown[] = [];
    for (const pod of waiting) {
      const resources = found.get(nameKey(pod.metadata));
      if (isComplete(pod, resources, has))
        await this.#annotate(pod, resources, node).catch((error: unknown) => failures.push(error));
    }
    if (failures.length > 0) throw failures[0];
    return undefined;
  }

  async #publish({ metadata }: Node, report: NumaReport): Promise<void> {
    const labels = freeLabelsOf(report);
    const gone = Object.keys(metadata.labels ?? {}).filter(
      (key) => key.startsWith(FREE_LABEL_PREFIX) && !(key in labels),
    );
    const text = report.devices.length > 0 ? JSON.stringify(report) : undefined;
    if (
      metadata.annotations?.[ANNOTATIONS.numaDevices] === text &&
      includesAll(metadata.labels, labels) &&
      gone.length === 0
    )
      return;
    const changes = {
      annotations: { [ANNOTATIONS.numaDevices]: text ?? null },
      labels: { ...Object.fromEntries(gone.map((key) => [key, null])), ...labels },
    };
    await this.options.client.patch(NODES, metadata, { metadata: changes });
  }

  async #annotate(pod: Pod, resources: PodResources, node: Node): Promise<void> {
    const { client, metrics, nodeName: name, numaNodeOfCpu } = this.options;
    const localityRequest = localityRequestOf(pod.metadata);
    const profiles = new Map(this.#profiles.values().map((profile) => [profile.name, profile]));
    if (!localityRequest) return;
    const placement = placementFor(pod, localityRequest, resources, {
      name,
      labels: node.metadata.labels,
      profiles,
      numaNodeOfCpu,
    });
    const { uid, resourceVersion, annotations } = pod.metadata;
    const text = JSON.stringify(placement);
    if (annotations?.[ANNOTATIONS.deviceLocality] !== text) {
      // The uid acts as a precondition: it is immutable, so the patch fails on a newer pod with the same
      // name.
      // Where the binding left no annotation, the leader is adding one, and what it knows must be merged too.
      const isRacing = annotations?.[ANNOTATIONS.deviceLocality] === undefined;
      const changes = {
        metadata: {
          uid,
          ...(isRacing && { resourceVersion }),
          annotations: { [ANNOTATIONS.deviceLocality]: text },
        },
      };
      const written = await ignoreCodes(client.patch(PODS, pod.metadata, changes), 404, 409, 422);
      if (!written) return;
      if (resources.devices.length > 0) metrics.placements.inc({ alignment: placement.alignment });
    }
    this.#done.add(uid);
  }
}
