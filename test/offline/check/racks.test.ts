import t from 'tap';
import { simulatedNode } from '../../../src/sandbox/fleet.ts';
import { configMap, draTemplate, GPU, gpus, grant, namespace, pod, range, TOGETHER } from '../../builders.ts';
import { fleet } from '../../cluster.ts';
import { asking, jobOf, member, rackedProfile, template, workload } from '../../terms/racked-cluster.ts';
import { check, yamlOf } from '../check-text.ts';

const rack = (block, name, size) =>
  range(size).map((i) =>
    simulatedNode(
      `${block}-${name}-${i}`,
      { 'example.com/block': block, 'example.com/rack': name },
      { [GPU]: 8 },
    ),
  );
const NODES = [...rack('b1', 'r1', 2), ...rack('b1', 'r2', 3), ...rack('b2', 'r1', 4)];
const IN_A_RACK = asking({ require: 'rack' });

const run = (spec, ...objects) =>
  check(yamlOf(namespace('a'), rackedProfile(spec), grant('a', { gpu: 1000 }), ...objects));
const podsIn = (results) => results.filter(({ kind }) => kind === 'Pod');
const placesIn = (results) => podsIn(results).map(({ verdict, node, topology }) => [verdict, node, topology]);

t.test('a released pod shows its node and domain', async (t) => {
  t.strictSame(
    placesIn(await run({}, ...NODES, jobOf(3, IN_A_RACK, { completionMode: 'Indexed', completions: 3 }))),
    range(3).map((i) => ['admitted', `b1-r2-${i}`, { block: 'b1', rack: 'r2' }]),
  );
  const single = pod('a', 'p', { gpus: 1 });
  t.strictSame(placesIn(await run({ topology: undefined }, simulatedNode('n1', {}, { [GPU]: 1 }), single)), [
    ['admitted', 'n1', undefined],
  ]);
  t.strictSame(placesIn(await run({ nodePool: 'Autoscaled' }, ...NODES, single)), [
    ['admitted', undefined, undefined],
  ]);
});

t.test('so does a pod with DRA', async (t) => {
  const levels = { topology: [{ name: 'zone', nodeLabel: 'zone' }] };
  const zoned = fleet().map((one) =>
    one.kind === 'Node'
      ? { ...one, metadata: { ...one.metadata, labels: { ...one.metadata.labels, zone: 'z' } } }
      : one,
  );
  const pods = ['p', 'q'].map((name) =>
    member(name, { require: 'zone' }, { size: 2, gpus: undefined, templates: ['t'] }),
  );
  const results = await run(levels, ...zoned, draTemplate('a', 't', [gpus(1)]), ...pods);
  t.match(
    placesIn(results),
    range(2).map(() => ['admitted', /./, { zone: 'z' }]),
  );
});

t.test('a requirement that no domain could meet is reported, and holds up nobody', async (t) => {
  const results = podsIn(await run({}, ...NODES, jobOf(5, IN_A_RACK), jobOf(4, IN_A_RACK, {}, 'next')));
  t.strictSame(
    results.map(({ verdict }) => verdict),
    [...Array(5).fill('queued'), ...Array(4).fill('admitted')],
  );
  t.match(results[0], {
    message: /could ever hold 5 pods in one rack: the best rack would have room for 4/,
    warnings: ['it would never start, whatever else ends'],
  });
});

t.test('one that only lacks a free domain waits with no warning', async (t) => {
  const last = (await run({}, ...NODES, jobOf(4, IN_A_RACK), jobOf(4, IN_A_RACK, {}, 'next'))).at(-1);
  t.match(last, { verdict: 'queued', message: /^waiting for room for 4 pods in one rack/ });
  t.strictSame(last.warnings, []);
});

t.test('one that only prefers a domain is shown as after its wait', async (t) => {
  const preferring = jobOf(4, asking({ prefer: 'rack', waitFor: '30m' }), {}, 'next');
  const pods = podsIn(await run({}, ...NODES, jobOf(4, IN_A_RACK), preferring)).slice(4);
  t.strictSame(
    pods.map(({ verdict, topology }) => `${verdict} ${topology.block}`),
    Array(4).fill('admitted b1'),
  );
});

t.test('without Nodes a requirement is admitted, and with an autoscaler it is refused', async (t) => {
  for (const nodePool of ['Fixed', undefined])
    t.strictSame(
      placesIn(await run({ nodePool }, jobOf(2, IN_A_RACK))),
      Array(2).fill(['admitted', undefined, undefined]),
    );
  const autoscaler = configMap('a', 'cluster-autoscaler-status');
  t.match((await run({ nodePool: undefined }, autoscaler, jobOf(2, IN_A_RACK))).at(-1), {
    kind: 'Job',
    verdict: 'refused',
    message: /Berth sees a node autoscaler$/,
  });
  t.equal((await run({}, autoscaler, jobOf(2, IN_A_RACK))).at(-1).verdict, 'admitted');
});

t.test("members that disagree are refused, and a workload's roles may differ", async (t) => {
  t.match(await run({}, ...NODES, member('p', { require: 'rack' }), member('q', { require: 'block' })), [
    { name: 'p', verdict: 'queued' },
    { name: 'q', verdict: 'refused', message: /the pod p of group g has require-topology rack$/ },
  ]);
  const pytorch = workload('kubeflow.org/v1 PyTorchJob', {
    pytorchReplicaSpecs: {
      Master: { template: template({ labels: TOGETHER }) },
      Worker: { replicas: 4, template: template(asking({ segmentSize: 4 })) },
    },
  });
  const [master, ...workers] = podsIn(await run({}, ...NODES, pytorch));
  t.equal(master.verdict, 'admitted');
  t.strictSame(
    workers.map(({ topology }) => topology),
    Array(4).fill({ block: 'b2', rack: 'r1' }),
  );
});
