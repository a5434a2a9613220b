import { lazy } from '../api/collections.ts';
import { DEFAULT_INSTALLATION } from '../api/names.ts';
import { QUOTA_SUMMARIES } from '../api/quota-summary.ts';
import { EVENTS, LEASES, PODS } from '../api/resource.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { systemClock } from '../kube/clock.ts';
import { QUEUED_EVENT, queuedEvent } from '../reports/published-wait.ts';
import { gatedPod, publishedQueue, type PublishedQueue, type QueueInputs } from '../reports/queue.ts';
import { isHeld } from './installation-checks.ts';
import type { Sources } from './sources.ts';

/** Reads who waits and why, and which groups are incomplete, in one namespace or in all, from what the leader has published. */
export class QueueReader {
  constructor(
    private readonly client: KubeClient,
    private readonly sources: Sources,
    private readonly namespace?: string,
  ) {}

  /** Absent for someone who may not list them. */
  readonly summaries = lazy(() =>
    ignoreCodes(
      this.sources.objects(QUOTA_SUMMARIES, QUOTA_SUMMARIES.schema, { namespace: this.namespace }),
      403,
    ),
  );

  readonly #pods = lazy(() => {
    const query = { fieldSelector: 'spec.nodeName=,status.phase=Pending' };
    return ignoreCodes(this.sources.objects(PODS, gatedPod, { namespace: this.namespace, query }), 403);
  });

  readonly #events = lazy(() => {
    const query = { fieldSelector: `reason=${QUEUED_EVENT},involvedObject.kind=Pod` };
    return ignoreCodes(this.sources.objects(EVENTS, queuedEvent, { namespace: this.namespace, query }), 403);
  });

  /** Only pods and summaries are listed while no pod is gated. */
  async read(findConsumers?: () => Promise<QueueInputs['consumersOf']>): Promise<PublishedQueue> {
    const [pending, summaries] = await Promise.all([this.#pods(), this.summaries()]);
    const mayWait = !pending || pending().some(Boolean);
    const needsLeader = mayWait || summaries?.().some(({ status }) => status?.incompleteCount);
    const [events, consumersOf, lease] = await Promise.all([
      pending && (mayWait ? this.#events() : () => []),
      mayWait ? findConsumers?.() : undefined,
      // A reader of one namespace may not see the Lease, and nobody finds it here if Berth was installed elsewhere.
      needsLeader && this.namespace === undefined
        ? ignoreCodes(this.client.get(LEASES, DEFAULT_INSTALLATION), 403)
        : undefined,
    ]);
    return publishedQueue({
      pods: pending?.().filter((one) => one !== undefined),
      summaries: summaries?.(),
      events: events?.(),
      consumersOf,
      hasLeader: lease && isHeld(lease),
      now: systemClock.now(),
    });
  }
}
