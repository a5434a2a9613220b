// The row of a pod, and that of a group's run.
import { parseKindKey, POD } from '../api/resource.ts';
import { clip } from '../api/text.ts';
import type { GroupRun } from './group-run.ts';
import type { PodDevices } from './pod-devices.ts';
import type { JobPod } from './pod-life.ts';
import { idOf, MAX_BYTES, type Unit } from './unit.ts';

function subjectOf(pod: JobPod) {
  const { namespace, name, life, demand } = pod;
  const { group, user, priority, preemptible = false } = demand.withTerms?.terms ?? {};
  const named = group
    ? { ...parseKindKey(group.kind), name: group.name }
    : (life.owner ?? { kind: POD, name });
  return {
    namespace,
    kind: clip(named.kind, MAX_BYTES.kind),
    name: clip(named.name, MAX_BYTES.name),
    user: user === undefined ? undefined : clip(user, MAX_BYTES.user),
    priority,
    preemptible,
    timeLimit: life.timeLimit,
  };
}

type State = Pick<Unit, 'outcome' | 'reason' | 'ended'>;

export const stateNow = (started: number | undefined, now: number): State => ({
  outcome: started === undefined ? 'Waiting' : 'Running',
  ended: Math.max(now, started ?? 0),
});

export function unitOfPod(pod: JobPod, { profile, count, model }: PodDevices, state: State): Unit {
  const { created: submitted, bound: started } = pod.life;
  const id = idOf(pod.uid);
  return { id, ...subjectOf(pod), profile, pods: 1, gpus: count, model, submitted, started, ...state };
}

/** With `now`, for a run that has not ended. */
export function unitOfRun(run: GroupRun, now?: number): Unit {
  const { times } = run;
  return {
    id: run.endedIds.at(-1) ?? 0,
    ...subjectOf(run.first),
    ...run.devices(times.started !== undefined),
    ...times,
    ...(now === undefined ? run.ending : stateNow(times.started, now)),
  };
}
