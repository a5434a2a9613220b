// npm run screenshots -- FOLDER. Draws every view of the dashboard on a simulated cluster, in both themes and in a narrow window.
import { join } from 'node:path';
import { withTeardown } from '../bench/report.ts';
import { launchBrowser, openPage, startDashboard } from '../e2e/browser.ts';
import { DAY, utcMonthAt } from '../src/api/calendar.ts';
import { USAGE_RECORDS } from '../src/api/usage-record.ts';
import { progressRecordOf } from '../src/metering/progress.ts';
import { recordOf } from '../src/metering/record.ts';
import { readExample } from '../src/sandbox/manifests.ts';
import {
  draTemplate,
  gpuProfile,
  gpus,
  grant,
  IS_A100,
  job,
  localityPolicy,
  nicProfile,
  nics,
  pod,
  range,
} from '../test/builders.ts';
import { asUser, USER_FROM_ANNOTATION } from '../test/metering/builders.ts';
import { generator } from '../src/api/random.ts';
import { preemptible } from '../test/sharing/builders.ts';
import { waitFor, World } from '../e2e/world.ts';

const [folder = '.'] = process.argv.slice(2);
const VIEWS = ['overview', 'team?kind=Team&name=vision', 'nodes', 'node?name=dra-a100-1', 'hours'];
const LOOKS = {
  light: { viewport: { width: 1200, height: 600 } },
  dark: { viewport: { width: 1200, height: 600 }, colorScheme: 'dark' },
  narrow: { viewport: { width: 380, height: 600 } },
};
const TEAMS = ['vision', 'speech', 'robotics', 'genomics', 'climate', 'teaching'];

/** Made-up use for each past day of this month. */
async function storeHistory(world) {
  const [now, random] = [Math.floor(Date.now() / 1000), generator(1)];
  const month = utcMonthAt(now);
  const days = Math.floor((now - month.start) / DAY);
  const rows = TEAMS.slice(0, 5).map((name, i) => ({
    resourceType: 'gpu',
    namespace: name,
    consumers: [{ kind: 'Team', name }],
    model: 'h100',
    user: '',
    preemptible: false,
    weight: 1000,
    hourlyPrice: '2.50',
    currency: 'USD',
    timeZone: 'UTC',
    devices: 0,
    seconds: [0, ...range(days).map(() => Math.floor((0.5 + random()) * (7 - i) * DAY))],
  }));
  const progress = {
    since: month.start,
    keptSince: 0,
    countedUntil: now,
    profiles: [],
    consumerKinds: ['Team'],
    gaps: [],
    spent: [],
  };
  await world.admin.create(USAGE_RECORDS, recordOf({ month, countedUntil: now, rows }, 0));
  await world.admin.create(USAGE_RECORDS, progressRecordOf(progress));
}

async function fill(world) {
  const example = readExample('whole-cluster.yaml');
  Object.assign(example[0].spec, {
    deviceClasses: ['gpu.nvidia.com'],
    drivers: ['gpu.nvidia.com'],
    nodePool: undefined,
  });
  example[0].spec.models = gpuProfile().spec.models.map((model) => ({ ...model, limited: false }));
  await storeHistory(world);
  await world.enforce(
    ...example,
    USER_FROM_ANNOTATION,
    nicProfile(),
    localityPolicy(),
    grant('all', { gpu: 48 }, { kind: 'Cluster', name: 'pool' }),
  );
  for (const team of TEAMS) await world.namespace(team);
  await world.apply(grant('teaching', { gpus: 4 }, { name: 'spring-course' }));
  await world.mustCreate(
    pod('vision', 'trainer', { gpus: 4 }),
    pod('vision', 'notebook', { gpus: 1, metadata: asUser('user-1') }),
    pod('vision', 'evaluate', { gpus: 2, metadata: asUser('user-2') }),
    pod('genomics', 'align', { gpus: 8 }),
    pod('climate', 'forecast', { gpus: 3 }),
    ...range(3).map((i) => preemptible('speech', `sweep-${i}`, { gpus: 4 })),
    draTemplate('robotics', 'pairs', [gpus(2, { selector: IS_A100 }), nics(2)]),
    ...range(3).map((i) => pod('robotics', `walk-${i}`, { templates: ['pairs'] })),
  );
  await waitFor('the pool to fill', async () => (await world.used('all', 'gpu', 'Cluster')) === 36);
  await world.mustCreate(job('vision', 'finetune', 2, { gpus: 2 }), pod('vision', 'export', { gpus: 2 }));
  await waitFor(
    'the claims',
    async () => (await world.claims('vision')).length >= 3 && (await world.pods('vision')).length === 6,
  );
}

await withTeardown(async (scope) => {
  const world = await World.start(scope);
  await fill(world);
  const [browser, { address }] = await Promise.all([
    launchBrowser(scope),
    startDashboard(scope, world.sandbox.plane.kubeconfig),
  ]);
  for (const [look, options] of Object.entries(LOOKS))
    for (const view of VIEWS) {
      const { page } = await openPage(browser, `${address}#${view}`, options);
      await page.locator('tbody tr').first().waitFor();
      await page.screenshot({ path: join(folder, `${view.split('?')[0]}-${look}.png`), fullPage: true });
      await page.close();
    }
});
