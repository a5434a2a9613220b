import jsonPatch from 'fast-json-patch';
import t from 'tap';
import { draClaim, GPU, gpuProfile, gpus, localityPolicy, plainProfile, pod } from '../../builders.ts';
import { clusterWith, verdictOf } from '../../cluster.ts';
import { call, governed, paired } from '../governed-cluster.ts';

t.test(
  'fields from a future Kubernetes are unchanged, and a patch touches only the paths of Berth',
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

t.test("Berth's own output fed back gives an empty patch", async (t) => {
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
  const policyIf = (name, expression) => localityPolicy({ matchConditions: [{ name, expression }] }, name);
  const policies = [
    policyIf('a-none', `!('${GPU}' in podRequests)`),
    policyIf('b-some', `'${GPU}' in podRequests`),
  ];
  for (const [what, whenExhausted, gates, expectedGates] of [
    ['no gate', 'Deny', [], undefined],
    ["Berth's gate", 'Queue', [], [{ name: 'berth.dev/quota' }]],
    ["another tool's gate", 'Deny', ['other'], [{ name: 'other' }]],
  ]) {
    const outcome = await governed(gpuProfile({ whenExhausted }), ...policies).apply(paired({ gates }));
    const { metadata, spec } = outcome.object;
    t.strictSame(
      [
        verdictOf(outcome),
        spec.schedulingGates,
        JSON.parse(metadata.annotations['berth.dev/locality']).policy,
      ],
      ['ok', expectedGates, 'b-some'],
      what,
    );
  }
});
