// Rules that keep a group whole, in the narrow moments that a random run meets only now and then.
import t from 'tap';
import { grantedCondition, QUOTA_CLAIMS } from '../../src/api/quota-claim.ts';
import { liftGate } from '../../src/controllers/queue/releasing.ts';
import { gpuProfile, grant, ON_H100, reservation } from '../builders.ts';
import { fleet } from '../cluster.ts';
import { apiError } from '../in-memory-leader.ts';
import { member, members, queueWith, single, teamWith } from './in-memory-queue.ts';

const failGrants = ({ client }) =>
  (client.fault = (line) => line.startsWith('update resourceclaims/status') && apiError(500));

t.test('the hold of a grant that was never stored does not start a group', async (t) => {
  const queue = queueWith(...teamWith(2));
  await queue.add(...members('g', 2));
  failGrants(queue);
  await queue.settle();
  const [{ name }] = queue.view.quotaClaims.ofGroups;
  const held = { target: 'Group.berth.dev/a/g', holder: `${QUOTA_CLAIMS.key}/a/${name}` };
  const { tallyWithHolds } = queue.ledger;
  queue.ledger.tallyWithHolds = (account) => {
    const tally = tallyWithHolds(account);
    tally.raise(held, 2000n);
    return tally;
  };
  await queue.after(5000);
  t.strictSame(queue.waiting(), ['g0', 'g1']);
});

t.test('a new leader grants the claim that the last one left', async (t) => {
  const queue = queueWith(...teamWith(2));
  await queue.add(...members('g', 2));
  failGrants(queue);
  await queue.settle();
  queue.changeLeader();
  queue.client.fault = () => undefined;
  t.notMatch((await queue.settle()).join(), /(create|delete) resourceclaims/);
  t.strictSame([queue.claims(), queue.waiting()], [[2], []]);
});

t.test('a member that can be steered leaves the prepaid room of a model to one that cannot', async (t) => {
  for (const isEdited of [false, true]) {
    const limits = grant('a', { gpu: 2, 'gpu/h100': 1 });
    const queue = queueWith(gpuProfile({ whenExhausted: 'Queue' }), limits, ...fleet());
    await queue.add(member('g', 2, 'free', { priority: 10 }), member('g', 2, 'pinned', ON_H100));
    await queue.planOnce();
    if (isEdited) queue.cluster.store(queue.get('pinned'));
    await queue.settle();
    t.strictSame(queue.waiting(), [], isEdited ? 'edited since the grant' : 'as it was');
  }
});

t.test('a claim that is still being shrunk prepays no pod of a group that restarts whole', async (t) => {
  const queue = queueWith(...teamWith(2));
  const { client, cluster, get } = queue;
  await queue.add(...members('g', 2));
  await queue.settle();
  const { update } = client;
  client.update = (...args) =>
    new Promise((resolve) => queue.clock.after(1000, resolve)).then(() => update(...args));
  queue.end('g0', 'Succeeded');
  await queue.planOnce();
  cluster.remove(get('g1'));
  await queue.add(member('g', 2, 'again'));
  await queue.planOnce();
  await queue.settle();
  t.strictSame([queue.claims(), queue.waiting()], [[], ['again']]);
});

t.test('a claim that is stored after its pods have gone does not start their replacement', async (t) => {
  const queue = queueWith(...teamWith(2));
  const { client, clock, cluster, get } = queue;
  await queue.add(...members('g', 2));
  const { create } = client;
  client.create = (...args) =>
    new Promise((resolve) => clock.after(1000, resolve)).then(() => create(...args));
  await queue.planOnce();
  for (const name of ['g0', 'g1']) cluster.remove(get(name));
  await queue.add(member('g', 2, 'again'));
  await clock.advance(1000);
  t.strictSame(queue.claims(), [2], 'the claim is newer than the replacement');
  await queue.settle();
  t.strictSame([queue.claims(), queue.waiting()], [[], ['again']]);
});

t.test('a member that is released and fails between two plans keeps its room', async (t) => {
  const queue = queueWith(...teamWith(2));
  await queue.add(...members('g', 2), single('rival'));
  await queue.planOnce();
  await queue.planOnce();
  t.strictSame(queue.waiting(), ['rival']);
  queue.end('g1', 'Failed');
  await queue.settle();
  t.strictSame([queue.claims(), queue.waiting()], [[2], ['rival']]);
});

t.test('a replacement takes only its own part of the room that a new leader keeps', async (t) => {
  const queue = queueWith(...teamWith(3));
  await queue.add(...members('g', 3), single('rival'));
  await queue.settle();
  for (const name of ['g1', 'g2']) queue.end(name, 'Failed');
  queue.changeLeader();
  await queue.settle();
  await queue.add(member('g', 3, 'again'));
  await queue.settle();
  t.strictSame([queue.claims(), queue.waiting()], [[3], ['rival']]);
});

t.test('a leader whose view of pods is older than a claim leaves that claim alone', async (t) => {
  const first = queueWith(...teamWith(2));
  await first.add(...members('g', 2));
  await first.planOnce();
  const [{ name }] = first.view.quotaClaims.ofGroups;
  const behind = queueWith(...teamWith(2));
  behind.view.kinds.get(QUOTA_CLAIMS.key).upsert(first.stored(QUOTA_CLAIMS, name, 'a'));
  t.strictSame(await behind.settle(), []);
});

t.test('lifting a gate that has gone already is a conflict, and not a refusal', async (t) => {
  const queue = queueWith(...teamWith(1));
  await queue.add(single('p'));
  const seen = queue.get('p');
  queue.cluster.store(single('p'));
  await t.rejects(liftGate(queue.client, seen), { code: 409 });
});

t.test('a group keeps its claim though every member is edited after the grant', async (t) => {
  const queue = queueWith(...teamWith(2));
  await queue.add(...members('g', 2));
  await queue.planOnce();
  for (const name of ['g0', 'g1']) queue.cluster.store(queue.get(name));
  t.notMatch((await queue.settle()).join(), /delete resourceclaims/);
  t.strictSame([queue.claims(), queue.waiting()], [[2], []]);
});

t.test('a group that is partly prepaid is told what it still lacks', async (t) => {
  const claim = reservation('a', 'r', { gpu: 2 });
  claim.spec.resourceRef = { apiGroup: 'berth.dev', kind: 'Group', name: 'g' };
  claim.status = { conditions: [grantedCondition('reserved')] };
  const queue = queueWith(...teamWith(4, claim, single('holder', 2)));
  await queue.add(...members('g', 3));
  await queue.settle();
  t.match(queue.newEvents().join(), /requested 1, used 4, limited 4; its other 2 is already held for it;/);
});

t.test('the later pods of started groups go by priority, whether or not they can be steered', async (t) => {
  const queue = queueWith(
    gpuProfile({ whenExhausted: 'Queue' }),
    grant('a', { gpu: 5, 'gpu/h100': 8 }),
    ...fleet(),
  );
  await queue.add(...members('x', 2), ...members('y', 2), single('holder'));
  await queue.settle();
  await queue.after(5000);
  await queue.add(member('x', 2, 'urgent', { priority: 1000 }), member('y', 2, 'pinned', ON_H100));
  queue.end('holder', 'Succeeded');
  await queue.after(1000);
  t.strictSame(queue.waiting(), ['pinned']);
});
