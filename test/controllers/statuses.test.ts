import t from 'tap';
import { GRANTS } from '../../src/api/resource-grant.ts';
import { statusController } from '../../src/controllers/statuses.ts';
import { UngovernedCounter } from '../../src/controllers/ungoverned.ts';
import { refOf } from '../../src/offline/cluster.ts';
import {
  claimPolicy,
  configMap,
  grant,
  localityPolicy,
  plainProfile,
  registration,
  workloadPolicy,
} from '../builders.ts';
import { apiError, leaderWith, RBAC_DENIAL } from '../in-memory-leader.ts';
import { poolGrant, sharingSpec } from '../sharing/builders.ts';

const CALLED = { inForce: { has: () => true } };
const NOT_CALLED = { inForce: new Set(), waitingFor: 'a probe' };
const policy = (spec?, maps = 1) => claimPolicy('maps', 'v1 ConfigMap', { maps }, spec);
const statuses = (leader, webhooks, evictionRight) =>
  statusController(leader, webhooks, evictionRight, new UngovernedCounter(leader), { statusOf() {} });

function setUp(...objects) {
  const leader = leaderWith(registration('maps'), ...objects);
  const statusOf = (object) => leader.cluster.get(refOf(object)).status;
  const conditionsOf = (object) =>
    statusOf(object)
      ?.conditions.map(({ type, status, reason, message }) => `${type}=${status} ${reason}: ${message}`)
      .join();
  const reconcile = (controller = statuses(leader, CALLED, {})) => leader.reconcile(controller);
  return { ...leader, statusOf, conditionsOf, reconcile };
}

t.test('Ready is true only for what is in force, and otherwise gives the cause', async (t) => {
  const cases = [
    ['a policy in force', policy(), {}, 'True Ready: in force'],
    ['one that is not called yet', policy(), { webhooks: NOT_CALLED }, 'False Syncing: waiting for a probe'],
    ['a registration needs no webhook', registration('r'), { webhooks: NOT_CALLED }, 'True Ready: in force'],
    ['a disabled policy', policy({ disabled: true }), {}, 'False Disabled: spec.disabled is true'],
    [
      'a missing profile',
      localityPolicy(),
      {},
      'False ValidationFailed: there is no DeviceProfile named "gpu"',
    ],
    [
      'a trigger that is not served',
      policy(),
      { arrange: ({ view }) => view.kinds.get('ConfigMap').setServed(null) },
      'False ValidationFailed: the cluster does not serve ConfigMap in v1; the policy starts when it does',
    ],
    [
      'a trigger whose watch fails',
      policy(),
      { arrange: ({ breakWatch }) => breakWatch('ConfigMap', apiError(500, 'down', 'list', 'configmaps')) },
      'False Syncing: cannot list configmaps: down',
    ],
    [
      'a profile whose pods may not be listed',
      plainProfile(),
      { arrange: ({ breakWatch }) => breakWatch('Pod', apiError(403, RBAC_DENIAL)) },
      'False MissingPermission: not permitted to list pods; add the rule {apiGroups: [""], resources: [pods], verbs: [get, list, watch]} to its role',
    ],
  ];
  for (const [what, object, { arrange, webhooks = CALLED }, expected] of cases) {
    const leader = setUp(object);
    arrange?.(leader);
    await leader.reconcile(statuses(leader, webhooks, {}));
    t.equal(leader.conditionsOf(object), `Ready=${expected}`, what);
  }
});

t.test('a WorkloadPolicy with a time limit that evicts is Ready only if Berth may evict', async (t) => {
  const cases = [
    [{ maxPendingTime: '5m' }, true, /^Ready=True/],
    [{ maxPendingTime: '5m' }, undefined, /^Ready=False Syncing: .* whether Berth may evict/],
    [{ maxPendingTime: '5m' }, false, /^Ready=False MissingPermission: .* rbac\.evictPods/],
    [{ maxIncompleteTime: '5m' }, false, /^Ready=False MissingPermission: maxIncompleteTime is not enforced/],
    [{ maxRunTime: '5m' }, false, /^Ready=True/],
  ];
  for (const [spec, isGranted, expected] of cases) {
    const limits = workloadPolicy('limits', spec);
    const leader = setUp(limits);
    await leader.reconcile(statuses(leader, CALLED, { isGranted }));
    t.match(leader.conditionsOf(limits), expected, `${Object.keys(spec)}, and the right is ${isGranted}`);
  }
});

t.test('a profile with sharing says if Berth may not evict, and if the shares exceed the pool', async (t) => {
  const profile = plainProfile(sharingSpec());
  const leader = setUp(profile, grant('a', { gpu: 2 }), poolGrant({ gpu: 1 }));
  await leader.reconcile(statuses(leader, CALLED, { isGranted: false }));
  t.match(leader.conditionsOf(profile), /^Ready=False MissingPermission: .* rbac\.evictPods/);
  t.match(
    leader.conditionsOf(profile),
    /SharesFit=False SharesExceedPool: Cluster all, gpu has 1 for shares of 2/,
  );
});

t.test('without the right to delete pods, a profile with sharing is in force only in part', async (t) => {
  const [profile, limits] = [plainProfile(sharingSpec()), workloadPolicy('limits', { maxPendingTime: '5m' })];
  for (const [mayDelete, expected] of [
    [true, /^Ready=True Ready: in force,SharesFit/],
    [
      false,
      /^Ready=True Ready: in force, but maxProtectionTime is not enforced.* delete on pods and patch on pods\/status/,
    ],
  ]) {
    const leader = setUp(profile, limits);
    await leader.reconcile(statuses(leader, CALLED, { isGranted: true, mayDelete }));
    t.match(leader.conditionsOf(profile), expected);
    t.equal(leader.conditionsOf(limits), 'Ready=True Ready: in force');
  }
});

t.test('a status is written only when it changes', async (t) => {
  const { reconcile, clock } = setUp(policy(), grant('a', { maps: 1 }));
  t.strictSame((await reconcile()).sort(), [
    'update claimcreationpolicies/status maps',
    'update resourcegrants/status a',
    'update resourceregistrations/status maps',
  ]);
  await clock.advance(60_000);
  t.strictSame(await reconcile(), []);
});

t.test('a new leader leaves a Ready policy so for 30 s while it probes, unless it was edited', async (t) => {
  const [kept, edited] = [policy(), claimPolicy('edited', 'v1 ConfigMap', { maps: 1 })];
  const leader = setUp(kept, edited);
  await leader.reconcile();
  leader.cluster.store({ ...edited, status: leader.statusOf(edited) });
  const successor = statuses(leader, NOT_CALLED, {});
  await leader.clock.advance(29_999);
  t.strictSame(await leader.reconcile(successor), ['update claimcreationpolicies/status edited']);
  await leader.clock.advance(1);
  await leader.reconcile(successor);
  t.equal(leader.conditionsOf(kept), 'Ready=False Syncing: waiting for a probe');
});

t.test('failedObjects counts the stored objects on which an expression fails', async (t) => {
  const sized = policy({}, '{{ trigger.data.size }}');
  const maps = [configMap('a', 'x'), configMap('a', 'y'), configMap('a', 'z', { size: '1' })];
  const { reconcile, statusOf, cluster } = setUp(sized, ...maps);
  await reconcile();
  t.equal(statusOf(sized).failedObjects, 2);
  for (const one of maps) cluster.remove(one);
  await reconcile();
  t.equal(statusOf(sized).failedObjects, 0);
});

t.test('a grant is Active from notBefore, up to but not at notAfter', async (t) => {
  const [notBefore, notAfter] = ['2030-01-01T00:01:00Z', '2030-01-01T00:02:00Z'];
  const timed = grant('a', { maps: 1 }, { notBefore, notAfter });
  const leader = setUp(timed);
  const { conditionsOf, clock } = leader;
  leader.start(statuses(leader, CALLED, {}));
  for (const [delay, expected] of [
    [59_999, `Active=False NotYetValid: starts at ${notBefore}`],
    [1, `Active=True GrantActive: counts until ${notAfter}`],
    [60_000, `Active=False Expired: ended at ${notAfter}`],
  ]) {
    await clock.advance(delay);
    t.equal(conditionsOf(timed), expected);
  }
});

t.test('a grant is not called invalid until the view has every type', async (t) => {
  const misspelt = grant('a', { map: 1 });
  const { reconcile, conditionsOf, breakWatch } = setUp(misspelt);
  const mend = breakWatch('ResourceRegistration.berth.dev');
  await reconcile();
  t.equal(conditionsOf(misspelt), undefined);
  mend();
  await reconcile();
  t.equal(
    conditionsOf(misspelt),
    'Active=False ValidationFailed: no DeviceProfile or ResourceRegistration registers the type "map"; did you mean "maps"?',
  );
});

t.test('a grant to a consumer kind that looks misspelt says so', async (t) => {
  const leader = leaderWith(plainProfile(), grant('a', { gpu: 1 }, { kind: 'Teem' }));
  await leader.reconcile(statuses(leader, { inForce: new Set() }, {}));
  t.match(
    leader.stored(GRANTS, 'a').status.conditions[0].message,
    /, but nothing charges a consumer of the kind "Teem"; did you mean "Team"/,
  );
});
