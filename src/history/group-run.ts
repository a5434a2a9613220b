// One run of a group: from its first pod, through the replacement of members, until none that was released is left.
import { MAX_GROUP_SIZE } from '../api/terms.ts';
import { countsBefore, type PodDevices } from './pod-devices.ts';
import { DELETED, type Ending, type JobPod } from './pod-life.ts';
import { idOf, type Unit } from './unit.ts';

/** What a run keeps of a pod. Times are in seconds since the epoch. */
export interface Member {
  readonly uid: string;
  readonly created: number;
  devices: PodDevices;
  bound?: number;
  run: GroupRun;
  /** `leaving` is terminating, and may still hold its devices. */
  stage: 'gated' | 'released' | 'leaving';
  /** Set if it was made after another had left, so that it may be a replacement. */
  isLate?: boolean;
  /** Its index among the run's seats, once it is released. */
  seat?: number;
}

export type RunTimes = Pick<Unit, 'submitted' | 'started'>;

/** The gated pods of a workload that is deleted or suspended go within this many seconds of the others. */
const GOES_WITH_THE_REST = 30;

export class GroupRun {
  /** The members that are neither terminating nor ended, oldest first. */
  readonly active = new Set<Member>();
  /** Those that are terminating. */
  readonly leaving = new Set<Member>();
  /** The ids of the last members to end, oldest first. Any replica that saw the run knows the very last. */
  readonly endedIds: number[] = [];
  /** Whether a member has taken another's seat, so that its pods may no longer tell when the run began. */
  hasReplaced = false;
  /** It is not if all its pods had ended when they were first seen. */
  wasSeenLive = false;
  /** The fewest pods that it needs, if that is known. */
  minimum?: number;
  /** The first member to hold each seat. A replacement adds none. */
  readonly #seats: Member[] = [];
  /** The seats that nobody has taken again, with how each was left. */
  readonly #vacancies: (Ending & { seat: number })[] = [];
  /** The most members that it had at once, as of the last to leave. */
  #largest: Member[] = [];
  #sizeAtRelease?: number;
  #earlier?: RunTimes;
  #released = 0;
  #lastEnding?: Ending;
  #endedAt = 0;
  /** While it has only pods that the run before it left gated: when that was over. */
  #leftOverAt?: number;
  /** The models that its members ran on, by profile. It is `undefined` where there are several, or one is unknown. */
  readonly #models = new Map<string, string | undefined>();
  #submitted = Infinity;

  /** `first` says what the group is: its name and terms. */
  constructor(readonly first: JobPod) {}

  /** Whether it takes no more members. Pods that are still gated belong to the next run. */
  get isOver(): boolean {
    return this.#seats.length > 0 ? this.#released === 0 : this.active.size === 0;
  }

  get hasEnded(): boolean {
    return this.isOver && this.leaving.size === 0;
  }

  /** Whether it is only the gated pods of the run before it, which were deleted with the rest. */
  get isRemnant(): boolean {
    return this.#seats.length === 0 && this.#endedAt - (this.#leftOverAt ?? -Infinity) <= GOES_WITH_THE_REST;
  }

  join(member: Member): void {
    member.run = this;
    member.isLate = this.#lastEnding !== undefined;
    this.active.add(member);
    this.#submitted = Math.min(this.#submitted, member.created);
    this.#leftOverAt = undefined;
  }

  /** Moves the members that are still gated to a new run. */
  handOver(next: GroupRun, at: number): void {
    for (const member of this.active) next.join(member);
    next.#leftOverAt = at;
    next.wasSeenLive = this.wasSeenLive;
    this.active.clear();
  }

  release(member: Member): void {
    this.#sizeAtRelease ??= this.active.size;
    const vacancy = member.isLate ? this.#vacancies.shift() : undefined;
    member.stage = 'released';
    member.seat = vacancy?.seat ?? this.#seats.length;
    if (this.#seats[member.seat]?.bound === undefined) this.#seats[member.seat] = member;
    this.hasReplaced ||= vacancy !== undefined;
    this.#released++;
  }

  leave(member: Member, { outcome, reason }: Ending): void {
    if (this.active.size > this.#largest.length) this.#largest = [...this.active];
    this.active.delete(member);
    this.#lastEnding = { outcome, reason };
    if (member.seat !== undefined) {
      this.#vacancies.push({ outcome, reason, seat: member.seat });
      this.#released--;
    }
    member.stage = 'leaving';
    this.leaving.add(member);
  }

  end(member: Member, at: number): void {
    const { uid, devices, bound } = member;
    this.leaving.delete(member);
    this.#endedAt = Math.max(this.#endedAt, at);
    if (this.endedIds.push(idOf(uid)) > 2 * MAX_GROUP_SIZE) this.endedIds.splice(0, MAX_GROUP_SIZE);
    if (bound === undefined) return;
    const isSame = !this.#models.has(devices.profile) || this.#models.get(devices.profile) === devices.model;
    this.#models.set(devices.profile, isSame ? devices.model : undefined);
  }

  /** Takes the times that another replica saw, from before this one started. */
  beganAt(times: RunTimes): void {
    this.#earlier = times;
    this.hasReplaced = true;
  }

  get times(): RunTimes {
    const needed = Math.min(this.minimum ?? Infinity, this.#sizeAtRelease ?? Infinity);
    const boundAt = this.#seats.flatMap(({ bound }) => bound ?? []).sort((a, b) => a - b);
    return earliest({ submitted: this.#submitted, started: boundAt[needed - 1] }, this.#earlier);
  }

  /** Its size and model. A group that has started counts only the pods that it has run. */
  devices(hasStarted: boolean): Pick<Unit, 'profile' | 'pods' | 'gpus' | 'model'> {
    const waited = this.active.size > this.#largest.length ? [...this.active] : this.#largest;
    const all = (hasStarted && this.#seats.length > 0 ? this.#seats : waited).map(({ devices }) => devices);
    const profile = all.toSorted(countsBefore)[0]?.profile ?? '';
    const counted = all.filter((one) => one.profile === profile);
    const bound = [...this.#seats, ...this.active].filter(
      (one) => one.bound !== undefined && one.devices.profile === profile,
    );
    const models = new Set(
      (hasStarted ? bound.map(({ devices }) => devices) : counted).map(({ model }) => model),
    );
    if (hasStarted && this.#models.has(profile)) models.add(this.#models.get(profile));
    return {
      profile,
      pods: counted.length,
      gpus: counted.reduce((sum, { count }) => sum + count, 0),
      model: models.size === 1 ? [...models][0] : undefined,
    };
  }

  /** The first failure or eviction that no replacement made good is what ended the rest. */
  get ending(): Ending & { ended: number } {
    const { outcome, reason } =
      this.#vacancies.find((one) => one.outcome === 'Failed' || one.outcome === 'Evicted') ??
      this.#lastEnding ??
      DELETED;
    return { outcome, reason, ended: this.#endedAt };
  }
}

export function earliest(own: RunTimes, other: RunTimes | undefined): RunTimes {
  const started = Math.min(own.started ?? Infinity, other?.started ?? Infinity);
  return {
    submitted: Math.min(own.submitted, other?.submitted ?? Infinity),
    started: started === Infinity ? undefined : started,
  };
}
