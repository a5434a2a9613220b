import { DISRUPTION_BUDGETS } from '../api/resource.ts';
import { conditionOf } from '../api/status.ts';
import { readWorkloads } from '../controllers/queue/workloads.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { planAtOnce } from '../queue/planner.ts';
import type { Step } from '../queue/steps.ts';
import { queueSnapshotOf } from '../state/queue-snapshot.ts';
import { ALWAYS_WATCHED } from '../state/watches.ts';
import type { LazyView } from './lazy-view.ts';

/** Finds out why pods wait, by making the plan that the leader would. It carries out none of the steps. */
export class QueueReader {
  constructor(
    private readonly client: KubeClient,
    private readonly lazyView: LazyView,
  ) {}

  async plan(): Promise<Step[]> {
    const { lazyView } = this;
    const { view } = lazyView;
    await lazyView.follow(ALWAYS_WATCHED);
    if (view.policies.hasSharing) await ignoreCodes(lazyView.follow([DISRUPTION_BUDGETS]), 403);
    await lazyView.followHours();

    const workloads = await readWorkloads({ view, apiReader: this.client });
    const mayEvict = ![...view.policyCache.profiles.items.values()].some(
      ({ object }) => conditionOf(object.status, 'Ready')?.reason === 'MissingPermission',
    );
    const snapshot = queueSnapshotOf(view, { workloads, mayEvict });
    // A reader who may not list PodDisruptionBudgets is told what would happen without any.
    const { steps } = planAtOnce({
      ...snapshot,
      disruptionBudgets: snapshot.disruptionBudgets ?? (() => []),
    });
    return steps;
  }
}
