import type { JobsRecorded } from '../api/job-record.ts';
import { DEVICE_PROFILES } from '../api/device-profile.ts';
import { groupStateOf } from '../api/quota-claim.ts';
import { DRA_CLAIM, NAMESPACE, POD } from '../api/resource.ts';
import type { Profile } from '../devices/profile.ts';
import { Backlog } from '../history/backlog.ts';
import { podDevicesOf } from '../history/pod-devices.ts';
import type { JobPod } from '../history/pod-life.ts';
import { UnitTracker, type EndedUnit, type PodChange } from '../history/tracker.ts';
import { MAX_SILENCE } from '../kube/reflector.ts';
import type { BlindSpot } from '../metering/progress.ts';
import { groupRefOf } from '../queue/groups.ts';
import { chargingProfilesIn } from '../quota/fitting.ts';
import { isDraClaim, type UsageEntry } from '../quota/usage-entry.ts';
import { HARDWARE_KINDS } from './kind-caches.ts';
import { isJobPod } from './pod-record.ts';
import type { View } from './view.ts';

/** A standby keeps a row for this many seconds after a leader should have written it, in case that one missed it. */
export const KEPT_AFTER_RECORDED = 3600;
const MAX_BLIND_SPOTS = 100;

export const profilesIn = ({ contexts }: View, namespace: string): Profile[] => {
  const context = contexts.of(namespace);
  return context ? chargingProfilesIn(context).map(({ profile }) => profile) : [];
};

/** A tracker that finds in a view what it needs to know besides the pods. */
export function trackerOver(
  view: View,
  onEnded: (ended: EndedUnit) => void,
  profilesOf = (namespace: string) => profilesIn(view, namespace),
): UnitTracker {
  const { usage, inventory, quotaClaims } = view;
  const draClaimsOf = (pod: JobPod) =>
    [
      ...usage.draClaimsOf(pod),
      ...(pod.demand.sharedDraClaims ?? []).map((name) =>
        usage.get({ kind: DRA_CLAIM, namespace: pod.namespace, name }),
      ),
    ].filter((claim, i, all) => all.indexOf(claim) === i);
  return new UnitTracker({
    onEnded,
    devicesOf(pod) {
      const claims = pod.life.hasDraClaims ? draClaimsOf(pod) : [];
      const devices = claims.flatMap((claim) => claim?.demand.draClaim ?? []);
      return podDevicesOf(pod, devices, profilesOf(pod.namespace), inventory);
    },
    startSizeOf(pod) {
      const group = groupRefOf(pod);
      const claims = group ? quotaClaims.byTarget({ ...group, namespace: pod.namespace }) : [];
      return claims
        .flatMap(({ ofGroup }) => (ofGroup ? [groupStateOf(ofGroup)] : []))
        .find(({ instance }) => instance === group?.instance)?.size;
    },
  });
}

export function* jobPodsIn({ usage }: View): Generator<PodChange> {
  for (const pod of usage.allOf(POD)) if (isJobPod(pod)) yield { pod, isGone: false };
}

/** Follows the pods of one replica's view, leader or not, for the history of jobs. Times are in seconds since the epoch. */
export class JobWatch {
  readonly tracker: UnitTracker;
  /** The times in which a pod may have come and gone unseen. The first is from 0 until it began to watch. */
  blindSpots: readonly BlindSpot[] = [];
  /** Absent until it has begun to watch. */
  startedAt?: number;
  /** How far the history is written, as a leader last said. */
  recorded?: JobsRecorded;
  /** Called when there may be something new to write. */
  onChange?: () => void;
  #changes: PodChange[] = [];
  #lists?: number;
  /** When the view last had every change to pods. */
  #deliveredAt = 0;
  #forgotUntil = 0;

  constructor(
    private readonly view: View,
    readonly backlog = new Backlog(),
  ) {
    this.tracker = trackerOver(view, (ended) => {
      backlog.add(ended, this.now, this.recorded?.until ?? this.startedAt ?? 0);
    });
    view.usage.entryListeners.add((entry, isGone) => {
      if (this.startedAt !== undefined) this.#noteEntry(entry, isGone);
    });
    view.changes.listeners.add(() => {
      this.#catchUp();
    });
    this.#catchUp();
  }

  get now(): number {
    return Math.floor(this.view.clock.now() / 1000);
  }

  /** A quiet watch is taken to be current for as long as the reflector takes it to be. */
  get observedUntil(): number {
    const isCurrent =
      !this.view.kinds.get(POD)?.watchError && this.now - this.#deliveredAt < MAX_SILENCE / 1000;
    return isCurrent ? this.now : this.#deliveredAt;
  }

  /** Takes the word of another replica that leads, and forgets what that has long since dealt with. */
  noteRecorded(recorded: JobsRecorded): void {
    this.recorded = recorded;
    const { backlog } = this;
    backlog.dropped = backlog.dropped.filter(({ to }) => to >= recorded.until);
    // Once a minute is enough, for a pass over the whole backlog.
    const until = recorded.until - KEPT_AFTER_RECORDED - (recorded.until % 60);
    if (until !== this.#forgotUntil) backlog.forgetBefore((this.#forgotUntil = until));
  }

  #noteEntry(entry: UsageEntry, isGone: boolean): void {
    if (isJobPod(entry)) this.#changes.push({ pod: entry, isGone });
    const owner = isDraClaim(entry) && !isGone ? entry.demand.ownerPod : undefined;
    const pod = owner && this.view.usage.pod({ namespace: entry.namespace, name: owner.name });
    if (isJobPod(pod)) this.#changes.push({ pod, isGone: false });
  }

  /** Until the view says which devices a pod has, its pods are not followed. A kind that cannot be listed is not waited for. */
  get #isReady(): boolean {
    const { kinds } = this.view;
    return (
      [POD, NAMESPACE, DEVICE_PROFILES.key].every((kind) => kinds.get(kind)?.hasSynced) &&
      [...HARDWARE_KINDS, DRA_CLAIM].every(
        (kind) => kinds.get(kind)?.hasSynced || kinds.get(kind)?.watchError,
      )
    );
  }

  #catchUp(): void {
    const { kinds, clock } = this.view;
    const pods = kinds.get(POD);
    const isFirst = this.startedAt === undefined;
    if (!pods || (isFirst && !this.#isReady)) return;
    const { now } = this;
    const listedAfter = pods.lists === this.#lists ? undefined : this.#deliveredAt;
    this.#lists = pods.lists;
    this.#deliveredAt = Math.floor((clock.now() - (clock.monotonic() - pods.deliveredAt)) / 1000);
    if (listedAfter === undefined && this.#changes.length === 0) return;

    this.startedAt ??= now;
    if (listedAfter !== undefined) this.#noteBlindSpot({ from: listedAfter, to: now });
    const changes = isFirst ? jobPodsIn(this.view) : this.#changes;
    this.#changes = [];
    this.tracker.apply(changes, { now, listedAfter });
    this.onChange?.();
  }

  /** Past the limit the newest becomes one with the one before, so that none is lost. */
  #noteBlindSpot(spot: BlindSpot): void {
    const kept = this.blindSpots.filter(({ to }) => to >= this.#forgotUntil);
    const { from } = (kept.length >= MAX_BLIND_SPOTS ? kept.pop() : undefined) ?? spot;
    this.blindSpots = [...kept, { from, to: spot.to }];
  }
}
