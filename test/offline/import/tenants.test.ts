// Quotas over several namespaces: OpenShift's and Capsule's.
import t from 'tap';
import { namespace, range } from '../../builders.ts';
import {
  clusterQuota,
  foreign,
  GPUS,
  granted,
  imported,
  noted,
  pods,
  profiles,
  quota,
  verdicts,
} from './import-text.ts';

const ofTeam = (team) => ({ labels: { matchLabels: { team } } });
const tenant = foreign('capsule.clastix.io/v1beta2', 'Tenant');
const inTenant = (name, owner, labels = {}) =>
  namespace(name, { 'capsule.clastix.io/tenant': owner, ...labels });
const gpuPods = (...all) => pods(...all.map(([ns, gpus]) => [ns, { gpus }]));

t.test('a ClusterResourceQuota limits its namespaces together, and no others', async (t) => {
  const result = imported(
    clusterQuota('maps', ofTeam('geo'), { [GPUS]: 3 }),
    clusterQuota('voice', ofTeam('audio'), { [GPUS]: 1 }),
  );
  const namespaces = [
    namespace('a', { team: 'geo' }),
    namespace('b', { team: 'geo' }),
    namespace('audio'),
    namespace('c'),
  ];
  t.strictSame(
    await verdicts(
      result,
      ...namespaces,
      ...gpuPods(['a', 2], ['b', 2], ['b', 1], ['audio', 2], ['audio', 1], ['c', 9]),
    ),
    ['admitted', 'refused', 'admitted', 'refused', 'admitted', 'admitted'],
  );
});

t.test('quotas that overlap all apply, and their GPUs have one profile', async (t) => {
  const result = imported(
    quota('a', { [GPUS]: 2 }),
    clusterQuota('geo', ofTeam('geo'), { [GPUS]: 4 }),
    clusterQuota('geo-too', ofTeam('geo'), { [GPUS]: 3 }),
    clusterQuota('everyone', { labels: {} }, { [GPUS]: 5 }),
  );
  t.equal(profiles(result).length, 1);
  const namespaces = [namespace('a', { team: 'geo' }), namespace('b', { team: 'geo' }), namespace('c')];
  t.strictSame(
    await verdicts(
      result,
      ...namespaces,
      ...gpuPods(['a', 3], ['a', 2], ['b', 2], ['b', 1], ['c', 3], ['c', 2]),
    ),
    ['refused', 'admitted', 'refused', 'admitted', 'refused', 'admitted'],
  );
});

t.test('annotations select namespaces, and their text stays text', async (t) => {
  const odd = `o'hara "}} {{ 1 / 0 }}" \\ é\u{1F600}\n`;
  const owned = (name, owner, labels?) => ({
    ...namespace(name),
    metadata: { name, labels, annotations: { owner } },
  });
  const result = imported(
    clusterQuota('odd', { annotations: { owner: odd } }, { [GPUS]: 1 }),
    clusterQuota('ada', { annotations: { owner: 'ada' } }, { [GPUS]: 2 }),
    clusterQuota('both', { ...ofTeam('geo'), annotations: { owner: 'bo' } }, { [GPUS]: 0 }),
  );
  const namespaces = [
    owned('a', odd),
    owned('b', 'ada'),
    owned('c', 'bo'),
    owned('d', 'bo', { team: 'geo' }),
    namespace('geo'),
  ];
  t.strictSame(
    await verdicts(
      result,
      ...namespaces,
      ...gpuPods(['a', 2], ['a', 1], ['b', 2], ['c', 9], ['d', 1], ['geo', 9]),
    ),
    ['refused', 'admitted', 'admitted', 'admitted', 'refused', 'admitted'],
  );
});

t.test(
  'a quota for each of 600 users takes a few policies, and too many selectors are an error',
  async (t) => {
    const each = (count, selectorOf) =>
      range(count).map((i) => clusterQuota(`u${i}`, selectorOf(i), { pods: 1 }));
    const result = imported(...each(600, (i) => ({ annotations: { owner: `user-${i}` } })));
    const last = { ...namespace('a'), metadata: { name: 'a', annotations: { owner: 'user-599' } } };
    t.strictSame(await verdicts(result, last, ...pods(['a'], ['a'])), ['admitted', 'refused']);
    t.throws(
      () => imported(...each(257, (i) => ({ labels: { matchLabels: { [`k${i}`]: 'v' } } }))),
      /257 claimcreationpolicies are needed/,
    );
  },
);

t.test('a mistake in a selector or an amount is an error at its line', async (t) => {
  const cases = [
    [{ labels: { team: 'geo' } }, {}, /^f:7: spec.selector.labels: Unrecognized key: "team"/],
    [ofTeam('a b'), {}, /^f:7: spec.selector.labels: "a b" is not a valid label value/],
    [{}, { memory: '8GB' }, /^f:9: spec.quota.hard.memory: "8GB" is not a quantity.*write 8Gi/],
    [{}, { pods: -1 }, /^f:9: spec.quota.hard.pods: cannot be negative/],
  ];
  for (const [selector, hard, message] of cases)
    t.throws(() => imported(clusterQuota('q', selector, hard)), { message, exitCode: 2 });
  t.throws(() => imported(clusterQuota('{{ 1 }}', {}, { pods: 1 })), /f:4: metadata.name: must be a name/);
});

t.test("a Tenant's quota is for all its namespaces, or for each", async (t) => {
  const items = [{ hard: { [GPUS]: 2 } }];
  const result = imported(
    tenant('oak', {
      owners: [{ kind: 'User', name: 'ada' }],
      namespaceOptions: { quota: 3 },
      resourceQuotas: { items },
    }),
    tenant('elm', { resourceQuotas: { scope: 'Namespace', items } }),
  );
  t.match(result.notes[0], /^Tenant oak: not carried over, .*: spec.owners, spec.namespaceOptions.quota$/);
  const namespaces = [inTenant('a', 'oak'), inTenant('b', 'oak'), inTenant('c', 'elm'), inTenant('d', 'elm')];
  const all = gpuPods(['a', 2], ['b', 1], ['c', 2], ['d', 2], ['d', 1]);
  t.strictSame(await verdicts(result, ...namespaces, ...all), [
    'admitted',
    'refused',
    'admitted',
    'admitted',
    'refused',
  ]);
  const alone = imported(tenant('elm', { resourceQuotas: { scope: 'Namespace', items } }));
  t.strictSame(await verdicts(alone, ...namespaces, ...all), [
    'admitted',
    'admitted',
    'admitted',
    'admitted',
    'refused',
  ]);
});

t.test("a rule's quota is for the tenant's namespaces that the rule selects", async (t) => {
  const rules = [
    { namespaceSelector: { matchLabels: { env: 'dev' } }, quota: [{ name: 'small', hard: { pods: 1 } }] },
  ];
  const namespaces = [
    inTenant('a', 'oak', { env: 'dev' }),
    inTenant('b', 'oak'),
    inTenant('c', 'elm', { env: 'dev' }),
  ];
  t.strictSame(
    await verdicts(imported(tenant('oak', { rules })), ...namespaces, ...pods(['a'], ['a'], ['b'], ['c'])),
    ['admitted', 'refused', 'admitted', 'admitted'],
  );
});

t.test("Capsule's copies of a quota give way to their source", async (t) => {
  const copy = (name, labels) => ({ ...quota('a', { pods: 1 }), metadata: { namespace: 'a', name, labels } });
  const ofTenant = copy('one', {
    'capsule.clastix.io/tenant': 'oak',
    'capsule.clastix.io/resource-quota': '0',
  });
  const result = imported(
    ofTenant,
    copy('two', { 'projectcapsule.dev/global-resource-quota': 'wide' }),
    tenant('oak', { resourceQuotas: { items: [{ hard: { pods: 5 } }] } }),
    foreign('capsule.clastix.io/v1beta2', 'GlobalResourceQuota')('wide', {
      namespaceSelectors: [{}],
      quota: { hard: { pods: 9 } },
    }),
  );
  t.strictSame(granted(result), { 'Tenant oak': { pods: 5 }, 'GlobalResourceQuota wide': { pods: 9 } });
  t.match(noted(result), 'as Capsule made them from another input: ResourceQuota a/one, ResourceQuota a/two');
  t.match(noted(imported(ofTenant)), 'Capsule made it from Tenant oak');
});
