import { z } from 'zod';
import { QUOTA_GATE } from './keys.ts';
import { metadata, stringMap, type Metadata } from './object.ts';
import { nodeSelectorTerm, podLabelSelector } from './selector.ts';

export const resourceList = z.record(z.string(), z.union([z.string(), z.number()]));
export type ResourceList = z.infer<typeof resourceList>;

const resources = z.object({
  requests: resourceList.optional(),
  limits: resourceList.optional(),
  claims: z.array(z.object({ name: z.string(), request: z.string().optional() })).optional(),
});

const container = z.object({
  name: z.string().default(''),
  restartPolicy: z.string().optional(),
  resources: resources.optional(),
  ports: z
    .array(
      z.object({
        containerPort: z.number().optional(),
        hostPort: z.number().optional(),
        hostIP: z.string().optional(),
        protocol: z.string().optional(),
      }),
    )
    .nullish()
    // Nothing has validated the template in a custom resource, and a mistake here must not hide what it costs.
    .catch(undefined),
});
export type Container = z.infer<typeof container>;

const containerStatuses = z
  .array(
    z.object({
      name: z.string(),
      resources: resources.optional(),
      allocatedResources: resourceList.optional(),
    }),
  )
  .optional();

/** A pod's toleration of a node's taint, or a DRA request's of a device's. Unknown fields are kept, as requests are copied. */
export const podToleration = z.looseObject({
  key: z.string().optional(),
  operator: z.string().optional(),
  value: z.string().optional(),
  effect: z.string().optional(),
});
export type Toleration = z.infer<typeof podToleration>;

const names = z.array(z.string()).nullish();

export const podAffinityTerm = z.object({
  topologyKey: z.string().default(''),
  labelSelector: podLabelSelector.nullish(),
  namespaces: names,
  namespaceSelector: podLabelSelector.nullish(),
  matchLabelKeys: names,
  mismatchLabelKeys: names,
});
export type PodAffinityTerm = z.infer<typeof podAffinityTerm>;

/** A pod can have thousands of terms, so they are left for a reader to parse, if they are few enough. */
const podAffinity = z
  .object({ requiredDuringSchedulingIgnoredDuringExecution: z.custom<unknown[]>(Array.isArray).nullish() })
  .nullish()
  .catch(undefined);

/**
 * The fields of a pod that Berth reads. Patches are made against the raw object, so other fields are never
 * lost.
 */
export const pod = z.object({
  metadata: metadata.prefault({}),
  spec: z.object({
    containers: z.array(container).default([]),
    initContainers: z.array(container).optional(),
    resources: resources.optional(),
    overhead: resourceList.optional(),
    nodeName: z.string().optional(),
    schedulerName: z.string().nullish(),
    nodeSelector: stringMap.optional(),
    affinity: z
      .object({
        nodeAffinity: z
          .object({
            requiredDuringSchedulingIgnoredDuringExecution: z
              .object({ nodeSelectorTerms: z.array(nodeSelectorTerm).nullish() })
              .optional(),
          })
          .optional(),
        podAffinity,
        podAntiAffinity: podAffinity,
      })
      .optional(),
    hostNetwork: z.boolean().nullish().catch(undefined),
    serviceAccountName: z.string().optional().catch(undefined),
    tolerations: z.array(podToleration).optional(),
    priority: z.number().optional(),
    priorityClassName: z.string().optional().catch(undefined),
    terminationGracePeriodSeconds: z.number().optional(),
    activeDeadlineSeconds: z.number().optional(),
    schedulingGroup: z.object({ podGroupName: z.string().optional() }).optional(),
    schedulingGates: z.array(z.object({ name: z.string() })).optional(),
    resourceClaims: z
      .array(
        z.object({
          name: z.string(),
          resourceClaimName: z.string().optional(),
          resourceClaimTemplateName: z.string().optional(),
        }),
      )
      .optional(),
  }),
  status: z
    .object({
      phase: z.string().optional(),
      startTime: z.string().optional(),
      podIPs: z
        .array(z.object({ ip: z.string() }))
        .optional()
        .catch(undefined),
      resources: resources.optional(),
      allocatedResources: resourceList.optional(),
      extendedResourceClaimStatus: z
        .object({
          resourceClaimName: z.string(),
          requestMappings: z
            .array(z.object({ requestName: z.string(), resourceName: z.string().optional() }))
            .nullish(),
        })
        .optional(),
      conditions: z
        .array(
          z.object({
            type: z.string(),
            status: z.string().optional(),
            lastTransitionTime: z.string().nullish(),
            reason: z.string().optional(),
            observedGeneration: z.number().optional(),
          }),
        )
        .optional(),
      containerStatuses,
      initContainerStatuses: containerStatuses,
      resourceClaimStatuses: z
        .array(z.object({ name: z.string(), resourceClaimName: z.string().optional() }))
        .optional(),
    })
    .optional(),
});
export type Pod = z.infer<typeof pod>;

export const REQUIRED_TERMS = [
  'spec',
  'affinity',
  'nodeAffinity',
  'requiredDuringSchedulingIgnoredDuringExecution',
  'nodeSelectorTerms',
] as const;

export const PREFERRED_TERMS = [
  ...REQUIRED_TERMS.slice(0, 3),
  'preferredDuringSchedulingIgnoredDuringExecution',
];

export const requiredTermsOf = ({ spec }: Pod) =>
  spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? undefined;

/** When a pod got its node, to the second. One that was created with a node has no condition for that at first. */
export function boundTimeOf({ metadata, spec, status }: Pod): string | undefined {
  if (!spec.nodeName) return undefined;
  const scheduled = status?.conditions?.find((one) => one.type === 'PodScheduled' && one.status === 'True');
  return scheduled?.lastTransitionTime ?? status?.startTime ?? metadata.creationTimestamp ?? undefined;
}

export const gatesOf = ({ spec }: Pod): string[] => spec.schedulingGates?.map((gate) => gate.name) ?? [];

/** Volcano lifts this gate only when it is a pod's last. So Berth goes before it, and takes it as part of scheduling. */
export const VOLCANO_GATE = 'scheduling.volcano.sh/queue-allocation-gate';

/** Whether a gate keeps a pod from its scheduler, so that it costs nothing yet. Volcano's does not count. */
export const isGated = ({ spec }: Pod): boolean =>
  spec.schedulingGates?.some(({ name }) => name !== VOLCANO_GATE) ?? false;

/** The gates that must go before Berth lifts its own. */
export const gatesBeforeBerths = (gates: readonly string[]): string[] =>
  gates.filter((gate) => gate !== QUOTA_GATE && gate !== VOLCANO_GATE);

export const kueueTopologyKeyOf = ({ annotations = {} }: Metadata): string | undefined =>
  Object.keys(annotations).find((key) => /^kueue\.x-k8s\.io\/podset-[a-z-]+-topology$/.test(key));

/** Kueue lifts its topology gate before Berth lifts its own, so its label and annotations must tell too. */
const isPlacedByKueue = (parsed: Pod): boolean =>
  gatesOf(parsed).includes('kueue.x-k8s.io/topology') ||
  parsed.metadata.labels?.['kueue.x-k8s.io/tas'] === 'true' ||
  kueueTopologyKeyOf(parsed.metadata) !== undefined;

export const hasOtherScheduler = ({ spec }: Pod): boolean =>
  !['', 'default-scheduler'].includes(spec.schedulerName ?? '');

/** Whether something other than the stock scheduler chooses a pod's node, so that Berth stands aside. */
export const isPlacedByOther = (parsed: Pod): boolean => hasOtherScheduler(parsed) || isPlacedByKueue(parsed);

export const hasFinished = ({ status }: Pod): boolean =>
  status?.phase === 'Succeeded' || status?.phase === 'Failed';

/** The longest grace period that fits in Go's nanoseconds. Past it, the API server's `deletionTimestamp` has overflowed. */
const MAX_GRACE_SECONDS = 9_223_372_036;

/** When a terminating pod is due to have been killed, in milliseconds since the epoch, if that time is known. */
export function deletionDeadlineOf({ metadata: meta }: Pod): number | undefined {
  const deadline = Date.parse(meta.deletionTimestamp ?? '');
  return Number.isNaN(deadline) || (meta.deletionGracePeriodSeconds ?? 0) > MAX_GRACE_SECONDS
    ? undefined
    : deadline;
}

export const containersOf = ({ spec }: Pod): Container[] => [
  ...(spec.initContainers ?? []),
  ...spec.containers,
];

/** Only a name with a domain can be a device: `cpu`, `memory` and `hugepages-2Mi` have none. */
export const isExtendedResource = (name: string): boolean => name.includes('/');

export const taint = z.object({ key: z.string(), value: z.string().optional(), effect: z.string() });
export type Taint = z.infer<typeof taint>;

/** A later operator, such as `Gt`, is taken to match, so that no pod waits for a node that it could have. */
export const tolerates = ({ key, operator, value = '', effect }: Toleration, taint: Taint): boolean =>
  (!effect || effect === taint.effect) &&
  (!key || key === taint.key) &&
  (![undefined, '', 'Equal'].includes(operator) || value === (taint.value ?? ''));

export const node = z.object({
  metadata,
  spec: z.object({ unschedulable: z.boolean().optional(), taints: z.array(taint).optional() }).optional(),
  status: z
    .object({
      capacity: resourceList.optional(),
      allocatable: resourceList.optional(),
      conditions: z.array(z.object({ type: z.string(), status: z.string() })).nullish(),
    })
    .optional(),
});
export type Node = z.infer<typeof node>;

/** The type of the condition that says a pod is being ended through no fault of its own. */
export const DISRUPTION_TARGET = 'DisruptionTarget';

/** Any tenant may name the two `system-` PriorityClasses. */
export const hasSystemPriority = ({ spec }: Pod): boolean =>
  spec.priorityClassName?.startsWith('system-') === true;

/** The priority that gives a pod its place among those of every team. */
export const classPriorityOf = (parsed: Pod): number =>
  hasSystemPriority(parsed) ? 0 : (parsed.spec.priority ?? 0);
