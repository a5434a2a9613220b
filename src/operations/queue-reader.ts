import { z } from 'zod';
import { lazy } from '../api/collections.ts';
import { metadata } from '../api/object.ts';
import { compareVersions, versionOf } from '../api/resource-version.ts';

import { DISRUPTION_BUDGETS, EVENTS } from '../api/resource.ts';
import { conditionOf } from '../api/status.ts';
import { readWorkloads } from '../controllers/queue/workloads.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { REFUSED } from '../queue/candidate.ts';
import { planAtOnce } from '../queue/planner.ts';
import { withToldObstacles } from '../queue/sharing/obstacles.ts';
import { NO_PROGRESS } from '../queue/snapshot.ts';
import type { Step } from '../queue/steps.ts';
import { queueSnapshotOf } from '../state/queue-snapshot.ts';
import { ALWAYS_WATCHED } from '../state/watches.ts';
import type { LazyView } from './lazy-view.ts';
import type { Sources } from './sources.ts';

const queuedEvent = z.object({
  metadata,
  involvedObject: z.object({ uid: z.string().default('') }),
  message: z.string().default(''),
});

/** The message of each pod's latest Event, by its uid. */
function latestIn(events: z.infer<typeof queuedEvent>[]): Map<string, string> {
  const inOrder = events.toSorted((a, b) => compareVersions(versionOf(a), versionOf(b)));
  return new Map(inOrder.map(({ involvedObject, message }) => [involvedObject.uid, message]));
}

/** Only the leader learns that another webhook refuses a release, and it says so in an Event. */
function refusalsIn(latest: ReadonlyMap<string, string>): Map<string, string> {
  return new Map(
    [...latest].flatMap(([uid, message]) =>
      message.startsWith(REFUSED) ? [[uid, message.slice(REFUSED.length)]] : [],
    ),
  );
}

/** Finds out why pods wait, by making the plan that the leader would. It carries out none of the steps. */
export class QueueReader {
  constructor(
    private readonly client: KubeClient,
    private readonly sources: Sources,
    private readonly lazyView: LazyView,
  ) {}

  readonly #events = lazy(() =>
    ignoreCodes(
      this.sources.objects(EVENTS, queuedEvent, { query: { fieldSelector: 'reason=QuotaQueued' } }),
      403,
    ),
  );

  async plan(): Promise<Step[]> {
    const { lazyView } = this;
    const { view } = lazyView;
    await lazyView.follow(ALWAYS_WATCHED);
    if (view.policies.hasSharing) await ignoreCodes(lazyView.follow([DISRUPTION_BUDGETS]), 403);
    await lazyView.followHours();

    const messages = latestIn((await this.#events())?.() ?? []);
    const refusals = refusalsIn(messages);
    const refusalOf = (key: string) =>
      refusals.get(key) ??
      view.usage.members
        .get(key)
        .map(({ uid }) => refusals.get(uid))
        .find(Boolean);
    const workloads = await readWorkloads({ view, apiReader: this.client });
    const mayEvict = ![...view.policyCache.profiles.items.values()].some(
      ({ object }) => conditionOf(object.status, 'Ready')?.reason === 'MissingPermission',
    );
    const snapshot = queueSnapshotOf(view, { workloads, mayEvict, progress: { ...NO_PROGRESS, refusalOf } });
    // A reader who may not list PodDisruptionBudgets is told what would happen without any.
    const { steps } = planAtOnce({
      ...snapshot,
      disruptionBudgets: snapshot.disruptionBudgets ?? (() => []),
    });
    return withToldObstacles(steps, messages);
  }
}
