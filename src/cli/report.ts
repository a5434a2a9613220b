import { dateOf, DAY, timeOf } from '../api/calendar.ts';
import { pluralize, printable } from '../api/text.ts';
import { systemClock } from '../kube/clock.ts';
import type { ConfigOptions } from '../kube/config.ts';
import { csvHead, csvRows, headOf } from '../metering/report-csv.ts';
import { describeEstimate } from '../metering/report-gaps.ts';
import { parseRange, type RangeOptions } from '../metering/report-request.ts';
import { describeGap } from '../metering/report.ts';
import { openReport, type Report } from '../operations/report.ts';
import { withClient } from './cluster.ts';
import { escapeControls } from './output.ts';
import { table } from './table.ts';
import { note, print, warn, write } from './terminal.ts';

export type ReportOptions = ConfigOptions & RangeOptions & { by: string; output: 'table' | 'csv' | 'json' };

/** A report that takes less than this, in milliseconds, shows no progress. */
const QUICK = 1000;

/** Costs in two currencies are never added up, and a CSV has no column to tell them apart. */
async function printCsv(report: Report): Promise<void> {
  const currencies = new Set<string>();
  await write(csvHead(report.columns));
  for await (const rows of report.batches()) {
    for (const { cost, currency } of rows) if (cost) currencies.add(currency || 'none');
    await write(csvRows(rows));
  }
  if (currencies.size > 1)
    warn(
      `the costs are in several currencies (${[...currencies].join(', ')}); -o json gives that of each row`,
    );
}

async function printJson(report: Report): Promise<void> {
  const { columns, range, until, observedUntil } = report;
  const head = {
    from: dateOf(range.firstDay),
    to: dateOf(range.lastDay),
    asOf: timeOf(until),
    observedUntil: timeOf(observedUntil),
  };
  await write(`${JSON.stringify(head, null, 2).slice(0, -2)},\n  "rows": [`);
  let separator = '';
  for await (const rows of report.batches()) {
    for (const { values, resourceType, hours, cost, currency } of rows) {
      const row = {
        ...Object.fromEntries(columns.map((column, i) => [column, values[i]])),
        resourceType,
        hours: Number(hours),
        cost: cost === undefined ? null : Number(cost),
        ...(currency && { currency }),
      };
      await write(`${separator}\n    ${escapeControls(JSON.stringify(row))}`);
      separator = ',';
    }
  }
  await write(`${separator && '\n  '}],\n${JSON.stringify({ gaps: report.gaps }, null, 2).slice(2)}\n`);
}

/** Two decimals, or enough to show that it is not nothing. */
const rounded = (text: string): string =>
  Number(text) >= 0.095 || Number(text) === 0
    ? Number(text).toFixed(2)
    : String(Number(Number(text).toPrecision(2)));

async function printTable(report: Report): Promise<void> {
  const lines: string[][] = [];
  for await (const rows of report.batches())
    for (const { values, resourceType, hours, cost, currency } of rows)
      lines.push(
        [
          ...values.map((value) => String(value) || '-'),
          resourceType,
          rounded(hours),
          cost ? `${rounded(cost)} ${currency}` : '-',
        ].map(printable),
      );
  const { range, since } = report;
  const dates = `from ${dateOf(range.firstDay)} to ${dateOf(range.lastDay)}`;
  print(
    lines.length > 0
      ? table([
          headOf(report.columns).map((name) => name.replace('resourceType', 'type').toUpperCase()),
          ...lines,
        ])
      : `No device was used ${dates}. Metering began at ${timeOf(since)}.`,
  );
}

export function report(options: ReportOptions): Promise<void> {
  const rangeFrom = parseRange(options);
  return withClient(options, async (client) => {
    let shownAt = systemClock.monotonic();
    const opened = await openReport(client, {
      rangeFrom,
      by: options.by,
      now: Math.floor(systemClock.now() / 1000),
      onProgress(done, months) {
        if (done === months || systemClock.monotonic() - shownAt < QUICK) return;
        shownAt = systemClock.monotonic();
        process.stderr.write(`read ${done} of ${pluralize(months, 'month')}\n`);
      },
    });
    await { table: printTable, csv: printCsv, json: printJson }[options.output](opened);
    if (opened.since > opened.range.firstDay * DAY)
      note(`nothing was counted before ${timeOf(opened.since)}`);
    const estimate = describeEstimate(opened);
    if (estimate !== undefined) note(`this is ${estimate}`);
    for (const gap of opened.gaps) warn(describeGap(gap));
  });
}
