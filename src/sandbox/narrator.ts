import { execFile } from 'node:child_process';
import { styleText } from 'node:util';
import { stringify } from 'yaml';
import { groupBy } from '../api/collections.ts';
import type { JsonObject } from '../api/object.ts';
import { waitFor } from './processes.ts';
import type { Sandbox } from './sandbox.ts';

export interface TourOptions {
  sandbox: Sandbox;
  kubectl: string;
  /** How to run `berth`. */
  command: readonly string[];
  colour: boolean;
  signal: AbortSignal;
  print(text: string): void;
}

/** As `sort | uniq -c` does. */
const countLines = (text: string): string =>
  [...groupBy(text.split('\n').sort(), (line) => line)]
    .map(([line, alike]) => `${String(alike.length).padStart(7)} ${line}`)
    .join('\n');

/**
 * Runs and prints the demo's commands. If a command's output does not match what the narration says, the demo
 * fails.
 */
export class Narrator {
  constructor(readonly options: TourOptions) {}

  heading(text: string): void {
    this.options.print(`\n${this.#style('bold', `## ${text}`)}`);
  }

  say(text: string): void {
    this.options.print(text);
  }

  /** Runs kubectl, or berth, without showing it. Gives standard error too, which is where refusals are. */
  run(line: string, input?: JsonObject): Promise<string> {
    const { kubectl, command, sandbox, signal } = this.options;
    const [tool, ...args] = line.split(' ');
    const [program = '', ...first] = tool === 'berth' ? command : [kubectl];
    const cache = tool === 'berth' ? [] : [`--cache-dir=${sandbox.processes.folder}/kubectl`];
    const all = [...first, ...args, `--kubeconfig=${sandbox.plane.kubeconfig}`, ...cache];
    return new Promise((resolve) => {
      const child = execFile(program, all, { signal }, (_, out, errors) => {
        resolve((out + errors).trimEnd());
      });
      child.stdin?.on('error', () => undefined).end(input && stringify(input));
    });
  }

  /** Shows a command once its answer matches. */
  async show(line: string, expected: RegExp): Promise<void> {
    this.#print(line, await this.until(line, expected));
  }

  /** Like `show`, with each distinct line of the answer given once, after its count. */
  async showCounts(line: string, expected: RegExp): Promise<void> {
    this.#print(`${line} | sort | uniq -c`, await this.until(line, expected, countLines));
  }

  /** Runs a command, unseen, until its answer matches. */
  until(line: string, expected: RegExp, filter = (output: string) => output): Promise<string> {
    const matching = async () => {
      const output = filter(await this.run(line));
      if (!expected.test(output)) throw new Error(output);
      return output;
    };
    return waitFor(`${line} to match ${expected.source}`, matching, {
      timeout: 20_000,
      signal: this.options.signal,
    });
  }

  async do(line: string, expected: RegExp, input?: JsonObject, comment = ''): Promise<void> {
    const output = await this.run(line, input);
    this.#print(line + (comment && `   # ${comment}`), output);
    if (!expected.test(output)) throw new Error(`the tour expected ${expected.source}`);
  }

  create(comment: string, object: JsonObject, expected = /created/): Promise<void> {
    return this.do('kubectl create -f -', expected, object, comment);
  }

  #print(line: string, output: string): void {
    this.options.print(`${this.#style('cyan', `$ ${line}`)}\n${output}`);
  }

  #style(style: 'bold' | 'cyan', text: string): string {
    return this.options.colour ? styleText(style, text) : text;
  }
}
