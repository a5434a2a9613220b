import { DAY, secondsOf } from '../api/calendar.ts';
import type { Gap } from '../api/usage-record.ts';
import { withGap } from '../metering/gaps.ts';
import { areSameUses, Journal } from '../metering/journal.ts';
import { MAX_SKEW, type BlindSpot, type Sight } from '../metering/progress.ts';
import type { DeviceUse } from '../metering/usage-row.ts';
import { demandAt } from '../quota/demand.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import { isDraClaim, isPod, type UsageEntry } from '../quota/usage-entry.ts';
import { LastKnown } from './last-known.ts';
import { Observation } from './observation.ts';
import type { View } from './view.ts';

/** Bounds the journal while no leader can write. In seconds. */
const LONGEST_KEPT = 3 * DAY;

interface Change {
  uid: string;
  uses: DeviceUse[];
  at: number;
}

/** Keeps a replica's journal of device use in step with its view. Times are whole seconds since the epoch. */
export class Meter implements Sight {
  readonly journal = new Journal();
  readonly lastKnown: LastKnown;
  readonly meteredSince = new Map<string, number>();
  readonly stoppedAt = new Map<string, number>();
  blindSpots: readonly BlindSpot[] = [];
  /** The times that a clock has repeated, and those between a profile's metering being taken out and put back. */
  gaps: readonly Gap[] = [];
  /** Goes up after each blind spot, and when metering as a whole starts or stops. */
  restarts = 0;
  startedAt = Infinity;
  lostUntil = 0;
  readonly #observation: Observation;
  /** The changes after `observedUntil`. They stay out of the journal until it is known that none is missing before them. */
  #unconfirmed: Change[] = [];
  readonly #lastUnconfirmed = new Map<string, Change>();
  #policies?: PolicySet;
  #forgotUntil = 0;

  constructor(private readonly view: View) {
    this.#observation = new Observation(view);
    this.lastKnown = new LastKnown(view);
    view.usage.entryListeners.add((entry, isGone) => {
      this.#noteChange(entry, isGone);
    });
  }

  /** The journal is complete up to this time, and has nothing after it. It never goes back. */
  get observedUntil(): number {
    this.#update();
    return this.#observation.until;
  }

  /** Whether the journal is keeping up. It is not during a blind spot. */
  get isCurrent(): boolean {
    this.#update();
    return !this.#observation.isBlind;
  }

  /** Call it a few times a second. */
  tick(): void {
    this.#update();
    const spot = this.#observation.tick();
    if (spot) this.#recover(spot);
    this.#noteClockStep();
    this.#forget();
  }

  #noteChange(entry: UsageEntry, isGone: boolean): void {
    const { uid } = entry;
    this.#update();
    const before = this.#lastSeen(uid);
    const uses = isGone ? [] : this.#usesOf(entry, before);
    if (areSameUses(uses, before)) return;
    const change = { uid, uses, at: this.#observation.now };
    this.#unconfirmed.push(change);
    this.#lastUnconfirmed.set(uid, change);
    this.#update();
  }

  #lastSeen(uid: string): DeviceUse[] {
    return this.#lastUnconfirmed.get(uid)?.uses ?? this.journal.usesOf(uid);
  }

  /** Reads the clock, and moves into the journal the changes that are now confirmed. */
  #update(): void {
    const observation = this.#observation;
    observation.update();
    if (this.#policies !== this.view.policies) this.#noteProfiles(observation.now);
    if (!this.#unconfirmed[0]) return;
    if (observation.isBlind) {
      // `#recover` will take what is left of these from the view.
      observation.noteLateChange();
      this.#unconfirmed = [];
    } else if (this.#unconfirmed[0].at <= observation.until) {
      const count = this.#unconfirmed.findLastIndex(({ at }) => at <= observation.until) + 1;
      for (const change of this.#unconfirmed.splice(0, count)) {
        if (this.#lastUnconfirmed.get(change.uid) === change) this.#lastUnconfirmed.delete(change.uid);
        this.journal.set(change.uid, change.uses, change.at);
      }
    }
  }

  #noteProfiles(now: number): void {
    const { meteredSince, stoppedAt } = this;
    this.#policies = this.view.policies;
    const metered = new Set(this.#policies.meteringProfiles.map(({ name }) => name));
    if ((metered.size === 0) !== (meteredSince.size === 0)) this.restarts++;
    for (const name of meteredSince.keys()) {
      if (metered.has(name)) continue;
      meteredSince.delete(name);
      stoppedAt.set(name, now);
      // A change that the watches are yet to bring will no longer show as one.
      this.#observation.noteLateChange();
    }
    for (const name of metered) {
      if (meteredSince.has(name)) continue;
      meteredSince.set(name, now);
      this.gaps = withGap(this.gaps, stoppedAt.get(name) ?? now, now, 'MeteringOff', name);
      stoppedAt.delete(name);
    }
  }

  #noteClockStep(): void {
    const clock = Math.floor(this.view.clock.now() / 1000);
    const ahead = Math.max(this.#observation.now, this.view.hours.countedUntil ?? 0);
    if (ahead - clock > MAX_SKEW) this.gaps = withGap(this.gaps, clock, ahead, 'ClockWentBack');
  }

  /** Brings the journal into line with the objects that the view has after a blind spot. What has gone ends where that began. */
  #recover({ from, to }: BlindSpot): void {
    const { journal, view } = this;
    const entries = this.meteredSince.size > 0 ? view.usage.withDemand() : [];
    const live = new Set(entries.map(({ uid }) => uid));
    for (const uid of journal.uids) if (!live.has(uid)) journal.set(uid, [], from);
    // After the clock has gone back, an object that has just started would be billed for seconds that are yet to come.
    const startOf = (entry: UsageEntry) =>
      view.clock.now() < to * 1000 ? to : (this.#inUseSince(entry) ?? to);
    for (const entry of entries) {
      const since = journal.hasUseAfter(entry.uid, Infinity) ? from : startOf(entry);
      journal.set(
        entry.uid,
        this.#usesOf(entry, this.#lastSeen(entry.uid)),
        Math.min(to, Math.max(from, since)),
      );
    }
    this.#lastUnconfirmed.clear();
    this.blindSpots = [...this.blindSpots, { from, to }];
    this.startedAt = Math.min(this.startedAt, to);
    this.restarts++;
  }

  /** A DRA claim is allocated just before its pod is bound. */
  #inUseSince(entry: UsageEntry): number | undefined {
    if (!isDraClaim(entry)) return isPod(entry) ? entry.demand.inUseSince : undefined;
    const { inUseSince, ownerPod } = entry.demand;
    const owner = ownerPod && this.view.usage.pod({ namespace: entry.namespace, name: ownerPod.name });
    return inUseSince ?? (owner?.uid === ownerPod?.uid ? owner?.demand.inUseSince : undefined);
  }

  #usesOf({ namespace, demand }: UsageEntry, before: readonly DeviceUse[]): DeviceUse[] {
    return this.meteredSince.size > 0
      ? this.lastKnown.usesOf(namespace, demandAt(demand, this.view.clock.now()), before)
      : [];
  }

  #forget(): void {
    const { now } = this.#observation;
    const counted = this.view.hours.countedUntil ?? 0;
    // Rounded to the hour, because each change of `lostUntil` makes the recorder read its progress again.
    const oldest = now - LONGEST_KEPT - (now % 3600);
    if (oldest > Math.max(counted, this.startedAt)) this.lostUntil = oldest;
    const until = Math.max(counted, this.lostUntil);
    if (until <= this.#forgotUntil) return;
    this.#forgotUntil = until;
    this.journal.forgetUntil(until);
    this.lastKnown.prune();
    this.blindSpots = this.blindSpots.filter(({ to }) => to > until);
    this.gaps = this.gaps.filter(({ to }) => secondsOf(to) > until - DAY);
  }
}
