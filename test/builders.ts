// Objects for tests. Each builder takes only what a case varies.
import { readExample } from '../src/sandbox/manifests.ts';

export const GPU = 'nvidia.com/gpu';
export const MODEL_LABEL = 'nvidia.com/gpu.product';
export const ON_H100 = { nodeSelector: { [MODEL_LABEL]: 'NVIDIA-H100-80GB-HBM3' } };
export const ON_A100 = { nodeSelector: { [MODEL_LABEL]: 'NVIDIA-A100-SXM4-40GB' } };
export const IS_H100 = `device.attributes['gpu.nvidia.com'].productName.contains('H100')`;
export const IS_A100 = `device.attributes['gpu.nvidia.com'].productName.contains('A100')`;

export const berth = (kind, name, spec, metadata = {}) => ({
  apiVersion: 'berth.dev/v1alpha1',
  kind,
  metadata: { name, ...metadata },
  spec,
});

export const namespace = (name, labels = { team: name }) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name, labels },
});

const EXAMPLES = readExample('sandbox.yaml');
const example = (name) =>
  EXAMPLES.find((one) => one.kind === 'DeviceProfile' && one.metadata.name === name).spec;

const GPU_SPEC = Object.fromEntries(Object.entries(example('gpu')).filter(([key]) => key !== 'topology'));

/** The example GPU profile, without its levels: teams pay, and H100s are limited. */
export const gpuProfile = (spec = {}, name = 'gpu') => berth('DeviceProfile', name, { ...GPU_SPEC, ...spec });
export const nicProfile = (spec = {}, name = 'nic') =>
  berth('DeviceProfile', name, { ...example('nic'), ...spec });
/** A profile with a total and nothing else. */
export const plainProfile = (spec = {}, name = 'gpu') =>
  gpuProfile({ models: undefined, modelLabel: undefined, ...spec }, name);

export const amounts = (byType) =>
  Object.entries(byType).map(([resourceType, amount]) => ({ resourceType, amount }));

export const grant = (team, allowances, { name = team, kind = 'Team', ...spec } = {}) =>
  berth('ResourceGrant', name, { consumer: { kind, name: team }, allowances: amounts(allowances), ...spec });

export const reservation = (ns, name, requests, podName?) =>
  berth(
    'ResourceClaim',
    name,
    { requests: amounts(requests), resourceRef: podName && { kind: 'Pod', name: podName } },
    { namespace: ns },
  );

export const registration = (name, spec = {}) =>
  berth('ResourceRegistration', name, { consumers: example('gpu').consumers, ...spec });

export function claimPolicy(name, trigger, requests, { claim = {}, ...spec } = {}) {
  const [apiVersion, kind] = trigger.split(' ');
  const { namespaceSelector } = example('gpu');
  return berth('ClaimCreationPolicy', name, {
    trigger: { apiVersion, kind },
    namespaceSelector,
    claim: { requests: amounts(requests), ...claim },
    ...spec,
  });
}

export const localityPolicy = (spec = {}, name = 'pairs') =>
  berth('LocalityPolicy', name, { devices: ['gpu', 'nic'], ...spec });

export const container = (name, requests = {}, more = {}) => ({
  name,
  image: 'image:1',
  resources: { requests, limits: requests },
  ...more,
});

/** `gpus` and `requests` go in its one container; `templates` and `claims` name its DRA claims; the rest is its spec. */
export function pod(
  ns,
  name,
  { gpus = undefined, requests = {}, templates = [], claims = [], metadata = {}, gates = [], ...spec } = {},
) {
  const resourceClaims = [
    ...templates.map((template) => ({ name: template, resourceClaimTemplateName: template })),
    ...claims.map((claim) => ({ name: claim, resourceClaimName: claim })),
  ];
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { namespace: ns, name, ...metadata },
    spec: {
      containers: [container('main', { ...(gpus !== undefined && { [GPU]: String(gpus) }), ...requests })],
      ...(resourceClaims.length > 0 && { resourceClaims }),
      ...(gates.length > 0 && { schedulingGates: gates.map((gate) => ({ name: gate })) }),
      ...spec,
    },
  };
}

export const deployment = (ns, name, replicas, podOptions = {}) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { namespace: ns, name },
  spec: {
    replicas,
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: pod(ns, name, podOptions).spec },
  },
});

export const configMap = (ns, name, data = {}, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { namespace: ns, name, ...metadata },
  data,
});

export const exactly = (count, { className = 'gpu.nvidia.com', selector = undefined, ...more } = {}) => ({
  deviceClassName: className,
  ...(count === 'All' ? { allocationMode: 'All' } : { count }),
  ...(selector && { selectors: [{ cel: { expression: selector } }] }),
  ...more,
});
export const gpus = (count, options = {}, name = 'gpu') => ({ name, exactly: exactly(count, options) });
export const nics = (count, options = {}, name = 'nic') =>
  gpus(count, { className: 'dra.net', ...options }, name);

const dra = (kind, metadata, spec) => ({ apiVersion: 'resource.k8s.io/v1', kind, metadata, spec });
export const draClaim = (ns, name, requests, { metadata = {}, ...devices } = {}) =>
  dra('ResourceClaim', { namespace: ns, name, ...metadata }, { devices: { requests, ...devices } });
export const draTemplate = (ns, name, requests, devices = {}) =>
  dra('ResourceClaimTemplate', { namespace: ns, name }, { spec: { devices: { requests, ...devices } } });

export const range = (count) => Array.from({ length: count }, (_, i) => i);

export const workloadPolicy = (name, spec = {}) => berth('WorkloadPolicy', name, spec);

export const TOGETHER = { 'berth.dev/together': 'true' };

/** The metadata that makes a pod one of a group of this size. */
export const inGroup = (name, size) => ({
  labels: { 'berth.dev/group': name },
  annotations: { 'berth.dev/group-size': String(size) },
});

/** An Indexed Job that runs all its pods at once. `labels` go on its pods, and `podOptions` are those of `pod`. */
export const job = (ns, name, pods, { labels = TOGETHER, spec = {}, ...podOptions } = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { namespace: ns, name },
  spec: {
    completionMode: 'Indexed',
    completions: pods,
    parallelism: pods,
    template: { metadata: { labels }, spec: pod(ns, name, { restartPolicy: 'Never', ...podOptions }).spec },
    ...spec,
  },
});

/** Adds `berth.dev/priority` to the metadata of a pod or a template. */
export const withPriority = (priority, metadata = {}) => ({
  ...metadata,
  annotations: { ...metadata.annotations, 'berth.dev/priority': String(priority) },
});
