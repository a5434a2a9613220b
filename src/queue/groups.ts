import { getOrCreate } from '../api/collections.ts';
import { groupStateOf, isGranted, type QuotaClaim } from '../api/quota-claim.ts';
import { objectKey } from '../api/resource.ts';
import type { GroupRef } from '../api/terms.ts';
import { targetOf } from '../quota/quota-claim-name.ts';
import { isQueued, type PodEntry, type QueuedPod } from '../quota/usage-entry.ts';
import type { GroupReader } from './snapshot.ts';

/** One run of a group, with its pods that have not ended and are not being deleted. */
export interface Group {
  /** The object key of what its claim names. Successive runs share it. */
  key: string;
  namespace: string;
  ref: GroupRef;
  queued: QueuedPod[];
  released: PodEntry[];
  /** The claim under its name, which may be another run's. */
  claim?: QuotaClaim;
}

export const groupRefOf = (pod: PodEntry): GroupRef | undefined => pod.demand.withTerms?.terms.group;

const groupKeyOf = (pod: PodEntry, ref: GroupRef): string => objectKey({ ...ref, namespace: pod.namespace });

/** The pods of one run of a group, in whatever phase. */
export const podsOfRun = (snapshot: GroupReader, key: string, instance: string | undefined): PodEntry[] =>
  snapshot.membersOf(key).filter((pod) => groupRefOf(pod)?.instance === instance);

export const controllersOf = (pods: readonly PodEntry[]): Set<string> =>
  new Set(pods.flatMap(({ demand }) => demand.withTerms?.controllerUid ?? []));

/** The pods that these members' controllers made before there was a group. Each stands in the place of a member. */
export const ungroupedPodsOf = (members: readonly PodEntry[], snapshot: GroupReader): PodEntry[] =>
  [...controllersOf(members)].flatMap((uid) => snapshot.ungroupedPodsOf(uid));

export const isActive = (pod: PodEntry): boolean => pod.demand.withTerms?.phase === 'active';

/** Finds groups, each once in a plan. */
export class Groups {
  readonly claims = new Map<string, QuotaClaim>();
  readonly #found = new Map<string, Group>();

  constructor(private readonly snapshot: GroupReader) {
    for (const claim of snapshot.groupClaims) {
      const target = targetOf(claim, snapshot.installation);
      if (target) this.claims.set(objectKey(target), claim);
    }
  }

  of(pod: PodEntry): Group | undefined {
    const ref = groupRefOf(pod);
    if (!ref) return undefined;
    const key = groupKeyOf(pod, ref);
    return getOrCreate(this.#found, `${key} ${ref.instance ?? ''}`, () => {
      const active = podsOfRun(this.snapshot, key, ref.instance).filter(isActive);
      return {
        key,
        ref,
        namespace: pod.namespace,
        queued: active.filter(isQueued),
        released: active.filter(({ demand }) => !demand.queued),
        claim: this.claims.get(key),
      };
    });
  }
}

/** The claim of this very run. */
export const ownClaimOf = ({ claim, ref }: Group): QuotaClaim | undefined =>
  claim && groupStateOf(claim).instance === ref.instance ? claim : undefined;

/** Whether a pod is known to be one that its group's claim was sized for. Any edit raises a pod's version, so the claim also names one. */
export function wasSizedFor({ uid, version }: PodEntry, claim: QuotaClaim): boolean {
  const { podsVersion, firstPod } = groupStateOf(claim);
  return version <= podsVersion || uid === firstPod;
}

/** Whether the group has had its quota, so that its queued pods now go one at a time. */
export function hasStarted(group: Group): boolean {
  const claim = ownClaimOf(group);
  return group.released.length > 0 || (claim !== undefined && isGranted(claim));
}

/** `Job train`, or `group train` for one that its pods declare. */
export const describeGroup = ({ workload, name }: GroupRef): string => `${workload?.kind ?? 'group'} ${name}`;

/** When the first of these preemptible pods was bound, or `known` if that is earlier. */
export const firstBoundAt = (pods: readonly PodEntry[], known?: number): number | undefined =>
  pods.reduce((first, { demand }) => {
    const boundAt = demand.evictable?.boundAt;
    return boundAt !== undefined && boundAt < (first ?? Infinity) ? boundAt : first;
  }, known);
