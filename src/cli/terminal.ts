import { once } from 'node:events';
import { styleText } from 'node:util';
import { valueAt } from '../api/object.ts';
import { printable } from '../api/text.ts';

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

/** For output of any size: it waits for a slow reader. One that has gone, as `head` does, is no failure. */
export async function write(text: string): Promise<void> {
  const { stdout } = process;
  if (stdout.write(text) || stdout.errored) return;
  await once(stdout, 'drain').catch((error: unknown) => {
    if (valueAt(error, ['code']) !== 'EPIPE') throw error;
  });
}

export const usesColour = (): boolean =>
  process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';

export const paint = (style: 'bold' | 'green' | 'yellow' | 'red' | 'dim', text: string): string =>
  usesColour() ? styleText(style, text) : text;

export function note(text: string): void {
  process.stderr.write(`note: ${printable(text)}\n`);
}

export function warn(text: string): void {
  process.stderr.write(`warning: ${printable(text)}\n`);
}

/** In milliseconds. */
const PROGRESS_EVERY = 200;

/** One line on standard error that is written again and again, if that is a terminal. Quick work shows none. */
export function progressLine(): { show: (text: () => string) => void; clear: () => void } {
  const { stderr } = process;
  const isShown = stderr.isTTY && process.env.TERM !== 'dumb';
  let shownAt = performance.now();
  const replace = (text: string) => {
    stderr.cursorTo(0);
    stderr.write(text);
    stderr.clearLine(1);
  };
  return {
    show(text) {
      if (!isShown || performance.now() - shownAt < PROGRESS_EVERY) return;
      shownAt = performance.now();
      replace(text());
    },
    clear() {
      if (isShown) replace('');
    },
  };
}
