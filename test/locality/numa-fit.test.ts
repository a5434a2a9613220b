import t from 'tap';
import { fitsNow } from '../../src/locality/numa-fit.ts';
import { GPU, pod } from '../builders.ts';
import { verdictOf } from '../cluster.ts';
import { REQUIRE, under } from './cluster-under-policy.ts';
import { NIC, nodeWithOnePair, report } from './numa-reports.ts';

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

const create = (gpus) =>
  under(REQUIRE, [nodeWithOnePair()]).apply(pod('a', 'p', { gpus, requests: { [NIC]: 1 } }));

t.test('Require refuses a device-plugin pod that no node could ever align', async (t) => {
  t.equal(
    verdictOf(await create(3)),
    '422 LocalityPolicy pairs: cannot align gpu with nic: no node has 3 nvidia.com/gpu and 1 rdma/ib on one NUMA node; ask for fewer in each pod',
  );
});

t.test(
  'a device-plugin pod prefers each NUMA node that has its devices free, and is told so once',
  async (t) => {
    const { object } = await create(2);
    const moreThan = (key, count) => ({ key: `berth.dev/${key}`, operator: 'Gt', values: [count] });
    t.strictSame(object.spec.affinity.nodeAffinity, {
      preferredDuringSchedulingIgnoredDuringExecution: [0, 1].map((i) => ({
        weight: 100,
        preference: {
          matchExpressions: [moreThan(`numa-${i}.nvidia.com_gpu`, '1'), moreThan(`numa-${i}.rdma_ib`, '0')],
        },
      })),
    });
    t.strictSame((await under(REQUIRE, [nodeWithOnePair()]).apply(object)).patch, []);
  },
);
