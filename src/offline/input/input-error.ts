import { printable } from '../../api/text.ts';

/** Input that is wrong or ambiguous. It ends a command with exit code 2. */
export class InputError extends Error {
  readonly exitCode = 2;

  constructor(where: string, cause: string) {
    super(printable(`${where}: ${cause}`));
  }
}
