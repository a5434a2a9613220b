import { objectKey } from '../api/resource.ts';
import { groupRefOf, isActive } from '../queue/groups.ts';
import type { QueuedPod } from '../quota/usage-entry.ts';
import type { DemandIndex } from '../state/demand-index.ts';

export interface WaitingJob {
  namespace: string;
  name: string;
  /** When its newest pod was created. */
  newest: string;
}

/** The Jobs whose live pods all have Berth's gate, by uid. A Job's pods have one template, so the view knows them all. */
export function waitingJobs(usage: DemandIndex): Map<string, WaitingJob> {
  const waiting = new Map<string, WaitingJob>();
  /** The controllers that have a released pod. */
  const running = new Set<string | undefined>();
  const groupsRead = new Set<string>();
  const noteReleasedBeside = (pod: QueuedPod, uid: string) => {
    if (usage.ungroupedPods.get(uid).some(({ demand }) => !demand.deferred)) running.add(uid);
    const group = groupRefOf(pod);
    const key = group && objectKey({ ...group, namespace: pod.namespace });
    if (key === undefined || groupsRead.has(key)) return;
    groupsRead.add(key);
    for (const member of usage.members.get(key))
      if (isActive(member) && !member.demand.deferred) running.add(member.demand.withTerms?.controllerUid);
  };
  for (const pod of usage.queued) {
    const { job, created } = pod.demand.queued;
    if (!job) continue;
    const known = waiting.get(job.uid);
    if (!known) {
      waiting.set(job.uid, { namespace: pod.namespace, name: job.name, newest: created });
      noteReleasedBeside(pod, job.uid);
    } else if (created > known.newest) known.newest = created;
  }
  for (const uid of running) if (uid !== undefined) waiting.delete(uid);
  return waiting;
}
