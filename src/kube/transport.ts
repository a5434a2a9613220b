import { setMaxListeners } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { urlToHttpOptions } from 'node:url';
import { isDeepStrictEqual } from 'node:util';
import { HttpProxyAgent } from 'http-proxy-agent';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { SocksProxyAgent } from 'socks-proxy-agent';
import type { CredentialCache, Credentials } from './credential-cache.ts';

export interface Endpoint {
  server: URL;
  proxy?: URL;
  credentials: CredentialCache;
}

export interface HttpRequest {
  method: string;
  path: string;
  headers: Record<string, string>;
  body?: string;
  /** For the whole exchange, the response's body included. */
  timeout: number;
  signal?: AbortSignal;
}

/** Below the API server's idle timeout of 90 s, so that it never closes a connection as it is reused. */
const IDLE_TIMEOUT = 60_000;

/** Go trusts whichever certificate it is given as an authority, even an intermediate one. */
const AS_IN_GO = { allowPartialTrustChain: true };

/** `closing` ends the connections that still wait for a proxy's answer, which an agent does not. */
function createAgent({ server, proxy }: Endpoint, tls: Credentials['tls'], closing: AbortSignal): http.Agent {
  const options = { keepAlive: true, timeout: IDLE_TIMEOUT };
  const isSecure = server.protocol === 'https:';
  if (!proxy) return isSecure ? new https.Agent(options) : new http.Agent(options);
  // This agent's `timeout` would also end a quiet watch.
  if (proxy.protocol === 'socks5h:') return new SocksProxyAgent(proxy, { keepAlive: true });
  // As in client-go, the cluster's TLS settings also serve for an https proxy.
  const toProxy = { ...options, ...tls, ...AS_IN_GO, signal: closing };
  return isSecure ? new HttpsProxyAgent(proxy, toProxy) : new HttpProxyAgent(proxy, toProxy);
}

/** Keep-alive connections to one server. */
export class Transport {
  readonly #target: http.RequestOptions;
  #pool?: { tls: Credentials['tls']; agent: http.Agent; closing: AbortController };

  constructor(private readonly endpoint: Endpoint) {
    this.#target = urlToHttpOptions(endpoint.server);
  }

  async send(request: HttpRequest): Promise<IncomingMessage> {
    const credentials = await this.endpoint.credentials.get();
    const response = await this.#exchange(credentials, request);
    if (response.statusCode === 401) this.endpoint.credentials.refuse(credentials);
    return response;
  }

  close(): void {
    this.#pool?.agent.destroy();
    this.#pool?.closing.abort();
    this.#pool = undefined;
  }

  #agentFor(tls: Credentials['tls']): http.Agent {
    if (!this.#pool || !isDeepStrictEqual(this.#pool.tls, tls)) {
      const closing = new AbortController();
      setMaxListeners(0, closing.signal);
      this.#pool = { tls, closing, agent: createAgent(this.endpoint, tls, closing.signal) };
    }
    return this.#pool.agent;
  }

  #exchange({ tls, headers }: Credentials, request: HttpRequest): Promise<IncomingMessage> {
    const { server, proxy } = this.endpoint;
    const { method, body, timeout, signal } = request;
    const options = {
      ...this.#target,
      ...tls,
      ...AS_IN_GO,
      agent: this.#agentFor(tls),
      method,
      path: server.pathname.replace(/\/$/, '') + request.path,
      headers: { ...headers, ...request.headers },
      signal,
    };
    return new Promise((resolve, reject) => {
      let response: IncomingMessage | undefined;
      const outgoing = (server.protocol === 'https:' ? https : http).request(options, (incoming) => {
        resolve((response = incoming));
      });
      // A request that still waits for a proxy has no socket, and so emits no error when it is destroyed.
      const fail = (error: Error) => {
        clearTimeout(timer);
        (response ?? outgoing).destroy(error);
        reject(
          proxy ? new Error(`${error.message}, through the proxy ${proxy.host}`, { cause: error }) : error,
        );
      };
      const timer = setTimeout(() => {
        fail(new Error(`no answer in ${Math.round(timeout / 100) / 10} s`));
      }, timeout);
      outgoing.on('close', () => {
        clearTimeout(timer);
      });
      // The agent would pass a proxy's refusal off as the API server's answer.
      outgoing.on('proxyConnect', ({ statusCode }: { statusCode?: number }) => {
        if (statusCode && statusCode !== 200) fail(new Error(`CONNECT was refused with HTTP ${statusCode}`));
      });
      // With a string for a body, Node would write the headers as UTF-8 too, and so encode them twice.
      outgoing.on('error', fail).end(body && Buffer.from(body));
    });
  }
}
