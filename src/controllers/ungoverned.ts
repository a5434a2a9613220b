import { isDeepStrictEqual } from 'node:util';
import { getOrCreate } from '../api/collections.ts';
import type { Ungoverned } from '../api/device-profile.ts';
import { DRA_CLAIM, NAMESPACE, POD } from '../api/resource.ts';
import { demandAt } from '../quota/demand.ts';
import { ungovernedStatusOf, ungovernedUse } from '../reports/ungoverned.ts';
import { HARDWARE_KINDS, INPUT_KINDS } from '../state/kind-caches.ts';
import type { View } from '../state/view.ts';
import { forEachWhileLeading, type Controller, type LeaderContext, type Result } from './controller.ts';

/**
 * The least time between two counts, in milliseconds, and between two changes of a status that name no new
 * namespace. Tenants must not cause frequent writes, since each write of a profile ends the ledger's blocks.
 */
const MIN_INTERVAL = { count: 5000, status: 60_000 };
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
export class UngovernedCounter implements Controller {
  readonly name = 'ungoverned';
  readonly needs = [...INPUT_KINDS, ...HARDWARE_KINDS, POD, DRA_CLAIM];
  readonly minInterval = MIN_INTERVAL.count;
  readonly restFactor = 100;
  /** By the name of the profile. It is absent until the first count. */
  #shown?: Map<string, { status: Ungoverned; since: number }>;
  #namespacesVersion?: string;

  constructor(private readonly leader: LeaderContext) {}

  /** What a profile's status should have. A new leader keeps what is stored until it has counted. */
  statusOf(profile: string, stored: Ungoverned | undefined): Ungoverned | undefined {
    return this.#shown ? this.#shown.get(profile)?.status : stored;
  }

  inputs(): unknown[] {
    const { view } = this.leader;
    return [view.usage.revision, view.inventory.revision, view.kinds.versionsOf(INPUT_KINDS)];
  }

  async reconcile(): Promise<Result> {
    const { view, signal } = this.leader;
    const { clock } = view;
    const byProfile = new Map<string, Map<string, bigint>>();
    const namespacesVersion = view.kinds.versionsOf([NAMESPACE]);
    const work = await forEachWhileLeading(this.leader, batchesOf(view), ({ namespace, entries }) => {
      const [now, context] = [clock.now(), view.contexts.of(namespace)];
      const demands = entries.map(({ demand }) => demandAt(demand, now));
      for (const [profile, amount] of context ? ungovernedUse(context, demands) : []) {
        const byNamespace = getOrCreate(byProfile, profile, () => new Map<string, bigint>());
        byNamespace.set(namespace, amount + (byNamespace.get(namespace) ?? 0n));
      }
      return Promise.resolve();
    });
    if (signal.aborted) return {};

    const now = clock.monotonic();
    const counted = new Map(
      [...byProfile].map(([profile, amounts]) => [
        profile,
        { status: ungovernedStatusOf(amounts), since: now },
      ]),
    );
    // Only admins label namespaces, so what they change may show at once.
    const isRelabelled = this.#namespacesVersion !== namespacesVersion;
    let requeueAfter = Infinity;
    for (const [profile, old] of isRelabelled ? [] : (this.#shown ?? [])) {
      const [next, keptFor] = [counted.get(profile)?.status, old.since + MIN_INTERVAL.status - now];
      if (keptFor <= 0 || namesAnother(old.status, next)) continue;
      counted.set(profile, old);
      if (!isDeepStrictEqual(old.status, next)) requeueAfter = Math.min(requeueAfter, keptFor);
    }
    this.#shown = counted;
    this.#namespacesVersion = namespacesVersion;
    return { work, requeueAfter };
  }
}
