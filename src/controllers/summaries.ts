import { timeOf } from '../api/calendar.ts';
import { groupBy, lazy } from '../api/collections.ts';
import { identityOf, parseJson } from '../api/object.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { QUOTA_SUMMARIES, type SummaryDevices } from '../api/quota-summary.ts';
import { DRA_CLAIM, POD, type NamespacedName } from '../api/resource.ts';
import { canonicalJson } from '../api/text.ts';
import { USAGE_RECORDS } from '../api/usage-record.ts';
import { packRecent, unpackRecent, type RecentJobs } from '../history/recent.ts';
import { hasCode } from '../kube/api-error.ts';
import { NO_MANAGED_FIELDS } from '../kube/client.ts';
import { every, sleep } from '../kube/clock.ts';
import { ObjectCache } from '../kube/object-cache.ts';
import { listAndWatch } from '../kube/reflector.ts';
import { TokenBucket } from '../kube/token-bucket.ts';
import type { Wait } from '../queue/steps.ts';
import { accountOf, type Account } from '../quota/account.ts';
import type { ChargeChange } from '../quota/charge-change.ts';
import type { PastUse } from '../quota/fair-order.ts';
import { chargingProfilesIn } from '../quota/fitting.ts';
import { claimAccounts } from '../quota/price.ts';
import type { ChargedGroup } from '../reports/published-group.ts';
import { changeOf, summaryOf, type Summary } from '../reports/summary.ts';
import { INPUT_KINDS } from '../state/kind-caches.ts';
import { forEachWhileLeading, type Controller, type LeaderContext, type Result } from './controller.ts';

/** The least time between two writes of one summary, in milliseconds, by how much it has changed. */
const MIN_AGE = { major: 5000, minor: 300_000, drift: 1_800_000 };
const WRITES = { burst: 20, perSecond: 10 };
const MINOR_WRITES = { burst: 1, perSecond: 0.5 };
/** While time alone changes past use, there is a pass this often. It writes few summaries for that, and leaves the rest. */
const DRIFT_PERIOD = 3_600_000;
const DRIFT_WRITES = { burst: 60, perSecond: 60 / (DRIFT_PERIOD / 1000) };
/** A consumer of more namespaces than this is widely shared. */
const FEW_NAMESPACES = 8;

/** What a summary has for `berth jobs`. `recent` is packed. */
interface JobsPart {
  devices?: SummaryDevices;
  recent?: string;
}

const isSameJobs = (a: JobsPart, b: JobsPart): boolean =>
  a.recent === b.recent && canonicalJson(a.devices) === canonicalJson(b.devices);

/** The status is kept as text, which takes a fraction of the memory, and is quick to compare. */
interface Stored extends NamespacedName {
  resourceVersion: string;
  text: string;
  jobs: JobsPart;
  seenAt: number;
}

/** What the last plan found. The queue replaces a list only by one that differs. */
interface Planned {
  waiting?: readonly Wait[];
  incomplete?: readonly ChargedGroup[];
}

/** Gives a namespace's part of a list. It groups the list again only when that has been replaced. */
function byNamespace<T extends { namespace: string }>(current: () => readonly T[] | undefined) {
  let list: readonly T[] | undefined;
  let parts = new Map<string, T[]>();
  return (namespace: string): readonly T[] => {
    if (list !== current()) {
      list = current();
      parts = groupBy(list ?? [], (one) => one.namespace);
    }
    return parts.get(namespace) ?? [];
  };
}

const summarySchema = QUOTA_SUMMARIES.status.omit({ asOf: true, devices: true, recent: true });
const jobsSchema = QUOTA_SUMMARIES.status.pick({ devices: true, recent: true }).catch({});

/** Keeps a QuotaSummary for each profile in each namespace that it matters to. */
export class SummaryWriter implements Controller {
  readonly name = 'summaries';
  readonly minInterval = 1000;
  readonly restFactor = 40;
  readonly needs = [...INPUT_KINDS, POD, DRA_CLAIM, QUOTA_CLAIMS.key];
  readonly follows: object[];
  readonly #stored: ObjectCache<Stored>;
  readonly #writes = new TokenBucket(WRITES);
  readonly #minorWrites = new TokenBucket(MINOR_WRITES);
  readonly #driftWrites = new TokenBucket(DRIFT_WRITES);
  /** The namespaces whose own charges have changed. For them no change is minor. */
  #changed = new Set<string>();
  /** Whether this pass has left a change for a later one to write. */
  #isBehind = false;
  #wake: () => void = () => undefined;

  constructor(
    private readonly leader: LeaderContext,
    private readonly queue: Planned,
    private readonly pastUse: { of: PastUse; isChanging: boolean } = { of: () => 0, isChanging: false },
    private readonly history: { recent?: Pick<RecentJobs, 'of'>; onRecent?: () => void } = {},
  ) {
    const { view, client, signal } = leader;
    const { clock } = view;
    this.follows = [queue];
    this.#stored = new ObjectCache(
      (object) => {
        const { namespace, name, resourceVersion } = identityOf(object);
        const known = this.#stored.get({ namespace, name });
        if (known?.resourceVersion === resourceVersion) return known;
        const { devices, recent } = jobsSchema.parse(object.status);
        return {
          namespace,
          name,
          resourceVersion,
          text: canonicalJson(summarySchema.safeParse(object.status).data),
          jobs: { devices, recent: packRecent(recent) },
          seenAt: clock.monotonic(),
        };
      },
      () => {
        this.#wake();
      },
    );
    const onCharge = ({ object }: ChargeChange) => this.#changed.add(object.namespace);
    view.usage.chargeListeners.add(onCharge);
    void every(clock, 1000, signal, () =>
      listAndWatch(client, QUOTA_SUMMARIES, this.#stored, { clock, signal }),
    ).finally(() => view.usage.chargeListeners.delete(onCharge));
  }

  inputs(): unknown[] {
    const { view } = this.leader;
    return [
      view.usage.revision,
      view.kinds.versionsOf([...INPUT_KINDS, USAGE_RECORDS.key]),
      this.queue.waiting,
      this.queue.incomplete,
    ];
  }

  /** A summary that somebody else edits or deletes wakes it, and so does a batch of jobs that have ended. */
  watch(wake: () => void): void {
    this.#wake = this.history.onRecent = wake;
  }

  async reconcile(): Promise<Result> {
    if (!this.queue.waiting) return {};
    if (this.#stored.whyNotSynced) return { requeueAfter: 0 };
    this.#isBehind = false;
    return this.#pass();
  }

  async #pass(): Promise<Result> {
    const { view } = this.leader;
    const changed = this.#changed;
    this.#changed = new Set();
    const stored = groupBy(this.#stored.values(), ({ namespace }) => namespace);
    const isWidelyShared = this.#widelyShared();
    // A plan can end while this pass waits for a write.
    const waitingIn = byNamespace(() => this.queue.waiting);
    const incompleteIn = byNamespace(() => this.queue.incomplete);

    const work = await forEachWhileLeading(this.leader, [...view.namespaces.keys()], async (namespace) => {
      const wanted = this.#summariesIn(namespace, waitingIn(namespace), incompleteIn(namespace));
      const due = [...wanted].filter(([name, summary]) =>
        this.#isDue({ namespace, name }, summary, changed.has(namespace) ? () => false : isWidelyShared),
      );
      for (const [name, summary] of due) await this.#write({ namespace, name }, summary);
      for (const old of stored.get(namespace) ?? [])
        if (!wanted.has(old.name)) await this.#send(() => this.leader.client.delete(QUOTA_SUMMARIES, old));
    });
    if (this.#changed.size > 0) return { work, requeueAfter: 0 };
    if (this.#isBehind) return { work, requeueAfter: 0, atLatest: Infinity };
    return this.pastUse.isChanging ? { work, requeueAfter: DRIFT_PERIOD } : { work };
  }

  #summariesIn(
    namespace: string,
    waiting: readonly Wait[],
    incomplete: readonly ChargedGroup[],
  ): Map<string, Summary> {
    const { view } = this.leader;
    const context = view.contexts.of(namespace);
    const profiles = context ? chargingProfilesIn(context) : [];
    if (!context || profiles.length === 0) return new Map();
    const inputs = {
      quota: view.quota,
      pastUse: this.pastUse.of,
      entries: view.usage.withDemand(namespace),
      waiting,
      incomplete,
      hasRecent: (name: string) => this.#jobsOf({ namespace, name }).recent !== undefined,
      now: view.clock.now(),
    };
    return new Map(
      profiles.flatMap((policy) => {
        const summary = summaryOf(policy, context, inputs);
        return summary ? [[policy.name, summary] as const] : [];
      }),
    );
  }

  /** Until the leader has read the history, as while its CRD is missing, a summary keeps what it has. */
  #jobsOf(named: NamespacedName): JobsPart {
    const { recent } = this.history;
    const spec = this.leader.view.policies.profileOwning(named.name)?.profile.spec;
    if (!recent || !spec) return this.#stored.get(named)?.jobs ?? {};
    const { extendedResources, deviceClasses, drivers } = spec;
    return {
      devices: { extendedResources, deviceClasses, drivers },
      recent: recent.of(named.namespace, named.name),
    };
  }

  /** Counts namespaces only when some summary has changed. */
  #widelyShared(): (account: Account) => boolean {
    const { view } = this.leader;
    const counts = lazy(() => {
      const sums = new Map<string, number>();
      for (const context of view.contexts.all())
        for (const { key } of chargingProfilesIn(context).flatMap(({ name }) => claimAccounts(name, context)))
          sums.set(key, (sums.get(key) ?? 0) + 1);
      return sums;
    });
    return ({ consumer, type }) =>
      (counts().get(accountOf(consumer, view.policies.profileOwning(type)?.name ?? '').key) ?? 0) >
      FEW_NAMESPACES;
  }

  #isDue(named: NamespacedName, summary: Summary, isWidelyShared: (account: Account) => boolean): boolean {
    const old = this.#stored.get(named);
    if (!old) return true;
    const hasNewJobs = !isSameJobs(old.jobs, this.#jobsOf(named));
    if (!hasNewJobs && old.text === canonicalJson(summary)) return false;
    const before = hasNewJobs ? undefined : parseJson(summarySchema, old.text);
    const { clock } = this.leader.view;
    const change = before ? changeOf(before, summary, isWidelyShared, clock.now()) : 'major';
    if (change === 'none') return false;
    const now = clock.monotonic();
    if (change === 'drift') return now - old.seenAt >= MIN_AGE.drift && this.#driftWrites.tryTake(now);
    if (now - old.seenAt >= MIN_AGE[change] && (change === 'major' || this.#minorWrites.tryTake(now)))
      return true;
    this.#isBehind = true;
    if (change === 'major') this.#changed.add(named.namespace);
    return false;
  }

  async #write(named: NamespacedName, summary: Summary): Promise<void> {
    const { client, view } = this.leader;
    const resourceVersion = this.#stored.get(named)?.resourceVersion;
    const jobs = this.#jobsOf(named);
    const object = {
      metadata: { ...named, resourceVersion, managedFields: NO_MANAGED_FIELDS },
      status: {
        asOf: timeOf(Math.floor(view.clock.now() / 1000)),
        ...summary,
        ...(jobs.devices && { devices: jobs.devices }),
        ...(jobs.recent !== undefined && { recent: unpackRecent(jobs.recent) }),
      },
    };
    try {
      await this.#send(async () => {
        this.#stored.upsert(await client[resourceVersion ? 'update' : 'create'](QUOTA_SUMMARIES, object));
        // An earlier release's CRD drops these fields, and writing them again would not help.
        Object.assign(this.#stored.get(named) ?? {}, { jobs });
      });
    } catch (error) {
      this.#isBehind = true;
      this.#changed.add(named.namespace);
      // A namespace that is being deleted takes no new object.
      if (!hasCode(error, 403) || error.unauthorized) throw error;
    }
  }

  async #send(write: () => Promise<unknown>): Promise<void> {
    const {
      view: { clock },
      signal,
    } = this.leader;
    while (!signal.aborted && !this.#writes.tryTake(clock.monotonic()))
      await sleep(clock, 1000 / WRITES.perSecond, signal);
    if (!signal.aborted) await write();
  }
}
