// A Job's own deadline is read only once pods wait. Until then its pods seem to have no limit, and that must not be told.
import { lazy } from '../../api/collections.ts';
import type { Wait } from '../../queue/steps.ts';
import type { View } from '../../state/view.ts';

/** In a busy cluster, some Job is always unread. */
export const PENDING_AT_MOST = 15_000;

export class PendingEstimates {
  /** For each unit with no estimate for want of a limit, by key: when that may be told, on the monotonic clock. */
  #toldFrom = new Map<string, number>();

  constructor(private readonly view: Pick<View, 'usage' | 'clock'>) {}

  /** Gives the function to call with each wait of one plan. It takes from a wait a cause that may be wrong. */
  beginPlan(onDeadline: (at: number) => void): (wait: Wait) => void {
    const [old, now] = [this.#toldFrom, this.view.clock.monotonic()];
    const toldFrom = (this.#toldFrom = new Map<string, number>());
    const unread = lazy(() => {
      const { pods, readings } = this.view.usage.jobDeadlines;
      return pods.keys().filter((uid) => !readings.has(uid));
    });
    return (wait) => {
      const { key, start, pods } = wait;
      if (!start || !('unknown' in start) || start.unknown !== 'NoTimeLimit') return;
      const mayBeWrong = unread().some((uid) => uid !== pods[0]?.demand.job?.uid);
      const from = mayBeWrong ? (old.get(key) ?? now + PENDING_AT_MOST) : now;
      toldFrom.set(key, from);
      if (from <= now) return;
      onDeadline(from);
      wait.start = undefined;
      wait.isEstimatePending = true;
    };
  }
}
