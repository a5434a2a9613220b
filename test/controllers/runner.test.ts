import t from 'tap';
import { anyChange } from '../../src/controllers/controller.ts';
import { sleep } from '../../src/kube/clock.ts';
import { grant, namespace } from '../builders.ts';
import { apiError, leaderWith, RBAC_DENIAL } from '../in-memory-leader.ts';

/** Runs a controller that notes the time of each reconcile. By default, a new namespace wakes it. */
function running(work = () => {}, more = {}, leader = leaderWith()) {
  const times = [];
  const controller = {
    name: 'test',
    minInterval: 100,
    inputs: () => [leader.view.namespaces.size],
    reconcile: async () => (times.push(leader.clock.monotonic()), (await work(leader)) ?? {}),
    ...more,
  };
  return { ...leader, times, done: leader.start(controller) };
}

t.test('a controller runs at once, and then holds no timer while its inputs stay the same', async (t) => {
  const { clock, cluster, times } = running();
  await clock.advance(1000);
  cluster.store(grant('a', { gpu: 1 }));
  await clock.advance(1000);
  t.strictSame([times, clock.timers.size], [[0], 0]);
});

t.test('a change is taken at once, and those that follow together after the least interval', async (t) => {
  const { clock, cluster, times } = running();
  await clock.advance(250);
  for (const name of ['b', 'c', 'd']) {
    cluster.store(namespace(name));
    await clock.advance(10);
  }
  await clock.advance(1000);
  t.strictSame(times, [0, 250, 350]);
});

t.test('a change during a reconcile is not lost, and starts no second one beside it', async (t) => {
  const names = ['b'];
  const { clock, times } = running(({ cluster, clock }) => {
    for (const name of names.splice(0)) cluster.store(namespace(name));
    return sleep(clock, 300);
  });
  await clock.advance(2000);
  t.strictSame(times, [0, 400]);
});

t.test('a controller runs again when it asks to', async (t) => {
  const flexible = { requeueAfter: 500, atLatest: 10_000 };
  for (const [what, result, expected] of [
    ['after a time', { requeueAfter: 4000, work: 1000 }, [0, 4000, 8000]],
    ['not before its least interval', { requeueAfter: 0 }, [0, 100, 200]],
    ['soon, if its work is cheap', { ...flexible, work: 1 }, [0, 500, 1000]],
    ['later, if it is costly', { ...flexible, work: 10 }, [0, 4000, 8000]],
    ['and at the latest when it says', { ...flexible, work: 5000 }, [0, 10_000, 20_000]],
  ]) {
    const { clock, times } = running(() => result);
    await clock.advance(expected.at(-1));
    t.strictSame(times, expected, what);
  }
});

t.test('one slow reconcile among cheap ones puts off no requeue', async (t) => {
  const works = [1, 50, 1];
  const { clock, times } = running(() => ({ requeueAfter: 500, atLatest: 10_000, work: works.shift() }));
  await clock.advance(1000);
  t.strictSame(times, [0, 500, 1000]);
});

t.test('a controller with a rest factor rests in proportion to its work, though it is woken', async (t) => {
  const { clock, cluster, times } = running(() => ({ work: 50 }), { restFactor: 40 });
  await clock.advance(10);
  cluster.store(namespace('b'));
  await clock.advance(5000);
  t.strictSame(times, [0, 2000]);
});

t.test('a controller waits, with no timer, for the kinds that it needs', async (t) => {
  const { clock, times, breakWatch } = running(() => ({ requeueAfter: 1000 }), { needs: ['Pod'] });
  await clock.advance(500);
  const mend = breakWatch('Pod');
  await clock.advance(4500);
  t.equal(clock.timers.size, 0);
  mend();
  await clock.advance();
  t.strictSame(times, [0, 5000]);
});

t.test('a controller is woken by its own watch, and by one whose state it reads', async (t) => {
  const { clock, start } = leaderWith();
  const seen = [];
  const source = {
    minInterval: 0,
    count: 0,
    watch: (wake) => clock.after(1000, wake),
    reconcile: async () => (source.count++, {}),
  };
  const reader = {
    minInterval: 0,
    follows: [source],
    inputs: () => [source.count],
    reconcile: async () => (seen.push([clock.monotonic(), source.count]), {}),
  };
  start(source, reader);
  await clock.advance(5000);
  t.strictSame(seen, [
    [0, 1],
    [1000, 2],
  ]);
});

t.test('the wait after a failure doubles up to 5 s, and starts afresh after a success', async (t) => {
  const fails = [...Array(8).fill(true), false, true, false];
  const { clock, times } = running(() =>
    fails.shift() ? Promise.reject(new Error('x')) : { requeueAfter: 7000 },
  );
  await clock.advance(24_000);
  t.strictSame(
    times.slice(1).map((time, i) => time - times[i]),
    [100, 200, 400, 800, 1600, 3200, 5000, 5000, 7000, 100],
  );
});

t.test('a change does not wait for the back-off', async (t) => {
  const { clock, cluster, times } = running(() => Promise.reject(new Error('x')), { inputs: anyChange });
  await clock.advance(7000);
  cluster.store(namespace('b'));
  await clock.advance();
  t.strictSame(times.slice(-2), [6300, 7000]);
});

t.test('a failure is counted, and logged once a minute unless it is a missing permission', async (t) => {
  for (const [error, causes] of [
    [new Error('x'), ['x', 'x']],
    [apiError(403, RBAC_DENIAL), []],
    [apiError(403, 'no'), ['cannot list pods: no', 'cannot list pods: no']],
  ]) {
    const { clock, times, warnings, metrics } = running(() => Promise.reject(error));
    await clock.advance(62_000);
    const [{ value, labels }] = (await metrics.failures.get()).values;
    t.strictSame(
      [value, labels, warnings.map(({ cause }) => cause)],
      [times.length, { task: 'test' }, causes],
      error.message,
    );
  }
});

t.test('a controller stops at once when leadership is lost, and leaves no listener or timer', async (t) => {
  const { clock, view, times, resign, done } = running(() => ({ requeueAfter: 1000 }));
  await clock.advance(50);
  resign();
  await clock.finish(done);
  t.strictSame([clock.monotonic(), times, view.changes.listeners.size, clock.timers.size], [50, [0], 0, 0]);
});
