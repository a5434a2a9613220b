import { networkInterfaces } from 'node:os';
import { fastify } from 'fastify';
import type { Registry } from 'prom-client';
import { printable } from '../api/text.ts';
import { withoutTeams } from '../telemetry/metrics.ts';

export interface HealthOptions {
  /** Why the process should get no traffic, or `undefined` if it should. */
  whyNotReady(): string | undefined;
  /** What is wrong, whether or not the process is ready. Each is a line of `/readyz`. */
  problems?(): string[];
  registry: Registry;
  beforeScrape?(): void;
  /** Why a caller may not read the series that name teams. The agent has none, and leaves this out. */
  whyNoTeamMetrics?(address: string | undefined): Promise<string | undefined>;
}

/** Liveness, readiness and metrics, over plain HTTP on a port of their own. */
export function createHealth(options: HealthOptions) {
  const app = fastify({ forceCloseConnections: true });
  app.get('/healthz', () => 'ok\n');
  app.get('/readyz', (_, reply) => {
    const reason = options.whyNotReady();
    const problems = options.problems?.() ?? [];
    const lines = [reason ?? (problems.length > 0 ? 'ready, but not in sync' : 'ok'), ...problems];
    return reply.code(reason === undefined ? 200 : 503).send(`${lines.map(printable).join('\n')}\n`);
  });
  app.get('/metrics', async ({ socket }, reply) => {
    const { registry } = options;
    const why = await options.whyNoTeamMetrics?.(socket.remoteAddress);
    options.beforeScrape?.();
    void reply.type(registry.contentType);
    if (why === undefined) return registry.metrics();
    return `# Series that name teams are left out: ${printable(why)}\n${await withoutTeams(registry).metrics()}`;
  });
  return app;
}

interface Listener {
  listen(options: { host: string; port: number }): Promise<unknown>;
}

/** With no address, listens on all of both families, or of IPv4 alone on a node that has IPv6 turned off. */
export async function listen(app: Listener, address: string | undefined, port: number): Promise<void> {
  const hasIpv6 = Object.values(networkInterfaces()).some((all) =>
    all?.some(({ family }) => family === 'IPv6'),
  );
  await app.listen({ host: address ?? (hasIpv6 ? '::' : '0.0.0.0'), port });
}
