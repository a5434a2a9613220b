// Nodes in blocks and racks, for the tests of what Berth shows of them.
import { simulatedNode } from '../src/sandbox/fleet.ts';
import { GPU, pod } from './builders.ts';

export const LEVELS = [
  { name: 'block', nodeLabel: 'example.com/block' },
  { name: 'rack', nodeLabel: 'example.com/rack', unknownValues: ['no-data'] },
];

/** `path` is as `b1/r7`. A part that is empty or absent gives no label. */
export function nodeAt(name, path, devices = { [GPU]: 8 }, spec = {}) {
  const labels = path.split('/').flatMap((value, i) => (value ? [[LEVELS[i].nodeLabel, value]] : []));
  return { ...simulatedNode(name, Object.fromEntries(labels), devices), spec };
}

/** The pods of an Indexed Job in the namespace `a`, one on each of these nodes. `topology` is as in their terms. */
export const runningJob = (name, topology, nodes, instance = '1') =>
  nodes.map((nodeName, i) => {
    const workload = { apiVersion: 'batch/v1', kind: 'Job', name, uid: name };
    const terms = { group: { kind: 'Job.batch', name, instance, workload }, topology };
    const metadata = {
      labels: { 'batch.kubernetes.io/job-completion-index': String(i) },
      annotations: { 'berth.dev/workload': JSON.stringify(terms) },
    };
    return pod('a', `${name}-${instance}-${i}`, { gpus: 1, nodeName, metadata });
  });
