// The examples, the docs' YAML and the commands that read a cluster.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import t from 'tap';
import { stringify } from 'yaml';
import { KINDS } from '../src/api/kinds.ts';
import { PODS } from '../src/api/resource.ts';
import { addNode, simulatedNode } from '../src/sandbox/fleet.ts';
import { parseManifests } from '../src/sandbox/manifests.ts';
import { berth, GPU, grant, MODEL_LABEL, pod } from '../test/builders.ts';
import { fleet } from '../test/cluster.ts';
import { NO_LIMIT } from './queueing.ts';
import { BERTH, eventually, run, waitFor, World } from './world.ts';

const world = await World.start(t);
const yamlOf = (objects) => objects.map((one) => stringify(one)).join('---\n');
const read = (path) => readFileSync(path, 'utf8');

async function reset() {
  for (const { metadata } of await world.admin.list(PODS))
    await world.remove(pod(metadata.namespace, metadata.name));
  for (const kind of KINDS.filter(
    ({ namespaced, kind: name }) => !namespaced && name !== 'AllowanceBucket',
  )) {
    for (const { metadata } of await world.admin.list(kind)) await world.admin.delete(kind, metadata);
  }
}

await t.test('what berth discover prints warns at once, and refuses with a grant and Deny', async (t) => {
  const { stdout, stderr } = await world.berth(['discover']);
  const found = parseManifests(stdout);
  t.strictSame([found.map(({ metadata }) => metadata.name), stderr], [['gpu', 'nic', 'gpu-with-nic'], '']);
  t.strictSame(found[0].spec.models.map(({ name, memory }) => `${name} ${memory}`).sort(), [
    'a100 40Gi',
    'h100 80Gi',
    'mig-1g.10gb 10Gi',
  ]);
  t.strictSame(
    found[0].spec.topology.map(({ name }) => name),
    ['block', 'rack'],
  );
  const status = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { namespace: 'kube-system', name: 'cluster-autoscaler-status' },
  };
  await world.mustCreate(status);
  t.match((await world.berth(['discover'])).stderr, 'has a node autoscaler, so topology is not in force');
  await world.remove(status);
  await world.enforce(...found);
  t.match(await world.create(pod('default', 'a', { gpus: 2 })), {
    code: 200,
    warnings: [/^exceeded quota: Namespace default/],
  });
  await world.enforce(
    grant('default', { gpu: 2 }, { kind: 'Namespace' }),
    berth('DeviceProfile', 'gpu', { ...found[0].spec, whenExhausted: 'Deny' }),
  );
  t.match(
    (await world.create(pod('default', 'b', { gpus: 1 }))).message,
    /^exceeded quota: Namespace default, gpu: requested 1, used 2, limited 2\b/,
  );
  await reset();
});

await t.test('berth import reads a cluster, and what it prints is in force', async (t) => {
  const hard = {
    'requests.nvidia.com/gpu': '1',
    cpu: '2',
    pods: '5',
    'count/deployments.apps': '1',
    'limits.cpu': '4',
  };
  const quota = {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { namespace: await world.namespace('legacy', {}), name: 'q' },
    spec: { hard },
  };
  await world.mustCreate(quota);
  t.match(await world.berth(['import']), { code: 1, stderr: 'try -A' });
  const { stdout, stderr } = await world.berth(['import', '-A']);
  t.match(stderr, 'ResourceQuota legacy/q: limits.cpu was not carried over');
  await world.remove(quota);
  await world.enforce(...parseManifests(stdout));
  t.match(
    (await world.create(pod('legacy', 'p', { gpus: 2 }))).message,
    /Namespace legacy, gpu: requested 2, used 0, limited 1\b/,
  );
  t.match(
    (await world.create(pod('legacy', 'p', { requests: { cpu: 3 } }))).message,
    'Namespace legacy, cpu: requested 3,',
  );
  t.equal(
    (await world.create(pod('default', 'p', { gpus: 2 }))).code,
    200,
    'a namespace that had no quota has none',
  );
  await reset();
});

async function usageShows(t) {
  await world.enforce(grant('render', { gpu: 0 }, { name: 'loan', notAfter: '2099-01-01T00:00:00Z' }));
  const usage = async (...args) =>
    (await world.berth(['usage', ...args])).stdout.replace(/ {2,}/g, '|').replace(/\|\d+[sm]\|/, '|AGE|');
  const expected = [
    'CONSUMER|TYPE|USAGE|USED|LIMIT|QUEUED|NEXT TO EXPIRE',
    'Team/render|gpu|███████████████░░░░░|3|4|5|0 at 2099-01-01T00:00:00Z (loan)\n',
    'HELD BY|TYPE|AMOUNT|PHASE|AGE|USER\nPod render/first|gpu|3|Running|AGE|-\n',
    'WAITING|POSITION|PODS|TYPE|AMOUNT|WHY',
    `Pod render/large|1|1|gpu|4|waiting for room: Team render, gpu: requested 4, used 3, limited 4${NO_LIMIT}`,
    `Pod render/small|2|1|gpu|1|waiting behind an earlier or higher-priority pod for Team render, gpu${NO_LIMIT}\n`,
  ];
  await eventually(t, () => usage('Team/render'), expected.join('\n'), 'berth usage');
  t.match(await world.berth(['usage', 'rendr']), { code: 1, stderr: 'did you mean "render"?' });
  const watching = spawn(BERTH[0], [
    ...BERTH.slice(1),
    'usage',
    '--watch',
    `--kubeconfig=${world.sandbox.plane.kubeconfig}`,
  ]);
  const exited = once(watching, 'exit');
  t.teardown(() => (watching.kill(), exited));
  let text = '';
  watching.stdout.on('data', (chunk) => (text += chunk));
  await waitFor('the first table', () => text);
  await world.remove(pod('render', 'first'));
  await eventually(t, () => text, /█{20} +4 +4 +1/, '--watch follows');
}

for (const file of readdirSync('examples').filter((name) =>
  read(`examples/${name}`).includes('berth check'),
)) {
  await t.test(`examples/${file} does what it says, and berth check agrees with the webhook`, async (t) => {
    const documents = read(`examples/${file}`)
      .split('---\n')
      .map((text) => ({
        object: parseManifests(text)[0],
        said: /^# (admitted|refused|queued)/m.exec(text)?.[1],
      }));
    const setUp = documents.filter(({ said }) => !said).map(({ object }) => object);
    for (const { kind, metadata } of setUp)
      if (kind === 'Namespace') await world.namespace(metadata.name, metadata.labels);
    // The fleet has no time-sliced L4, and a pod is steered only to nodes that exist.
    const nodes =
      file === 'shared-gpus.yaml'
        ? [simulatedNode('l4', { [MODEL_LABEL]: 'NVIDIA-L4-SHARED' }, { [GPU]: 4 })]
        : [];
    for (const node of nodes) {
      await addNode(world.admin, node);
      t.teardown(() => world.remove(node));
    }
    await world.enforce(...setUp);
    if (file === 'other-kinds.yaml')
      await waitFor(
        'the generated grant',
        async () => (await world.bucket('shop', 'keys', 'Namespace')).status.limit,
      );
    const checked = await run([...BERTH, 'check', '-f', `examples/${file}`, '-f', '-', '-o', 'json'], {
      input: yamlOf([...fleet(), ...nodes]),
    });
    const { results } = JSON.parse(checked.stdout);
    t.equal(checked.code, documents.some(({ said }) => said === 'refused') ? 1 : 0);

    for (const { object, said } of documents.filter((one) => one.said)) {
      // A Job's verdict is that of its pods.
      const { name: own } = object.metadata;
      const ofPods = object.kind === 'Job' && results.find(({ name }) => name === `${own}-0`);
      const offline = ofPods || results.find(({ name }) => name === own);
      const { message, object: stored } = await world.create(object);
      const queued = async () =>
        (await world.events(object.metadata.namespace, 'QuotaQueued')).find(
          ({ involvedObject }) => involvedObject.name === own,
        )?.message;
      // The two start their pods at different moments.
      const timeless = (text) =>
        text?.replace(/; it is expected to start at \S+$/, '').replace(/\d{4}-\d\d-\d\dT[\d:]+Z/g, 'TIME');
      t.strictSame(
        [offline.verdict, timeless(offline.message)],
        [said, timeless(said === 'queued' ? await waitFor('an Event', queued) : message)],
        offline.name,
      );
      t.same(stored?.spec?.affinity, offline.changes.find(({ path }) => path === '/spec/affinity')?.value);
      if (said === 'admitted' && object.kind === 'Pod' && !object.spec.schedulingGates)
        await world.nodeOf(object);
      if (said === 'admitted' && ofPods)
        await waitFor(
          'its pods to run',
          async () => (await world.get(object)).status.ready === object.spec.parallelism,
        );
    }
    if (file === 'queue.yaml') await usageShows(t);
    if (file === 'gpu-fractions.yaml')
      await eventually(t, () => world.used('notebooks', 'gpu', 'Namespace'), 5, 'its pods are charged');
    await world.remove(
      ...documents.map(({ object }) => object).filter(({ kind }) => kind === 'Deployment' || kind === 'Job'),
    );
    await reset();
  });
}

await t.test(
  'the API server and the webhook accept every YAML example in the docs and in examples/',
  async (t) => {
    const pages = [
      'README.md',
      'SECURITY.md',
      'certs/README.md',
      ...readdirSync('docs', { recursive: true })
        .filter((name) => name.endsWith('.md') && !name.startsWith('recipes/'))
        .map((name) => `docs/${name}`),
    ];
    const blocks = pages.flatMap((page) =>
      [...read(page).matchAll(/```yaml\n([^]*?)```/g)].map(([, text]) => [page, text]),
    );
    t.ok(blocks.length > 5);
    for (const [where, text] of [
      ...blocks,
      ...readdirSync('examples').map((name) => [name, read(`examples/${name}`)]),
    ]) {
      const objects = parseManifests(text);
      for (const name of new Set(objects.flatMap(({ metadata }) => metadata.namespace ?? [])))
        await world.namespace(name, {});
      await t.resolves(
        world.sandbox.applier.apply(objects, { query: { dryRun: 'All', fieldValidation: 'Strict' } }),
        where,
      );
    }
  },
);
