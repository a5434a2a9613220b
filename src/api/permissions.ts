import { AUTOSCALER_STATUS, OPENSHIFT_AUTOSCALER } from './autoscalers.ts';
import { groupBy } from './collections.ts';
import { KINDS } from './kinds.ts';
import { GROUP } from './names.ts';
import { POD_GROUPS } from './pod-group.ts';
import {
  CLUSTER_AUTOSCALERS,
  MUTATING_CONFIGURATIONS,
  VALIDATING_CONFIGURATIONS,
  type Resource,
} from './resource.ts';
import { RUNTIMES, WORKLOADS } from './workload-kinds.ts';
import { SUSPENDABLE_KINDS } from './workload-marks.ts';

export interface PolicyRule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

const READ = ['get', 'list', 'watch'];

const rule = (group: string, resources: string[], verbs: string[], resourceNames?: string[]): PolicyRule => ({
  apiGroups: [group],
  resources,
  verbs,
  ...(resourceNames && { resourceNames }),
});

/** For `sharing` and `maxPendingTime`. It is kept apart from the other rules because the chart can withhold it. */
export const EVICTION_RULE = rule('', ['pods/eviction'], ['create']);

/**
 * For `maxProtectionTime`: to give a pod the condition `DisruptionTarget`, and delete it. The chart grants and withholds
 * them with `EVICTION_RULE`, and `podStatusPolicy` narrows the second.
 */
export const DELETION_RULES = [rule('', ['pods'], ['delete']), rule('', ['pods/status'], ['patch'])];

const onSuspendableKinds = (verbs: string[]): PolicyRule[] =>
  [...groupBy(SUSPENDABLE_KINDS, ({ group }) => group)].map(([group, kinds]) =>
    rule(
      group,
      kinds.map(({ plural }) => plural),
      verbs,
    ),
  );

/**
 * To evict by suspending, to stop a Job's deadline, and to find the workloads that have Berth's marks. The chart grants
 * and withholds them with `EVICTION_RULE`, and `workloadPatchPolicy` narrows them.
 */
export const WORKLOAD_RULES = onSuspendableKinds(['list', 'watch', 'patch']);

/** What `berth uninstall` needs to undo those changes. */
export const UNINSTALL_WORKLOAD_RULES = onSuspendableKinds(['list', 'patch']);

/**
 * The name of the configuration of this kind that the leader generates. The API server runs mutating configurations in
 * the order of their names, and never goes back to a webhook whose match conditions it has passed over. So the mutating
 * one is named to run last, when any other webhook has added its devices.
 */
export const generatedName = (kind: Resource, name: string): string =>
  kind === MUTATING_CONFIGURATIONS ? `${'z'.repeat(16)}-${name}` : `${name}-generated`;

/** Releases up to f309f1c gave the mutating one this name. One that is still stored has Berth called twice. */
export const formerMutatingName = (name: string): string => `${name}-generated`;

export const certificateSecretName = (name: string): string => `${name}-tls`;

/** Everything that `berth serve` may do. The chart and the sandbox both grant exactly this. */
export function permissionsOf(name: string): { cluster: PolicyRule[]; namespace: PolicyRule[] } {
  const plurals = KINDS.map((kind) => kind.plural);
  const statuses = KINDS.filter(({ isWrittenWhole }) => !isWrittenWhole).map(
    ({ plural }) => `${plural}/status`,
  );
  const dra = ['resourceclaims', 'resourceslices', 'deviceclasses'];
  return {
    cluster: [
      rule(GROUP, plurals, READ),
      rule(GROUP, statuses, ['update']),
      ...KINDS.flatMap(({ plural, extraVerbs }) => (extraVerbs ? [rule(GROUP, [plural], extraVerbs)] : [])),
      rule('', ['namespaces', 'nodes', 'pods'], READ),
      rule('resource.k8s.io', dra, READ),
      rule('resource.k8s.io', ['resourceclaimtemplates'], ['get']),
      // The queue removes Berth's scheduling gate from pods, and `berth.dev/deferred` from DRA claims.
      rule('', ['pods'], ['patch']),
      rule('resource.k8s.io', ['resourceclaims'], ['patch']),
      rule('', ['events'], ['create']),
      // A reclaim passes over the pods that a PodDisruptionBudget protects.
      rule('policy', ['poddisruptionbudgets'], READ),
      // A pod can run only on a node that reaches its volumes.
      rule('', ['persistentvolumeclaims', 'persistentvolumes'], ['list', 'watch']),
      // To look for a node autoscaler. The list is allowed only if it selects this name.
      rule('', ['configmaps'], ['list'], [AUTOSCALER_STATUS]),
      rule(CLUSTER_AUTOSCALERS.group, [CLUSTER_AUTOSCALERS.plural], ['get'], [OPENSHIFT_AUTOSCALER]),
      // A group's size is read from its workload, or its PodGroup. The warnings on apply read a workload's runtime.
      ...[...groupBy([...WORKLOADS.values(), POD_GROUPS, ...RUNTIMES], ({ group }) => group)].map(
        ([group, kinds]) =>
          rule(
            group,
            kinds.map(({ plural }) => plural),
            ['get'],
          ),
      ),
      // To learn where a custom kind's `scale` keeps its replicas.
      rule('apiextensions.k8s.io', ['customresourcedefinitions'], ['get']),
      // To check that whoever creates an extended-resource DRA claim is a scheduler, that is, may bind pods,
      // and that a pod which scrapes teams' metrics may get /metrics.
      rule('authorization.k8s.io', ['subjectaccessreviews'], ['create']),
      // RBAC cannot narrow `create` by name, but server-side apply creates under the name in its path.
      // A list or a watch is allowed only if it selects one of these names.
      ...[MUTATING_CONFIGURATIONS, VALIDATING_CONFIGURATIONS].map((kind) =>
        rule(kind.group, [kind.plural], [...READ, 'create', 'patch'], [name, generatedName(kind, name)]),
      ),
      // A replica of f309f1c writes this one for as long as it leads, and the next leader deletes it.
      rule(
        MUTATING_CONFIGURATIONS.group,
        [MUTATING_CONFIGURATIONS.plural],
        ['get', 'create', 'patch', 'delete'],
        [formerMutatingName(name)],
      ),
    ],
    namespace: [
      rule('coordination.k8s.io', ['leases'], ['create']),
      rule('coordination.k8s.io', ['leases'], ['get', 'update'], [name]),
      // Used only in a dry run, to detect whether the DRAPrioritizedList feature gate is on.
      rule('resource.k8s.io', ['resourceclaimtemplates'], ['create']),
      rule('', ['secrets'], ['create']),
      rule('', ['secrets'], ['get', 'update'], [certificateSecretName(name)]),
    ],
  };
}
