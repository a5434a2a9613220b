import type { AllowanceBucket, BucketStatus } from '../api/allowance-bucket.ts';
import type { ResourceVersion } from '../api/resource-version.ts';
import type { ObjectRef } from '../api/resource.ts';
import type { Account } from '../quota/account.ts';
import type { View } from '../state/view.ts';
import type { BlockSizing } from './block.ts';

/**
 * The API calls that the ledger makes. A write returns `undefined` on a conflict. Any other failure is
 * thrown, and such a write may still have been stored.
 */
export interface LedgerStore {
  read(account: Account): Promise<AllowanceBucket | undefined>;
  create(account: Account): Promise<AllowanceBucket | undefined>;
  write(cached: AllowanceBucket, status: BucketStatus): Promise<AllowanceBucket | undefined>;
  delete(cached: AllowanceBucket): Promise<void>;
  /** Reads an object live: its resourceVersion, or 0 if there is none. */
  versionOf(object: ObjectRef): Promise<ResourceVersion>;
  /** Lists a kind live: the highest resourceVersion of any of its objects, or 0 if there is none. */
  newestVersion(kind: string): Promise<ResourceVersion>;
}

/** What one replica's ledger is given. */
export interface LedgerDeps {
  view: View;
  store: LedgerStore;
  /** Identifies this process in its blocks. It must be unique, even across restarts. */
  replica: string;
  sizing: BlockSizing;
  onWrite(result: 'stored' | 'conflict' | 'failed', error?: unknown): void;
}
