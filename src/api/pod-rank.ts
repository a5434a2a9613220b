// A pod's place in a distributed job, from the labels that its controller gives it.
import { groupBy } from './collections.ts';
import type { StringMap } from './object.ts';
import { compareText } from './text.ts';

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

export const RANK_LABELS = {
  lwsIndex: 'leaderworkerset.sigs.k8s.io/worker-index',
  jobSetRole: 'jobset.sigs.k8s.io/replicatedjob-name',
  jobSetJob: 'jobset.sigs.k8s.io/job-index',
  jobIndex: 'batch.kubernetes.io/job-completion-index',
  kubeflowRole: 'training.kubeflow.org/replica-type',
  mpiRole: 'training.kubeflow.org/job-role',
  kubeflowIndex: 'training.kubeflow.org/replica-index',
  volcanoRole: 'volcano.sh/task-spec',
  volcanoIndex: 'volcano.sh/task-index',
  rayRole: 'ray.io/group',
  ordinal: 'apps.kubernetes.io/pod-index',
};
const ROLES = (['jobSetRole', 'kubeflowRole', 'mpiRole', 'volcanoRole', 'rayRole'] as const).map(
  (key) => RANK_LABELS[key],
);
const INDEXES = (['jobIndex', 'kubeflowIndex', 'volcanoIndex', 'ordinal'] as const).map(
  (key) => RANK_LABELS[key],
);
const LEADERS = new Set(['master', 'chief', 'leader', 'launcher', 'head', 'headgroup']);

const numberIn = (text: string | undefined): number | undefined =>
  text !== undefined && /^[0-9]{1,9}$/.test(text) ? Number(text) : undefined;

export function podRankOf(labels: StringMap = {}): PodRank {
  // A LeaderWorkerSet counts its leader as worker 0.
  const worker = numberIn(labels[RANK_LABELS.lwsIndex]);
  if (worker === 0) return { role: 'leader', isLeader: true, index: 0 };
  if (worker !== undefined) return { role: 'worker', index: worker - 1 };
  const firstOf = (keys: readonly string[]) =>
    keys.map((key) => labels[key]).find((one) => one !== undefined);
  const role = firstOf(ROLES) ?? '';
  return {
    role,
    isLeader: LEADERS.has(role.toLowerCase()) || undefined,
    job: numberIn(labels[RANK_LABELS.jobSetJob]),
    index: numberIn(firstOf(INDEXES)),
  };
}

/** Pods that ask for the same segments are counted by role, with the leaders in front of the first role by name. */
export function countedTogether<T extends { rank: Pick<PodRank, 'role' | 'isLeader'> }>(
  pods: readonly T[],
): Map<string, T[]> {
  const leaders = pods.filter(({ rank }) => rank.isLeader);
  const workers = pods
    .filter(({ rank }) => !rank.isLeader)
    .sort((a, b) => compareText(a.rank.role, b.rank.role));
  const first = workers[0]?.rank.role ?? '';
  return groupBy([...leaders, ...workers], ({ rank }) => (rank.isLeader ? first : rank.role));
}
