// What a user of the release submits. Use every spec field here, so that the release stores every one.
import {
  berth,
  claimPolicy,
  configMap,
  draClaim,
  draTemplate,
  gpuProfile,
  gpus,
  grant,
  inGroup,
  job,
  localityPolicy,
  MODEL_LABEL,
  namespace,
  nicProfile,
  nics,
  ON_A100,
  ON_H100,
  plainProfile,
  pod,
  registration,
  reservation,
  workloadPolicy,
} from '../../test/builders.ts';

export const tokenless = (ns, name, spec) => pod(ns, name, { automountServiceAccountToken: false, ...spec });

const TEAM = { kind: 'Team', name: '{{ namespaceObject.metadata.labels.team }}' };
const GOLD = {
  matchLabels: { tier: 'gold' },
  matchExpressions: [{ key: 'team', operator: 'In', values: ['vision', 'speech'] }],
};
const when = (name, expression) => [{ name, expression }];
const naming = (prefix) => ({
  name: `${prefix}-{{ trigger.metadata.name }}`,
  labels: { 'example.com/for': '{{ trigger.metadata.name }}' },
  annotations: { 'example.com/kind': '{{ trigger.kind }}' },
});
const counted = (name, data) => configMap('vision', name, data, { labels: { counted: 'true' } });

const namespaces = [
  namespace('vision', { team: 'vision', tier: 'gold' }),
  namespace('bulk'),
  namespace('render', { queue: 'true' }),
  namespace('lab', { lab: 'optics' }),
];

/** A pool that lends, meters, and limits each user. */
const POOLED = { namespaceSelector: { matchExpressions: [{ key: 'lab', operator: 'Exists' }] } };
const pooling = [
  plainProfile(
    {
      ...POOLED,
      consumers: [
        { kind: 'User', name: '{{ user }}' },
        { kind: 'Lab', name: '{{ namespaceObject.metadata.labels.lab }}' },
        { kind: 'Cluster', name: 'all' },
      ],
      whenExhausted: 'Queue',
      nodePool: 'Fixed',
      sharing: { pool: 'Cluster', minRunTime: '1h', maxGracePeriod: '30s' },
      metering: {
        timeZone: 'Europe/Berlin',
        currency: 'EUR',
        hourlyPrice: '1.20',
        budget: { consumer: 'Lab', period: 'Quarter' },
      },
      modelLabel: MODEL_LABEL,
      models: [
        { name: 'h100', labelValues: Object.values(ON_H100.nodeSelector), hourlyPrice: '2.50' },
        { name: 'a100', labelValues: Object.values(ON_A100.nodeSelector), weight: '500m' },
      ],
    },
    'pooled',
  ),
  workloadPolicy('borrowers', {
    ...POOLED,
    matchConditions: when('grouped', "trigger.metadata.?labels[?'berth.dev/group'].hasValue()"),
    preemptible: true,
    user: 'grace',
  }),
  workloadPolicy('training', {
    ...POOLED,
    whenExhausted: 'Queue',
    together: true,
    user: "{{ trigger.metadata.?labels.owner.orValue('') }}",
    maxRunTime: '48h',
    maxPendingTime: '15m',
    maxIncompleteTime: '1h',
  }),
  grant('*', { pooled: 2, 'pooled/preemptible': 2 }, { name: 'every-user', kind: 'User' }),
  grant(
    '*',
    { pooled: 2, 'pooled/preemptible': 4, 'pooled/hours': 5000 },
    { name: 'every-lab', kind: 'Lab' },
  ),
  grant('all', { pooled: 6 }, { name: 'pool', kind: 'Cluster' }),
];
const ADA = { owner: 'ada' };
const pooledWorkloads = [
  job('lab', 'train', 2, { gpus: 1, ...ON_H100, labels: ADA, automountServiceAccountToken: false }),
  ...['sweep-0', 'sweep-1'].map((name) =>
    tokenless('lab', name, { gpus: 1, ...ON_H100, metadata: inGroup('sweep', 2) }),
  ),
  // It asks for more than its limit, so it waits in whatever order these are created.
  tokenless('lab', 'waiting', { gpus: 3, ...ON_H100, metadata: { labels: ADA } }),
];

const policies = [
  gpuProfile({
    namespaceSelector: {
      matchExpressions: [
        { key: 'team', operator: 'Exists' },
        { key: 'queue', operator: 'DoesNotExist' },
        { key: 'tier', operator: 'NotIn', values: ['free'] },
      ],
    },
    limitMemory: true,
    numaAttribute: 'resource.kubernetes.io/numaNode',
    tolerations: [
      { key: 'nvidia.com/gpu', operator: 'Exists', effect: 'NoSchedule' },
      {
        key: 'example.com/drain',
        operator: 'Equal',
        value: 'soon',
        effect: 'NoExecute',
        tolerationSeconds: 60,
      },
    ],
  }),
  nicProfile(),
  plainProfile(
    { namespaceSelector: { matchLabels: { queue: 'true' } }, consumers: undefined, whenExhausted: 'Queue' },
    'queued-gpu',
  ),
  localityPolicy({
    namespaceSelector: GOLD,
    matchConditions: when('not-opted-out', '!trigger.metadata.?labels.anywhere.hasValue()'),
    align: ['PCIeRoot', 'NUMA'],
    mode: 'Prefer',
    annotations: { 'example.com/team': TEAM.name },
  }),
  localityPolicy({ namespaceSelector: { matchLabels: { strict: 'true' } }, mode: 'Require' }, 'strict'),
  registration('keys', { description: 'Keys in labelled ConfigMaps' }),
  registration('storage', { unit: 'Bytes', consumers: undefined }),
  claimPolicy(
    'keys',
    'v1 ConfigMap',
    { keys: '{{ size(trigger.?data.orValue({})) }}' },
    {
      namespaceSelector: GOLD,
      matchConditions: when('counted', 'trigger.metadata.?labels.counted.hasValue()'),
      whenExhausted: 'Warn',
      claim: { ...naming('keys'), consumer: TEAM },
    },
  ),
  berth('GrantCreationPolicy', 'gold', {
    trigger: { apiVersion: 'v1', kind: 'Namespace' },
    namespaceSelector: GOLD,
    matchConditions: when('named', "trigger.metadata.name != ''"),
    grant: {
      ...naming('gold'),
      consumer: { kind: 'Team', name: '{{ trigger.metadata.labels.team }}' },
      allowances: [{ resourceType: 'keys', amount: '{{ 1 + 2 }}' }],
    },
  }),
  berth('GrantCreationPolicy', 'everyone', {
    trigger: { apiVersion: 'v1', kind: 'Namespace' },
    namespaceSelector: { matchLabels: { queue: 'true' } },
    grant: {
      consumer: { kind: 'Namespace', name: '{{ trigger.metadata.name }}' },
      allowances: [{ resourceType: 'storage', amount: '1Gi' }],
    },
  }),
  grant('vision', { gpu: 16, 'gpu/h100': 4, 'gpu/memory': '2Ti' }),
  grant(
    'vision',
    { gpu: 2 },
    { name: 'loan', notBefore: '2020-01-01T00:00:00Z', notAfter: '2120-01-01T00:00:00+02:00' },
  ),
  grant('bulk', { gpu: 100_000, 'gpu/memory': '80Gi' }),
  grant('render', { 'queued-gpu': 2 }, { kind: 'Namespace' }),
  grant('Acme Corp/R&D', { storage: '10Gi', keys: '1500m' }, { name: 'acme', kind: 'Organization' }),
  ...pooling,
];

const workloads = [
  claimPolicy('off', 'discovery.k8s.io/v1 EndpointSlice', { keys: 1 }, { disabled: true }),
  grant('vision', { gpu: 100 }, { name: 'expired', notAfter: '2021-01-01T00:00:00Z' }),
  reservation('vision', 'prepaid', { gpu: 2 }, 'prepaid'),
  reservation('vision', 'spare', { gpu: 1, 'gpu/memory': '40Gi' }),
  reservation('vision', 'too-large', { gpu: 1000 }),
  berth(
    'ResourceClaim',
    'acme',
    {
      consumer: { kind: 'Organization', name: 'Acme Corp/R&D' },
      requests: [{ resourceType: 'storage', amount: '1Gi' }],
      resourceRef: { apiGroup: 'example.com', kind: 'Project', name: 'apollo' },
    },
    { namespace: 'berth-system' },
  ),
  counted('settings', { a: 'one', b: 'two' }),
  draTemplate('vision', 'pairs', [gpus(2), nics(2)]),
  draTemplate('render', 'four', [gpus(4)]),
  draClaim('vision', 'standalone', [gpus(5)]),
  tokenless('vision', 'paired', { templates: ['pairs'] }),
  tokenless('vision', 'prepaid', { gpus: 1, ...ON_A100 }),
  tokenless('vision', 'steered', { gpus: 5, tolerations: [{ key: 'example.com/own', operator: 'Exists' }] }),
  tokenless('render', 'waiting', { templates: ['four'] }),
  ...pooledWorkloads,
];

/** For `berth check` alone: a refusal and a warning. */
const excess = [tokenless('vision', 'huge', { gpus: 99 }), counted('more', { c: '3', d: '4' })];

const milo = (kind, name, spec) => ({
  apiVersion: 'quota.miloapis.com/v1alpha1',
  kind,
  metadata: { name },
  spec,
});

/** For `berth import`. */
const quotas = [
  {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { namespace: 'vision', name: 'native' },
    spec: {
      hard: {
        'requests.nvidia.com/gpu': '4',
        'gpu.nvidia.com.deviceclass.resource.k8s.io/devices': '4',
        'requests.memory': '64Gi',
        'fast.storageclass.storage.k8s.io/requests.storage': '1Ti',
        configmaps: '10',
      },
    },
  },
  milo('ResourceRegistration', 'projects', { resourceType: 'example.com/projects', description: 'Projects' }),
  milo('ResourceGrant', 'acme', {
    consumerRef: { kind: 'Organization', name: 'acme' },
    allowances: [{ resourceType: 'example.com/projects', buckets: [{ amount: 3 }] }],
  }),
];

/** In the order in which they are applied. Every one of `policies` comes into force. */
export const SUBMITTED = { namespaces, policies, workloads, excess, quotas };
