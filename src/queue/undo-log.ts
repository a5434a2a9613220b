/** The one way to take back a change to a plan's nodes or victims. */
export class UndoLog {
  readonly #undos: (() => void)[] = [];

  record(undo: () => void): void {
    this.#undos.push(undo);
  }

  /** Keeps every change so far for good, and frees what would have undone them. */
  commit(): void {
    this.#undos.length = 0;
  }

  /** Returns a function that undoes every change from now on, the latest first. Not calling it keeps them. */
  checkpoint(): () => void {
    const { length } = this.#undos;
    return () => {
      while (this.#undos.length > length) this.#undos.pop()?.();
    };
  }
}
