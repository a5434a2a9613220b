import { randomUUID } from 'node:crypto';
import { once, setMaxListeners } from 'node:events';
import { hostname } from 'node:os';
import { collectDefaultMetrics } from 'prom-client';
import { admit, admitUnidentified } from '../admission/admit.ts';
import { createApiReader } from '../admission/api-reader.ts';
import type { AdmissionDeps } from '../admission/request.ts';
import { parseJobsRecorded } from '../api/job-record.ts';
import { parseKeptRoom } from '../api/kept-room.ts';
import { ANNOTATIONS } from '../api/keys.ts';
import type { Installation } from '../api/names.ts';
import { GapFiller } from '../controllers/history/gap-filler.ts';
import { JobRecorder } from '../controllers/history/recorder.ts';
import { lead } from '../controllers/leader.ts';
import { BERTH_VERSION, type Component } from '../kube/build-info.ts';
import { KubeClient } from '../kube/client.ts';
import { every, sleep, type Clock } from '../kube/clock.ts';
import type { ClientConfig } from '../kube/config.ts';
import { LeaderElector } from '../kube/leader-election.ts';
import { apiStore } from '../ledger/api-store.ts';
import { ampleRoomOnly } from '../ledger/block.ts';
import { Ledger } from '../ledger/ledger.ts';
import { MaintenanceLoop } from '../ledger/maintenance-loop.ts';
import { whyUnregistrable } from '../registration/size-limits.ts';
import { JobWatch } from '../state/job-watch.ts';
import { Meter } from '../state/meter.ts';
import { QUIET_WATCH_TASK } from '../state/quiet-watches.ts';
import { Turns } from '../state/turns.ts';
import { View } from '../state/view.ts';
import { Watches } from '../state/watches.ts';
import { followEventLoop, NODE_METRICS_RESOLUTION } from '../telemetry/event-loop.ts';
import { EventRecorder } from '../telemetry/events.ts';
import { FailureLog } from '../telemetry/failure-log.ts';
import type { Logger } from '../telemetry/logger.ts';
import { createMetrics } from '../telemetry/metrics.ts';
import { PermissionLog } from '../telemetry/permission-log.ts';
import { describeProblem, SyncLog, type SyncProblem } from '../telemetry/sync-log.ts';
import { BucketWatch } from './bucket-watch.ts';
import { Callers } from './callers.ts';
import { callerTrust } from './client-certificates.ts';
import { closerOf } from './closing.ts';
import { createHealth, listen } from './health.ts';
import { reportRefusal, reportSteering, sampleState } from './reporting.ts';
import { checkPermissions, followServerVersion } from './self-check.ts';
import type { ServingCertificate } from './serving-certificate.ts';
import { serveTls, type TlsOptions } from './tls.ts';
import { createWebhook } from './webhook.ts';

export interface ReplicaOptions extends TlsOptions {
  address?: string;
  port: number;
  metricsPort: number;
  trustedNamespace?: string[];
  maxInFlight: number;
  blocks: boolean;
  shutdownDelay: number;
  usageMonths: number;
  jobDays: number;
}

export interface ReplicaDeps {
  config: ClientConfig;
  installation: Installation;
  clock: Clock;
  log: Logger;
  /** Aborts when the process is told to stop. */
  terminating: AbortSignal;
}

/**
 * While one of these tasks fails, a replica may never be ready, or a profile never get a status. A failure to write a
 * status can name a team, so it goes to the log and to `berth doctor`, and not to `/readyz`.
 */
const VITAL_TASKS = ['serving-certificate', 'leader-election', 'statuses', QUIET_WATCH_TASK];

/** One replica of Berth: the webhook, the view and ledger behind it, and the controllers while it is the leader. */
export class Replica {
  readonly #identity = `${hostname()}_${randomUUID()}`;
  readonly #metrics = createMetrics();
  readonly #permissions: PermissionLog;
  readonly #failures: FailureLog;
  readonly #client: KubeClient;
  /** The Lease has connections of its own, so that a busy replica can still renew it. */
  readonly #leaseClient: KubeClient;
  readonly #events: EventRecorder;
  readonly #view: View;
  readonly #callers: Callers;
  readonly #watches: Watches;
  readonly #ledger: Ledger;
  readonly #maintenance: MaintenanceLoop;
  readonly #bucketWatch: BucketWatch;
  readonly #meter: Meter;
  readonly #jobs: JobWatch;
  /** Set while it leads. */
  #history?: JobRecorder;
  #controllers?: Promise<void>;
  #started = false;
  /** While it leads: the value of `berth.dev/kept-room`. */
  #keptRoom?: string;

  constructor(
    private readonly options: ReplicaOptions,
    private readonly deps: ReplicaDeps,
  ) {
    const { config, installation, clock, log, terminating } = deps;
    collectDefaultMetrics({
      register: this.#metrics.registry,
      eventLoopMonitoringPrecision: NODE_METRICS_RESOLUTION,
    });
    const permissions = (this.#permissions = new PermissionLog(log));
    const failures = (this.#failures = new FailureLog(log, this.#metrics, clock));
    const connect = (component: Component) =>
      new KubeClient(config, component, (action, error) => {
        permissions.observe(action, error);
        failures.observe(action, error);
      });
    this.#client = connect('webhook');
    this.#leaseClient = connect('leader-election');
    this.#events = new EventRecorder(this.#client, clock, failures);
    this.#view = new View(installation, clock, log, new Turns(clock));
    this.#meter = new Meter(this.#view);
    this.#jobs = new JobWatch(this.#view);
    this.#callers = new Callers(options.trustedNamespace ?? [], {
      view: this.#view,
      client: this.#client,
      metrics: this.#metrics,
      log,
      failures,
    });
    this.#watches = new Watches(this.#view, this.#client, log, failures);
    this.#ledger = new Ledger({
      view: this.#view,
      store: apiStore(this.#client, this.#view.kinds),
      replica: this.#identity,
      // A terminating replica takes no new block, which also makes it return the ones that it has.
      sizing: (free, amount) => (options.blocks && !terminating.aborted ? ampleRoomOnly(free, amount) : 0n),
      onWrite: (result, error) => {
        if (result === 'failed') failures.report('ledger', error);
        this.#metrics.bucketWrites.inc({ result });
      },
    });
    this.#maintenance = new MaintenanceLoop(this.#ledger, this.#view);
    this.#bucketWatch = new BucketWatch(this.#client, clock, this.#ledger.bucketStore);
  }

  /** Serves until told to stop, then drains. */
  async run(): Promise<void> {
    const { address, port, metricsPort, shutdownDelay } = this.options;
    const { clock, log, terminating } = this.deps;
    const webhook = this.#createWebhook();
    const closeWebhook = closerOf(webhook, clock);
    const certificate = serveTls(webhook.server, this.options, {
      ...this.deps,
      client: this.#client,
      metrics: this.#metrics,
      failures: this.#failures,
    });
    const health = this.#createHealth(certificate);
    await listen(webhook, address, port);
    await listen(health, address, metricsPort);
    log.info({ version: BERTH_VERSION, port, metricsPort }, 'listening');

    const running = new AbortController();
    setMaxListeners(0, running.signal);
    const tasks = Promise.all([certificate.run(running.signal), this.#runLoops(running.signal)]);
    if (!terminating.aborted) await Promise.race([once(terminating, 'abort'), tasks]);

    log.info('draining');
    // EndpointSlices take a moment to drop this replica, and requests keep arriving until they have.
    await sleep(clock, shutdownDelay);
    await closeWebhook();
    for (let tries = 0; this.#ledger.hasBlocks && tries < 50; tries++) await sleep(clock, 100);
    // A leader's last writes of usage and of jobs get a moment to finish.
    await Promise.race([this.#controllers, sleep(clock, 3000, running.signal)]);
    running.abort();
    this.#view.turns?.stop();
    await Promise.all([tasks, health.close()]);
    for (const client of [this.#client, this.#leaseClient]) client.close();
  }

  #createWebhook() {
    const { log, terminating } = this.deps;
    const deps: AdmissionDeps = {
      view: this.#view,
      ledger: this.#ledger,
      apiReader: createApiReader(this.#client, this.deps.clock),
      whyUnregistrable: (next) => whyUnregistrable(this.#view, next),
    };
    return createWebhook({
      admit: async (phase, review, timeLeft) => {
        const why = this.#callers.whyUnidentified;
        const response = await (why
          ? admitUnidentified(phase, review, deps, timeLeft, why)
          : admit(phase, review, deps, timeLeft));
        reportRefusal(review, response, this.#events, log);
        reportSteering(review, response, this.#events);
        if (response.placed && !review.dryRun) this.#metrics.placements.inc({ alignment: response.placed });
        return response;
      },
      whyRefused: (address) => this.#callers.whyNoWebhook(address),
      problems: () => this.#syncProblems().map(describeProblem),
      isDraining: () => terminating.aborted,
      maxInFlight: this.options.maxInFlight,
      tls: callerTrust(this.options.clientCa),
      metrics: this.#metrics,
      log,
    });
  }

  #createHealth(certificate: ServingCertificate) {
    return createHealth({
      whyNotReady: () => {
        if (this.deps.terminating.aborted) return 'shutting down';
        if (!certificate.current) return 'waiting for a serving certificate';
        // Once started, a replica stays ready through API errors: its refusal explains them, and a refused connection would not.
        this.#started ||= this.#watches.started;
        return this.#started ? undefined : 'waiting for the first lists';
      },
      problems: () =>
        [...this.#failing(certificate.current ? [] : ['serving-certificate']), ...this.#syncProblems()].map(
          describeProblem,
        ),
      registry: this.#metrics.registry,
      whyNoTeamMetrics: (address) => this.#callers.whyNoTeamMetrics(address),
      beforeScrape: () => {
        sampleState(this.#metrics, this.#view, this.#ledger);
        this.#metrics.missingPermissions.set(this.#permissions.missing.size);
      },
    });
  }

  #syncProblems(): SyncProblem[] {
    return [...this.#watches.problems, ...this.#bucketWatch.problems];
  }

  #failing(tasks: readonly string[]): SyncProblem[] {
    return tasks.flatMap((subject) => {
      const cause = this.#failures.whyFailing(subject);
      return cause === undefined ? [] : [{ subject, cause }];
    });
  }

  #runLoops(signal: AbortSignal): Promise<unknown> {
    const { installation, clock, log, terminating } = this.deps;
    const client = this.#client;
    const gapFiller = new GapFiller(
      { client, view: this.#view, failures: this.#failures, signal },
      this.#jobs,
    );
    const elector = new LeaderElector({
      client: this.#leaseClient,
      clock,
      installation,
      identity: this.#identity,
      lead: (leadership) => {
        this.#lead(leadership);
      },
      annotations: () => {
        const recorded = this.#history?.progress();
        return {
          ...(this.#keptRoom !== undefined && { [ANNOTATIONS.keptRoom]: this.#keptRoom }),
          ...(recorded && { [ANNOTATIONS.jobsRecorded]: JSON.stringify(recorded) }),
        };
      },
      onRenewal: (annotations, validFor) => {
        const recorded = parseJobsRecorded(annotations?.[ANNOTATIONS.jobsRecorded]);
        if (recorded && !this.#history) {
          this.#jobs.noteRecorded(recorded);
          void gapFiller.fill(recorded);
        }
        this.#view.waitingUnderDeny.keepForGroups(
          parseKeptRoom(annotations?.[ANNOTATIONS.keptRoom]),
          validFor,
        );
      },
      onError: (error) => {
        this.#failures.report('leader-election', error);
      },
    });
    const syncLog = new SyncLog({ installation, identity: this.#identity, clock, log, events: this.#events });
    return Promise.all([
      this.#watches.run(signal),
      followEventLoop(clock, this.#metrics, signal),
      checkPermissions({ client, clock, signal }, installation, this.#permissions),
      followServerVersion({ client, clock, signal }, this.#metrics, log),
      this.#bucketWatch.run(signal),
      every(clock, 1000, terminating, () => {
        syncLog.observe([...this.#failing(VITAL_TASKS), ...this.#syncProblems()]);
      }).then(() => {
        syncLog.close();
      }),
      every(clock, 250, signal, () => {
        this.#meter.tick();
      }),
      this.#maintenance.run(signal),
      // The Lease is given up at once on termination, while the webhook is still draining.
      elector.run(terminating),
    ]);
  }

  #lead(signal: AbortSignal): void {
    const { log } = this.deps;
    const metrics = this.#metrics;
    this.#maintenance.lead(signal);
    setMaxListeners(0, signal);
    log.info('leading');
    metrics.leader.set(1);
    signal.addEventListener('abort', () => {
      log.info('no longer leading');
      metrics.leader.set(0);
      this.#history = undefined;
    });
    const leader = {
      view: this.#view,
      ledger: this.#ledger,
      client: this.#client,
      events: this.#events,
      metrics,
      log,
      failures: this.#failures,
      signal,
    };
    this.#history = new JobRecorder(leader, this.#jobs, this.options.jobDays);
    this.#controllers = lead(
      leader,
      this.#meter,
      this.options.usageMonths,
      this.#history,
      (text) => (this.#keptRoom = text),
    );
  }
}
