import type { Installation } from '../api/names.ts';
import { DEPLOYMENTS, typeMetaOf } from '../api/resource.ts';
import type { Clock } from '../kube/clock.ts';
import type { EventRecorder } from './events.ts';
import type { Logger } from './logger.ts';

/** One thing that keeps a replica from following the cluster. */
export interface SyncProblem {
  /** A kind key, or a part of the replica. */
  subject: string;
  cause: string;
}

export const describeProblem = ({ subject, cause }: SyncProblem): string => `${subject}: ${cause}`;

/** The reasons of the Events. The message of the first has one line for each problem. */
export const NOT_SYNCED = 'ReplicaNotSynced';
export const SYNCED = 'ReplicaSynced';

/** Every start and every new CRD brings a short wait, which is no news. It is also the least time between two reports. */
const PATIENCE = 5000;
/** How often a report is repeated while it holds. */
export const REPORT_PERIOD = 60_000;

interface SyncLogDeps {
  installation: Installation;
  /** The replica's identity, as in the Lease. */
  identity: string;
  clock: Clock;
  log: Logger;
  events: Pick<EventRecorder, 'record'>;
}

/**
 * Reports the problems that last, in the log and as an Event on Berth's Deployment. The Event is how `berth doctor`
 * hears of a replica that its probe does not reach, such as one that is not ready.
 */
export class SyncLog {
  #firstSeen = new Map<string, number>();
  #last = { text: '', at: -Infinity };

  constructor(private readonly deps: SyncLogDeps) {}

  /** Call it about once a second, with all the current problems. */
  observe(problems: readonly SyncProblem[]): void {
    const { installation, identity, clock, log, events } = this.deps;
    const now = clock.monotonic();
    const firstSeen = ({ subject }: SyncProblem) => this.#firstSeen.get(subject) ?? now;
    this.#firstSeen = new Map(problems.map((problem) => [problem.subject, firstSeen(problem)]));
    const lasting = problems.filter((problem) => now - firstSeen(problem) >= PATIENCE).map(describeProblem);
    const text = lasting.join('\n');
    const isRepeat = text === this.#last.text;
    if ((isRepeat && text === '') || now - this.#last.at < (isRepeat ? REPORT_PERIOD : PATIENCE)) return;
    this.#last = { text, at: now };

    if (text) log.warn({ problems: lasting }, 'this replica is not in sync');
    else log.info('this replica is in sync');
    events.record(
      {
        about: { ...typeMetaOf(DEPLOYMENTS), ...installation },
        reportingInstance: identity,
        ...(text
          ? { type: 'Warning', reason: NOT_SYNCED, message: text }
          : { type: 'Normal', reason: SYNCED, message: 'the replica is in sync' }),
      },
      // No report counts as a repeat, since doctor goes by the latest.
      String(now),
    );
  }
}
