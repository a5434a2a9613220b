import pMap from 'p-map';
import type { LiveReads } from '../../admission/device-requests.ts';
import { readWorkload } from '../../admission/read-workload.ts';
import { getOrCreate } from '../../api/collections.ts';
import type { WorkloadRef } from '../../api/terms.ts';
import { toSignature } from '../../api/text.ts';
import { groupRefOf } from '../../queue/groups.ts';
import type { WorkloadInfo } from '../../queue/snapshot.ts';
import { groupStateOf } from '../../api/quota-claim.ts';
import { objectKey } from '../../api/resource.ts';
import { lacksPods, type StartedGroup } from '../../queue/started/started-group.ts';
import type { View } from '../../state/view.ts';

interface Needed {
  namespace: string;
  ref: WorkloadRef;
  /** How many active pods its groups have. */
  pods: number;
  /** Whether any of its groups waits, or lacks pods. */
  isWatched: boolean;
}

/** The workloads that a plan needs, by uid: those of the groups that have a claim or active pods, or that the last plan knew. */
function neededWorkloads(
  { usage, quotaClaims }: View,
  started: Iterable<StartedGroup> = [],
): Map<string, Needed> {
  const needed = new Map<string, Needed>();
  const need = (namespace: string, ref: WorkloadRef | undefined) =>
    ref && getOrCreate(needed, ref.uid, () => ({ namespace, ref, pods: 0, isWatched: false }));
  const released = usage.releasedMembers.keys().flatMap((key) => usage.releasedMembers.get(key));
  for (const pod of [...usage.queued, ...released]) {
    const found = need(pod.namespace, groupRefOf(pod)?.workload);
    if (!found) continue;
    found.pods++;
    found.isWatched ||= pod.demand.queued !== undefined;
  }
  for (const { namespace, ofGroup } of quotaClaims.ofGroups)
    need(namespace, ofGroup && groupStateOf(ofGroup).workload);
  for (const one of started) {
    const found = need(one.roster.group.namespace, one.roster.group.ref.workload);
    if (found) found.isWatched ||= lacksPods(one);
  }
  return needed;
}

/** Reads every workload that a plan needs, for a caller that plans once. */
export async function readWorkloads(reads: LiveReads): Promise<Map<string, WorkloadInfo>> {
  const read = async ([uid, { namespace, ref }]: [string, Needed]) =>
    [uid, await readWorkload(reads, namespace, ref)] as const;
  return new Map(await pMap(neededWorkloads(reads.view), read, { concurrency: READS_AT_ONCE }));
}

/** Equal for two copies that a plan would make the same of. */
const shapeOf = (info: WorkloadInfo | undefined): string | undefined =>
  info &&
  toSignature(
    'error' in info
      ? info
      : { ...info, podSets: info.podSets.map(({ count, demand }) => [count, demand.pod]) },
  );

const READS_AT_ONCE = 16;
/** A waiting group's workload is read again this often, or less where so many wait that it would pass the rate below. */
const REFRESH = 2000;
const REFRESHES_PER_SECOND = 10;
const CATCH_UP_TIME = 2000;

/**
 * The leader's copies of workloads. They are read again only while their groups wait or lack pods. A watch would bring
 * every Job and StatefulSet of the cluster for the sake of these few, and need the right to list them all.
 */
export class WorkloadCache {
  readonly #known = new Map<
    string,
    { info: WorkloadInfo; pods: number; hasFailed: boolean; readAt: number }
  >();
  /** The uids that are being read, by namespace. Each namespace has its own limit, so that none waits for another's. */
  readonly #reading = new Map<string, Set<string>>();
  #firstAskedAt?: number;

  constructor(
    private readonly reads: LiveReads,
    private readonly onChange: () => void,
  ) {}

  get(uid: string): WorkloadInfo | undefined {
    return this.#known.get(uid)?.info;
  }

  /** Starts to read the workloads that are new, have gained or lost pods, or are due. It does not wait for them. */
  refresh(started: Iterable<StartedGroup>): void {
    const { view } = this.reads;
    const needed = neededWorkloads(view, started);
    for (const uid of this.#known.keys()) if (!needed.has(uid)) this.#known.delete(uid);
    const isWatched = (uid: string) =>
      needed.get(uid)?.isWatched === true ||
      this.#known.get(uid)?.hasFailed === true ||
      'error' in (this.get(uid) ?? {});
    const maxAge = Math.max(
      REFRESH,
      ([...needed.keys()].filter(isWatched).length * 1000) / REFRESHES_PER_SECOND,
    );
    for (const [uid, { namespace, ref, pods }] of needed) {
      const known = this.#known.get(uid);
      const isDue =
        known?.pods !== pods || (isWatched(uid) && view.clock.monotonic() - known.readAt > maxAge);
      if (!isDue) continue;
      const reading = getOrCreate(this.#reading, namespace, () => new Set<string>());
      if (reading.has(uid) || reading.size >= READS_AT_ONCE) continue;
      reading.add(uid);
      void this.#read(namespace, ref, pods).finally(() => {
        reading.delete(uid);
        if (reading.size === 0) this.#reading.delete(namespace);
      });
    }
  }

  /**
   * Only its workload says which nodes to keep for a group that has no pod left. So a new leader plans nothing while
   * it is reading such a one, for a short while.
   */
  get isCatchingUp(): boolean {
    const { clock, usage, quotaClaims } = this.reads.view;
    this.#firstAskedAt ??= clock.monotonic();
    if (clock.monotonic() - this.#firstAskedAt >= CATCH_UP_TIME) return false;
    return [...quotaClaims.ofGroups].some(({ target, ofGroup }) => {
      const ref = ofGroup && groupStateOf(ofGroup).workload;
      return ref && target && !usage.releasedMembers.has(objectKey(target)) && !this.#known.has(ref.uid);
    });
  }

  /** Reads a workload again, and returns whether it is still as the last plan saw it. */
  async isCurrent(namespace: string, ref: WorkloadRef): Promise<boolean> {
    const before = shapeOf(this.get(ref.uid));
    return shapeOf(await this.#read(namespace, ref, this.#known.get(ref.uid)?.pods ?? 0)) === before;
  }

  async #read(namespace: string, ref: WorkloadRef, pods: number): Promise<WorkloadInfo> {
    const read = await readWorkload(this.reads, namespace, ref);
    const [old, hasFailed] = [this.get(ref.uid), 'isTransient' in read];
    // A read that fails says nothing of the workload, so the last copy stands.
    const info = hasFailed && old && 'podSets' in old ? old : read;
    this.#known.set(ref.uid, { info, pods, hasFailed, readAt: this.reads.view.clock.monotonic() });
    if (shapeOf(info) !== shapeOf(old)) this.onChange();
    return read;
  }
}
