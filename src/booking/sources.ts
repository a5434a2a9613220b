import type { View } from '../state/view.ts';

/** All that booking reads. It changes none of it. */
export interface BookingSources {
  view: Pick<
    View,
    | 'policies'
    | 'policyCache'
    | 'inventory'
    | 'grants'
    | 'contexts'
    | 'usage'
    | 'occupants'
    | 'disruptionBudgets'
  >;
  /** In milliseconds since the epoch. */
  now: number;
  /** Whether preemptible pods can be evicted in time for a start. */
  mayEvict: boolean;
  /** Whether they can also be deleted, past a PodDisruptionBudget. */
  mayDelete: boolean;
}
