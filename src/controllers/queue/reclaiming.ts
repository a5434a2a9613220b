import pMap from 'p-map';
import { groupBy } from '../../api/collections.ts';
import { versionOf, type ResourceVersion } from '../../api/resource-version.ts';
import { NODES, PODS } from '../../api/resource.ts';
import { hasCode, ignoreCodes } from '../../kube/api-error.ts';
import type { Evict, Reclaim } from '../../queue/steps.ts';
import { sharingProfilesIn } from '../../quota/fitting.ts';
import { combinedSharing } from '../../quota/sharing.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import type { LeaderContext } from '../controller.ts';
import { DisruptionCheck } from './disruption-check.ts';
import {
  cannotEvict,
  evict,
  giveUpEviction,
  requireCurrentView,
  type Disruption,
  type Suspension,
} from './evicting.ts';
import { overridesBudgetsOf, removePod } from './pod-removal.ts';
import { Suspender, type Resumer } from './suspending.ts';
import { LABELS } from '../../api/keys.ts';
import { larger } from '../../api/quantity.ts';
import { QUOTA_CLAIMS, isClosed } from '../../api/quota-claim.ts';

/** The Eviction API answers 500 for a pod that has two PodDisruptionBudgets. */
const REFUSALS = [400, 403, 422, 429, 500];
/** How long other victims are tried in place of one that the API server refused to evict. */
const REFUSAL_TIME = 30_000;
/** A victim that has not been chosen again for this long is in nobody's way. It allows for `REFUSAL_TIME` and a back-off. */
const FORGET_AFTER = 5 * 60_000;
const REQUESTS_AT_ONCE = 16;
/** In milliseconds. A leader that was paused for longer may have been replaced, and its successor may have chosen other victims. */
const PLAN_LIFETIME = { least: 10_000, perPod: 20 };

/** A victim, and the suspension by which it is to go, if any. */
type Way = readonly [Evict, Suspension | undefined];

const viewLagged = (what: string) => cannotEvict(409, `the plan had not seen ${what}`);

const disruptionsOf = (victim: Evict): Disruption[] =>
  victim.others.flatMap((pod) => {
    const { evictable } = pod.demand;
    const overridesBudgets = overridesBudgetsOf(victim, pod);
    return evictable ? [{ uid: pod.uid, evictable, bySuspension: false, overridesBudgets }] : [];
  });

/** Carries out evictions. Reclaims run one at a time, so that two cannot each count on the same allowed disruptions. */
export class ReclaimRunner {
  readonly #refusedUntil = new Map<string, number>();
  /** By a victim's key: when a budget first and last refused its suspension, with the other pods that would go. */
  readonly #shielded = new Map<string, { since: number; last: number }>();
  /** The newest resourceVersion of a claim that an earlier leader closed. This leader's own closings are in flight until seen. */
  #closedUpTo?: ResourceVersion;
  #last: Promise<unknown> = Promise.resolve();

  readonly #budgets: DisruptionCheck;
  readonly suspender: Suspender;

  constructor(
    private readonly leader: LeaderContext,
    resumer: Resumer,
  ) {
    this.#budgets = new DisruptionCheck(leader);
    this.suspender = new Suspender(leader, resumer);
  }

  /** Evicts one pod or group, outside any reclaim. */
  async evict(step: Evict): Promise<void> {
    let suspension = await this.suspender.find(step);
    try {
      if (suspension?.disruptions.length) await this.#trySuspension(step, suspension);
    } catch (error) {
      // If a pod of the workload that is not preemptible cannot go, the victims are deleted without it.
      if (step.reclaim?.overridesBudgets && hasCode(error, ...REFUSALS)) suspension = undefined;
      else if (hasCode(error, 429)) await giveUpEviction(this.leader, step, error);
      else throw error;
    }
    await evict(this.leader, step, suspension);
  }

  /** A suspension ends every pod, so it goes ahead only if each could be evicted, and all together. */
  async #trySuspension(step: Evict, { companions, disruptions }: Suspension): Promise<void> {
    const { leader } = this;
    const { namespace, overdue, others } = step;
    // The step that closed the claim has tried the deletions, and one that is refused now must not stop the rest.
    const evicted = [...others, ...companions].filter((pod) => !overridesBudgetsOf(step, pod));
    const tryOne = (pod: PodEntry) => ignoreCodes(removePod(leader, pod, step, { dryRun: true }), 404);
    await pMap(evicted, tryOne, { concurrency: REQUESTS_AT_ONCE });
    await this.#budgets.require(namespace, disruptions);
    if (overdue) await removePod(leader, overdue, step, { onlyIfUnchanged: true, dryRun: true });
  }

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
    for (const [key, { last }] of this.#shielded)
      if (last + FORGET_AFTER < plannedAt) this.#shielded.delete(key);
    requireCurrentView(leader);
    await this.#confirmView(step);
    const find = async (victim: Evict) => [victim, await this.suspender.find(victim)] as const;
    const found = await pMap(victims, find, { concurrency: REQUESTS_AT_ONCE });
    const suspensions = new Map<Evict, Suspension | undefined>();
    for (const [namespace, here] of groupBy(found, ([victim]) => victim.namespace))
      for (const [victim, suspension] of await this.#withinBudgets(namespace, here))
        suspensions.set(victim, suspension);
    const pods = [...suspensions].flatMap(([victim, suspension]) =>
      [...victim.others, ...(suspension?.companions ?? [])].map((pod) => ({ victim, pod })),
    );
    await pMap(pods, ({ victim, pod }) => this.#tryEviction(victim, pod), { concurrency: REQUESTS_AT_ONCE });

    // The view may lag, as a new leader's can, behind the very release that this room is for.
    const live = await leader.client.get(PODS, claimant);
    if (!live || versionOf(live) !== claimant.version) throw viewLagged(`a change to ${claimant.name}`);
    const deadline = plannedAt + PLAN_LIFETIME.least + PLAN_LIFETIME.perPod * pods.length;
    // A deletion takes from what a budget allows, which the other victims may be counting on.
    const overrides = ({ reclaim }: Evict) => Number(reclaim?.overridesBudgets === true);
    for (const victim of victims.toSorted((a, b) => overrides(a) - overrides(b))) {
      if (leader.view.clock.monotonic() > deadline) throw cannotEvict(409, 'the plan is too old');
      await evict(leader, victim, suspensions.get(victim));
      this.#shielded.delete(victim.key);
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

  /**
   * Throws a 429 unless the budgets of a namespace let its victims go. A suspension also ends pods that are no victims,
   * and their budgets hold. So a victim that has no protection left is returned without it, if need be.
   */
  async #withinBudgets(namespace: string, ways: readonly Way[]): Promise<readonly Way[]> {
    try {
      await this.#budgets.require(
        namespace,
        ways.flatMap(([victim, suspension]) => suspension?.disruptions ?? disruptionsOf(victim)),
      );
      return ways;
    } catch (error) {
      if (!hasCode(error, 429)) throw error;
      const shielded = ways.flatMap(([victim, suspension]) =>
        suspension?.companions.length ? [victim] : [],
      );
      const expired = new Set(shielded.filter((victim) => this.#hasProtectionExpired(victim)));
      if (expired.size > 0)
        return this.#withinBudgets(
          namespace,
          ways.map(([victim, suspension]) => [victim, expired.has(victim) ? undefined : suspension]),
        );
      // The planner does not count the pods that go with a victim, and would choose the same one again.
      for (const victim of shielded) this.#refuse(victim);
      throw error;
    }
  }

  /** The planner sees no budget that protects only a launcher, so the `maxProtectionTime` of that is counted here. */
  #hasProtectionExpired({ key, namespace, reclaim }: Evict): boolean {
    if (reclaim?.overridesBudgets) return true;
    if (reclaim?.cause !== 'AboveShare') return false;
    const { clock, contexts } = this.leader.view;
    const [now, context] = [clock.monotonic(), contexts.of(namespace)];
    const since = this.#shielded.get(key)?.since ?? now;
    this.#shielded.set(key, { since, last: now });
    return now - since >= combinedSharing(context ? sharingProfilesIn(context) : []).maxProtectionTime;
  }

  #refuse({ key }: Evict): void {
    this.#refusedUntil.set(key, this.leader.view.clock.monotonic() + REFUSAL_TIME);
  }

  /** A victim that has gone fails the reclaim too, since the others may no longer be needed. */
  async #tryEviction(victim: Evict, pod: PodEntry): Promise<void> {
    try {
      // A loan that was chosen while it had no node starts its `minRunTime` again if it has been bound since.
      const onlyIfUnchanged = pod.demand.unbound !== undefined;
      await removePod(this.leader, pod, victim, { onlyIfUnchanged, dryRun: true });
    } catch (error) {
      if (hasCode(error, ...REFUSALS)) this.#refuse(victim);
      throw error;
    }
  }
}
