import { z } from 'zod';
import type { Installation } from '../api/names.ts';
import { metadata } from '../api/object.ts';
import { LEASES } from '../api/resource.ts';
import { unless } from './api-error.ts';
import type { KubeClient } from './client.ts';
import { every, type Cancel, type Clock } from './clock.ts';

const lease = z.object({
  metadata,
  spec: z
    .object({
      holderIdentity: z.string().optional(),
      acquireTime: z.string().optional(),
      leaseDurationSeconds: z.number().optional(),
      leaseTransitions: z.number().default(0),
    })
    .prefault({}),
});
type Lease = z.infer<typeof lease>;

export interface ElectionOptions {
  client: KubeClient;
  clock: Clock;
  installation: Installation;
  identity: string;
  /** The default is that of Kubernetes' own controllers. */
  leaseSeconds?: number;
  /** Called on each election. Its signal aborts when leadership ends. */
  lead(signal: AbortSignal): void;
  onError(error: unknown): void;
}

/** Leader election by Lease. Expiry is judged by how long a version has been seen, so clocks need not agree. */
export class Election {
  readonly #duration: number;
  #seen?: { lease: Lease; since: number };
  #term?: { controller: AbortController; cancelDeadline?: Cancel };

  constructor(private readonly options: ElectionOptions) {
    this.#duration = (options.leaseSeconds ?? 15) * 1000;
  }

  /** Campaigns until the signal aborts, then gives the Lease up so that another replica need not wait it out. */
  async run(signal: AbortSignal): Promise<void> {
    const report = (error: unknown) => {
      this.options.onError(error);
    };
    await every(this.options.clock, this.#duration / 7.5, signal, () => this.#campaign().catch(report));
    const held = this.#term && this.#seen?.lease;
    this.#stepDown();
    if (held) await this.#write(held, '').catch(report);
  }

  async #campaign(): Promise<void> {
    const { client, clock, installation, identity } = this.options;
    const started = clock.monotonic();
    const found = await client.get(LEASES, installation, { timeout: this.#duration / 5 });
    const current = found && this.#note(lease.parse(found));
    const { holderIdentity, leaseDurationSeconds = 0 } = current?.lease.spec ?? {};
    const taken = current && holderIdentity && holderIdentity !== identity;
    if (taken) this.#stepDown();
    if (taken && clock.monotonic() - current.since < leaseDurationSeconds * 1000) return;
    if (!(await this.#write(current?.lease, identity))) return;

    const elected = !this.#term;
    const term = (this.#term ??= { controller: new AbortController() });
    term.cancelDeadline?.();
    // A leader that cannot renew stops well before any other may start.
    term.cancelDeadline = clock.after(started + (this.#duration * 2) / 3 - clock.monotonic(), () => {
      this.#stepDown();
    });
    if (elected) this.options.lead(term.controller.signal);
  }

  #note(next: Lease) {
    const same = this.#seen?.lease.metadata.resourceVersion === next.metadata.resourceVersion;
    return (this.#seen = {
      lease: next,
      since: same && this.#seen ? this.#seen.since : this.options.clock.monotonic(),
    });
  }

  async #write(old: Lease | undefined, holderIdentity: string): Promise<boolean> {
    const { client, clock, installation } = this.options;
    const renewTime = new Date(clock.now()).toISOString().replace('Z', '000Z');
    const kept = old?.spec.holderIdentity === holderIdentity ? old.spec : undefined;
    const object = {
      metadata: { ...installation, resourceVersion: old?.metadata.resourceVersion },
      spec: {
        holderIdentity,
        renewTime,
        acquireTime: kept?.acquireTime ?? renewTime,
        leaseDurationSeconds: Math.ceil(this.#duration / 1000),
        leaseTransitions: (old?.spec.leaseTransitions ?? 0) + (old && !kept && holderIdentity ? 1 : 0),
      },
    };
    const options = { timeout: this.#duration / 5 };
    const written = await unless(
      old ? client.update(LEASES, object, options) : client.create(LEASES, object, options),
      409,
    );
    if (written) this.#note(lease.parse(written));
    return written !== undefined;
  }

  #stepDown(): void {
    this.#term?.cancelDeadline?.();
    this.#term?.controller.abort();
    this.#term = undefined;
  }
}
