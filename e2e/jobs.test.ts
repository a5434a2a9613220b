// What Berth does so that an eviction spends none of a Job's retries, and so that single pods starve no group.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { addNode, simulatedNode } from '../src/sandbox/fleet.ts';
import { IGNORE_EVICTIONS as RULE } from '../src/terms/failure-rule.ts';
import { job, pod, workloadPolicy } from '../test/builders.ts';
import { PREEMPTIBLE } from '../test/sharing/builders.ts';
import { poolOf, reclaimedIn } from './lending.ts';
import { addWebhook } from './other-webhook.ts';
import { exampleProfile, queueOf } from './queueing.ts';
import { eventually, run, waitFor, World } from './world.ts';

const world = await World.start(t, { replicas: 2, fleet: false, tools: ['helm'] });
const { running, expectReleased } = queueOf(world);
const FAIL_JOB = { action: 'FailJob', onExitCodes: { operator: 'NotIn', values: [0] } };
const DRY_RUN = { query: { dryRun: 'All' } };
t.jobs = 6;

for (const [type, spec] of [
  ['whole', { backoffLimit: 0, podFailurePolicy: { rules: [FAIL_JOB, RULE] } }],
  ['indexed', { backoffLimitPerIndex: 0 }],
]) {
  t.test(`a Job that has one of its pods evicted counts no failure: ${Object.keys(spec)}`, async (t) => {
    const {
      teams: [owner, ns],
      firm,
      asking,
      settled,
    } = await poolOf(world, type, { shares: [2, 0], pool: 2 });
    const sweep = job(ns, 'sweep', 2, { ...asking(), labels: PREEMPTIBLE, spec });
    t.strictSame((await world.create(sweep)).warnings, []);
    await settled(ns, 2);
    await world.mustCreate(firm(owner, 'p'));
    await expectReleased(t, owner, 'p');
    await eventually(t, async () => (await reclaimedIn(world, ns)).length, 1, 'one is evicted');
    await waitFor('a new pod in its place', async () =>
      (await world.pods(ns)).some(({ spec }) => spec.schedulingGates),
    );
    const { failed, failedIndexes, uncountedTerminatedPods, conditions } = (await world.get(sweep)).status;
    t.strictSame(
      [failed, failedIndexes || undefined, uncountedTerminatedPods, conditions],
      [undefined, undefined, {}, undefined],
    );
  });
}

t.test(
  'the manifest of a Job that got the rule can be applied again, even with no policy left',
  async (t) => {
    const ns = await world.namespace('again');
    const namespaceSelector = { matchLabels: { team: ns } };
    const policies = [
      exampleProfile('again', { namespaceSelector }),
      workloadPolicy('again', { namespaceSelector, maxPendingTime: '1h' }),
    ];
    await world.enforce(...policies);
    const { folder } = world.sandbox.processes;
    const kubectl =
      (...args) =>
      (items) =>
        world.kubectl([...args, '-f', '-'], { apiVersion: 'v1', kind: 'List', items });
    const helm = (release, flag) => (items) => {
      const chart = join(folder, release);
      mkdirSync(join(chart, 'templates'), { recursive: true });
      writeFileSync(join(chart, 'Chart.yaml'), `{ apiVersion: v2, name: ${release}, version: 1.0.0 }`);
      for (const item of items)
        writeFileSync(join(chart, 'templates', `${item.metadata.name}.yaml`), JSON.stringify(item));
      const args = [
        'upgrade',
        '--install',
        release,
        chart,
        flag,
        '-n',
        ns,
        `--kubeconfig=${world.sandbox.plane.kubeconfig}`,
      ];
      return run([world.binary('helm'), ...args], { env: { HOME: folder } });
    };
    const ways = [
      ['client', kubectl('apply')],
      ['server', kubectl('apply', '--server-side')],
      ['replace', kubectl('create'), kubectl('replace')],
      ['helm', helm('three-way', '--server-side=false')],
    ];
    const variants = {
      bare: {},
      rules: { podFailurePolicy: { rules: [FAIL_JOB] } },
      eager: { podReplacementPolicy: 'TerminatingOrFailed' },
    };
    // `kubectl replace` takes only a Job that has its own selector. With no parallelism, none makes a pod.
    const manifests = (way, backoffLimit) =>
      Object.entries(variants).map(([variant, spec]) => {
        const labels = { name: `${way}-${variant}` };
        const own = way === 'replace' && { manualSelector: true, selector: { matchLabels: labels } };
        const requests = { 'example.com/again': 1 };
        return job(ns, labels.name, 1, {
          requests,
          labels,
          spec: { ...spec, ...own, parallelism: 0, backoffLimit },
        });
      });
    const applyAll = (round) =>
      Promise.all(
        ways.map(async ([way, first, later = first]) => {
          const { code, stderr } = await (round === 1 ? first : later)(manifests(way, round));
          t.equal(code, 0, `${way}, round ${round}: ${stderr}`);
          for (const manifest of manifests(way, round)) {
            const { podFailurePolicy, podReplacementPolicy, backoffLimit } = (await world.get(manifest)).spec;
            const rules = [RULE, ...(manifest.spec.podFailurePolicy?.rules ?? [])];
            t.strictSame(
              [podFailurePolicy, podReplacementPolicy, backoffLimit],
              [{ rules }, 'Failed', round],
              manifest.metadata.name,
            );
          }
        }),
      );
    await applyAll(1);
    await applyAll(2);
    await world.remove(...policies);
    const [fresh] = manifests('fresh', 1);
    await waitFor(
      'the policies to go',
      async () => !(await world.create(fresh, DRY_RUN)).object.spec.podFailurePolicy,
    );
    await applyAll(3);
    const edit = { spec: { podFailurePolicy: { rules: [{ ...FAIL_JOB, action: 'Count' }] } } };
    t.match((await world.patch(manifests('client')[1], edit)).message, /podFailurePolicy.*immutable/s);
  },
);

t.test('the rule stays first when a later webhook adds one', async (t) => {
  const {
    teams: [ns],
    asking,
  } = await poolOf(world, 'later', { shares: [1], pool: 1 });
  const patch = [{ op: 'add', path: '/spec/podFailurePolicy/rules/0', value: FAIL_JOB }];
  const options = { name: 'z'.repeat(20), resource: { apiGroups: ['batch'], resources: ['jobs'] } };
  await addWebhook(t, world, 'Mutating', { team: ns }, () => ({ patch }), options);
  const sweep = job(ns, 'sweep', 1, { ...asking(), labels: PREEMPTIBLE });
  const rules = async () => (await world.create(sweep, DRY_RUN)).object?.spec.podFailurePolicy.rules;
  await eventually(t, rules, [RULE, FAIL_JOB], 'Berth is called again');
});

for (const [type, spec] of [
  ['plain', {}],
  ['fixed', { nodePool: 'Fixed' }],
]) {
  t.test(`under Deny, a group starts though single pods keep coming: ${type}`, async (t) => {
    const requests = { [`example.com/${type}`]: 1 };
    await addNode(world.admin, simulatedNode(type, {}, { [`example.com/${type}`]: 100 }));
    await world.enforce(exampleProfile(type, { whenExhausted: 'Deny', ...spec }));
    const ns = await world.team(type, { [type]: 4 });
    let made = 0;
    const single = () => pod(ns, `single-${1000 + made++}`, { requests });
    await world.mustCreate(single(), single(), single());
    await expectReleased(t, ns, 'single-1000', 'single-1001', 'single-1002');
    await world.mustCreate(job(ns, 'train', 4, { requests }));
    await eventually(
      t,
      async () => (await world.create(single(), DRY_RUN)).message,
      /^exceeded quota: .*requested 1, used 3, limited 4; 1 more is kept for Job train, which waits/,
      'the free device is kept',
    );

    // Whenever one ends, two more come at once, to either replica.
    const inJob = ({ metadata }) => metadata.ownerReferences !== undefined;
    await waitFor('the group to start', async () => {
      const oldest = (await running(ns)).find((one) => !inJob(one));
      if (oldest) await world.remove(oldest);
      await Promise.all([world.create(single()), world.create(single())]);
      return (await running(ns)).filter(inJob).length === 4;
    });
    t.strictSame((await running(ns)).map(inJob), [true, true, true, true]);
  });
}

// As it is not buffered, it starts once the others have ended.
t.test('with Berth down, a Job can be created, changed and deleted', { buffered: false }, async (t) => {
  const {
    teams: [ns],
    asking,
  } = await poolOf(world, 'down', { shares: [1], pool: 1 });
  const named = (name) => job(ns, name, 1, { ...asking(), labels: PREEMPTIBLE, spec: { parallelism: 0 } });
  await world.mustCreate(named('before'));
  for (const replica of world.sandbox.replicas) {
    replica.restarts = false;
    await replica.process.stop('SIGKILL');
  }
  t.strictSame((await world.create(named('during'))).object.spec.podFailurePolicy, undefined);
  t.equal((await world.patch(named('before'), { spec: { suspend: true } })).code, 200);
  await waitFor('its status', async () => (await world.get(named('before'))).status.conditions);
  await world.remove(named('before'));
  await eventually(t, () => world.get(named('before')), undefined, 'it goes');
});
