import { Index, Interner } from '../api/collections.ts';
import type { Installation } from '../api/names.ts';
import type { JsonObject, StringMap } from '../api/object.ts';
import { CLAIMS, isAutoCreated, isGranted, type ResourceClaim } from '../api/resource-claim.ts';
import { nameKey, objectKey, type Named, type ObjectRef } from '../api/resource.ts';
import { digest } from '../api/text.ts';
import { subjectOf } from '../quota/claim-name.ts';
import type { Feed } from './feed.ts';

/** What is kept of a ResourceClaim. Berth's own are as many as the charged objects, so they are kept small. */
export interface ClaimRecord extends Named {
  version: number;
  granted: boolean;
  subject?: ObjectRef;
  subjectUid?: string;
  /** The whole claim, if it was written by hand. */
  handWritten?: ResourceClaim;
  /** Of a claim that Berth made. */
  marks?: { labels?: StringMap; annotations?: StringMap };
  fingerprint: string;
}

export const fingerprintOf = ({ spec, status }: Pick<ResourceClaim, 'spec' | 'status'>): string =>
  digest([spec, status?.allocations], 16);

/** ResourceClaims, by name and by the object that each names. */
export class Claims {
  readonly handWritten = new Set<ClaimRecord>();
  readonly listeners = new Set<(subject: ObjectRef) => void>();
  readonly #byName = new Map<string, ClaimRecord>();
  readonly #bySubject = new Index<ClaimRecord>();
  readonly #marks = new Interner<NonNullable<ClaimRecord['marks']>>();

  constructor(private readonly installation: Installation) {}

  readonly feed: Feed<ClaimRecord> = {
    read: (object) => this.recordOf(object),
    store: (record) => {
      this.#set(record, record);
    },
    remove: (named) => {
      this.#set(named, undefined);
    },
    held: () => this.all(),
  };

  recordOf(object: JsonObject): ClaimRecord {
    const claim = CLAIMS.schema.parse(object);
    const { namespace, name, resourceVersion, labels, annotations } = claim.metadata;
    const subject = subjectOf(claim, this.installation);
    return {
      namespace,
      name,
      version: Number(resourceVersion),
      granted: isGranted(claim),
      subject,
      subjectUid: claim.spec.resourceRef?.uid,
      fingerprint: fingerprintOf(claim),
      handWritten: isAutoCreated(claim) ? undefined : claim,
      marks: isAutoCreated(claim) ? this.#marks.share({ labels, annotations }) : undefined,
    };
  }

  all(): ClaimRecord[] {
    return [...this.#byName.values()];
  }

  named(named: Named): ClaimRecord | undefined {
    return this.#byName.get(nameKey(named));
  }

  naming(subject: ObjectRef): ClaimRecord[] {
    return this.#bySubject.get(objectKey(subject));
  }

  #set(named: Named, record: ClaimRecord | undefined): void {
    const old = this.named(named);
    if (old) {
      this.#byName.delete(nameKey(old));
      this.handWritten.delete(old);
      if (old.subject) this.#bySubject.delete(objectKey(old.subject), old);
    }
    if (record) {
      this.#byName.set(nameKey(record), record);
      if (record.handWritten) this.handWritten.add(record);
      if (record.subject) this.#bySubject.add(objectKey(record.subject), record);
    }
    for (const subject of [old?.subject, record?.subject]) {
      if (subject) for (const listener of this.listeners) listener(subject);
    }
  }
}
