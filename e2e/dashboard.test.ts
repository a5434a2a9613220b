// The dashboard of a packed install, in a real browser, on the cluster of examples/whole-cluster.yaml.
import { readFileSync } from 'node:fs';
import t from 'tap';
import { readExample } from '../src/sandbox/manifests.ts';
import { draTemplate, gpus, grant, job, localityPolicy, nicProfile, nics, pod } from '../test/builders.ts';
import { USER_FROM_ANNOTATION, asUser } from '../test/metering/builders.ts';
import { preemptible } from '../test/sharing/builders.ts';
import { CHROMIUM, launchBrowser, openPage, startDashboard } from './browser.ts';
import { installPacked } from './packed.ts';
import { FaultProxy } from './proxy.ts';
import { eventually, waitFor, World } from './world.ts';

if (!CHROMIUM) {
  t.plan(0, 'there is no chromium on PATH');
  process.exit(0);
}

const MARKUP = '=1+<img src=x onerror=alert(1)>';
const packed = await installPacked(t);
const world = await World.start(t);
const example = readExample('whole-cluster.yaml');
Object.assign(example[0].spec, {
  deviceClasses: ['gpu.nvidia.com'],
  drivers: ['gpu.nvidia.com'],
  nodePool: undefined,
});
await world.enforce(...example, USER_FROM_ANNOTATION, nicProfile(), localityPolicy());
for (const name of ['vision', 'speech', 'idle']) await world.namespace(name, { team: name });
await world.apply(grant('idle', { gpus: 1 }, { name: 'misspelt' }));
await world.mustCreate(
  pod('vision', 'trainer', { gpus: 6, activeDeadlineSeconds: 86_400 }),
  pod('vision', 'notebook', { gpus: 1, metadata: asUser(MARKUP) }),
  draTemplate('speech', 'pair', [gpus(1), nics(1)]),
  pod('speech', 'paired', { templates: ['pair'] }),
  preemptible('speech', 'sweep', { gpus: 8 }),
);
await Promise.all([pod('vision', 'trainer'), pod('vision', 'notebook')].map(world.nodeOf));
await world.mustCreate(job('vision', 'tune', 2, { gpus: 2 }));

const proxy = new FaultProxy();
const throughProxy = await proxy.adminKubeconfig(t, world.sandbox);
const [browser, { address, stop }] = await Promise.all([
  launchBrowser(t),
  startDashboard(t, throughProxy, [], packed),
]);
const { page, complaints, region, rowsOf, textOf } = await openPage(browser, address);
const TEAMS = 'Limits and use';

await t.test('the overview shows the pool, who waits or borrows, and what is not in force', async (t) => {
  await eventually(t, () => textOf('Cluster all'), /16 of 64 gpu 25% in use, 4 gpu queued/, 'the pool');
  await eventually(
    t,
    async () => (await rowsOf(TEAMS)).slice(0, 2),
    ['vision|Waiting||7|default 8|0|4', 'speech|Borrowing||9|default 8|1|0'],
    'the teams',
  );
  await eventually(t, () => textOf('Not in force'), /ResourceGrant misspelt is not Active/, 'the grant');
  const { buckets } = JSON.parse((await world.berth(['usage', 'Cluster/all', '-o', 'json'])).stdout);
  t.match(buckets, [{ used: 16, limit: 64, queued: 4 }], 'as the command line has it');
});

await t.test('with the keyboard alone, a table is sorted and searched, and a team is opened', async (t) => {
  const names = async () => (await rowsOf(TEAMS)).map((row) => row.split('|')[0]);
  await region(TEAMS).getByRole('button', { name: 'Name' }).press('Enter');
  await eventually(t, names, ['Any other Team', 'idle', 'speech', 'vision'], 'by name');
  await region(TEAMS).getByRole('searchbox').pressSequentially('wait');
  await eventually(t, names, ['vision'], 'those that wait');
  for (let i = 0; i < 12 && (await page.locator(':focus').innerText()) !== 'vision'; i++)
    await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await eventually(
    t,
    () => page.locator('h1:focus').allInnerTexts(),
    ['Team vision'],
    'the focus goes to the new view',
  );
});

await t.test(
  "a team's address shows its line and holders, with names as text, and follows changes",
  async (t) => {
    await page.reload();
    await eventually(
      t,
      async () => (await rowsOf('Waiting')).join(),
      /^1\|tune Job in vision\|\w+ \d+, \d{4}, \d+:\d\d[^|]*\|waiting for room: Team vision, gpu: requested 4, used 7, limited 8\|2\|4 gpu$/,
      'the line',
    );
    await eventually(
      t,
      async () => (await rowsOf('Holding quota')).map((row) => row.split('|').toSpliced(3, 1).join('|')),
      ['trainer Pod in vision|Running||6 gpu', `notebook Pod in vision|Running|${MARKUP}|1 gpu`],
      'the holders',
    );
    t.equal(await page.locator('img').count(), 0);
  },
);

await t.test(
  'someone with the view role sees their own namespace, and is told what they may not',
  async (t) => {
    await world.kubectl([
      'create',
      'rolebinding',
      'view',
      '-n',
      'vision',
      '--clusterrole=view',
      '--serviceaccount=vision:default',
    ]);
    const account = { namespace: 'vision', name: 'default' };
    const viewer = await world.as(t, account);
    await waitFor('the role to apply', () => viewer.pods('vision'));
    const own = await startDashboard(t, await world.kubeconfigOf(account), ['-n', 'vision']);
    const seen = await openPage(browser, own.address, { viewport: { width: 360, height: 700 } });
    await eventually(t, () => seen.textOf('Cluster all'), /of 64 gpu/, 'the pool');
    for (const [view, expected] of [
      ['Overview', /vision\s+Waiting/],
      ['Team', /Team vision[^]*waiting for room[^]*trainer/],
      ['Nodes', /You may not list nodes/],
      ['Hours', /which you may not read[^]*vision\s+[\d.]+\s+[45],\d{3}/],
    ]) {
      await seen.page.getByRole('link', { name: view, exact: true }).click();
      await eventually(t, () => seen.page.locator('main').innerText(), expected, view);
      t.notMatch(await seen.page.locator('main').innerText(), 'speech');
      t.equal(
        await seen.page.locator('html').evaluate((root) => root.scrollWidth),
        360,
        'it fits a narrow window',
      );
    }
    t.strictSame(seen.complaints, []);
    await seen.page.close();
  },
);

await t.test('the page says when it has lost the cluster, keeps what it had, and catches up', async (t) => {
  proxy.fault = () => 503;
  proxy.cutWatches();
  await eventually(
    t,
    async () => (await page.getByRole('alert').allInnerTexts()).join(),
    /^Lost the cluster at/,
    'the alert',
  );
  await eventually(t, () => page.locator('main').innerText(), /This view is as of/, 'the time of the view');
  await world.remove(pod('vision', 'trainer'));
  t.equal((await rowsOf('Waiting')).length, 1);
  proxy.fault = () => undefined;
  await eventually(t, () => textOf('Waiting'), /Nothing waits/, 'the job has started');
  await eventually(t, () => page.getByRole('alert').count(), 0, 'the alert goes');
});

await t.test('the nodes show what is free, and which pod got a GPU next to its NIC', async (t) => {
  await page.getByRole('link', { name: 'Nodes' }).click();
  await eventually(
    t,
    async () => (await rowsOf('GPUs next to their NICs')).join(),
    /^speech\/paired\|\S+\|Same PCIe root\|/,
    'the placement',
  );
  const ofPlugin = async () =>
    (await rowsOf('Devices by node'))
      .map((row) => row.split('|'))
      .filter(([node, device]) => /^.100-/.test(node) && device !== 'rdma/ib');
  await eventually(
    t,
    async () => (await ofPlugin()).reduce((sum, row) => sum + Number(row[3]), 0),
    32 - 13,
    "a device plugin's",
  );
  await region('GPUs next to their NICs').getByRole('link').click();
  await eventually(
    t,
    async () => (await rowsOf('Devices')).filter((row) => row.endsWith('|In use|speech/paired')).length,
    2,
    'its node',
  );
});

await t.test('hours are charted, and their CSV keeps a formula as text', async (t) => {
  await page.getByRole('link', { name: 'Hours' }).click();
  await page.getByLabel('By', { exact: true }).selectOption('user');
  await eventually(
    t,
    async () => (await rowsOf('Who used what')).map((row) => row.split('|')[0]).sort(),
    ['(none)', MARKUP],
    'by user',
  );
  const paints = (canvas) =>
    canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.includes(0xd6);
  await eventually(t, () => page.locator('canvas').evaluate(paints), true, 'a bar is drawn');
  const [download] = await Promise.all([
    page.waitForEvent('download'),
    page.getByRole('link', { name: 'Download CSV' }).click(),
  ]);
  const [head, , row] = readFileSync(await download.path(), 'utf8').split('\n');
  t.strictSame([head, row.split(',')[0]], ['user,resourceType,hours,cost', `'${MARKUP}`]);
});

await t.test('an incomplete group shows in the overview, and in its team', async (t) => {
  const stuck = job('idle', 'stuck', 2, { gpus: 1 });
  stuck.spec.template.spec.containers[0].image = 'registry.invalid/train';
  await world.mustCreate(stuck);
  const row = /stuck Job in idle 0 of the 2 pods that it needs are running: pod \S+ is in ImagePullBackOff/;
  await page.getByRole('link', { name: 'Overview' }).click();
  await eventually(t, () => textOf('Incomplete groups'), row, 'the overview');
  await region(TEAMS).getByRole('link', { name: 'idle' }).click();
  await eventually(t, () => textOf('Holding quota'), /stuck-0/, "the team's view");
  t.match(await textOf('Incomplete groups'), row);
});

await t.test('the theme follows the system until one is chosen', async (t) => {
  const background = () =>
    page.locator('body').evaluate((body) => body.computedStyleMap().get('background-color').toString());
  const light = await background();
  await page.emulateMedia({ colorScheme: 'dark' });
  t.not(await background(), light);
  await page.getByLabel('Theme').selectOption('Light');
  await page.reload();
  await eventually(t, background, light, 'the choice is kept');
});

await t.test('the page asked for nothing elsewhere, and says when the command has ended', async (t) => {
  t.strictSame(complaints, []);
  t.strictSame(
    proxy.requests.filter((line) => !line.startsWith('GET ')),
    [],
    'nothing was written',
  );
  t.strictSame(await stop(), [0, null]);
  await eventually(t, () => page.locator('main').innerText(), /dashboard does not answer/, 'the notice');
});
