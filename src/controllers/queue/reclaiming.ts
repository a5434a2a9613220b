import pMap from 'p-map';
import { groupBy } from '../../api/collections.ts';
import { versionOf, type ResourceVersion } from '../../api/resource-version.ts';
import { NODES, PODS } from '../../api/resource.ts';
import { hasCode, ignoreCodes } from '../../kube/api-error.ts';
import type { Evict, Reclaim } from '../../queue/steps.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import type { LeaderContext } from '../controller.ts';
import { DisruptionCheck } from './disruption-check.ts';
import {
  cannotEvict,
  evict,
  giveUpEviction,
  requireCurrentView,
  sendEviction,
  unchanged,
  type Disruption,
  type Suspension,
} from './evicting.ts';
import { Suspender, type Resumer } from './suspending.ts';
import { LABELS } from '../../api/keys.ts';
import { larger } from '../../api/quantity.ts';
import { QUOTA_CLAIMS, isClosed } from '../../api/quota-claim.ts';

/** How long other victims are tried in place of one that the API server refused to evict. */
const REFUSAL_TIME = 30_000;
const REQUESTS_AT_ONCE = 16;
/** In milliseconds. A leader that was paused for longer may have been replaced, and its successor may have chosen other victims. */
const PLAN_LIFETIME = { least: 10_000, perPod: 20 };

const viewLagged = (what: string) => cannotEvict(409, `the plan had not seen ${what}`);

const disruptionsOf = ({ others }: Evict): Disruption[] =>
  others.flatMap(({ uid, demand: { evictable } }) =>
    evictable ? [{ uid, evictable, bySuspension: false }] : [],
  );

/** Carries out evictions. Reclaims run one at a time, so that two cannot each count on the same allowed disruptions. */
export class ReclaimRunner {
  readonly #refusedUntil = new Map<string, number>();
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
    const suspension = await this.suspender.find(step);
    try {
      if (suspension?.disruptions.length) await this.#trySuspension(step, suspension);
    } catch (error) {
      if (!hasCode(error, 429)) throw error;
      await giveUpEviction(this.leader, step, error);
    }
    await evict(this.leader, step, suspension);
  }

  /** A suspension ends every pod, so it goes ahead only if each could be evicted, and all together. */
  async #trySuspension(
    { namespace, overdue, others, reclaim }: Evict,
    { companions, disruptions }: Suspension,
  ): Promise<void> {
    const { client } = this.leader;
    const tryOne = (pod: PodEntry) => ignoreCodes(sendEviction(client, pod, { reclaim, dryRun: true }), 404);
    await pMap([...others, ...companions], tryOne, { concurrency: REQUESTS_AT_ONCE });
    await this.#budgets.require(namespace, disruptions);
    if (overdue)
      await sendEviction(client, overdue, { reclaim, preconditions: unchanged(overdue), dryRun: true });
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
    requireCurrentView(leader);
    await this.#confirmView(step);
    const find = async (victim: Evict) => [victim, await this.suspender.find(victim)] as const;
    const suspensions = new Map(await pMap(victims, find, { concurrency: REQUESTS_AT_ONCE }));
    await this.#checkPdbs(suspensions);
    const pods = [...suspensions].flatMap(([victim, suspension]) =>
      [...victim.others, ...(suspension?.companions ?? [])].map((pod) => ({ victim, pod })),
    );
    await pMap(pods, ({ victim, pod }) => this.#tryEviction(victim, pod), { concurrency: REQUESTS_AT_ONCE });

    // The view may lag, as a new leader's can, behind the very release that this room is for.
    const live = await leader.client.get(PODS, claimant);
    if (!live || versionOf(live) !== claimant.version) throw viewLagged(`a change to ${claimant.name}`);
    const deadline = plannedAt + PLAN_LIFETIME.least + PLAN_LIFETIME.perPod * pods.length;
    for (const victim of victims) {
      if (leader.view.clock.monotonic() > deadline) throw cannotEvict(409, 'the plan is too old');
      await evict(leader, victim, suspensions.get(victim));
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

  async #checkPdbs(suspensions: ReadonlyMap<Evict, Suspension | undefined>): Promise<void> {
    for (const [namespace, here] of groupBy(suspensions, ([victim]) => victim.namespace)) {
      const pods = here.flatMap(([victim, suspension]) => suspension?.disruptions ?? disruptionsOf(victim));
      try {
        await this.#budgets.require(namespace, pods);
      } catch (error) {
        // The planner does not count the pods that go with a victim, and would choose the same one again.
        for (const [victim, suspension] of here)
          if (hasCode(error, 429) && suspension?.companions.length) this.#refuse(victim);
        throw error;
      }
    }
  }

  #refuse({ key }: Evict): void {
    this.#refusedUntil.set(key, this.leader.view.clock.monotonic() + REFUSAL_TIME);
  }

  /** A victim that has gone fails the reclaim too, since the others may no longer be needed. */
  async #tryEviction(victim: Evict, pod: PodEntry): Promise<void> {
    const { reclaim } = victim;
    try {
      // A loan that was chosen while it had no node starts its `minRunTime` again if it has been bound since.
      const preconditions = pod.demand.unbound && unchanged(pod);
      await sendEviction(this.leader.client, pod, { reclaim, preconditions, dryRun: true });
    } catch (error) {
      if (hasCode(error, 400, 403, 422, 429, 500)) this.#refuse(victim);
      throw error;
    }
  }
}
