import { z } from 'zod';

const MILLISECONDS = new Map(
  Object.entries({ ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 }),
);
const PART = /([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h)/g;

/** The most seconds that a pod's `activeDeadlineSeconds` can have. */
export const MAX_SECONDS = 2 ** 31 - 1;

/** A duration as Kubernetes writes it. `durationProblem` checks the format, so that the message can be a clear one. */
export const duration = z
  .string({
    error: ({ input }) =>
      typeof input === 'number'
        ? `must be a duration such as 90s, 15m or 1h30m; for seconds, write ${input}s`
        : undefined,
  })
  .max(64);

/** Reads a duration such as `90s` or `1h30m`, in milliseconds. Returns `undefined` for anything else. */
export function parseDuration(text: string): number | undefined {
  const parts = [...text.matchAll(PART)];
  if (parts.length === 0 || parts.map(([part]) => part).join('') !== text) return undefined;
  return parts.reduce(
    (sum, [, number, unit = '']) => sum + Number(number) * (MILLISECONDS.get(unit) ?? 0),
    0,
  );
}

export function durationProblem(text: string): string | undefined {
  const milliseconds = parseDuration(text);
  if (milliseconds === undefined)
    return `${JSON.stringify(text)} is not a duration such as 90s, 15m or 1h30m; the largest unit is h`;
  if (milliseconds < 1000) return 'must be at least 1s';
  return milliseconds > MAX_SECONDS * 1000 ? `must be at most ${MAX_SECONDS}s` : undefined;
}
