// Reads and writes of UsageRecords. Every write is conditional on the version that it was made from.

import { monthNameOf, type Period } from '../../api/calendar.ts';
import { LABELS } from '../../api/keys.ts';
import { metadataOf, type JsonObject } from '../../api/object.ts';
import { PROGRESS_RECORD, USAGE_RECORDS } from '../../api/usage-record.ts';
import { ignoreCodes } from '../../kube/api-error.ts';
import { NO_MANAGED_FIELDS, type KubeClient } from '../../kube/client.ts';
import { forEachRecordMetadata, forEachRecordOf } from '../../kube/usage-records.ts';
import { ALL_PARTS } from '../../metering/journal.ts';
import { progressOf, progressRecordOf, type Progress } from '../../metering/progress.ts';
import { emptyTotals, monthOfRecord, recordName, totalsOf, type Totals } from '../../metering/record.ts';

export class RecordStore {
  /** The resourceVersion of each record as this leader last saw it, by name. */
  readonly #versions = new Map<string, string>();
  /** The records of totals that should exist. The progress record lists them, so that any reader can miss one. */
  #names = new Set<string>();
  /**
   * The parts that have not been written since another leader was at work. That one may have been paused with a write on
   * its way, which would say that devices are in use long after they were freed. Any write makes that one conflict.
   */
  readonly unfenced = new Set<number>();
  /** The records that have been found deleted or damaged, each damaged one with what it has. */
  readonly #lost = new Map<string, JsonObject | undefined>();

  constructor(
    private readonly client: Pick<KubeClient, 'get' | 'create' | 'update' | 'delete' | 'forEach'>,
  ) {}

  /** One without `spec.progress` has nothing to keep, and is written over. */
  async readProgress(): Promise<Progress | undefined> {
    const ownVersion = this.#versions.get(PROGRESS_RECORD);
    const found = await this.#read(PROGRESS_RECORD);
    if (found && metadataOf(found).resourceVersion !== ownVersion)
      for (const part of ALL_PARTS) this.unfenced.add(part);
    const record = found && USAGE_RECORDS.schema.parse(found);
    const progress = record?.spec.progress && progressOf(record);
    const names = new Set(progress?.records ?? this.#names);
    if (progress) await forEachRecordMetadata(this.client, LABELS.month, ({ name }) => names.add(name));
    this.#names = names;
    return progress;
  }

  writeProgress(progress: Progress): Promise<void> {
    const records = [...this.#names].filter((name) => monthOfRecord(name).end > progress.keptSince).sort();
    return this.#write(progressRecordOf({ ...progress, records }));
  }

  /** Gives `undefined` for a record that is lost. It cannot be written until `replaceLost` has been called. */
  async readTotals(month: Period, part: number): Promise<Totals | undefined> {
    const name = recordName(month, part);
    const found = await this.#read(name);
    if (!found && !this.#names.has(name)) return emptyTotals(month);
    const totals = found && totalsOf(found);
    if (totals) this.#names.add(name);
    else this.#lost.set(name, found);
    return totals;
  }

  async writeTotals(record: { metadata: { name: string }; spec: JsonObject }): Promise<void> {
    await this.#write(record);
    this.#names.add(record.metadata.name);
  }

  get monthsWithLoss(): Period[] {
    return [...this.#lost.keys()].map(monthOfRecord);
  }

  /**
   * Lets the lost records begin again, so call it once their gap is stored. A damaged one is kept under another name,
   * without the label that readers select by.
   */
  async replaceLost(): Promise<void> {
    for (const [name, damaged] of this.#lost) {
      if (damaged) {
        const { resourceVersion } = metadataOf(damaged);
        const copy = { metadata: { name: `${name}-damaged-${resourceVersion}` }, spec: damaged.spec };
        await ignoreCodes(this.client.create(USAGE_RECORDS, copy), 409);
        await ignoreCodes(
          this.client.delete(USAGE_RECORDS, { name }, { preconditions: { resourceVersion } }),
          409,
        );
      }
      this.#forget(name);
    }
  }

  /** The parts of a month that somebody else has written or deleted: a former leader, or a request that had timed out. */
  async changedByOthers(month: Period): Promise<number[]> {
    const listed = new Map<string, string>();
    await forEachRecordMetadata(
      this.client,
      `${LABELS.month}=${monthNameOf(month)}`,
      ({ name, resourceVersion }) => listed.set(name, resourceVersion),
    );
    return ALL_PARTS.filter(
      (part) => listed.get(recordName(month, part)) !== this.#versions.get(recordName(month, part)),
    );
  }

  /** Leaves out those that are damaged. */
  async forEachOf(month: Period, visit: (record: Totals, name: string) => void): Promise<void> {
    await forEachRecordOf(this.client, month, visit);
  }

  async deleteBefore(month: Period): Promise<void> {
    const names: string[] = [];
    await forEachRecordMetadata(this.client, LABELS.month, ({ name, labels }) => {
      if ((labels?.[LABELS.month] ?? '~') < monthNameOf(month)) names.push(name);
    });
    for (const name of names) {
      await this.client.delete(USAGE_RECORDS, { name });
      this.#forget(name);
    }
  }

  #forget(name: string): void {
    for (const known of [this.#versions, this.#names, this.#lost]) known.delete(name);
  }

  async #read(name: string): Promise<JsonObject | undefined> {
    const found = await this.client.get(USAGE_RECORDS, { name });
    if (found) this.#versions.set(name, metadataOf(found).resourceVersion);
    else this.#versions.delete(name);
    return found;
  }

  /** Fails with 409 if the record has changed since this store last read or wrote it. */
  async #write({ metadata, spec }: { metadata: { name: string }; spec: JsonObject }): Promise<void> {
    const resourceVersion = this.#versions.get(metadata.name);
    const object = { metadata: { ...metadata, resourceVersion, managedFields: NO_MANAGED_FIELDS }, spec };
    const stored = await this.client[resourceVersion ? 'update' : 'create'](USAGE_RECORDS, object);
    this.#versions.set(metadata.name, metadataOf(stored).resourceVersion);
  }
}
