import { spawn } from 'node:child_process';
import { once } from 'node:events';
import t from 'tap';
import { waitFor } from '../src/sandbox/processes.ts';
import { grant, plainProfile, pod } from '../test/builders.ts';
import { poolOf } from './lending.ts';
import { FaultProxy } from './proxy.ts';
import { leaderOf, queueOf } from './queueing.ts';
import { BERTH, eventually, run, World } from './world.ts';

const world = await World.start(t);
const POOL = { kind: 'Pool', name: 'all' };
await world.enforce(
  plainProfile({ whenExhausted: 'Queue', consumers: [...plainProfile().spec.consumers, POOL] }),
  grant('all', { gpu: 9 }, { kind: 'Pool' }),
);
for (const name of ['a', 'b', 'idle']) await world.team(name, { gpu: 1 });
for (const ns of ['a', 'b']) {
  await world.mustCreate(pod(ns, 'running', { gpus: 1 }), pod(ns, 'waiting', { gpus: 1 }));
  await waitFor('its quota claim', async () => (await world.claims(ns))[0]?.status);
}

t.test('usage -n shows every bucket that the namespace pays into, and only its own objects', async (t) => {
  await eventually(t, () => world.used('all', 'gpu', 'Pool'), 2, 'the pool');
  const rowsOf = async (ns) =>
    JSON.parse((await world.berth(['usage', '-n', ns, '-o', 'json'])).stdout).buckets.map(
      ({ consumer, used, holders, waiting }) =>
        [consumer.name, used, ...[...holders, ...waiting].map((one) => `${one.namespace}/${one.name}`)].join(
          ' ',
        ),
    );
  await eventually(
    t,
    () => rowsOf('a'),
    ['all 2 a/running a/waiting', 'a 1 a/running a/waiting'],
    'its rows',
  );
  t.strictSame(await rowsOf('idle'), ['all 2', 'idle 0']);
  t.match(
    (await world.berth(['usage', '-n', 'default'])).stdout,
    /^The namespace default pays into no bucket/,
  );
  t.match(await world.berth(['usage', '-n', 'idel']), {
    stderr: /there is no namespace "idel"; did you mean "idle"/,
  });
});

t.test('usage --watch lists each kind once, and follows it from there', async (t) => {
  const proxy = new FaultProxy();
  const kubeconfig = await proxy.adminKubeconfig(t, world.sandbox);
  const child = spawn(BERTH[0], [...BERTH.slice(1), 'usage', 'a', '--watch', `--kubeconfig=${kubeconfig}`]);
  t.teardown(() => child.kill('SIGKILL'));
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  const lists = () => proxy.requests.filter((line) => line.includes('limit=')).length;
  await eventually(t, () => output, /Pod a\/waiting +1 .*waiting for room/, 'the first report');
  const atFirst = lists();
  await world.mustCreate(pod('a', 'later', { gpus: 1 }));
  await eventually(t, () => output, /Pod a\/later +2 .*waiting for room/, 'the next');
  t.equal(lists(), atFirst);
  t.notMatch(output, /warning/i);
  child.kill('SIGINT');
  t.strictSame(await once(child, 'exit'), [0, null]);
});

t.test('past use survives a change of leader, orders borrowers, and shows in the tree', async (t) => {
  const { expectReleased, told } = queueOf(world);
  const { teams, borrower, settled } = await poolOf(world, 'past', {
    shares: [0, 0, 0],
    pool: 100,
    sharing: { shares: ['Team', 'Department'] },
    consumers: [
      plainProfile().spec.consumers[0],
      { kind: 'Department', name: 'x' },
      { kind: 'Cluster', name: 'all' },
    ],
  });
  const [a, b, c] = teams;
  const ofWholePool = (ns, name) => borrower(ns, name, { count: 100 });
  await world.enforce(grant('x', { 'past/preemptible': 1000 }, { kind: 'Department' }));
  await world.mustCreate(ofWholePool(a, 'earlier'));
  await settled(a, 1);
  await world.remove(ofWholePool(a, 'earlier'));
  await world.mustCreate(ofWholePool(c, 'holder'));
  await expectReleased(t, c, 'holder');
  // With no memory, the team that asks first would go first.
  for (const ns of [a, b]) {
    await world.mustCreate(ofWholePool(ns, 'next'));
    await told(t, ns, 'next', /^waiting/);
  }

  await (await leaderOf(world)).process.stop('SIGTERM');
  await leaderOf(world);
  await world.remove(ofWholePool(c, 'holder'));
  await expectReleased(t, b, 'next');
  await expectReleased(t, a);

  const { stdout } = await world.berth(['usage', a]);
  t.match(
    stdout,
    /Cluster\/all +past +100 .*\n└─ Department\/x +past .*\n {3}└─ Team\/past-a +past +0 +0 +0 +0\.\d+h /,
  );
  await world.tenant(t, a);
  const asTenant = `--kubeconfig=${await world.kubeconfigOf({ namespace: a, name: 'default' })}`;
  const shown = async () => (await run([...BERTH, 'usage', '-n', a, asTenant])).stdout;
  await eventually(t, shown, /└─ Team\/past-a +past +0 +0 +0 +0\.\d+h /, 'its own people see it too');
  t.match(await world.kubectl(['get', 'pastuserecords', `--as=system:serviceaccount:${a}:default`]), {
    code: 1,
    stderr: /Forbidden/,
  });
});
