// Past use as a PastUseRecord has it.
import type { PastUseRecord, RecordedShare } from '../api/past-use-record.ts';
import { amountToJson, parseAmount } from '../api/quantity.ts';
import { accountOf } from './account.ts';
import { DEVICE_SECOND, type Standing } from './past-use.ts';

/** A third of what etcd takes by default. */
export const MAX_RECORD_BYTES = 512 * 1024;

/** Leaves out the smallest that do not fit. */
export function recordedShares(standings: readonly Standing[]): RecordedShare[] {
  const shares: RecordedShare[] = [];
  let bytes = 0;
  for (const { share, pastUse, use } of standings.toSorted((a, b) => b.pastUse - a.pastUse)) {
    const recorded = {
      ...share.consumer,
      pastSeconds: Math.min(Math.round(pastUse / DEVICE_SECOND), Number.MAX_SAFE_INTEGER),
      ...(use > 0n && { use: amountToJson(use) }),
    };
    bytes += Buffer.byteLength(JSON.stringify(recorded)) + ','.length;
    if (bytes > MAX_RECORD_BYTES) break;
    shares.push(recorded);
  }
  return shares;
}

/** A record has the name of its profile, and so of that profile's total. */
export const standingsIn = ({ metadata: { name: type }, spec }: PastUseRecord): Standing[] =>
  spec.shares.map(({ pastSeconds, use = 0, ...consumer }) => ({
    share: accountOf(consumer, type),
    pastUse: pastSeconds * DEVICE_SECOND,
    use: parseAmount(use),
  }));
