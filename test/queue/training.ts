// A Job `train` of team a, whose pods each take a node, and a kubelet that reports what it is told to.
import { job, range, TOGETHER } from '../builders.ts';
import { runningOn } from '../sharing/builders.ts';
import { single } from './in-memory-queue.ts';
import { placementOf } from './placing.ts';

export const MINUTE = 60_000;

export function trainJob(size, { labels = {}, ...options } = {}) {
  const train = job('a', 'train', size, { gpus: 8, labels: { ...TOGETHER, ...labels }, ...options });
  return { ...train, metadata: { ...train.metadata, uid: 'job' } };
}

export const trainPod = (name, { labels = {}, annotations = {}, gpus = 8, ...spec } = {}) =>
  single(name, gpus, {
    ...spec,
    metadata: {
      labels: { ...TOGETHER, ...labels },
      annotations,
      ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name: 'train', uid: 'job', controller: true }],
    },
  });

export const trainPods = (count, options = {}) => range(count).map((i) => trainPod(`t${i}`, options));

export const waitingWith = (reason) => ({
  phase: 'Pending',
  containerStatuses: [{ name: 'main', state: { waiting: { reason } } }],
});

/** Binds released pods where they were placed. They run, unless `status` says otherwise. */
export function start(queue, names, status?) {
  for (const name of names) {
    const bound = runningOn(queue.get(name), placementOf(queue.get(name)).node ?? 'n', queue.clock.now());
    queue.cluster.store({ ...bound, status: { ...bound.status, ...status } });
  }
}

/** Creates pods, and runs them once they are released. */
export async function run(queue, pods) {
  await queue.add(...pods);
  await queue.settle();
  start(
    queue,
    pods.map(({ metadata }) => metadata.name),
  );
  await queue.settle();
}

export const nodeOf = (queue, name) => queue.get(name).spec.nodeName ?? placementOf(queue.get(name)).node;

export function terminate({ cluster, get, clock }, name, seconds) {
  const deletionTimestamp = new Date(clock.now() + seconds * 1000).toISOString();
  cluster.store({ ...get(name), metadata: { ...get(name).metadata, deletionTimestamp } });
}
