import { messageOf, valueAt, type JsonObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import { ApiError, hasCode } from './api-error.ts';
import type { KubeClient } from './client.ts';
import { backoff, sleep, type Clock } from './clock.ts';

/** Where a kind's objects go. Versions are resourceVersions, as numbers. */
export interface ReflectorStore {
  /** Nothing takes effect until `commit`, so a list that fails half way changes nothing. */
  beginList(): { add(object: JsonObject): void; commit(version: number): void };
  upsert(object: JsonObject): void;
  remove(object: JsonObject): void;
  bookmark(version: number): void;
  /** An error while the kind cannot be followed; `undefined` once a watch is open again. */
  setWatchError(watchError: ApiError | undefined): void;
}

/** A sink for a reader that only reacts to objects, and need not know what a list no longer has. */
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
  /** How long the server keeps one watch open. One that outlives this by a sixth has stalled. */
  watchSeconds?: number;
}

export const versionOf = (object: JsonObject): number =>
  Number(valueAt(object, ['metadata', 'resourceVersion']));

/** Lists a kind and follows it through every failure. Returns when the signal aborts, or the kind is no longer served. */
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
      // A version that has expired, or that a restarted server has not reached, needs a new list.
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
