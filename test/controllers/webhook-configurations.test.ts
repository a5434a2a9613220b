import t from 'tap';
import { probeWarning } from '../../src/admission/admit.ts';
import { DEVICE_PROFILES } from '../../src/api/device-profile.ts';
import { DEFAULT_INSTALLATION, exemptNamespaces } from '../../src/api/names.ts';
import { generatedName } from '../../src/api/permissions.ts';
import { MUTATING_CONFIGURATIONS, typeMetaOf, VALIDATING_CONFIGURATIONS } from '../../src/api/resource.ts';
import { WebhookConfigurationController } from '../../src/controllers/webhook-configurations.ts';
import { claimPolicy, localityPolicy, nicProfile, plainProfile, registration } from '../builders.ts';
import { leaderWith } from '../in-memory-leader.ts';

const KINDS = [MUTATING_CONFIGURATIONS, VALIDATING_CONFIGURATIONS];
const nameOf = (kind) => generatedName(kind, 'berth');
const APPLIES = KINDS.map((kind) => `apply ${kind.plural} ${nameOf(kind)}`);
const DELETE_FORMER = 'delete mutatingwebhookconfigurations berth-generated';
const PROBE = 'create resourcegrants (dry run)';
const ANSWERS = KINDS.map(({ plural }) => probeWarning(plural));
const MAPS = [registration('maps'), claimPolicy('maps', 'v1 ConfigMap', { maps: 1 })];

const fromChart = (caBundle = 'first') =>
  KINDS.map((kind) => ({
    ...typeMetaOf(kind),
    metadata: { name: 'berth', uid: kind.plural },
    webhooks: [{ name: 'fixed.berth.dev', clientConfig: { url: 'https://berth.invalid/x', caBundle } }],
  }));

function setUp(...objects) {
  const leader = leaderWith(...objects);
  leader.client.warnings = ANSWERS;
  const controller = new WebhookConfigurationController(leader);
  const generated = () => KINDS.map((kind) => leader.stored(kind, nameOf(kind)));
  const names = () => generated().map(({ webhooks }) => webhooks.map(({ name }) => name));
  return { ...leader, controller, generated, names, reconcile: () => leader.reconcile(controller) };
}

t.test("the generated configurations call where the chart's do, and are owned by them", async (t) => {
  const { reconcile, generated } = setUp(...fromChart(), ...MAPS);
  t.strictSame(await reconcile(), [...APPLIES, PROBE, DELETE_FORMER]);
  const calls = (path) => ({ caBundle: 'first', url: `https://berth.invalid/${path}` });
  t.strictSame(
    generated().map(({ webhooks }) => webhooks.map(({ name, clientConfig }) => [name, clientConfig])),
    [
      [
        ['changed-jobs.berth.dev', calls('mutate')],
        ['probe.berth.dev', calls('probe/mutatingwebhookconfigurations')],
      ],
      [
        ['configmaps.berth.dev', calls('validate')],
        ['probe.berth.dev', calls('probe/validatingwebhookconfigurations')],
      ],
    ],
  );
  t.strictSame(
    generated().map(({ metadata }) => metadata.ownerReferences),
    KINDS.map((kind) => [{ ...typeMetaOf(kind), name: 'berth', uid: kind.plural }]),
  );
});

t.test('a policy is in force a second after both configurations answer a probe', async (t) => {
  const { reconcile, controller, client, clock, view } = setUp(...fromChart(), ...MAPS);
  client.warnings = ANSWERS.slice(1);
  await reconcile();
  t.strictSame([...controller.inForce], [], 'one has answered');
  client.warnings = ANSWERS;
  void controller.reconcile();
  await clock.advance(999);
  t.strictSame([client.writes, [...controller.inForce]], [[PROBE], []], 'both have');
  await clock.advance(1);
  t.strictSame([...controller.inForce], [view.policies.claimPolicies.get('ConfigMap')[0].revision]);
});

/** Runs the controller until it rests. `show` sends an event to the watch that selects an object. */
async function watching() {
  const leader = setUp(...fromChart(), ...MAPS);
  const watches = new Map();
  Object.assign(leader.client, {
    forEach: async () => '1',
    watch: ({ kind }, { query }, { event }) =>
      new Promise(() => watches.set(`${kind} ${query.fieldSelector}`, event)),
  });
  leader.start(leader.controller);
  await leader.clock.advance(5000);
  leader.client.writes.length = 0;
  const show = (object) =>
    watches.get(`${object.kind} metadata.name=${object.metadata.name}`)({ type: 'MODIFIED', object });
  return { ...leader, show };
}

t.test('the configurations are not read again while nothing changes', async (t) => {
  const { client, clock } = await watching();
  const requests = [];
  client.fault = (line) => void requests.push(line);
  await clock.advance(600_000);
  t.strictSame([requests, clock.timers.size], [[], 0]);
});

t.test('an edit is undone and a new caBundle is copied as soon as a watch shows it', async (t) => {
  const cases = [
    ['an edit', (cluster, [, own]) => cluster.store({ ...own, webhooks: [] }), [APPLIES[1], PROBE]],
    ['a deletion', (cluster, [own]) => (cluster.remove(own), own), [APPLIES[0], PROBE]],
    [
      'a new caBundle',
      (cluster) => fromChart('next').map((one) => cluster.store(one))[1],
      [...APPLIES, PROBE],
    ],
  ];
  for (const [what, change, expected] of cases) {
    const { client, cluster, clock, generated, show } = await watching();
    show(change(cluster, generated()));
    await clock.advance(100);
    t.strictSame(client.writes, expected, what);
  }
});

t.test('bindings are intercepted exactly while there is a LocalityPolicy', async (t) => {
  const { reconcile, cluster, names } = setUp(...fromChart(), plainProfile(), nicProfile());
  const intercepted = async () => (await reconcile(), names()[0].includes('bindings.berth.dev'));
  t.equal(await intercepted(), false);
  cluster.store(localityPolicy());
  t.equal(await intercepted(), true);
  cluster.remove(localityPolicy());
  t.equal(await intercepted(), false);
});

t.test("or an enforcing profile with levels, and then only in that profile's namespaces", async (t) => {
  const topology = [{ name: 'rack', nodeLabel: 'example.com/rack' }];
  const ofTeam = (team) => ({ topology, namespaceSelector: { matchLabels: { team } } });
  const exempt = {
    key: 'kubernetes.io/metadata.name',
    operator: 'NotIn',
    values: exemptNamespaces(DEFAULT_INSTALLATION),
  };
  const other = { extendedResources: ['example.com/tpu'], deviceClasses: undefined, drivers: undefined };
  for (const [what, objects, expected] of [
    ['under Warn', [plainProfile({ topology, whenExhausted: 'Warn' })], undefined],
    ['no levels', [plainProfile({ topology: [] })], undefined],
    ['one profile', [plainProfile(ofTeam('a'))], { matchLabels: { team: 'a' }, matchExpressions: [exempt] }],
    [
      'two selectors',
      [plainProfile(ofTeam('a')), plainProfile({ ...ofTeam('b'), ...other }, 'tpu')],
      { matchExpressions: [{ key: 'team', operator: 'Exists' }, exempt] },
    ],
    [
      'with a LocalityPolicy',
      [plainProfile(ofTeam('a')), nicProfile(), localityPolicy()],
      { matchExpressions: [exempt] },
    ],
  ]) {
    const { reconcile, stored } = setUp(...fromChart(), ...objects);
    await reconcile();
    const { webhooks } = stored(MUTATING_CONFIGURATIONS, 'zzzzzzzzzzzzzzzz-berth');
    t.strictSame(
      webhooks.find(({ name }) => name === 'bindings.berth.dev')?.namespaceSelector,
      expected,
      what,
    );
  }
});

t.test('nothing is written from a partial view, or after leadership is lost', async (t) => {
  const undiscover = ({ view }) => (view.kinds.get('ConfigMap').served = undefined);
  const cases = [
    ['profiles cannot be watched', ({ breakWatch }) => breakWatch(DEVICE_PROFILES.key), []],
    ['a trigger kind is yet to be discovered', undiscover, []],
    ['unless its API is down', (leader) => (undiscover(leader), leader.breakWatch('ConfigMap')), APPLIES],
    ['leadership is lost', ({ resign }) => resign(), []],
  ];
  for (const [what, arrange, expected] of cases) {
    const leader = setUp(...fromChart(), ...MAPS);
    arrange(leader);
    t.strictSame(
      (await leader.reconcile()).filter((line) => line.startsWith('apply')),
      expected,
      what,
    );
  }
});

t.test("without the chart's configurations nothing is in force, and it says what is missing", async (t) => {
  const { reconcile, controller, cluster } = setUp(...fromChart(), ...MAPS);
  await reconcile();
  for (const one of fromChart()) cluster.remove(one);
  t.strictSame(
    [await reconcile(), [...controller.inForce], controller.waitingFor],
    [[], [], 'the webhook configurations named berth, which the chart installs'],
  );
});
