import { sleep, type Clock } from '../kube/clock.ts';
import type { FailureLog } from '../telemetry/failure-log.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { CallerTrust } from './client-certificates.ts';
import type { CertificateSource } from './certificates.ts';
import { expiryOf } from './renewal.ts';
import type { KeyPair } from './x509.ts';

interface Deps {
  clock: Clock;
  log: Logger;
  failures: FailureLog;
}

/** Keeps a server on the newest usable certificate and client CA. A broken one leaves the last good one in use. */
export class ServingCertificate {
  current?: KeyPair;
  #trust: CallerTrust;

  constructor(
    private readonly source: CertificateSource,
    private readonly loadTrust: () => CallerTrust,
    private readonly deps: Deps,
    private readonly use: (pair: KeyPair, trust: CallerTrust) => void,
  ) {
    this.#trust = loadTrust();
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      this.#refreshTrust();
      const published = await this.#refresh();
      await sleep(this.deps.clock, Math.min(this.source.period, published ? Infinity : 500), signal);
    }
  }

  #refreshTrust(): void {
    try {
      const trust = this.loadTrust();
      if (trust.ca === this.#trust.ca) return;
      if (this.current) this.use(this.current, trust);
      this.#trust = trust;
      this.deps.log.info('loaded a new client CA');
    } catch (error) {
      this.deps.failures.report('client-ca', error, { outcome: 'keeping the last good one' });
    }
  }

  async #refresh(): Promise<boolean> {
    try {
      const pair = await this.source.load();
      if (pair.cert !== this.current?.cert) {
        this.use(pair, this.#trust);
        this.current = pair;
        this.deps.log.info({ expires: new Date(expiryOf(pair.cert)) }, 'loaded a serving certificate');
      }
      return await this.source.publish();
    } catch (error) {
      this.deps.failures.report(
        'serving-certificate',
        error,
        this.current && { outcome: 'keeping the last good one' },
      );
      return false;
    }
  }
}
