import type { z } from 'zod';
import type { JsonObject } from '../api/object.ts';
import { parseVersion } from '../api/resource-version.ts';
import type { Resource } from '../api/resource.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { systemClock } from '../kube/clock.ts';
import { ObjectCache } from '../kube/object-cache.ts';
import { listAndWatch, type ReflectorOptions, type ReflectorStore } from '../kube/reflector.ts';
import type { Warn } from '../telemetry/logger.ts';

export interface Part extends Pick<ReflectorOptions, 'namespace' | 'query'> {
  /** Picks among the objects of the first list, where no selector can. */
  keeps?: (object: JsonObject) => boolean;
}

/** Fills stores from a cluster: with one list each, and for as long as `signal` allows, a watch. */
export class Sources {
  /** Goes up with every change that a watch brings. */
  revision = 0;
  /** The error message of each watch that is failing. */
  readonly watchErrors = new Map<ReflectorStore, string>();

  constructor(
    private readonly client: KubeClient,
    private readonly warn: Warn,
    private readonly signal?: AbortSignal,
  ) {}

  /** Resolves once the store has its first list, and rejects if that fails. */
  async fill(resource: Resource, store: ReflectorStore, part: Part = {}): Promise<void> {
    const { client, signal } = this;
    const list = store.beginList();
    const version = parseVersion(
      await client.forEach(
        resource,
        (object) => {
          if (part.keeps?.(object) ?? true) list.add(object);
        },
        part,
      ),
    );
    list.commit(version);
    if (signal)
      void listAndWatch(client, resource, this.#following(store), {
        clock: systemClock,
        signal,
        ...part,
        from: version,
      });
  }

  /** The objects of a kind, which stay current if there is a watch. A kind that is not served has none. */
  async objects<T>(resource: Resource, schema: z.ZodType<T>, part?: Part): Promise<() => T[]> {
    const cache = new ObjectCache(
      (object) => schema.parse(object),
      () => undefined,
    );
    await ignoreCodes(this.fill(resource, cache, part), 404);
    return () => cache.values();
  }

  #following(store: ReflectorStore): ReflectorStore {
    return {
      beginList: () => {
        const list = store.beginList();
        return {
          add: (object) => {
            list.add(object);
          },
          commit: (version) => {
            list.commit(version);
            this.revision++;
          },
        };
      },
      upsert: (object) => {
        store.upsert(object);
        this.revision++;
      },
      remove: (object) => {
        store.remove(object);
        this.revision++;
      },
      bookmark: (version) => {
        store.bookmark(version);
      },
      setWatchError: (error) => {
        // When the cluster goes, every watch fails, and one warning is enough.
        if (error && this.watchErrors.size === 0)
          this.warn(`what is shown may be out of date: ${error.message}`);
        if (error) this.watchErrors.set(store, error.message);
        else this.watchErrors.delete(store);
      },
    };
  }
}
