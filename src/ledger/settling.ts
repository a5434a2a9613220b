import type { View } from '../state/view.ts';
import type { Hold } from './hold.ts';

/** The API server gives up on a write after 34 s. Only past this is it safe to say that one never will be stored. */
export const HOLD_TIME = 45_000;

/** A settled hold stays this long, so that a replica a little behind need not chase the watermark. */
export const SETTLED_HOLD_RETENTION = 1000;

/** A hold, and what this replica has learned about it. */
export interface CachedHold {
  hold: Hold;
  text: string;
  /** When this replica first saw it, on its monotonic clock. */
  since: number;
  /** The version that a live read found after the hold time: 0 for no object. */
  liveVersion?: number;
}

/**
 * If the view accounts for a hold's write, the version that another view must reach to do so too: 0 if any does.
 * Mere absence settles nothing, since the view may not have seen the create yet.
 */
export function settledAt({ hold, liveVersion }: CachedHold, view: View): number | undefined {
  const entry = view.usage.get(hold);
  if (entry?.uid === hold.uid && entry.version > hold.oldVersion) return entry.version;
  const deletion = view.usage.deletedVersion(hold.uid);
  if (deletion !== undefined) return deletion;
  const reached = view.kinds.get(hold.kind)?.version ?? 0;
  return liveVersion !== undefined && liveVersion <= reached ? liveVersion : undefined;
}
