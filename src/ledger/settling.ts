import type { ResourceVersion } from '../api/resource-version.ts';
import type { View } from '../state/view.ts';
import type { Hold } from './hold.ts';

/**
 * The API server abandons a write after 34 s. Once a hold is this old, its write has been stored or never
 * will be.
 */
export const HOLD_TIME = 45_000;

/**
 * A settled hold stays in the bucket this long. Removing it raises the watermark, which would make a slightly
 * lagging replica wait.
 */
export const SETTLED_HOLD_RETENTION = 1000;

/** A hold, and what this replica has learned about it. */
export interface CachedHold {
  hold: Hold;
  text: string;
  /** When this replica first saw it, on its monotonic clock. */
  since: number;
  /** The object's resourceVersion from a live read after the hold time, or 0 if it did not exist. */
  liveVersion?: ResourceVersion;
}

/**
 * If the view already reflects a hold's write, returns the resourceVersion that any view must reach to
 * reflect it, or 0 if the write was never stored. An object's absence settles nothing, because the view may
 * not have seen the create yet.
 */
export function settledAt({ hold, liveVersion }: CachedHold, view: View): ResourceVersion | undefined {
  const entry = view.usage.get(hold);
  if (entry?.uid === hold.uid && entry.version > hold.oldVersion) return entry.version;
  const deletion = view.usage.deletedVersion(hold.uid);
  if (deletion !== undefined) return deletion;
  const reached = view.kinds.get(hold.kind)?.version ?? 0n;
  return liveVersion !== undefined && liveVersion <= reached ? liveVersion : undefined;
}
