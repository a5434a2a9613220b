import t from 'tap';
import { WORKLOADS } from '../../../src/api/workload-kinds.ts';
import { check, BUDGET, custom, mistakesOf, summary, templateOf, yamlOf } from '../check-text.ts';
import { pod, TOGETHER } from '../../builders.ts';

const template = templateOf({ gpus: 1 });
const roles = { Master: { template }, Worker: { replicas: 2, template } };
const cluster = {
  headGroupSpec: { template },
  workerGroupSpecs: [{ groupName: 'g', replicas: 1, numOfHosts: 2, template }],
};

/** Each makes three pods of one GPU. */
const SPECS = {
  'apps/v1 Deployment': { replicas: 3, template },
  'apps/v1 ReplicaSet': { replicas: 3, template },
  'apps/v1 StatefulSet': { replicas: 3, template },
  'v1 ReplicationController': { replicas: 3, template },
  'batch/v1 Job': { parallelism: 5, completions: 3, template },
  'batch/v1 CronJob': { jobTemplate: { spec: { parallelism: 3, template } } },
  'jobset.x-k8s.io/v1alpha2 JobSet': {
    replicatedJobs: [{ name: 'j', replicas: 3, template: { spec: { template } } }],
  },
  'leaderworkerset.x-k8s.io/v1 LeaderWorkerSet': {
    leaderWorkerTemplate: { size: 3, workerTemplate: template },
  },
  'kubeflow.org/v1 PyTorchJob': { pytorchReplicaSpecs: roles },
  'kubeflow.org/v1 TFJob': { tfReplicaSpecs: roles },
  'kubeflow.org/v1 XGBoostJob': { xgbReplicaSpecs: roles },
  'kubeflow.org/v1 PaddleJob': { paddleReplicaSpecs: roles },
  'kubeflow.org/v1 JAXJob': { jaxReplicaSpecs: roles },
  'kubeflow.org/v2beta1 MPIJob': { mpiReplicaSpecs: roles },
  'ray.io/v1 RayCluster': cluster,
  'ray.io/v1 RayJob': { rayClusterSpec: cluster },
  'ray.io/v1 RayService': { rayClusterConfig: cluster },
  'batch.volcano.sh/v1alpha1 Job': { tasks: [{ name: 't', replicas: 3, template }] },
};
const checked = async (...objects) => summary(await check(yamlOf(...BUDGET, ...objects)));

t.test('the pods of every workload kind are counted', async (t) => {
  t.equal(
    Object.keys(SPECS).length,
    [...WORKLOADS.values()].filter(({ makes }) => !makes).length - 1,
    'all that have templates but DaemonSet, whose size is not in its manifest',
  );
  for (const [type, spec] of Object.entries(SPECS))
    t.strictSame(
      await checked(custom(type, spec)),
      ['w admitted', 'w-0 admitted 1', 'w-1 admitted 1', 'w-2 refused'],
      type,
    );
});

t.test("a JobSet's own suspend overrides that of its Jobs, and a CronJob's does not", async (t) => {
  const job = (suspend) => ({ spec: { suspend, parallelism: 2, template } });
  const jobSet = (suspend, jobIsSuspended) =>
    custom('jobset.x-k8s.io/v1alpha2 JobSet', {
      suspend,
      replicatedJobs: [{ name: 'j', template: job(jobIsSuspended) }],
    });
  t.strictSame(await checked(jobSet(undefined, true)), ['w admitted', 'w-0 admitted 1', 'w-1 admitted 1']);
  t.strictSame(await checked(jobSet(true, false)), ['w admitted']);
  t.strictSame(await checked(custom('batch/v1 CronJob', { jobTemplate: job(true) })), ['w admitted']);
});

t.test('pods that would come to one name each count', async (t) => {
  const objects = [
    custom('batch/v1 Job', { template }),
    custom('apps/v1 Deployment', { template }),
    pod('a', 'w-0', { gpus: 1 }),
  ];
  t.strictSame(await checked(...objects), [
    'w admitted',
    'w-0-2 admitted 1',
    'w admitted',
    'w-0-3 admitted 1',
    'w-0 refused',
  ]);
});

t.test('the pods of a workload that is given twice take the place of the first ones', async (t) => {
  for (const labels of [{}, TOGETHER]) {
    const of = (gpus) =>
      custom('apps/v1 Deployment', { template: { metadata: { labels }, ...templateOf({ gpus }) } });
    t.strictSame((await checked(of(2), of(1), pod('a', 'p', { gpus: 1 }))).slice(2), [
      'w admitted',
      'w-0 admitted 1',
      'p admitted 1',
    ]);
  }
});

t.test('in a dump, what an unknown kind made is counted in its place', async (t) => {
  const owner = { ...custom('kubeflow.org/v1 Notebook', {}), metadata: { name: 'lab', uid: 'u' } };
  const ownerReferences = [
    { apiVersion: owner.apiVersion, kind: owner.kind, name: 'lab', uid: 'u', controller: true },
  ];
  t.strictSame(await checked(owner, pod('a', 'p', { gpus: 3, metadata: { ownerReferences } })), [
    'lab admitted',
    'p refused',
  ]);
});

t.test('a mistake that would hide the pods of a custom kind is an error', async (t) => {
  const clean = yamlOf(
    custom('kubeflow.org/v1 PyTorchJob', { pytorchReplicaSpecs: { Worker: { replicas: 4, template } } }),
  );
  for (const [from, to, cause] of [
    ['replicas:', 'replica:', 'Worker.replica: is not a known field; did you mean "replicas"?'],
    ['replicas: 4', 'replicas: "4"', 'Worker.replicas: must be a whole number, without quotes'],
    ['resources:', 'resorces:', 'containers[0].resorces: is not a known field; did you mean "resources"?'],
    ['template:', 'templates:', 'has no pod template; check its indentation'],
  ])
    t.match(await mistakesOf(clean.replace(from, to)), { length: 1, 0: cause }, to);
});

t.test('a template that calls itself another kind still makes pods', async (t) => {
  const object = custom('apps/v1 Deployment', {
    template: { kind: 'PodTemplate', ...templateOf({ gpus: 3 }) },
  });
  t.strictSame(await checked(object), ['w admitted', 'w-0 refused']);
});
