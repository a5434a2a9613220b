import { once } from 'node:events';

/**
 * Reports the first SIGTERM, SIGINT or SIGHUP as an AbortSignal and a promise. Later signals are ignored, so
 * that clean-up can finish.
 */
export function untilSignalled(): { signal: AbortSignal; promise: Promise<unknown> } {
  const controller = new AbortController();
  for (const name of ['SIGTERM', 'SIGINT', 'SIGHUP'] as const) {
    process.on(name, () => {
      controller.abort();
    });
  }
  return { signal: controller.signal, promise: once(controller.signal, 'abort') };
}
