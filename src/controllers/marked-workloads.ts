import { metadataOf, type JsonObject } from '../api/object.ts';
import { WORKLOAD_RULES } from '../api/permissions.ts';
import type { Pod } from '../api/pod.ts';
import { nameKey, POD, typeMetaOf, type NamespacedName } from '../api/resource.ts';
import { deadlineMarkOf, JOBS, SUSPENDABLE_KINDS, type SuspendableKind } from '../api/workload-marks.ts';
import { actionsOf, deniedActions } from '../kube/access.ts';
import { hasCode, ignoreCodes } from '../kube/api-error.ts';
import { backoff } from '../kube/clock.ts';
import { eventHandlerStore, listAndWatch } from '../kube/reflector.ts';
import { SHORT_WAIT } from '../queue/marks/deadline.ts';
import { isSafeToResume, nextWrite, standingSuspension, type MarkFacts } from '../queue/marks/suspension.ts';
import { sharingProfilesIn } from '../quota/fitting.ts';
import { combinedSharing } from '../quota/sharing.ts';
import type { Controller, LeaderContext, Result } from './controller.ts';
import { noteJob } from './job-deadline-reader.ts';
import { Dispatcher } from './queue/dispatcher.ts';
import { sendEviction } from './queue/pod-removal.ts';
import { listOwnPods, ONLY_MARKED, patchWorkload } from './queue/workload-requests.ts';
import { waitingJobs } from './waiting-jobs.ts';

/** No watch tells of a right that has been granted. */
const ASK_AGAIN = 30_000;
/** How often, at most, kinds whose CRD was missing are tried again. Suspending one starts its watch at once. */
const LOOK_FOR_KINDS = 300_000;
/** A suspended workload's pods are listed after a quarter of the time that it has been suspended, within these bounds. */
const POLL = { least: 200, most: 10_000 };
const MAX_BACKOFF = 60_000;

/** A workload that is to be read, and written if it needs that. */
interface Visit extends NamespacedName {
  /** The workload's uid. */
  key: string;
  kind: SuspendableKind;
  /** In milliseconds since the epoch. */
  at: number;
  failures: number;
}

interface Wait extends NamespacedName {
  since: number;
  /** Whether the Job was last seen without its deadline, which it must get back when the wait ends. */
  isHeld: boolean;
}

/**
 * Resumes the workloads that Berth has suspended, and keeps a Job's wait out of its deadline. It watches only workloads
 * with Berth's label and keeps none of them, and reads each Job that waits once.
 */
export class MarkedWorkloads implements Controller {
  readonly name = 'marked-workloads';
  readonly needs = [POD];
  readonly minInterval = 100;
  readonly restFactor = 20;
  /** Whether Berth may patch workloads. Absent until it has been asked. */
  isGranted?: boolean;
  readonly #watches = new Map<SuspendableKind, AbortController>();
  readonly #due = new Map<string, Visit>();
  /** By the uid of the Job. */
  readonly #waits = new Map<string, Wait>();
  readonly #dispatcher: Dispatcher<Visit>;
  /** The view's revision when the waits were last worked out. */
  #revision?: number;
  // These two are on the monotonic clock.
  #askAt = -Infinity;
  #lookForKindsAt = -Infinity;
  #wake: () => void = () => undefined;

  constructor(private readonly leader: LeaderContext) {
    this.#dispatcher = new Dispatcher(leader.view.clock, async (visit) => {
      await this.#attempt(visit);
      this.#wake();
      return () => true;
    });
    leader.signal.addEventListener('abort', () => {
      for (const watch of this.#watches.values()) watch.abort();
    });
  }

  inputs(): unknown[] {
    return [this.leader.view.usage.revision];
  }

  watch(wake: () => void): void {
    this.#wake = wake;
  }

  /** Watches the marked workloads of a kind, until it is not served or Berth may not. */
  follow(kind: SuspendableKind): void {
    const { view, client, signal } = this.leader;
    if (this.#watches.has(kind) || signal.aborted) return;
    const watch = new AbortController();
    this.#watches.set(kind, watch);
    const store = eventHandlerStore((object) => {
      this.#notice(kind, object);
    });
    store.setWatchError = (error) => {
      if (!error?.unauthorized) return;
      watch.abort();
      if (kind === JOBS) this.isGranted = false;
      this.#wake();
    };
    const options = { clock: view.clock, signal: watch.signal, query: ONLY_MARKED };
    void listAndWatch(client, kind, store, options).finally(() => this.#watches.delete(kind));
  }

  async reconcile(): Promise<Result> {
    const { view, client } = this.leader;
    const { clock } = view;
    if (!this.isGranted && clock.monotonic() >= this.#askAt) {
      const rules = WORKLOAD_RULES.filter(({ apiGroups }) => apiGroups.includes(JOBS.group));
      this.isGranted = (await deniedActions(client, actionsOf(rules))).length === 0;
      [this.#askAt, this.#lookForKindsAt] = [clock.monotonic() + ASK_AGAIN, -Infinity];
    }
    if (!this.isGranted) return { requeueAfter: this.#askAt - clock.monotonic() };

    const began = clock.monotonic();
    if (this.#revision !== view.usage.revision) this.#updateWaits();
    if (began >= this.#lookForKindsAt) {
      this.#lookForKindsAt = began + LOOK_FOR_KINDS;
      for (const kind of SUSPENDABLE_KINDS) this.follow(kind);
    }
    const [inFlight, now] = [this.#dispatcher.beginPlan(), clock.now()];
    const visits = [...this.#due.values()].filter(({ key }) => !inFlight.has(key));
    // The newest go first: after a change of leader, those are the ones that may still have a short deadline running.
    for (const visit of visits.filter(({ at }) => at <= now).sort((a, b) => b.at - a.at))
      this.#dispatcher.add(visit);
    const next = visits.reduce((soonest, { at }) => (at > now ? Math.min(soonest, at) : soonest), Infinity);
    return { requeueAfter: next - now, work: clock.monotonic() - began };
  }

  /** Resolves once every visit that has begun has ended. */
  idle(): Promise<void> {
    return this.#dispatcher.idle();
  }

  #updateWaits(): void {
    const { usage, clock } = this.leader.view;
    const [waiting, now] = [waitingJobs(usage), clock.now()];
    for (const [uid, wait] of this.#waits) {
      if (waiting.has(uid)) continue;
      this.#waits.delete(uid);
      if (wait.isHeld) this.#schedule(JOBS, uid, wait, now);
      else if (this.#due.get(uid)?.at === wait.since + SHORT_WAIT && now < wait.since + SHORT_WAIT)
        this.#due.delete(uid);
    }
    for (const [uid, { namespace, name, newest }] of waiting) {
      if (this.#waits.has(uid)) continue;
      // A new leader did not see the wait begin. A Job makes a pod when one ends, so it began with the newest.
      const since = this.#revision === undefined ? Math.min(now, Date.parse(newest) || now) : now;
      this.#waits.set(uid, { namespace, name, since, isHeld: false });
      this.#schedule(JOBS, uid, { namespace, name }, since + SHORT_WAIT);
    }
    this.#revision = usage.revision;
  }

  #schedule(
    kind: SuspendableKind,
    key: string,
    { namespace, name }: NamespacedName,
    at: number,
    failures = 0,
  ): void {
    const due = this.#due.get(key);
    if (!due || at < due.at) this.#due.set(key, { kind, key, namespace, name, at, failures });
  }

  /** Also notes whether a Job that waits has had its deadline taken off. */
  #factsOf(object: JsonObject): MarkFacts {
    const meta = metadataOf(object);
    const wait = this.#waits.get(meta.uid);
    if (wait) wait.isHeld = deadlineMarkOf(meta)?.since !== undefined;
    return { now: this.leader.view.clock.now(), waitingSince: wait?.since };
  }

  #notice(kind: SuspendableKind, object: JsonObject): void {
    const [meta, facts] = [metadataOf(object), this.#factsOf(object)];
    if (kind === JOBS) noteJob(this.leader.view, object);
    if (standingSuspension(kind, object) ?? nextWrite(kind, object, facts)) {
      this.#schedule(kind, meta.uid, meta, facts.now);
      this.#wake();
    } else if (this.#waits.get(meta.uid)?.isHeld) this.#due.delete(meta.uid);
  }

  async #attempt(visit: Visit): Promise<void> {
    const { view, client, failures, signal } = this.leader;
    const { kind, key, namespace, name } = visit;
    if (signal.aborted || !this.#due.delete(key)) return;
    try {
      const object = await client.get(kind, { namespace, name });
      if (object && metadataOf(object).uid === key) await this.#visit(kind, object);
    } catch (error) {
      if (!hasCode(error, 404, 409))
        failures.report(this.name, error, { workload: `${kind.kind} ${nameKey(visit)}` });
      const retryAt = view.clock.now() + backoff(view.clock, visit.failures, MAX_BACKOFF);
      this.#schedule(kind, key, visit, retryAt, visit.failures + 1);
    }
  }

  /** Makes one write at most. If the workload needs another, the watch event of the first says so. */
  async #visit(kind: SuspendableKind, object: JsonObject): Promise<void> {
    const { client, events, metrics, signal } = this.leader;
    const { namespace, name, uid } = metadataOf(object);
    if (kind === JOBS && !signal.aborted) noteJob(this.leader.view, object);
    const mark = standingSuspension(kind, object);
    const pods = mark ? await listOwnPods(client, kind, object) : [];
    if (mark?.reclaim) await this.#cutGrace(namespace, pods);
    const facts = this.#factsOf(object);
    const write = nextWrite(kind, object, {
      ...facts,
      mayResume: isSafeToResume(kind, object, pods, facts.now),
    });
    // This visit may have taken the place of the one that a new wait had asked for.
    const ripeAt = (facts.waitingSince ?? -Infinity) + SHORT_WAIT;
    if (ripeAt > facts.now) this.#schedule(kind, uid, { namespace, name }, ripeAt);
    if (mark && !write) {
      const poll = Math.min(Math.max(Math.abs(facts.now - mark.at * 1000) / 4, POLL.least), POLL.most);
      this.#schedule(kind, uid, { namespace, name }, facts.now + poll);
    }
    if (!write || signal.aborted) return;
    await patchWorkload(client, kind, object, write.operations);
    if (write.ends) metrics.suspensions.inc({ outcome: write.ends });
    if (write.ends === 'left')
      events.record({
        about: { ...typeMetaOf(kind), namespace, name, uid },
        type: 'Normal',
        reason: 'LeftSuspended',
        message:
          'Berth will not resume it, because someone else has suspended it too, or Kueue manages it now',
      });
  }

  /** A controller deletes a pod with the pod's own grace period. Evicting a pod that is terminating can shorten that. */
  async #cutGrace(namespace: string, pods: readonly Pod[]): Promise<void> {
    const { view, client } = this.leader;
    const context = view.contexts.of(namespace);
    const reclaim = combinedSharing(context ? sharingProfilesIn(context) : []);
    for (const { metadata } of pods) {
      const entry = view.usage.pod(metadata);
      const isTooLong = (metadata.deletionGracePeriodSeconds ?? 0) > reclaim.maxGracePeriodSeconds;
      if (isTooLong && entry?.uid === metadata.uid && entry.demand.preemptible)
        await ignoreCodes(sendEviction(client, entry, { reclaim }), 404, 409);
    }
  }
}
