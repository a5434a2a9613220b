import stringWidth from 'string-width';
import { ONE_UNIT, parseAmount, type DisplayUnit } from '../api/quantity.ts';
import { printable, suggestion } from '../api/text.ts';
import { every, systemClock } from '../kube/clock.ts';
import type { ConfigOptions } from '../kube/config.ts';
import { readUsage } from '../operations/usage.ts';
import type { BucketUsage } from '../reports/usage.ts';
import { withClient } from './cluster.ts';
import { printData, type OutputOptions } from './output.ts';
import { untilSignalled } from './signals.ts';
import { paint, print, warn } from './terminal.ts';

export type UsageOptions = ConfigOptions & OutputOptions & { namespace?: string; watch?: boolean };

const BAR = 20;
const REFRESH = 2000;

const toNumber = (amount: string | number) => Number(parseAmount(amount)) / Number(ONE_UNIT);

function human(amount: string | number, unit: DisplayUnit): string {
  const value = toNumber(amount);
  const power = unit === 'Bytes' && value >= 1024 ? Math.min(6, Math.floor(Math.log2(value) / 10)) : 0;
  return power === 0
    ? String(value)
    : `${Number((value / 1024 ** power).toFixed(1))}${'KMGTPE'.charAt(power - 1)}i`;
}

function bar({ used, limit }: BucketUsage): string {
  const share = toNumber(used) === 0 ? 0 : toNumber(used) / toNumber(limit);
  const filled = Math.min(BAR, Math.ceil(share * BAR));
  return (
    paint(share > 1 ? 'red' : share >= 0.9 ? 'yellow' : 'green', '█'.repeat(filled)) +
    '░'.repeat(BAR - filled) +
    (share > 1 ? ' over' : '')
  );
}

function table(rows: string[][]): string {
  const width = (cell = '') => stringWidth(cell);
  const widths = rows[0]?.map((_, i) => rows.reduce((most, row) => Math.max(most, width(row[i])), 0)) ?? [];
  return rows
    .map((row) =>
      row
        .map((cell, i) => cell + ' '.repeat((widths[i] ?? 0) - width(cell)))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

export function renderUsage(buckets: readonly BucketUsage[]): string {
  if (buckets.length === 0)
    return 'There are no buckets yet. One appears when a ResourceGrant names it, or something uses it.';
  const section = (
    head: string[],
    rowsOf: (bucket: BucketUsage, show: (amount: string | number) => string) => string[][],
  ) => {
    const rows = buckets.flatMap((bucket) => rowsOf(bucket, (amount) => human(amount, bucket.unit)));
    return rows.length > 0 ? [table([head, ...rows])] : [];
  };
  return [
    ...section(['CONSUMER', 'TYPE', 'USAGE', 'USED', 'LIMIT', 'QUEUED', 'NEXT TO EXPIRE'], (bucket, show) => {
      const { consumer, resourceType, used, limit, queued, nextExpiry: next } = bucket;
      const expiry = next ? `${show(next.amount)} at ${next.at} (${next.grant})` : '-';
      return [
        [
          printable(`${consumer.kind}/${consumer.name}`),
          printable(resourceType),
          bar(bucket),
          ...[used, limit, queued].map(show),
          printable(expiry),
        ],
      ];
    }),
    ...section(['HELD BY', 'TYPE', 'AMOUNT'], ({ holders = [], resourceType }, show) =>
      holders.map(({ kind, namespace, name, amount }) =>
        [`${kind} ${namespace}/${name}`, resourceType, show(amount)].map(printable),
      ),
    ),
    ...section(
      ['WAITING', 'POSITION', 'PODS', 'TYPE', 'AMOUNT', 'WHY'],
      ({ waiting = [], resourceType }, show) =>
        waiting.map(({ namespace, kind, name, position, pods, amount, reason }) =>
          [
            `${kind} ${namespace}/${name}`,
            String(position),
            String(pods),
            resourceType,
            show(amount),
            reason,
          ].map(printable),
        ),
    ),
  ].join('\n\n');
}

export function usage(consumer: string | undefined, options: UsageOptions): Promise<void> {
  return withClient(options, async (client) => {
    let shown = '';
    const show = async () => {
      const { buckets, consumers } = await readUsage(client, warn, consumer, options.namespace);
      if (consumer !== undefined && buckets.length === 0 && !options.watch)
        throw new Error(`no bucket belongs to "${consumer}"${suggestion(consumer, consumers)}`);
      if (JSON.stringify(buckets) === shown) return;
      if (options.watch && !options.output && process.stdout.isTTY) console.clear();
      else if (shown) print(options.output === 'yaml' ? '---' : '');
      shown = JSON.stringify(buckets);
      if (options.output) printData({ buckets }, options.output);
      else print(renderUsage(buckets));
    };
    await (options.watch ? every(systemClock, REFRESH, untilSignalled().signal, show) : show());
  });
}
