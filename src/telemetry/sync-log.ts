import type { Installation } from '../api/names.ts';
import { DEPLOYMENTS, typeMetaOf } from '../api/resource.ts';
import type { Clock } from '../kube/clock.ts';
import type { Event, EventRecorder } from './events.ts';
import type { Logger } from './logger.ts';

/** One thing that keeps a replica from following the cluster. */
export interface SyncProblem {
  /** A kind key, or a part of the replica. */
  subject: string;
  cause: string;
}

export const describeProblem = ({ subject, cause }: SyncProblem): string => `${subject}: ${cause}`;

/** The reason of an Event whose message has one line for each problem. The replica's next Event replaces it. */
export const NOT_SYNCED = 'ReplicaNotSynced';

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
    const { clock, log } = this.deps;
    const now = clock.monotonic();
    const firstSeen = ({ subject }: SyncProblem) => this.#firstSeen.get(subject) ?? now;
    this.#firstSeen = new Map(problems.map((problem) => [problem.subject, firstSeen(problem)]));
    const lasting = problems.filter((problem) => now - firstSeen(problem) >= PATIENCE).map(describeProblem);
    const text = lasting.join('\n');
    const isRepeat = text === this.#last.text;
    if ((isRepeat && text === '') || now - this.#last.at < (isRepeat ? REPORT_PERIOD : PATIENCE)) return;
    this.#last = { text, at: now };

    if (text) {
      log.warn({ problems: lasting }, 'this replica is not in sync');
      this.#record({ type: 'Warning', reason: NOT_SYNCED, message: text });
    } else {
      log.info('this replica is in sync');
      this.#record({ type: 'Normal', reason: 'ReplicaSynced', message: 'the replica is in sync' });
    }
  }

  /** Withdraws the last report, for a replica that is shutting down. */
  close(): void {
    if (this.#last.text !== '')
      this.#record({ type: 'Normal', reason: 'ReplicaStopping', message: 'the replica is shutting down' });
  }

  #record(event: Pick<Event, 'type' | 'reason' | 'message'>): void {
    const { installation, identity, clock, events } = this.deps;
    const about = { ...typeMetaOf(DEPLOYMENTS), ...installation };
    // No report counts as a repeat, since doctor goes by the latest.
    events.record({ ...event, about, reportingInstance: identity }, `${event.reason} ${clock.monotonic()}`);
  }
}
