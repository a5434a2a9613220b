import { monthNameOf, secondsOf, type Period } from '../api/calendar.ts';
import { LABELS } from '../api/keys.ts';
import { metadataOf, type Metadata } from '../api/object.ts';
import { USAGE_RECORDS } from '../api/usage-record.ts';
import { totalsOf, type Totals } from '../metering/record.ts';
import { METADATA_LIST, type KubeClient } from './client.ts';

/**
 * Reads one month's records a page at a time, so that they are never all in memory, and other work runs in between.
 * Returns the names of those that it read, and whether it left out any as damaged.
 */
export async function forEachRecordOf(
  client: Pick<KubeClient, 'forEach'>,
  month: Period,
  visit: (record: Totals, name: string) => void,
): Promise<{ names: Set<string>; hasDamage: boolean }> {
  const read = { names: new Set<string>(), hasDamage: false };
  await client.forEach(
    USAGE_RECORDS,
    (object) => {
      const totals = totalsOf(object);
      read.names.add(metadataOf(object).name);
      if (totals) visit(totals, metadataOf(object).name);
      else read.hasDamage = true;
    },
    { query: { labelSelector: `${LABELS.month}=${monthNameOf(month)}` }, pageSize: 2 },
  );
  return read;
}

export const forEachRecordMetadata = (
  client: Pick<KubeClient, 'forEach'>,
  labelSelector: string,
  visit: (metadata: Metadata) => unknown,
): Promise<unknown> =>
  client.forEach(USAGE_RECORDS, (object) => visit(metadataOf(object)), {
    accept: METADATA_LIST,
    query: { labelSelector },
  });

/** When the oldest month that has a record starts, or Infinity. */
export async function startOfOldestMonth(client: Pick<KubeClient, 'forEach'>): Promise<number> {
  let oldest = Infinity;
  await forEachRecordMetadata(client, LABELS.month, ({ labels }) => {
    const start = secondsOf(`${labels?.[LABELS.month] ?? ''}-01T00:00:00Z`);
    if (start < oldest) oldest = start;
  });
  return oldest;
}
