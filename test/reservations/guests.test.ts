// A PodDisruptionBudget does not protect a loan that was let onto booked nodes because none covered it.
import t from 'tap';
import { inGroup } from '../builders.ts';
import { merged } from '../in-memory-leader.ts';
import { nodes } from '../queue/placing.ts';
import { disruptionBudget, preemptible } from '../sharing/builders.ts';
import { bookedPool, booking } from './booked-pool.ts';

const budget = disruptionBudget('b', 'web', { app: 'web' }, { allowed: 0 });
const loan = (name, metadata = {}) =>
  preemptible('b', name, merged({ gpus: 8, metadata }, { metadata: { labels: { app: 'web' } } }));

function poolThatMayDelete() {
  const pool = bookedPool([...nodes(2), booking(['n0'])]);
  pool.evictionRight.mayDelete = true;
  return pool;
}

t.test('one that was given an open node keeps its protection if that node is booked later', async (t) => {
  const [pool, one] = [poolThatMayDelete(), loan('one')];
  await pool.runAsPlaced(one);
  t.strictSame([pool.noteOf(one).node, pool.noteOf(one).guestOf], ['n1', undefined]);
  for (const object of [budget, booking(['n1'])]) pool.cluster.store(object);
  await pool.until(59);
  t.ok(pool.stored(one));
});

t.test('a group does not gain protection by replacing its pod on an open node', async (t) => {
  const [pool, member] = [poolThatMayDelete(), (name) => loan(name, inGroup('g', 2))];
  const pair = [member('g0'), member('g1')];
  await pool.runAsPlaced(...pair);
  const [booked, open] = pool.noteOf(pair[0]).node === 'n0' ? pair : pair.toReversed();
  await pool.until(2);
  pool.cluster.store(budget);
  pool.cluster.remove(pool.stored(open));
  await pool.runAsPlaced(member('again'));
  await pool.until(59);
  t.equal(pool.stored(booked), undefined);
});
