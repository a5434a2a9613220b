import { ANNOTATIONS } from '../api/keys.ts';
import { DRA_CLAIM, DRA_CLAIMS, POD, PODS, typeMetaOf } from '../api/resource.ts';
import { hasCode } from '../kube/api-error.ts';
import { versionOf } from '../kube/reflector.ts';
import { queueOrder, QueuePass, type Decision } from '../queue/queue-pass.ts';
import { fit } from '../quota/fitting.ts';
import { chargeKeyOf } from '../quota/tally.ts';
import type { UsageEntry } from '../quota/usage-entry.ts';
import { kindsNotSynced } from '../state/not-synced.ts';
import { queueSnapshotOf } from '../state/queue-snapshot.ts';
import { HARDWARE_KINDS, INPUT_KINDS } from '../state/view.ts';
import { forEachWhileLeading, type Controller, type LeaderContext } from './controller.ts';
import { liftGate } from './gate.ts';

/** How long the queue waits for its own write to come back in the watch before it judges the next pod. */
const OWN_WRITE = 1000;
const RETRY_REFUSED = 1500;

/** Releases gated pods as they fit. Each release passes through the webhook, and it is the ledger there that decides. */
export class QueueController implements Controller {
  readonly name = 'queue';
  readonly minInterval = 100;
  readonly resyncPeriod = 500;
  /** The cause that each waiting pod was last told of, by uid. */
  #told = new Map<string, string>();
  readonly #refusedAt = new WeakMap<UsageEntry, number>();

  constructor(private readonly leader: LeaderContext) {}

  async reconcile(): Promise<void> {
    const { view, ledger } = this.leader;
    if (kindsNotSynced(view, [...INPUT_KINDS, ...HARDWARE_KINDS, POD, DRA_CLAIM])) return;
    const pods = [...view.usage.queued].sort(queueOrder);
    const uids = new Set(pods.map(({ uid }) => uid));
    this.#told = new Map([...this.#told].filter(([uid]) => uids.has(uid)));

    const pass = new QueuePass(queueSnapshotOf(view, ledger));
    await forEachWhileLeading(this.leader, pods, async (pod) => {
      const context = view.context(pod.namespace);
      if (context) await this.#carryOut(pod, pass.decide(pod, context));
    });
    await forEachWhileLeading(this.leader, [...view.usage.deferredDraClaims], (draClaim) =>
      this.#chargeIfUngated(draClaim),
    );
  }

  async #carryOut(pod: UsageEntry, decision: Decision): Promise<void> {
    if (!decision) return;
    if ('topic' in decision) {
      this.#tell(pod, decision.topic, decision.message);
      return;
    }
    const { client, view, metrics } = this.leader;
    if (view.clock.monotonic() - (this.#refusedAt.get(pod) ?? -Infinity) < RETRY_REFUSED) return;
    try {
      const live = await client.get(PODS, pod);
      if (!live || versionOf(live) !== pod.version) return;
      // A policy on pods may yet refuse the release, and its DRA claims must not be left charged for a pod that waits.
      if (decision.draClaims.length > 0)
        await liftGate(client, live, decision.terms, { query: { dryRun: 'All' } });
      for (const draClaim of decision.draClaims) await this.#removeDeferred(draClaim);
      if (!(await liftGate(client, live, decision.terms))) return;
    } catch (error) {
      if (!hasCode(error, 403, 422, 429) || error.unauthorized) throw error;
      if (error.code === 429) return;
      this.#tell(pod, 'refused', error.detail);
      this.#refusedAt.set(pod, view.clock.monotonic());
      return;
    }
    metrics.queueWait.observe(
      Math.max(0, view.clock.now() - Date.parse(pod.demand.queued?.created ?? '')) / 1000,
    );
    await view.until(() => view.usage.get(pod) !== pod || undefined, OWN_WRITE);
  }

  /** Another tool lifted the pod's last gate, so its DRA claims now cost. One that does not fit is stopped at allocation. */
  async #chargeIfUngated(draClaim: UsageEntry): Promise<void> {
    const { view } = this.leader;
    const { countsWith, ownerPod } = draClaim.demand;
    const owner = countsWith && view.usage.get({ ...countsWith, namespace: draClaim.namespace });
    const context = view.context(draClaim.namespace);
    if (!context || !owner || owner.uid !== ownerPod?.uid || owner.demand.deferred) return;
    const chargeKey = chargeKeyOf(draClaim, countsWith, view.installation);
    const candidates = [{ kind: DRA_CLAIM, demand: draClaim.demand, steerable: false }];
    if (
      fit(candidates, context, (account) => view.room(account, chargeKey)).lacking.some(
        ({ enforced }) => enforced,
      )
    )
      return;
    await this.#removeDeferred(draClaim);
  }

  async #removeDeferred(draClaim: UsageEntry): Promise<void> {
    const { client, view } = this.leader;
    await client.patch(DRA_CLAIMS, draClaim, {
      metadata: { uid: draClaim.uid, annotations: { [ANNOTATIONS.deferred]: null } },
    });
    await view.until(() => view.usage.get(draClaim) !== draClaim || undefined, OWN_WRITE);
  }

  #tell({ namespace, name, uid }: UsageEntry, topic: string, message: string): void {
    if (this.#told.get(uid) === topic) return;
    const about = { ...typeMetaOf(PODS), namespace, name, uid };
    if (this.leader.events.record({ about, type: 'Normal', reason: 'QuotaQueued', message }, topic))
      this.#told.set(uid, topic);
  }
}
