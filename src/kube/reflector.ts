import { messageOf, valueAt, type JsonObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import { ApiError, hasCode } from './api-error.ts';
import type { KubeClient } from './client.ts';
import { backoff, sleep, type Clock } from './clock.ts';

/**
 * Receives the objects that `listAndWatch` reads, like client-go's Store. Versions are resourceVersions, as
 * numbers.
 */
export interface ReflectorStore {
  /** Nothing takes effect until `commit`, so a list that fails half way changes nothing. */
  beginList(): { add(object: JsonObject): void; commit(version: number): void };
  upsert(object: JsonObject): void;
  remove(object: JsonObject): void;
  bookmark(version: number): void;
  /**
   * Called with the error while the kind cannot be listed or watched, and with `undefined` once a watch opens
   * again.
   */
  setWatchError(watchError: ApiError | undefined): void;
}

/**
 * A store that only calls event handlers. It keeps no objects, so it misses deletions that happen between two
 * lists.
 */
export function eventHandlerStore(
  upsert: (object: JsonObject) => void,
  remove?: (object: JsonObject) => void,
): ReflectorStore {
  const ignore = () => undefined;
  return {
    beginList: () => ({ add: upsert, commit: ignore }),
    upsert,
    remove: remove ?? ignore,
    bookmark: ignore,
    setWatchError: ignore,
  };
}

export interface ReflectorOptions {
  clock: Clock;
  signal: AbortSignal;
  query?: Record<string, string>;
  /**
   * The `timeoutSeconds` of each watch. A watch that is still open a sixth of that later has stalled, and is
   * dropped.
   */
  watchSeconds?: number;
}

export const versionOf = (object: JsonObject): number =>
  Number(valueAt(object, ['metadata', 'resourceVersion']));

/**
 * A reflector: lists a kind, then watches it, and retries through every failure. Returns when the signal
 * aborts, or the kind is no longer served.
 */
export async function listAndWatch(
  client: KubeClient,
  resource: Resource,
  store: ReflectorStore,
  options: ReflectorOptions,
) {
  const { clock, signal, query, watchSeconds = 30 } = options;
  let version: number | undefined;
  let failures = 0;

  const list = async () => {
    const listing = store.beginList();
    const add = (object: JsonObject) => {
      listing.add(object);
    };
    const listed = Number(await client.forEach(resource, add, { query, signal }));
    signal.throwIfAborted();
    if (Number.isNaN(listed))
      throw new Error('its resourceVersions are not numbers, so they cannot be compared');
    listing.commit(listed);
    return listed;
  };

  while (!signal.aborted) {
    const attempt = { opened: false, at: clock.monotonic() };
    try {
      version ??= await list();
      const from = {
        resourceVersion: String(version),
        allowWatchBookmarks: 'true',
        timeoutSeconds: String(watchSeconds),
      };
      await client.watch(
        resource,
        { query: { ...query, ...from }, timeout: (watchSeconds * 7000) / 6, signal },
        {
          opened() {
            attempt.opened = true;
            store.setWatchError(undefined);
          },
          event({ type, object }) {
            signal.throwIfAborted();
            if (type === 'BOOKMARK') store.bookmark(versionOf(object));
            else if (type === 'DELETED') store.remove(object);
            else store.upsert(object);
            version = versionOf(object);
          },
        },
      );
    } catch (error) {
      if (hasCode(error, 404)) return;
      // List again if the resourceVersion has been compacted (410), or a restarted API server has not reached
      // it (504).
      if (hasCode(error, 410) || (attempt.opened && hasCode(error, 504))) version = undefined;
      else if (!attempt.opened && !options.signal.aborted) {
        const action = { verb: 'list', group: resource.group, resource: resource.plural };
        store.setWatchError(error instanceof ApiError ? error : new ApiError(action, 0, messageOf(error)));
      }
    }
    if (attempt.opened && clock.monotonic() - attempt.at > 1000) failures = 0;
    else await sleep(clock, backoff(clock, failures++, 2000), signal);
  }
}
