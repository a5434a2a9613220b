// Each input as it would be created, as far as that can change a verdict.
import { z } from 'zod';
import { KSERVE_LABELS } from '../../api/inference-service.ts';
import { LABELS } from '../../api/keys.ts';
import { KINDS } from '../../api/kinds.ts';
import { NODE_RESERVATIONS } from '../../api/node-reservation.ts';
import { controllerOf, type JsonObject, metadata, valueAt } from '../../api/object.ts';
import { withValue } from '../../api/patch.ts';
import { POD_GROUP } from '../../api/pod-group.ts';
import {
  CRDS,
  DRA_CLAIM,
  kindKey,
  nameKey,
  NAMESPACE,
  NODES,
  parseTypeMeta,
  POD,
} from '../../api/resource.ts';
import { INFERENCE_SERVICES, LEADER_WORKER_SETS, RUNTIMES, WORKLOADS } from '../../api/workload-kinds.ts';
import { isBuiltInGroup } from '../input/kubernetes-models.ts';
import type { Input } from '../input/manifests.ts';

const CLUSTER_SCOPED = new Set(
  'Namespace Node PersistentVolume StorageClass CSIDriver ClusterRole ClusterRoleBinding PriorityClass RuntimeClass IngressClass CustomResourceDefinition DeviceClass ResourceSlice APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding'.split(
    ' ',
  ),
);
const SET_BY_THE_SERVER = [
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'deletionTimestamp',
  'managedFields',
];

/** A dump of these says which devices there are, and which nodes are booked. */
const STATUS_MATTERS = [kindKey(NODES), NODE_RESERVATIONS.key];

/** What is wrong in the metadata is reported later. */
const text = z.string().optional().catch(undefined);
const naming = z.object({ name: text, generateName: text, creationTimestamp: text }).catch({});

const clusterScopedCrd = z.object({
  group: z.string(),
  names: z.object({ kind: z.string() }),
  scope: z.literal('Cluster'),
});

/** A custom kind is taken to be namespaced, unless Berth knows it, or its CRD is among the inputs and says otherwise. */
function clusterScopeTest(inputs: readonly Input[]): (input: Input) => boolean {
  const custom = new Set([
    ...RUNTIMES.filter(({ namespaced }) => !namespaced).map(kindKey),
    ...inputs
      .filter(({ kind }) => kind === kindKey(CRDS))
      .flatMap(({ value }) => clusterScopedCrd.safeParse(value.spec).data ?? [])
      .map(({ group, names: { kind } }) => kindKey({ group, kind })),
  ]);
  return ({ kind, value }) => {
    const ours = KINDS.find(({ key }) => key === kind);
    if (ours) return !ours.namespaced;
    return custom.has(kind) || (CLUSTER_SCOPED.has(value.kind) && isBuiltInGroup(parseTypeMeta(value).group));
  };
}

/**
 * Each input as the API server would store it on create: with a namespace and a name, and without the
 * server-set fields of a `kubectl get` dump.
 */
export function asCreated(inputs: readonly Input[], namespace: string): Input[] {
  const isClusterScoped = clusterScopeTest(inputs);
  return inputs.map((input, i) => {
    const meta = naming.parse(input.value.metadata);
    const own = valueAt(input.value, ['metadata', 'namespace']) ?? '';
    const changes: [string[], unknown][] = [
      ...SET_BY_THE_SERVER.map((field): [string[], unknown] => [['metadata', field], undefined]),
      [['metadata', 'namespace'], isClusterScoped(input) ? undefined : own === '' ? namespace : own],
    ];
    if (!meta.name && meta.generateName) changes.push([['metadata', 'name'], `${meta.generateName}${i}`]);
    if (!STATUS_MATTERS.includes(input.kind)) changes.push([['status'], undefined]);
    if (input.kind === NAMESPACE && meta.name)
      changes.push([['metadata', 'labels', 'kubernetes.io/metadata.name'], meta.name]);
    if (/^(Deployment|ReplicaSet|StatefulSet)\.apps$|^ReplicationController$/.test(input.kind)) {
      changes.push([['spec', 'replicas'], valueAt(input.value, ['spec', 'replicas']) ?? 1]);
    }
    const value = changes.reduce<JsonObject>(
      (object, [keys, next]) => withValue(object, keys, next),
      input.value,
    );
    return {
      ...input,
      created: meta.creationTimestamp,
      value: { ...value, apiVersion: input.value.apiVersion, kind: input.value.kind },
    };
  });
}

const REMAKES = new Set([POD, POD_GROUP, ...WORKLOADS.keys()]);

/** Drops the objects of a cluster dump that controllers derived from other inputs, because this run derives them again. */
export function withoutDerived(inputs: readonly Input[]): Input[] {
  const metaOf = ({ value }: Input) => metadata.safeParse(value.metadata).data;
  const makers = new Map(
    inputs
      .filter(({ kind }) => REMAKES.has(kind))
      .flatMap((input) => {
        const uid = metaOf(input)?.uid;
        return uid ? [[uid, input] as const] : [];
      }),
  );
  const makerOf = (input: Input) => {
    const meta = metaOf(input);
    return meta && makers.get(controllerOf(meta)?.uid ?? '');
  };
  const services = new Set(
    [...makers.values()]
      .filter(({ kind }) => kind === kindKey(INFERENCE_SERVICES))
      .flatMap((input) => metaOf(input) ?? [])
      .map(nameKey),
  );
  // Under Knative, kinds that Berth does not know lie between an InferenceService and its Deployments.
  const isOfService = (input: Input): boolean => {
    const meta = metaOf(input);
    const name = meta && controllerOf(meta) && meta.labels?.[KSERVE_LABELS.name];
    return (
      REMAKES.has(input.kind) &&
      name !== undefined &&
      services.has(nameKey({ namespace: meta?.namespace ?? '', name }))
    );
  };
  const isMadeAgain = (input: Input): boolean => {
    if (isOfService(input)) return true;
    const maker = makerOf(input);
    if (!maker || input.kind === DRA_CLAIM) return maker !== undefined;
    if (WORKLOADS.has(maker.kind)) return REMAKES.has(input.kind);
    // A LeaderWorkerSet's leader owns its workers. What any other pod starts, as Spark's driver does, is not made again.
    const leaders = makerOf(maker);
    return (
      leaders !== undefined &&
      makerOf(leaders)?.kind === kindKey(LEADER_WORKER_SETS) &&
      input.kind === leaders.kind
    );
  };
  return inputs.filter((input) => {
    const ours = KINDS.find(({ key }) => key === input.kind);
    return ours
      ? !ours.isDerived && metaOf(input)?.labels?.[LABELS.autoCreated] === undefined
      : !isMadeAgain(input);
  });
}
