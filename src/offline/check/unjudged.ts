// What a cluster could charge and `check` cannot. Each gets a warning, so that "admitted" can be trusted.
import { distance } from 'fastest-levenshtein';
import { alternativesOf, draClaim } from '../../api/dra.ts';
import { QUOTA_GATE } from '../../api/keys.ts';
import { gatesBeforeBerths, gatesOf, isGated, type Pod, pod as podSchema } from '../../api/pod.ts';
import { formatPath, metadataOf, valueAt, type JsonObject, type Path } from '../../api/object.ts';
import { QUOTA_CLAIMS } from '../../api/quota-claim.ts';
import { POD_GROUP } from '../../api/pod-group.ts';
import { objectKey, parseKindKey, POD } from '../../api/resource.ts';
import { listSome } from '../../api/text.ts';
import { numberAt } from '../../api/workload-fields.ts';
import { totalCount, type WorkloadKind, WORKLOADS } from '../../api/workload-kinds.ts';
import { governs } from '../../quota/compiled-policy.ts';
import { chargingProfilesIn } from '../../quota/fitting.ts';
import { isExempt, type PricingContext } from '../../quota/price.ts';
import { podsOf } from '../../quota/workload.ts';
import type { Input } from '../input/manifests.ts';
import { firstMention, isInert } from './mentions.ts';
import type { PodDefaults } from './pod-defaults.ts';
import type { GivenRuntimes } from './runtimes.ts';

/** Besides pods, what the controller of each kind makes. */
const ALSO_MADE = new Map([
  ['Deployment.apps', { kind: 'ReplicaSet.apps', field: 'template' }],
  ['StatefulSet.apps', { kind: 'PersistentVolumeClaim', field: 'volumeClaimTemplates' }],
  ['CronJob.batch', { kind: 'Job.batch', field: 'jobTemplate' }],
  ['JobSet.jobset.x-k8s.io', { kind: 'Job.batch', field: 'replicatedJobs' }],
  ['LeaderWorkerSet.leaderworkerset.x-k8s.io', { kind: 'StatefulSet.apps', field: 'leaderWorkerTemplate' }],
  ['MPIJob.kubeflow.org', { kind: 'Job.batch', field: 'mpiReplicaSpecs' }],
  ['RayJob.ray.io', { kind: 'RayCluster.ray.io', field: 'rayClusterSpec' }],
  ['RayService.ray.io', { kind: 'RayCluster.ray.io', field: 'rayClusterConfig' }],
  ['TrainJob.trainer.kubeflow.org', { kind: 'Job.batch', field: 'runtimeRef' }],
  ['InferenceService.serving.kserve.io', { kind: 'ReplicaSet.apps', field: 'predictor' }],
  ['Service', { kind: 'EndpointSlice.discovery.k8s.io', field: 'selector' }],
]);

const AUTOSCALING = [
  ['spec', 'enableInTreeAutoscaling'],
  ['spec', 'rayClusterSpec', 'enableInTreeAutoscaling'],
  ['spec', 'rayClusterConfig', 'enableInTreeAutoscaling'],
];

/** Whether the part of a workload at this path may grow, as a component of an InferenceService says it. */
const hasRoomToGrow = (object: JsonObject, part: Path) =>
  numberAt(object, [...part, 'maxReplicas'], 0) > Math.max(1, numberAt(object, [...part, 'minReplicas'], 1));

/** What the other inputs say of a workload. */
export interface OtherInputs {
  /** From `scaledWorkloads`. */
  scaled: ReadonlySet<string>;
  runtimes: GivenRuntimes;
}

/** The keys of the workloads that a HorizontalPodAutoscaler, or something of its shape, resizes. */
export const scaledWorkloads = (inputs: readonly Input[]): Set<string> =>
  new Set(
    inputs.flatMap(({ value }) => {
      const [kind = 'Deployment', name] = ['kind', 'name'].map((field) =>
        valueAt(value, ['spec', 'scaleTargetRef', field]),
      );
      return typeof kind === 'string' && typeof name === 'string'
        ? objectKey({ kind, name, namespace: metadataOf(value).namespace })
        : [];
    }),
  );

function* withoutRuntime(
  workload: WorkloadKind,
  object: JsonObject,
  context: PricingContext,
  runtimes: GivenRuntimes,
): Generator<string> {
  const [named] = workload.runtimes?.(object) ?? [];
  if (named && chargingProfilesIn(context).length > 0)
    yield `its runtime ${named.name} is not among the inputs, so only what it asks for itself was counted`;
  const other = named
    ? undefined
    : runtimes.candidatesFor(workload, object).find((one) => firstMention(one, context));
  if (other)
    yield `it names no runtime, and its controller may choose ${metadataOf(other).name}, which asks for more than was counted; name its runtime`;
}

function* ofWorkload(
  workload: WorkloadKind,
  object: JsonObject,
  context: PricingContext,
  { scaled, runtimes }: OtherInputs,
): Generator<string> {
  const runtime = runtimes.of(workload, object);
  if (workload.runtimes && !runtime) yield* withoutRuntime(workload, object, context, runtimes);
  const counted =
    (workload.groupCount?.(object) ?? 1) > 0
      ? podsOf(workload, object, runtime).filter(({ count }) => count > 0)
      : [];
  // A Job's `scheduling`, which names the DRA claims of its PodGroup, is beside its template.
  const paths = counted.flatMap(({ template }) =>
    workload.podGroup ? [template, [...template.slice(0, -1), 'scheduling']] : [template],
  );
  const left =
    firstMention(object, context, new Set(paths.map(formatPath))) ??
    (runtime && counted.length === 0 ? firstMention({ runtime }, context) : undefined);
  const isSuspended = [
    ['spec', 'suspend'],
    ['spec', 'runPolicy', 'suspend'],
  ].some((path) => valueAt(object, path) === true);
  if (left && isSuspended)
    yield `it is suspended, so its pods were not checked, though it mentions ${left.what}; check it with suspend: false`;
  else if (left)
    yield `no pod was counted for ${formatPath(left.path)}, which mentions ${left.what}; its pods may be none for now, or start later`;

  const charged = counted.filter(({ pod }) => pod && firstMention(pod, context));
  if (charged.length === 0) return;
  if (workload.kind === 'DaemonSet')
    yield 'one pod was counted, and a cluster makes one for each node that it may run on';
  if (
    scaled.has(objectKey({ ...metadataOf(object), kind: workload.kind })) ||
    AUTOSCALING.some((path) => valueAt(object, path)) ||
    numberAt(object, ['spec', 'elasticPolicy', 'maxReplicas'], 0) > totalCount(counted) ||
    charged.some(({ template }) => hasRoomToGrow(object, template))
  )
    yield 'it is autoscaled, and only the pods that it starts with were counted';
}

function* uncountedIfCharged(kind: string, { policies, namespace }: PricingContext): Generator<string> {
  if (policies.claimPolicies.get(kind)?.some((one) => governs(one, namespace)))
    yield `a policy charges each ${parseKindKey(kind).kind}, and those that its controller makes were not counted`;
}

/** For an input that is not a pod or a DRA claim. */
export function* unjudgedInObject(
  { kind, value }: Input,
  context: PricingContext,
  others: OtherInputs,
): Generator<string> {
  const made = ALSO_MADE.get(kind);
  if (made && valueAt(value, ['spec', made.field])) yield* uncountedIfCharged(made.kind, context);
  const isCharged = context.policies.claimPolicies.get(kind)?.some((one) => governs(one, context.namespace));
  if (
    kind === 'PersistentVolumeClaim' &&
    isCharged &&
    valueAt(value, ['spec', 'storageClassName']) === undefined
  )
    yield 'it names no StorageClass, and was judged without the default one that a cluster would give it';
  const workload = WORKLOADS.get(kind);
  if (workload) yield* ofWorkload(workload, value, context, others);
  if (workload || isInert(value) || kind === POD_GROUP || kind === QUOTA_CLAIMS.key) return;
  const mention = firstMention(value, context);
  if (mention)
    yield `Berth does not know which pods the kind ${value.kind} makes, so none was counted, though ${formatPath(mention.path)} mentions ${mention.what}`;
}

const vendorOf = (resource: string) => resource.split('/', 1)[0];

/** The cluster would charge nothing for these either, but that is seldom what was meant. */
function* unchargedResources(pod: Pod, { policies, namespace }: PricingContext): Generator<string> {
  const listed = policies.profiles
    .flatMap(({ profile }) => profile.spec.extendedResources ?? [])
    .map((name) => name.replace(/\*$/, ''));
  const listing = (name: string) => policies.profiles.filter(({ profile }) => profile.listsResource(name));
  const containers = [...pod.spec.containers, ...(pod.spec.initContainers ?? [])];
  const names = [...new Set(containers.flatMap(({ resources }) => Object.keys(resources?.requests ?? {})))];
  const hasListed = names.some((name) => listing(name).length > 0);
  for (const name of names) {
    const profiles = listing(name);
    const meant = listed.find(
      (one) => name.length < 512 && distance(name.toLowerCase(), one.toLowerCase()) <= 2,
    );
    if (profiles.some((one) => governs(one, namespace))) continue;
    if (profiles[0])
      yield `${name} was not charged, as the DeviceProfile ${profiles[0].name} does not select this namespace`;
    else if (meant) yield `no profile lists ${name}, so it was not charged; did you mean "${meant}"?`;
    // Beside a GPU, a name such as nvidia.com/gpumem only says how much of it.
    else if (!hasListed && listed.some((one) => vendorOf(one) === vendorOf(name)))
      yield `no profile lists ${name}, so it was not charged`;
  }
}

export interface PodCheckInputs {
  context: PricingContext;
  defaults: PodDefaults;
  /** Whether some DRA claim of its namespace has this name. */
  hasDraClaim: (name: string) => boolean;
  /** A WorkloadPolicy of its namespace that reads who creates it, if that is not known. */
  policyReadingUser?: string;
}

/** For a pod as it is stored. */
export function* unjudgedInPod(
  object: JsonObject,
  { context, defaults, hasDraClaim, policyReadingUser }: PodCheckInputs,
): Generator<string> {
  const pod = podSchema.parse(object);
  if (!isExempt(context)) yield* unchargedResources(pod, context);
  const volumes = valueAt(object, ['spec', 'volumes']);
  if (Array.isArray(volumes) && volumes.some((volume) => valueAt(volume, ['ephemeral'])))
    yield* uncountedIfCharged('PersistentVolumeClaim', context);
  const mention = firstMention(object, context);
  if (!mention) return;
  const missing = (what: string, effect: string) => `the ${what} is not among the inputs, so ${effect}`;
  const gates = gatesOf(pod);
  if (isGated(pod) && !gates.includes(QUOTA_GATE))
    yield `it was not checked against any limit, as it is charged only once ${listSome(gatesBeforeBerths(gates))} is lifted`;
  for (const { resourceClaimName: name } of pod.spec.resourceClaims ?? [])
    if (name !== undefined && !hasDraClaim(name))
      yield missing(`ResourceClaim ${name}`, 'it was not charged');
  const [priority, runtime] = ['priorityClassName', 'runtimeClassName'].map((field) =>
    valueAt(object, ['spec', field]),
  );
  if (
    typeof priority === 'string' &&
    priority &&
    gates.includes(QUOTA_GATE) &&
    !defaults.priorities.has(priority)
  )
    yield missing(`PriorityClass ${priority}`, 'it was queued at priority 0');
  if (
    typeof runtime === 'string' &&
    context.policies.claimPolicies.has(POD) &&
    !defaults.runtimes.has(runtime)
  )
    yield missing(`RuntimeClass ${runtime}`, 'any overhead was not charged');
  if (policyReadingUser !== undefined)
    yield `WorkloadPolicy ${policyReadingUser} reads request.userInfo, and who creates this pod is not known; give that with --as`;
}

/** A class that no profile lists may still select devices of a profile's drivers. Only its devices can tell. */
export function* unjudgedInDraClaim(object: JsonObject, context: PricingContext): Generator<string> {
  const profiles = chargingProfilesIn(context).map(({ profile }) => profile);
  const drivers = profiles.flatMap(({ spec }) => spec.drivers ?? []);
  const requests = draClaim.parse(object).spec.devices.requests.flatMap(alternativesOf);
  for (const name of new Set(requests.map(({ deviceClassName }) => deviceClassName))) {
    if (!profiles.some(({ hasDra }) => hasDra) || profiles.some((one) => one.listsClass(name))) continue;
    if (!context.inventory.classes.has(name))
      yield `no profile lists the DeviceClass ${name}, and it is not among the inputs, so its devices were not charged`;
    else if (drivers.length > 0 && context.inventory.matching([]).length === 0)
      yield `no ResourceSlice is among the inputs, so whether the DeviceClass ${name} has devices of ${listSome(drivers)} is not known`;
  }
}
