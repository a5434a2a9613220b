// The JSON of the commands that need a cluster. It drives `berth sandbox` as a user's script would.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { BUILT_BERTH, binaries, run, waitFor } from '../../e2e/world.ts';
import { listOf } from './offline-output.ts';
import { shapeOf, shapeOfRun } from './output-shape.ts';

/** `discover` and `import` print the same from files, so they are left to the unit tests. */
const LINES = [
  'version',
  'usage',
  'usage Team/vision',
  'usage render',
  'usage -n lab',
  'report --by user',
  'topology',
  'doctor',
  'doctor --name absent',
];

const asNew = ({ metadata: { namespace, name, labels, annotations }, ...object }) => ({
  ...object,
  metadata: { namespace, name, labels, annotations },
});
/** Tells objects apart without their names, some of which are random. */
const roleOf = ({ kind, spec, status }) =>
  JSON.stringify([
    kind,
    spec?.consumer,
    spec?.resourceType,
    spec?.resourceRef?.kind,
    status?.waitingCount,
    status?.conditions?.[0].reason,
  ]);
const isTrue = ({ status }) => status?.conditions?.[0].status === 'True';

/** Submits what the release was given, and waits until Berth and the scheduler have acted on it. */
async function replay(kubectl, { submitted, hardware, workloads, objects }) {
  // A namespace's first pod is refused until its ServiceAccount exists.
  const apply = (items) =>
    waitFor('the manifests to be admitted', () => kubectl(['apply', '-f-'], listOf(items)), {
      timeout: 20_000,
    });
  const until = (what, args, holds, input?) =>
    waitFor(what, async () => holds(JSON.parse(await kubectl(['get', ...args, '-ojson'], input)).items));

  // No agent runs here. What it wrote goes in first, as no policy guards those keys yet.
  const node = hardware.find(({ metadata }) => metadata.annotations?.['berth.dev/numa-devices']);
  const reported = workloads.filter(({ spec }) => spec?.nodeName === node.metadata.name);
  await apply([...submitted.namespaces, ...[node, ...reported].map(asNew)]);
  await apply(submitted.policies);
  await until('the policies to be in force', ['-f-'], (all) => all.every(isTrue), listOf(submitted.policies));
  await apply(submitted.workloads);
  await until('every pod to be bound or queued', ['pods', '-A'], (all) =>
    all.every(({ spec }) => spec.nodeName ?? spec.schedulingGates),
  );
  // The claims in `bulk` were made for the busy bucket, which is not replayed.
  const expected = objects.filter(({ metadata }) => metadata.namespace !== 'bulk').map(roleOf);
  await until('the buckets and claims that the release had', ['berth', '-A'], (all) => {
    const missing = expected.filter((role) => !all.map(roleOf).includes(role));
    if (missing.length > 0) throw new Error(`it lacks ${missing.join(', ')}`);
    return true;
  });
}

/** The command lines that a release was pinned with. */
const linesOf = ({ surface }) => LINES.filter((line) => !surface || line in surface.clusterOutput);

export async function clusterOutput(release) {
  const binary = await binaries();
  const dir = mkdtempSync(join(tmpdir(), 'berth-'));
  const sandbox = spawn(BUILT_BERTH[0], [...BUILT_BERTH.slice(1), 'sandbox', '--dir', dir, '--no-policies'], {
    env: { PATH: process.env.PATH, BERTH_BIN_DIR: dirname(binary('etcd')) },
    stdio: 'ignore',
  });
  const exited = once(sandbox, 'exit');
  try {
    const read = () => JSON.parse(readFileSync(join(dir, 'sandbox.json'), 'utf8'));
    const description = await waitFor('sandbox.json', read, { timeout: 120_000 });
    const kubeconfig = `--kubeconfig=${description.kubeconfig}`;
    const kubectl = async (args, input) => {
      const { code, stdout, stderr } = await run(
        [binary('kubectl'), kubeconfig, `--cache-dir=${dir}/cache`, ...args],
        { input },
      );
      if (code !== 0) throw new Error(stderr);
      return stdout;
    };
    await replay(kubectl, release);
    const berth = (line) => run([...BUILT_BERTH, ...line.split(' '), '-o', 'json', kubeconfig]);
    await waitFor(
      'the whole queue to be published',
      async () => !JSON.parse((await berth('usage')).stdout).notes,
    );
    if (release.records)
      await waitFor('hours to be counted', async () => JSON.parse((await berth('report')).stdout).rows[0]);
    const shapes = linesOf(release).map(async (line) => shapeOfRun(line, await berth(line)));
    return Object.assign(shapeOf('sandbox.json', description), ...(await Promise.all(shapes)));
  } finally {
    sandbox.kill();
    await exited;
    rmSync(dir, { recursive: true, force: true });
  }
}
