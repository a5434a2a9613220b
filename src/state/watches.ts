import { BUCKETS } from '../api/allowance-bucket.ts';
import { KINDS } from '../api/crd.ts';
import { messageOf } from '../api/object.ts';
import {
  DEVICE_CLASSES,
  DRA_CLAIM,
  DRA_CLAIMS,
  kindKey,
  NAMESPACES,
  NODES,
  PODS,
  SLICES,
  typeMetaOf,
  type GroupVersionKind,
} from '../api/resource.ts';
import { ApiError } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { every, sleep } from '../kube/clock.ts';
import { discover } from '../kube/discovery.ts';
import { hasPrioritizedLists } from '../kube/features.ts';
import { groupPath } from '../kube/paths.ts';
import { reflect } from '../kube/reflector.ts';
import type { Policies } from '../quota/policies.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { View } from './view.ts';

/** The kinds that every view follows, whatever the policies say. */
export const ALWAYS_FOLLOWED: readonly GroupVersionKind[] = [
  ...KINDS.filter((kind) => kind.key !== BUCKETS.key),
  ...[NAMESPACES, PODS, NODES, DRA_CLAIMS, SLICES, DEVICE_CLASSES],
];

export function followedKinds(policies: Policies): Map<string, GroupVersionKind> {
  const triggers = [...policies.creationPolicies.values()].flat().map((policy) => policy.trigger);
  return new Map([...triggers, ...ALWAYS_FOLLOWED].map((kind) => [kindKey(kind), kind]));
}

/** How soon a CRD that is installed later is noticed. */
const DISCOVERY_PERIOD = 2000;
/** A feature gate changes only when API servers restart. */
const FEATURE_PERIOD = 30 * 60_000;
const TICK = 250;

interface Watch {
  version: string;
  revisions: string[];
  controller: AbortController;
}

/** Keeps one list-and-watch running for each kind that the view needs, as policies and CRDs come and go. */
export class Watches {
  readonly #running = new Map<string, Watch>();
  #followed?: Policies;
  #probed = false;

  constructor(
    private readonly view: View,
    private readonly client: KubeClient,
    private readonly log: Logger,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    const follow = () => {
      this.#followPolicies();
    };
    this.view.listeners.add(follow);
    follow();
    const tick = () => {
      this.view.tick();
    };
    await Promise.all([every(this.view.clock, TICK, signal, tick), this.#followFeatures(signal)]);
    this.view.listeners.delete(follow);
    for (const { controller } of this.#running.values()) controller.abort();
  }

  /** Whether each kind is listed, or has a fault that another replica would have too. */
  get started(): boolean {
    const { kinds } = this.view;
    const probing = kinds.get(DRA_CLAIM)?.served && !this.#probed;
    const own = new Set(ALWAYS_FOLLOWED.map(kindKey));
    const tried = [...kinds].every(
      ([key, { listed, fault }]) => listed || (own.has(key) ? fault?.unauthorized : fault),
    );
    return !probing && this.#running.size > 0 && tried;
  }

  async #followFeatures(signal: AbortSignal): Promise<void> {
    const { clock, features, kinds, installation } = this.view;
    while (!signal.aborted) {
      let wait = TICK;
      if (kinds.get(DRA_CLAIM)?.served) {
        const found = await hasPrioritizedLists(this.client, installation.namespace, { signal }).catch(
          () => undefined,
        );
        if (found === false && features.prioritizedLists !== false)
          this.log.info('DRA prioritized lists are off: Prefer only reports');
        features.prioritizedLists = found ?? features.prioritizedLists;
        this.#probed = true;
        wait = found === undefined ? DISCOVERY_PERIOD : FEATURE_PERIOD;
      }
      await sleep(clock, wait, signal);
    }
  }

  #followPolicies(): void {
    const { policies } = this.view;
    if (policies === this.#followed) return;
    this.#followed = policies;
    const wanted = followedKinds(policies);
    for (const [key, watch] of this.#running) {
      if (wanted.get(key)?.version === watch.version) continue;
      watch.controller.abort();
      this.#running.delete(key);
      this.view.unfollow(key);
    }
    for (const [key, kind] of wanted) {
      const revisions = policies.creationPolicies.get(key)?.map(({ revision }) => revision) ?? [];
      const old = this.#running.get(key);
      // The view keeps no objects, so a policy that it has not seen needs a new list.
      const current = old && revisions.every((revision) => old.revisions.includes(revision));
      const controller = current ? old.controller : new AbortController();
      this.#running.set(key, { version: kind.version, revisions, controller });
      if (current) continue;
      old?.controller.abort();
      void this.#follow(kind, controller.signal);
    }
  }

  async #follow(kind: GroupVersionKind, signal: AbortSignal): Promise<void> {
    const { clock } = this.view;
    const progress = this.view.follow(kindKey(kind));
    while (!signal.aborted) {
      try {
        const served = await discover(this.client, kind, { signal });
        signal.throwIfAborted();
        if (!served && progress.served !== null) this.#reportAbsence(kind);
        progress.setServed(served ?? null);
        if (served) await reflect(this.client, served, progress, { clock, signal });
      } catch (error) {
        const action = { verb: 'get', group: '', resource: groupPath(kind) };
        if (!isAborted(signal)) {
          progress.setFault(error instanceof ApiError ? error : new ApiError(action, 0, messageOf(error)));
        }
      }
      await sleep(clock, progress.served ? TICK : DISCOVERY_PERIOD, signal);
    }
  }

  #reportAbsence(kind: GroupVersionKind): void {
    const { apiVersion } = typeMetaOf(kind);
    if (kindKey(kind) === DRA_CLAIM) this.log.info(`DRA is off: the cluster does not serve ${apiVersion}`);
    else if (kind.group !== DRA_CLAIMS.group)
      this.log.warn(`the cluster does not serve ${kind.kind} in ${apiVersion}`);
  }
}

const isAborted = (signal: AbortSignal) => signal.aborted;
