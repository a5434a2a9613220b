// Draws the waits and the use of each run over time, as SVG. It has no text of the user's.
import { DAY, timeOf } from '../../api/calendar.ts';
import { spanOf } from './figures.ts';
import { hasStarted, waitOf } from './run.ts';
import type { SimulatedRun } from './simulation.ts';

const COLOURS = ['#1f6feb', '#d1710f'];
const PLOT = { left: 64, width: 640, height: 160 };
/** Where each of the two plots begins. */
const TOPS = { waits: 64, use: 288 };
const SIZE = `width="${PLOT.left + PLOT.width + 56}" height="${TOPS.use + PLOT.height + 40}"`;
const POINTS = 160;
const TIME_LABELS = 5;

/** The time that is drawn, in seconds since the epoch, and the length of each point. */
interface Span {
  from: number;
  step: number;
}

const pointAt = (time: number, { from, step }: Span): number =>
  Math.min(POINTS - 1, Math.floor((time - from) / step));

/** In seconds, of the jobs that were submitted at each point. */
function meanWaits({ jobs }: SimulatedRun, span: Span): (number | undefined)[] {
  const points = Array.from({ length: POINTS }, () => ({ seconds: 0, jobs: 0 }));
  for (const one of jobs.filter(hasStarted)) {
    const point = points[pointAt(one.job.submitted, span)] ?? { seconds: 0, jobs: 0 };
    point.seconds += waitOf(one);
    point.jobs++;
  }
  return points.map(({ seconds, jobs }) => (jobs > 0 ? seconds / jobs : undefined));
}

/** In percent. */
function meanUse({ jobs, gpus }: SimulatedRun, span: Span): number[] {
  const points = new Array<number>(POINTS).fill(0);
  for (const { job, runs } of jobs)
    for (const { started, ended } of runs) {
      if (started === undefined || ended === undefined) continue;
      for (let i = pointAt(started, span); i <= pointAt(ended, span); i++) {
        const start = span.from + i * span.step;
        const seconds = Math.min(ended, start + span.step) - Math.max(started, start);
        points[i] = (points[i] ?? 0) + (100 * job.gpus * seconds) / (gpus * span.step);
      }
    }
  return points;
}

const text = (x: number, y: number, content: string, attributes = ''): string =>
  `<text x="${Math.round(x)}" y="${Math.round(y)}"${attributes}>${content}</text>`;

/** The least of 1, 2, 5, 10 and so on that is not below a value. */
function roundedUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((factor) => power * factor >= value) ?? 10);
}

interface Plot {
  title: string;
  top: number;
  unit: string;
  most: number;
  lines: (number | undefined)[][];
}

function plot({ title, top, unit, most, lines }: Plot, { from, step }: Span): string[] {
  const x = (point: number) => Math.round(PLOT.left + (point / POINTS) * PLOT.width);
  const y = (value: number) => Math.round(top + PLOT.height * (1 - value / most));
  const grid = [0, most / 2, most].flatMap((value) => [
    `<path d="M${PLOT.left} ${y(value)}h${PLOT.width}" stroke="#ddd"/>`,
    text(PLOT.left - 8, y(value) + 4, `${Number(value.toPrecision(3))}${unit}`, ' text-anchor="end"'),
  ]);
  const times = Array.from({ length: TIME_LABELS }, (_, i) => {
    const point = (i * POINTS) / (TIME_LABELS - 1);
    const time = timeOf(Math.round(from + point * step));
    const label = POINTS * step > TIME_LABELS * DAY ? time.slice(0, 10) : time.slice(5, 16).replace('T', ' ');
    return text(x(point), top + PLOT.height + 18, label, ' text-anchor="middle"');
  });
  const drawn = lines.map((line, run) => {
    // The pen lifts where there is no value.
    const steps = line.map((value, i) =>
      value === undefined
        ? ''
        : `${line[i - 1] === undefined ? `M${x(i)} ${y(value)}` : `V${y(value)}`}H${x(i + 1)}`,
    );
    return `<path fill="none" stroke="${COLOURS[run] ?? ''}" stroke-width="2" d="${steps.join('')}"/>`;
  });
  return [text(8, top - 16, title, ' font-weight="bold"'), ...grid, ...times, ...drawn];
}

/** `names` has one for each run. */
export function chartOf(runs: readonly SimulatedRun[], names: readonly string[]): string {
  const spans = runs.map(({ jobs }) => spanOf(jobs));
  const from = Math.min(...spans.map((one) => one.from));
  const span = { from, step: Math.max(1, ...spans.map(({ to }) => to - from)) / POINTS };
  const waits = runs.map((run) => meanWaits(run, span));
  const longest = Math.max(60, ...waits.flat().map((seconds) => seconds ?? 0));
  const [unit, size] = longest > 3600 ? [' h', 3600] : [' min', 60];
  const legend = (runs.length > 1 ? names : []).flatMap((name, run) => [
    `<rect x="${PLOT.left + run * 130}" y="10" width="12" height="12" fill="${COLOURS[run] ?? ''}"/>`,
    text(PLOT.left + run * 130 + 18, 21, name),
  ]);
  const shapes = [
    `<rect ${SIZE} fill="white"/>`,
    ...legend,
    ...plot(
      {
        title: 'Mean wait, by the time of submission (UTC)',
        top: TOPS.waits,
        unit,
        most: roundedUp(longest / size),
        lines: waits.map((line) => line.map((seconds) => seconds && seconds / size)),
      },
      span,
    ),
    ...plot(
      {
        title: 'GPUs allocated',
        top: TOPS.use,
        unit: '%',
        most: 100,
        lines: runs.map((run) => meanUse(run, span)),
      },
      span,
    ),
  ];
  return `<svg xmlns="http://www.w3.org/2000/svg" ${SIZE} font-family="sans-serif" font-size="13">\n${shapes.join('\n')}\n</svg>\n`;
}
