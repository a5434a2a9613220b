import { DRA_CLAIMS, parseKindKey } from '../api/resource.ts';
import { MAX_SILENCE } from '../kube/reflector.ts';
import type { KindCache } from './kind-cache.ts';

export type WatchState = Pick<KindCache, 'hasSynced' | 'watchError' | 'lastHeardAt'>;

/** Why a list-and-watch is not current, or `undefined` if it is. `now` is monotonic. */
export function whyWatchLags(
  { hasSynced, watchError, lastHeardAt }: WatchState,
  now: number,
): string | undefined {
  if (watchError) return watchError.message;
  if (!hasSynced) return 'the API server has yet to finish the first list';
  return now - lastHeardAt > MAX_SILENCE
    ? `no list has finished, and no watch has opened or delivered, for over ${MAX_SILENCE / 1000} s`
    : undefined;
}

/** Why the view of a kind is not current, or `undefined` if it is. */
export function whyKindLags(kind: string, cache: KindCache, now: number): string | undefined {
  if (cache.served || cache.watchError) return whyWatchLags(cache, now);
  if (cache.served === undefined) return 'the API server has yet to answer discovery';
  // DRA is optional.
  return parseKindKey(kind).group === DRA_CLAIMS.group
    ? undefined
    : 'the cluster does not serve this kind in the version that Berth needs';
}
