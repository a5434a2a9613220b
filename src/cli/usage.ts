import { setMaxListeners } from 'node:events';
import { suggestion } from '../api/text.ts';
import { every, systemClock } from '../kube/clock.ts';
import type { ConfigOptions } from '../kube/config.ts';
import { Sources } from '../operations/sources.ts';
import { UsageReader } from '../operations/usage.ts';
import { withClient } from './cluster.ts';
import { printData, type OutputOptions } from './output.ts';
import { untilSignalled } from './signals.ts';
import { print, warn } from './terminal.ts';
import { renderUsage } from './usage-tables.ts';

export type UsageOptions = ConfigOptions & OutputOptions & { namespace?: string; watch?: boolean };

const REFRESH = 1000;
/** The Lease is not watched, and grants start and end with no event. */
const RESYNC = 30_000;

export function usage(consumer: string | undefined, options: UsageOptions): Promise<void> {
  return withClient(options, async (client) => {
    const { namespace, watch, output } = options;
    const signal = watch ? untilSignalled().signal : undefined;
    // Each kind's watch listens for it.
    if (signal) setMaxListeners(0, signal);
    const sources = new Sources(client, warn, signal);
    const reader = new UsageReader(client, warn, sources, namespace);
    const shown = { revision: -1, at: 0, text: '' };
    const show = async () => {
      if (sources.revision === shown.revision && systemClock.monotonic() - shown.at < RESYNC) return;
      Object.assign(shown, { revision: sources.revision, at: systemClock.monotonic() });
      const { buckets, shares, alsoWaiting, incomplete, notes, unattributed, ungoverned, consumers } =
        await reader.report(consumer);
      if (consumer !== undefined && buckets.length === 0 && !watch) {
        const isElsewhere =
          namespace !== undefined && consumers.includes(consumer.slice(consumer.indexOf('/') + 1));
        throw new Error(
          isElsewhere
            ? `the namespace ${namespace} pays into no bucket of "${consumer}"`
            : `no bucket belongs to "${consumer}"${suggestion(consumer, consumers)}`,
        );
      }
      const data = {
        buckets,
        ...(shares.length > 0 && { shares }),
        ...(alsoWaiting.length > 0 && { alsoWaiting }),
        ...(incomplete.length > 0 && { incomplete }),
        ...(unattributed.length > 0 && { unattributed }),
        ...(ungoverned.length > 0 && { ungoverned }),
        ...(notes.length > 0 && { notes }),
      };
      // On a terminal the ages are kept current too.
      const redraws = watch && !output && process.stdout.isTTY;
      if (JSON.stringify(data) === shown.text && !redraws) return;
      if (redraws) console.clear();
      else if (shown.text) print(output === 'yaml' ? '---' : '');
      shown.text = JSON.stringify(data);
      if (output) printData(data, output);
      else print(renderUsage(data, namespace));
    };
    await (signal ? every(systemClock, REFRESH, signal, show) : show());
  });
}
