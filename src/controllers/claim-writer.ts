import { stamp } from '../api/fields.ts';
import { messageOf, metadataOf, type JsonObject } from '../api/object.ts';
import { CLAIMS, granted } from '../api/resource-claim.ts';
import { objectKey, type ObjectRef } from '../api/resource.ts';
import { hasCode, unless } from '../kube/api-error.ts';
import { backoff } from '../kube/clock.ts';
import { versionOf } from '../kube/reflector.ts';
import { fingerprintOf, type ClaimRecord } from '../state/claims.ts';
import { obstacleIn, uncounted } from '../state/obstacle.ts';
import { HARDWARE, INPUTS } from '../state/view.ts';
import { ClaimBacklog, ROUND, type Task } from './claim-backlog.ts';
import { planClaims, RESOLUTIONS, type Resolution, type Step, type WantedClaim } from './claim-plan.ts';
import type { Controller, Term } from './controller.ts';

/** A new pod is usually bound within this, and then its claim is written once, for the fact and not the worst case. */
const SETTLE = 200;
/** A claim outlives its object by this, so that one made again under its name reuses it. */
const RELEASE_AFTER = 2000;

/** Records each charge as a ResourceClaim, behind admissions and at a bounded rate. What is counted is the object. */
export class ClaimWriter implements Controller {
  readonly name = 'claim-writer';
  readonly soonest = ROUND;
  readonly latest = 0;
  readonly #backlog: ClaimBacklog;
  /** The resolutions that have been counted for the object that now has each name. */
  readonly #counted = new Map<string, { uid: string; resolutions: string[] }>();
  /** The version of this writer's last write. The cache must reach it, or a claim would be written twice. */
  #written = 0;

  constructor(private readonly term: Term) {
    const { view, signal, metrics } = term;
    this.#backlog = new ClaimBacklog(view.clock);
    const enqueue = (object: ObjectRef) => {
      this.#backlog.add(object, SETTLE);
    };
    const onCharge = (object: ObjectRef) => {
      this.#backlog.noteChange();
      enqueue(object);
    };
    view.usage.listeners.add(onCharge);
    view.claims.listeners.add(enqueue);
    signal.addEventListener('abort', () => {
      view.usage.listeners.delete(onCharge);
      view.claims.listeners.delete(enqueue);
    });
    for (const entry of view.usage.asking()) if (entry.kind !== CLAIMS.key) enqueue(entry);
    for (const { subject } of view.claims.all()) if (subject) enqueue(subject);
    for (const resolution of RESOLUTIONS) metrics.resolutions.inc({ resolution }, 0);
  }

  async reconcile(): Promise<void> {
    const { view } = this.term;
    if (obstacleIn(view, [...INPUTS, ...HARDWARE, CLAIMS.key], new Map([[CLAIMS.key, this.#written]])))
      return;
    const start = (task: Task) => {
      const work = this.#plan(task);
      return work && this.#run(task, work);
    };
    await Promise.all(this.#backlog.round((object) => this.#isKnown(object), start));
  }

  /** Whether the view can be believed when it says what this object is charged. */
  #isKnown(object: ObjectRef): boolean {
    const { view } = this.term;
    if (!view.kinds.has(object.kind)) return true;
    const policies = view.policies.claimPolicies.get(object.kind) ?? [];
    if (obstacleIn(view, [object.kind]) ?? policies.some((policy) => uncounted(view, policy))) return false;
    return !view.usage.get(object) || view.context(object.namespace) !== undefined;
  }

  /** Gives the writes that a task needs, if it needs any now. */
  #plan({ object, releasing }: Task): (() => Promise<void>) | undefined {
    const { view } = this.term;
    const entry = view.usage.get(object);
    const { steps, released } = planClaims(object, entry, view.claims, view.installation);
    if (!entry) this.#counted.delete(objectKey(object));
    if (steps.length === 0 && released.length > 0 && !releasing) {
      this.#backlog.retry({ object, failures: 0, releasing: true }, RELEASE_AFTER);
      return undefined;
    }
    for (const { resolution } of steps.filter(({ write }) => !write)) this.#count(object, resolution);
    if (released.length === 0 && steps.every(({ write }) => !write)) return undefined;
    return async () => {
      for (const step of steps) await this.#take(object, step);
      for (const claim of released) await this.#delete(object, claim);
    };
  }

  async #run({ object, failures, releasing }: Task, work: () => Promise<void>): Promise<void> {
    const { view, log } = this.term;
    try {
      await work();
    } catch (error) {
      const expected = hasCode(error, 403, 404, 409);
      if (failures === 0 && !expected)
        log.warn({ ...object, cause: messageOf(error) }, 'cannot write a claim; will retry');
      this.#backlog.retry({ object, failures: failures + 1, releasing }, backoff(view.clock, failures));
    }
  }

  async #take(object: ObjectRef, { resolution, existing, write }: Step): Promise<void> {
    if (!write) return;
    const { client, view } = this.term;
    if (existing && !existing.granted) await this.#delete(object, existing);
    const { metadata, spec } = write;
    const stored = existing?.granted
      ? await client.update(CLAIMS, {
          metadata: { ...metadata, resourceVersion: String(existing.version) },
          spec,
        })
      : await this.#create(object, write);
    this.#count(object, resolution);
    this.#note(stored);
    if (view.claims.recordOf(stored).fingerprint === fingerprintOf(write)) return;

    const { generation, resourceVersion } = metadataOf(stored);
    const held = granted('held by the object that it names');
    const status = {
      ...stamp(held, CLAIMS.schema.parse(stored).status, generation, view.clock.now()),
      ...write.status,
    };
    this.#note(
      await client.update(
        CLAIMS,
        { metadata: { ...metadata, resourceVersion }, spec, status },
        { subresource: 'status' },
      ),
    );
  }

  async #create(object: ObjectRef, { metadata, spec }: WantedClaim): Promise<JsonObject> {
    try {
      return await this.term.client.create(CLAIMS, { metadata, spec });
    } catch (error) {
      if (!hasCode(error, 409)) throw error;
      // The cache lacks a claim of that name. Learn its version, so that the next plan is made with it in view.
      const live = await this.#counting(object, 'get_failed', this.term.client.get(CLAIMS, metadata));
      if (live) this.#note(live);
      throw error;
    }
  }

  async #delete(object: ObjectRef, claim: ClaimRecord): Promise<void> {
    const preconditions = { resourceVersion: String(claim.version) };
    await this.#counting(
      object,
      'delete_failed',
      unless(this.term.client.delete(CLAIMS, claim, { preconditions }), 409),
    );
  }

  async #counting<T>(object: ObjectRef, failure: Resolution, request: Promise<T>): Promise<T> {
    try {
      return await request;
    } catch (error) {
      this.#count(object, failure);
      throw error;
    }
  }

  #note(written: JsonObject): void {
    this.#written = Math.max(this.#written, versionOf(written));
  }

  /** An object counts once among the outcomes, and once for each way in which the writer failed on it. */
  #count(object: ObjectRef, resolution: Resolution | undefined): void {
    const uid = this.term.view.usage.get(object)?.uid;
    if (!resolution || uid === undefined) return;
    const known = this.#counted.get(objectKey(object));
    const resolutions = known?.uid === uid ? known.resolutions : [];
    const sort = resolution.endsWith('_failed') ? resolution : 'outcome';
    if (resolutions.includes(sort)) return;
    this.#counted.set(objectKey(object), { uid, resolutions: [...resolutions, sort] });
    this.term.metrics.resolutions.inc({ resolution });
  }
}
