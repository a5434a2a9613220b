import type { Container, Pod, ResourceList } from '../api/pod.ts';
import { mostOf, parseAmount, sumOf, type Amounts } from '../api/quantity.ts';

/** The resources that a pod may also ask for as a whole, in place of its containers' sum. */
const POD_LEVEL = /^(cpu|memory|hugepages-.*)$/;

const amountsOf = (list: ResourceList | undefined): Amounts =>
  new Map(Object.entries(list ?? {}).map(([name, quantity]) => [name, parseAmount(quantity)]));

/** During a resize a container holds the larger of what it asks for and what it has. */
function containerRequests({ metadata, status }: Pod, container: Container): Amounts {
  const asked = amountsOf(container.resources?.requests);
  const named = ({ name }: { name: string }) => name === container.name;
  const actual = status?.containerStatuses?.find(named) ?? status?.initContainerStatuses?.find(named);
  if (!actual?.resources) return asked;

  const held = [amountsOf(actual.resources.requests), amountsOf(actual.allocatedResources)];
  const infeasible = status?.conditions?.some(
    ({ type, reason, observedGeneration = metadata.generation }) =>
      type === 'PodResizePending' && reason === 'Infeasible' && observedGeneration >= metadata.generation,
  );
  return mostOf(infeasible ? held : [asked, ...held]);
}

/** What the scheduler sets aside for a pod, by resource name. */
export function podRequests(pod: Pod): Amounts {
  const { containers, initContainers = [], resources, overhead } = pod.spec;
  let sidecars: Amounts = new Map();
  const moments: Amounts[] = [];
  for (const container of initContainers) {
    if (container.restartPolicy === 'Always') sidecars = sumOf([sidecars, containerRequests(pod, container)]);
    else moments.push(sumOf([sidecars, amountsOf(container.resources?.requests)]));
  }
  moments.push(sumOf([sidecars, ...containers.map((container) => containerRequests(pod, container))]));

  const requests = mostOf(moments);
  for (const [name, amount] of amountsOf(resources?.requests))
    if (POD_LEVEL.test(name)) requests.set(name, amount);
  return overhead ? sumOf([requests, amountsOf(overhead)]) : requests;
}
