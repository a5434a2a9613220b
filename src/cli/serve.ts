import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { hostname } from 'node:os';
import { collectDefaultMetrics } from 'prom-client';
import { admit } from '../admission/admit.ts';
import { createApiReader } from '../admission/api-reader.ts';
import { BUCKETS } from '../api/allowance-bucket.ts';
import type { Installation } from '../api/names.ts';
import { messageOf } from '../api/object.ts';
import { runControllers } from '../controllers/leader.ts';
import { hasCode } from '../kube/api-error.ts';
import { KubeClient } from '../kube/client.ts';
import { every, sleep, systemClock as clock } from '../kube/clock.ts';
import { loadConfig, type ConfigOptions } from '../kube/config.ts';
import { BERTH_VERSION, type Component } from '../kube/build-info.ts';
import { LeaderElector } from '../kube/leader-election.ts';
import { listAndWatch } from '../kube/reflector.ts';
import { apiStore } from '../ledger/api-store.ts';
import { ampleRoomOnly } from '../ledger/block.ts';
import { Ledger } from '../ledger/ledger.ts';
import { allowOnly, callerTrust } from '../server/callers.ts';
import { fromDirectory, selfManaged } from '../server/certificates.ts';
import { createHealth, listen } from '../server/health.ts';
import { expiryOf } from '../server/renewal.ts';
import { reportRefusal, sampleState } from '../server/reporting.ts';
import { checkPermissions, followServerVersion } from '../server/self-check.ts';
import { ServingCertificate } from '../server/serving-certificate.ts';
import { createWebhook } from '../server/webhook.ts';
import { View } from '../state/view.ts';
import { Watches } from '../state/watches.ts';
import { EventRecorder } from '../telemetry/events.ts';
import { createLogger } from '../telemetry/logger.ts';
import { createMetrics } from '../telemetry/metrics.ts';
import { PermissionLog } from '../telemetry/permission-log.ts';
import { untilSignalled } from './signals.ts';

export interface ServeOptions extends ConfigOptions, Installation {
  address?: string;
  port: number;
  metricsPort: number;
  tlsDir?: string;
  tlsHost?: string[];
  clientCa?: string;
  clientName?: string[];
  certificateLifetime: number;
  maxInFlight: number;
  blocks: boolean;
  shutdownDelay: number;
  logLevel: string;
}

export async function serve(options: ServeOptions): Promise<void> {
  const installation = { name: options.name, namespace: options.namespace };
  if (options.clientName && !options.clientCa) throw new Error('--client-name needs --client-ca');
  const terminated = untilSignalled();
  const running = new AbortController();
  const { signal } = running;
  setMaxListeners(0, signal);
  const log = createLogger(options.logLevel);
  const metrics = createMetrics();
  collectDefaultMetrics({ register: metrics.registry });

  const config = loadConfig(options);
  const permissions = new PermissionLog(log);
  const connect = (component: Component) =>
    new KubeClient(config, component, permissions.observe.bind(permissions));
  const [client, leaseClient] = [connect('webhook'), connect('leader-election')];
  const events = new EventRecorder(client, clock, log);
  const view = new View(installation, clock, log);
  const watches = new Watches(view, client, log);
  const identity = `${hostname()}_${randomUUID()}`;
  const ledger = new Ledger({
    view,
    store: apiStore(client, view),
    replica: identity,
    // A terminating replica takes no new block, which also makes it return the ones that it has.
    sizing: (free, amount) =>
      options.blocks && !terminated.signal.aborted ? ampleRoomOnly(free, amount) : 0n,
    onWrite(result) {
      metrics.bucketWrites.inc({ result });
    },
  });
  const admissionDeps = { view, ledger, apiReader: createApiReader(client) };

  const webhook = createWebhook({
    async admit(phase, review, timeLeft) {
      const response = await admit(phase, review, admissionDeps, timeLeft);
      reportRefusal(review, response, events, log);
      if (response.placed && !review.dryRun) metrics.placements.inc({ alignment: response.placed });
      return response;
    },
    isDraining: () => terminated.signal.aborted,
    maxInFlight: options.maxInFlight,
    tls: callerTrust(options.clientCa),
    metrics,
    log,
  });
  if (options.clientName) allowOnly(webhook.server, options.clientName);
  const hosts = options.tlsHost ?? [`${installation.name}.${installation.namespace}.svc`];
  const source = options.tlsDir
    ? fromDirectory(options.tlsDir)
    : selfManaged(client, clock, installation, { hosts, lifetime: options.certificateLifetime });
  const certificate = new ServingCertificate(source, clock, log, (pair) => {
    webhook.server.setSecureContext({ ...pair, ...callerTrust(options.clientCa) });
    metrics.certificateExpiry.set(expiryOf(pair.cert) / 1000);
  });

  let started = false;
  const health = createHealth({
    whyNotReady() {
      if (terminated.signal.aborted) return 'shutting down';
      if (!certificate.current) return 'waiting for a serving certificate';
      // Once started, a replica stays ready through API errors: its refusal explains them, and a refused
      // connection would not.
      started ||= watches.started;
      return started ? undefined : 'waiting for the first lists';
    },
    registry: metrics.registry,
    beforeScrape() {
      sampleState(metrics, view, ledger);
      metrics.missingPermissions.set(permissions.missing.size);
    },
  });

  let term: AbortSignal | undefined;
  const election = new LeaderElector({
    client: leaseClient,
    clock,
    installation,
    identity,
    lead(ended) {
      term = ended;
      setMaxListeners(0, ended);
      log.info('leading');
      metrics.leader.set(1);
      ended.addEventListener('abort', () => {
        log.info('no longer leading');
        metrics.leader.set(0);
      });
      void runControllers({ view, ledger, client, events, metrics, log, signal: ended });
    },
    onError(error) {
      if (!hasCode(error, 403)) log.warn({ cause: messageOf(error) }, 'leader election failed; will retry');
    },
  });

  await listen(webhook, options.address, options.port);
  await listen(health, options.address, options.metricsPort);
  log.info({ version: BERTH_VERSION, port: options.port, metricsPort: options.metricsPort }, 'listening');
  const tasks = Promise.all([
    certificate.run(signal),
    watches.run(signal),
    checkPermissions({ client, clock, signal }, installation, permissions),
    followServerVersion({ client, clock, signal }, metrics, log),
    every(clock, 1000, signal, () => listAndWatch(client, BUCKETS, ledger.bucketStore, { clock, signal })),
    every(clock, 250, signal, () => ledger.maintain(term?.aborted === false)),
    election.run(terminated.signal),
  ]);

  await Promise.race([terminated.promise, tasks]);
  log.info('draining');
  // EndpointSlices take a moment to drop this replica, and requests keep arriving until they have.
  await sleep(clock, options.shutdownDelay);
  await webhook.close();
  for (let tries = 0; ledger.hasBlocks && tries < 50; tries++) await sleep(clock, 100);
  running.abort();
  await Promise.all([tasks, health.close()]);
  for (const one of [client, leaseClient]) one.close();
}
