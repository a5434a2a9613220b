// What `berth simulate` prints for people.
import { groupBy } from '../api/collections.ts';
import { compareNumerically, printable } from '../api/text.ts';
import type { Figures, Waits } from '../offline/simulate/figures.ts';
import { consumerKey } from '../quota/account.ts';
import { table } from './table.ts';

export const RUN_NAMES = ['As given', 'With --vs'];

/** How many of the jobs that could not run are named. */
const NAMED = 10;

const count = (value: number): string => value.toLocaleString('en');
const percent = (value: number | null): string =>
  value === null ? '-' : `${value.toFixed(value > 0 && value < 1 ? 2 : 1)}%`;

function length(hours: number | null): string {
  if (hours === null) return '-';
  const seconds = Math.round(hours * 3600);
  if (seconds < 100) return `${seconds} s`;
  return hours < 1.5 ? `${Math.round(seconds / 60)} min` : `${hours.toFixed(1)} h`;
}

type Column<T> = [title: string, cell: (figures: T) => string];

const WAIT_COLUMNS: Column<Waits>[] = [
  ['Jobs', ({ jobs }) => count(jobs)],
  ['Never started', ({ neverStarted }) => count(neverStarted)],
  ['Mean wait', ({ meanWaitHours }) => length(meanWaitHours)],
  ['p95 wait', ({ p95WaitHours }) => length(p95WaitHours)],
  ['Longest wait', ({ maxWaitHours }) => length(maxWaitHours)],
  ['Evictions', ({ evictions }) => count(evictions)],
];

const TOTALS: Column<Figures>[] = [
  ...WAIT_COLUMNS,
  ['Work lost', ({ workLostPercent }) => percent(workLostPercent)],
  ['GPUs allocated', ({ allocatedPercent }) => percent(allocatedPercent)],
];

/** These are shown only where they say something. */
const FURTHER_TOTALS: Column<Figures>[] = [
  ['Evicted for good', ({ stranded }) => count(stranded)],
  ['In the fewest domains', ({ fewestDomainsPercent }) => percent(fewestDomainsPercent)],
  ['Backfilled', ({ backfilled }) => count(backfilled)],
  ['Ended by their time limit', ({ timedOut }) => count(timedOut)],
];

function totals(runs: readonly Figures[]): string {
  const rowOf = ([title, cell]: Column<Figures>) => [title, ...runs.map(cell)];
  const further = FURTHER_TOTALS.map(rowOf).filter((row) =>
    row.slice(1).some((cell) => !['-', '0'].includes(cell)),
  );
  const head =
    runs.length > 1 ? [['', ...RUN_NAMES.map((name) => name.toUpperCase().replace('--VS', '--vs'))]] : [];
  return table([...head, ...TOTALS.map(rowOf), ...further]);
}

/** Each run has its parts by their labels. A cell that differs between the runs has both values. */
function breakdown(title: string, runs: readonly Map<string, Waits>[]): string {
  const labels = [...new Set(runs.flatMap((parts) => [...parts.keys()]))].sort(compareNumerically);
  const cellOf = (label: string, [, cell]: Column<Waits>) => {
    const parts = runs.map((one) => one.get(label));
    return [...new Set(parts.map((part) => (part ? cell(part) : '-')))].join(' -> ');
  };
  return table([
    [title, ...WAIT_COLUMNS.map(([name]) => name.toUpperCase())],
    ...labels.map((label) => [printable(label), ...WAIT_COLUMNS.map((column) => cellOf(label, column))]),
  ]);
}

function unfinished({ unfinishedJobs }: Figures, suffix: string): string[] {
  if (unfinishedJobs.length === 0) return [];
  // One of each cause comes first, so that a common one hides no other.
  const firsts = [...groupBy(unfinishedJobs, ({ reason }) => reason).values()].map(([first]) => first);
  const named = [...new Set([...firsts, ...unfinishedJobs])].slice(0, NAMED).sort((a, b) => a.line - b.line);
  const more = unfinishedJobs.length - named.length;
  const lines = named.map(({ line, namespace, name, reason = 'it was still waiting at the end' }) =>
    printable(
      `  line ${line}, ${name === undefined ? `in ${namespace}` : `${namespace}/${name}`}: ${reason}`,
    ),
  );
  return [
    [
      `Could not run${suffix}:`,
      ...lines,
      ...(more > 0 ? [`  and ${count(more)} more; -o json lists all`] : []),
    ].join('\n'),
  ];
}

const sizeLabelOf = ({ minGpus, maxGpus }: Figures['bySize'][number]): string =>
  minGpus === maxGpus ? String(minGpus) : `${minGpus} to ${maxGpus}`;

export const simulationTables = (runs: readonly Figures[]): string =>
  [
    totals(runs),
    ...runs.flatMap((run, i) =>
      unfinished(run, runs.length > 1 ? ` (${RUN_NAMES[i]?.toLowerCase() ?? ''})` : ''),
    ),
    breakdown(
      'CONSUMER',
      runs.map(({ byConsumer }) => new Map(byConsumer.map((one) => [consumerKey(one), one]))),
    ),
    breakdown(
      'GPUS',
      runs.map(({ bySize }) => new Map(bySize.map((one) => [sizeLabelOf(one), one]))),
    ),
  ].join('\n\n');
