import { onAbort, type Clock } from '../kube/clock.ts';

/** Tells those who wait on the view that it has changed. */
export class Changes {
  /** Called after every change, once charges have been brought up to date. */
  readonly listeners = new Set<() => void>();

  constructor(private readonly clock: Clock) {}

  announce(): void {
    for (const listener of this.listeners) listener();
  }

  /**
   * Resolves as soon as `read` returns a value, checking after each change, or with `undefined` after
   * `limit` milliseconds, or when that signal aborts.
   */
  until<T>(read: () => T | undefined, limit: number | AbortSignal): Promise<T | undefined> {
    const value = read();
    if (value !== undefined || (typeof limit !== 'number' && limit.aborted)) return Promise.resolve(value);
    return new Promise((resolve) => {
      const finish = () => {
        cancel();
        this.listeners.delete(check);
        resolve(read());
      };
      const check = () => {
        if (read() !== undefined) finish();
      };
      const cancel = typeof limit === 'number' ? this.clock.after(limit, finish) : onAbort(limit, finish);
      this.listeners.add(check);
    });
  }
}
