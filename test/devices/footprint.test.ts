import t from 'tap';
import { pod as podSchema } from '../../src/api/pod.ts';
import { FOOTPRINT_LIMITS, footprintOf } from '../../src/devices/footprint.ts';
import { podRequests } from '../../src/quota/pod-requests.ts';
import { pod, range } from '../builders.ts';

function footprint(options = {}, name = 'p') {
  const parsed = podSchema.parse(pod('a', name, options));
  return footprintOf(parsed, podRequests(parsed));
}

const HOSTNAME = 'kubernetes.io/hostname';
const term = (fields = {}) => ({
  topologyKey: HOSTNAME,
  labelSelector: { matchLabels: { app: 'x' } },
  ...fields,
});
const avoiding = (terms) => ({
  affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: terms } },
});
const labelled = (labels) => ({ metadata: { labels } });
const manyLabels = (count) => Object.fromEntries(range(count).map((i) => [`k${i}`, 'v']));
const withPorts = (...ports) => ({ containers: [{ name: 'main', ports }] });

t.test('requests are rounded as the scheduler does, and include a pod slot', async (t) => {
  const cases = [
    ['nothing', {}, {}],
    ['CPU, in thousandths', { cpu: '250m' }, { cpu: 250n }],
    ['less than a thousandth of a CPU', { cpu: '100u' }, { cpu: 1n }],
    ['a fraction of a byte', { memory: '1500m' }, { memory: 2000n }],
    [
      'whole units',
      { memory: '1Ki', 'example.com/nic': '2' },
      { memory: 1_024_000n, 'example.com/nic': 2000n },
    ],
    ['none of a resource', { cpu: '0' }, {}],
  ];
  for (const [what, requests, expected] of cases)
    t.strictSame(Object.fromEntries(footprint({ requests }).requests), { ...expected, pods: 1000n }, what);
});

t.test('host ports', async (t) => {
  const inInit = (restartPolicy) => ({
    initContainers: [{ name: 'init', restartPolicy, ports: [{ containerPort: 80, hostPort: 81 }] }],
  });
  const cases = [
    ["a container's own port", withPorts({ containerPort: 80 }), undefined],
    ['a host port', withPorts({ containerPort: 80, hostPort: 8080 }), ['TCP/8080 0.0.0.0']],
    [
      'a protocol and an address',
      withPorts({ containerPort: 53, hostPort: 53, protocol: 'UDP', hostIP: '10.0.0.1' }),
      ['UDP/53 10.0.0.1'],
    ],
    ["the host's network", { hostNetwork: true, ...withPorts({ containerPort: 80 }) }, ['TCP/80 0.0.0.0']],
    ["the host's network, and no port", { hostNetwork: true }, undefined],
    ['a sidecar', inInit('Always'), ['TCP/81 0.0.0.0']],
    ['an init container, which ends', inInit(undefined), undefined],
    ['a malformed port in a template', withPorts({ containerPort: 'http' }), undefined],
  ];
  for (const [what, options, expected] of cases)
    t.strictSame(
      footprint(options).hostPorts?.map(({ port, address }) => `${port} ${address}`),
      expected,
      what,
    );
});

t.test('the terms of anti-affinity', async (t) => {
  const app = { key: 'app', operator: 'In', values: ['x'] };
  const run = (operator) => ({ key: 'run', operator, values: ['7'] });
  const cases = [
    ['matchLabels', {}, { selector: [app] }],
    ['an empty selector, of every pod', { labelSelector: {} }, { selector: [] }],
    ['no selector, of no pod', { labelSelector: undefined }, undefined],
    ['matchLabelKeys', { matchLabelKeys: ['run'] }, { selector: [app, run('In')] }],
    ['mismatchLabelKeys', { mismatchLabelKeys: ['run'] }, { selector: [app, run('NotIn')] }],
    ['keys that the pod lacks', { matchLabelKeys: ['other', 'constructor'] }, { selector: [app] }],
    [
      'a key that the API server has merged',
      { labelSelector: { matchExpressions: [run('In')] }, matchLabelKeys: ['run'] },
      { selector: [run('In')] },
    ],
    ['namespaces', { namespaces: ['b'] }, { selector: [app], namespaces: ['b'] }],
    ['an empty list of namespaces', { namespaces: [] }, { selector: [app] }],
    ['every namespace', { namespaceSelector: {} }, { selector: [app], namespaceSelector: [] }],
  ];
  for (const [what, fields, expected] of cases) {
    const { antiAffinity, unreadAntiAffinity } = footprint({
      ...labelled({ run: '7' }),
      ...avoiding([term(fields)]),
    });
    t.strictSame(
      [antiAffinity, unreadAntiAffinity],
      [expected && [{ topologyKey: HOSTNAME, ...expected }], undefined],
      what,
    );
  }
});

t.test('anti-affinity past a limit is not read, and keeps only whom it may reach', async (t) => {
  const { terms, requirements, values } = FOOTPRINT_LIMITS;
  const names = (count) => range(count).map((i) => `n${i}`);
  const withRequirements = (count, fields = {}) =>
    term({ labelSelector: { matchLabels: manyLabels(count) }, ...fields });
  const withValues = (count) =>
    term({ labelSelector: { matchExpressions: [{ key: 'k', operator: 'In', values: names(count) }] } });
  const fullest = term({
    labelSelector: {
      matchExpressions: names(requirements).map((key) => ({
        key,
        operator: 'In',
        values: names(values / requirements),
      })),
    },
  });
  const cases = [
    ['as many terms as the limit, each at both others', range(terms).map(() => fullest), terms],
    ['one more term', range(terms + 1).map(() => term()), 'ownNamespace'],
    ['one more that selects no pod', [...range(terms).map(() => term()), { topologyKey: HOSTNAME }], terms],
    [
      'one more, of other namespaces',
      [...range(terms).map(() => term()), term({ namespaces: ['b'] })],
      'anyNamespace',
    ],
    ['one more requirement', [withRequirements(requirements + 1)], 'ownNamespace'],
    [
      'one more, on namespaces',
      [withRequirements(requirements, { namespaceSelector: { matchLabels: { a: 'b' } } })],
      'anyNamespace',
    ],
    ['as many values as the limit', [withValues(values)], 1],
    ['one more value', [term(), withValues(values + 1)], 'ownNamespace'],
    ['namespaces, which count as values', [term({ namespaces: names(values) })], 'anyNamespace'],
    ['thousands of label keys', [term({ matchLabelKeys: names(5000) })], 'ownNamespace'],
    [
      'a malformed term in a template',
      [term({ labelSelector: { matchLabels: { app: 1 } } })],
      'ownNamespace',
    ],
  ];
  for (const [what, required, expected] of cases) {
    const { antiAffinity, unreadAntiAffinity } = footprint(avoiding(required));
    t.strictSame(
      [antiAffinity?.length, unreadAntiAffinity],
      typeof expected === 'number' ? [expected, undefined] : [undefined, expected],
      what,
    );
  }
});

t.test('of thousands of terms, no more than the limit are parsed', async (t) => {
  const parsed = new Set();
  const watched = range(5000).map((i) =>
    Object.defineProperty(term(), 'topologyKey', { enumerable: true, get: () => (parsed.add(i), HOSTNAME) }),
  );
  const required = { requiredDuringSchedulingIgnoredDuringExecution: watched };
  const { unreadAntiAffinity } = footprint({
    affinity: { podAffinity: required, podAntiAffinity: required },
  });
  t.strictSame([unreadAntiAffinity, parsed.size], ['ownNamespace', FOOTPRINT_LIMITS.terms]);
});

t.test('labels are kept up to their limit', async (t) => {
  const { labels } = FOOTPRINT_LIMITS;
  t.equal(footprint().labels, undefined);
  t.strictSame(footprint(labelled(manyLabels(labels))).labels, manyLabels(labels));
  t.equal(footprint(labelled(manyLabels(labels + 1))).labels, 'tooMany');
});

t.test("a DaemonSet's pod and a static one are permanent", async (t) => {
  const cases = [
    ['DaemonSet', true, true],
    ['Node', true, true],
    ['ReplicaSet', true, undefined],
    ['DaemonSet', false, undefined],
  ];
  for (const [kind, controller, expected] of cases) {
    const ownerReferences = [{ apiVersion: 'v1', kind, name: 'owner', controller }];
    t.equal(footprint({ metadata: { ownerReferences } }).isPermanent, expected, `${kind}, ${controller}`);
  }
});

t.test('pods share a footprint only if they take the same', async (t) => {
  const base = { requests: { cpu: '1' }, ...labelled({ app: 'x' }) };
  t.equal(footprint(base, 'p'), footprint({ ...base, requests: { cpu: '1000m' }, nodeName: 'n' }, 'q'));
  const differences = {
    requests: { requests: { cpu: '2' } },
    priority: { priority: 1 },
    labels: labelled({ app: 'y' }),
    ports: { initContainers: [{ name: 's', restartPolicy: 'Always', ports: [{ hostPort: 80 }] }] },
    antiAffinity: avoiding([term()]),
  };
  for (const [what, difference] of Object.entries(differences))
    t.not(footprint({ ...base, ...difference }), footprint(base), what);
  t.equal(footprint({ ...base, ...differences.labels }).requests, footprint(base).requests);
});

t.test('a pod with an invalid resource name does not lend its footprint to a valid one', async (t) => {
  for (const name of ['cpu=7000,memory', '3:cpu=7000,6:memory', 'cpu=7000,6:memory'])
    footprint({ requests: { [name]: '7' } });
  t.strictSame(
    [...footprint({ requests: { cpu: '7', memory: '7' } }).requests.keys()],
    ['cpu', 'memory', 'pods'],
  );
});
