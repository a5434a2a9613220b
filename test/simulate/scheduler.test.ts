// The figures in the tests' names were seen on kube-scheduler 1.34.
import t from 'tap';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { GPU, pod, range } from '../builders.ts';
import { generator } from '../../src/api/random.ts';
import { sampleSizeOf, StockScheduler } from '../../src/offline/simulate/scheduler.ts';

const HOSTNAME = 'kubernetes.io/hostname';
const named = (name) => ({ matchFields: [{ key: 'metadata.name', operator: 'In', values: [name] }] });
const labelled = (key, operator, ...values) => ({ matchExpressions: [{ key, operator, values }] });
const requiring = (...nodeSelectorTerms) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});
const preferring = (...terms) => ({
  affinity: {
    nodeAffinity: {
      preferredDuringSchedulingIgnoredDuringExecution: terms.map(([weight, preference]) => ({
        weight,
        preference,
      })),
    },
  },
});

function clusterOf(count, seed = 1) {
  const scheduler = new StockScheduler(generator(seed));
  for (const i of range(count)) scheduler.setNode(simulatedNode(`n${i}`, {}, { [GPU]: 8 }));
  let made = 0;
  const place = (options = {}) => {
    const metadata = { uid: `uid-${made++}` };
    const one = pod('a', 'p', { gpus: 1, requests: { cpu: '8' }, metadata, ...options });
    const node = scheduler.choose(one);
    if (node) scheduler.addPod(one, node);
    return node;
  };
  return { scheduler, place };
}

const TAINTED = { taints: [{ key: 'k', value: 'v', effect: 'NoSchedule' }] };
for (const [what, options, fits, spec] of [
  ['every GPU', { gpus: 8 }, true],
  ['too many GPUs', { gpus: 9 }, false],
  ['too much CPU', { requests: { cpu: '256001m' } }, false],
  ['a resource that the node lacks', { requests: { 'rdma/ib': '1' } }, false],
  ['its selector', { nodeSelector: { size: '8' } }, true],
  ['another selector', { nodeSelector: { size: '4' } }, false],
  ['its name in one of two terms', requiring(named('other'), named('n')), true],
  ['its name, and another label', requiring({ ...named('n'), ...labelled('size', 'In', '4') }), false],
  ['its hostname excluded', requiring(labelled(HOSTNAME, 'NotIn', 'n')), false],
  ['a value excluded of a label that it lacks', requiring(labelled('rack', 'NotIn', 'r')), true],
  ['a lower bound', requiring(labelled('size', 'Gt', '7')), true],
  ['an upper bound', requiring(labelled('size', 'Lt', '8')), false],
  ['an empty term', requiring({}), false],
  ['a cordon', {}, false, { unschedulable: true }],
  ['a tolerated cordon', { tolerations: [{ operator: 'Exists' }] }, true, { unschedulable: true }],
  ['a taint', { tolerations: [{ key: 'k', value: 'other' }] }, false, TAINTED],
  ['a tolerated taint', { tolerations: [{ key: 'k', value: 'v' }] }, true, TAINTED],
])
  t.test(`filters: ${what}`, async (t) => {
    const { scheduler, place } = clusterOf(0);
    scheduler.setNode({ ...simulatedNode('n', { size: '8' }, { [GPU]: 8 }), spec });
    t.equal(place(options), fits ? 'n' : undefined);
  });

t.test('a pod takes a slot until it is removed, and a node that is removed takes no pod', async (t) => {
  const { scheduler, place } = clusterOf(0);
  scheduler.setNode(simulatedNode('n', {}, { [GPU]: 8, pods: 1 }));
  t.strictSame([place(), place()], ['n', undefined]);
  scheduler.removePod({ metadata: { uid: 'uid-0' } });
  t.equal(place(), 'n');
  scheduler.removePod({ metadata: { uid: 'uid-2' } });
  scheduler.removeNode('n');
  t.equal(place(), undefined);
});

t.test('32 one-GPU pods take 32 nodes, in an order that the seed decides', async (t) => {
  const nodesWith = (seed) => {
    const { place } = clusterOf(32, seed);
    return range(32).map(() => place());
  };
  t.equal(new Set(nodesWith(1)).size, 32);
  t.strictSame(nodesWith(1), nodesWith(1));
  t.notSame(nodesWith(1), nodesWith(2));
});

t.test('of two nodes that are equally used, a pod takes the one that it balances', async (t) => {
  for (const seed of range(8)) {
    const { place } = clusterOf(2, seed);
    place({ requests: { cpu: '128', memory: '0' }, ...requiring(named('n0')) });
    place({ requests: { cpu: '0', memory: '1Ti' }, ...requiring(named('n1')) });
    t.equal(place({ requests: { cpu: '64', memory: '0' } }), 'n1');
  }
});

t.test('the strongest preference outweighs spreading, however small its weight', async (t) => {
  const { place } = clusterOf(100);
  const nodes = range(8).map(() => place({ requests: { cpu: '32' }, ...preferring([1, named('n7')]) }));
  t.strictSame([...new Set(nodes)], ['n7']);
});

t.test('above 100 nodes only a sample is scored, so about 19 of 40 pods get their host of 300', async (t) => {
  t.strictSame([150, 300, 1000, 5000, 10_000].map(sampleSizeOf), [100, 144, 420, 500, 500]);
  const { place } = clusterOf(300);
  const hits = range(40).filter(
    () => place({ gpus: 0, requests: {}, ...preferring([100, named('n7')]) }) === 'n7',
  );
  t.ok(Math.abs(hits.length - 19) <= 2, `${hits.length} did`);
});
