// The start of a plan: the time limits that have run out, and the claims of groups that have started.
import { upkeepOf, type GroupMemory } from './group-upkeep.ts';
import { Groups } from './groups.ts';
import type { QueueSnapshot } from './snapshot.ts';
import type { Evict, QueueAction } from './steps.ts';
import { evictionsOf, unboundSince } from './unbound-pods.ts';

export interface UpkeepMemory {
  /** When each pod without a node was first seen with no gate, by uid. */
  unboundSince: ReadonlyMap<string, number>;
  /** By the uid of the group's claim. */
  groups: ReadonlyMap<string, GroupMemory>;
}

export interface Upkeep {
  memory: UpkeepMemory;
  groups: Groups;
  /** The evictions that are due or under way, by the key of the pod or group. */
  evictions: ReadonlyMap<string, Evict>;
  /** The keys of the groups whose claim is being granted, deleted or closed. */
  changing: ReadonlySet<string>;
}

export function* keepUp(
  snapshot: QueueSnapshot,
  old: UpkeepMemory,
): Generator<QueueAction | undefined, Upkeep> {
  const { inFlight } = snapshot.progress;
  const groups = new Groups(snapshot);
  const since = unboundSince(snapshot, old.unboundSince);
  const evictions = evictionsOf(snapshot, groups, since);
  for (const eviction of evictions.values()) if (!inFlight.has(eviction.key)) yield eviction;

  const sent = [...inFlight.values()];
  for (const step of sent)
    if (step.type === 'reclaim') for (const victim of step.victims) evictions.set(victim.key, victim);
  const changing = new Set(sent.filter(({ type }) => type !== 'shrinkGroupClaim').map(({ key }) => key));
  const remembered = new Map<string, GroupMemory>();
  for (const [key, claim] of groups.claims) {
    const { action, memory } = upkeepOf(key, claim, old.groups.get(claim.metadata.uid), snapshot);
    if (memory) remembered.set(claim.metadata.uid, memory);
    // A claim that is due to go must prepay no new pod, even while its deletion waits for another write.
    if (action?.type === 'deleteGroupClaim') changing.add(key);
    yield inFlight.has(key) || evictions.has(key) ? undefined : action;
  }
  return { memory: { unboundSince: since, groups: remembered }, groups, evictions, changing };
}
