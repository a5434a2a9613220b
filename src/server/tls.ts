import type { Server } from 'node:tls';
import type { Installation } from '../api/names.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Clock } from '../kube/clock.ts';
import { ContestLog } from '../telemetry/contest-log.ts';
import type { FailureLog } from '../telemetry/failure-log.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import { BundleInjector } from './bundle-injector.ts';
import { allowOnly, callerTrust } from './client-certificates.ts';
import { fromDirectory, selfManaged } from './certificates.ts';
import { expiryOf } from './renewal.ts';
import { ServingCertificate } from './serving-certificate.ts';

/** The TLS flags of `berth serve`. */
export interface TlsOptions {
  tlsDir?: string;
  tlsHost?: string[];
  clientCa?: string;
  clientName?: string[];
  certificateLifetime: number;
}

interface TlsDeps {
  client: KubeClient;
  installation: Installation;
  clock: Clock;
  metrics: Metrics;
  log: Logger;
  failures: FailureLog;
}

/** Sets which callers a server accepts, and returns the loop that keeps its certificate current. */
export function serveTls(
  server: Server,
  options: TlsOptions,
  { client, installation, clock, metrics, log, failures }: TlsDeps,
): ServingCertificate {
  if (options.clientName) allowOnly(server, options.clientName);
  const hosts = options.tlsHost ?? [`${installation.name}.${installation.namespace}.svc`];
  const injector = new BundleInjector(installation.name, {
    client,
    clock,
    contests: new ContestLog(log, metrics),
  });
  const renewal = { hosts, lifetime: options.certificateLifetime };
  const source = options.tlsDir
    ? fromDirectory(options.tlsDir)
    : selfManaged(client, clock, installation, renewal, (bundle) => injector.inject(bundle));
  return new ServingCertificate(
    source,
    () => callerTrust(options.clientCa),
    { clock, log, failures },
    (pair, trust) => {
      server.setSecureContext({ ...pair, ...trust });
      metrics.certificateExpiry.set(expiryOf(pair.cert) / 1000);
    },
  );
}
