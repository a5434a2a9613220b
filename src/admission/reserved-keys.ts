import { PREFIX } from '../api/names.ts';
import { own, type Metadata } from '../api/object.ts';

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
      .map((key) => ({ map, key, value: own(next[map], key), old: own(previous?.[map], key) }))
      .filter(({ value, old }) => value !== old),
  );
}
