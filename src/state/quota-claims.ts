import { Index, Interner } from '../api/collections.ts';
import type { Installation } from '../api/names.ts';
import type { JsonObject, StringMap } from '../api/object.ts';
import { isAutoCreated, isGranted, isGroupClaim, QUOTA_CLAIMS, type QuotaClaim } from '../api/quota-claim.ts';
import { parseVersion, type ResourceVersion } from '../api/resource-version.ts';
import { nameKey, objectKey, type NamespacedName, type ObjectRef } from '../api/resource.ts';
import { digest } from '../api/text.ts';
import { targetOf } from '../quota/quota-claim-name.ts';
import type { Indexer } from './indexer.ts';

/**
 * What the view keeps of a quota claim. Berth writes one for every charged object, so the record is small.
 */
export interface QuotaClaimRecord extends NamespacedName {
  version: ResourceVersion;
  granted: boolean;
  target?: ObjectRef;
  targetUid?: string;
  /** The whole quota claim, if it is a reservation. */
  handWritten?: QuotaClaim;
  /** The whole quota claim, if it is a group's. */
  ofGroup?: QuotaClaim;
  /** Set for a quota claim that Berth created. */
  labelsAndAnnotations?: { labels?: StringMap; annotations?: StringMap };
  fingerprint: string;
}

export const fingerprintOf = ({ spec, status }: Pick<QuotaClaim, 'spec' | 'status'>): string =>
  digest([spec, status?.allocations], 16);

/** Quota claims, indexed by name and by the object that their `resourceRef` names. */
export class QuotaClaimIndex {
  readonly handWritten = new Set<QuotaClaimRecord>();
  readonly ofGroups = new Set<QuotaClaimRecord>();
  readonly listeners = new Set<(target: ObjectRef) => void>();
  readonly #byName = new Map<string, QuotaClaimRecord>();
  readonly #byTarget = new Index<QuotaClaimRecord>();
  readonly #sharedMetadata = new Interner<NonNullable<QuotaClaimRecord['labelsAndAnnotations']>>();

  constructor(private readonly installation: Installation) {}

  readonly indexer: Indexer<QuotaClaimRecord> = {
    read: (object) => this.recordOf(object),
    store: (record) => {
      this.#set(record, record);
    },
    remove: (named) => {
      this.#set(named, undefined);
    },
    listKeys: () => this.all(),
  };

  recordOf(object: JsonObject): QuotaClaimRecord {
    const claim = QUOTA_CLAIMS.schema.parse(object);
    const { namespace, name, resourceVersion, labels, annotations } = claim.metadata;
    const target = targetOf(claim, this.installation);
    return {
      namespace,
      name,
      version: parseVersion(resourceVersion),
      granted: isGranted(claim),
      target,
      targetUid: claim.spec.resourceRef?.uid,
      fingerprint: fingerprintOf(claim),
      handWritten: isAutoCreated(claim) || isGroupClaim(claim) ? undefined : claim,
      ofGroup: isGroupClaim(claim) ? claim : undefined,
      labelsAndAnnotations: isAutoCreated(claim)
        ? this.#sharedMetadata.share({ labels, annotations })
        : undefined,
    };
  }

  all(): QuotaClaimRecord[] {
    return [...this.#byName.values()];
  }

  get(named: NamespacedName): QuotaClaimRecord | undefined {
    return this.#byName.get(nameKey(named));
  }

  byTarget(target: ObjectRef): QuotaClaimRecord[] {
    return this.#byTarget.get(objectKey(target));
  }

  #set(named: NamespacedName, record: QuotaClaimRecord | undefined): void {
    const old = this.get(named);
    if (old) {
      this.#byName.delete(nameKey(old));
      this.handWritten.delete(old);
      this.ofGroups.delete(old);
      if (old.target) this.#byTarget.delete(objectKey(old.target), old);
    }
    if (record) {
      this.#byName.set(nameKey(record), record);
      if (record.handWritten) this.handWritten.add(record);
      if (record.ofGroup) this.ofGroups.add(record);
      if (record.target) this.#byTarget.add(objectKey(record.target), record);
    }
    for (const target of [old?.target, record?.target]) {
      if (target) for (const listener of this.listeners) listener(target);
    }
  }
}
