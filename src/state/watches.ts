import { KINDS } from '../api/kinds.ts';
import { messageOf, type StringMap } from '../api/object.ts';
import {
  DEVICE_CLASSES,
  DISRUPTION_BUDGETS,
  DRA_CLAIM,
  DRA_CLAIMS,
  kindKey,
  NAMESPACE,
  NAMESPACES,
  NODES,
  PODS,
  SLICES,
  typeMetaOf,
  type GroupVersionKind,
} from '../api/resource.ts';
import { ONLY_PROGRESS, USAGE_RECORDS } from '../api/usage-record.ts';
import { ApiError } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { every, sleep } from '../kube/clock.ts';
import { discover } from '../kube/discovery.ts';
import { hasPrioritizedLists } from '../kube/features.ts';
import { groupPath } from '../kube/paths.ts';
import { listAndWatch } from '../kube/reflector.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import type { FailureLog } from '../telemetry/failure-log.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { SyncProblem } from '../telemetry/sync-log.ts';
import { checkQuietWatches } from './quiet-watches.ts';
import { recountNamespaces } from './recounting.ts';
import type { View } from './view.ts';
import { needsVolumes, VOLUME_KINDS } from './volumes.ts';
import { whyKindLags } from './watch-lag.ts';

/** The kinds that every view watches, whatever the policies say. */
export const ALWAYS_WATCHED: readonly GroupVersionKind[] = [
  ...KINDS.filter(({ isDerived }) => !isDerived),
  ...[NAMESPACES, PODS, NODES, DRA_CLAIMS, SLICES, DEVICE_CLASSES],
];

export function watchedKinds(policies: PolicySet): Map<string, GroupVersionKind> {
  const triggers = [...policies.creationPolicies.values()].flat().map((policy) => policy.trigger);
  const budgets = policies.hasSharing ? [DISRUPTION_BUDGETS] : [];
  const records = policies.meteringProfiles.length > 0 ? [USAGE_RECORDS] : [];
  return new Map(
    [...triggers, ...budgets, ...records, ...ALWAYS_WATCHED].map((kind) => [kindKey(kind), kind]),
  );
}

/** Which of a kind's objects a view holds, if not all. */
export const queryFor = (kind: GroupVersionKind): StringMap | undefined =>
  kindKey(kind) === USAGE_RECORDS.key ? ONLY_PROGRESS : undefined;

/** How soon a CRD that is installed later is noticed. */
const DISCOVERY_PERIOD = 2000;
/** A feature gate changes only when API servers restart. */
const FEATURE_PERIOD = 30 * 60_000;
const TICK = 250;
/** After this, a kind is listed without the namespaces, and every creation policy is run on all its objects. */
const NAMESPACES_WAIT = 5000;

interface Watch {
  version: string;
  revisions: string[];
  controller: AbortController;
}

/** Keeps one list-and-watch running for each kind that the view needs, as policies and CRDs come and go. */
export class Watches {
  readonly #running = new Map<string, Watch>();
  #volumeWatches?: AbortController;
  #watchedFor?: PolicySet;
  #probed = false;

  constructor(
    private readonly view: View,
    private readonly client: KubeClient,
    private readonly log: Logger,
    private readonly failures: FailureLog,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    const sync = () => {
      this.#syncWatches();
    };
    this.view.changes.listeners.add(sync);
    sync();
    await Promise.all([
      every(this.view.clock, TICK, signal, async () => {
        await this.view.changes.until(() => this.view.usage.hasDeadlines || undefined, signal);
        this.view.repricer.tick();
      }),
      this.#pollFeatures(signal),
      checkQuietWatches(this.view, this.client, this.failures, signal),
      every(this.view.clock, TICK, signal, async () => {
        if ((await this.view.changes.until(() => this.view.usage.uncounted.keys()[0], signal)) !== undefined)
          await recountNamespaces(this.view, this.client, this.failures, signal);
      }),
    ]);
    this.view.changes.listeners.delete(sync);
    for (const { controller } of this.#running.values()) controller.abort();
    this.#volumeWatches?.abort();
  }

  /**
   * Whether every kind has synced, or fails in a way that would affect any replica. Readiness waits for this.
   */
  get started(): boolean {
    const { kinds } = this.view;
    const own = new Set(ALWAYS_WATCHED.map(kindKey));
    const tried = [...kinds].every(
      ([key, { hasSynced, watchError }]) =>
        hasSynced || (own.has(key) ? watchError?.unauthorized : watchError),
    );
    return !this.#isProbing && this.#running.size > 0 && tried;
  }

  /** Everything that keeps the view from being current, or `started` from being true. It names no namespace. */
  get problems(): SyncProblem[] {
    const { kinds, clock, usage } = this.view;
    const causes = new Map(
      [...kinds].map(([kind, cache]) => [kind, whyKindLags(kind, cache, clock.monotonic())]),
    );
    if (this.#isProbing)
      causes.set('feature gates', 'the API server has yet to answer a dry run that detects them');
    if (usage.uncounted.keys().length > 0)
      causes.set('relabelled namespaces', this.failures.whyFailing('recount'));
    return [...causes].flatMap(([subject, cause]) => (cause === undefined ? [] : [{ subject, cause }]));
  }

  get #isProbing(): boolean {
    return Boolean(this.view.kinds.get(DRA_CLAIM)?.served) && !this.#probed;
  }

  async #pollFeatures(signal: AbortSignal): Promise<void> {
    const { clock, features, kinds, installation } = this.view;
    const servedDra = () => kinds.get(DRA_CLAIM)?.served ?? undefined;
    while ((await this.view.changes.until(servedDra, signal)) && !signal.aborted) {
      const found = await hasPrioritizedLists(this.client, installation.namespace, { signal }).catch(
        (error: unknown) => {
          if (!signal.aborted) this.failures.report('feature-gates', error);
          return undefined;
        },
      );
      if (found === false && features.prioritizedLists !== false)
        this.log.info('DRA prioritized lists are off: Prefer only reports');
      features.prioritizedLists = found ?? features.prioritizedLists;
      this.#probed = true;
      await sleep(clock, found === undefined ? DISCOVERY_PERIOD : FEATURE_PERIOD, signal);
    }
  }

  #syncWatches(): void {
    const { policies } = this.view;
    if (policies === this.#watchedFor) return;
    this.#watchedFor = policies;
    const wanted = watchedKinds(policies);
    for (const [key, watch] of this.#running) {
      if (wanted.get(key)?.version === watch.version) continue;
      watch.controller.abort();
      this.#running.delete(key);
      this.view.kinds.remove(key);
    }
    for (const [key, kind] of wanted) {
      const revisions = policies.creationPolicies.get(key)?.map(({ revision }) => revision) ?? [];
      const old = this.#running.get(key);
      // The view keeps no raw objects, so evaluating a new policy needs a new list.
      const current = old && revisions.every((revision) => old.revisions.includes(revision));
      const controller = current ? old.controller : new AbortController();
      this.#running.set(key, { version: kind.version, revisions, controller });
      if (current) continue;
      old?.controller.abort();
      void this.#watch(kind, controller.signal);
    }
    this.#syncVolumeWatches(needsVolumes(policies));
  }

  #syncVolumeWatches(areWanted: boolean): void {
    if (areWanted === (this.#volumeWatches !== undefined)) return;
    const { kinds } = this.view.volumes;
    this.#volumeWatches?.abort();
    const watches = (this.#volumeWatches = areWanted ? new AbortController() : undefined);
    for (const kind of VOLUME_KINDS) {
      if (watches) void this.#watch(kind, watches.signal, kinds);
      else kinds.remove(kindKey(kind));
    }
  }

  async #watch(kind: GroupVersionKind, signal: AbortSignal, caches = this.view.kinds): Promise<void> {
    const { clock } = this.view;
    const cache = caches.add(kindKey(kind));
    let wasNotFound = false;
    while (!signal.aborted) {
      try {
        const served = await discover(this.client, kind, { signal });
        signal.throwIfAborted();
        if (!served && cache.served !== null) this.#reportAbsence(kind);
        cache.setServed(served ?? null);
        if (served && wasNotFound) {
          const action = { verb: 'list', group: served.group, resource: served.plural };
          cache.setWatchError(
            new ApiError(action, 404, 'the API server answers 404, though its discovery has the kind'),
          );
        }
        // Which creation policies to run on an object depends on its namespace.
        if (kindKey(kind) !== NAMESPACE && this.view.policies.creationPolicies.has(kindKey(kind)))
          await this.view.changes.until(() => this.view.namespaces.size > 0 || undefined, NAMESPACES_WAIT);
        if (served) await listAndWatch(this.client, served, cache, { clock, signal, query: queryFor(kind) });
        // Unless it is aborted, only a 404 ends a list-and-watch.
        wasNotFound = served !== undefined;
      } catch (error) {
        const action = { verb: 'get', group: '', resource: groupPath(kind) };
        if (!isAborted(signal)) {
          cache.setWatchError(error instanceof ApiError ? error : new ApiError(action, 0, messageOf(error)));
        }
      }
      await sleep(clock, cache.served ? TICK : DISCOVERY_PERIOD, signal);
    }
  }

  #reportAbsence(kind: GroupVersionKind): void {
    const { apiVersion } = typeMetaOf(kind);
    if (kindKey(kind) === DRA_CLAIM) this.log.info(`DRA is off: the cluster does not serve ${apiVersion}`);
    else if (kind.group !== DRA_CLAIMS.group)
      this.log.warn(`the cluster does not serve ${kind.kind} in ${apiVersion}`);
  }
}

/** Inside `while (!signal.aborted)`, TypeScript takes the property to be false even after an `await`. */
const isAborted = (signal: AbortSignal) => signal.aborted;
