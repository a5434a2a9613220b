import { messageOf } from '../api/object.ts';
import { sleep, type Clock } from '../kube/clock.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { CertificateSource } from './certificates.ts';
import { expiryOf } from './renewal.ts';
import type { KeyPair } from './x509.ts';

/** Keeps a server on the newest usable certificate. A broken one leaves the last good one in use. */
export class ServingCertificate {
  current?: KeyPair;
  #lastError = '';

  constructor(
    private readonly source: CertificateSource,
    private readonly clock: Clock,
    private readonly log: Logger,
    private readonly use: (pair: KeyPair) => void,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const published = await this.#refresh();
      await sleep(this.clock, Math.min(this.source.period, published ? Infinity : 500), signal);
    }
  }

  async #refresh(): Promise<boolean> {
    try {
      const pair = await this.source.load();
      if (pair.cert !== this.current?.cert) {
        this.use(pair);
        this.current = pair;
        this.log.info({ expires: new Date(expiryOf(pair.cert)) }, 'loaded a serving certificate');
      }
      this.#lastError = '';
      return await this.source.publish();
    } catch (error) {
      const outcome = this.current ? 'keeping the last good one' : 'will retry';
      if (messageOf(error) !== this.#lastError) {
        this.log.error({ cause: messageOf(error) }, `cannot refresh the serving certificate; ${outcome}`);
      }
      this.#lastError = messageOf(error);
      return false;
    }
  }
}
