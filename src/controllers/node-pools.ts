import { AUTOSCALER_STATUS, KARPENTER_GROUP, OPENSHIFT_AUTOSCALER } from '../api/autoscalers.ts';
import type { NodePoolStatus } from '../api/device-profile.ts';
import { messageOf, metadataOf } from '../api/object.ts';
import { CLUSTER_AUTOSCALERS, CONFIG_MAPS, nameKey } from '../api/resource.ts';
import { METADATA_LIST, type CallOptions, type KubeClient } from '../kube/client.ts';
import { INPUT_KINDS } from '../state/kind-caches.ts';
import type { Controller, LeaderContext, Result } from './controller.ts';

// In milliseconds.
const LOOK_AGAIN = 45_000;
/** The queue waits for the first look. */
const TIMEOUT = 5000;
/** An answer stands for this long while later looks fail. */
const ANSWER_LASTS = 5 * 60_000;

/** Each gives the trace that it found, in words. */
const TRACES: ((client: KubeClient, options: CallOptions) => Promise<string | undefined>)[] = [
  async (client, options) =>
    (await client.getPath(`/apis/${KARPENTER_GROUP}`, options)) && `Karpenter's API, ${KARPENTER_GROUP}`,
  async (client, options) => {
    const [found] = await client.list(CONFIG_MAPS, {
      ...options,
      onlyNamed: AUTOSCALER_STATUS,
      accept: METADATA_LIST,
    });
    return found && `cluster-autoscaler's ConfigMap ${nameKey(metadataOf(found))}`;
  },
  async (client, options) =>
    (await client.get(CLUSTER_AUTOSCALERS, { name: OPENSHIFT_AUTOSCALER }, options)) &&
    `OpenShift's ClusterAutoscaler ${OPENSHIFT_AUTOSCALER}`,
];

/** One trace is enough, whatever else fails. To say that there is none, every request must have been answered. */
export async function findAutoscaler(client: KubeClient, options: CallOptions): Promise<string | undefined> {
  const looks = TRACES.map((look) => look(client, options));
  for (const result of await Promise.allSettled(looks))
    if (result.status === 'fulfilled' && result.value !== undefined) return result.value;
  await Promise.all(looks);
  return undefined;
}

const NONE_SEEN: NodePoolStatus = {
  inEffect: 'Fixed',
  reason: 'NoAutoscalerSeen',
  message:
    'spec.nodePool is unset and Berth sees no node autoscaler, so queued pods wait for nodes; set it to Autoscaled if nodes are added for pending pods, or to Fixed to place the single pods that Deny does not queue too',
};

const seen = (trace: string): NodePoolStatus => ({
  inEffect: 'Unknown',
  reason: 'AutoscalerSeen',
  message: `spec.nodePool is unset and Berth sees ${trace}, so queued pods do not wait for nodes; set it to Fixed or Autoscaled`,
});

const cannotLook = (error: unknown): NodePoolStatus => ({
  inEffect: 'Unknown',
  reason: 'CannotLook',
  message: `spec.nodePool is unset and Berth cannot look for a node autoscaler, so queued pods do not wait for nodes: ${messageOf(error)}`,
});

/** Decides what an unset `nodePool` means, by looking for a node autoscaler. It looks only while an enforcing profile leaves it unset. */
export class NodePools implements Controller {
  readonly name = 'node-pools';
  readonly needs = INPUT_KINDS;
  readonly minInterval = 0;
  #unset?: NodePoolStatus;
  #answeredAt = -Infinity;

  constructor(private readonly leader: LeaderContext) {}

  get #matters(): boolean {
    return this.leader.view.policies.enforcingProfiles.some(({ profile }) => !profile.spec.nodePool);
  }

  /** Whether a profile depends on a look that has neither answered nor failed yet. */
  get isPending(): boolean {
    return !this.#unset && this.#matters;
  }

  inputs(): unknown[] {
    return [this.#matters];
  }

  /** A profile's `status.nodePool`. Until the first look has ended, what an earlier leader found stays. */
  statusOf(name: string, stored: NodePoolStatus | undefined): NodePoolStatus | undefined {
    const policy = this.leader.view.policies.enforcingProfiles.find((one) => one.name === name);
    if (!policy) return undefined;
    const { nodePool } = policy.profile.spec;
    if (nodePool) return { inEffect: nodePool, reason: 'Stated', message: 'spec.nodePool says so' };
    return this.#unset ?? (stored?.reason === 'Stated' ? undefined : stored);
  }

  async reconcile(): Promise<Result> {
    const { client, view, signal } = this.leader;
    if (!this.#matters) {
      this.#answeredAt = -Infinity;
      this.#conclude(undefined);
      return {};
    }
    try {
      const trace = await findAutoscaler(client, { signal, timeout: TIMEOUT });
      this.#answeredAt = view.clock.monotonic();
      this.#conclude(trace === undefined ? NONE_SEEN : seen(trace));
      return { requeueAfter: LOOK_AGAIN };
    } catch (error) {
      if (signal.aborted) return {};
      if (view.clock.monotonic() - this.#answeredAt >= ANSWER_LASTS) this.#conclude(cannotLook(error));
      throw error;
    }
  }

  #conclude(status: NodePoolStatus | undefined): void {
    const { view, log } = this.leader;
    if (status && status.reason !== this.#unset?.reason) log.info({ reason: status.reason }, status.message);
    this.#unset = status;
    view.inventory.showsNoAutoscaler = status === NONE_SEEN;
  }
}
