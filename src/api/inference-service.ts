// The Deployments that KServe makes of an InferenceService and its runtime, as far as that decides what their pods ask for.
import { isObject, valueAt, type JsonObject } from './object.ts';
import {
  annotationOf,
  numberAt,
  objectAt,
  objectsAt,
  patched,
  runtimeKind,
  textAt,
  type MadeWorkload,
  type NamedObject,
} from './workload-fields.ts';

const KSERVE = 'serving.kserve.io';

/** Every pod of a service has the first. Only those of a predictor that spans nodes have the second. */
export const KSERVE_LABELS = { name: `${KSERVE}/inferenceservice`, generation: 'isvc.generation' };

/** In the order in which KServe looks for a name. */
export const SERVING_RUNTIMES = [
  runtimeKind(KSERVE, 'ServingRuntime', true),
  runtimeKind(KSERVE, 'ClusterServingRuntime', false),
];

/** The runtime that a service names, or that KServe has chosen for it. */
export function servingRuntimesOf(service: JsonObject): NamedObject[] {
  const name =
    textAt(service, ['spec', 'predictor', 'model', 'runtime']) ??
    textAt(service, ['status', 'servingRuntimeName']) ??
    textAt(service, ['status', 'clusterServingRuntimeName']);
  return name === undefined ? [] : SERVING_RUNTIMES.map((resource) => ({ resource, name }));
}

export const COMPONENTS = ['predictor', 'transformer', 'explainer'];

/** The fields of a component that each describe its main container. All but the first are older, or an explainer's. */
export const MODEL_FIELDS =
  'model sklearn xgboost tensorflow pytorch triton onnx huggingface pmml lightgbm paddle art'.split(' ');

/** A component has the fields of a pod's spec among its own. These are the ones that bear on cost and placement. */
const POD_FIELDS =
  'initContainers resourceClaims nodeSelector affinity tolerations topologySpreadConstraints volumes hostNetwork schedulerName schedulingGates priorityClassName runtimeClassName terminationGracePeriodSeconds'.split(
    ' ',
  );

const [SERVER, WORKER] = ['kserve-container', 'worker-container'];

const fieldsOf = (object: JsonObject, fields: readonly string[]): JsonObject =>
  Object.fromEntries(Object.entries(object).filter(([key]) => fields.includes(key)));

/** A pod template from parts that are each shaped like a component. The later ones win. */
const templateOf = (...parts: JsonObject[]): JsonObject =>
  parts
    .map((part) => ({
      metadata: fieldsOf(part, ['labels', 'annotations']),
      spec: fieldsOf(part, ['containers', ...POD_FIELDS]),
    }))
    .reduce<JsonObject>(patched, {});

function withModelContainer(component: JsonObject): JsonObject {
  const model = MODEL_FIELDS.map((field) => component[field]).find(isObject);
  const main = model ? [{ ...fieldsOf(model, ['image', 'resources', 'ports']), name: SERVER }] : [];
  return { ...component, containers: [...main, ...objectsAt(component, ['containers'])] };
}

/** The resources that KServe takes for GPUs. The first is its default. */
const GPUS = ['nvidia.com/gpu', 'amd.com/gpu', 'intel.com/gpu', 'habana.ai/gaudi'] as const;

const resourcesOf = (template: JsonObject, container: string, list: string): JsonObject =>
  objectAt(
    objectsAt(template, ['spec', 'containers']).find(({ name }) => name === container),
    ['resources', list],
  );

/** KServe reads only the requests here, and not the limits. */
function gpusRequested(template: JsonObject, container: string): number {
  const requests = resourcesOf(template, container, 'requests');
  return Math.max(0, ...GPUS.map((name) => Math.ceil(Number(requests[name])) || 0));
}

function withGpus(template: JsonObject, container: string, count: number): JsonObject {
  const stated = {
    ...resourcesOf(template, container, 'requests'),
    ...resourcesOf(template, container, 'limits'),
  };
  const amounts = { [GPUS.find((name) => Number(stated[name]) > 0) ?? GPUS[0]]: count };
  return patched(template, {
    spec: { containers: [{ name: container, resources: { requests: amounts, limits: amounts } }] },
  });
}

/** How KServe spreads `total` GPUs under Ray, given what the head and a worker request. 0 is no request. */
function spreadUnderRay(total: number, head: number, worker: number) {
  if (worker === 0) return { head: head || 1, workers: Math.max(0, total - (head || 1)), worker: 1 };
  const workers = head >= total ? 0 : Math.ceil(total / worker) - 1;
  return { head: workers === 0 ? total : head || total - workers * worker, workers, worker };
}

/** The pods of a predictor that spans nodes. KServe works their GPUs out from the two sizes of its `workerSpec`. */
function headAndWorkers(head: JsonObject, own: JsonObject, runtime: JsonObject) {
  const ofRuntime = objectAt(runtime, ['workerSpec']);
  const sizeOf = (field: string) => numberAt(own, [field], numberAt(ofRuntime, [field], 1));
  const [pipeline, tensor] = [sizeOf('pipelineParallelSize'), sizeOf('tensorParallelSize')];
  const containers = [{ ...objectAt(own, ['containers', 0]), name: WORKER }];
  const worker = patched(templateOf(ofRuntime, { ...own, containers }), { metadata: head.metadata });
  const gpus =
    valueAt(runtime, ['annotations', 'multinode/executor-backend']) === 'mp'
      ? { head: tensor, workers: pipeline - 1, worker: tensor }
      : spreadUnderRay(pipeline * tensor, gpusRequested(head, SERVER), gpusRequested(worker, WORKER));
  return {
    head: withGpus(head, SERVER, gpus.head),
    worker: withGpus(worker, WORKER, gpus.worker),
    workers: gpus.workers,
  };
}

const WORKERS = 'predictor-worker';

/** `part` is a component, or the predictor's workers. */
const deploymentName = (service: JsonObject, part: string): string =>
  [
    textAt(service, ['metadata', 'name']),
    part === 'predictor' && textAt(service, ['spec', part, 'name']),
    part,
  ]
    .filter(Boolean)
    .join('-');

const spansNodes = (service: JsonObject) => isObject(valueAt(service, ['spec', 'predictor', 'workerSpec']));

/** The names of the Deployments that run a service's predictor. */
export const predictorDeploymentsOf = (service: JsonObject): string[] =>
  ['predictor', ...(spansNodes(service) ? [WORKERS] : [])].map((part) => deploymentName(service, part));

/** Each component at its smallest. Knative makes Deployments of the same pods, under other names. */
export function deploymentsOf(service: JsonObject, runtime?: JsonObject): MadeWorkload[] {
  const metadata = objectAt(service, ['metadata']);
  const isStopped = String(annotationOf(service, `${KSERVE}/stop`)).toLowerCase() === 'true';
  // An autoscaler starts one pod, even where it may later scale to none.
  const fewest = annotationOf(service, `${KSERVE}/autoscalerClass`) === 'none' ? 0 : 1;
  // ModelMesh loads a predictor into pods that it shares among services.
  const isMeshed = annotationOf(service, `${KSERVE}/deploymentMode`) === 'ModelMesh';

  return COMPONENTS.flatMap((name) => {
    const component = valueAt(service, ['spec', name]);
    const isPredictor = name === 'predictor';
    if (!isObject(component) || (isPredictor && isMeshed)) return [];
    const deployment = (part: string, replicas: number, template: JsonObject): MadeWorkload => ({
      object: {
        apiVersion: 'apps/v1',
        kind: 'Deployment',
        metadata: { name: deploymentName(service, part), namespace: metadata.namespace },
        spec: { replicas: isStopped ? 0 : replicas, template },
      },
      from: ['spec', name],
    });
    const hasWorkers = isPredictor && spansNodes(service);
    const labels = {
      [KSERVE_LABELS.name]: metadata.name,
      ...(hasWorkers && { [KSERVE_LABELS.generation]: String(numberAt(metadata, ['generation'], 1)) }),
    };
    const ofRuntime = isPredictor ? objectAt(runtime, ['spec']) : {};
    const template = templateOf(ofRuntime, metadata, withModelContainer(component), { labels });
    const replicas = Math.max(fewest, numberAt(component, ['minReplicas'], 1));
    if (!hasWorkers) return [deployment(name, replicas, template)];
    const { head, worker, workers } = headAndWorkers(
      template,
      objectAt(component, ['workerSpec']),
      ofRuntime,
    );
    return [deployment(name, replicas, head), deployment(WORKERS, workers, worker)];
  });
}
