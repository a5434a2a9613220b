import { describeAction, ruleFor, type Action, type ApiError } from '../kube/api-error.ts';
import type { Logger } from './logger.ts';

/**
 * Logs a missing permission once, however often the request is retried, and logs once more when it is
 * granted.
 */
export class PermissionLog {
  readonly missing = new Set<string>();

  constructor(private readonly log: Logger) {}

  observe(action: Action, error?: ApiError): void {
    if (!error) this.granted(action);
    else if (error.unauthorized) this.refused(action);
  }

  refused(action: Action): void {
    const what = describeAction(action);
    if (this.missing.has(what)) return;
    this.missing.add(what);
    this.log.error(action, `missing permission to ${what}; add the rule ${ruleFor(action)} to Berth's role`);
  }

  granted(action: Action): void {
    if (this.missing.size === 0 || !this.missing.delete(describeAction(action))) return;
    this.log.info(action, `permission to ${describeAction(action)} is back`);
  }
}
