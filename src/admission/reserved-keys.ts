import { PREFIX } from '../api/names.ts';
import { ownValue, type Metadata } from '../api/object.ts';

export interface ReservedChange {
  map: 'labels' | 'annotations';
  key: string;
  value?: string;
  old?: string;
}

/** The labels and annotations under `berth.dev/` that a write adds, changes or removes. */
export function reservedChanges(next: Metadata, previous: Metadata | undefined): ReservedChange[] {
  return (['labels', 'annotations'] as const).flatMap((map) =>
    Object.keys({ ...next[map], ...previous?.[map] })
      .filter((key) => key.startsWith(PREFIX))
      .map((key) => ({ map, key, value: ownValue(next[map], key), old: ownValue(previous?.[map], key) }))
      .filter(({ value, old }) => value !== old),
  );
}
