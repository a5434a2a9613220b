import { spawn } from 'node:child_process';
import { once } from 'node:events';
import t from 'tap';
import { waitFor } from '../src/sandbox/processes.ts';
import { grant, plainProfile, pod } from '../test/builders.ts';
import { FaultProxy } from './proxy.ts';
import { BERTH, eventually, World } from './world.ts';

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
