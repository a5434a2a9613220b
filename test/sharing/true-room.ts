// The room that the nodes of a sharing simulation have. It shares no code with Berth, and reads none of Berth's annotations.
import { isLive, sum, targetOf } from '../queue/true-usage.ts';
import { modelsOf } from './true-holdings.ts';

export const CPUS_PER_GPU = 4;

export const capacityOf = ({ size }) => ({ gpus: size, cpus: CPUS_PER_GPU * size });

/** How many pods of a shape fit in some room, going by these resources. */
export const slotsIn = (room, shape, resources = ['gpus', 'cpus']) =>
  Math.min(...resources.map((one) => (shape[one] > 0 ? Math.floor(room[one] / shape[one]) : Infinity)));

/** What a node has left beside those of its pods that count. */
export function freeOn({ sim, workloads }, node, counts = () => true) {
  const pods = sim.all('Pod').filter((pod) => pod.spec.nodeName === node.name && counts(pod));
  const gpusOf = (pod) => workloads.find(({ name }) => name === targetOf(pod))?.options.gpus ?? 0;
  const cpusOf = ({ spec }) => Number(spec.containers[0].resources.requests.cpu ?? 0);
  const { gpus, cpus } = capacityOf(node);
  return { gpus: gpus - sum(pods, gpusOf), cpus: cpus - sum(pods, cpusOf) };
}

/** The open nodes that some pod of a workload may use, and that could hold it if they were empty. */
export function nodesFor({ sim, nodes }, { options, pods }) {
  const models = pods.filter(isLive).flatMap((pod) => modelsOf(sim, pod));
  return nodes.filter(
    (node) =>
      !node.isClosed &&
      node.isDra === options.isDra &&
      models.includes(node.model) &&
      slotsIn(capacityOf(node), options) > 0,
  );
}
