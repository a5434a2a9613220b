import t from 'tap';
import { admit } from '../../src/admission/admit.ts';
import { parseReview } from '../../src/admission/review.ts';
import { fitsNow } from '../../src/locality/numa-fit.ts';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { STALE_AFTER } from '../../src/state/bindings.ts';
import { reviewOf } from '../admission/review.ts';
import { GPU, pod } from '../builders.ts';
import { verdictOf } from '../cluster.ts';
import { REQUIRE, under } from './cluster-under-policy.ts';

const NIC = 'rdma/ib';
const report = (...numaNodes) => ({
  devices: numaNodes.flatMap((counts, numaNode) =>
    [GPU, NIC].map((resource, i) => ({ resource, numaNode, total: 2, free: counts[i] })),
  ),
  pods: [],
});
const need = (gpu, nic) =>
  new Map(
    [
      [GPU, gpu],
      [NIC, nic],
    ].filter(([, count]) => count > 0),
  );

t.test('a node fits a pod only if it does wherever the unreported pods land', async (t) => {
  const cases = [
    [report([1, 0], [0, 1]), [], false],
    [report([1, 1], [0, 0]), [], true],
    [report([1, 1], [0, 0]), [need(1, 1)], false],
    [report([1, 1], [1, 1]), [need(1, 1)], true],
    [report([1, 1], [2, 0]), [need(1, 0)], false],
    [report([2, 2], [0, 0]), [need(1, 0)], true],
    [report([2, 2], [0, 0]), [need(2, 0)], false],
  ];
  for (const [published, unreported, expected] of cases)
    t.equal(
      fitsNow(need(1, 1), published, unreported),
      expected,
      JSON.stringify(published.devices.map(({ free }) => free)),
    );
});

t.test(
  'a device-plugin pod prefers nodes with room on one NUMA node, and Require refuses the others until their data is stale',
  async (t) => {
    const node = simulatedNode('n', {}, { [GPU]: 4, [NIC]: 4 });
    node.metadata.annotations = { 'berth.dev/numa-devices': JSON.stringify(report([1, 1], [1, 0])) };
    const cluster = under(REQUIRE, [node]);
    const create = (name, count) => cluster.apply(pod('a', name, { gpus: count, requests: { [NIC]: 1 } }));
    const bind = async ({ object: { metadata } }) => {
      const binding = {
        apiVersion: 'v1',
        kind: 'Binding',
        metadata: { name: metadata.name, namespace: 'a', uid: metadata.uid },
        target: { name: 'n' },
      };
      return admit('bind', parseReview(reviewOf(binding)), cluster.admissionDeps, 0);
    };
    t.match(
      verdictOf(await create('wide', 3)),
      /^422 .*no node has 3 nvidia.com\/gpu and 1 rdma\/ib on one NUMA node/,
    );
    const [first, second] = [await create('first', 1), await create('second', 1)];
    t.strictSame(Object.keys(first.object.spec.affinity.nodeAffinity), [
      'preferredDuringSchedulingIgnoredDuringExecution',
    ]);
    t.match(
      JSON.stringify(first.object.spec.affinity),
      '{"key":"berth.dev/numa-1.rdma_ib","operator":"Gt","values":["0"]}',
    );
    t.strictSame(
      (
        await cluster.apply(
          { ...first.object, metadata: { ...first.object.metadata, name: 'copy' } },
          { dryRun: true },
        )
      ).patch,
      [],
    );

    t.match(JSON.stringify((await bind(first)).patch), /alignment.{1,6}Unknown/);
    t.match(
      verdictOf(await bind(second)),
      /^422 .*node n has no NUMA node with 1 nvidia.com\/gpu and 1 rdma\/ib free/,
      'the pod just bound counts',
    );
    cluster.store({ ...first.object, spec: { ...first.object.spec, nodeName: 'n' } });
    t.match(verdictOf(await bind(second)), /^422 /);
    const { monotonic } = cluster.clock;
    cluster.clock.monotonic = () => monotonic() + STALE_AFTER + 1;
    t.strictSame(
      [verdictOf(await bind(second)), (await bind(second)).placed],
      ['ok', 'Unknown'],
      'an agent that never reports it is not believed',
    );
  },
);
