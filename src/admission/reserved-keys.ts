import { keyDefinition, PREFIX, type KeyWriter } from '../api/keys.ts';
import { metadataOf, ownValue, type Metadata } from '../api/object.ts';
import type { AdmissionRequest } from './request.ts';

export interface ReservedChange {
  field: 'labels' | 'annotations';
  key: string;
  value?: string;
  old?: string;
  /** Who may make this change, going by the table of keys. */
  writers: readonly KeyWriter[];
}

const BERTHS_OWN: KeyWriter[] = ['controllers', 'agent'];

function changesIn(kind: string, next: Metadata, previous: Metadata | undefined): ReservedChange[] {
  return (['labels', 'annotations'] as const).flatMap((field) =>
    Object.keys({ ...next[field], ...previous?.[field] })
      .filter(
        (key) => key.startsWith(PREFIX) && ownValue(next[field], key) !== ownValue(previous?.[field], key),
      )
      .map((key) => {
        // A key that the table lacks may be from a newer replica or agent, during a rolling upgrade.
        const { setBy = [], changedBy = BERTHS_OWN } = keyDefinition(kind, field, key) ?? {};
        const [value, old] = [ownValue(next[field], key), ownValue(previous?.[field], key)];
        return { field, key, value, old, writers: previous ? changedBy : setBy };
      }),
  );
}

/** The changes to `berth.dev/` labels and annotations in a request that its sender has no right to make. */
export function unauthorizedChanges({
  review,
  meta,
  fromBerth,
  fromAgent,
}: AdmissionRequest): ReservedChange[] {
  const sender = fromBerth ? 'controllers' : fromAgent ? 'agent' : undefined;
  return changesIn(review.key, meta, review.oldObject && metadataOf(review.oldObject)).filter(
    ({ writers }) => !writers.includes('tenant') && !(sender && writers.includes(sender)),
  );
}
