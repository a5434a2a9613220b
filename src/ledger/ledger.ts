import { BUCKETS, type AllowanceBucket } from '../api/allowance-bucket.ts';
import { getOrCreate } from '../api/collections.ts';
import type { JsonObject } from '../api/object.ts';
import { versionOf } from '../api/resource-version.ts';
import type { ObjectRef } from '../api/resource.ts';
import { sleep } from '../kube/clock.ts';
import { type ReflectorStore } from '../kube/reflector.ts';
import { accountOf, bucketName, isDefaultAccount, type Account } from '../quota/account.ts';
import type { Charge } from '../quota/price.ts';
import type { ChargeKey, ReadonlyTally } from '../quota/tally.ts';
import type { View } from '../state/view.ts';
import { BucketWriter } from './bucket-writer.ts';
import { exceeds } from './draft.ts';
import { ExpiredBlockReclaimer } from './expired-blocks.ts';
import type { Hold } from './hold.ts';
import { maintainBucket, type MaintenanceDeps } from './maintenance.ts';
import type { LedgerDeps } from './store.ts';
import { FITS, type LedgerVerdict } from './verdict.ts';

/**
 * What one admitted write needs from the ledger. Each amount is the object's whole charge in that account,
 * not the increase.
 */
export interface HoldRequest {
  write: Omit<Hold, 'amount'>;
  charges: readonly Charge[];
  dryRun: boolean;
  timeLeft: number;
}

/**
 * Maintenance pauses after starting this many writes, because a new leader may have thousands of buckets to
 * create or correct.
 */
const WRITES_AT_ONCE = 16;

/** Admits writes against buckets, on any number of replicas. docs/ledger.md explains each rule. */
export class Ledger {
  /** Called when the watch of buckets shows that one is new, has changed or has gone. */
  readonly bucketListeners = new Set<() => void>();
  readonly #writers = new Map<string, BucketWriter>();
  readonly #busy = new Set<BucketWriter>();
  readonly #view: View;
  readonly #reclaimer: ExpiredBlockReclaimer;

  constructor(private readonly deps: LedgerDeps) {
    this.#view = deps.view;
    this.#reclaimer = new ExpiredBlockReclaimer(deps.view.kinds, deps.view.clock, deps.store);
    this.#view.changes.listeners.add(() => {
      for (const writer of this.#busy) {
        if (writer.idle) this.#busy.delete(writer);
        else writer.wake();
      }
    });
  }

  /**
   * Takes a hold in every bucket that a write is charged to, or in none: if one refuses, the other holds are
   * withdrawn.
   */
  async hold({ write, charges, dryRun, timeLeft }: HoldRequest): Promise<LedgerVerdict> {
    const parts = charges.map(({ account, amount }) => ({
      writer: this.#writer(account),
      hold: { ...write, amount },
    }));
    // If one bucket is sure to refuse, answer now, and spare the others a hold and its withdrawal.
    for (const { writer, hold } of parts.length > 1 ? parts : []) {
      const exceeded = !writer.notSynced() && exceeds(this.#view, writer.account, hold);
      if (exceeded) return exceeded;
    }
    const verdicts = await Promise.all(
      parts.map(({ writer, hold }) => {
        this.#busy.add(writer);
        return writer.submit({ hold, dryRun, timeLeft });
      }),
    );
    const refusal =
      verdicts.find(({ outcome }) => outcome === 'exceeded') ?? verdicts.find((verdict) => verdict !== FITS);
    if (refusal && !dryRun) for (const { writer } of parts) writer.withdraw(write.id);
    return refusal ?? FITS;
  }

  /**
   * The most that an object may cost in an account, going by the cached bucket. It reserves nothing: only
   * `hold` does.
   */
  room(account: Account, chargeKey: ChargeKey): bigint {
    return this.#writer(account).draft().room(chargeKey);
  }

  /** An account's usage and holds, going by the cached bucket, for the queue to plan with. */
  tallyWithHolds(account: Account): ReadonlyTally {
    return this.#writer(account).draft().tallyWithHolds;
  }

  /** Whether any of these accounts has a hold for an object of this name. */
  isHeld({ kind, namespace, name }: ObjectRef, accounts: readonly Account[]): boolean {
    const same = ({ hold }: { hold: Hold }) =>
      hold.name === name && hold.namespace === namespace && hold.kind === kind;
    return accounts.some((account) => {
      const writer = this.#writers.get(account.key);
      return [writer?.cached.holds, writer?.blocks.current?.holds].some((holds) => holds?.some(same));
    });
  }

  get buckets(): AllowanceBucket[] {
    return [...this.#writers.values()].flatMap(({ cached }) => cached.stored ?? []);
  }

  /** Whether this replica has a block to return. */
  get hasBlocks(): boolean {
    return [...this.#writers.values()].some(({ blocks }) => blocks.current);
  }

  /**
   * Clears settled holds and expired blocks from idle buckets. On the leader it also creates and deletes
   * buckets, and keeps their usage current. Returns true if no bucket needs another round until
   * something changes.
   */
  async maintain(leading: boolean): Promise<boolean> {
    if (leading) {
      for (const account of this.#view.grants.accounts())
        if (!isDefaultAccount(account)) this.#writer(account);
      for (const { account } of this.#view.usage.sharing.uses.values()) this.#writer(account);
      for (const account of this.#view.hours.accounts()) this.#writer(account);
      for (const { account } of this.#view.usage.tallies.values()) this.#writer(account);
    }
    const writers = [...this.#writers.values()];
    const deps: MaintenanceDeps = {
      ...this.deps,
      reclaimer: this.#reclaimer,
      role: leading ? 'leader' : 'others',
      bucketsWithBlocks: writers.filter(({ cached }) => cached.blocks.length > 0).length,
    };
    let started = 0;
    let isAtRest = true;
    for (const writer of writers) {
      const outcome = await maintainBucket(writer, deps);
      if (outcome === 'pending' || !writer.idle) isAtRest = false;
      if (outcome === 'unneeded' && writer.idle && !writer.cached.stored)
        this.#writers.delete(writer.account.key);
      if (!writer.idle && !this.#busy.has(writer) && ++started % WRITES_AT_ONCE === 0)
        await sleep(this.#view.clock, 100);
    }
    return isAtRest;
  }

  /**
   * The store for the watch of buckets. Safety does not depend on it, since every write is conditional; it
   * saves reads and conflicts.
   */
  readonly bucketStore: ReflectorStore = {
    beginList: () => {
      const found = new Set<BucketWriter | undefined>();
      return {
        // A list that fails half way does no harm here, as a writer takes any newer version whenever it comes.
        add: (object) => found.add(this.#observe(object)),
        commit: (version) => {
          for (const writer of this.#writers.values())
            if (!found.has(writer)) writer.observeDeletion(version);
          this.#announceBuckets();
        },
      };
    },
    upsert: (object) => this.#observe(object),
    remove: (object) => {
      this.#writerOf(object)?.writer.observeDeletion(versionOf(object));
      this.#announceBuckets();
    },
    bookmark: () => undefined,
    setWatchError: () => undefined,
  };

  #observe(object: JsonObject): BucketWriter | undefined {
    const found = this.#writerOf(object);
    found?.writer.observe(found.bucket);
    this.#announceBuckets();
    return found?.writer;
  }

  #announceBuckets(): void {
    for (const listener of this.bucketListeners) listener();
  }

  /**
   * Finds a watched bucket's writer. A bucket whose name does not match its spec was not made by Berth, and
   * is ignored.
   */
  #writerOf(object: JsonObject) {
    const bucket = BUCKETS.schema.safeParse(object).data;
    if (!bucket) return undefined;
    const account = accountOf(bucket.spec.consumer, bucket.spec.resourceType);
    const name = this.#writers.get(account.key)?.cached.stored?.metadata.name ?? bucketName(account);
    return name === bucket.metadata.name ? { bucket, writer: this.#writer(account) } : undefined;
  }

  #writer(account: Account): BucketWriter {
    return getOrCreate(
      this.#writers,
      account.key,
      () => new BucketWriter(account, this.deps, this.#reclaimer),
    );
  }
}
