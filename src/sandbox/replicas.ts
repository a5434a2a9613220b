import { sleep, systemClock } from '../kube/clock.ts';
import { LOOPBACK, type Child, type Processes } from './processes.ts';

/** One `berth serve`, probed and restarted as a kubelet would. */
export class SupervisedReplica {
  ready = false;
  /** Set this to false to keep the replica down. */
  restarts = true;
  /** Far shorter than the chart's, so that a sandbox starts and recovers quickly. */
  probePeriod = 200;
  readonly metricsUrl: string;

  private constructor(
    readonly process: Child,
    readonly port: number,
    metricsPort: number,
  ) {
    this.metricsUrl = `http://${LOOPBACK}:${metricsPort}/metrics`;
  }

  static async start(
    processes: Processes,
    name: string,
    command: readonly string[],
  ): Promise<SupervisedReplica> {
    const [port, metricsPort] = [await processes.freePort(), await processes.freePort()];
    const listening = [`--address=${LOOPBACK}`, `--port=${port}`, `--metrics-port=${metricsPort}`];
    return new SupervisedReplica(processes.start(name, [...command, ...listening]), port, metricsPort);
  }

  async supervise(signal: AbortSignal, onRestart: () => void): Promise<void> {
    while (!signal.aborted) {
      await this.#probe(signal, onRestart);
      await sleep(systemClock, this.probePeriod, signal);
    }
  }

  async #probe(signal: AbortSignal, onRestart: () => void): Promise<void> {
    const answer = fetch(new URL('/readyz', this.metricsUrl), { signal: AbortSignal.timeout(3000) });
    this.ready = await answer.then(
      async (response) => (await response.text(), response.ok),
      () => false,
    );
    if (this.process.running) return;
    // On Ctrl-C the replica may hear the signal before this process does.
    await sleep(systemClock, 100, signal);
    if (signal.aborted || !this.restarts) return;
    this.process.start();
    onRestart();
  }
}
