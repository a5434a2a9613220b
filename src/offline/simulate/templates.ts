// The pods of a job, as the webhook would leave them. Jobs that are alike share one pass through admission.
import { z } from 'zod';
import type { Consumer } from '../../api/fields.ts';
import { ANNOTATIONS, LABELS } from '../../api/keys.ts';
import { jsonObject, stringMap, type JsonObject } from '../../api/object.ts';
import { RANK_LABELS } from '../../api/pod-rank.ts';
import { POD, PODS, typeMetaOf } from '../../api/resource.ts';
import { encodeTerms, parseTerms, type Terms } from '../../api/terms.ts';
import { JOBS } from '../../api/workload-marks.ts';
import { lineAccountOf } from '../../quota/account.ts';
import { governs } from '../../quota/compiled-policy.ts';
import { claimAccounts } from '../../quota/price.ts';
import type { SimulatedCluster } from './cluster.ts';
import type { Hardware, Request } from './hardware.ts';
import type { Job } from './job.ts';

/** Gives a pod the user that its job has in the CSV. */
export const USER_ANNOTATION = 'simulated-user';

const template = z.looseObject({
  metadata: z.looseObject({ labels: stringMap.optional(), annotations: stringMap.optional() }),
  spec: z.looseObject({
    activeDeadlineSeconds: z.number().optional(),
    schedulingGates: z.array(jsonObject).optional(),
  }),
});
type Template = z.infer<typeof template>;

/** What the jobs have in common that differ only in their names and times. */
export interface Shape {
  /** Whose line they wait in. */
  consumer: Consumer;
  /** Why none of them could ever run. */
  never?: string;
  request?: Request;
  /** One for each pod. */
  templates: Template[];
  terms: Terms;
  /** Whether admission always gates them. If not, it decides by the room that there is, so each must be submitted to it. */
  queues: boolean;
  /** In seconds. */
  maxRunTime: number;
}

const hasController = ({ kind }: Job): boolean => kind !== POD;

export const shapeKeyOf = (job: Job): string =>
  [
    job.namespace,
    job.gpus,
    job.pods,
    job.priority,
    job.preemptible,
    hasController(job),
    JSON.stringify([job.model, job.user]),
  ].join();

function podOf(job: Job, request: Request, gpus: number, hardware: Hardware): Template {
  const { namespace, user = '', priority, preemptible } = job;
  const { resource, onModel, sizes } = request;
  const requests = hardware.requestsOf(request, gpus);
  const nodeSelectorTerms = [{ matchExpressions: [onModel] }];
  return {
    ...typeMetaOf(PODS),
    metadata: {
      namespace,
      name: 'job',
      labels: {
        ...(preemptible && { [LABELS.preemptible]: 'true' }),
        ...(sizes.length > 1 && { [LABELS.group]: 'job' }),
      },
      annotations: {
        [USER_ANNOTATION]: user,
        ...(priority !== undefined && { [ANNOTATIONS.priority]: String(priority) }),
        ...(sizes.length > 1 && { [ANNOTATIONS.groupSize]: String(sizes.length) }),
      },
      ...(hasController(job) && { ownerReferences: ownedBy('job') }),
    },
    spec: {
      containers: [{ name: 'main', resources: { requests, limits: { [resource]: String(gpus) } } }],
      ...(hardware.tolerations.length > 0 && { tolerations: hardware.tolerations }),
      ...(onModel && {
        affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
      }),
    },
  };
}

const ownedBy = (name: string) => [{ ...typeMetaOf(JOBS), name, uid: name, controller: true }];

function consumerOf({ namespace }: Job, type: string, { view }: SimulatedCluster): Consumer {
  const context = view.contexts.of(namespace);
  const policy = view.policies.profileOwning(type);
  const accounts =
    context && policy && governs(policy, context.namespace) ? claimAccounts(type, context) : [];
  const account = lineAccountOf(accounts.map((one) => ({ account: one })));
  return account?.consumer ?? { kind: 'Namespace', name: namespace };
}

export async function shapeOf(job: Job, hardware: Hardware, cluster: SimulatedCluster): Promise<Shape> {
  const request = hardware.requestOf(job);
  const type = typeof request === 'string' ? hardware.profile.name : request.profile.name;
  const consumer = consumerOf(job, type, cluster);
  const shape: Shape = { consumer, templates: [], terms: {}, queues: false, maxRunTime: Infinity };
  if (typeof request === 'string') return { ...shape, never: request };

  const bySize = new Map<number, Template>();
  for (const gpus of new Set(request.sizes)) {
    const submitted = podOf(job, request, gpus, hardware);
    const { object, refusal } = await cluster.apply(submitted, { dryRun: true });
    const { metadata, spec } = template.parse(object);
    shape.terms = parseTerms(metadata.annotations?.[ANNOTATIONS.workload]) ?? {};
    shape.queues = spec.schedulingGates !== undefined && !shape.terms.whenExhausted;
    shape.maxRunTime = spec.activeDeadlineSeconds ?? Infinity;
    if (shape.queues && refusal) return { ...shape, never: refusal.status.message };
    const { labels, annotations } = metadata;
    const admitted = { ...submitted, metadata: { ...submitted.metadata, labels, annotations }, spec };
    bySize.set(gpus, shape.queues ? admitted : submitted);
  }
  return { ...shape, request, templates: request.sizes.flatMap((gpus) => bySize.get(gpus) ?? []) };
}

export interface PodNaming {
  /** That of its Job and its group, which stays through evictions. */
  job: string;
  /** The start of its pods' names. */
  pods: string;
  creationTimestamp: string;
}

export function podsOf({ templates, terms }: Shape, naming: PodNaming, timeLimit: number): JsonObject[] {
  const target = terms.group && { kind: terms.group.kind, name: naming.job };
  const ofGroup = target && {
    [ANNOTATIONS.workload]: encodeTerms({
      ...terms,
      group: { ...terms.group, ...target },
      prepaidAs: target,
    }),
  };
  return templates.map(({ metadata, spec, ...typeMeta }, index) => ({
    ...typeMeta,
    metadata: {
      ...metadata,
      name: `${naming.pods}-${index}`,
      creationTimestamp: naming.creationTimestamp,
      ownerReferences: metadata.ownerReferences && ownedBy(naming.job),
      ...(ofGroup && {
        labels: { ...metadata.labels, [LABELS.group]: naming.job, [RANK_LABELS.jobIndex]: String(index) },
        annotations: { ...metadata.annotations, ...ofGroup },
      }),
    },
    spec: timeLimit < Infinity ? { ...spec, activeDeadlineSeconds: timeLimit } : spec,
  }));
}
