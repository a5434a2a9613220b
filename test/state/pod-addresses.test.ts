import t from 'tap';
import { podAt } from '../server/pods.ts';
import { viewOfPods } from './pods.ts';

function indexOf(...pods) {
  const { view, ...changes } = viewOfPods(...pods);
  return { ...changes, at: (address) => view.addresses.at(address).map(({ name }) => name) };
}

t.test('an address is found however the pod and the socket spell it', async (t) => {
  const cases = [
    ['10.0.0.7', '10.0.0.7'],
    ['10.0.0.7', '::ffff:10.0.0.7'],
    ['::FFFF:a00:7', '10.0.0.7'],
    ['010.000.0.007', '10.0.0.7'],
    ['2001:0DB8:0:0:0:0:0:0007', '2001:db8::7'],
    ['2001:db8::7', '2001:db8:0::0:7'],
    ['fe80::7', 'fe80::7%eth0'],
  ];
  for (const [shown, calling] of cases)
    t.strictSame(indexOf(podAt('a', 'p', [shown])).at(calling), ['p'], `${shown} as ${calling}`);
  t.strictSame(indexOf(podAt('a', 'p', ['10.0.0.100'])).at('10.0.0.1'), []);
});

t.test('a pod of two families is found at both addresses', async (t) => {
  const { at } = indexOf(podAt('a', 'p', ['10.0.0.7', '2001:db8::7']));
  t.strictSame([at('10.0.0.7'), at('2001:db8::7')], [['p'], ['p']]);
});

t.test('a pod keeps its address until it has finished, is gone or shows another', async (t) => {
  const running = podAt('a', 'p', ['10.0.0.7']);
  const inPhase = (phase) => ({ ...running, status: { ...running.status, phase } });
  const deleting = { ...running.metadata, deletionTimestamp: '2020-01-01T00:00:00Z' };
  const cases = [
    ['running its init containers', ({ upsert }) => upsert(inPhase('Pending')), ['p']],
    ['terminating', ({ upsert }) => upsert({ ...running, metadata: deleting }), ['p']],
    ['listed again', ({ list }) => list(running), ['p']],
    ['succeeded', ({ upsert }) => upsert(inPhase('Succeeded')), []],
    ['failed', ({ upsert }) => upsert(inPhase('Failed')), []],
    ['deleted', ({ remove }) => remove(running), []],
    ['missing from a new list', ({ list }) => list(), []],
    ['given another address', ({ upsert }) => upsert(podAt('a', 'p', ['10.0.0.8'])), []],
    ['replaced by a pod of its name', ({ list }) => list({ ...running, status: { phase: 'Pending' } }), []],
  ];
  for (const [what, change, expected] of cases) {
    const index = indexOf(running);
    change(index);
    t.strictSame(index.at('10.0.0.7'), expected, what);
  }
});

t.test('of two pods that show one address, it belongs to the last to get it', async (t) => {
  const created = (name, day) => podAt('a', name, ['10.0.0.7'], { created: `2030-01-0${day}T00:00:00Z` });
  const [old, young] = [created('old', 1), created('young', 2)];
  const { at, upsert, remove } = indexOf(young, old);
  t.strictSame(at('10.0.0.7'), ['young']);

  const conditions = [
    { type: 'PodReadyToStartContainers', status: 'True', lastTransitionTime: '2030-01-03T00:00:00Z' },
  ];
  upsert({ ...old, status: { ...old.status, conditions } });
  t.strictSame(at('10.0.0.7'), ['old'], 'its sandbox was made again');
  remove(old);
  t.strictSame(at('10.0.0.7'), ['young'], 'the deletion of one does not free the address');
  upsert(created('twin', 2));
  t.strictSame(at('10.0.0.7'), ['young', 'twin']);
});

t.test('a pod without an address is still read, whatever its status holds', async (t) => {
  const pods = [undefined, {}, { podIPs: [] }, { podIPs: 7 }].map((status, i) => ({
    ...podAt('a', `p${i}`, []),
    status,
  }));
  const { usage } = viewOfPods(...pods).view;
  t.strictSame(
    pods.map(({ metadata }) => usage.pod(metadata)).map(({ name, address }) => [name, address]),
    pods.map(({ metadata }) => [metadata.name, undefined]),
  );
});
