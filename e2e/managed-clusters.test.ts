// One control plane with the obstacles of GKE, OpenShift and AKS at once, and only as many nodes as replicas.
import { join } from 'node:path';
import t from 'tap';
import { PODS, VALIDATING_CONFIGURATIONS } from '../src/api/resource.ts';
import { addNode, simulatedNode } from '../src/sandbox/fleet.ts';
import { grantRules } from '../src/sandbox/installation.ts';
import { parseManifests } from '../src/sandbox/manifests.ts';
import { nicProfile, plainProfile, pod } from '../test/builders.ts';
import { DEPLOYMENT, HelmRelease, inBerth } from './helm-release.ts';
import { AdmissionsEnforcer, GKE_ADMISSION, RESTRICTED_V2 } from './managed-stand-ins.ts';
import { eventually, waitFor, World } from './world.ts';

const DRY_RUN = { query: { dryRun: 'All' } };
const files = t.testdir({ admission: JSON.stringify(GKE_ADMISSION) });
const world = await World.start(t, {
  replicas: 0,
  fleet: false,
  tools: ['helm'],
  apiServerFlags: [`--admission-control-config-file=${join(files, 'admission')}`],
});
const { sandbox, admin } = world;
const release = new HelmRelease(world, await sandbox.openService());
const enforcer = new AdmissionsEnforcer(admin);
t.teardown(() => enforcer.stop());
await world.apply(...RESTRICTED_V2);
await world.namespace('berth-system', {});
for (const name of ['one', 'two']) await addNode(admin, simulatedNode(name));

const refusalOf = async (spec) => (await world.createOnce(pod('berth-system', 'p', spec), DRY_RUN)).message;
const generated = () => admin.get(VALIDATING_CONFIGURATIONS, { name: 'berth-generated' });

/** As `oc adm policy add-scc-to-user` does. */
const allow = (constraints, name) =>
  world.apply(
    ...grantRules({ namespace: 'berth-system', name }, { namespace: 'berth-system', name: constraints }, [
      {
        apiGroups: ['security.openshift.io'],
        resources: ['securitycontextconstraints'],
        resourceNames: [constraints],
        verbs: ['use'],
      },
    ]),
  );

/** Waits as `helm --wait` does, and gives the Deployment's pods. */
async function rolledOut() {
  await waitFor('the rollout', async () => {
    const { metadata, status } = await world.get(DEPLOYMENT);
    const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
    return status.observedGeneration === metadata.generation && counts.every((count) => count === 2);
  });
  const query = { labelSelector: 'app.kubernetes.io/component=webhook' };
  const pods = await admin.list(PODS, { namespace: 'berth-system', query });
  return pods.filter(({ metadata }) => !metadata.deletionTimestamp);
}

await t.test('the stand-ins refuse what the real clusters would', async (t) => {
  await eventually(
    t,
    () => refusalOf({ securityContext: { runAsUser: 65532 } }),
    /a fixed uid or gid/,
    'OpenShift',
  );
  t.match(await refusalOf({ priorityClassName: 'system-cluster-critical' }), /insufficient quota to match/);
});

await t.test('with default values, the chart becomes ready and enforces a limit', async (t) => {
  t.equal(await release.deploy('install'), '');
  await sandbox.addReplica(await release.commandOf(DEPLOYMENT));
  t.match(await rolledOut(), Array(2).fill({ spec: { priorityClassName: 'system-cluster-critical' } }));
  await sandbox.untilBerthAnswers();
  await world.enforce(plainProfile());
  await world.team('team', { gpu: 1 });
  const ask = async (gpus) => (await world.create(pod('team', 'p', { gpus }), DRY_RUN)).code;
  t.strictSame([await ask(1), await ask(2)], [200, 403]);
  const { rounds } = enforcer;
  await waitFor('the enforcer to look again', () => enforcer.rounds > rounds + 1);
  t.strictSame(enforcer.edits, [], 'the enforcer leaves all four configurations alone');
});

await t.test('the pod that uninstalls Berth is admitted too', async (t) => {
  const hooks = parseManifests((await release.helm('get', 'hooks', 'berth')).stdout);
  const { spec } = hooks.find(({ kind }) => kind === 'Job').spec.template;
  t.equal(await refusalOf({ ...spec, serviceAccountName: 'default' }), undefined);
});

await t.test('one edit is undone, even of a field that Berth does not set', async (t) => {
  const { webhooks } = await generated();
  const objectSelector = { matchLabels: { governed: 'never' } };
  await admin.patch(
    VALIDATING_CONFIGURATIONS,
    { name: 'berth-generated' },
    [{ op: 'add', path: '/webhooks/0/objectSelector', value: objectSelector }],
    { query: { fieldManager: 'kubectl-edit' } },
  );
  await eventually(t, async () => (await generated()).webhooks, webhooks, 'it is as it was');
});

await t.test(
  'Berth backs off from an editor that never stops, says so, and still applies a policy',
  async (t) => {
    enforcer.spares = ({ name }) => name !== 'berth-generated';
    const metric =
      'berth_webhook_configuration_contested{configuration="ValidatingWebhookConfiguration/berth-generated"}';
    await eventually(t, () => world.metric(metric), 1, 'the metric');
    t.match(sandbox.replicas[0].process.log, /"editors":"admissionsenforcer".*Berth is backing off/);
    t.match(await world.berth(['doctor']), {
      code: 1,
      stdout:
        'fail  configurations: admissionsenforcer keeps editing ValidatingWebhookConfiguration berth-generated',
    });
    await world.enforce(nicProfile());
    t.equal((await world.create(pod('team', 'p', { gpus: 2 }), DRY_RUN)).code, 403);
    await enforcer.stop();
  },
);

await t.test('with hostNetwork, replicas get a node each, and an upgrade needs no spare node', async (t) => {
  await allow('hostnetwork-v2', 'berth');
  for (const logLevel of ['info', 'debug']) {
    await release.deploy('upgrade', {
      hostNetwork: true,
      port: 9443,
      metricsPort: 9480,
      logLevel,
      jobDays: 7,
    });
    const pods = await rolledOut();
    t.strictSame(pods.map(({ spec }) => spec.nodeName).sort(), ['one', 'two']);
    for (const { spec } of pods) {
      const [{ args, ports }] = spec.containers;
      t.strictSame(
        [spec.dnsPolicy, ports.map(({ name, hostPort }) => `${name} ${hostPort}`), args.slice(3)],
        [
          'ClusterFirstWithHostNet',
          ['webhook 9443', 'metrics 9480'],
          ['--port=9443', '--metrics-port=9480', `--log-level=${logLevel}`, '--job-days=7'],
        ],
      );
    }
  }
});

await t.test("the agent starts once it may use OpenShift's privileged constraints", async (t) => {
  const seLinuxOptions = { type: 'spc_t' };
  await release.deploy('upgrade', { port: 10_250, agent: { enabled: true, seLinuxOptions } });
  const agent = () => world.get(inBerth('apps/v1', 'DaemonSet', 'berth-agent'));
  const { spec } = (await agent()).spec.template;
  t.match(spec.securityContext, { seLinuxOptions });
  t.match(await refusalOf(spec), /a fixed uid or gid/);
  await allow('privileged', 'berth-agent');
  await eventually(t, async () => (await agent()).status.numberReady, 2, 'it runs on both nodes');
  t.match((await rolledOut())[0].spec.containers[0].ports[0], { name: 'webhook', containerPort: 10_250 });
});

await t.test('values that cannot work together are refused, with the reason', async (t) => {
  const cases = [
    [{ port: 8080 }, 'port and metricsPort must differ'],
    [{ hostNetwork: true, port: 10_250 }, "port 10250 is the kubelet's"],
    [
      { hostNetwork: true, networkPolicy: { apiServerCIDRs: ['192.0.2.0/24'] } },
      'does not protect pods with hostNetwork',
    ],
  ];
  for (const [values, stderr] of cases)
    t.match(await release.helm('template', 'berth', 'charts/berth', ...release.set(values)), {
      code: 1,
      stderr,
    });
});

await t.test("an earlier release's values, which lack the new ones, give the same objects", async (t) => {
  const render = async (...args) =>
    (await release.helm('template', 'berth', 'charts/berth', '--set=agent.enabled=true', ...args)).stdout;
  const unset = [
    'port',
    'metricsPort',
    'hostNetwork',
    'priorityClassQuota',
    'agent.seLinuxOptions',
    'jobDays',
  ];
  const whole = await render();
  t.match(whole, 'kind: ResourceQuota');
  t.equal(await render(...unset.map((key) => `--set=${key}=null`)), whole);
  t.notMatch(await render('--set=priorityClassQuota=false'), 'kind: ResourceQuota');
});
