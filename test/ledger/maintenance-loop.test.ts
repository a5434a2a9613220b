// When the ledger is maintained: often while a bucket needs it, and hardly at all otherwise.
import t from 'tap';
import { MaintenanceLoop } from '../../src/ledger/maintenance-loop.ts';
import { grant } from '../builders.ts';
import { leaderWith } from '../in-memory-leader.ts';
import { gpuPod, scenario, statusOf } from './scenario.ts';

/** `roundsIn` lets time pass, and gives the times of the rounds meanwhile. */
async function looping(...objects) {
  const { view, clock, cluster } = leaderWith(...objects);
  const rounds = [];
  const ledger = {
    isAtRest: true,
    wasLeading: false,
    bucketListeners: new Set<() => void>(),
    async maintain(leading) {
      rounds.push(clock.monotonic());
      ledger.wasLeading = leading;
      return ledger.isAtRest;
    },
  };
  const [loop, stop] = [new MaintenanceLoop(ledger, view), new AbortController()];
  const done = loop.run(stop.signal);
  const roundsIn = async (delay) => (await clock.advance(delay), rounds.splice(0));
  await roundsIn(1000);
  return { loop, ledger, cluster, clock, stop, done, roundsIn };
}

t.test('at rest there is a round every 5 s, and otherwise four a second', async (t) => {
  const { ledger, roundsIn } = await looping();
  t.strictSame(await roundsIn(10_000), [5250, 10_500]);
  ledger.isAtRest = false;
  t.strictSame(await roundsIn(5500), [15_750, 16_000, 16_250, 16_500]);
});

t.test('a change to the view or to a bucket ends the rest, and so does an election', async (t) => {
  const { loop, ledger, cluster, roundsIn } = await looping();
  cluster.store(grant('a', { gpu: 1 }));
  t.strictSame(await roundsIn(100), [1000]);
  for (const listener of ledger.bucketListeners) listener();
  t.strictSame(await roundsIn(900), [1250], 'a change just after a round is not lost');
  loop.lead(new AbortController().signal);
  t.strictSame([await roundsIn(1000), ledger.wasLeading], [[2000], true]);
});

t.test("a grant's date ends the rest", async (t) => {
  const dated = grant('a', { gpu: 1 });
  const { roundsIn } = await looping({ ...dated, spec: { ...dated.spec, notAfter: '2030-01-01T00:00:03Z' } });
  t.strictSame(await roundsIn(5000), [3000]);
});

t.test('it stops at once, and leaves no timer', async (t) => {
  const { clock, stop, done } = await looping();
  stop.abort();
  await done;
  t.equal(clock.timers.size, 0);
});

t.test('a ledger is at rest only while no bucket has a hold, a block or old figures', async (t) => {
  for (const sizing of [() => 0n, (free) => free]) {
    const sim = scenario(1, { gpu: 8 });
    sim.sizing = sizing;
    const atRest = async () => {
      const rounds = sim.replicas.map((one) => one.admissionDeps.ledger.maintain(one.leads()));
      await sim.run(100);
      return Promise.all(rounds);
    };
    await sim.run(3000);
    t.strictSame(await atRest(), [true, true]);
    await sim.ask(sim.replicas[1], gpuPod('x'));
    await sim.run(100);
    t.strictSame(await atRest(), [false, false]);
    await sim.run(20_000);
    t.strictSame([await atRest(), statusOf(sim).holds], [[true, true], []]);
    sim.replicas[0].admissionDeps.view.kinds.get('Pod').remove(sim.get(gpuPod('x')));
    t.strictSame(await atRest(), [false, true], 'the leader has figures to write');
  }
});
