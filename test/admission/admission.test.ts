import jsonPatch from 'fast-json-patch';
import t from 'tap';
import { admit } from '../../src/admission/admit.ts';
import { parseReview } from '../../src/admission/review.ts';
import {
  berth,
  claimPolicy,
  configMap,
  deployment,
  draClaim,
  draTemplate,
  GPU,
  gpuProfile,
  gpus,
  grant,
  localityPolicy,
  nicProfile,
  ON_H100,
  plainProfile,
  pod,
  registration,
  reservation,
} from '../builders.ts';
import { clusterWith, fleet, verdictOf } from '../cluster.ts';
import { reviewOf } from './review.ts';

const governed = (...more) =>
  clusterWith(
    gpuProfile(),
    nicProfile(),
    localityPolicy(),
    grant('a', { gpu: 4, 'gpu/h100': 0 }),
    ...fleet(),
    ...more,
  );
const call = (cluster, phase, object, more?) =>
  admit(phase, parseReview(reviewOf(object, more)), cluster.admissionDeps, 0);
const paired = (more = {}) => pod('a', 'p', { gpus: 1, requests: { 'rdma/ib': 1 }, ...more });

t.test(
  'W6: fields from a future Kubernetes are unchanged, and a patch touches only the paths of Berth',
  async (t) => {
    const term = { future: 1, matchExpressions: [{ key: 'zone', operator: 'DoesNotExist', future: 2 }] };
    const affinity = {
      future: 3,
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] } },
    };
    const future = JSON.parse(
      JSON.stringify(
        paired({
          affinity,
          tolerations: [{ key: 'k', future: 4 }],
          future: { when: '2030-01-01T00:00:00Z' },
        }),
      ).replace('"when"', '"__proto__"'),
    );
    const { patch } = await call(governed(), 'mutate', future);
    t.strictSame(
      patch.map(({ path }) => path),
      [
        '/spec/tolerations/-',
        '/metadata/annotations',
        '/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms',
        '/metadata/annotations/berth.dev~1submitted-spec',
      ],
    );
    const result = jsonPatch.applyPatch(structuredClone(future), patch, true).newDocument;
    t.strictSame(
      jsonPatch.compare(future, result).filter(({ op }) => op !== 'add'),
      [],
    );
  },
);

t.test("W4: Berth's own output fed back gives an empty patch", async (t) => {
  const queueing = governed(gpuProfile({ whenExhausted: 'Queue' }));
  for (const [cluster, object] of [
    [governed(), paired()],
    [queueing, paired()],
    [governed(), draClaim('a', 'c', [gpus(1)])],
  ]) {
    const first = await cluster.apply(object, { dryRun: true });
    t.ok(first.patch.length > 0);
    t.strictSame((await call(cluster, 'mutate', first.object)).patch, []);
  }
});

t.test('validation does not trust that mutation ran', async (t) => {
  const annotated = (key, value) => ({ metadata: { annotations: { [`berth.dev/${key}`]: value } } });
  const onA100 = { nodeName: 'a100-1' };
  const only = 'only Berth may set this; remove it';
  const cases = [
    [
      paired(),
      '429 Team a, gpu/h100 has no room, and Berth has yet to steer this request to another model; retry',
    ],
    [paired(onA100), 'ok'],
    [
      paired({ ...onA100, ...annotated('locality', '{}') }),
      `422 metadata.annotations[berth.dev/locality]: ${only}`,
    ],
    [
      paired({ ...onA100, ...annotated('device-locality', '{}') }),
      `422 metadata.annotations[berth.dev/device-locality]: ${only}`,
    ],
    [
      paired({ ...onA100, metadata: { labels: { 'berth.dev/x': 'y' } } }),
      `422 metadata.labels[berth.dev/x]: ${only}`,
    ],
    [
      draClaim('a', 'c', [gpus(8)], annotated('deferred', 'true')),
      `422 metadata.annotations[berth.dev/deferred]: ${only}`,
    ],
    [
      pod('a', 'p', { gpus: 'many' }),
      '400 cannot read this Pod: "many" is not a quantity such as 8, 500m or 80Gi',
    ],
    [pod('unknown', 'p', { gpus: 1 }), '429 waiting for the namespace unknown to appear in its watch; retry'],
  ];
  for (const [object, expected] of cases)
    t.equal(verdictOf(await call(governed(), 'validate', object)), expected);
});

t.test("a refusal names the largest holders in the caller's namespace, and no others", async (t) => {
  const other = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'b', labels: { team: 'a' } } };
  const holders = [1, 4, 2, 3].map((count) => pod('a', `p${count}`, { gpus: count }));
  const cluster = clusterWith(
    plainProfile(),
    grant('a', { gpu: 20 }),
    other,
    ...holders,
    pod('b', 'secret', { gpus: 10 }),
  );
  t.equal(
    verdictOf(await cluster.apply(pod('a', 'next', { gpus: 1 }))),
    '403 exceeded quota: Team a, gpu: requested 1, used 20, limited 20; largest holders in a: Pod p4 (4), Pod p3 (3), Pod p2 (2)',
  );
  t.equal(
    verdictOf(await clusterWith(plainProfile()).apply(pod('a', 'p', { gpus: 1 }))),
    '403 exceeded quota: Team a, gpu: requested 1, used 0, limited 0; no active ResourceGrant gives it any',
  );
});

t.test('a server-side apply that lost a race is told to retry, not that the name is taken', async (t) => {
  const cluster = clusterWith(plainProfile(), grant('a', { gpu: 1 }), pod('a', 'p', { gpus: 1 }));
  const applied = pod('a', 'p', {
    gpus: 1,
    metadata: { managedFields: [{ operation: 'Apply', manager: 'flux' }] },
  });
  t.match(
    verdictOf(await call(cluster, 'validate', applied, { options: { fieldManager: 'flux' } })),
    /^429 /,
  );
  t.equal(
    verdictOf(await call(cluster, 'validate', applied, { options: { fieldManager: 'kubectl-create' } })),
    '409 pods "p" already exists',
  );
});

t.test('audit annotations appear only when Berth had something to say', async (t) => {
  const granted = {
    ...reservation('a', 'mine', { gpu: 1 }, 'prepaid'),
    status: { conditions: [{ type: 'Granted', status: 'True', reason: '' }] },
  };
  const audit = async (profile, name, count) =>
    (await clusterWith(profile, grant('a', { gpu: 2 }), granted).apply(pod('a', name, { gpus: count })))
      .audit;
  t.equal(await audit(plainProfile(), 'p', 1), undefined);
  t.strictSame(await audit(plainProfile(), 'prepaid', 1), { 'claim-reused': 'mine' });
  t.strictSame(await audit(plainProfile(), 'p', 2), {
    exceeded: 'Team a, gpu: requested 2, used 1, limited 2',
  });
  t.strictSame(await audit(plainProfile({ whenExhausted: 'Warn' }), 'p', 2), {
    'would-exceed': 'Team a, gpu: requested 2, used 1, limited 2',
  });
});

t.test('over its limit, an object may shrink but not grow', async (t) => {
  const sized = (size) => configMap('a', 'm', { size });
  const cluster = clusterWith(
    registration('r'),
    claimPolicy('r', 'v1 ConfigMap', { r: '{{ trigger.data.size }}' }),
    grant('a', { r: 1 }),
    sized('5'),
  );
  t.match(verdictOf(await cluster.apply(sized('6'))), /^403 .*requested 1, used 5, limited 1/);
  t.equal(verdictOf(await cluster.apply(sized('4'))), 'ok');
  t.match(verdictOf(await cluster.apply(sized('-1'))), /^422 .*cannot be negative/);
});

t.test('a policy that reads the namespace follows it without a new list', async (t) => {
  const weighted = (weight) => ({
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name: 'a', labels: { team: 'a', weight } },
  });
  const cluster = clusterWith(
    weighted('2'),
    registration('r'),
    claimPolicy('r', 'v1 ConfigMap', { r: '{{ namespaceObject.metadata.labels.weight }}' }),
    configMap('a', 'm'),
  );
  t.equal(cluster.used('r'), 2);
  cluster.store(weighted('3'));
  t.equal(cluster.used('r'), 3);
});

t.test("Berth's own objects: what is wrong is refused, and what is missing warns", async (t) => {
  const twice = [
    { resourceType: 'gpu', amount: 1 },
    { resourceType: 'gpu', amount: 2 },
  ];
  const cases = [
    [
      grant('a', {}, { allowances: twice }),
      '422 spec.allowances: names the type gpu twice; add the amounts together',
    ],
    [
      grant('a', { gpu: 1 }, { notBefore: '2031-01-01T00:00:00Z', notAfter: '2030-01-01T00:00:00Z' }),
      '422 spec.notAfter: must be later than spec.notBefore',
    ],
    [reservation('a', 'c', { gpu: 0 }), '422 spec.requests[0].amount: must be positive'],
    [
      berth('DeviceProfile', 'x', {}),
      '422 spec: names no device; set extendedResources, deviceClasses or drivers',
    ],
    [
      plainProfile({ models: [{ name: 'memory', extendedResource: GPU }] }),
      '422 spec.models[0].name: memory is reserved for the memory type',
    ],
    [
      plainProfile({ tolerations: [{ operator: 'Equal' }] }),
      '422 spec.tolerations[0]: needs a key, or the operator Exists',
    ],
    [
      claimPolicy('x', 'coordination.k8s.io/v1 Lease', { gpu: 1 }),
      "422 spec.trigger: cannot be one of Berth's own kinds, a Lease or an Event",
    ],
    [
      claimPolicy('x', 'v1 Secret', { gpu: '{{ podRequests.cpu }}' }),
      '422 spec.claim.requests[0].amount: line 1, column 4: Unknown variable: podRequests',
    ],
    [
      localityPolicy({ annotations: { 'berth.dev/x': 'y' } }),
      '422 spec.annotations[berth.dev/x]: berth.dev/ is reserved for Berth',
    ],
    [
      claimPolicy('x', 'v1 Secret', { gpus: 1 }),
      'no DeviceProfile or ResourceRegistration registers the type "gpus"; did you mean "gpu"?',
    ],
    [
      localityPolicy({ devices: ['gpu', 'nics'] }),
      'there is no DeviceProfile named "nics"; did you mean "nic"?',
    ],
    [
      grant('b', { gpu: 1 }, { kind: 'team' }),
      'nothing charges a consumer of the kind "team"; did you mean "Team"?',
    ],
    [registration('gpu'), 'the type gpu already belongs to DeviceProfile gpu'],
  ];
  for (const [object, expected] of cases) {
    const outcome = await governed().apply(object);
    t.equal(outcome.refusal ? verdictOf(outcome) : outcome.warnings.join(), expected);
  }
});

t.test('a workload is warned of pods that cannot fit, in words for its kind', async (t) => {
  const { template } = deployment('a', 'w', 1, {
    containers: [{ name: 'c', resources: { limits: { [GPU]: 2 } } }],
  }).spec;
  const workload = (type, spec) => ({
    apiVersion: type.split(' ')[0],
    kind: type.split(' ')[1],
    metadata: { namespace: 'a', name: 'w' },
    spec,
  });
  const fate = 'will be refused until there is room: Team a';
  const cases = [
    [deployment('a', 'w', 4, { gpus: 1 }), ''],
    [
      workload('apps/v1 StatefulSet', { replicas: 3, template }),
      `1 of the 3 pods of StatefulSet w ${fate}, gpu: requested 6, used 0, limited 4`,
    ],
    [workload('batch/v1 Job', { parallelism: 9, completions: 2, template }), ''],
    [workload('batch/v1 Job', { parallelism: 9, suspend: true, template }), ''],
    [
      workload('batch/v1 CronJob', { jobTemplate: { spec: { parallelism: 4, template } } }),
      `2 of the 4 pods of each Job of CronJob w ${fate}, gpu: requested 8, used 0, limited 4`,
    ],
    [
      deployment('a', 'w', 1, { gpus: 1, ...ON_H100 }),
      `the pod of Deployment w ${fate}, gpu/h100: requested 1, used 0, limited 0`,
    ],
    [
      deployment('a', 'w', 2, { templates: ['three'] }),
      `1 of the 2 pods of Deployment w ${fate}, gpu: requested 6, used 0, limited 4`,
    ],
  ];
  for (const [object, warning] of cases)
    t.equal((await governed(draTemplate('a', 'three', [gpus(3)])).apply(object)).warnings.join(), warning);

  const running = governed(
    deployment('a', 'w', 1, { gpus: 4 }),
    pod('a', 'w-1', { gpus: 4, nodeName: 'a100-1' }),
  );
  t.strictSame(
    (await running.apply(deployment('a', 'w', 2, { gpus: 2 }))).warnings,
    [],
    'its own pods make way',
  );
});

t.test('a resize is judged by its own spec, whatever the kubelet said of the last', async (t) => {
  const status = {
    conditions: [{ type: 'PodResizePending', reason: 'Infeasible' }],
    containerStatuses: [{ name: 'main', resources: { requests: { cpu: 1 } } }],
  };
  const sized = (cpu) => ({ ...pod('a', 'p', { requests: { cpu } }), status });
  const cluster = clusterWith(
    registration('cpu'),
    claimPolicy('cpu', 'v1 Pod', { cpu: '{{ podRequests.cpu }}' }),
    grant('a', { cpu: 4 }),
    sized(3),
  );
  t.match(
    verdictOf(await cluster.apply(sized(64), { subResource: 'resize' })),
    /^403 .*requested 63, used 1, limited 4/,
  );
});

t.test(
  'an absurd quantity does not hide a pod, and a negative count is left for the API server to refuse',
  async (t) => {
    t.equal(clusterWith(plainProfile(), pod('a', 'p', { gpus: 2, requests: { cpu: '1e1002' } })).used(), 2);
    const requests = [
      gpus(1e8),
      gpus(1e8, { className: 'dra.net' }, 'nic'),
      gpus(-2e8, { className: 'x' }, 'x'),
    ];
    t.strictSame(await call(governed(), 'mutate', draClaim('a', 'c', requests)), {});
  },
);

t.test('a gate does not change which LocalityPolicy applies', async (t) => {
  const matchConditions = [{ name: 'gpus', expression: `'${GPU}' in podRequests` }];
  const outcome = await governed(
    gpuProfile({ whenExhausted: 'Queue' }),
    localityPolicy({ matchConditions }),
  ).apply(paired());
  t.match([verdictOf(outcome), outcome.object.metadata.annotations['berth.dev/locality']], ['ok', 'pairs']);
});
