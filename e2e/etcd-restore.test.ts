import { cpSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { grant, plainProfile, pod, range } from '../test/builders.ts';
import { eventually, World } from './world.ts';

t.test('after a restore of etcd, Berth goes by what the backup has', async (t) => {
  const world = await World.start(t, { fleet: false });
  const { processes, plane, replicas } = world.sandbox;
  const [server] = plane.apiServers;
  const etcd = processes.children.find(({ name }) => name === 'etcd');
  const [data, backup] = ['etcd', 'backup'].map((name) => join(processes.folder, name));
  await world.enforce(plainProfile());
  const ns = await world.team('a', { gpu: 1 });

  process.kill(etcd.pid, 'SIGSTOP');
  cpSync(data, backup, { recursive: true });
  process.kill(etcd.pid, 'SIGCONT');

  // So many writes that the restored cluster does not reach these versions again while the test lasts.
  for (const i of range(300)) await world.patch(grant(ns, {}), { metadata: { labels: { edit: `${i}` } } });
  await world.enforce(grant(ns, { gpu: 8 }));
  const verdict = async () =>
    (await world.createOnce(pod(ns, 'p', { gpus: 2 }), { query: { dryRun: 'All' } })).code;
  t.equal(await verdict(), 200);

  await Promise.all([server.process.stop(), etcd.stop()]);
  rmSync(data, { recursive: true });
  renameSync(backup, data);
  etcd.start();
  await server.process.start().until('be ready', () => server.admin.getPath('/readyz'));
  await eventually(t, verdict, 403, 'the grant that was lost no longer counts', 60_000);
  t.match(replicas[0].process.log, /Lease went back from \d+ to \d+, as after a restore of etcd/);
});
