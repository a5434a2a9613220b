// `berth sandbox`, as a user runs it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { withLongVersions } from './long-versions.ts';
import { BUILT_BERTH, binaries, run, waitFor } from './world.ts';

const binary = await binaries();
const env = { BERTH_BIN_DIR: dirname(binary('etcd')) };
const isRunning = (pid) => existsSync(`/proc/${pid}`);

t.test(
  'the sandbox describes itself, restarts a dead replica, and leaves nothing after Ctrl-C',
  async (t) => {
    const dir = join(t.testdir(), 'sandbox');
    const child = spawn(
      BUILT_BERTH[0],
      [...BUILT_BERTH.slice(1), 'sandbox', '--dir', dir, '--replicas', '2', '--api-servers', '2', '--empty'],
      { env: { PATH: process.env.PATH, ...env }, stdio: 'ignore' },
    );
    const exited = once(child, 'exit');
    t.teardown(() => (child.kill(), exited));
    const read = () => JSON.parse(readFileSync(join(dir, 'sandbox.json'), 'utf8'));
    const { kubeconfig, apiServers, replicas } = await waitFor('sandbox.json', read, { timeout: 120_000 });
    t.equal(replicas.length, 2);
    for (const server of apiServers) {
      const { code, stdout } = await run([
        binary('kubectl'),
        `--kubeconfig=${kubeconfig}`,
        `--server=${server}`,
        `--cache-dir=${dir}/state/cache`,
        'get',
        'nodes,dprof',
        '-o',
        'name',
      ]);
      t.strictSame([code, stdout], [0, ''], 'no nodes and no policies');
    }
    t.match(
      (await run([...BUILT_BERTH, 'sandbox', '--dir', dir], { env })).stderr,
      /another sandbox is using it/,
    );

    process.kill(replicas[0].pid, 'SIGKILL');
    await waitFor('a new pid', () => read().replicas[0].pid !== replicas[0].pid);
    t.match(
      await waitFor('metrics', async () => (await fetch(replicas[0].metricsUrl)).text()),
      /^berth_leader /m,
    );

    const children = readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, 'utf8').trim().split(' ');
    t.equal(children.length, 7);
    child.kill('SIGINT');
    t.strictSame(await exited, [0, null]);
    t.strictSame([children.filter(isRunning), existsSync(dir)], [[], false]);
  },
);

t.test(
  'on resourceVersions of 19 digits, the tour shows a pod refused for quota, a job in one rack, a large job among small ones, a loan returned and a report, and then how to reach the cluster',
  async (t) => {
    const etcd = (await withLongVersions(t, binary))('etcd');
    const { code, stdout, stderr } = await run([...BUILT_BERTH, 'sandbox', '--tour'], {
      env: { BERTH_BIN_DIR: dirname(etcd) },
    });
    t.equal(code, 0, stderr);
    t.match(
      stdout,
      /exceeded quota: Team vision, gpu: requested 4, used 6, limited 8[^]*ocean.*"rack":"rack-1"[^]*waiting for nodes[^]* 1 \S+ +large\n[^]*QuotaReclaimed[^]*berth report[^]* USD[^]*export KUBECONFIG=/,
    );
  },
);
