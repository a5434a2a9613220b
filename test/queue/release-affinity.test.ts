// The node affinity that a release adds, and what happens when it turns out to be wrong.
import t from 'tap';
import { withValue } from '../../src/api/patch.ts';
import { inGroup, range } from '../builders.ts';
import { queueProfile, single } from './in-memory-queue.ts';
import {
  HOSTNAME,
  node,
  nodes,
  ownedBy,
  placementOf,
  placingOn,
  preferredOf,
  requiredOf,
  requiring,
  running,
  ungoverned,
} from './placing.ts';

const hosts = (operator, ...values) => ({ key: HOSTNAME, operator, values });
const named = (operator, name) => ({ key: 'metadata.name', operator, values: [name] });
const unlabelled = (one) => withValue(one, ['metadata', 'labels'], {});

t.test('a pod prefers its node, and then the other partly used ones, and nothing is required', async (t) => {
  const queue = placingOn(...nodes(3), running('x', 'n1', 6), running('y', 'n2', 2));
  await queue.submit(single('p'));
  t.strictSame(queue.get('p').spec.affinity.nodeAffinity, {
    preferredDuringSchedulingIgnoredDuringExecution: [
      { weight: 100, preference: { matchFields: [named('In', 'n1')] } },
      { weight: 20, preference: { matchExpressions: [hosts('In', 'n2')] } },
    ],
  });
});

t.test("it is added to the pod's own terms, and names a node by its label if it has one", async (t) => {
  const [left, right] = ['a', 'b'].map((key) => ({ key, operator: 'DoesNotExist' }));
  const own = requiring({ matchExpressions: [left] }, { matchExpressions: [right] });
  const mine = { weight: 1, preference: { matchExpressions: [left] } };
  own.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution = [mine];
  const queue = placingOn(node('n0', { labels: { [HOSTNAME]: 'host' } }), unlabelled(node('n1')), node('n2'));
  t.strictSame(await queue.submit(single('x', 8), single('y', 8), single('p', 1, own)), ['n0', 'n1', 'n2']);
  const added = (requirement) => ({
    matchExpressions: [requirement, hosts('NotIn', 'host')],
    matchFields: [named('NotIn', 'n1')],
  });
  t.strictSame(
    [requiredOf(queue.get('p')), preferredOf(queue.get('p'))[0]],
    [[added(left), added(right)], mine],
  );
  t.equal(requiredOf(queue.get('y')), undefined, 'pods of one size may swap nodes');
});

t.test('a pod is kept off the node of an equal one that could not have its own', async (t) => {
  const queue = placingOn(...nodes(2));
  await queue.submit(single('tied', 8, { nodeSelector: { [HOSTNAME]: 'n0' } }), single('free', 8));
  t.strictSame(requiredOf(queue.get('free')), [{ matchExpressions: [hosts('NotIn', 'n0')] }]);
});

t.test('on a large cluster it stays small', async (t) => {
  const namesIn = (one) =>
    requiredOf(one).flatMap(
      ({ matchExpressions, matchFields }) => (matchExpressions ?? matchFields)[0].values,
    );
  for (const fleet of [nodes(300), nodes(300).map(unlabelled)]) {
    const queue = placingOn(...fleet);
    await queue.submit(single('p'));
    t.strictSame(
      [namesIn(queue.get('p')).length, namesIn(queue.get('p'))[0]],
      [32, 'n0'],
      'a sample that the scheduler scores whole',
    );
  }
  const busy = placingOn(
    ...range(150).map((i) => node(`n${i}`, { labels: { large: String(i < 120) } })),
    ...range(150).map((i) => running(`x${i}`, `n${i}`, i < 120 ? 1 : i < 149 ? 8 : 2)),
  );
  await busy.add(...range(120).map((i) => single(`w${i}`, 8, { nodeSelector: { large: 'true' } })));
  t.strictSame(await busy.submit(single('p')), ['n149']);
  t.strictSame(
    namesIn(busy.get('p')).sort(),
    range(30).map((i) => `n${120 + i}`),
    'with over 100 nodes kept, those that it may use',
  );
});

/** The pod was released for n0, and kept off n1, which now has room. Then n0 fails. */
async function stranded(spec = {}) {
  const queue = placingOn(...nodes(2), running('x', 'n0', 4), running('y', 'n0', 3), running('z', 'n1', 1));
  await queue.submit(single('large', 8), single('p', 1, spec));
  queue.cluster.remove(queue.get('large'));
  queue.cluster.store(node('n0', { spec: { unschedulable: true } }));
  await queue.settle();
  queue.newEvents();
  return queue;
}

t.test("a pod that Berth's own terms leave without a node for 60 s is taken back", async (t) => {
  const queue = await stranded({ metadata: ownedBy('Job', 'j') });
  t.strictSame(placementOf(queue.get('p')), { node: 'n0', added: { matchExpressions: 1, matchFields: 0 } });
  t.strictSame(await queue.after(59_000), []);
  t.match(await queue.after(1000), [/^create pods\/eviction p/]);
  t.match(queue.newEvents(), [/^Warning PlacementFailed Pod p: .*its controller will make it again$/]);
});

const TRACKED = ['example.com/other', 'batch.kubernetes.io/job-tracking'];
const trackedByJob = () => stranded({ metadata: { ...ownedBy('Job', 'j'), finalizers: TRACKED } });

t.test('its Job stops tracking it first, and so counts no failure', async (t) => {
  const queue = await trackedByJob();
  let finalizers;
  queue.client.fault = (line) => {
    if (line.includes('eviction')) ({ finalizers } = queue.get('p').metadata);
  };
  t.strictSame(await queue.after(60_000), ['patch pods p', 'create pods/eviction p']);
  t.strictSame([finalizers, queue.get('p')], [['example.com/other'], undefined]);
});

t.test('if it is bound at the last moment, it stays, and is tracked again', async (t) => {
  for (const write of ['patch pods p', 'create pods/eviction p']) {
    const queue = await trackedByJob();
    queue.client.fault = (line) => {
      const pod = queue.get('p');
      if (line === write && !pod.spec.nodeName)
        queue.cluster.store({ ...pod, spec: { ...pod.spec, nodeName: 'n0' } });
    };
    await queue.after(60_000);
    const { metadata, spec } = queue.get('p');
    t.strictSame([spec.nodeName, metadata.finalizers], ['n0', TRACKED], `bound before ${write}`);
  }
});

t.test('one that nothing would make again is reported once', async (t) => {
  const queue = await stranded();
  t.strictSame([await queue.after(60_000), await queue.after(60_000)], [[], []]);
  const events = queue.newEvents();
  t.match([events.length, events[0]], [1, /^Warning PlacementFailed Pod p: .*delete it and create it again/]);
});

t.test('one that would have no node without those terms either is left', async (t) => {
  const queue = await stranded({ metadata: ownedBy('Job', 'j') });
  queue.cluster.store(running('filler', 'n1', 7));
  t.strictSame([await queue.after(60_000), queue.newEvents()], [[], []]);
});

t.test('and so is one whose only other room is kept for a unit that waits', async (t) => {
  const queue = placingOn(...nodes(2), running('x', 'n0', 7), running('y', 'n1', 2));
  await queue.submit(single('large', 8), single('p', 1, { metadata: ownedBy('Job', 'j') }));
  queue.cluster.store(node('n0', { spec: { unschedulable: true } }));
  t.strictSame(await queue.after(61_000), []);
});

t.test(
  'a member that is held to a model is taken back once that has no node left, and not while it is busy',
  async (t) => {
    const fleet = ['a', 'h'].map((model) => node(model, { labels: { model } }));
    const queue = placingOn(queueProfile({ nodePool: 'Fixed', modelLabel: 'model' }), ...fleet);
    const { labels, annotations } = inGroup('g', 2);
    const metadata = { ...ownedBy('Job', 'j', labels), annotations };
    t.strictSame(await queue.submit(single('g0', 4, { metadata }), single('g1', 4, { metadata })), [
      'a',
      'a',
    ]);
    queue.cluster.store(ungoverned('filler', 'a', { gpus: 8 }));
    t.strictSame(await queue.after(61_000), []);
    queue.cluster.remove(fleet[0]);
    t.match((await queue.settle()).sort(), [/eviction g0$/, /eviction g1$/]);
  },
);
