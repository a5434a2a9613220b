// Priority within a team.
import t from 'tap';
import { gpuProfile, inGroup } from '../builders.ts';
import { nodes } from '../queue/placing.ts';
import { disruptionBudget, PREEMPTIBLE, preemptible } from './builders.ts';
import { firm, loans, NOTHING, poolWith, swap, withPriority } from './in-memory-pool.ts';

t.test("a unit evicts its team's lowest priority, after minRunTime", async (t) => {
  const pool = poolWith({ shares: [2], pool: 2 });
  await pool.run([preemptible('a', 'lowest', withPriority(-1))]);
  await pool.run([preemptible('a', 'low')]);
  t.strictSame(await pool.submit(preemptible('a', 'urgent', withPriority(5))), NOTHING);
  t.match(pool.waitOf('urgent'), { obstacle: { code: 'MinRunTime' } });
  t.strictSame(await pool.outcomeAfter(61_000), swap(['lowest'], 'urgent'));
});

t.test('it evicts no firm pod, no equal, and nothing of another team', async (t) => {
  const pool = poolWith({ shares: [2, 0], pool: 3 });
  await pool.run([firm('a', 'firm'), preemptible('a', 'equal', withPriority(5)), ...loans('b', 1)]);
  await pool.age();
  t.strictSame(await pool.submit(preemptible('a', 'urgent', withPriority(5))), NOTHING);
});

t.test('a PriorityClass alone evicts nothing', async (t) => {
  const pool = poolWith({ shares: [1], pool: 1 });
  await pool.run(loans('a', 1));
  await pool.age();
  t.strictSame(await pool.submit(preemptible('a', 'classy', { priority: 100 })), NOTHING);
});

t.test('it borrows what is idle rather than evict', async (t) => {
  const pool = poolWith({ shares: [1], pool: 2 });
  await pool.run(loans('a', 1));
  await pool.age();
  t.strictSame(await pool.submit(preemptible('a', 'urgent', withPriority(5))), swap([], 'urgent'));
});

t.test("it makes room under its team's cap on preemptible pods", async (t) => {
  for (const share of [0, 4]) {
    const pool = poolWith({ shares: [share], pool: 4, cap: 1 });
    await pool.run(loans('a', 1));
    await pool.age();
    t.strictSame(await pool.submit(preemptible('a', 'urgent', withPriority(5))), swap(['a0'], 'urgent'));
  }
});

t.test("its team's lower units do not refill the share that it waits for", async (t) => {
  const pool = poolWith({ shares: [2, 2], pool: 4 });
  await pool.run([...loans('a', 2), firm('b', 'full', 2)]);
  await pool.submit(preemptible('a', 'urgent', withPriority(5, { gpus: 2 })), preemptible('a', 'later'));
  t.strictSame(await pool.finish('a', 'a0'), NOTHING);
  t.notMatch(pool.reasonOf('later'), 'beyond the share');
  t.strictSame(await pool.outcomeAfter(61_000), swap(['a1'], 'urgent'));
});

t.test('one that would not fit even without them lets them have it', async (t) => {
  const pool = poolWith({ shares: [2, 2], pool: 4 });
  await pool.run([preemptible('a', 'higher', withPriority(9)), firm('b', 'full', 2)]);
  const pods = [preemptible('a', 'urgent', withPriority(5, { gpus: 2 })), preemptible('a', 'later')];
  t.strictSame(await pool.submit(...pods), swap([], 'later'));
});

t.test('a borrower cannot keep its loans young by raising priorities while an owner waits', async (t) => {
  const pool = poolWith({ shares: [2, 0], pool: 2 });
  await pool.run(loans('b', 1));
  await pool.age();
  await pool.run(loans('b', 1, withPriority(1), 'young'));
  t.strictSame(await pool.submit(firm('a', 'owner', 2), preemptible('b', 'newer', withPriority(2))), NOTHING);
  t.strictSame(await pool.outcomeAfter(61_000), swap(['b0', 'young0'], 'owner'));
});

t.test("an entitled unit takes another team's loan before its own team's lower pod", async (t) => {
  const pool = poolWith({ shares: [2, 0], pool: 3 });
  await pool.run([...loans('a', 1), preemptible('b', 'loan', { gpus: 2 })]);
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'owner', 1, withPriority(5))), swap(['loan'], 'owner'));
});

t.test('nor can one that is above its share only in the model that the owner waits for', async (t) => {
  const h100 = { nodeSelector: { 'nvidia.com/gpu.product': 'NVIDIA-H100-80GB-HBM3' } };
  const shares = [{ gpu: 2, 'gpu/h100': 2 }, { gpu: 2 }];
  const pool = poolWith({ shares, pool: { gpu: 4, 'gpu/h100': 2 }, profile: gpuProfile });
  await pool.run(loans('b', 1, h100));
  await pool.age();
  await pool.run(loans('b', 1, withPriority(1, h100), 'young'));
  t.strictSame(
    await pool.submit(firm('a', 'owner', 2, h100), preemptible('b', 'newer', withPriority(2, h100))),
    NOTHING,
  );
  t.match(pool.waitOf('owner'), { obstacle: { code: 'MinRunTime' } });
});

t.test('it evicts no more when firm pods have taken what keepFree held', async (t) => {
  const pool = poolWith({
    shares: [0, 2],
    pool: 4,
    sharing: { keepFree: [{ resourceType: 'gpu', amount: 2 }] },
  });
  await pool.run(loans('a', 2));
  await pool.run([firm('b', 'notebook', 2)]);
  await pool.age();
  t.match(await pool.submit(preemptible('a', 'urgent', withPriority(5))), {
    evicted: { length: 1 },
    released: ['urgent'],
  });
});

t.test('a PodDisruptionBudget never gives way to a priority, and none is promised to', async (t) => {
  const objects = [disruptionBudget('a', 'keep', PREEMPTIBLE, { allowed: 0 })];
  const pool = poolWith({ shares: [4], pool: 4, cap: 1, objects });
  await pool.run(loans('a', 1));
  await pool.age();
  await pool.submit(preemptible('a', 'urgent', withPriority(5)));
  t.match(
    pool.reasonOf('urgent'),
    /its team's pods of a lower priority are protected by PodDisruptionBudget a\/keep$/,
  );
  t.strictSame(await pool.outcomeAfter(3_600_000), NOTHING);
});

t.test('nor while the owner lacks only a node, which it keeps', async (t) => {
  const pool = poolWith({ shares: [8, 0, 1], pool: 100, nodePool: 'Fixed', objects: nodes(2) });
  await pool.run([firm('c', 'stays')], 'n0');
  await pool.run(loans('b', 1, { gpus: 4 }), 'n1');
  await pool.age();
  await pool.run(loans('b', 1, withPriority(1, { gpus: 4 }), 'young'), 'n1');
  await pool.submit(firm('a', 'owner', 8));
  t.match(pool.waitOf('owner'), { kept: { names: ['n1'] } });
  t.strictSame(await pool.outcomeAfter(61_000), swap(['b0', 'young0'], 'owner'));
});

t.test("one that waits for its team's share gets it past another team's PodDisruptionBudget", async (t) => {
  const objects = [disruptionBudget('b', 'keep', PREEMPTIBLE, { allowed: 0 })];
  const pool = poolWith({ shares: [4, 0], pool: 4, objects });
  await pool.run([...loans('a', 1), ...loans('b', 3)]);
  await pool.age();
  await pool.submit(preemptible('a', 'urgent', withPriority(5, { gpus: 4 })), preemptible('a', 'small'));
  t.match(pool.waitOf('urgent'), { obstacle: { code: 'DisruptionBudgets', until: Number } });
  t.match(pool.reasonOf('small'), 'goes first to a pod of a higher priority');
  t.match(await pool.outcomeAfter(31 * 60_000), { evicted: ['a0'], released: ['urgent'] });
});

t.test('a high priority does not shield a loan from an owner', async (t) => {
  const pool = poolWith({ shares: [1, 1, 2], pool: 5 });
  await pool.run([...loans('b', 2, withPriority(1000)), ...loans('c', 3)]);
  await pool.age();
  t.match((await pool.submit(firm('a', 'owner'))).evicted, [/^b/]);
});

t.test('the members of a group must agree on it', async (t) => {
  const pool = poolWith({ shares: [2], pool: 2 });
  const { labels, annotations } = inGroup('g', 2);
  const member = (name, priority) =>
    firm('a', name, 1, {
      metadata: { labels, annotations: { ...annotations, 'berth.dev/priority': priority } },
    });
  // Admission refuses the second, unless a replica has yet to see the first.
  await pool.add(member('g0', '1'), member('g1', '1'));
  const g1 = pool.stored(member('g1', '1'));
  const terms = g1.metadata.annotations['berth.dev/workload'].replace('"priority":1', '"priority":2');
  pool.cluster.store({ ...g1, metadata: { ...g1.metadata, annotations: { 'berth.dev/workload': terms } } });
  t.strictSame(await pool.outcomeAfter(0), NOTHING);
  t.match(pool.reasonOf('g'), /g0 has size 2, priority 1.*g1 has size 2, priority 2/);
});
