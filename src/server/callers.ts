import { LRUCache } from 'lru-cache';
import { exemptNamespaces } from '../api/names.ts';
import { nameKey, POD } from '../api/resource.ts';
import { isAllowed, serviceAccountUser } from '../kube/access.ts';
import type { KubeClient } from '../kube/client.ts';
import { kindsNotSynced, type NotSynced } from '../state/not-synced.ts';
import type { AddressedPod } from '../state/pod-addresses.ts';
import type { View } from '../state/view.ts';
import type { FailureLog } from '../telemetry/failure-log.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { Metrics } from '../telemetry/metrics.ts';

interface CallersDeps {
  view: View;
  client: KubeClient;
  metrics: Metrics;
  log: Logger;
  failures: FailureLog;
}

type TenantPod = AddressedPod & { serviceAccount: string };

/** The chart's value. `berth doctor` knows a refusal by this word. */
export const TRUSTED_NAMESPACES = 'trustedNamespaces';

const GET_METRICS = { verb: 'get', group: '', resource: '/metrics' };
/** How long the answer to a SubjectAccessReview is used. */
const ACCESS_TTL = 30_000;
/** Half of Prometheus's default timeout, so that a scrape still gets the other series. */
const ACCESS_TIMEOUT = 5000;
/** How often the refusals of one namespace are logged, for each port. */
const LOG_PERIOD = 60_000;
/** Node has no address for a caller that has reset its connection, though its request may still be read. */
const NO_ADDRESS = 'the connection is closed';

/**
 * Keeps tenants' pods from the webhook and from other teams' metrics. Neither the API server nor a usual Prometheus
 * sends credentials, so this goes by the address that a request comes from. SECURITY.md says what that cannot prove.
 */
export class Callers {
  readonly #trusted: ReadonlySet<string>;
  readonly #access = new LRUCache<string, { askedAt: number; allowed: Promise<boolean> }>({ max: 1024 });
  readonly #loggedAt = new LRUCache<string, number>({ max: 1024 });

  constructor(
    trustedNamespaces: readonly string[],
    private readonly deps: CallersDeps,
  ) {
    this.#trusted = new Set([...exemptNamespaces(deps.view.installation), ...trustedNamespaces]);
    for (const port of ['webhook', 'metrics']) deps.metrics.refusedCallers.inc({ port }, 0);
  }

  /** Set until pods have been listed once, since any caller could be one. If their watch fails later, the last addresses serve. */
  get whyUnidentified(): NotSynced | undefined {
    const { view } = this.deps;
    return view.kinds.get(POD)?.hasSynced ? undefined : kindsNotSynced(view.kinds, [POD]);
  }

  /** Why this address may not call the webhook, or `undefined` if it may. */
  whyNoWebhook(address: string | undefined): string | undefined {
    if (address === undefined) return NO_ADDRESS;
    const [pod] = this.#tenantPodsAt(address);
    if (!pod) return undefined;
    const why = `Berth answers only the API server, and this call came from a pod in the namespace ${pod.namespace}; if the API server calls through that pod, add the namespace to the chart's ${TRUSTED_NAMESPACES}`;
    this.#report('webhook', pod, address, why);
    return why;
  }

  /** Why this address may not read the series that name teams, or `undefined` if it may. */
  async whyNoTeamMetrics(address: string | undefined): Promise<string | undefined> {
    if (address === undefined) return NO_ADDRESS;
    const unidentified = this.whyUnidentified;
    if (unidentified) return `Berth cannot tell which callers are pods: ${unidentified.message}`;
    for (const pod of this.#tenantPodsAt(address)) {
      if (await this.#mayGetMetrics(pod)) continue;
      const why = `the ServiceAccount ${pod.namespace}/${pod.serviceAccount} is not known to have the ClusterRole rule {nonResourceURLs: [/metrics], verbs: [get]}`;
      this.#report('metrics', pod, address, why);
      return why;
    }
    return undefined;
  }

  #tenantPodsAt(address: string): TenantPod[] {
    return this.deps.view.addresses
      .at(address)
      .filter(
        (pod): pod is TenantPod => pod.serviceAccount !== undefined && !this.#trusted.has(pod.namespace),
      );
  }

  /** While the API server does not answer, the last answer stands, so that an outage costs Prometheus no series. */
  #mayGetMetrics({ namespace, serviceAccount: name }: TenantPod): Promise<boolean> {
    const { view, client, failures } = this.deps;
    const now = view.clock.monotonic();
    const user = serviceAccountUser({ namespace, name });
    const last = this.#access.get(user.username);
    if (last && now - last.askedAt < ACCESS_TTL) return last.allowed;
    const allowed = isAllowed(client, GET_METRICS, user, { timeout: ACCESS_TIMEOUT }).catch(
      (error: unknown) => {
        failures.report('metrics-access', error);
        return last?.allowed ?? false;
      },
    );
    this.#access.set(user.username, { askedAt: now, allowed });
    return allowed;
  }

  #report(port: 'webhook' | 'metrics', pod: TenantPod, address: string, cause: string): void {
    const { view, metrics, log } = this.deps;
    metrics.refusedCallers.inc({ port });
    const [key, now] = [`${port}/${pod.namespace}`, view.clock.monotonic()];
    if (now - (this.#loggedAt.get(key) ?? -Infinity) < LOG_PERIOD) return;
    this.#loggedAt.set(key, now);
    log.warn(
      { pod: nameKey(pod), address, cause },
      port === 'webhook' ? 'refused a call from a pod' : "left teams' series out of a pod's scrape",
    );
  }
}
