import { DAY, secondsOf } from '../api/calendar.ts';
import { JOB_COLUMNS } from '../api/job-row.ts';
import { NAMESPACES } from '../api/resource.ts';
import { printable } from '../api/text.ts';
import { describeJobGap } from '../history/gaps.ts';
import { JOBS_CSV_HEAD, jobsCsvRows } from '../history/jobs-csv.ts';
import type { JobsReport, ListedJob } from '../history/listing.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { systemClock } from '../kube/clock.ts';
import type { ConfigOptions } from '../kube/config.ts';
import { parseDays } from '../metering/report-request.ts';
import { openJobs } from '../operations/jobs.ts';
import { withClient } from './cluster.ts';
import { escapeControls } from './output.ts';
import { table } from './table.ts';
import { note, warn, write } from './terminal.ts';

export interface JobsOptions extends ConfigOptions {
  from?: string;
  to?: string;
  namespace?: string;
  user?: string;
  output: 'table' | 'csv' | 'json';
}

interface Listing {
  batches: Iterable<ListedJob[]>;
  report: JobsReport;
  namespace?: string;
  /** In seconds since the epoch. */
  now: number;
}

async function printCsv({ batches }: Listing): Promise<void> {
  await write(JOBS_CSV_HEAD);
  for (const rows of batches) await write(jobsCsvRows(rows));
}

const JSON_KEYS = [...JOB_COLUMNS, 'ended', 'expectedStart'];

async function printJson({ batches, report }: Listing): Promise<void> {
  await write('{\n  "rows": [');
  let separator = '';
  for (const rows of batches) {
    if (rows.length === 0) continue;
    await write(
      separator + rows.map((row) => `\n    ${escapeControls(JSON.stringify(row, JSON_KEYS))}`).join(),
    );
    separator = ',';
  }
  await write(`${separator && '\n  '}],\n${escapeControls(JSON.stringify(report, null, 2)).slice(2)}\n`);
}

const UNITS = Object.entries({ d: DAY, h: 3600, m: 60, s: 1 });

/** In its two largest units, such as `3h5m`. */
function lengthOf(seconds: number): string {
  const counts = UNITS.map(([unit, size], i) => ({
    unit,
    count: Math.floor((seconds % (UNITS[i - 1]?.[1] ?? Infinity)) / size),
  }));
  const first = counts.findIndex(({ count }) => count > 0);
  const shown = first < 0 ? [] : counts.slice(first, first + 2).filter(({ count }) => count > 0);
  return shown.map(({ unit, count }) => `${count}${unit}`).join('') || '0s';
}

/** `now` is in seconds since the epoch. The columns that say nothing of any of these rows are left out. */
export function jobsTable(rows: readonly ListedJob[], now: number, showsNamespace: boolean): string {
  const waitOf = ({ submitted, started, ended }: ListedJob) => {
    const until = started ?? ended;
    return Math.max(0, (until === undefined ? now : secondsOf(until)) - secondsOf(submitted));
  };
  const whyOf = ({ reason, expectedStart }: ListedJob) =>
    [reason, expectedStart && `expected to start at ${expectedStart}`].filter(Boolean).join('; ');
  const columns: [head: string, cellOf: (row: ListedJob) => string | undefined, isShown?: boolean][] = [
    ['NAMESPACE', (row) => row.namespace, showsNamespace],
    ['JOB', ({ kind, name }) => `${kind}/${name}`],
    ['USER', (row) => row.user, rows.some(({ user }) => user)],
    ['PODS', (row) => String(row.pods)],
    ['GPUS', (row) => String(row.gpus)],
    ['MODEL', (row) => row.model, rows.some(({ model }) => model)],
    ['SUBMITTED', (row) => row.submitted],
    ['WAITED', (row) => lengthOf(waitOf(row))],
    ['RAN', ({ duration }) => (duration === undefined ? undefined : lengthOf(duration))],
    ['OUTCOME', (row) => row.outcome],
    ['REASON', whyOf],
  ];
  const shown = columns.filter(([, , isShown = true]) => isShown);
  return table([
    shown.map(([head]) => head),
    ...rows.map((row) => shown.map(([, cellOf]) => printable(cellOf(row) ?? '-'))),
  ]);
}

/** Widths depend on every row, so a long listing is several tables of about this many. */
const ROWS_IN_TABLE = 2000;

async function printTable({ batches, namespace, now }: Listing): Promise<void> {
  let [held, separator]: [ListedJob[], string] = [[], ''];
  const flush = async () => {
    await write(`${separator}${jobsTable(held, now, namespace === undefined)}\n`);
    [held, separator] = [[], '\n'];
  };
  for (const rows of batches) {
    if (held.length >= ROWS_IN_TABLE && rows.length > 0) await flush();
    held = held.concat(rows);
  }
  await (held.length > 0 ? flush() : write('No jobs found.\n'));
}

/** A deleted namespace still has its history, so this is no error. */
const lacksNamespace = (client: KubeClient, name: string): Promise<boolean | undefined> =>
  ignoreCodes(
    client.get(NAMESPACES, { name }).then((found) => !found),
    403,
  );

export function jobs(options: JobsOptions): Promise<void> {
  const { firstDay = 0, lastDay = Infinity } = parseDays(options);
  const { namespace, user, output } = options;
  return withClient(options, async (client) => {
    const now = Math.floor(systemClock.now() / 1000);
    const request = { from: firstDay * DAY, until: (lastDay + 1) * DAY, namespace, user, now };
    const { batches, report } = await openJobs(client, request, warn);
    await { table: printTable, csv: printCsv, json: printJson }[output]({ batches, report, namespace, now });
    report.notes.forEach(note);
    if (namespace !== undefined && (await lacksNamespace(client, namespace)))
      warn(`there is no namespace ${namespace} now`);
    for (const gap of report.gaps) warn(describeJobGap(gap));
  });
}
