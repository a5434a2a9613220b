// The needs of the pods that have been released, or are being released, and have no node yet.
import { lazy } from '../../api/collections.ts';
import { isPod, type PodEntry } from '../../quota/usage-entry.ts';
import { withDraClaims, type QueueSnapshot } from '../snapshot.ts';
import { isStuck, type Upkeep, type UpkeepMemory } from '../upkeep.ts';
import { nodeNeedOf } from './need-of.ts';
import type { NodeNeed } from './need.ts';
import type { SurroundingsOf } from './surroundings.ts';

/** Works out a need from what was read earlier, so that the reading takes no time. */
type NeedToCome = () => NodeNeed | undefined;

export function currentOf(pod: PodEntry, { pods }: QueueSnapshot): PodEntry | undefined {
  const current = pods.get(pod);
  return isPod(current) && current.uid === pod.uid ? current : undefined;
}

/** It reads the pod's DRA claims at once, since their devices count by themselves from when they are allocated. */
export function needOfReleased(
  pod: PodEntry,
  snapshot: QueueSnapshot,
  surroundingsOf: SurroundingsOf,
): NeedToCome {
  const [{ namespace }, { unbound }] = [pod, pod.demand];
  const read = lazy(() => unbound && surroundingsOf({ namespace, demand: pod.demand, unbound, pod }));
  const hasClaims = Boolean(unbound?.draClaims.length);
  if (hasClaims) read();
  const demands = (hasClaims ? withDraClaims(pod, snapshot.pods) : [pod]).map(({ demand }) => demand);
  return () => {
    const [context, surroundings] = [snapshot.context(namespace), read()];
    const need = context && surroundings && nodeNeedOf(demands, surroundings, context);
    return need && Object.assign(need, { pod, node: unbound?.node });
  };
}

/** Those that count against the nodes: the pods of the steps in flight, and the others until they are stuck. */
export function onTheirWay(
  snapshot: QueueSnapshot,
  memory: UpkeepMemory,
  surroundingsOf: SurroundingsOf,
): NeedToCome[] {
  const { inFlight } = snapshot.progress;
  const ofStep = (need: NodeNeed): NeedToCome[] => {
    const pod = need.pod && currentOf(need.pod, snapshot);
    if (need.pod && !pod?.demand.unbound) return [];
    const claims = pod && need.dra.length > 0 ? snapshot.pods.draClaimsOf(pod) : [];
    const isAllocated = claims.some(({ demand }) => demand.draClaim?.results);
    const rest = pod && isAllocated ? needOfReleased(pod, snapshot, surroundingsOf) : undefined;
    // It is a copy, so that a plan which has to put it elsewhere does not move it for the next.
    return [() => ({ ...(rest?.() ?? need), node: need.node })];
  };
  return [
    ...[...inFlight.values()].flatMap((step) => ('needs' in step ? step.needs.flatMap(ofStep) : [])),
    ...[...snapshot.pods.unbound]
      .filter((pod) => !inFlight.has(pod.uid) && !isStuck(pod, memory, snapshot))
      .map((pod) => needOfReleased(pod, snapshot, surroundingsOf)),
  ];
}

/** The members of started groups that have ended while the plan paused. It has no vacancy for them yet, so they still count. */
export function membersThatLeft({ started }: Upkeep, snapshot: QueueSnapshot): PodEntry[] {
  const hasLeft = (pod: PodEntry) => {
    const phase = currentOf(pod, snapshot)?.demand.withTerms?.phase;
    return phase === undefined || phase === 'failed';
  };
  return [...started.values()].flatMap(({ roster }) => roster.group.released.filter(hasLeft));
}
