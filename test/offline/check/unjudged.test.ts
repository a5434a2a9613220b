import t from 'tap';
import {
  claimPolicy,
  configMap,
  deployment,
  draClaim,
  GPU,
  gpus,
  grant,
  job,
  namespace,
  nics,
  plainProfile,
  pod,
  registration,
  workloadPolicy,
} from '../../builders.ts';
import { BUDGET, custom, templateOf, warningsOf } from '../check-text.ts';

const template = templateOf({ gpus: 1 });
const unknown = (kind, rest) =>
  `Berth does not know which pods the kind ${kind} makes, so none was counted, ${rest}`;
const charging = (trigger) => [
  registration('things'),
  claimPolicy('things', trigger, { things: 1 }),
  grant('a', { things: 9 }, { name: 'things' }),
];
const nicClass = {
  apiVersion: 'resource.k8s.io/v1',
  kind: 'DeviceClass',
  metadata: { name: 'dra.net' },
  spec: {},
};

t.test('whatever cannot be judged gets one warning', async (t) => {
  for (const [what, objects, expected] of [
    [
      'an unknown kind',
      [custom('example.com/v1 Run', { pods: { limits: { [GPU]: 8 } } })],
      unknown('Run', `though spec.pods.limits.${GPU} mentions ${GPU}`),
    ],
    [
      'one that embeds a manifest',
      [custom('example.com/v1 Run', { text: `limits:\n  ${GPU}: 1` })],
      unknown('Run', `though spec.text mentions ${GPU}`),
    ],
    [
      'one that counts GPUs its own way',
      [custom('example.com/v1 Run', { gpus: 8 })],
      unknown('Run', 'though spec.gpus mentions GPUs'),
    ],
    [
      'one that uses DRA',
      [custom('example.com/v1 Run', { resourceClaimTemplateName: 't' })],
      unknown('Run', 'though spec.resourceClaimTemplateName mentions DRA devices'),
    ],
    [
      'one with containers, where pods are charged',
      [...charging('v1 Pod'), custom('example.com/v1 Run', templateOf({}))],
      unknown('Run', 'though spec.spec.containers mentions containers'),
    ],
    [
      'a TrainJob without its runtime',
      [custom('trainer.kubeflow.org/v1alpha1 TrainJob', { runtimeRef: { name: 'r' } })],
      'its runtime r is not among the inputs',
    ],
    [
      'a suspended Job',
      [job('a', 'j', 9, { gpus: 1, spec: { suspend: true } })],
      'it is suspended, so its pods were not checked',
    ],
    [
      'no replicas',
      [deployment('a', 'd', 0, { gpus: 9 })],
      'no pod was counted for spec.template.spec.containers[0].resources',
    ],
    [
      'pods where Berth does not look',
      [custom('kubeflow.org/v1 TFJob', { replicaSpecs: { Worker: { template } } })],
      'no pod was counted for spec.replicaSpecs.Worker',
    ],
    [
      'a DaemonSet',
      [custom('apps/v1 DaemonSet', { template })],
      'one pod was counted, and a cluster makes one for each node',
    ],
    [
      'an autoscaler',
      [
        deployment('a', 'd', 1, { gpus: 1 }),
        custom('autoscaling/v2 HorizontalPodAutoscaler', {
          scaleTargetRef: { kind: 'Deployment', name: 'd' },
        }),
      ],
      'it is autoscaled',
    ],
    [
      "Ray's",
      [custom('ray.io/v1 RayCluster', { enableInTreeAutoscaling: true, headGroupSpec: { template } })],
      'it is autoscaled',
    ],
    [
      "another tool's gate",
      [pod('a', 'p', { gpus: 9, gates: ['example.com/g'] })],
      'it was not checked against any limit, as it is charged only once example.com/g is lifted',
    ],
    [
      'a misspelt resource',
      [pod('a', 'p', { requests: { 'nvidia.com/GPUs': 9 } })],
      `no profile lists nvidia.com/GPUs, so it was not charged; did you mean "${GPU}"?`,
    ],
    [
      'a namespace that is not selected',
      [namespace('free', {}), pod('free', 'p', { gpus: 9 })],
      `${GPU} was not charged, as the DeviceProfile gpu does not select this namespace`,
    ],
    [
      "another of the vendor's devices",
      [pod('a', 'p', { requests: { 'nvidia.com/vgpu-large': 9 } })],
      'no profile lists nvidia.com/vgpu-large, so it was not charged',
    ],
    [
      'a pod that could never start',
      [workloadPolicy('q', { whenExhausted: 'Queue' }), pod('a', 'p', { gpus: 9 })],
      'it would never start',
    ],
    [
      'a missing DRA claim',
      [pod('a', 'p', { claims: ['c'] })],
      'the ResourceClaim c is not among the inputs',
    ],
    [
      'a missing template',
      [pod('a', 'p', { templates: ['c'] })],
      'the ResourceClaimTemplate c is not among the inputs',
    ],
    [
      'a missing DeviceClass',
      [draClaim('a', 'c', [nics(1)])],
      'no profile lists the DeviceClass dra.net, and it is not among the inputs',
    ],
    [
      'a class with no devices',
      [nicClass, draClaim('a', 'c', [nics(1)])],
      'no ResourceSlice is among the inputs',
    ],
    [
      'a missing PriorityClass',
      [job('a', 'j', 1, { gpus: 1, priorityClassName: 'high' })],
      'the PriorityClass high is not among the inputs',
    ],
    [
      'a missing RuntimeClass',
      [...charging('v1 Pod'), pod('a', 'p', { runtimeClassName: 'kata' })],
      'the RuntimeClass kata is not among the inputs',
    ],
    [
      'what a controller also makes',
      [...charging('batch/v1 Job'), custom('batch/v1 CronJob', { jobTemplate: { spec: { template } } })],
      'a policy charges each Job',
    ],
    [
      'a volume claim with no class',
      [...charging('v1 PersistentVolumeClaim'), custom('v1 PersistentVolumeClaim', {})],
      'it names no StorageClass',
    ],
    [
      'an unknown creator',
      [workloadPolicy('p', { user: '{{ request.userInfo.username }}' }), pod('a', 'p', { gpus: 1 })],
      'WorkloadPolicy p reads request.userInfo',
    ],
    [
      'a missing namespace, even default',
      [pod('default', 'p')],
      'the Namespace default is not among the inputs',
    ],
    [
      'a grant for a model that is not there',
      [grant('a', { 'gpu/h10': 1 }, { name: 'g' })],
      /^f:\d+: ResourceGrant g: .*gpu\/h10/,
    ],
    [
      'two grants of one name',
      [grant('a', { gpu: 1 })],
      /^f:\d+: ResourceGrant a replaces the one at f:\d+; rename one/,
    ],
  ])
    t.match(await warningsOf(...BUDGET, ...objects), { length: 1, 0: expected }, what);
  t.match(await warningsOf(pod('a', 'p', { gpus: 9 })), {
    length: 1,
    0: 'there is no policy of Berth among the inputs',
  });
});

t.test('what is wholly judged, or of no concern, gets no warning', async (t) => {
  for (const [what, objects] of [
    [
      'a Deployment, and a DRA claim that comes after its pod',
      [deployment('a', 'd', 1, { gpus: 1 }), pod('a', 'p', { claims: ['c'] }), draClaim('a', 'c', [gpus(1)])],
    ],
    [
      'built-in kinds that name the resource',
      [configMap('a', 'c', { text: GPU }), custom('v1 ResourceQuota', { hard: { [GPU]: 1 } })],
    ],
    ["Kueue's quota", [custom('kueue.x-k8s.io/v1beta1 ClusterQueue', { coveredResources: [GPU] })]],
    [
      'a toleration, and a count of 0',
      [custom('example.com/v1 Run', { tolerations: [{ key: GPU }], gpus: 0 })],
    ],
    ['a suspended Job without devices', [job('a', 'j', 1, { labels: {}, spec: { suspend: true } })]],
    [
      'an unknown kind where no profile governs',
      [
        namespace('free', {}),
        { ...custom('example.com/v1 Run', { gpus: 1 }), metadata: { name: 'r', namespace: 'free' } },
      ],
    ],
    ['the same object twice', [namespace('a')]],
  ])
    t.strictSame(await warningsOf(...BUDGET, ...objects), [], what);
  const everywhere = [
    plainProfile({ namespaceSelector: undefined, consumers: undefined }),
    grant('b', { gpu: 1 }, { kind: 'Namespace' }),
  ];
  t.strictSame(
    await warningsOf(...everywhere, pod('b', 'p', { gpus: 1 })),
    [],
    'a missing namespace whose labels nothing reads',
  );
});
