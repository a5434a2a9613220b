// The chart through its life: install, renewal, restart, upgrade and uninstall.
import { mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import t from 'tap';
import { KINDS } from '../src/api/kinds.ts';
import { PAST_USE_RECORDS } from '../src/api/past-use-record.ts';
import { GRANTS } from '../src/api/resource-grant.ts';
import { resourceName, SECRETS } from '../src/api/resource.ts';
import { USAGE_RECORDS } from '../src/api/usage-record.ts';
import { podStatusPolicy, workloadPatchPolicy } from '../src/registration/patch-limits.ts';
import { parseManifests } from '../src/sandbox/manifests.ts';
import { createAuthority, issue } from '../src/server/x509.ts';
import { plainProfile, pod, range } from '../test/builders.ts';
import { DEPLOYMENT, HelmRelease, inBerth } from './helm-release.ts';
import { eventually, run, tally, waitFor, World } from './world.ts';

const HOST = 'berth.berth-system.svc';
const DRY_RUN = { query: { dryRun: 'All' } };
const validity = { notBefore: new Date(Date.now() - 60_000), notAfter: new Date(Date.now() + 86_400_000) };
const authority = await createAuthority('callers', validity);
const caller = await issue(authority, 'CN=kube-apiserver', [], validity);
const files = t.testdir({ 'ca.crt': authority.cert, 'caller.crt': caller.cert, 'caller.key': caller.key });
const write = (name, value) => (writeFileSync(join(files, name), JSON.stringify(value)), join(files, name));

const users = [
  {
    name: '*',
    user: { 'client-certificate': join(files, 'caller.crt'), 'client-key': join(files, 'caller.key') },
  },
];
const configuration = {
  apiVersion: 'apiserver.config.k8s.io/v1',
  kind: 'WebhookAdmissionConfiguration',
  kubeConfigFile: write('callers', { apiVersion: 'v1', kind: 'Config', users }),
};
const plugins = ['Mutating', 'Validating'].map((phase) => ({
  name: `${phase}AdmissionWebhook`,
  configuration,
}));
const rules = [{ level: 'Metadata', users: ['system:serviceaccount:berth-system:berth'] }, { level: 'None' }];
const world = await World.start(t, {
  replicas: 0,
  fleet: false,
  tools: ['helm'],
  apiServerFlags: [
    `--admission-control-config-file=${write('admission', { apiVersion: 'apiserver.config.k8s.io/v1', kind: 'AdmissionConfiguration', plugins })}`,
    `--audit-policy-file=${write('audit', { apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules })}`,
    '--audit-log-path=audit.log',
  ],
});
const { sandbox, admin } = world;
const chart = new HelmRelease(world, await sandbox.openService());
const { helm, set } = chart;
const DEFAULTS = {
  extraArgs: ['--shutdown-delay=2s', '--certificate-lifetime=30s'],
  clientAuth: { caConfigMap: 'callers', commonNames: ['kube-apiserver'] },
};

async function release(t, verb, values) {
  t.equal(
    await chart.deploy(verb, { ...DEFAULTS, ...values }),
    '',
    `helm ${verb} gives no Pod Security warning`,
  );
}

const commandOf = async (workload) =>
  (await chart.commandOf(workload)).map((arg) =>
    arg.replace('/etc/berth/callers', files).replace('/etc/berth/tls', join(files, 'tls/current')),
  );
const serving = () => sandbox.replicas.filter(({ restarts }) => restarts);

async function stop(replica) {
  replica.restarts = false;
  await replica.process.stop('SIGTERM');
}

/** As a Deployment does it: one more, then one fewer. */
async function rollingRestart() {
  for (const old of serving()) {
    const replica = await sandbox.addReplica(await commandOf(DEPLOYMENT));
    await replica.process.until('be ready', async () => replica.ready);
    await stop(old);
  }
}

/** Sends GPU pods over kept-alive connections for as long as `act` takes, and asserts that every call succeeded. */
async function underLoad(t, act) {
  const results = [];
  let going = true;
  const clients = range(3).map(async () => {
    while (going) {
      const { code, message, object } = await world.createOnce(pod('team', 'p', { gpus: 1 }), DRY_RUN);
      results.push(message ?? (object.metadata.annotations ? code : 'not mutated'));
    }
  });
  await act().finally(() => (going = false));
  await Promise.all(clients);
  t.strictSame(Object.keys(tally(results)), ['200'], `${results.length} calls, and none failed`);
}

/** Shakes hands with a replica, and gives the issuer and serial number of what it serves. */
const served = ({ port: at }, client = caller) =>
  new Promise((resolve, reject) => {
    const options = { host: '127.0.0.1', port: at, agent: false, rejectUnauthorized: false, ...client };
    request(options, ({ socket }) => resolve(socket.getPeerCertificate()))
      .on('error', reject)
      .end();
  });

await t.test('the chart renders the same bytes twice, with no caBundle; every option renders', async (t) => {
  const [first, second] = [
    await helm('template', 'berth', 'charts/berth'),
    await helm('template', 'berth', 'charts/berth'),
  ];
  t.ok(
    first.code === 0 && first.stdout === second.stdout && !first.stdout.includes('caBundle'),
    first.stderr,
  );
  const monitoring = { serviceMonitor: true, alerts: true, dashboard: true };
  const rbac = { tenantsMayReserve: true, governedKinds: [{ apiGroups: [''], resources: ['services'] }] };
  const all = await helm(
    'template',
    'berth',
    'charts/berth',
    ...set({
      agent: { enabled: true },
      tls: { mode: 'cert-manager' },
      networkPolicy: { apiServerCIDRs: ['192.0.2.0/24'] },
      trustedNamespaces: ['konnectivity', '123'],
      monitoring,
      rbac,
    }),
  );
  const objects = parseManifests(all.stdout);
  t.match(tally(objects.map(({ kind }) => kind)), {
    DaemonSet: 1,
    ValidatingAdmissionPolicy: 3,
    NetworkPolicy: 1,
    Certificate: 2,
    ServiceMonitor: 1,
    PrometheusRule: 1,
    ConfigMap: 1,
  });
  t.strictSame(
    objects.find(({ kind }) => kind === 'Deployment').spec.template.spec.containers[0].args.slice(-2),
    ['--trusted-namespace=konnectivity', '--trusted-namespace=123'],
  );
  await world.namespace('berth-system', {});
  const builtIn = objects.filter(
    ({ apiVersion, kind }) => !/coreos|cert-manager/.test(apiVersion) && kind !== 'RoleBinding',
  );
  await t.resolves(
    sandbox.applier.apply(builtIn, { query: { dryRun: 'All', fieldValidation: 'Strict' } }),
    'the API server accepts them',
  );
  t.notMatch(JSON.stringify(objects.filter(({ kind }) => kind === 'ClusterRole')), /secrets/);
  t.match((await helm('template', 'berth', 'charts/berth', '--set', 'replica=3')).stderr, /replica/);

  const namesIn = ({ stdout }) =>
    parseManifests(stdout).map(({ kind, metadata }) => `${kind} ${metadata.name}`);
  const withheld = await helm('template', 'berth', 'charts/berth', '--set', 'rbac.evictPods=false');
  t.strictSame(
    namesIn(first)
      .filter((name) => !namesIn(withheld).includes(name))
      .sort(),
    [
      'ClusterRole berth-evict',
      'ClusterRoleBinding berth-evict',
      'ValidatingAdmissionPolicy berth-evict',
      'ValidatingAdmissionPolicy berth-status',
      'ValidatingAdmissionPolicyBinding berth-evict',
      'ValidatingAdmissionPolicyBinding berth-status',
    ],
  );
  t.notMatch(withheld.stdout, /pods\/eviction/);
  const endingPods = ({ stdout }) =>
    parseManifests(stdout)
      .filter(({ rules }) =>
        rules?.some(
          ({ resources, verbs }) =>
            resources.includes('pods/status') || (resources.includes('pods') && verbs.includes('delete')),
        ),
      )
      .map(({ metadata }) => metadata.name);
  t.strictSame([endingPods(first), endingPods(withheld)], [['berth-evict'], []]);
  const mayPatchJobs = ({ stdout }) =>
    parseManifests(stdout)
      .filter(({ rules }) =>
        rules?.some(({ resources, verbs }) => resources.includes('jobs') && verbs.includes('patch')),
      )
      .map(({ metadata }) => metadata.name);
  t.strictSame([mayPatchJobs(first), mayPatchJobs(withheld)], [['berth-evict', 'berth-uninstall'], []]);
  for (const [name, policyOf] of Object.entries({
    'berth-evict': workloadPatchPolicy,
    'berth-status': podStatusPolicy,
  }))
    t.strictSame(
      parseManifests(first.stdout).find(
        ({ kind, metadata }) => kind === 'ValidatingAdmissionPolicy' && metadata.name === name,
      ).spec,
      policyOf({ name: 'berth', namespace: 'berth-system' }),
    );
});

await t.test(
  'helm install: replicas that start together agree on one authority, and berth doctor passes',
  async (t) => {
    await world.namespace('berth-system', {
      'pod-security.kubernetes.io/enforce': 'restricted',
      'pod-security.kubernetes.io/warn': 'restricted',
    });
    await release(t, 'install');
    t.match(await world.berth(['doctor']), {
      code: 1,
      stdout: /fail {2}certificates: .* holds no certificate\n[^]*fail {2}webhook: .*\n +check that the pods/,
    });
    const command = await commandOf(DEPLOYMENT);
    await Promise.all(range(2).map(() => sandbox.addReplica(command)));
    await sandbox.untilBerthAnswers();
    await world.enforce(plainProfile());
    await world.team('team', { gpu: 1 });
    await waitFor('its node pool', async () => (await world.get(plainProfile())).status.nodePool);
    const { code, stdout } = await world.berth(['doctor']);
    t.equal(code, 0, stdout);
    t.match(stdout, /nodes: DeviceProfile gpu takes its node pool as Fixed/, 'it can look for an autoscaler');
    const asBerth = ['get', 'configmaps', '-A', '--as=system:serviceaccount:berth-system:berth'];
    t.match((await world.kubectl(asBerth)).stderr, /cannot list resource/, 'and can list no other ConfigMap');
    t.equal((await world.pods('berth-system')).length, 2, 'its pods meet the restricted level');
    t.notMatch(
      serving()
        .map(({ process }) => process.log)
        .join(),
      /"level":"error"/,
    );
    t.equal(
      (await (await world.tenant(t, 'team')).claims('team')).length,
      0,
      'a tenant may read its quota claims',
    );
  },
);

await t.test("only the API server's certificate may call", async (t) => {
  await t.rejects(served(serving()[0], {}));
  await t.rejects(served(serving()[0], await issue(authority, 'CN=system:node:n', [], validity)));
  await t.rejects(
    served(
      serving()[0],
      await issue(await createAuthority('callers', validity), 'CN=kube-apiserver', [], validity),
    ),
  );
});

await t.test('a renewal of the authority under load fails no call', (t) =>
  underLoad(t, async () => {
    const before = await served(serving()[0]);
    await waitFor('every replica to serve from a new authority', async () =>
      (await Promise.all(serving().map((one) => served(one)))).every(
        ({ issuer }) => issuer.CN !== before.issuer.CN,
      ),
    );
    // New replicas bring new connections, which must trust what they are served.
    await rollingRestart();
  }),
);

await t.test('on SIGTERM a replica turns unready first, keeps answering, and exits', (t) =>
  underLoad(t, async () => {
    const [replica] = serving();
    const stopped = stop(replica);
    await waitFor('unreadiness', () => !replica.ready);
    t.ok(await served(replica));
    await stopped;
    t.match(replica.process.log, /draining/);
  }),
);

await t.test('with `watch` on pods removed, Berth says so once, stops deciding, and recovers', async (t) => {
  const role = {
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRole',
    metadata: { name: 'berth' },
  };
  const { rules: whole } = await world.get(role);
  const reading = (rule) => rule.resources.includes('pods') && rule.verbs.includes('watch');
  await world.patch(role, {
    rules: whole.flatMap((rule) =>
      reading(rule)
        ? [
            { ...rule, verbs: ['get', 'list'] },
            { ...rule, resources: ['namespaces', 'nodes'] },
          ]
        : [rule],
    ),
  });
  const remedy = 'add the rule {apiGroups: [""], resources: [pods], verbs: [watch]}';
  const answer = async () => (await world.create(pod('team', 'p', { gpus: 1 }), DRY_RUN)).message;
  await eventually(
    t,
    answer,
    `not permitted to watch pods; ${remedy} to its role; retry`,
    'the answer names it',
    45_000,
  );
  await eventually(t, () => world.reason(plainProfile()), 'MissingPermission', 'so does the profile');
  t.match((await world.berth(['doctor'])).stdout, `may not watch pods\n      ${remedy}`);
  await world.patch(role, { rules: whole });
  await eventually(t, answer, undefined, 'it recovers');
  t.strictSame(serving()[0].process.log.match(/(missing )?permission to watch pods( is back)?/g), [
    'missing permission to watch pods',
    'permission to watch pods is back',
  ]);
});

await t.test('every request says who sent it, and the versions are reported', async (t) => {
  const events = readFileSync(join(sandbox.processes.folder, 'audit.log'), 'utf8')
    .trim()
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
  const identities = events.map(
    ({ userAgent, objectRef }) =>
      `${/^berth\/0\.\d+\.\d+ \(linux\/(?:amd64|arm64)\) kubernetes\/v1\.34\.3\/(.*)$/.exec(userAgent)?.[1]} ${objectRef?.resource === 'leases'}`,
  );
  t.strictSame([...new Set(identities)].sort(), ['leader-election true', 'webhook false']);
  t.ok(events.some(({ verb }) => verb === 'watch'));
  t.match(
    (await world.berth(['version'])).stdout,
    'Server: binary 1.34, emulation 1.34, minimum compatibility 1.33\nKubernetes 1.34 is within',
  );
  t.equal(
    await world.metric(
      'berth_kubernetes_version_supported{binary="1.34",emulation="1.34",min_compatibility="1.33"}',
    ),
    1,
  );
});

await t.test('the off switch admits everything, and helm upgrade turns Berth on again', async (t) => {
  const command = /^kubectl (delete validating.*)$/m.exec(readFileSync('docs/operations.md', 'utf8'))[1];
  t.equal((await world.kubectl(command.split(' '))).code, 0);
  const tooBig = async () => (await world.create(pod('team', 'p', { gpus: 9 }), DRY_RUN)).code;
  await eventually(t, tooBig, 200, 'off');
  await release(t, 'upgrade');
  await eventually(t, tooBig, 403, 'on');
});

await t.test(
  "with the user's own Secret, a certificate is swapped under load, and a broken pair is passed over",
  async (t) => {
    let versions = 0;
    const mount = ({ cert, key }) => {
      const folder = join(files, 'tls', String(++versions));
      mkdirSync(folder, { recursive: true });
      writeFileSync(join(folder, 'tls.crt'), cert);
      writeFileSync(join(folder, 'tls.key'), key);
      symlinkSync(folder, join(files, 'tls/next'));
      renameSync(join(files, 'tls/next'), join(files, 'tls/current'));
    };
    const [first, second] = await Promise.all(
      ['first', 'second'].map((name) => issue(authority, `CN=${name}`, [HOST], validity)),
    );
    mount(first);
    await Promise.all(serving().map(stop));
    await release(t, 'upgrade', { tls: { mode: 'secret', secretName: 'mine', caBundle: authority.cert } });
    const replica = await sandbox.addReplica(await commandOf(DEPLOYMENT));
    await sandbox.untilBerthAnswers();
    await waitFor(
      'the generated webhooks',
      async () => (await world.create(pod('team', 'p', { gpus: 1 }), DRY_RUN)).object?.metadata.annotations,
    );
    await underLoad(t, async () => {
      mount(second);
      await eventually(t, async () => (await served(replica)).subject.CN, 'second', 'the new certificate');
      mount({ cert: first.cert, key: second.key });
      await waitFor('the complaint', () => replica.process.log.includes('keeping the last good one'));
      t.equal((await served(replica)).subject.CN, 'second');
    });
    mount(first);
  },
);

await t.test(
  'helm uninstall leaves the grants and UsageRecords, and no gate, configuration or Secret',
  async (t) => {
    await world.enforce(plainProfile({ whenExhausted: 'Queue' }));
    const queued = pod('team', 'queued', { gpus: 9, gates: ['example.com/other'] });
    await world.mustCreate(queued);
    t.equal((await world.get(queued)).spec.schedulingGates.length, 2);
    await Promise.all(serving().map(stop));
    await release(t, 'upgrade');
    const record = await admin.create(USAGE_RECORDS, {
      apiVersion: 'berth.dev/v1alpha1',
      kind: 'UsageRecord',
      metadata: { name: '2020-01.00' },
      spec: { countedUntil: '2020-02-01T00:00:00Z' },
    });

    await admin.create(PAST_USE_RECORDS, {
      metadata: { name: 'gpu' },
      spec: { asOf: '2020-02-01T00:00:00Z', shares: [] },
    });

    const uninstalled = helm('uninstall', 'berth');
    const job = inBerth('batch/v1', 'Job', 'berth-uninstall');
    const jobPod = await waitFor('the Job', async () =>
      (await world.pods('berth-system')).find(({ metadata }) => metadata.name.startsWith('berth-uninstall')),
    );
    t.match(await run(await commandOf(job)), { code: 0, stdout: 'Lifted the gate of 1 pod' });
    t.equal((await world.get(DEPLOYMENT)).spec.replicas, 0);
    await world.patch(
      pod('berth-system', jobPod.metadata.name),
      { status: { phase: 'Succeeded' } },
      'status',
    );
    t.equal((await uninstalled).code, 0);

    t.strictSame((await world.get(queued)).spec.schedulingGates, [{ name: 'example.com/other' }]);
    const kinds =
      'crd,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingwebhookconfigurations,leases,roles,sa,deploy,jobs,svc,pdb';
    const left = async () =>
      (await world.kubectl(['get', kinds, '-n', 'berth-system', '-o', 'name'])).stdout
        .split('\n')
        .filter((name) => name.includes('berth'));
    const crds = KINDS.map((kind) => `customresourcedefinition.apiextensions.k8s.io/${resourceName(kind)}`);
    await eventually(t, left, crds.sort());
    t.match(await admin.list(GRANTS), [{ metadata: { name: 'team' } }]);
    t.strictSame(await admin.list(USAGE_RECORDS), [record]);
    t.strictSame(await admin.list(PAST_USE_RECORDS), []);
    t.strictSame(await admin.list(SECRETS, { namespace: 'berth-system' }), []);
  },
);

await t.test('a new install takes over the kept CRDs, and the values of crds let them go', async (t) => {
  const crdsAfter = async (crds, expected) => {
    await release(t, 'install', { crds });
    t.equal((await admin.list(USAGE_RECORDS)).length, 1);
    t.equal((await helm('uninstall', 'berth', '--no-hooks')).code, 0);
    await eventually(t, async () => (await world.kubectl(['get', 'crd', '-o', 'name'])).stdout, expected);
  };
  await crdsAfter({ keep: false }, 'customresourcedefinition.apiextensions.k8s.io/usagerecords.berth.dev\n');
  await crdsAfter({ keep: false, deleteUsageRecords: true }, '');
});
