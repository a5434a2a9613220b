import type { Inventory } from './inventory.ts';
import type { Profile } from './profile.ts';

/** `AssumedFixed` is an unset `nodePool` on a cluster that shows no autoscaler. */
export type NodePool = 'Fixed' | 'AssumedFixed' | 'Autoscaled';

/** It is `undefined` where the profile does not say, and the cluster may have an autoscaler. */
export const nodePoolOf = ({ spec }: Profile, inventory: Inventory): NodePool | undefined =>
  spec.nodePool ?? (inventory.showsNoAutoscaler ? 'AssumedFixed' : undefined);
