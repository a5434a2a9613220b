import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { messageOf } from '../api/object.ts';
import { ClusterReader } from '../dashboard/cluster-reader.ts';
import { LiveViews } from '../dashboard/live-views.ts';
import { dashboardServer } from '../dashboard/server.ts';
import { every, systemClock } from '../kube/clock.ts';
import { loadConfig, type ConfigOptions } from '../kube/config.ts';
import { withClient } from './cluster.ts';
import { untilSignalled } from './signals.ts';
import { print, warn } from './terminal.ts';

export type DashboardOptions = ConfigOptions & { port: number; namespace?: string };

/** In milliseconds. */
const PROBE = { period: 2000, timeout: 5000 };

export async function dashboard(options: DashboardOptions): Promise<void> {
  const { port, namespace } = options;
  const page = new URL('../../dist/dashboard/page/', import.meta.url);
  if (!existsSync(new URL('main.js', page)))
    throw new Error(
      "the dashboard is not part of Berth's image; run it from the package or a clone, on your own machine",
    );
  const context = loadConfig(options).currentContext;

  await withClient(options, async (client) => {
    const views = new LiveViews(() => new ClusterReader(client, namespace, warn), systemClock);
    const token = randomBytes(18).toString('base64url');
    const server = dashboardServer({ views, token, about: { context, namespace }, page });
    try {
      // Whatever would keep every view from working is better said here than in a browser.
      await views.reader.overview();
      const address = await server.listen({ host: '127.0.0.1', port }).catch((cause: unknown) => {
        throw new Error(
          `cannot listen on port ${port}; choose another with --port, or 0 for any: ${messageOf(cause)}`,
          { cause },
        );
      });
      const { signal } = untilSignalled();
      print(`${address}/${token}/`);
      process.stderr.write(
        'Open that address in a browser. Whoever has it sees what you may. Ctrl-C ends it.\n',
      );
      await every(systemClock, PROBE.period, signal, async () => {
        views.noteProbe(
          await client
            .getPath('/version', { timeout: PROBE.timeout, signal })
            .then(() => undefined, messageOf),
        );
      });
    } finally {
      views.close();
      await server.close();
    }
  });
}
