// Which of the sets of victims that would do is chosen.
import t from 'tap';
import { range } from '../builders.ts';
import { node } from '../queue/placing.ts';
import { generator } from '../../src/api/random.ts';
import { disruptionBudget, PREEMPTIBLE, preemptible } from './builders.ts';
import { firm, loans, poolWith } from './in-memory-pool.ts';
import { planAtOnce } from '../../src/queue/planner.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';

const sum = (all) => all.reduce((total, { gpus }) => total + gpus, 0);

/** The loans that go when team a wants `wanted` GPUs of a full pool. With `onNode`, it is one node that is full. */
async function victimsAmong(held, shares, wanted, onNode) {
  const where = onNode ? { pool: 100, nodePool: 'Fixed', objects: [node('n', { gpus: sum(held) })] } : {};
  const pool = poolWith({ shares: [wanted, shares.b, shares.c], pool: sum(held), ...where });
  await pool.run(held.map(({ team, gpus }, i) => preemptible(team, `p${i}`, { gpus })));
  await pool.age();
  return (await pool.submit(firm('a', 'owner', wanted))).evicted.map((name) => held[name.slice(1)]);
}

/** Whether it takes a team below its share, and then its devices, as one number. A team's last victim must find it above its share. */
function harmOf(set, held, shares) {
  let isBelow = false;
  for (const [team, share] of Object.entries(shares)) {
    const [own, gone] = [held, set].map((all) => all.filter((one) => one.team === team));
    if (gone.length === 0) continue;
    const left = sum(own) - sum(gone);
    if (left + Math.max(...gone.map(({ gpus }) => gpus)) <= share) return Infinity;
    isBelow ||= left < share;
  }
  return 1000 * Number(isBelow) + sum(set);
}

t.test('no other set would do with less harm', async (t) => {
  for (const seed of range(Number(process.env.SEEDS ?? 30))) {
    const random = generator(seed);
    const below = (end) => Math.floor(random() * end);
    const held = range(2 + below(6)).map(() => ({ team: 'bc'[below(2)], gpus: 1 + below(4) }));
    const [shares, wanted] = [{ b: below(5), c: below(5) }, 1 + below(Math.min(8, sum(held)))];
    const sets = range(2 ** held.length).map((bits) => held.filter((_, i) => (bits >> i) & 1));
    const harm = (set) => (sum(set) < wanted ? Infinity : harmOf(set, held, shares));
    const chosen = await victimsAmong(held, shares, wanted, seed % 2 === 0);
    t.equal(harm(chosen), Math.min(...sets.map(harm)), `seed ${seed}`);
  }
});

t.test('a loan under a PodDisruptionBudget goes only after maxProtectionTime, and last', async (t) => {
  const budget = disruptionBudget('b', 'keep', PREEMPTIBLE, { allowed: 0 });
  const pool = poolWith({ shares: [3, 0, 0], pool: 4, objects: [budget] });
  await pool.run([...loans('b', 2), preemptible('c', 'open', { gpus: 2 })]);
  await pool.age();
  await pool.add(firm('a', 'owner', 3));
  let memory;
  const victimsAfter = async (delay, mayDelete) => {
    await pool.clock.advance(delay);
    const plan = planAtOnce(queueSnapshotOf(pool.view, { mayEvict: true, mayDelete }), memory);
    ({ memory } = plan);
    const { victims = [] } = plan.steps.find(({ type }) => type === 'reclaim') ?? {};
    return victims.map(({ namespace, reclaim }) => [namespace, reclaim.overridesBudgets]);
  };
  t.strictSame(await victimsAfter(0, true), []);
  t.strictSame(await victimsAfter(29 * 60_000, true), []);
  t.strictSame(await victimsAfter(60_000, false), [], 'not without the right to delete');
  t.strictSame(await victimsAfter(0, true), [
    ['c', undefined],
    ['b', true],
  ]);
});
