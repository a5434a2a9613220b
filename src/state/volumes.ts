import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { Index } from '../api/collections.ts';
import { metadata, type JsonObject } from '../api/object.ts';
import { kindKey, nameKey, VOLUME_CLAIMS, VOLUMES, type NamespacedName } from '../api/resource.ts';
import { nodeSelectorTerm } from '../api/selector.ts';
import type { Clock } from '../kube/clock.ts';
import type { VolumeClaim } from '../queue/snapshot.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { Changes } from './changes.ts';
import { indexerByName, type Indexer } from './indexer.ts';
import { KindCaches } from './kind-caches.ts';

export const VOLUME_KINDS = [VOLUME_CLAIMS, VOLUMES];

/** Whether the queue may have to choose a node for some pod. */
export const needsVolumes = ({ enforcingProfiles }: PolicySet): boolean =>
  enforcingProfiles.some(({ profile }) => profile.spec.nodePool !== 'Autoscaled');

/** The scheduler's volume binder takes a claim as bound only once it has this annotation. */
const BIND_COMPLETED = 'pv.kubernetes.io/bind-completed';
/** The labels of a volume that the scheduler's VolumeZone filter compares with a node's. */
const ZONE_LABELS = ['topology.kubernetes.io', 'failure-domain.beta.kubernetes.io'].flatMap((prefix) => [
  `${prefix}/zone`,
  `${prefix}/region`,
]);

const MISSING: VolumeClaim = { state: 'missing' };
const UNJUDGED: VolumeClaim = { state: 'unjudged' };
const ON_ANY_NODE: VolumeClaim = { state: 'bound' };

const claim = z.object({
  metadata,
  spec: z.object({ volumeName: z.string().nullish(), accessModes: z.array(z.string()).nullish() }),
});
const volume = z.object({
  metadata,
  spec: z.object({
    nodeAffinity: z
      .object({ required: z.object({ nodeSelectorTerms: z.array(nodeSelectorTerm) }).nullish() })
      .nullish(),
  }),
});

interface ClaimRecord extends NamespacedName {
  /** The answer, or the name of the volume that gives it. */
  answer: VolumeClaim | string;
}

function readClaim(object: JsonObject): ClaimRecord['answer'] {
  const parsed = claim.safeParse(object).data;
  if (!parsed) return UNJUDGED;
  if (parsed.metadata.deletionTimestamp) return MISSING;
  const { volumeName, accessModes } = parsed.spec;
  const isBound = parsed.metadata.annotations?.[BIND_COMPLETED] !== undefined;
  return volumeName && isBound && !accessModes?.includes('ReadWriteOncePod') ? volumeName : UNJUDGED;
}

function readVolume(object: JsonObject): VolumeClaim {
  const parsed = volume.safeParse(object).data;
  if (!parsed || ZONE_LABELS.some((key) => parsed.metadata.labels?.[key] !== undefined)) return UNJUDGED;
  const terms = parsed.spec.nodeAffinity?.required?.nodeSelectorTerms;
  if (!terms) return ON_ANY_NODE;
  // The scheduler matches a volume with a node's labels alone, so a field does not mean what it does in a pod.
  return terms.some(({ matchFields }) => matchFields?.length) ? UNJUDGED : { state: 'bound', terms };
}

/**
 * What each PersistentVolumeClaim means for a pod's node. Only the queue reads it. Its kinds are kept apart from the
 * view's others, so that neither readiness nor an admission can come to wait for them.
 */
export class VolumeIndex {
  readonly kinds: KindCaches;
  /** Goes up when the answer for some claim changes, and when the answers become available or cease to be. */
  revision = 0;
  /** Files need not have every claim, so there one that is absent proves nothing. */
  hasEveryClaim = true;
  readonly #claims = new Map<string, ClaimRecord>();
  readonly #claimsByVolume = new Index<ClaimRecord>();
  readonly #volumes = new Map<string, VolumeClaim>();
  #isSynced = false;
  #hasChanged = false;

  constructor(
    clock: Clock,
    log: Logger,
    private readonly changes: Changes,
  ) {
    this.kinds = new KindCaches({
      clock,
      log,
      usageIndexer: () => undefined,
      revisions: () => [],
      afterChange: () => {
        this.#finishChange();
      },
    });
    this.kinds.addIndexer(kindKey(VOLUME_CLAIMS), this.#claimIndexer());
    this.kinds.addIndexer(
      kindKey(VOLUMES),
      indexerByName(
        readVolume,
        () => this.#volumes.keys(),
        (name, next) => {
          this.#setVolume(name, next);
        },
      ),
    );
  }

  /** Absent unless both kinds have been listed, and are being watched. */
  get reader(): ((name: NamespacedName) => VolumeClaim) | undefined {
    return this.#isSynced ? (name) => this.#answerFor(name) : undefined;
  }

  #answerFor(name: NamespacedName): VolumeClaim {
    const answer = this.#claims.get(nameKey(name))?.answer ?? (this.hasEveryClaim ? MISSING : UNJUDGED);
    return typeof answer === 'string' ? (this.#volumes.get(answer) ?? UNJUDGED) : answer;
  }

  #claimIndexer(): Indexer<ClaimRecord> {
    return {
      read: (object, { namespace, name }) => ({ namespace, name, answer: readClaim(object) }),
      store: (record) => {
        this.#setClaim(record, record);
      },
      remove: (named) => {
        this.#setClaim(named, undefined);
      },
      listKeys: () => [...this.#claims.values()],
    };
  }

  #setClaim(named: NamespacedName, next: ClaimRecord | undefined): void {
    const key = nameKey(named);
    const [old, before] = [this.#claims.get(key), this.#answerFor(named)];
    if (typeof old?.answer === 'string') this.#claimsByVolume.delete(old.answer, old);
    if (typeof next?.answer === 'string') this.#claimsByVolume.add(next.answer, next);
    if (next) this.#claims.set(key, next);
    else this.#claims.delete(key);
    this.#hasChanged ||= before !== this.#answerFor(named);
  }

  #setVolume(name: string, next: VolumeClaim | undefined): void {
    const isSame = isDeepStrictEqual(this.#volumes.get(name) ?? UNJUDGED, next ?? UNJUDGED);
    if (!next) this.#volumes.delete(name);
    else if (!isSame) this.#volumes.set(name, next);
    this.#hasChanged ||= !isSame && this.#claimsByVolume.get(name).length > 0;
  }

  #finishChange(): void {
    const isSynced = VOLUME_KINDS.map((kind) => this.kinds.get(kindKey(kind))).every(
      (cache) => cache?.hasSynced && !cache.watchError,
    );
    const isNews = isSynced !== this.#isSynced || (isSynced && this.#hasChanged);
    this.#isSynced = isSynced;
    this.#hasChanged = false;
    if (!isNews) return;
    this.revision++;
    this.changes.announce();
  }
}
