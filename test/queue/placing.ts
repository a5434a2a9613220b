// A queue whose nodes are fixed, and a scheduler that does as it is told.
import { planAtOnce } from '../../src/queue/planner.ts';
import { describeReason } from '../../src/queue/reason.ts';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { GPU, grant, namespace, pod, range } from '../builders.ts';
import { queueProfile, queueWith } from './in-memory-queue.ts';

export const HOSTNAME = 'kubernetes.io/hostname';

export const node = (name, { gpus = 8, labels = {}, spec = {}, ...resources } = {}) => ({
  ...simulatedNode(name, labels, { [GPU]: gpus, cpu: 96, ...resources }),
  spec,
});
export const nodes = (count, options = {}) => range(count).map((i) => node(`n${i}`, options));

/** A pod of team a that runs, and one in a namespace that no profile governs. */
export const running = (name, nodeName, gpus, spec = {}) => ({
  ...pod('a', name, { gpus, nodeName, ...spec }),
  status: { startTime: '2030-01-01T00:00:00Z' },
});
export const ungoverned = (name, nodeName, spec = {}) => pod('lab', name, { nodeName, ...spec });

export const ownedBy = (kind, name, labels = {}) => ({
  labels,
  ownerReferences: [{ apiVersion: 'apps/v1', kind, name, uid: name, controller: true }],
});
export const replicaOf = (deployment, hash) =>
  ownedBy('ReplicaSet', `${deployment}-${hash}`, { 'pod-template-hash': hash });

export const placementOf = ({ metadata }) =>
  JSON.parse(metadata.annotations?.['berth.dev/placement'] ?? '{}');
export const requiredOf = ({ spec }) =>
  spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
export const preferredOf = ({ spec }) =>
  spec.affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution;
export const requiring = (...nodeSelectorTerms) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});

/** Later objects replace the profile and the grant. */
export function placingOn(...objects) {
  const queue = queueWith(
    queueProfile({ nodePool: 'Fixed' }),
    grant('a', { gpu: 10_000 }),
    namespace('lab', {}),
    ...objects,
  );
  const waitOf = (name) =>
    planAtOnce(queueSnapshotOf(queue.view, { workloads: new Map() })).steps.find((step) => step.name === name)
      ?.reason;
  /** The node of a pod that was released, `released` if it has none, or the code of its wait. */
  const outcomeOf = (name) =>
    queue.waiting().includes(name)
      ? waitOf(queue.get(name).metadata.labels?.['berth.dev/group'] ?? name).code
      : (placementOf(queue.get(name)).node ?? 'released');
  return {
    ...queue,
    outcomeOf,
    whyWaits: (name) => describeReason(waitOf(name)),
    /** Creates pods together, and gives the outcome of each. */
    async submit(...pods) {
      await queue.add(...pods);
      await queue.settle();
      return pods.map(({ metadata }) => outcomeOf(metadata.name));
    },
    bindAsPlaced(...names) {
      for (const name of names) queue.bind(name, placementOf(queue.get(name)).node);
    },
  };
}
