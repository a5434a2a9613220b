import { ownValue } from '../api/object.ts';
import { containersOf, isExtendedResource, type Container, type Pod } from '../api/pod.ts';
import { larger, maxAmounts, parseAmounts, sumAmounts, type Amounts } from '../api/quantity.ts';

/** The resources that a pod may also ask for as a whole, in place of its containers' sum. */
const POD_LEVEL = /^(cpu|memory|hugepages-.*)$/;

type ContainerStatus = NonNullable<NonNullable<Pod['status']>['containerStatuses']>[number];

/** During a resize a container holds the larger of what it asks for and what it has. */
function containerRequests(
  container: Container,
  actual: ContainerStatus | undefined,
  infeasible: boolean,
): Amounts {
  const asked = parseAmounts(container.resources?.requests);
  if (!actual?.resources) return asked;

  const held = [parseAmounts(actual.resources.requests), parseAmounts(actual.allocatedResources)];
  return maxAmounts(infeasible ? held : [asked, ...held]);
}

/** The same holds for a whole pod, once the kubelet reports what it has. */
function podLevelRequests({ spec, status }: Pod, infeasible: boolean): Amounts {
  const asked = parseAmounts(spec.resources?.requests);
  if (asked.size === 0 || !status?.resources) return asked;
  const held = [parseAmounts(status.resources.requests), parseAmounts(status.allocatedResources)];
  return maxAmounts(infeasible ? held : [asked, ...held]);
}

const isResizeInfeasible = ({ metadata, status }: Pod): boolean =>
  status?.conditions?.some(
    ({ type, reason, observedGeneration = metadata.generation }) =>
      type === 'PodResizePending' && reason === 'Infeasible' && observedGeneration >= metadata.generation,
  ) ?? false;

/** What the scheduler sets aside for a pod, by resource name. */
export function podRequests(pod: Pod): Amounts {
  const { containers, initContainers = [], overhead } = pod.spec;
  const { containerStatuses = [], initContainerStatuses = [] } = pod.status ?? {};
  const statuses = new Map([...initContainerStatuses, ...containerStatuses].map((one) => [one.name, one]));
  const infeasible = isResizeInfeasible(pod);
  // What the sidecars so far, and in the end the containers, hold together.
  const running = new Map<string, bigint>();
  const withRunning = (amounts: Amounts): Amounts =>
    new Map([...amounts].map(([name, amount]) => [name, amount + (running.get(name) ?? 0n)]));
  const start = (container: Container) => {
    const own = containerRequests(container, statuses.get(container.name), infeasible);
    for (const [name, amount] of own) running.set(name, amount + (running.get(name) ?? 0n));
  };
  const peaks: Amounts[] = [];
  for (const container of initContainers) {
    if (container.restartPolicy === 'Always') start(container);
    else peaks.push(withRunning(parseAmounts(container.resources?.requests)));
  }
  containers.forEach(start);

  const requests = maxAmounts([...peaks, running]);
  // The API takes no other resource for a whole pod. If a later one does, that must not make it free.
  // Nor does a status replace the containers' sum for a resource that the whole pod never asked for.
  const replacesSum = (name: string) =>
    POD_LEVEL.test(name) && ownValue(pod.spec.resources?.requests, name) !== undefined;
  for (const [name, amount] of podLevelRequests(pod, infeasible))
    requests.set(name, replacesSum(name) ? amount : larger(amount, requests.get(name) ?? 0n));
  return overhead ? sumAmounts([requests, parseAmounts(overhead)]) : requests;
}

/**
 * The extended resources of all a pod's containers added up, where an init container has any. It is `undefined` once
 * the scheduler is seen to have given two containers the same devices, as it does after Kubernetes 1.34.
 */
export function summedExtendedRequests(pod: Pod): Amounts | undefined {
  const extendedOf = ({ resources }: Container): Amounts =>
    new Map([...parseAmounts(resources?.requests)].filter(([name]) => isExtendedResource(name)));
  if (!pod.spec.initContainers?.some((one) => extendedOf(one).size > 0)) return undefined;
  const served =
    pod.status?.extendedResourceClaimStatus?.requestMappings?.map(({ requestName }) => requestName) ?? [];
  return new Set(served).size < served.length ? undefined : sumAmounts(containersOf(pod).map(extendedOf));
}
