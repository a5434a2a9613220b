// A queue whose nodes are in blocks and racks, and a Job `train` whose pods have ranks.
import { range } from '../builders.ts';
import { queueProfile, single } from './in-memory-queue.ts';
import { node, placingOn } from './placing.ts';
import { nodeOf, trainPod } from './training.ts';

export const [BLOCK, RACK] = ['example.com/block', 'example.com/rack'];
export const LEVELS = [
  { name: 'block', nodeLabel: BLOCK },
  { name: 'rack', nodeLabel: RACK, unknownValues: ['unknown'] },
];

/** From `{ a1: 2 }`: the nodes `a1-0` and `a1-1`, in rack `r1` of block `a`. */
export const racks = (sizes, { labels = {}, ...options } = {}) =>
  Object.entries(sizes).flatMap(([name, size]) =>
    range(size).map((i) =>
      node(`${name}-${i}`, {
        ...options,
        labels: { ...labels, [BLOCK]: name[0], [RACK]: `r${name.slice(1)}` },
      }),
    ),
  );

export const rackedProfile = (spec = {}) => queueProfile({ nodePool: 'Fixed', topology: LEVELS, ...spec });
export function racked(sizes, ...objects) {
  const queue = placingOn(rackedProfile(), ...racks(sizes), ...objects);
  // A bounded wait can count from when a pod was made.
  queue.cluster.creationTimeOf = () => queue.clock.now();
  return queue;
}

/** From `{ 'require-topology': 'rack' }`. */
export const asking = (keys) =>
  Object.fromEntries(Object.entries(keys).map(([key, value]) => [`berth.dev/${key}`, String(value)]));
export const IN_ONE_RACK = { 'require-topology': 'rack' };

export const rankedPod = (name, index, keys = {}, options = {}) =>
  trainPod(name, {
    labels: { 'batch.kubernetes.io/job-completion-index': String(index) },
    annotations: asking(keys),
    ...options,
  });
export const rankedPods = (count, keys = {}, options = {}) =>
  range(count).map((i) => rankedPod(`t${i}`, i, keys, options));
export const namesOf = (count) => range(count).map((i) => `t${i}`);

/** A pod `on-NODE` for each of these nodes. */
export const holders = (nodes, gpus = 8, spec = {}) =>
  nodes.map((nodeName) => ({
    ...single(`on-${nodeName}`, gpus, { nodeName, ...spec }),
    status: { phase: 'Running', startTime: '2030-01-01T00:00:00Z' },
  }));

export const rackOf = (nodeName) => nodeName?.split('-')[0];
export const racksOf = (queue, names) => names.map((name) => rackOf(nodeOf(queue, name)));

export function changeNode({ cluster }, name, { labels = {}, ...options }) {
  const rack = rackOf(name);
  cluster.store(
    node(name, { ...options, labels: { [BLOCK]: rack[0], [RACK]: `r${rack.slice(1)}`, ...labels } }),
  );
}
export const cordon = (queue, name) => changeNode(queue, name, { spec: { unschedulable: true } });
