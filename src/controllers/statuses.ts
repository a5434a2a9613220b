import { getOrCreate } from '../api/collections.ts';
import { DEVICE_PROFILES, profileStatus } from '../api/device-profile.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { conditionOf } from '../api/status.ts';
import { summarizeFailures } from '../quota/failure-summary.ts';
import { describeIgnored, grantState } from '../quota/grant.ts';
import { IN_PART } from '../quota/not-in-force.ts';
import { kindsNotSynced } from '../state/not-synced.ts';
import { INPUT_KINDS } from '../state/kind-caches.ts';
import { anyChange, forEachWhileLeading, type Controller, type LeaderContext } from './controller.ts';
import type { EvictionRights } from './eviction-right.ts';
import { modelsListed } from './models-listed.ts';
import type { NodePools } from './node-pools.ts';
import { readyCondition } from './ready-condition.ts';
import { sharesFit } from './shares-fit.ts';
import type { UngovernedCounter } from './ungoverned.ts';
import type { WebhookConfigurationController } from './webhook-configurations.ts';
import { writeStatus } from './write-status.ts';

/** A new leader needs a moment to sync and to probe the webhooks. For this long, it turns no Ready object to Syncing. */
const STARTUP_GRACE = 30_000;
/** Timers do not follow the wall clock, which can be set. So the wait for a date is made in parts of this length. */
export const MAX_WAIT_FOR_DATE = 60_000;

/** Keeps the conditions of profiles, policies, registrations and grants up to date. */
export function statusController(
  leader: LeaderContext,
  webhooks: WebhookConfigurationController,
  evictionRight: EvictionRights,
  counter: Pick<UngovernedCounter, 'statusOf'>,
  nodePools: Pick<NodePools, 'statusOf'>,
): Controller {
  const { view } = leader;
  const startedAt = view.clock.monotonic();
  const sharesFitOf = sharesFit(view);

  const profileFields = (name: string, status: unknown) => {
    const stored = profileStatus.safeParse(status).data;
    const ungoverned = counter.statusOf(name, stored?.ungoverned);
    const nodePool = nodePools.statusOf(name, stored?.nodePool);
    return { ...(ungoverned && { ungoverned }), ...(nodePool && { nodePool }) };
  };

  const reconcilePolicies = () => {
    const failures = summarizeFailures(view.usage.failing, view.usage.earnedGrants);
    const all = view.policyCache.stores.flatMap(({ kind, items }) =>
      [...items.values()].map((item) => ({ kind, ...item })),
    );
    return forEachWhileLeading(leader, all, async ({ kind, object, policy: compiled }) => {
      const failed = failures.get(compiled.key);
      const ready = readyCondition(view, kind, compiled, {
        webhooks,
        failures: failed,
        evictionRight,
      });
      const wasReady = conditionOf(object.status, 'Ready')?.status === 'True';
      const current = object.status?.observedGeneration === object.metadata.generation;
      if (
        ready.reason === 'Syncing' &&
        wasReady &&
        current &&
        view.clock.monotonic() - startedAt < STARTUP_GRACE
      )
        return;
      const counts =
        'failedObjects' in kind.status.shape
          ? {
              failedObjects: failed?.objects ?? 0,
              ...(failed?.unattributed[0] && { unattributed: failed.unattributed }),
            }
          : {};

      await writeStatus(
        leader,
        kind,
        object,
        [ready, ...modelsListed(view, compiled, object), ...sharesFitOf(compiled, object)],
        { ...counts, ...(kind.key === DEVICE_PROFILES.key && profileFields(compiled.name, object.status)) },
      );
    });
  };

  const reconcileGrants = () => {
    const misspellings = new Map<string, string>();
    return forEachWhileLeading(
      leader,
      kindsNotSynced(view.kinds, INPUT_KINDS) ? [] : view.grants.all(),
      async (grant) => {
        const state = grantState(grant, view.policies, view.clock.now());
        const { kind } = grant.spec.consumer;
        const misspelt = getOrCreate(misspellings, kind, () => view.policyCache.misspeltKind(kind) ?? '');
        if (state.reason === 'GrantActive')
          state.message = [state.message, describeIgnored(grant, view.policies), misspelt]
            .filter(Boolean)
            .join(IN_PART);
        const old = conditionOf(grant.status, 'Active');
        if (old?.message === state.message && old.observedGeneration === grant.metadata.generation) return;
        const status = state.reason === 'GrantActive' ? 'True' : 'False';
        await writeStatus(leader, GRANTS, grant, [{ type: 'Active', status, ...state }]);
      },
    );
  };

  return {
    name: 'statuses',
    minInterval: 250,
    inputs: anyChange,
    follows: [webhooks, evictionRight, counter, nodePools],
    async reconcile() {
      const [date, graceEnd] = [view.grants.nextDate(view.clock.now()), startedAt + STARTUP_GRACE];
      const isInGrace = view.clock.monotonic() < graceEnd;
      await Promise.all([reconcilePolicies(), reconcileGrants()]);
      return {
        requeueAfter: Math.min(
          isInGrace ? graceEnd - view.clock.monotonic() : Infinity,
          date === Infinity ? Infinity : Math.min(date - view.clock.now(), MAX_WAIT_FOR_DATE),
        ),
      };
    },
  };
}
