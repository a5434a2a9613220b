// Makes the cluster of one run from the files, and says what of them the replay leaves out.
import { showsAutoscaler } from '../../api/autoscalers.ts';
import { isObject } from '../../api/object.ts';
import { withValue } from '../../api/patch.ts';
import { objectKey, typeMetaOf } from '../../api/resource.ts';
import { listSome, pluralize } from '../../api/text.ts';
import { WORKLOAD_POLICIES } from '../../api/workload-policy.ts';
import { enforcingProfiles } from '../../quota/fitting.ts';
import { errorsAsWarnings, type Warn } from '../../telemetry/logger.ts';
import { describesCluster, loadInto } from '../check/evaluation.ts';
import { addNamespace, readsNamespaceLabels, storeEarnedGrants } from '../check/set-up.ts';
import { refOf } from '../cluster.ts';
import type { Input } from '../input/manifests.ts';
import { SimulatedClock } from './clock.ts';
import { SimulatedCluster } from './cluster.ts';
import { offerDraDevicesAsResources } from './dra-nodes.ts';
import { Hardware } from './hardware.ts';
import type { Job } from './job.ts';
import { USER_ANNOTATION } from './templates.ts';

export interface Scenario {
  cluster: SimulatedCluster;
  hardware: Hardware;
}

export interface Messages {
  warn: Warn;
  note: Warn;
}

const describeInput = ({ value }: Input): string => `${value.kind} ${refOf(value).name}`;

/** The objects of `changes` take the place of those with the same kind and name, and the rest are added. */
export function withChanges(inputs: readonly Input[], changes: readonly Input[], note: Warn): Input[] {
  const keyOf = ({ value }: Input) => objectKey(refOf(value));
  const [given, changed] = [new Set(inputs.map(keyOf)), new Set(changes.map(keyOf))];
  const named = (replaces: boolean) =>
    listSome(changes.filter((one) => given.has(keyOf(one)) === replaces).map(describeInput), 5) || 'nothing';
  note(`--vs replaces ${named(true)}, and adds ${named(false)}`);
  return [...inputs.filter((input) => !changed.has(keyOf(input))), ...changes];
}

/** A policy finds a pod's user in what the CSV does not have, such as a label. Here each takes it from the CSV. */
function takeUsersFromJobs(cluster: SimulatedCluster, inputs: readonly Input[]): void {
  const user = `{{ trigger.metadata.annotations['${USER_ANNOTATION}'] }}`;
  // The first policy by name applies, so this one gets only the pods that no other matches.
  const last = { ...typeMetaOf(WORKLOAD_POLICIES), metadata: { name: 'zzzzzzzz-user-from-csv' } };
  const policies = inputs.filter(({ kind }) => kind === WORKLOAD_POLICIES.key).map(({ value }) => value);
  for (const policy of [...policies, last]) cluster.store(withValue(policy, ['spec', 'user'], user));
}

const isAutoscalerSign = ({ value }: Input): boolean => showsAutoscaler(value);

const readsPod = ({ kind, value: { spec } }: Input): boolean =>
  kind === WORKLOAD_POLICIES.key &&
  isObject(spec) &&
  /\b(trigger|request)\b/.test(JSON.stringify(spec.matchConditions ?? ''));

/** Throws an InputError that has every mistake in the inputs. */
export async function scenarioOf(
  given: readonly Input[],
  jobs: readonly Job[],
  { warn, note }: Messages,
): Promise<Scenario> {
  const cluster = new SimulatedCluster(new SimulatedClock(jobs[0]?.submitted ?? 0), errorsAsWarnings(warn));
  const described = given.filter(describesCluster);
  const inputs = await loadInto(cluster, [...described, ...given.filter(isAutoscalerSign)], 'default', warn);
  const others = given.filter((one) => !describesCluster(one) && !isAutoscalerSign(one));
  if (others.length > 0)
    note(`only the jobs of the CSV run, so these are left out: ${listSome(others.map(describeInput))}`);

  const namespaces = [...new Set(jobs.map(({ namespace }) => namespace))];
  const missing = namespaces.filter((name) => addNamespace(cluster, name));
  if (missing.length > 0 && readsNamespaceLabels(inputs))
    warn(
      `these Namespaces are not among the inputs, so they are taken to have no labels: ${listSome(missing)}; add the output of \`kubectl get namespaces -o yaml\``,
    );
  for (const { where, value } of inputs.filter(readsPod))
    warn(
      `${where()}: WorkloadPolicy ${refOf(value).name} has matchConditions on the pod, and a replayed pod has none of your labels, annotations or images`,
    );
  takeUsersFromJobs(cluster, inputs);
  storeEarnedGrants(cluster);

  const withDra = offerDraDevicesAsResources(cluster);
  if (withDra > 0)
    note(`the DRA devices of ${pluralize(withDra, 'node')} are given out whole, as a device plugin's are`);
  const hardware = new Hardware(cluster.view);
  if (hardware.outOfService.length > 0)
    warn(
      `these nodes are cordoned or not ready, and get no jobs: ${listSome(hardware.outOfService.map(({ name }) => name))}`,
    );
  const unlimited = namespaces.filter((name) => {
    const context = cluster.view.contexts.of(name);
    return context && !enforcingProfiles(context).some(({ profile }) => profile === hardware.profile);
  });
  if (unlimited.length > 0)
    warn(
      `DeviceProfile ${hardware.profile.name} only warns, or does not select these namespaces, so nothing limits their jobs: ${listSome(unlimited)}`,
    );
  return { cluster, hardware };
}
