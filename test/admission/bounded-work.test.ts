// Whatever a tenant writes, the work that it causes is bounded. bench/neighbours.ts shows the time.
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { withValue } from '../../src/api/patch.ts';
import { matchesRequirement } from '../../src/api/selector.ts';
import { acceptedValues, OTHER_VALUE } from '../../src/devices/pod-cost.ts';
import { SEEDED } from '../arbitraries.ts';
import {
  deployment,
  draClaim,
  draTemplate,
  gpuProfile,
  gpus,
  grant,
  MODEL_LABEL,
  ON_A100,
  pod,
  range,
} from '../builders.ts';
import { chargesOf, clusterWith, fleet, verdictOf } from '../cluster.ts';
import { affinityOf, claimOfManySelectors, podOfManyClaims, podOfManyModels } from '../heavy-objects.ts';

const teamWith = (allowances, ...objects) =>
  clusterWith(gpuProfile(), ...fleet(), grant('a', allowances), ...objects);
const countReads = (t, cluster) =>
  t.capture(cluster.admissionDeps.apiReader, 'get', cluster.admissionDeps.apiReader.get);

t.test(
  'model names that the profile does not list count as one, and steering does not copy them',
  async (t) => {
    const cluster = teamWith({ gpu: 1 });
    const result = await cluster.apply(podOfManyModels('a', 'p'));
    t.strictSame([verdictOf(result), chargesOf(result)], ['ok', { gpu: 1 }]);
    const { pod: demand } = cluster.view.usage.get({ kind: 'Pod', namespace: 'a', name: 'p' }).demand;
    t.strictSame(acceptedValues(cluster.view.policies.profiles[0].profile, demand), [
      'NVIDIA-A100-SXM4-40GB',
      OTHER_VALUE,
    ]);
    t.strictSame(
      demand.terms[0].matchExpressions.map(({ values = [] }) => values.length),
      [40_002, 1, 0],
    );
  },
);

t.test(
  'property: an affinity accepts exactly the listed and unlisted models that some node could have',
  async (t) => {
    const { profile } = teamWith({ gpu: 1 }).view.policies.profiles[0];
    const listed = profile.models.flatMap((model) => model.labelValues ?? []);
    const requirement = fc.record({
      key: fc.constant(MODEL_LABEL),
      operator: fc.constantFrom('In', 'In', 'NotIn', 'Exists', 'DoesNotExist'),
      values: fc.subarray([...listed, 'x', 'y']),
    });
    const holds = (lists) => {
      const accepts = (value) => lists.some((list) => list.every((one) => matchesRequirement(value, one)));
      const expected = [
        ...listed.filter(accepts),
        ...(['x', 'y', 'z'].some(accepts) ? [OTHER_VALUE] : []),
        ...[undefined].filter(accepts),
      ];
      const terms = lists.map((matchExpressions) => ({ matchExpressions }));
      return isDeepStrictEqual(acceptedValues(profile, { requests: new Map(), terms }), expected);
    };
    const terms = fc.array(fc.array(requirement, { minLength: 1, maxLength: 3 }), {
      minLength: 1,
      maxLength: 2,
    });
    t.doesNotThrow(() => fc.assert(fc.property(terms, holds), SEEDED));
  },
);

t.test('a pod with too many node constraints is not steered, and pays its worst case', async (t) => {
  const withTerms = (count) =>
    pod('a', 'p', {
      gpus: 1,
      ...affinityOf(...range(count).map((i) => [{ key: `k${i}`, operator: 'DoesNotExist' }])),
    });
  const steered = await teamWith({ gpu: 1 }).apply(withTerms(200));
  t.strictSame([verdictOf(steered), steered.warnings], ['ok', []], 'what steering adds brings no warning');
  const result = await teamWith({ gpu: 1 }).apply(withTerms(300));
  t.match(
    [verdictOf(result), result.warnings],
    [/^403 exceeded quota: Team a, gpu\/h100/, [/more than 256 node constraints/]],
  );
});

t.test('a pod with too many DRA claims is refused with no read, and under Warn only warned', async (t) => {
  const cluster = teamWith({ gpu: 1 });
  const reads = countReads(t, cluster);
  t.equal(
    verdictOf(await cluster.apply(podOfManyClaims('a', 'p'))),
    '422 spec.resourceClaims: has 1000 entries, and Berth takes at most 128',
  );
  t.equal(reads().length, 0);
  t.equal(verdictOf(await cluster.apply(podOfManyClaims('a', 'p', 128))), 'ok');
  cluster.store(gpuProfile({ whenExhausted: 'Warn' }));
  const warned = await cluster.apply(podOfManyClaims('a', 'q'));
  t.match([verdictOf(warned), warned.warnings], ['ok', [/at most 128, so its devices were not checked$/]]);
});

t.test('a pod whose templates have too many requests is refused, and its workload is warned', async (t) => {
  const { requests } = claimOfManySelectors('a', 0).spec.devices;
  const templates = range(100).map((i) => `t${i}`);
  const cluster = teamWith({ gpu: 1 }, ...templates.map((name) => draTemplate('a', name, requests)));
  const reads = countReads(t, cluster);
  t.match(
    verdictOf(await cluster.apply(pod('a', 'p', { templates }))),
    /^422 spec.resourceClaims: has more than 512 device requests/,
  );
  t.ok(reads().length < 30, 'it stops reading');
  t.match((await cluster.apply(deployment('a', 'd', 1, { templates }))).warnings, [
    /^its pods will be refused: spec.template.spec.resourceClaims: has more than 512/,
  ]);
});

t.test('a pod that was stored past those limits is still charged, and can still change and go', async (t) => {
  const stored = pod('a', 'p', {
    gpus: 2,
    gates: ['example.com/gate'],
    claims: range(1000).map((i) => `c${i}`),
    ...ON_A100,
  });
  const cluster = teamWith({ gpu: 2 }, stored);
  t.equal(verdictOf(await cluster.apply(withValue(stored, ['spec', 'schedulingGates'], undefined))), 'ok');
  t.equal(cluster.used(), 2);
  cluster.remove(stored);
  t.equal(cluster.used(), 0);
});

t.test('the warning on a workload costs the same for any number of replicas, and is exact', async (t) => {
  const lookups = [];
  for (const replicas of [4000, 2_000_000_000]) {
    const cluster = teamWith({ gpu: 3000, 'gpu/h100': 100 });
    const limits = t.capture(cluster.view.quota, 'limit', cluster.view.quota.limit);
    const { warnings } = await cluster.apply(deployment('a', 'd', replicas, { gpus: 1 }));
    t.match(warnings, [`${replicas - 3000} of the ${replicas} pods of Deployment d will be refused`]);
    lookups.push(limits().length);
  }
  t.ok(lookups[0] === lookups[1] && lookups[0] < 100, `${lookups} lookups of a limit`);
});

t.test('thousands of reserved keys are removed in one operation', async (t) => {
  const labels = Object.fromEntries([['app', 'x'], ...range(5000).map((i) => [`berth.dev/k${i}`, ''])]);
  const { patch, object } = await teamWith({ gpu: 1 }).apply(
    pod('a', 'p', { gpus: 1, metadata: { labels } }),
  );
  t.strictSame(
    [patch.filter(({ path }) => path.startsWith('/metadata/labels')).length, object.metadata.labels],
    [1, { app: 'x' }],
  );
});

t.test('mutation passes over a DRA claim that the API server will refuse for its size', async (t) => {
  const claimOf = (count) =>
    draClaim(
      'a',
      'c',
      range(count).map((i) => gpus(1, {}, `r${i}`)),
    );
  const changes = async (count) => (await teamWith({ gpu: 99 }).apply(claimOf(count))).patch.length > 0;
  t.strictSame([await changes(32), await changes(33)], [true, false]);
});
