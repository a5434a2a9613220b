import { once } from 'node:events';

/** The first SIGTERM, SIGINT or SIGHUP, as a signal and as a promise. Later ones do not cut the clean-up short. */
export function untilSignalled(): { signal: AbortSignal; promise: Promise<unknown> } {
  const controller = new AbortController();
  for (const name of ['SIGTERM', 'SIGINT', 'SIGHUP'] as const) {
    process.on(name, () => {
      controller.abort();
    });
  }
  return { signal: controller.signal, promise: once(controller.signal, 'abort') };
}
