import { admit } from '../admission/admit.ts';
import type { AdmissionDeps } from '../admission/request.ts';
import { mergeResponses, type AdmissionResponse } from '../admission/response.ts';
import type { Review } from '../admission/review.ts';
import { getOrCreate } from '../api/collections.ts';
import type { Installation } from '../api/names.ts';
import { isObject, type JsonObject } from '../api/object.ts';
import { type Operation, Patch } from '../api/patch.ts';
import {
  kindKey,
  nameKey,
  parseTypeMeta,
  type GroupVersionKind,
  type ObjectRef,
  type Resource,
} from '../api/resource.ts';
import type { Clock } from '../kube/clock.ts';
import { exceeds } from '../ledger/draft.ts';
import { FITS } from '../ledger/verdict.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import type { LineItem } from '../quota/price.ts';
import { whyUnregistrable } from '../registration/size-limits.ts';
import type { KindCache } from '../state/kind-cache.ts';
import type { Turns } from '../state/turns.ts';
import { View } from '../state/view.ts';
import { needsVolumes, VOLUME_KINDS } from '../state/volumes.ts';
import { watchedKinds } from '../state/watches.ts';
import type { Logger } from '../telemetry/logger.ts';

export interface ApplyResult extends AdmissionResponse {
  /** The object after mutation, as it was stored or would have been. */
  object: JsonObject;
  patch: Operation[];
  lineItems: readonly LineItem[];
}

const kindOf = ({ apiVersion, kind }: JsonObject) =>
  parseTypeMeta({ apiVersion: String(apiVersion), kind: String(kind) });

const metaOf = ({ metadata }: JsonObject): JsonObject => (isObject(metadata) ? metadata : {});
const textOf = (value: unknown): string => (typeof value === 'string' ? value : '');

export function refOf(object: JsonObject): ObjectRef {
  const { namespace, name } = metaOf(object);
  return { kind: kindKey(kindOf(object)), namespace: textOf(namespace), name: textOf(name) };
}

/**
 * A cluster in memory: objects pass through the webhook's own rules, one at a time, and are stored if admitted.
 * With one writer there is no race, so no hold needs storing.
 */
export class OfflineCluster {
  readonly view: View;
  readonly admissionDeps: AdmissionDeps;
  readonly #objects = new Map<string, Map<string, JsonObject>>();
  #version = 0;
  #watchedFor?: PolicySet;

  constructor(installation: Installation, clock: Clock, log: Logger, turns?: Turns) {
    const view = (this.view = new View(installation, clock, log, turns));
    view.features.prioritizedLists = true;
    this.admissionDeps = {
      view,
      whyUnregistrable: (next) => whyUnregistrable(view, next),
      ledger: {
        hold: ({ write, charges }) =>
          Promise.resolve(
            charges
              .map(({ account, amount }) => exceeds(view, account, { ...write, amount }))
              .find(Boolean) ?? FITS,
          ),
        room: (account, chargeKey) => view.quota.room(account, chargeKey),
        isHeld: () => false,
      },
      apiReader: {
        get: (resource, { namespace = '', name = '' }) =>
          Promise.resolve(this.get({ kind: kindKey(resource), namespace, name })),
        replicasPath: () => Promise.resolve(['spec', 'replicas']),
        may: () => Promise.resolve(true),
        mayBindPods: ({ username }) => Promise.resolve(username === 'system:kube-scheduler'),
      },
    };
    this.#watch();
  }

  get(ref: ObjectRef): JsonObject | undefined {
    return this.#objects.get(ref.kind)?.get(nameKey(ref));
  }

  /** Stores an object without admission, like one that existed before Berth was installed. */
  store(given: JsonObject): JsonObject {
    const { kind, ...named } = refOf(given);
    const object = this.#withServerFields(given);
    getOrCreate(this.#objects, kind, () => new Map<string, JsonObject>()).set(nameKey(named), object);
    for (const cache of this.#cachesOf(kind)) cache.upsert(object);
    this.#watch();
    return object;
  }

  remove(object: JsonObject): void {
    const { kind, ...named } = refOf(object);
    this.#objects.get(kind)?.delete(nameKey(named));
    for (const cache of this.#cachesOf(kind)) cache.remove(this.#withServerFields(object));
    this.#watch();
  }

  /** Creates the object, or updates the one of its name. */
  async apply(given: JsonObject, request: Partial<Review> = {}): Promise<ApplyResult> {
    const ref = refOf(given);
    const oldObject = this.get(ref);
    const kind = kindOf(given);
    const common: Review = {
      kind,
      namespace: ref.namespace,
      name: ref.name,
      uid: `review-${this.#version}`,
      key: ref.kind,
      resource: { group: kind.group, resource: guessResource(kind).plural },
      subResource: '',
      dryRun: false,
      operation: oldObject ? 'UPDATE' : 'CREATE',
      userInfo: { username: '' },
      object: given,
      oldObject,
    };
    const review = (object: JsonObject): Review => ({ ...common, object, ...request });
    const mutation = await admit('mutate', review(given), this.admissionDeps, 0);
    const patch = mutation.patch ?? [];
    const object = this.#withServerFields(Patch.replay(given, patch));
    let response = mutation;
    for (const phase of ['validate', 'advise'] as const) {
      if (!response.refusal)
        response = mergeResponses(response, await admit(phase, review(object), this.admissionDeps, 0));
    }
    const stored = !response.refusal && !request.dryRun;
    if (stored) this.store(object);
    const lineItems = (stored && this.view.usage.get(ref)?.price.lineItems) || [];
    return { ...response, warnings: [...new Set(response.warnings)], object, patch, lineItems };
  }

  /** In milliseconds since the epoch. Objects are a second apart, so that their ages follow the order of their files. */
  protected creationTimeOf(version: number): number {
    return version * 1000;
  }

  #cachesOf(kind: string): KindCache[] {
    return [this.view.kinds, this.view.volumes.kinds].flatMap((caches) => caches.get(kind) ?? []);
  }

  #withServerFields(object: JsonObject): JsonObject {
    const old = this.get(refOf(object));
    const version = ++this.#version;
    const { uid, creationTimestamp } = metaOf(old ?? object);
    const fields = {
      uid: textOf(uid) || `uid-${version}`,
      resourceVersion: String(version),
      generation: version,
      creationTimestamp: creationTimestamp ?? new Date(this.creationTimeOf(version)).toISOString(),
    };
    return { ...object, metadata: { ...metaOf(object), ...fields } };
  }

  /** Lists each kind that the policies have come to need, as the watches of a replica would. */
  #watch(): void {
    const { view } = this;
    for (const entry of view.usage.uncounted.keys().flatMap((name) => view.usage.uncounted.get(name)))
      view.repricer.recount(entry.kind, this.get(entry) ?? {});
    if (this.#watchedFor === view.policies) return;
    this.#watchedFor = view.policies;
    for (const [key, kind] of watchedKinds(view.policies)) {
      const cache = view.kinds.add(key);
      const policies = view.policies.creationPolicies.get(key) ?? [];
      if (cache.hasSynced && policies.every(({ revision }) => cache.hasCounted(revision))) continue;
      this.#list(kind, cache, ++this.#version);
    }
    for (const kind of needsVolumes(view.policies) ? VOLUME_KINDS : []) {
      const cache = view.volumes.kinds.add(kindKey(kind));
      if (!cache.hasSynced) this.#list(kind, cache, this.#version);
    }
  }

  #list(kind: GroupVersionKind, cache: KindCache, version: number): void {
    cache.setServed({ ...guessResource(kind), subresources: [] });
    const list = cache.beginList();
    for (const object of this.#objects.get(kindKey(kind))?.values() ?? []) list.add(object);
    list.commit(BigInt(version));
  }
}

/** Offline there is no discovery, and a plural shows only in the wording of AlreadyExists. */
function guessResource(kind: Pick<Resource, 'group' | 'version' | 'kind'>): Resource {
  return { ...kind, plural: `${kind.kind.toLowerCase()}s`, namespaced: true };
}
