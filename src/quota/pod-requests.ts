import type { Container, Pod, ResourceList } from '../api/pod.ts';
import { maxAmounts, parseAmount, sumAmounts, type Amounts } from '../api/quantity.ts';

/** The resources that a pod may also ask for as a whole, in place of its containers' sum. */
const POD_LEVEL = /^(cpu|memory|hugepages-.*)$/;

const amountsOf = (list: ResourceList | undefined): Amounts =>
  new Map(Object.entries(list ?? {}).map(([name, quantity]) => [name, parseAmount(quantity)]));

/** During a resize a container holds the larger of what it asks for and what it has. */
function containerRequests({ metadata, status }: Pod, container: Container): Amounts {
  const demand = amountsOf(container.resources?.requests);
  const named = ({ name }: { name: string }) => name === container.name;
  const actual = status?.containerStatuses?.find(named) ?? status?.initContainerStatuses?.find(named);
  if (!actual?.resources) return demand;

  const held = [amountsOf(actual.resources.requests), amountsOf(actual.allocatedResources)];
  const infeasible = status?.conditions?.some(
    ({ type, reason, observedGeneration = metadata.generation }) =>
      type === 'PodResizePending' && reason === 'Infeasible' && observedGeneration >= metadata.generation,
  );
  return maxAmounts(infeasible ? held : [demand, ...held]);
}

/** What the scheduler sets aside for a pod, by resource name. */
export function podRequests(pod: Pod): Amounts {
  const { containers, initContainers = [], resources, overhead } = pod.spec;
  let sidecars: Amounts = new Map();
  const moments: Amounts[] = [];
  for (const container of initContainers) {
    if (container.restartPolicy === 'Always')
      sidecars = sumAmounts([sidecars, containerRequests(pod, container)]);
    else moments.push(sumAmounts([sidecars, amountsOf(container.resources?.requests)]));
  }
  moments.push(sumAmounts([sidecars, ...containers.map((container) => containerRequests(pod, container))]));

  const requests = maxAmounts(moments);
  for (const [name, amount] of amountsOf(resources?.requests))
    if (POD_LEVEL.test(name)) requests.set(name, amount);
  return overhead ? sumAmounts([requests, amountsOf(overhead)]) : requests;
}
