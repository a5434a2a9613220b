import t from 'tap';
import { STALE_AFTER } from '../../../src/state/bindings.ts';
import { pod } from '../../builders.ts';
import { verdictOf } from '../../cluster.ts';
import { REQUIRE, under } from '../../locality/cluster-under-policy.ts';
import { NIC, nodeWithOnePair } from '../../locality/numa-reports.ts';
import { call } from '../governed-cluster.ts';

const NO_ROOM =
  '422 LocalityPolicy pairs: node n has no NUMA node with 1 nvidia.com/gpu and 1 rdma/ib free; the pod waits for one that has';

/** Two device-plugin pods, and a node that can align only one of them. */
async function setUp(policy = REQUIRE) {
  const cluster = under(policy, [nodeWithOnePair()]);
  const create = async (name) =>
    (await cluster.apply(pod('a', name, { gpus: 1, requests: { [NIC]: 1 } }))).object;
  const bind = ({ metadata: { namespace, name, uid } }, more?) =>
    call(
      cluster,
      'bind',
      { apiVersion: 'v1', kind: 'Binding', metadata: { namespace, name, uid }, target: { name: 'n' } },
      more,
    );
  return { cluster, bind, first: await create('first'), second: await create('second') };
}

t.test("a binding gets its node, and an alignment that is Unknown until the kubelet's choice", async (t) => {
  const { bind, first } = await setUp();
  const value = { 'berth.dev/device-locality': '{"node":"n","alignment":"Unknown","devices":[]}' };
  t.strictSame((await bind(first)).patch, [{ op: 'add', path: '/metadata/annotations', value }]);
});

t.test('under Require, a pod that was just bound takes the room from other pods', async (t) => {
  for (const [what, policy, more, next, expected] of [
    ['another pod', REQUIRE, {}, 'second', NO_ROOM],
    ['a retry of the same pod', REQUIRE, {}, 'first', 'ok'],
    ['after a dry run', REQUIRE, { dryRun: true }, 'second', 'ok'],
    ['under Prefer', {}, {}, 'second', 'ok'],
  ]) {
    const { bind, ...pods } = await setUp(policy);
    t.strictSame(
      [await bind(pods.first, more), await bind(pods[next])].map(verdictOf),
      ['ok', expected],
      what,
    );
  }
});

t.test('a bound pod counts until the agent has left it unreported for too long', async (t) => {
  const { cluster, bind, first, second } = await setUp();
  cluster.store({ ...first, spec: { ...first.spec, nodeName: 'n' } });
  t.equal(verdictOf(await bind(second)), NO_ROOM);
  const { monotonic } = cluster.clock;
  cluster.clock.monotonic = () => monotonic() + STALE_AFTER + 1;
  const response = await bind(second);
  t.strictSame([verdictOf(response), response.placed], ['ok', 'Unknown']);
});
