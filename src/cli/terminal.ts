import { once } from 'node:events';
import { styleText } from 'node:util';
import { printable } from '../api/text.ts';

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

/** For output of any size: it waits for a slow reader. */
export async function write(text: string): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, 'drain');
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
