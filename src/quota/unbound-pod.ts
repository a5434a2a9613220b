// What the view keeps of a pod that may use devices and has no node yet, so that the planner can choose one.
import { z } from 'zod';
import type { JsonObject } from '../api/object.ts';
import { ownTermsOf, placementNoteOf } from '../api/placement.ts';
import {
  hasSystemPriority,
  isPlacedByOther,
  requiredTermsOf,
  type Pod,
  type Toleration,
} from '../api/pod.ts';
import type { Amounts } from '../api/quantity.ts';
import {
  preferredTerm,
  type NodeSelectorTerm,
  type PreferredTerm,
  type Requirement,
} from '../api/selector.ts';
import { termsOf } from '../api/terms.ts';
import { footprintOf, type Footprint, type HostPort } from '../devices/footprint.ts';
import type { ExtendedResourceRequests } from '../devices/pod-cost.ts';
import { localityRequestOf } from '../api/locality-policy.ts';

/** What decides which nodes a pod can use, and is the same for all the pods of a template. `requests` are of every resource. */
export interface NodeConstraints extends ExtendedResourceRequests {
  tolerations?: Toleration[];
  preferred?: PreferredTerm[];
  hostPorts?: HostPort[];
  priority: number;
  /** Set if the scheduler preempts nothing for it, or if it has a `system-` PriorityClass, which any tenant may name. */
  preemption?: 'never' | 'system';
  /** Set if the scheduler goes by something that Berth does not judge. */
  isUnjudged?: true;
  /** Set if something other than the stock scheduler chooses its node. */
  isPlacedByOther?: true;
}

export interface UnboundPod {
  /** They leave out the nodes, the model and the domain that Berth has named. */
  constraints: NodeConstraints;
  footprint: Footprint;
  /** The names of its PersistentVolumeClaims. */
  volumeClaims: string[];
  /** The entries of its `resourceClaims`, each with its DRA claim's name unless that is made from a template. */
  draClaims: { name: string; resourceClaimName?: string }[];
  /** Its `activeDeadlineSeconds`. */
  timeLimit?: number;
  /** The node that Berth chose when it released it. */
  node?: string;
  /** Its required terms, if Berth has named nodes, a model or a domain in them. */
  narrowedTerms?: NodeSelectorTerm[];
  /** The depth of the domain of its `node` that those hold it to. */
  domainDepth?: number;
  /** The one of those that asks for the model of its pod set. */
  model?: Requirement;
}

/** Two pods on one node cannot mount the same one of these. */
const EXCLUSIVE_VOLUMES = ['gcePersistentDisk', 'awsElasticBlockStore', 'rbd', 'iscsi'];

/** Few pods in a cluster are unbound, so these fields are read apart from the others. */
const schedulingFields = z.object({
  spec: z.object({
    preemptionPolicy: z.string().nullish(),
    affinity: z
      .object({
        nodeAffinity: z
          .object({ preferredDuringSchedulingIgnoredDuringExecution: z.array(preferredTerm).nullish() })
          .nullish(),
      })
      .nullish(),
    topologySpreadConstraints: z.array(z.object({ whenUnsatisfiable: z.string().optional() })).nullish(),
    volumes: z
      .array(
        z.looseObject({
          name: z.string(),
          persistentVolumeClaim: z.object({ claimName: z.string() }).nullish(),
        }),
      )
      .nullish(),
  }),
});
type SchedulingFields = z.infer<typeof schedulingFields>['spec'];

function hasUnjudgedFields({ metadata, spec }: Pod, fields: SchedulingFields): boolean {
  const usesDevicePlugins = !spec.resourceClaims?.length;
  return [
    spec.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.length,
    fields.topologySpreadConstraints?.some((one) => one.whenUnsatisfiable !== 'ScheduleAnyway'),
    fields.volumes?.some((volume) => EXCLUSIVE_VOLUMES.some((kind) => volume[kind])),
    spec.tolerations?.some(({ operator = '' }) => !['', 'Equal', 'Exists'].includes(operator)),
    spec.schedulingGroup?.podGroupName,
    // Only the kubelet knows which devices of a plugin a victim would free, and so whether they could be aligned.
    usesDevicePlugins && localityRequestOf(metadata)?.mode === 'Require',
  ].some(Boolean);
}

/** Kubernetes names the claim of an ephemeral volume after its pod. A template has no name yet. */
const volumeClaimsOf = (podName: string, { volumes }: SchedulingFields): string[] =>
  (volumes ?? []).flatMap(({ name, persistentVolumeClaim, ephemeral }) =>
    ephemeral && podName ? `${podName}-${name}` : (persistentVolumeClaim?.claimName ?? []),
  );

/** `devices` are its extended resources, and `requests` are of every resource. */
export function unboundPodOf(
  object: JsonObject,
  parsed: Pod,
  requests: Amounts,
  devices: ExtendedResourceRequests | undefined,
): UnboundPod {
  const { metadata, spec } = parsed;
  const read = schedulingFields.safeParse(object).data?.spec;
  const fields = read ?? {};
  const footprint = footprintOf(parsed, requests);
  const [note, terms] = [placementNoteOf(metadata), requiredTermsOf(parsed)];
  const preferred = fields.affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution;
  const isPlaced = (note?.node ?? note?.added ?? note?.domainLabels) !== undefined;
  const isSystem = hasSystemPriority(parsed);
  return {
    constraints: {
      requests: footprint.requests,
      withInitContainers: devices?.withInitContainers,
      nodeSelector: spec.nodeSelector,
      terms: note ? ownTermsOf(terms, note) : terms,
      tolerations: spec.tolerations,
      preferred: isPlaced || !preferred?.length ? undefined : preferred,
      hostPorts: footprint.hostPorts,
      priority: footprint.priority,
      preemption: fields.preemptionPolicy === 'Never' ? 'never' : isSystem ? 'system' : undefined,
      isUnjudged: !read || hasUnjudgedFields(parsed, read) || undefined,
      isPlacedByOther: isPlacedByOther(parsed) || termsOf(metadata)?.placedByPodGroup,
    },
    footprint,
    volumeClaims: volumeClaimsOf(metadata.name, fields),
    draClaims: spec.resourceClaims ?? [],
    timeLimit: spec.activeDeadlineSeconds,
    node: note?.node,
    narrowedTerms: (note?.added ?? note?.modelLabel ?? note?.domainLabels) === undefined ? undefined : terms,
    domainDepth: note?.domainLabels?.length,
    model: terms
      ?.flatMap((term) => term.matchExpressions ?? [])
      .findLast(({ key }) => key === note?.modelLabel),
  };
}
