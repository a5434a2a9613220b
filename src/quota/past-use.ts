// The device time of each team and department, which decays with its profile's `halfLife`. Times are in milliseconds.
import { ONE_UNIT } from '../api/quantity.ts';
import type { Account } from './account.ts';

/** One device for a second, and for an hour, as past use. */
export const DEVICE_SECOND = Number(ONE_UNIT) * 1000;
export const DEVICE_HOUR = DEVICE_SECOND * 3600;

/** For people, to three places. */
export const inDeviceHours = (pastUse: number): number => Number((pastUse / DEVICE_HOUR).toFixed(3));

/** Where a share stands at one moment. Amounts are in the units of a tally. */
export interface Standing {
  share: Account;
  /** An amount times milliseconds. */
  pastUse: number;
  /** What it holds from that moment on. */
  use: bigint;
}

/**
 * A share's past use after it has held `use` for `elapsed` more. This is the exact integral, so the result is the same
 * however the time is divided. A steady use tends to `use * halfLife / ln 2`.
 */
export function pastUseAfter(
  { pastUse, use }: Omit<Standing, 'share'>,
  elapsed: number,
  halfLife: number,
): number {
  if (halfLife <= 0) return 0;
  const meanLife = halfLife / Math.LN2;
  const forgotten = -Math.expm1(-Math.max(0, elapsed) / meanLife);
  return pastUse * (1 - forgotten) + Number(use) * meanLife * forgotten;
}

/** For a time that nobody counted. A share is taken to have held the smaller of its use before that and its use now. */
export const pastUseAfterGap = (
  { pastUse, use }: Omit<Standing, 'share'>,
  useNow: bigint,
  gap: number,
  halfLife: number,
): number => pastUseAfter({ pastUse, use: use < useNow ? use : useNow }, gap, halfLife);

/**
 * The past use of one profile's shares. It must hear of each change of a use, and does nothing in between, so time alone
 * costs nothing. `now` is on any clock that does not step.
 */
export class PastUseMemory {
  /** Goes up with every change but that of time. */
  revision = 0;
  readonly #shares = new Map<string, Standing & { at: number }>();

  constructor(
    private halfLife: number,
    private readonly since: number,
  ) {}

  of({ key }: Account, now: number): number {
    const known = this.#shares.get(key);
    return known ? pastUseAfter(known, now - known.at, this.halfLife) : 0;
  }

  setUse(share: Account, use: bigint, now: number): void {
    this.#set({ share, pastUse: this.of(share, now), use }, now);
  }

  /** The time until now has decayed with the old one. */
  setHalfLife(halfLife: number, now: number): void {
    if (halfLife === this.halfLife) return;
    for (const standing of this.standings(now)) this.#set(standing, now);
    this.halfLife = halfLife;
  }

  /** Adds what happened before this memory began, from standings that are now `age` old. Call it once. */
  inherit(standings: readonly Standing[], age: number, now: number): void {
    const counted = now - this.since;
    for (const old of standings) {
      const { share } = old;
      const use = this.#shares.get(share.key)?.use ?? 0n;
      const atStart = pastUseAfterGap(old, use, age - counted, this.halfLife);
      const inherited = pastUseAfter({ pastUse: atStart, use: 0n }, counted, this.halfLife);
      this.#set({ share, pastUse: this.of(share, now) + inherited, use }, now);
    }
  }

  standings(now: number): Standing[] {
    return [...this.#shares.values()].map(({ share, use }) => ({ share, pastUse: this.of(share, now), use }));
  }

  /** This is how a team that has gone leaves the memory. */
  forgetNegligible(now: number): void {
    for (const { share, pastUse, use } of this.standings(now))
      if (use === 0n && pastUse < DEVICE_SECOND) this.#shares.delete(share.key);
  }

  #set({ share, pastUse, use }: Standing, at: number): void {
    this.#shares.set(share.key, { share, pastUse, use, at });
    this.revision++;
  }
}
