// A profile's status names the namespaces that hold its devices, and that it does not govern.
import t from 'tap';
import { DEVICE_PROFILES } from '../../src/api/device-profile.ts';
import { runControllers } from '../../src/controllers/runner.ts';
import { statusController } from '../../src/controllers/statuses.ts';
import { UngovernedCounter } from '../../src/controllers/ungoverned.ts';
import { deviceClasses } from '../../src/sandbox/fleet.ts';
import {
  berth,
  draClaim,
  GPU,
  gpuProfile,
  gpus,
  namespace,
  nicProfile,
  plainProfile,
  pod,
  range,
} from '../builders.ts';
import { fleet } from '../cluster.ts';
import { leaderWith } from '../in-memory-leader.ts';

const CALLED = { inForce: { has: () => true } };
const running = (ns, name, count, more = {}) => pod(ns, name, { gpus: count, nodeName: 'a100-1', ...more });
const inLab = { namespaceSelector: { matchLabels: { lab: 'yes' } } };
const labProfile = (spec) => berth('DeviceProfile', 'lab', { ...inLab, ...spec });

function allocated(count, { metadata = {}, ...more } = {}) {
  const results = range(count).map((i) => ({
    request: 'gpu',
    driver: 'gpu.nvidia.com',
    pool: 'dra-a100-1',
    device: `gpu-${i}`,
    ...more,
  }));
  return {
    ...draClaim('lab', 'c', [gpus(count)], { metadata }),
    status: { allocation: { devices: { results } } },
  };
}

function start(leader) {
  const counter = new UngovernedCounter(leader);
  const term = new AbortController();
  void runControllers([counter, statusController(leader, CALLED, {}, counter, { statusOf() {} })], {
    ...leader,
    signal: term.signal,
  });
  return term;
}

function setUp(...objects) {
  const leader = leaderWith(...fleet(), plainProfile(), namespace('lab', { lab: 'yes' }), ...objects);
  const term = start(leader);
  const status = () => leader.stored(DEVICE_PROFILES, 'gpu').status.ungoverned;
  return {
    ...leader,
    term,
    status,
    named: () => (status()?.namespaces ?? []).map(({ name, amount }) => `${name} ${amount}`),
    async writesAfter(delay) {
      await leader.clock.advance(delay);
      return leader.client.writes.splice(0);
    },
  };
}

t.test('only devices that are held, and that no profile charges, are named', async (t) => {
  const [gpuClass] = deviceClasses();
  const servedByDra = [
    { ...gpuClass, spec: { ...gpuClass.spec, extendedResourceName: GPU } },
    running('lab', 'p', 2, { nodeName: 'dra-a100-1' }),
    allocated(2, { metadata: { annotations: { 'resource.kubernetes.io/extended-resource-claim': 'true' } } }),
  ];
  const [, a100] = gpuProfile().spec.models;
  const withMig = running('lab', 'p', 2, { requests: { 'nvidia.com/gpu.shared': '1' } });
  const cases = [
    ['bound pods', [running('lab', 'p', 2), running('lab', 'q', 1)], ['lab 3']],
    ['an allocated DRA claim', [allocated(2)], ['lab 2']],
    ['a pod and the DRA claim that serves it count once', servedByDra, ['lab 2']],
    [
      'kube-system, whatever its labels',
      [namespace('kube-system'), running('kube-system', 'p', 1)],
      ['kube-system 1'],
    ],
    ['by weight', [gpuProfile({ models: [{ ...a100, weight: '500m' }] }), running('lab', 'p', 4)], ['lab 2']],
    ['a governed namespace', [running('a', 'p', 2)], []],
    ['a pod with no node', [pod('lab', 'p', { gpus: 2 })], []],
    ['a finished pod', [{ ...running('lab', 'p', 2), status: { phase: 'Succeeded' } }], []],
    ['a DRA claim that is not allocated', [draClaim('lab', 'c', [gpus(2)])], []],
    ['admin access', [allocated(2, { adminAccess: true })], []],
    ['a profile without quota', [plainProfile({ quota: 'None' }), running('lab', 'p', 2)], []],
    ['another profile charges the pod', [plainProfile(inLab, 'lab'), running('lab', 'p', 2)], []],
    ['or the DRA claim', [labProfile({ drivers: ['gpu.nvidia.com'] }), allocated(2)], []],
    ['or the pod that a DRA claim serves', [labProfile({ extendedResources: [GPU] }), ...servedByDra], []],
    ['or only one of its resources', [labProfile({ extendedResources: [GPU] }), withMig], ['lab 1']],
    ['or other devices', [nicProfile(inLab), running('lab', 'p', 2)], ['lab 2']],
    ['or nothing', [plainProfile({ ...inLab, quota: 'None' }, 'lab'), running('lab', 'p', 2)], ['lab 2']],
  ];
  for (const [what, objects, expected] of cases) {
    const { writesAfter, named } = setUp(...objects);
    await writesAfter(500);
    t.strictSame(named(), expected, what);
  }
});

t.test('the status lists the 100 that hold most, and counts them all', async (t) => {
  const many = range(120).flatMap((i) => [namespace(`n${i}`, {}), running(`n${i}`, 'p', i + 1)]);
  const { writesAfter, status, named } = setUp(...many, ...range(600).map((i) => running('lab', `p${i}`, 1)));
  await writesAfter(500);
  t.match(status(), { amount: 600 + (120 * 121) / 2, namespaceCount: 121 });
  t.strictSame([named().length, named()[0], named().at(-1)], [100, 'lab 600', 'n21 22']);
});

t.test('a namespace shows and goes within seconds, and its amount changes once a minute', async (t) => {
  const { writesAfter, named, status, cluster } = setUp();
  await writesAfter(500);
  cluster.store(running('lab', 'first', 1));
  t.strictSame(await writesAfter(5000), ['update deviceprofiles/status gpu']);
  t.strictSame(named(), ['lab 1']);

  const writes = [];
  for (const i of range(60)) {
    cluster.store(running('lab', `p${i}`, 1));
    writes.push(...(await writesAfter(1000)));
  }
  t.strictSame([writes.length, named()], [1, ['lab 61']]);

  cluster.store(namespace('lab', { team: 'lab' }));
  await writesAfter(5000);
  t.equal(status(), undefined);
});

t.test('a namespace that keeps starting and ending a pod causes two writes a minute', async (t) => {
  const { writesAfter, cluster } = setUp();
  await writesAfter(500);
  const writes = [];
  for (const i of range(24)) {
    cluster[i % 2 ? 'remove' : 'store'](running('lab', 'runner', 1));
    writes.push(...(await writesAfter(5000)));
  }
  t.ok(writes.length > 0 && writes.length <= 4, `${writes.length} in two minutes`);
});

t.test('a new leader keeps the status until it has every pod', async (t) => {
  const leader = setUp(running('lab', 'p', 2));
  await leader.writesAfter(500);
  leader.term.abort();
  leader.cluster.remove(running('lab', 'p', 2));
  const mend = leader.breakWatch('Pod');
  start(leader);
  await leader.clock.advance(60_000);
  t.strictSame(leader.named(), ['lab 2']);
  mend();
  await leader.clock.advance(5000);
  t.strictSame(leader.named(), []);
});
