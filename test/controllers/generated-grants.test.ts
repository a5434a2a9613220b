import t from 'tap';
import { GRANT_POLICIES } from '../../src/api/creation-policy.ts';
import { GRANTS } from '../../src/api/resource-grant.ts';
import { generatedGrantController } from '../../src/controllers/generated-grants.ts';
import { amounts, berth, configMap, grant, plainProfile } from '../builders.ts';
import { apiError, leaderWith } from '../in-memory-leader.ts';

const POLICY = berth(
  'GrantCreationPolicy',
  'orders',
  {
    trigger: { apiVersion: 'v1', kind: 'ConfigMap' },
    grant: {
      name: '{{ trigger.data.name }}',
      labels: { order: '{{ trigger.metadata.name }}' },
      consumer: { kind: 'Team', name: '{{ trigger.metadata.namespace }}' },
      allowances: amounts({ gpu: '{{ trigger.data.gpus }}' }),
    },
  },
  { uid: 'policy-uid' },
);
const order = (data = {}, name = 'o') => configMap('a', name, { name: 'gold', gpus: '2', ...data });
const [CREATE, UPDATE, DELETE] = ['create', 'update', 'delete'].map((verb) => `${verb} resourcegrants gold`);

function setUp(...objects) {
  const leader = leaderWith(plainProfile(), POLICY, ...objects);
  const controller = generatedGrantController(leader);
  const reconcile = async () =>
    (await leader.reconcile(controller)).map((line) => line.replace(/[0-9a-f]{12}$/, 'HASH'));
  return { ...leader, reconcile };
}

t.test('a trigger earns a grant that its policy owns, and that follows it', async (t) => {
  const { reconcile, stored, cluster } = setUp(order());
  t.strictSame(await reconcile(), [CREATE]);
  const { metadata, spec } = stored(GRANTS, 'gold');
  t.strictSame(
    [metadata.labels, metadata.ownerReferences, spec],
    [
      { order: 'o', 'berth.dev/auto-created': 'true' },
      [{ apiVersion: 'berth.dev/v1alpha1', kind: 'GrantCreationPolicy', name: 'orders', uid: 'policy-uid' }],
      grant('a', { gpu: 2 }).spec,
    ],
  );
  cluster.store(order({ gpus: '5' }));
  await reconcile();
  t.strictSame(stored(GRANTS, 'gold').spec, grant('a', { gpu: 5 }).spec);
});

t.test('each change costs only the writes that it needs, deletions first', async (t) => {
  const labelled = (own, labels) => ({ ...own, metadata: { ...own.metadata, labels } });
  const cases = [
    ['no change', () => {}, []],
    ['a new name', (c) => c.store(order({ name: 'lead' })), [DELETE, 'create resourcegrants lead']],
    ['the trigger goes', (c) => c.remove(order()), [DELETE]],
    ['the policy goes', (c) => c.remove(POLICY), [DELETE]],
    ['an expression fails', (c) => c.store(order({ gpus: 'many' })), [DELETE]],
    ['the grant is deleted', (c, own) => c.remove(own), [CREATE]],
    ['it is raised by hand', (c, own) => c.store({ ...own, spec: grant('a', { gpu: 9 }).spec }), [UPDATE]],
    ['it loses a label', (c, own) => c.store(labelled(own, { 'berth.dev/auto-created': 'true' })), [UPDATE]],
    ['it gains one', (c, own) => c.store(labelled(own, { ...own.metadata.labels, x: 'y' })), []],
  ];
  for (const [what, change, expected] of cases) {
    const { reconcile, cluster, stored } = setUp(order());
    await reconcile();
    change(cluster, stored(GRANTS, 'gold'));
    t.strictSame([await reconcile(), await reconcile()], [expected, []], what);
  }
});

t.test('a name that is taken stays with its owner, and the derived name is used', async (t) => {
  const derived = 'create resourcegrants configmap-o-HASH';
  for (const [what, other, expected] of [
    ['a hand-written grant', grant('b', { gpu: 1 }, { name: 'gold' }), [derived]],
    ['another trigger', order({}, 'earlier'), [CREATE, derived]],
  ]) {
    const { reconcile } = setUp(order(), other);
    t.strictSame([await reconcile(), await reconcile()], [expected, []], what);
  }
});

t.test('no grant is deleted while the view may lack its trigger or its policy', async (t) => {
  for (const kind of ['ConfigMap', GRANT_POLICIES.key, 'Namespace']) {
    const { reconcile, cluster, breakWatch } = setUp(order());
    await reconcile();
    const mend = breakWatch(kind);
    cluster.remove(order());
    t.strictSame(await reconcile(), [], kind);
    mend();
    t.strictSame(await reconcile(), [DELETE]);
  }
});

t.test('a grant is not created while the one that it replaces cannot be deleted', async (t) => {
  const { reconcile, cluster, client } = setUp(order());
  await reconcile();
  cluster.store(order({ name: 'lead' }));
  client.fault = (line) => line === DELETE && apiError(500);
  await t.rejects(reconcile(), { code: 500 });
  t.strictSame(client.writes, [DELETE]);
});
