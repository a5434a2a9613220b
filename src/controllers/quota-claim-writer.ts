import { metadataOf, type JsonObject } from '../api/object.ts';
import { larger } from '../api/quantity.ts';
import { grantedCondition, QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { versionOf } from '../api/resource-version.ts';
import type { ObjectRef } from '../api/resource.ts';
import { mergeConditions } from '../api/status.ts';
import { hasCode, ignoreCodes } from '../kube/api-error.ts';
import { backoff } from '../kube/clock.ts';
import type { ChargeChange } from '../quota/charge-change.ts';
import { kindsNotSynced, policyNotSynced } from '../state/not-synced.ts';
import { fingerprintOf, type QuotaClaimRecord } from '../state/quota-claims.ts';
import { HARDWARE_KINDS, INPUT_KINDS } from '../state/kind-caches.ts';
import type { Controller, LeaderContext, Result } from './controller.ts';
import { QuotaClaimBacklog, ROUND, type Task } from './quota-claim-backlog.ts';
import { planQuotaClaims, type DesiredQuotaClaim, type QuotaClaimStep } from './quota-claim-plan.ts';
import { ResolutionCounter } from './resolution-counter.ts';

/**
 * A new pod is usually bound within this delay. Its quota claim is then written once, with the actual model
 * and not the worst case.
 */
const WRITE_DELAY = 200;
/**
 * A quota claim is deleted this long after its object, so that a new object of the same name can reuse it.
 */
const DELETE_AFTER = 2000;

/**
 * Writes a quota claim for each charge, in the background and at a bounded rate. These are only a record:
 * usage is counted from the objects themselves.
 */
export class QuotaClaimWriter implements Controller {
  readonly name = 'claim-writer';
  readonly minInterval = ROUND;
  readonly needs = [...INPUT_KINDS, ...HARDWARE_KINDS, QUOTA_CLAIMS.key];
  readonly #backlog: QuotaClaimBacklog;
  readonly #resolutions: ResolutionCounter;
  /**
   * The resourceVersion of the last write. Planning waits for the view to reach it, or a quota claim would be
   * written twice.
   */
  #writtenVersion = 0n;
  #wake: () => void = () => undefined;

  constructor(private readonly leader: LeaderContext) {
    const { view, signal, metrics } = leader;
    this.#backlog = new QuotaClaimBacklog(view.clock);
    this.#resolutions = new ResolutionCounter(view.usage, metrics);
    const enqueue = (object: ObjectRef) => {
      this.#backlog.add(object, WRITE_DELAY);
      this.#wake();
    };
    const onCharge = ({ object }: ChargeChange) => {
      // A reservation is its own record.
      if (object.kind === QUOTA_CLAIMS.key) return;
      this.#backlog.noteChange();
      enqueue(object);
    };
    view.usage.chargeListeners.add(onCharge);
    view.quotaClaims.listeners.add(enqueue);
    signal.addEventListener('abort', () => {
      view.usage.chargeListeners.delete(onCharge);
      view.quotaClaims.listeners.delete(enqueue);
    });
    for (const entry of view.usage.withDemand()) if (entry.kind !== QUOTA_CLAIMS.key) enqueue(entry);
    for (const { target } of view.quotaClaims.all()) if (target) enqueue(target);
  }

  /** Each object that joins the backlog wakes it. */
  watch(wake: () => void): void {
    this.#wake = wake;
  }

  async reconcile(): Promise<Result> {
    const written = { [QUOTA_CLAIMS.key]: String(this.#writtenVersion) };
    const start = (task: Task) => {
      const work = this.#plan(task);
      return work && this.#run(task, work);
    };
    if (!kindsNotSynced(this.leader.view.kinds, [QUOTA_CLAIMS.key], written))
      await Promise.all(this.#backlog.round((object) => this.#isSyncedFor(object), start));
    return this.#backlog.isEmpty ? {} : { requeueAfter: ROUND };
  }

  /** Whether the view is synced enough for this object's charges to be trusted. */
  #isSyncedFor(object: ObjectRef): boolean {
    const { view } = this.leader;
    if (!view.kinds.get(object.kind)) return true;
    const policies = view.policies.claimPolicies.get(object.kind) ?? [];
    if (
      kindsNotSynced(view.kinds, [object.kind]) ??
      policies.some((policy) => policyNotSynced(view.kinds, policy))
    )
      return false;
    return !view.usage.get(object) || view.contexts.of(object.namespace) !== undefined;
  }

  /** Returns a function that brings one object's quota claims up to date, or nothing if they need no write now. */
  #plan({ object, hasWaited }: Task): (() => Promise<void>) | undefined {
    const { view } = this.leader;
    const entry = view.usage.get(object);
    const { steps, obsolete } = planQuotaClaims(object, entry, view.quotaClaims, view.installation);
    if (!entry) this.#resolutions.forget(object);
    if (steps.length === 0 && obsolete.length > 0 && !hasWaited) {
      this.#backlog.retry({ object, failures: 0, hasWaited: true }, DELETE_AFTER);
      return undefined;
    }
    for (const { resolution } of steps.filter(({ write }) => !write))
      this.#resolutions.count(object, resolution);
    if (obsolete.length === 0 && steps.every(({ write }) => !write)) return undefined;
    return async () => {
      for (const step of steps) await this.#write(object, step);
      for (const claim of obsolete) await this.#delete(object, claim);
    };
  }

  async #run({ object, failures, hasWaited }: Task, work: () => Promise<void>): Promise<void> {
    const { view } = this.leader;
    try {
      await work();
    } catch (error) {
      const isNamespaceEnding =
        hasCode(error, 403) && error.detail.includes('because it is being terminated');
      if (!hasCode(error, 404, 409) && !isNamespaceEnding)
        this.leader.failures.report(this.name, error, object);
      this.#backlog.retry({ object, failures: failures + 1, hasWaited }, backoff(view.clock, failures));
    }
  }

  async #write(object: ObjectRef, { resolution, existing, write }: QuotaClaimStep): Promise<void> {
    if (!write) return;
    const { client, view } = this.leader;
    if (existing && !existing.granted) await this.#delete(object, existing);
    const { metadata, spec } = write;
    const stored = existing?.granted
      ? await client.update(QUOTA_CLAIMS, {
          metadata: { ...metadata, resourceVersion: String(existing.version) },
          spec,
        })
      : await this.#create(object, write);
    this.#resolutions.count(object, resolution);
    this.#noteWritten(stored);
    if (view.quotaClaims.recordOf(stored).fingerprint === fingerprintOf(write)) return;

    const { generation, resourceVersion } = metadataOf(stored);
    const held = grantedCondition('held by the object that it names');
    const status = {
      ...mergeConditions(QUOTA_CLAIMS.schema.parse(stored).status, [held], generation, view.clock.now()),
      ...write.status,
    };
    this.#noteWritten(
      await client.update(
        QUOTA_CLAIMS,
        { metadata: { ...metadata, resourceVersion }, spec, status },
        { subresource: 'status' },
      ),
    );
  }

  async #create(object: ObjectRef, { metadata, spec }: DesiredQuotaClaim): Promise<JsonObject> {
    try {
      return await this.leader.client.create(QUOTA_CLAIMS, { metadata, spec });
    } catch (error) {
      if (!hasCode(error, 409)) throw error;
      // A quota claim of this name exists, but the view lacks it. Note its resourceVersion, so that the next
      // plan waits until the view has it.
      const live = await this.#resolutions.countIfFails(
        object,
        'get_failed',
        this.leader.client.get(QUOTA_CLAIMS, metadata),
      );
      if (live) this.#noteWritten(live);
      throw error;
    }
  }

  async #delete(object: ObjectRef, claim: QuotaClaimRecord): Promise<void> {
    const preconditions = { resourceVersion: String(claim.version) };
    await this.#resolutions.countIfFails(
      object,
      'delete_failed',
      ignoreCodes(this.leader.client.delete(QUOTA_CLAIMS, claim, { preconditions }), 409),
    );
  }

  #noteWritten(written: JsonObject): void {
    this.#writtenVersion = larger(this.#writtenVersion, versionOf(written));
  }
}
