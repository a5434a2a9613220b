// Under `Deny`, what the leader's plan keeps for a waiting group is refused to later pods.
import t from 'tap';
import { parseKeptRoom } from '../../../src/api/kept-room.ts';
import { keptRoomController } from '../../../src/controllers/kept-room.ts';
import { grantOffline } from '../../../src/offline/check/queue.ts';
import { simulatedNode } from '../../../src/sandbox/fleet.ts';
import {
  draClaim,
  GPU,
  gpuProfile,
  gpus,
  grant,
  inGroup,
  namespace,
  ON_H100,
  plainProfile,
  pod,
  range,
  reservation,
  withPriority,
  workloadPolicy,
} from '../../builders.ts';
import { fleet, verdictOf } from '../../cluster.ts';
import { member, members, queueWith, single } from '../../queue/in-memory-queue.ts';
import { poolGrant, preemptible, sharingSpec, TEAM_THEN_POOL } from '../../sharing/builders.ts';

const LEASE = 15_000;

function setUp(...objects) {
  const queue = queueWith(...objects);
  let text;
  const controller = keptRoomController(queue, queue.controller(), (published) => (text = published));
  return Object.assign(queue, {
    published: () => text,
    /** Creates objects, plans, and passes the result on as a renewal of the Lease would. */
    async submit(...added) {
      await queue.add(...added);
      await queue.settle();
      await controller.reconcile();
      queue.view.waitingUnderDeny.keepForGroups(parseKeptRoom(text), LEASE);
    },
    verdict: async (object) => verdictOf(await queue.cluster.apply(object, { dryRun: true })),
  });
}

/** Of a limit of 4, one pod holds 2, and a group of 3 waits. */
async function withWaitingGroup(...objects) {
  const queue = setUp(...(objects.length > 0 ? objects : [plainProfile()]), grant('a', { gpu: 4 }));
  await queue.submit(single('runs', 2));
  await queue.submit(...members('g', 3));
  return queue;
}

const KEPT =
  '403 exceeded quota: Team a, gpu: requested 1, used 2, limited 4; 2 more is kept for group g, which waits to start all its pods at once; largest holders in a: Pod runs (2)';

const CRITICAL = { priorityClassName: 'system-node-critical', priority: 2_000_001_000 };

const SHARING = [
  plainProfile(sharingSpec({}, { whenExhausted: 'Deny' })),
  poolGrant({ gpu: 6 }),
  grant('a', { 'gpu/preemptible': 8 }, { name: 'borrowing' }),
];

t.test('a later pod is refused, and the group starts once the room is free', async (t) => {
  const cases = [
    ['plain', [plainProfile()]],
    ['Fixed', [plainProfile({ nodePool: 'Fixed' }), simulatedNode('n', {}, { [GPU]: 8 })]],
    ['sharing', SHARING],
    [
      'Deny by policy',
      [plainProfile({ whenExhausted: 'Queue' }), workloadPolicy('all', { whenExhausted: 'Deny' })],
    ],
  ];
  for (const [what, objects] of cases) {
    const queue = await withWaitingGroup(...objects);
    t.equal(await queue.verdict(single('later')), KEPT, what);
    queue.cluster.remove(queue.get('runs'));
    t.equal(await queue.verdict(single('later')), 'ok', 'what the group does not need is free');
    t.match(await queue.verdict(single('later', 2)), /^403 .*used 0, limited 4; 3 more is kept for group g/);
    await queue.settle();
    t.strictSame([queue.waiting(), await queue.verdict(single('later'))], [[], 'ok'], 'it counts once');
  }
});

t.test('who else is refused', async (t) => {
  const queue = await withWaitingGroup(plainProfile(), namespace('other', { team: 'a' }));
  const cases = [
    ['a pod with a node', single('p', 1, { nodeName: 'n' }), /^403 .*kept for group g/],
    ['a DRA claim', draClaim('a', 'c', [gpus(1)]), /^403 .*kept for group g/],
    [
      'a pod of another namespace',
      pod('other', 'p', { gpus: 1 }),
      /kept for a group in another namespace, which waits to start all its pods at once$/,
    ],
    ['a pod of a higher priority', single('p', 1, { priority: 1 }), /^ok$/],
    ['a pod of a system class', single('p', 1, CRITICAL), /^403 .*kept for group g/],
    [
      'a pod with berth.dev/priority',
      single('p', 1, { metadata: withPriority(9) }),
      /^403 .*kept for group g/,
    ],
    ['a further pod of the group', member('g', 3, 'g3'), /^ok$/],
    ['a pod of another group', member('h', 1, 'h0'), /^ok$/],
  ];
  for (const [what, object, verdict] of cases) t.match(await queue.verdict(object), verdict, what);
  t.equal(
    await (await withWaitingGroup(...SHARING)).verdict(preemptible('a', 'p')),
    'ok',
    'a preemptible pod',
  );
});

t.test("between teams, only a class that is not a system one passes a group's room", async (t) => {
  const ofGroup = (priority, spec = {}) =>
    range(3).map((i) => single(`g${i}`, 1, { metadata: withPriority(priority, inGroup('g', 3)), ...spec }));
  const sharingLimit = async (...groups) => {
    const queue = setUp(
      plainProfile({ consumers: TEAM_THEN_POOL }),
      namespace('b', { team: 'b' }),
      ...['a', 'b'].map((team) => grant(team, { gpu: 9 })),
      poolGrant({ gpu: 3 }),
    );
    await queue.submit(single('runs', 2));
    await queue.submit(...groups);
    return (options) => queue.verdict(pod('b', 'later', { gpus: 1, ...options }));
  };
  const REFUSED = /^403 .*Cluster all, gpu: .*kept for a group in another namespace/;
  const behindPlain = await sharingLimit(...ofGroup(-5));
  t.match(await behindPlain({ metadata: withPriority(9) }), REFUSED);
  t.match(await behindPlain(CRITICAL), REFUSED);
  t.equal(await behindPlain({ priority: 1 }), 'ok');

  const behindCritical = await sharingLimit(...ofGroup(9, CRITICAL));
  t.equal(await behindCritical({ priority: 1 }), 'ok', "nor does either raise a group's own place");
});

t.test('a group that went ahead within its team does not hide the room of a higher class', async (t) => {
  const queue = setUp(plainProfile(), grant('a', { gpu: 3 }));
  await queue.submit(single('runs', 2));
  await queue.submit(
    ...range(3).map((i) => single(`g${i}`, 1, { metadata: withPriority(100, inGroup('g', 3)) })),
    ...range(3).map((i) => member('h', 3, `h${i}`, { priority: 10 })),
  );
  t.strictSame(
    parseKeptRoom(queue.published()).map(({ pod }) => pod),
    ['g0', 'h0'],
  );
  t.match(await queue.verdict(single('later', 1, { priority: 5 })), /^403 .*kept for group h/);
});

t.test('a reservation is not kept from its pod, and counts towards its group', async (t) => {
  const reserving = async (limit, claim) => {
    const queue = setUp(plainProfile(), grant('a', { gpu: limit }));
    await grantOffline(queue.cluster, (await queue.cluster.apply(claim)).object);
    await queue.submit(single('runs', 2), ...members('g', 3));
    return queue;
  };
  const forPod = await reserving(4, reservation('a', 'r', { gpu: 1 }, 'prepaid'));
  t.equal(await forPod.verdict(single('prepaid')), 'ok');
  t.match(await forPod.verdict(single('later')), /^403 .*used 3, limited 4; 1 more is kept/);

  const claim = reservation('a', 'r', { gpu: 1 }, 'g');
  claim.spec.resourceRef = { apiGroup: 'berth.dev', kind: 'Group', name: 'g' };
  const forGroup = await reserving(4, claim);
  t.strictSame(Object.values(parseKeptRoom(forGroup.published())[0].amounts), [2]);
});

t.test('a group that cannot start keeps nothing', async (t) => {
  const gated = range(3).map((i) => member('g', 3, `g${i}`, { gates: ['example.com/other'] }));
  const large = [member('g', 1, 'g0', { gpus: 3 })];
  const cases = [
    ['it lacks a pod', [plainProfile()], members('g', 3).slice(1)],
    ['it is past its limit', [plainProfile()], members('g', 5)],
    ["it has another tool's gate", [plainProfile()], gated],
    [
      'no node could hold it',
      [plainProfile({ nodePool: 'Fixed' }), simulatedNode('n', {}, { [GPU]: 2 })],
      large,
    ],
    [
      'it is preemptible',
      SHARING,
      range(3).map((i) => preemptible('a', `g${i}`, { gpus: 2, metadata: inGroup('g', 3) })),
    ],
  ];
  for (const [what, objects, group] of cases) {
    const queue = setUp(...objects, grant('a', { gpu: 4 }));
    await queue.submit(single('runs', 2));
    await queue.submit(...group);
    t.strictSame([queue.waiting().length, await queue.verdict(single('later'))], [group.length, 'ok'], what);
  }
});

t.test('it lapses with the group, and with the leader', async (t) => {
  const deleted = await withWaitingGroup();
  for (const name of ['g0', 'g1', 'g2']) deleted.cluster.remove(deleted.get(name));
  t.equal(await deleted.verdict(single('later')), 'ok', 'before the leader has said so');

  const queue = await withWaitingGroup();
  await queue.clock.advance(LEASE - 1);
  queue.view.kinds.get('Pod').bookmark(0n);
  t.equal(await queue.verdict(single('later')), KEPT);
  await queue.clock.advance(1);
  t.equal(await queue.verdict(single('later')), 'ok');
  queue.resign();
  t.equal(queue.published(), undefined);
});

t.test("a user at their own limit keeps none of the team's room", async (t) => {
  const consumers = [...plainProfile().spec.consumers, { kind: 'User', name: '{{ user }}' }];
  const queue = setUp(
    plainProfile({ consumers }),
    workloadPolicy('users', { user: '{{ trigger.metadata.labels.user }}' }),
    grant('a', { gpu: 4 }),
    grant('*', { gpu: 3 }, { kind: 'User', name: 'users' }),
  );
  const of = (user, one) => ({
    ...one,
    metadata: { ...one.metadata, labels: { ...one.metadata.labels, user } },
  });
  await queue.submit(of('ann', single('runs', 2)), ...members('g', 3).map((one) => of('ann', one)));
  t.equal(await queue.verdict(of('bob', single('later'))), 'ok');
  t.match(await queue.verdict(of('ann', single('later'))), /^403 .*User ann, gpu: .*kept for group g/);
});

t.test('a pod that can do without the model that is kept is steered off it', async (t) => {
  const queue = setUp(gpuProfile(), grant('a', { gpu: 16, 'gpu/h100': 4, 'gpu/a100': 8 }), ...fleet());
  await queue.submit(single('runs', 2, ON_H100), ...range(3).map((i) => member('g', 3, `g${i}`, ON_H100)));
  t.match(await queue.verdict(single('pinned', 1, ON_H100)), /^403 .*gpu\/h100: .*kept for group g/);
  const { lineItems } = await queue.cluster.apply(single('any'));
  const types = lineItems.flatMap(({ charges }) => charges.map(({ account }) => account.type));
  t.strictSame([types.includes('gpu'), types.includes('gpu/h100')], [true, false]);
  t.equal(await queue.verdict(single('critical', 1, CRITICAL)), 'ok', 'one of a system class is steered too');
  const unsteered = single('unsteered');
  t.match(verdictOf(await queue.cluster.apply(unsteered, { object: unsteered, dryRun: true })), /^403 /);
});

t.test('what is published is bounded', async (t) => {
  const groupsIn = (ns, count) =>
    range(count).map((i) => pod(ns, `g${i}`, { gpus: 1, metadata: inGroup(`g${i}`, 1) }));
  const few = setUp(plainProfile(), grant('a', { gpu: 2 }));
  await few.submit(single('runs', 2), ...groupsIn('a', 10));
  t.strictSame(
    parseKeptRoom(few.published()).map(({ pod }) => pod),
    ['g0', 'g1'],
    'by the limit',
  );

  const many = setUp(
    plainProfile(),
    grant('a', { gpu: 400 }),
    grant('z', { gpu: 1 }),
    namespace('z', { team: 'z' }),
  );
  await many.submit(
    single('runs', 400),
    pod('z', 'runs', { gpus: 1 }),
    ...groupsIn('a', 400),
    ...groupsIn('z', 1),
  );
  const kept = parseKeptRoom(many.published());
  t.ok(many.published().length <= 32_000 && kept.length > 200 && kept.length < 400, 'by its length');
  t.equal(kept.at(-1).namespace, 'z', 'in which each namespace has its turn');

  const queueing = await withWaitingGroup(plainProfile({ whenExhausted: 'Queue' }));
  t.equal(queueing.published(), undefined, 'and there is none where nothing is denied');
});
