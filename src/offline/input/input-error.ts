import { printable } from '../../api/text.ts';

/** Input that is wrong or ambiguous. It ends a command with exit code 2. */
export class InputError extends Error {
  readonly exitCode = 2;

  constructor(where: string, cause: string) {
    super(printable(`${where}: ${cause}`));
  }
}

const byPlace = new Intl.Collator('en', { numeric: true });

/** Collects InputErrors, so that one run reports them all. */
export class Mistakes {
  readonly #messages = new Set<string>();

  get isEmpty(): boolean {
    return this.#messages.size === 0;
  }

  add(where: string, cause: string): void {
    this.take(new InputError(where, cause));
  }

  /** Throws any other error again. */
  take(error: unknown): void {
    if (!(error instanceof InputError)) throw error;
    for (const line of error.message.split('\n')) this.#messages.add(line);
  }

  /** In order of file and line. */
  get messages(): string[] {
    return [...this.#messages].sort(byPlace.compare);
  }

  /** The error has a line for each mistake. */
  toError(): InputError {
    return Object.assign(new InputError('', ''), { message: this.messages.join('\n') });
  }

  throwIfAny(): void {
    if (!this.isEmpty) throw this.toError();
  }
}
