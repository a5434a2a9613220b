import pMap from 'p-map';
import { metadataOf, type JsonObject } from '../api/object.ts';
import { versionOf } from '../api/resource-version.ts';
import { POD } from '../api/resource.ts';
import { JOBS } from '../api/workload-marks.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import { jobDeadlineOf, SHORT_WAIT } from '../queue/marks/deadline.ts';
import type { JobReading } from '../state/job-deadlines.ts';
import type { View } from '../state/view.ts';
import type { Controller, LeaderContext, Result } from './controller.ts';

/** By then `MarkedWorkloads` has read a Job that waits, and a pod that was only passing through the queue has gone. */
const SETTLED_AFTER = 2 * SHORT_WAIT;
/** A deadline can be changed, so a Job that has one is read again this often, and just after it should have ended. */
const READ_AGAIN = { every: 300_000, afterEnd: 5000 };
/** A Job that runs its pods one after another has none for a moment, and must not be read for each. */
const KEPT_FOR = 600_000;
const READS = { inRound: 50, atOnce: 8 };

/** Tells the view of a Job that has been read, for whatever cause. */
export function noteJob({ usage, clock }: View, object: JsonObject): void {
  const at = clock.now();
  const reading = { version: versionOf(object), at, deadline: jobDeadlineOf(object, at) };
  usage.jobDeadlines.note(metadataOf(object).uid, reading);
}

function nextReadOf({ at, deadline }: JobReading): number {
  if (!deadline) return Infinity;
  const afterEnd = (deadline.endsAt ?? Infinity) * 1000 + READ_AGAIN.afterEnd;
  return Math.min(at + READ_AGAIN.every, afterEnd > at ? afterEnd : Infinity);
}

/**
 * Reads the Jobs whose pods hold devices, since their deadlines count for estimates. It reads none while no pod waits,
 * and one that has no deadline only once.
 */
export class JobDeadlineReader implements Controller {
  readonly name = 'job-deadlines';
  readonly needs = [POD];
  readonly minInterval = 1000;
  readonly restFactor = 50;
  /** When each Job was first and last seen to have a pod, by uid. */
  readonly #seen = new Map<string, { first: number; last: number }>();

  constructor(private readonly leader: LeaderContext) {
    const { jobDeadlines } = leader.view.usage;
    leader.signal.addEventListener('abort', () => {
      for (const uid of jobDeadlines.readings.keys()) jobDeadlines.forget(uid);
    });
  }

  inputs(): unknown[] {
    return [this.leader.view.usage.revision];
  }

  async reconcile(): Promise<Result> {
    const { usage, clock } = this.leader.view;
    const { pods, readings } = usage.jobDeadlines;
    const [now, began, uids] = [clock.now(), clock.monotonic(), pods.keys()];
    for (const uid of uids) this.#seen.set(uid, { first: this.#seen.get(uid)?.first ?? now, last: now });
    this.#forgetEnded(now);

    let oldest = Infinity;
    for (const { demand } of usage.queued) oldest = Math.min(oldest, Date.parse(demand.queued.created) || 0);
    const reads = uids.map((uid) => {
      const reading = readings.get(uid);
      const due = reading ? nextReadOf(reading) : (this.#seen.get(uid)?.first ?? now) + SETTLED_AFTER;
      return { uid, at: Math.max(due, oldest + SETTLED_AFTER) };
    });
    const next = reads.reduce((soonest, { at }) => Math.min(soonest, at), Infinity);
    const due = reads.filter(({ at }) => at <= now).slice(0, READS.inRound);
    const work = clock.monotonic() - began;
    await pMap(due, ({ uid }) => this.#read(uid), { concurrency: READS.atOnce });
    return { requeueAfter: Math.max(0, next - now), work };
  }

  #forgetEnded(now: number): void {
    const { jobDeadlines } = this.leader.view.usage;
    for (const [uid, { last }] of this.#seen) if (now - last > KEPT_FOR) this.#seen.delete(uid);
    for (const [uid, { at }] of jobDeadlines.readings)
      if (!this.#seen.has(uid) && now - at > KEPT_FOR) jobDeadlines.forget(uid);
  }

  async #read(uid: string): Promise<void> {
    const { view, client, signal } = this.leader;
    const { jobDeadlines } = view.usage;
    const [pod] = jobDeadlines.pods.get(uid);
    if (!pod?.demand.job) return;
    const named = { namespace: pod.namespace, name: pod.demand.job.name };
    // A Job that has gone, or that Berth may not read, has no deadline to go by.
    const object = await ignoreCodes(client.get(JOBS, named), 403);
    if (signal.aborted) return;
    if (object && metadataOf(object).uid === uid) noteJob(view, object);
    else
      jobDeadlines.note(uid, {
        version: jobDeadlines.readings.get(uid)?.version ?? 0n,
        at: view.clock.now(),
      });
  }
}
