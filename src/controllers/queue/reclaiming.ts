import pMap from 'p-map';
import { groupBy } from '../../api/collections.ts';
import { disruptionBudget } from '../../api/disruption-budget.ts';
import { versionOf, type ResourceVersion } from '../../api/resource-version.ts';
import { DISRUPTION_BUDGETS, nameKey, NODES, PODS } from '../../api/resource.ts';
import { hasCode } from '../../kube/api-error.ts';
import { allowedBy, disruptionsOf } from '../../queue/victims/disruption-budgets.ts';
import type { Evict, Reclaim } from '../../queue/steps.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import type { LeaderContext } from '../controller.ts';
import { cannotEvict, evict, requireCurrentView, sendEviction } from './evicting.ts';
import { LABELS } from '../../api/keys.ts';
import { larger } from '../../api/quantity.ts';
import { QUOTA_CLAIMS, isClosed } from '../../api/quota-claim.ts';

/** How long other victims are tried in place of one that the API server refused to evict. */
const REFUSAL_TIME = 30_000;
const REQUESTS_AT_ONCE = 16;
/** In milliseconds. A leader that was paused for longer may have been replaced, and its successor may have chosen other victims. */
const PLAN_LIFETIME = { least: 10_000, perPod: 20 };

const viewLagged = (what: string) => cannotEvict(409, `the plan had not seen ${what}`);

/** Carries out reclaims, one at a time, so that two cannot each count on the same allowed disruptions. */
export class ReclaimRunner {
  readonly #refusedUntil = new Map<string, number>();
  /** The newest resourceVersion of a claim that an earlier leader closed. This leader's own closings are in flight until seen. */
  #closedUpTo?: ResourceVersion;
  #last: Promise<unknown> = Promise.resolve();

  constructor(private readonly leader: LeaderContext) {}

  readonly wasEvictionRefused = (key: string): boolean =>
    (this.#refusedUntil.get(key) ?? -Infinity) > this.leader.view.clock.monotonic();

  /** Evicts nothing unless every victim can go. */
  run(step: Reclaim): Promise<void> {
    const plannedAt = this.leader.view.clock.monotonic();
    const result = this.#last.then(() => this.#reclaim(step, plannedAt));
    this.#last = result.catch(() => undefined);
    return result;
  }

  async #reclaim(step: Reclaim, plannedAt: number): Promise<void> {
    const [{ leader }, { claimant, victims }] = [this, step];
    for (const key of this.#refusedUntil.keys())
      if (!this.wasEvictionRefused(key)) this.#refusedUntil.delete(key);
    requireCurrentView(leader);
    await this.#confirmView(step);
    await this.#checkPdbs(victims);
    const pods = victims.flatMap((victim) => victim.others.map((pod) => ({ victim, pod })));
    await pMap(pods, ({ victim, pod }) => this.#tryEviction(victim, pod), { concurrency: REQUESTS_AT_ONCE });

    // The view may lag, as a new leader's can, behind the very release that this room is for.
    const live = await leader.client.get(PODS, claimant);
    if (!live || versionOf(live) !== claimant.version) throw viewLagged(`a change to ${claimant.name}`);
    const deadline = plannedAt + PLAN_LIFETIME.least + PLAN_LIFETIME.perPod * pods.length;
    for (const victim of victims) {
      if (leader.view.clock.monotonic() > deadline) throw cannotEvict(409, 'the plan is too old');
      await evict(leader, victim);
    }
  }

  /** Throws a 409 if the plan's view lagged behind a group's eviction, or a new node. */
  async #confirmView({ view }: Reclaim): Promise<void> {
    const { client } = this.leader;
    this.#closedUpTo ??= (await client.list(QUOTA_CLAIMS, { query: { labelSelector: LABELS.groupClaim } }))
      .filter((claim) => isClosed(QUOTA_CLAIMS.schema.parse(claim)))
      .map(versionOf)
      .reduce(larger, 0n);
    if (view.claimsVersion < this.#closedUpTo) throw viewLagged('that a group is being evicted');
    const confirmMissing = async (name: string) => {
      if (await client.get(NODES, { name })) throw viewLagged(`the node ${name}`);
    };
    await pMap(view.unseenNodes, confirmMissing, { concurrency: REQUESTS_AT_ONCE });
  }

  /** A dry run uses up none of a budget, so the victims are counted together, against budgets that are read now. */
  async #checkPdbs(victims: readonly Evict[]): Promise<void> {
    for (const [namespace, here] of groupBy(victims, (victim) => victim.namespace)) {
      const listed = await this.leader.client.list(DISRUPTION_BUDGETS, { namespace });
      const pods = here.flatMap(({ others }) => others).flatMap(({ demand }) => demand.evictable ?? []);
      for (const [budget, count] of disruptionsOf(pods, disruptionBudget.array().parse(listed))) {
        if (count <= allowedBy(budget)) continue;
        throw cannotEvict(429, `PodDisruptionBudget ${nameKey(budget.metadata)} does not allow it`);
      }
    }
  }

  /** A victim that has gone fails the reclaim too, since the others may no longer be needed. */
  async #tryEviction({ key, reclaim }: Evict, pod: PodEntry): Promise<void> {
    try {
      // A loan that was chosen while it had no node starts its `minRunTime` again if it has been bound since.
      const preconditions = pod.demand.unbound && { resourceVersion: String(pod.version) };
      await sendEviction(this.leader.client, pod, { reclaim, preconditions, dryRun: true });
    } catch (error) {
      if (hasCode(error, 400, 403, 422, 429, 500))
        this.#refusedUntil.set(key, this.leader.view.clock.monotonic() + REFUSAL_TIME);
      throw error;
    }
  }
}
