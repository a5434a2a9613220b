import { getOrCreate } from '../api/collections.ts';
import type { Ungoverned } from '../api/device-profile.ts';
import { DRA_CLAIM, NAMESPACE, POD } from '../api/resource.ts';
import { demandAt } from '../quota/demand.ts';
import { ungovernedStatusOf, ungovernedUse } from '../reports/ungoverned.ts';
import { kindsNotSynced } from '../state/not-synced.ts';
import { HARDWARE_KINDS, INPUT_KINDS, type View } from '../state/view.ts';
import { forEachWhileLeading, type LeaderContext } from './controller.ts';

/**
 * The least time between two counts, in milliseconds, and between two changes of a status that name no new
 * namespace. Tenants must not cause frequent writes, since each write of a profile ends the ledger's blocks.
 */
const MIN_INTERVAL = { count: 5000, status: 60_000 };
/** A count is followed by a rest this many times as long as its work. */
const REST_FACTOR = 100;
/** Admissions get their turn between batches, however many objects one namespace has. */
const BATCH_SIZE = 250;

function* batchesOf(view: View) {
  for (const namespace of [...view.namespaces.keys()]) {
    const entries = view.usage.withDemand(namespace);
    for (let i = 0; i < entries.length; i += BATCH_SIZE)
      yield { namespace, entries: entries.slice(i, i + BATCH_SIZE) };
  }
}

/** Whether a status names a namespace for which the one that is shown has room, and which it lacks. */
function namesAnother(shown: Ungoverned, next: Ungoverned | undefined): boolean {
  const names = new Set(shown.namespaces.map(({ name }) => name));
  return names.size === shown.namespaceCount && (next?.namespaces ?? []).some(({ name }) => !names.has(name));
}

/** Works out each profile's `status.ungoverned` from the view. It keeps nothing for each pod. */
export class UngovernedCounter {
  /** By the name of the profile. It is absent until the first count. */
  #shown?: Map<string, { status: Ungoverned; since: number }>;
  #restsUntil = -Infinity;
  #namespacesVersion?: string;

  constructor(private readonly leader: LeaderContext) {}

  /** What a profile's status should have. A new leader keeps what is stored until it has counted. */
  statusOf(profile: string, stored: Ungoverned | undefined): Ungoverned | undefined {
    return this.#shown ? this.#shown.get(profile)?.status : stored;
  }

  async countIfDue(): Promise<void> {
    const { view, signal } = this.leader;
    const { clock } = view;
    if (clock.monotonic() < this.#restsUntil) return;
    if (kindsNotSynced(view, [...INPUT_KINDS, ...HARDWARE_KINDS, POD, DRA_CLAIM])) return;
    const byProfile = new Map<string, Map<string, bigint>>();
    const namespacesVersion = view.versionsOf([NAMESPACE]);
    let work = 0;
    await forEachWhileLeading(this.leader, batchesOf(view), ({ namespace, entries }) => {
      const [began, now, context] = [clock.monotonic(), clock.now(), view.context(namespace)];
      const demands = entries.map(({ demand }) => demandAt(demand, now));
      for (const [profile, amount] of context ? ungovernedUse(context, demands) : []) {
        const byNamespace = getOrCreate(byProfile, profile, () => new Map<string, bigint>());
        byNamespace.set(namespace, amount + (byNamespace.get(namespace) ?? 0n));
      }
      work += clock.monotonic() - began;
      return Promise.resolve();
    });
    if (signal.aborted) return;

    const now = clock.monotonic();
    this.#restsUntil = now + Math.max(MIN_INTERVAL.count, work * REST_FACTOR);
    const counted = new Map(
      [...byProfile].map(([profile, amounts]) => [
        profile,
        { status: ungovernedStatusOf(amounts), since: now },
      ]),
    );
    // Only admins label namespaces, so what they change may show at once.
    const isRelabelled = this.#namespacesVersion !== namespacesVersion;
    for (const [profile, old] of isRelabelled ? [] : (this.#shown ?? []))
      if (now - old.since < MIN_INTERVAL.status && !namesAnother(old.status, counted.get(profile)?.status))
        counted.set(profile, old);
    this.#shown = counted;
    this.#namespacesVersion = namespacesVersion;
  }
}
