import { getOrCreate } from '../api/collections.ts';
import { DEVICE_PROFILES } from '../api/device-profile.ts';
import { messageOf, metadataOf, type JsonObject } from '../api/object.ts';
import { PAST_USE_RECORDS } from '../api/past-use-record.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { DRA_CLAIM, POD, typeMetaOf } from '../api/resource.ts';
import { hasCode, ignoreCodes } from '../kube/api-error.ts';
import { NO_MANAGED_FIELDS } from '../kube/client.ts';
import type { PastUse } from '../quota/fair-order.ts';
import { DEVICE_SECOND, type PastUseMemory, type Standing } from '../quota/past-use.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import { recordedShares, standingsIn } from '../quota/stored-past-use.ts';
import { HARDWARE_KINDS, INPUT_KINDS } from '../state/kind-caches.ts';
import { PastUseTracker } from '../state/past-use-tracker.ts';
import type { Controller, LeaderContext, Result } from './controller.ts';

// In milliseconds.
const WRITE_PERIOD = 300_000;
const RETRY_AFTER = 30_000;
const READ_TIMEOUT = 3000;
/** How long a new leader's queue waits for a record that cannot be read. Owners wait too, so this is short. */
const PATIENCE = 10_000;

/** What this leader knows of one profile's record. */
interface Stored {
  isRead?: true;
  /** The resourceVersion that the next write replaces. Absent if there is no record. */
  version?: string;
  /** Whether that version may be a successor's. */
  isContested?: boolean;
  /** Set if the record shows nothing in use, and so stays true until the memory changes. */
  idleAt?: { memory: PastUseMemory; revision: number };
  /** On the monotonic clock. No request is made before this. */
  dueAt: number;
}

/**
 * Counts past use for as long as this replica leads, and hands it on in one PastUseRecord for each profile. It writes a
 * record as soon as it has read it, so that any write of an earlier leader conflicts.
 */
export class PastUseKeeper implements Controller {
  readonly name = 'past-use';
  readonly minInterval = 1000;
  readonly needs = [...INPUT_KINDS, ...HARDWARE_KINDS, POD, DRA_CLAIM, QUOTA_CLAIMS.key];
  readonly of: PastUse;
  readonly #tracker: PastUseTracker;
  readonly #stored = new Map<string, Stored>();
  #policies?: PolicySet;
  #isStarting = true;
  #firstTriedAt?: number;

  constructor(private readonly leader: LeaderContext) {
    this.#tracker = new PastUseTracker(leader.view);
    this.of = this.#tracker.of;
  }

  /** Whether this leader has yet to read what the last one left. The queue waits for that. */
  get isPending(): boolean {
    return (
      this.#isStarting && [...this.#tracker.memories.keys()].some((name) => !this.#stored.get(name)?.isRead)
    );
  }

  /** Whether time alone changes some past use. */
  get isChanging(): boolean {
    return this.standings().some(({ use, pastUse }) => use > 0n || pastUse >= DEVICE_SECOND);
  }

  standings(): Standing[] {
    const now = this.leader.view.clock.monotonic();
    return [...this.#tracker.memories.values()].flatMap((memory) => memory.standings(now));
  }

  inputs(): unknown[] {
    const { view } = this.leader;
    return [view.policies, ...[...this.#tracker.memories.values()].map(({ revision }) => revision)];
  }

  async reconcile(): Promise<Result> {
    const { clock } = this.leader.view;
    this.#firstTriedAt ??= clock.monotonic();
    this.#followProfiles();
    const due = this.#outOfDate().filter(([, { dueAt }]) => dueAt <= clock.monotonic());
    await Promise.all(due.map(([name, stored]) => this.#attempt(name, stored)));
    this.#isStarting = this.isPending && clock.monotonic() - this.#firstTriedAt < PATIENCE;
    const next = Math.min(...this.#outOfDate().map(([, { dueAt }]) => dueAt));
    return { requeueAfter: Math.max(0, next - clock.monotonic()) };
  }

  /** A leader that steps down writes what it has counted. That conflicts if a successor has written. */
  async finish(): Promise<void> {
    for (const [name, stored] of this.#outOfDate()) {
      const memory = this.#tracker.memories.get(name);
      if (!memory || !stored.isRead || stored.isContested) continue;
      await ignoreCodes(this.#write(name, stored, memory), 404, 409).catch((error: unknown) => {
        this.leader.failures.report(this.name, error, { profile: name });
      });
    }
    this.#tracker.stop();
  }

  /** The record of a profile that has stopped remembering is deleted without waiting for its next write. */
  #followProfiles(): void {
    const { policies } = this.leader.view;
    const { memories } = this.#tracker;
    if (policies === this.#policies) return;
    this.#policies = policies;
    for (const name of memories.keys()) getOrCreate(this.#stored, name, () => ({ dueAt: 0 }));
    for (const [name, stored] of this.#stored) if (!memories.has(name)) stored.dueAt = 0;
  }

  #outOfDate(): [string, Stored][] {
    return [...this.#stored].filter(([name, { idleAt }]) => {
      const memory = this.#tracker.memories.get(name);
      return !idleAt || idleAt.memory !== memory || idleAt.revision !== memory.revision;
    });
  }

  /** One profile's failure holds up no other. */
  async #attempt(name: string, stored: Stored): Promise<void> {
    const { view, failures, signal } = this.leader;
    const memory = this.#tracker.memories.get(name);
    if (signal.aborted) return;
    try {
      if (!memory) await this.#delete(name, stored);
      else if (!stored.isRead) await this.#inherit(name, stored, memory);
      else await this.#keep(name, stored, memory);
    } catch (error) {
      failures.report(this.name, error, { profile: name });
      // A missing permission will not come in the next few seconds.
      if (hasCode(error, 403)) this.#isStarting = false;
      stored.dueAt = view.clock.monotonic() + (this.#isStarting ? 0 : RETRY_AFTER);
    }
  }

  async #inherit(name: string, stored: Stored, memory: PastUseMemory): Promise<void> {
    const { view, log } = this.leader;
    const found = await this.#read(name, stored);
    stored.isRead = true;
    if (!found) return;
    const { data: record, error } = PAST_USE_RECORDS.schema.safeParse(found);
    if (record)
      memory.inherit(
        standingsIn(record),
        view.clock.now() - Date.parse(record.spec.asOf),
        view.clock.monotonic(),
      );
    else
      log.warn(
        { profile: name, cause: messageOf(error) },
        "a PastUseRecord is damaged, so that profile's past use starts again from 0",
      );
  }

  async #keep(name: string, stored: Stored, memory: PastUseMemory): Promise<void> {
    try {
      await this.#write(name, stored, memory);
    } catch (error) {
      const wasDeleted = stored.version !== undefined && hasCode(error, 404);
      if (!wasDeleted && !hasCode(error, 409)) throw error;
      // Whoever else wrote may be a successor. If so, this replica stops leading long before it next writes.
      stored.isContested = true;
      await this.#read(name, stored);
    }
    stored.dueAt = this.leader.view.clock.monotonic() + WRITE_PERIOD;
  }

  async #read(name: string, stored: Stored): Promise<JsonObject | undefined> {
    const found = await this.leader.client.get(PAST_USE_RECORDS, { name }, { timeout: READ_TIMEOUT });
    stored.version = found && metadataOf(found).resourceVersion;
    return found;
  }

  async #write(name: string, stored: Stored, memory: PastUseMemory): Promise<void> {
    const { view, client } = this.leader;
    memory.forgetNegligible(view.clock.monotonic());
    const [standings, { revision }] = [memory.standings(view.clock.monotonic()), memory];
    const uid = view.policies.profileOwning(name)?.metadata.uid;
    const written = await client[stored.version ? 'update' : 'create'](PAST_USE_RECORDS, {
      metadata: {
        name,
        resourceVersion: stored.version,
        managedFields: NO_MANAGED_FIELDS,
        ownerReferences: [{ ...typeMetaOf(DEVICE_PROFILES), name, uid }],
      },
      spec: { asOf: new Date(view.clock.now()).toISOString(), shares: recordedShares(standings) },
    });
    stored.version = metadataOf(written).resourceVersion;
    stored.isContested = false;
    stored.idleAt = standings.some(({ use }) => use > 0n) ? undefined : { memory, revision };
  }

  async #delete(name: string, { version: resourceVersion }: Stored): Promise<void> {
    const { client } = this.leader;
    if (resourceVersion)
      await ignoreCodes(
        client.delete(PAST_USE_RECORDS, { name }, { preconditions: { resourceVersion } }),
        409,
      );
    this.#stored.delete(name);
  }
}
