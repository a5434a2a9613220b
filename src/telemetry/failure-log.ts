import { messageOf } from '../api/object.ts';
import { ApiError, describeAction, type Action } from '../kube/api-error.ts';
import type { Clock } from '../kube/clock.ts';
import type { Logger } from './logger.ts';
import type { Metrics } from './metrics.ts';

/** How often a task that keeps failing is logged. */
const REPEAT_AFTER = 60_000;
/** Longer than a request's timeout, so that a task whose requests hang counts as failing all the while. */
const RUN_GAP = 20_000;

/** Where background work reports the errors that it will retry, so that none goes unseen and none floods the log. */
export class FailureLog {
  readonly #loggedAt = new Map<string, number>();
  readonly #latest = new Map<string, { cause: string; at: number; isRepeat: boolean }>();

  constructor(
    private readonly log: Logger,
    private readonly metrics: Pick<Metrics, 'failures'>,
    private readonly clock: Clock,
  ) {}

  /** `task` is a label of `berth_failures_total`, so it must come from a fixed set. */
  report(task: string, error: unknown, fields?: object): void {
    this.metrics.failures.inc({ task });
    const now = this.clock.monotonic();
    const isRepeat = now - (this.#latest.get(task)?.at ?? -Infinity) < RUN_GAP;
    this.#latest.set(task, { cause: messageOf(error), at: now, isRepeat });
    // PermissionLog has already logged a missing permission.
    if (error instanceof ApiError && error.unauthorized) return;
    if (now - (this.#loggedAt.get(task) ?? -Infinity) < REPEAT_AFTER) return;
    this.#loggedAt.set(task, now);
    this.log.warn({ task, ...fields, cause: messageOf(error) }, 'a task failed; will retry');
  }

  /** The latest cause, if a task has lately failed twice running. */
  whyFailing(task: string): string | undefined {
    const latest = this.#latest.get(task);
    return latest?.isRepeat && this.clock.monotonic() - latest.at < RUN_GAP ? latest.cause : undefined;
  }

  /** For every request to the API server. An answer in the 400s is about the request, and is its caller's to report. */
  observe({ verb, group, resource }: Action, error?: ApiError): void {
    const isServerFault = error && (error.code === 0 || error.code === 401 || error.code >= 500);
    if (isServerFault) this.report(describeAction({ verb, group, resource }), error);
  }
}
