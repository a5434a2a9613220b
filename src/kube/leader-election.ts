import { z } from 'zod';
import type { Installation } from '../api/names.ts';
import { metadata, type StringMap } from '../api/object.ts';
import { versionOf, type ResourceVersion } from '../api/resource-version.ts';
import { LEASES } from '../api/resource.ts';
import { ignoreCodes } from './api-error.ts';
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

/**
 * A replica that started after the holder's last renewal waits this many Lease durations, so that a standby wins if there
 * is one. Only a standby has seen the use of devices since the holder died. The extra is over two rounds of the campaign.
 */
const NEWCOMER_PATIENCE = 4 / 3;

/**
 * The Lease is the one object that every replica keeps reading afresh, so it is where a restore of etcd shows. Watches
 * do not: they wait in silence for versions that the cluster has yet to reach again.
 */
class RewoundError extends Error {
  constructor(was: ResourceVersion, is: ResourceVersion) {
    super(
      `the resourceVersion of Berth's Lease went back from ${was} to ${is}, as after a restore of etcd; this replica's caches are no longer true, so it exits, to start afresh`,
    );
  }
}

export interface LeaderElectorOptions {
  client: KubeClient;
  clock: Clock;
  installation: Installation;
  identity: string;
  /** The default is that of Kubernetes' own controllers. */
  leaseSeconds?: number;
  /** Called on each election. Its signal aborts when leadership ends. */
  lead(signal: AbortSignal): void;
  /** What the leader has to tell the other replicas. It goes on the Lease with each renewal. */
  annotations?(): StringMap | undefined;
  /** Called on every replica for each write of the Lease that it sees, with the milliseconds for which that holds. */
  onRenewal?(annotations: StringMap | undefined, validFor: number): void;
  onError(error: unknown): void;
}

/**
 * Leader election with a Lease, as in client-go. A Lease expires when it has not changed for its duration on
 * this replica's clock, so clocks need not agree.
 */
export class LeaderElector {
  readonly #duration: number;
  #observed?: { lease: Lease; since: number; hasSeenChange: boolean };
  #leadership?: { controller: AbortController; cancelDeadline?: Cancel };

  constructor(private readonly options: LeaderElectorOptions) {
    this.#duration = (options.leaseSeconds ?? 15) * 1000;
  }

  /**
   * Campaigns until the signal aborts, then gives the Lease up so that another replica need not wait it out. It rejects
   * only if resourceVersions go back.
   */
  async run(signal: AbortSignal): Promise<void> {
    const report = (error: unknown) => {
      if (error instanceof RewoundError) throw error;
      this.options.onError(error);
    };
    await every(this.options.clock, this.#duration / 7.5, signal, () =>
      this.#tryAcquireOrRenew().catch(report),
    );
    const held = this.#leadership && this.#observed?.lease;
    this.#stepDown();
    if (held) await this.#write(held, '').catch(report);
  }

  async #tryAcquireOrRenew(): Promise<void> {
    const { client, clock, installation, identity } = this.options;
    const started = clock.monotonic();
    const found = await client.get(LEASES, installation, { timeout: this.#duration / 5 });
    const current = found && this.#observe(lease.parse(found));
    const { holderIdentity, leaseDurationSeconds = 0 } = current?.lease.spec ?? {};
    const taken = current && holderIdentity && holderIdentity !== identity;
    if (taken) this.#stepDown();
    const patience = leaseDurationSeconds * 1000 * (current?.hasSeenChange ? 1 : NEWCOMER_PATIENCE);
    if (taken && clock.monotonic() - current.since < patience) return;
    if (!(await this.#write(current?.lease, identity))) return;

    const elected = !this.#leadership;
    const leadership = (this.#leadership ??= { controller: new AbortController() });
    leadership.cancelDeadline?.();
    // The renew deadline: a leader that cannot renew stops after two thirds of the lease, well before another
    // can take over.
    leadership.cancelDeadline = clock.after(started + (this.#duration * 2) / 3 - clock.monotonic(), () => {
      this.#stepDown();
    });
    if (elected) this.options.lead(leadership.controller.signal);
  }

  #observe(next: Lease) {
    const [was, is] = [versionOf(this.#observed?.lease), versionOf(next)];
    if (is < was) throw new RewoundError(was, is);
    const same = is === was;
    if (!same)
      this.options.onRenewal?.(next.metadata.annotations, (next.spec.leaseDurationSeconds ?? 0) * 1000);
    return (this.#observed = {
      lease: next,
      since: same && this.#observed ? this.#observed.since : this.options.clock.monotonic(),
      hasSeenChange: this.#observed !== undefined && (this.#observed.hasSeenChange || !same),
    });
  }

  async #write(old: Lease | undefined, holderIdentity: string): Promise<boolean> {
    const { client, clock, installation } = this.options;
    const renewTime = new Date(clock.now()).toISOString().replace('Z', '000Z');
    const kept = old?.spec.holderIdentity === holderIdentity ? old.spec : undefined;
    const annotations = this.#leadership && this.options.annotations?.();
    const object = {
      metadata: { ...installation, resourceVersion: old?.metadata.resourceVersion, annotations },
      spec: {
        holderIdentity,
        renewTime,
        acquireTime: kept?.acquireTime ?? renewTime,
        leaseDurationSeconds: Math.ceil(this.#duration / 1000),
        leaseTransitions: (old?.spec.leaseTransitions ?? 0) + (old && !kept && holderIdentity ? 1 : 0),
      },
    };
    const options = { timeout: this.#duration / 5 };
    const written = await ignoreCodes(
      old ? client.update(LEASES, object, options) : client.create(LEASES, object, options),
      409,
    );
    if (written) this.#observe(lease.parse(written));
    return written !== undefined;
  }

  #stepDown(): void {
    this.#leadership?.cancelDeadline?.();
    this.#leadership?.controller.abort();
    this.#leadership = undefined;
  }
}
