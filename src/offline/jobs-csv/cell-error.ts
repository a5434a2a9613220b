// How a cell can be wrong: by itself, or beside the others of its file.

/** What is wrong with a cell. Its message follows the column's name and the cell's text. */
export class CellError extends Error {}

/** The cell can be read in two ways, and no other has yet shown which is meant. */
export class AmbiguousCell extends CellError {}

export const quote = (text: string): string =>
  JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}…` : text);

/** A choice that holds for a whole file, such as whether the day or the month comes first. */
export class Convention<T extends string> {
  /** The first cell that could be read in only one way. */
  shown?: { choice: T; text: string; line: number };

  readonly #fix: string;

  /** `fix` is for a file that has both choices. */
  constructor(fix: string) {
    this.#fix = fix;
  }

  /** `choice` is worded to follow "has". */
  show(choice: T, text: string, line: number): void {
    const first = (this.shown ??= { choice, text, line });
    if (first.choice !== choice)
      throw new CellError(
        `has ${choice}, but ${quote(first.text)} on line ${first.line} has ${first.choice}; ${this.#fix}`,
      );
  }
}
