// A pod's place in a distributed job, from the labels that its controller gives it.
import type { StringMap } from './object.ts';

export interface PodRank {
  /** Which of its workload's templates made it. It is empty where there is only one. */
  role: string;
  /** Set for a role that comes before the workers, such as a PyTorchJob's master. */
  isLeader?: true;
  /** In a JobSet: which of its role's Jobs it is in. */
  job?: number;
  /** From 0, within its role or its Job. */
  index?: number;
}

const LWS_INDEX = 'leaderworkerset.sigs.k8s.io/worker-index';
const JOB_INDEX = 'jobset.sigs.k8s.io/job-index';
const ROLES = [
  'jobset.sigs.k8s.io/replicatedjob-name',
  'training.kubeflow.org/replica-type',
  'training.kubeflow.org/job-role',
  'volcano.sh/task-spec',
  'ray.io/group',
];
const INDEXES = [
  'batch.kubernetes.io/job-completion-index',
  'training.kubeflow.org/replica-index',
  'volcano.sh/task-index',
  'apps.kubernetes.io/pod-index',
];
const LEADERS = new Set(['master', 'chief', 'leader', 'launcher', 'head', 'headgroup']);

const numberIn = (text: string | undefined): number | undefined =>
  text !== undefined && /^[0-9]{1,9}$/.test(text) ? Number(text) : undefined;

export function podRankOf(labels: StringMap = {}): PodRank {
  // A LeaderWorkerSet counts its leader as worker 0.
  const worker = numberIn(labels[LWS_INDEX]);
  if (worker === 0) return { role: 'leader', isLeader: true, index: 0 };
  if (worker !== undefined) return { role: 'worker', index: worker - 1 };
  const firstOf = (keys: readonly string[]) =>
    keys.map((key) => labels[key]).find((one) => one !== undefined);
  const role = firstOf(ROLES) ?? '';
  return {
    role,
    isLeader: LEADERS.has(role.toLowerCase()) || undefined,
    job: numberIn(labels[JOB_INDEX]),
    index: numberIn(firstOf(INDEXES)),
  };
}
