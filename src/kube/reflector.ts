import { messageOf, type JsonObject } from '../api/object.ts';
import { parseVersion, versionOf, type ResourceVersion } from '../api/resource-version.ts';
import type { Resource } from '../api/resource.ts';
import { ApiError, hasCode } from './api-error.ts';
import type { KubeClient } from './client.ts';
import { backoff, sleep, type Clock } from './clock.ts';
import { requestedWait } from './retry-after.ts';

/** Receives the objects that `listAndWatch` reads, like client-go's Store. */
export interface ReflectorStore {
  /** Nothing takes effect until `commit`, so a list that fails half way changes nothing. */
  beginList(): { add(object: JsonObject): void; commit(version: ResourceVersion): void };
  upsert(object: JsonObject): void;
  remove(object: JsonObject): void;
  bookmark(version: ResourceVersion): void;
  /** Called when a watch ends in order, having delivered all that there was. A quiet cluster may send no bookmark. */
  watchEnded?(): void;
  /**
   * Called with the error while the kind cannot be listed or watched, and with `undefined` once it can again.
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
  namespace?: string;
  query?: Record<string, string>;
  /**
   * The `timeoutSeconds` of each watch. A watch that is still open a sixth of that later has stalled, and is
   * dropped.
   */
  watchSeconds?: number;
  /** The resourceVersion of a list that the store already has. */
  from?: ResourceVersion;
}

const WATCH_SECONDS = 30;
/** A healthy watch is reopened every `WATCH_SECONDS`, so one that has been silent for this many milliseconds has stalled. */
export const MAX_SILENCE = 40_000;
/** The `timeoutSeconds` of the watch that follows a failed one. It is short, so that recovery is soon known. */
const TRIAL_SECONDS = 1;
/** Even a short watch needs time to connect. */
const MIN_TIMEOUT = 5000;
/** One new list mends a lost resourceVersion. If this many are lost in a row, the store is not following the kind. */
const MAX_LOST_VERSIONS = 3;

interface Attempt {
  /** On the monotonic clock. A server can be slow to answer, so only the time since this shows that a watch stayed open. */
  openedAt?: number;
  /** Whether the store has taken an event. */
  delivered: boolean;
}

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
  const { clock, signal, namespace, query, watchSeconds = WATCH_SECONDS } = options;
  let version = options.from;
  let failures = 0;
  let lostVersions = 0;
  // A watch can open and still deliver nothing. So after one fails, the next is a trial: the error is cleared
  // only once it brings an event or ends normally.
  let isOnTrial = false;

  const list = async () => {
    const listing = store.beginList();
    const add = (object: JsonObject) => {
      listing.add(object);
    };
    const listed = parseVersion(await client.forEach(resource, add, { namespace, query, signal }));
    signal.throwIfAborted();
    listing.commit(listed);
    return listed;
  };

  const report = (error: unknown) => {
    const action = {
      verb: version === undefined ? 'list' : 'watch',
      group: resource.group,
      resource: resource.plural,
    };
    if (!signal.aborted)
      store.setWatchError(error instanceof ApiError ? error : new ApiError(action, 0, messageOf(error)));
  };

  const openFor = ({ openedAt }: Attempt) => (openedAt === undefined ? 0 : clock.monotonic() - openedAt);

  const watch = async (attempt: Attempt): Promise<void> => {
    const seconds = isOnTrial ? TRIAL_SECONDS : watchSeconds;
    const from = {
      resourceVersion: String(version),
      allowWatchBookmarks: 'true',
      timeoutSeconds: String(seconds),
    };
    await client.watch(
      resource,
      {
        namespace,
        query: { ...query, ...from },
        timeout: Math.max((seconds * 7000) / 6, MIN_TIMEOUT),
        signal,
      },
      {
        opened() {
          attempt.openedAt = clock.monotonic();
          if (!isOnTrial) store.setWatchError(undefined);
        },
        event({ type, object }) {
          signal.throwIfAborted();
          const reached = versionOf(object);
          if (type === 'BOOKMARK') store.bookmark(reached);
          else if (type === 'DELETED') store.remove(object);
          else store.upsert(object);
          version = reached;
          if (isOnTrial && !attempt.delivered) store.setWatchError(undefined);
          attempt.delivered = true;
        },
      },
    );
    if (!attempt.delivered && openFor(attempt) < (TRIAL_SECONDS * 1000) / 2)
      throw new Error('the watch was closed as soon as it had opened');
    if (isOnTrial && !attempt.delivered) store.setWatchError(undefined);
    store.watchEnded?.();
  };

  while (!signal.aborted) {
    const attempt: Attempt = { delivered: false };
    let leastWait = 0;
    try {
      version ??= await list();
      await watch(attempt);
      isOnTrial = false;
      lostVersions = 0;
    } catch (error) {
      if (hasCode(error, 404)) return;
      const opened = attempt.openedAt !== undefined;
      leastWait = requestedWait(error);
      // List again if the resourceVersion has been compacted (410), or a restarted API server has not reached
      // it (504).
      if (hasCode(error, 410) || (opened && hasCode(error, 504))) {
        lostVersions = attempt.delivered ? 1 : lostVersions + 1;
        if (lostVersions >= MAX_LOST_VERSIONS) {
          report(error);
          isOnTrial = true;
        }
        version = undefined;
      } else {
        if (!opened || (isOnTrial && !attempt.delivered)) report(error);
        isOnTrial = opened;
      }
    }
    if (openFor(attempt) > 1000) failures = 0;
    else await sleep(clock, Math.max(leastWait, backoff(clock, failures++, 2000)), signal);
  }
}
