import { BUCKETS } from '../api/allowance-bucket.ts';
import { ApiError } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { every, type Clock } from '../kube/clock.ts';
import { listAndWatch, type ReflectorStore } from '../kube/reflector.ts';
import { whyWatchLags, type WatchState } from '../state/watch-lag.ts';
import type { SyncProblem } from '../telemetry/sync-log.ts';

const LIST = { verb: 'list', group: BUCKETS.group, resource: BUCKETS.plural };

/** Feeds the ledger the buckets that other replicas write. No limit depends on it, so readiness does not wait for it. */
export class BucketWatch {
  readonly #state: WatchState;

  constructor(
    private readonly client: KubeClient,
    private readonly clock: Clock,
    private readonly store: ReflectorStore,
  ) {
    this.#state = { hasSynced: false, lastHeardAt: clock.monotonic() };
  }

  get problems(): SyncProblem[] {
    const cause = whyWatchLags(this.#state, this.clock.monotonic());
    return cause === undefined ? [] : [{ subject: BUCKETS.key, cause }];
  }

  run(signal: AbortSignal): Promise<void> {
    const { client, clock } = this;
    const state = this.#state;
    const store: ReflectorStore = {
      ...this.store,
      beginList: () => {
        const listing = this.store.beginList();
        return {
          ...listing,
          commit(version) {
            listing.commit(version);
            state.hasSynced = true;
          },
        };
      },
      setWatchError(watchError) {
        state.watchError = watchError;
        if (!watchError) state.lastHeardAt = clock.monotonic();
      },
    };
    return every(clock, 1000, signal, async () => {
      await listAndWatch(client, BUCKETS, store, { clock, signal });
      if (!signal.aborted) state.watchError = new ApiError(LIST, 404, 'the cluster does not serve this kind');
    });
  }
}
