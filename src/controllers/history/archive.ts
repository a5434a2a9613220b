// Reads and writes of JobRecords. Every write is conditional on the version that it was made from.
import { getOrCreate, groupBy } from '../../api/collections.ts';
import { JOB_RECORDS } from '../../api/job-record.ts';
import { metadataOf } from '../../api/object.ts';
import { addBytes } from '../../history/overflow.ts';
import {
  isReadable,
  MergeFilter,
  partName,
  partOf,
  specOf,
  type Handover,
  type Part,
} from '../../history/part.ts';
import { RECENT_ROWS, RecentJobs, recentKey } from '../../history/recent.ts';
import { bytesOf, type Unit } from '../../history/unit.ts';
import { ApiError } from '../../kube/api-error.ts';
import { NO_MANAGED_FIELDS } from '../../kube/client.ts';
import type { BlindSpot } from '../../metering/progress.ts';
import { KEPT_AFTER_RECORDED } from '../../state/job-watch.ts';
import { forEachWhileLeading, type LeaderContext } from '../controller.ts';

export type ArchiveContext = Pick<LeaderContext, 'client' | 'view' | 'signal'>;

/** After a failure every part is read again, so the retries slow down to this, in milliseconds. */
export const LONGEST_RETRY = 60_000;

/** What the leader keeps of a part. */
export interface Shelved {
  number: number;
  resourceVersion: string;
  /** Absent for a part that cannot be read. */
  span?: Pick<Part, 'through' | 'from' | 'to'>;
  /** Set if a merge has copied it to an earlier part. */
  isCopied?: boolean;
}

export const lastNumberOf = (parts: readonly Shelved[]): number =>
  parts.reduce((last, { number, span }) => Math.max(last, span?.through ?? number), 0);

const spanOf = ({ through, from, to }: Part) => ({ through, from, to });

/**
 * The parts as one leader knows them. After any error it is thrown away and opened again: a write that failed may have
 * been stored, and one that conflicted shows that somebody else is writing.
 */
export class Archive {
  /** Oldest first. */
  readonly parts: Shelved[] = [];
  /** By namespace. */
  readonly bytes = new Map<string, number>();
  readonly recent = new RecentJobs();
  /** The newest part, if that can be read. */
  newest?: Part;
  /** That of the newest part that can be read. */
  handover?: Handover;
  /** The time that the last gaps span, as far back as a standby may still have rows of them. */
  lastGaps?: BlindSpot;

  private constructor(private readonly context: ArchiveContext) {}

  /** Reads a few parts at a time, so that they are never all in memory, and other work runs in between. */
  static async open(context: ArchiveContext): Promise<Archive> {
    const archive = new Archive(context);
    const filter = new MergeFilter();
    const recent = new Map<string, Unit[]>();
    await context.client.forEach(
      JOB_RECORDS,
      (object) => {
        const found = partOf(object);
        if (!found) return;
        const part = isReadable(found) ? filter.next(found) : undefined;
        const { resourceVersion } = metadataOf(object);
        const isCopied = isReadable(found) && !part;
        archive.parts.push({ number: found.number, resourceVersion, span: part && spanOf(part), isCopied });
        archive.newest = part;
        archive.handover = part?.handover ?? archive.handover;
        archive.#noteGaps(part);
        archive.count(part?.units ?? [], 1);
        for (const unit of part?.units ?? []) {
          const last = getOrCreate(recent, recentKey(unit), (): Unit[] => []);
          if (last.push(unit) > RECENT_ROWS) last.shift();
        }
      },
      { pageSize: 2 },
    );
    await archive.addRecent([...recent.values()].flat());
    return archive;
  }

  get lastNumber(): number {
    return lastNumberOf(this.parts);
  }

  /** Each namespace's rows are compressed, so admissions are let through in between. */
  async addRecent(units: readonly Unit[]): Promise<void> {
    await forEachWhileLeading(this.context, groupBy(units, recentKey).values(), (some) => {
      this.recent.add(some);
    });
  }

  count(units: readonly Unit[], sign: 1 | -1): void {
    for (const unit of units) addBytes(this.bytes, unit.namespace, sign * bytesOf(unit));
  }

  /** Throws a 409 if the part is not as this leader last saw it. */
  async read({ number, resourceVersion }: Shelved): Promise<Part> {
    if (number === this.newest?.number) return this.newest;
    const name = partName(number);
    const object = await this.context.client.get(JOB_RECORDS, { name });
    const part = object && metadataOf(object).resourceVersion === resourceVersion && partOf(object);
    if (part && isReadable(part)) return part;
    const action = { verb: 'get', group: JOB_RECORDS.group, resource: JOB_RECORDS.plural };
    throw new ApiError(action, 409, `somebody else has changed or deleted ${name}`);
  }

  async write(part: Part): Promise<void> {
    const { number } = part;
    const old = this.parts.find((one) => one.number === number);
    const stored = await this.context.client[old ? 'update' : 'create'](JOB_RECORDS, {
      metadata: {
        name: partName(number),
        resourceVersion: old?.resourceVersion,
        managedFields: NO_MANAGED_FIELDS,
      },
      spec: specOf(part),
    });
    const shelved = { number, resourceVersion: metadataOf(stored).resourceVersion, span: spanOf(part) };
    this.#noteGaps(part);
    if (old) Object.assign(old, shelved);
    else this.parts.push(shelved);
    if (number === this.parts.at(-1)?.number) [this.newest, this.handover] = [part, part.handover];
  }

  async delete(shelved: Shelved): Promise<void> {
    const { number, resourceVersion } = shelved;
    await this.context.client.delete(
      JOB_RECORDS,
      { name: partName(number) },
      { preconditions: { resourceVersion } },
    );
    this.parts.splice(this.parts.indexOf(shelved), 1);
  }

  #noteGaps(part: Part | undefined): void {
    for (const gap of part?.unobserved ?? []) {
      const { from, to } = this.lastGaps ?? gap;
      const end = Math.max(to, gap.to);
      this.lastGaps = { from: to < end - KEPT_AFTER_RECORDED ? gap.from : from, to: end };
    }
  }
}
