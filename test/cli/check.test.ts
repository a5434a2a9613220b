// `berth check` on a repository.
import { symlinkSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { BERTH, run } from '../../e2e/world.ts';
import { readInputs } from '../../src/offline/input/manifests.ts';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { GPU, grant, namespace, plainProfile, pod, range } from '../builders.ts';
import { BUDGET, yamlOf } from '../offline/check-text.ts';
import { AMPLE, booking, placingProfile, racks } from '../reservations/booking-builders.ts';
import { member, rackedProfile } from '../terms/racked-cluster.ts';

async function berthCheck(folder, ...flags) {
  const { code, stdout, stderr } = await run([...BERTH, 'check', '-f', folder, ...flags]);
  return { code, stdout, errors: stderr.replaceAll(`${folder}/`, '').split('\n').filter(Boolean) };
}

async function read(folder, recursive = true) {
  const said = [];
  const say = (level) => (text) => said.push(`${level}: ${text.replaceAll(`${folder}/`, '')}`);
  const inputs = await readInputs([folder], say('warning'), { recursive, note: say('note') });
  return { names: inputs.map(({ value }) => value.metadata.name), said };
}

const podFile = (name) => yamlOf(pod('a', name, { gpus: 1 }));

t.test('-R reads subfolders, and reports every mistake in one run', async (t) => {
  const folder = t.testdir({
    apps: {
      deep: { 'a.yaml': `${podFile('a').replace('resources', 'resouces')}---\na: [\n` },
      'b.yaml': podFile('b').replace('kind: Pod\n', ''),
    },
    'grant.yaml': yamlOf(grant('a', { gpu: '8GB' }, { notBefor: 'x' })),
    'profile.yaml': yamlOf(plainProfile({ consumers: [{ kind: 'Team', name: '{{ nothing }}' }] })),
  });
  t.match(await berthCheck(folder, '-R'), {
    code: 2,
    stdout: /^$/,
    errors: {
      length: 6,
      0: 'error: apps/b.yaml:1: has no kind',
      1: 'error: apps/deep/a.yaml:10: spec.containers[0].resouces',
      2: /^error: apps\/deep\/a.yaml:1\d: .*check the indentation/,
      3: 'error: grant.yaml:11: spec.allowances[0].amount',
      4: 'error: grant.yaml:12: spec.notBefor',
      5: /^error: profile.yaml:\d+: spec.consumers\[0\].name: .*Unknown variable/,
    },
  });
});

t.test('--strict exits 1 on a warning, and not on a note', async (t) => {
  const files = {
    'budget.yaml': yamlOf(...BUDGET),
    'pod.yaml': podFile('p'),
    'values.yaml': 'replicas: 1\n',
  };
  const root = t.testdir({
    clean: files,
    warned: { ...files, 'more.yaml': yamlOf(grant('a', { 'gpu/h10': 1 }, { name: 'g' })) },
  });
  t.match(await berthCheck(join(root, 'clean'), '--strict'), {
    code: 0,
    errors: ['note: values.yaml: passed over, as it is no manifest'],
  });
  t.match(await berthCheck(join(root, 'warned')), {
    code: 0,
    stdout: '1 admitted, 0 queued, 0 refused, 1 warning\n',
  });
  const { code, stdout } = await berthCheck(join(root, 'warned'), '--strict', '-o', 'json');
  t.match([code, JSON.parse(stdout).warnings], [1, ['more.yaml:1: ResourceGrant g']]);
});

t.test(
  'in a folder, what is no manifest is passed over, and what may hide pods gets a warning',
  async (t) => {
    const folder = t.testdir({
      '.git': { 'x.yaml': podFile('hidden') },
      'README.md': '',
      'broken.json': '{"a": [',
      chart: {
        'Chart.yaml': 'apiVersion: v2\nname: c\n',
        'pod.yaml': podFile('{{ .Values.name }}').replaceAll('"', ''),
      },
      'kind.yaml': 'apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\n',
      'kustomization.yaml': 'resources: [pod.yaml]\n',
      'pod.yaml': podFile('p'),
    });
    t.strictSame(await read(folder), {
      names: ['p'],
      said: [
        'note: passed over 1 file without .yaml, .yml or .json: README.md',
        'note: broken.json: passed over, as it is no manifest',
        'note: chart/Chart.yaml: passed over, as it is no manifest',
        "warning: chart/pod.yaml: passed over, as a chart's template; pipe in the output of helm template",
        'note: kind.yaml: passed over, as it is no manifest',
        'warning: kustomization.yaml: a Kustomization is not applied; pipe in the output of kustomize build',
      ],
    });
    t.equal((await read(folder, false)).said[0], 'warning: passed over chart; add -R to read subfolders');
    await t.rejects(read(join(folder, 'broken.json')), { exitCode: 2 }, 'a file that is named must be one');
  },
);

t.test('a loop of symbolic links ends, and each file is read once', async (t) => {
  const folder = t.testdir({
    a: { 'pod.yaml': podFile('p'), up: t.fixture('symlink', '..') },
    'link.yaml': t.fixture('symlink', 'a/pod.yaml'),
  });
  t.strictSame((await read(folder)).names, ['p']);
  symlinkSync('self.yaml', join(folder, 'self.yaml'));
  await t.rejects(read(folder), {
    exitCode: 2,
    message: 'self.yaml: is a symbolic link that leads to no file',
  });
});

t.test('files past the limits of size are refused', async (t) => {
  const names = range(5).map((i) => `${i}.yaml`);
  const folder = t.testdir(Object.fromEntries(names.map((name) => [name, ''])));
  for (const name of names) truncateSync(join(folder, name), 33 * 2 ** 20);
  await t.rejects(read(folder), { message: 'holds more than 128 MiB in all' });
  await t.rejects(read(join(folder, names[0])), { message: 'is larger than 32 MiB' });
});

t.test("a pod's node, its domain and its request are shown", async (t) => {
  const node = simulatedNode('n1', { 'example.com/block': 'b1', 'example.com/rack': 'r7' }, { [GPU]: 8 });
  const objects = [
    namespace('a'),
    rackedProfile(),
    grant('a', { gpu: 8 }),
    node,
    member('p', { require: 'rack' }, { size: 1 }),
  ];
  const folder = t.testdir({ 'all.yaml': yamlOf(...objects) });
  const { stdout } = await berthCheck(folder);
  t.match(stdout, '\n  node: n1 (block b1, rack r7)\n');
  t.match(stdout, /terms: member of group g, .*rack/);
  t.match(JSON.parse((await berthCheck(folder, '-o', 'json')).stdout).results, [
    { node: 'n1', topology: { block: 'b1', rack: 'r7' } },
  ]);
});

t.test('an empty pipe beside the policies does not pass --strict', async (t) => {
  const folder = t.testdir({ 'budget.yaml': yamlOf(...BUDGET) });
  t.match(await berthCheck(folder, '-f', '-', '--strict'), {
    code: 1,
    errors: ['warning: standard input holds no object', 'note: there is no workload'],
  });
});

t.test('a named file with no object gets a warning beside others, and is an error alone', async (t) => {
  const empty = {
    'blank.yaml': '',
    'chart.yaml': '---\n# Source: a.yaml\n',
    'list.json': '{"apiVersion": "v1", "kind": "List", "items": []}',
  };
  const folder = t.testdir({ ...empty, 'pod.yaml': podFile('p') });
  const said = [];
  const readNamed = (...names) =>
    readInputs(
      names.map((name) => join(folder, name)),
      (text) => said.push(text.replace(`${folder}/`, '')),
    );
  await t.rejects(readNamed('blank.yaml'), { exitCode: 2, message: 'blank.yaml: holds no object' });
  t.equal((await readNamed(...Object.keys(empty), 'pod.yaml')).length, 1);
  t.strictSame(
    said,
    Object.keys(empty).map((name) => `${name} holds no object`),
  );
});

t.test('booked nodes are shown, and the deadline of a pod that lands on one', async (t) => {
  const [start, end] = ['2100-01-01T00:00:00Z', '2100-01-02T00:00:00Z'];
  const folder = t.testdir({
    'all.yaml': yamlOf(
      ...[namespace('a'), placingProfile(), AMPLE, ...racks({ 'b1/r1': 2 })],
      booking({ start: '2100-01-01T01:00:00+01:00', end }),
      pod('a', 'short', { gpus: 1, activeDeadlineSeconds: 60 }),
    ),
  });
  const { stdout } = await berthCheck(folder);
  t.match(
    stdout,
    `NodeReservation launch: 2 nodes booked for Team a from ${start} to ${end}, and draining now\n  nodes: r1-0, r1-1\n`,
  );
  t.match(
    stdout,
    `\n  backfilled: it must have gone by ${start}\n  draining node: NodeReservation launch has it from ${start}\n`,
  );
  t.match(JSON.parse((await berthCheck(folder, '-o', 'json')).stdout), {
    results: [{ backfill: { endsBy: start }, reservations: ['launch'] }],
    reservations: [{ name: 'launch', phase: 'Draining', start, end, nodes: ['r1-0', 'r1-1'] }],
  });
});
