// Turns changes of pods into units that have ended. It goes by the pods alone, which every replica sees in one order.
import { getOrCreate } from '../api/collections.ts';
import { objectKey } from '../api/resource.ts';
import { groupRefOf, runKeyOf } from '../queue/groups.ts';
import { GroupRun, type Member } from './group-run.ts';
import { lastKnown, type PodDevices } from './pod-devices.ts';
import { DELETED, type Ending, type JobPod } from './pod-life.ts';
import { stateNow, unitOfPod, unitOfRun } from './unit-of.ts';
import type { Unit } from './unit.ts';

export interface PodChange {
  pod: JobPod;
  isGone: boolean;
}

/** When changes were seen, in seconds since the epoch. */
export interface Sighting {
  now: number;
  /** Set if they come from a list, which does not say when they happened: the last time at which they had not. */
  listedAfter?: number;
}

export interface EndedUnit {
  unit: Unit;
  /** For a group: the ids under which another replica may have stored it. */
  memberIds?: readonly number[];
  /** What showed its end. It is `hindsight` if its pods had ended when a list first showed them. */
  seenIn: 'watch' | 'list' | 'hindsight';
}

export interface TrackerDeps {
  devicesOf(pod: JobPod): PodDevices | undefined;
  /** The size that a pod's group started with, if its claim says. */
  startSizeOf(pod: JobPod): number | undefined;
  onEnded(ended: EndedUnit): void;
}

const UNSEEN: Ending = {
  ...DELETED,
  reason: 'it went while no replica was watching, so its end is not known',
};

/** How and when a pod leaves. `at` is absent for as long as it holds its devices. */
function departureOf({ pod, isGone }: PodChange, { now, listedAfter }: Sighting) {
  const { created, bound, end } = pod.life;
  if (!end && !isGone) return undefined;
  const { outcome, reason } = end ?? (listedAfter === undefined ? DELETED : UNSEEN);
  // The pod's times are from the clocks of its node and the API server.
  const within = (time = listedAfter ?? now) => Math.max(bound ?? created, Math.min(time, now));
  const isHolding = !isGone && end?.isTerminating && now < (end.at ?? Infinity);
  return { outcome, reason, leftAt: within(end?.leftAt), at: isHolding ? undefined : within(end?.at) };
}

const seenIn = (wasSeenLive: boolean, { listedAfter }: Sighting): EndedUnit['seenIn'] =>
  listedAfter === undefined ? 'watch' : wasSeenLive ? 'list' : 'hindsight';

/** Something that happened to a member. Those of a list are put in order by `at`, and within a second by `rank`. */
interface Step {
  at: number;
  rank: number;
  take(): void;
}

export class UnitTracker {
  /** The runs in which a member has been replaced, and that have not ended. */
  readonly runsWithReplacements = new Set<GroupRun>();
  /** By uid. A pod that is in no group says all else itself, even as it goes. */
  readonly #singles = new Map<string, PodDevices>();
  readonly #members = new Map<string, Member>();
  /** The run that takes new members, by its group and instance. */
  readonly #open = new Map<string, GroupRun>();

  constructor(private readonly deps: TrackerDeps) {}

  has(uid: string): boolean {
    return this.#singles.has(uid) || this.#members.has(uid);
  }

  runOf(uid: string): GroupRun | undefined {
    return this.#members.get(uid)?.run;
  }

  apply(changes: Iterable<PodChange>, sighting: Sighting): void {
    const steps: Step[] = [];
    for (const change of changes) {
      const { pod } = change;
      const old = this.#singles.get(pod.uid) ?? this.#members.get(pod.uid)?.devices;
      // A watch shows each pod before it ends, so this is one that has been counted.
      if (!old && (change.isGone || (pod.life.end && sighting.listedAfter === undefined))) continue;
      const isSettled = old?.isBound && old.model !== undefined && !pod.life.hasDraClaims;
      const devices = isSettled ? old : lastKnown(old, this.deps.devicesOf(pod));
      if (!devices) continue;
      if (groupRefOf(pod)) steps.push(...this.#stepsOf(change, devices, sighting));
      else this.#applyToSingle(change, devices, sighting);
    }
    if (sighting.listedAfter !== undefined) steps.sort((a, b) => a.at - b.at || a.rank - b.rank);
    for (const step of steps) step.take();
  }

  /** The units of these pods that wait or run, each with its pods. */
  unitsNow(pods: Iterable<JobPod>, now: number): { unit: Unit; pods: JobPod[] }[] {
    const found = new Map<unknown, { unit: Unit; pods: JobPod[] }>();
    for (const pod of pods) {
      const [devices, run] = [this.#singles.get(pod.uid), this.runOf(pod.uid)];
      if (devices)
        found.set(pod, { unit: unitOfPod(pod, devices, stateNow(pod.life.bound, now)), pods: [pod] });
      else if (run) getOrCreate(found, run, () => ({ unit: unitOfRun(run, now), pods: [] })).pods.push(pod);
    }
    return [...found.values()];
  }

  #applyToSingle(change: PodChange, devices: PodDevices, sighting: Sighting): void {
    const { pod } = change;
    const departure = departureOf(change, sighting);
    if (departure?.at === undefined) return void this.#singles.set(pod.uid, devices);
    const { outcome, reason, at: ended } = departure;
    const wasSeenLive = this.#singles.delete(pod.uid);
    this.deps.onEnded({
      unit: unitOfPod(pod, devices, { outcome, reason, ended }),
      seenIn: seenIn(wasSeenLive, sighting),
    });
  }

  #stepsOf(change: PodChange, devices: PodDevices, sighting: Sighting): Step[] {
    const { pod } = change;
    const { uid, namespace, life, demand } = pod;
    const { kind = '', name = '', instance, size, minSize } = groupRefOf(pod) ?? {};
    const key = runKeyOf(objectKey({ kind, namespace, name }), instance);
    const departure = departureOf(change, sighting);
    const isReleased = life.bound !== undefined || !(demand.deferred ?? departure);
    const withMember = (work: (member: Member) => void) => () => {
      const member = this.#members.get(uid);
      if (member) work(member);
    };

    const join = () => {
      const member = getOrCreate(this.#members, uid, () => {
        const run = getOrCreate(this.#open, key, () => new GroupRun(pod));
        const joining: Member = { uid, created: life.created, devices, run, stage: 'gated' };
        run.join(joining);
        return joining;
      });
      member.devices = devices;
      if (departure?.at === undefined) member.run.wasSeenLive = true;
    };
    const release = withMember((member) => {
      const { run } = member;
      if (member.stage === 'gated') run.release(member);
      if (run.hasReplaced) this.runsWithReplacements.add(run);
      member.bound = life.bound;
      run.minimum ??= minSize ?? this.deps.startSizeOf(pod) ?? size;
    });
    const steps: Step[] = [{ at: life.created, rank: 0, take: join }];
    if (isReleased) steps.push({ at: life.bound ?? sighting.now, rank: 1, take: release });
    if (!departure) return steps;

    const { leftAt, at } = departure;
    const leave = withMember((member) => {
      if (member.stage === 'leaving') return;
      member.run.leave(member, departure);
      if (member.run.isOver) this.#close(key, member.run, leftAt);
    });
    steps.push({ at: Math.min(leftAt, at ?? leftAt), rank: 2, take: leave });
    if (at === undefined) return steps;
    const end = withMember((member) => {
      this.#end(member, at, sighting);
    });
    return [...steps, { at, rank: 3, take: end }];
  }

  #close(key: string, run: GroupRun, at: number): void {
    this.#open.delete(key);
    if (run.active.size === 0) return;
    const next = new GroupRun(run.first);
    run.handOver(next, at);
    this.#open.set(key, next);
  }

  #end(member: Member, at: number, sighting: Sighting): void {
    const { run } = member;
    this.#members.delete(member.uid);
    run.end(member, at);
    if (!run.hasEnded) return;
    this.runsWithReplacements.delete(run);
    if (!run.isRemnant)
      this.deps.onEnded({
        unit: unitOfRun(run),
        memberIds: run.endedIds,
        seenIn: seenIn(run.wasSeenLive, sighting),
      });
  }
}
