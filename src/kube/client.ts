import { setMaxListeners } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { z } from 'zod';
import { FIELD_MANAGER } from '../api/names.ts';
import { jsonObject, messageOf, type JsonObject } from '../api/object.ts';
import { typeMetaOf, type Resource } from '../api/resource.ts';
import { ApiError, ignoreCodes, type Action } from './api-error.ts';
import { userAgent, type Component } from './build-info.ts';
import { sleep, systemClock, type Clock } from './clock.ts';
import { actionAndPath, type RequestTarget } from './paths.ts';
import { readJson, readLines, warningsIn } from './response.ts';
import { parseRetryAfter, resendDelay, TIME_TO_ANSWER } from './retry-after.ts';
import { Transport, type Endpoint, type HttpRequest } from './transport.ts';

export interface CallOptions {
  query?: Record<string, string>;
  accept?: string;
  /** For the whole call, with any waits that `Retry-After` asks for. Each page of a list is a call. */
  timeout?: number;
  /**
   * Set it to false if the request could be out of date after a `Retry-After` wait. It then fails at once,
   * with `retryAfter` in its error.
   */
  resend?: boolean;
  signal?: AbortSignal;
  onWarning?: (text: string) => void;
}

interface ListOptions extends CallOptions, RequestTarget {
  pageSize?: number;
  /** Selects the objects of this name, in place of any other field selector. */
  onlyNamed?: string;
}

interface HttpCall extends CallOptions {
  method: string;
  body?: unknown;
  contentType?: string;
}

export interface Manifest extends JsonObject {
  metadata: { name?: string; namespace?: string } & JsonObject;
}

/** As `managedFields`, this clears them, and the API server then stops tracking field managers for the object. */
export const NO_MANAGED_FIELDS = [{}];

/** The `accept` of a list whose items have only their metadata. */
export const METADATA_LIST =
  'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json';

const DEFAULT_TIMEOUT = 15_000;
/** Half of client-go's. A smaller page is more often freed while it is young, which keeps the heap down during a list. */
const PAGE_SIZE = 250;
/**
 * A page of objects of the largest size would not fit in memory, so a response that passes this length is
 * dropped, and asked for again with a lower `limit`.
 */
const MAX_PAGE_LENGTH = 2 ** 24;
const MIN_PAGE_SIZE = 5;

const page = z.object({
  metadata: z.object({ resourceVersion: z.string().default(''), continue: z.string().optional() }),
  items: z.array(jsonObject).nullish(),
});
const watchEvent = z.object({ type: z.string(), object: jsonObject });
type WatchEvent = z.infer<typeof watchEvent>;

/** Raw JSON in and out: no field is dropped or converted. Every failure is an ApiError that names its action. */
export class KubeClient {
  readonly #transport: Transport;
  readonly #userAgent: string;
  readonly #closing = new AbortController();

  constructor(
    endpoint: Endpoint,
    component: Component,
    /** Called after each request, with its error if it failed. */
    private readonly observe?: (action: Action, error?: ApiError) => void,
    private readonly clock: Clock = systemClock,
  ) {
    setMaxListeners(0, this.#closing.signal);
    this.#transport = new Transport(endpoint);
    this.#userAgent = userAgent(component);
  }

  get(resource: Resource, target: RequestTarget, options?: CallOptions): Promise<JsonObject | undefined> {
    return ignoreCodes(
      this.#json(actionAndPath('get', resource, target), { method: 'GET', ...options }),
      404,
    );
  }

  /** For discovery and `/version`. */
  getPath(path: string, options?: CallOptions): Promise<JsonObject | undefined> {
    return ignoreCodes(
      this.#json([{ verb: 'get', group: '', resource: path }, path], { method: 'GET', ...options }),
      404,
    );
  }

  create(
    resource: Resource,
    object: Manifest,
    options?: CallOptions & { subresource?: string },
  ): Promise<JsonObject> {
    const { namespace, name } = object.metadata;
    const subresource = options?.subresource;
    const where = actionAndPath(
      'create',
      resource,
      subresource ? { namespace, name, subresource } : { namespace },
    );
    return this.#json(where, { method: 'POST', body: { ...typeMetaOf(resource), ...object }, ...options });
  }

  /** The object's resourceVersion is the precondition. */
  update(
    resource: Resource,
    object: Manifest,
    options?: CallOptions & { subresource?: string },
  ): Promise<JsonObject> {
    const where = actionAndPath('update', resource, {
      ...object.metadata,
      subresource: options?.subresource,
    });
    return this.#json(where, { method: 'PUT', body: { ...typeMetaOf(resource), ...object }, ...options });
  }

  /** An array is a JSON patch, and an object a merge patch. A strategic one merges the lists of a built-in kind by key. */
  patch(
    resource: Resource,
    target: RequestTarget,
    body: object,
    options?: CallOptions & { isStrategic?: boolean },
  ): Promise<JsonObject> {
    const merge = options?.isStrategic ? 'strategic-merge' : 'merge';
    const contentType = `application/${Array.isArray(body) ? 'json' : merge}-patch+json`;
    return this.#json(actionAndPath('patch', resource, target), {
      method: 'PATCH',
      body,
      contentType,
      ...options,
    });
  }

  /** Server-side apply, which takes over any field in conflict. */
  apply(resource: Resource, object: Manifest, options?: CallOptions): Promise<JsonObject> {
    return this.#json(actionAndPath('patch', resource, object.metadata), {
      ...options,
      method: 'PATCH',
      body: { ...typeMetaOf(resource), ...object },
      contentType: 'application/apply-patch+yaml',
      query: { fieldManager: FIELD_MANAGER, force: 'true', ...options?.query },
    });
  }

  /** Gives `undefined` for an object that is already gone. `body` is a DeleteOptions. */
  delete(
    resource: Resource,
    target: RequestTarget,
    body?: JsonObject,
    options?: CallOptions,
  ): Promise<JsonObject | undefined> {
    return ignoreCodes(
      this.#json(actionAndPath('delete', resource, target), { method: 'DELETE', body, ...options }),
      404,
    );
  }

  /**
   * Lists a kind page by page, calls `visit` for each item, and returns the list's resourceVersion. Items
   * have no `kind`.
   */
  async forEach(
    resource: Resource,
    visit: (item: JsonObject) => void,
    options: ListOptions = {},
  ): Promise<string> {
    const { pageSize = PAGE_SIZE, onlyNamed } = options;
    const where = actionAndPath('list', resource, options);
    if (onlyNamed) where[0].onlyNamed = onlyNamed;
    const selection = { ...options.query, ...(onlyNamed && { fieldSelector: `metadata.name=${onlyNamed}` }) };
    for (let next = '', limit = pageSize; ;) {
      const query = { ...selection, limit: String(limit), ...(next && { continue: next }) };
      const call = { timeout: 60_000, ...options, method: 'GET', query };
      const maxLength = limit > MIN_PAGE_SIZE ? MAX_PAGE_LENGTH : Infinity;
      const body = await this.#call(where, call, (response) => readJson(response, maxLength));
      if (body === undefined) {
        limit = Math.max(MIN_PAGE_SIZE, Math.floor(limit / 10));
        continue;
      }
      const { metadata, items } = page.parse(body);
      items?.forEach(visit);
      if (!metadata.continue) return metadata.resourceVersion;
      next = metadata.continue;
      limit = Math.min(pageSize, limit * 2);
    }
  }

  async list(resource: Resource, options?: ListOptions): Promise<JsonObject[]> {
    const items: JsonObject[] = [];
    await this.forEach(resource, (item) => items.push(item), options);
    return items;
  }

  /**
   * Runs until the server ends the watch. An ERROR event is thrown. It is never sent again, because its caller must
   * learn at once that its cache is falling behind.
   */
  watch(
    resource: Resource,
    options: CallOptions & RequestTarget,
    listener: { opened?: () => void; event: (event: WatchEvent) => void },
  ): Promise<void> {
    const where = actionAndPath('watch', resource, options);
    const call = { ...options, resend: false, method: 'GET', query: { ...options.query, watch: 'true' } };
    return this.#call(where, call, async (response) => {
      listener.opened?.();
      await readLines(response, (line) => {
        const event = watchEvent.parse(JSON.parse(line));
        if (event.type === 'ERROR') throw ApiError.fromStatus(where[0], 500, event.object);
        listener.event(event);
      });
    });
  }

  close(): void {
    this.#closing.abort();
    this.#transport.close();
  }

  #json(where: [Action, string], call: HttpCall): Promise<JsonObject> {
    return this.#call(where, call, async (response) => jsonObject.parse(await readJson(response)));
  }

  async #call<T>(
    [action, path]: [Action, string],
    call: HttpCall,
    read: (response: IncomingMessage) => Promise<T>,
  ) {
    const { method, query, body, contentType = 'application/json', timeout = DEFAULT_TIMEOUT, signal } = call;
    const text = body === undefined ? undefined : JSON.stringify(body);
    const content = text && {
      'content-type': contentType,
      'content-length': String(Buffer.byteLength(text)),
    };
    const request = {
      method,
      path: query ? `${path}?${new URLSearchParams(query).toString()}` : path,
      headers: { 'user-agent': this.#userAgent, accept: call.accept ?? 'application/json', ...content },
      body: text,
      timeout,
      signal,
    };
    try {
      const response = await this.#send(action, request, call);
      this.observe?.(action);
      return await read(response);
    } catch (cause) {
      const error = cause instanceof ApiError ? cause : new ApiError(action, 0, messageOf(cause));
      if (!signal?.aborted) this.observe?.(action, error);
      throw error;
    }
  }

  /** Gives a successful response. It sends the request again as `Retry-After` asks, but never past its timeout. */
  async #send(action: Action, request: HttpRequest, { onWarning, resend = true }: CallOptions) {
    const { method, signal } = request;
    const deadline = this.clock.monotonic() + request.timeout;
    for (let resends = 0, { timeout } = request; ; resends++) {
      const response = await this.#transport.send({ ...request, timeout });
      if (onWarning) for (const text of warningsIn(response)) onWarning(text);
      const code = response.statusCode ?? 0;
      if (code < 300) return response;

      const retryAfter = parseRetryAfter(response.headers['retry-after']);
      const error = ApiError.fromStatus(action, code, await readJson(response), retryAfter);
      const delay = resendDelay(error, { method, resends, timeLeft: deadline - this.clock.monotonic() });
      if (!resend || delay === undefined) throw error;
      const stop = signal ? AbortSignal.any([signal, this.#closing.signal]) : this.#closing.signal;
      await sleep(this.clock, delay, stop);
      // A timer fires late in a process that was paused.
      timeout = deadline - this.clock.monotonic();
      if (stop.aborted || timeout < TIME_TO_ANSWER) throw error;
    }
  }
}
