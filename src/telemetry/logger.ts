import { pino, type Logger as PinoLogger } from 'pino';

export type Logger = Pick<PinoLogger, 'debug' | 'info' | 'warn' | 'error'>;

/** One JSON object a line, on standard output. */
export const createLogger = (level: string): Logger =>
  pino({
    level,
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
  });

/** Shows a warning to the user of a command. */
export type Warn = (text: string) => void;

const ignore = () => undefined;

/** A logger for commands that build a view. It shows errors as warnings, and drops everything else. */
export const errorsAsWarnings = (warn: Warn): Logger => ({
  debug: ignore,
  info: ignore,
  warn: ignore,
  error(fields: unknown, message?: string) {
    warn(`${message ?? ''} ${JSON.stringify(fields)}`);
  },
});
