import t from 'tap';
import { sleep } from '../../src/kube/clock.ts';
import { checkQuietWatches } from '../../src/state/quiet-watches.ts';
import { plainProfile } from '../builders.ts';
import { clusterWith } from '../cluster.ts';
import { apiError, manualClock } from '../in-memory-leader.ts';
import { meteredProfile } from '../metering/builders.ts';

/** For how many seconds the watch of pods counts as silent, after ten in which the server answers each check so. */
async function silenceAfter(profile, answer, report = t.fail) {
  const [{ view }, clock, stop] = [clusterWith(profile), manualClock(), new AbortController()];
  Object.assign(view.clock, clock);
  const pods = Object.assign(view.kinds.get('Pod'), { lastHeardAt: 0 });
  const watch = async (_, { query }, listener) => {
    answer(listener);
    await sleep(clock, query.timeoutSeconds * 1000);
  };
  void checkQuietWatches(view, { watch }, { report }, stop.signal);
  await clock.advance(10_000);
  stop.abort();
  return (clock.monotonic() - pods.lastHeardAt) / 1000;
}

const nothing = () => {};
const fails = () => {
  throw apiError(500);
};

t.test('a quiet watch counts as heard from only if a second one finds nothing that it lacks', async (t) => {
  t.ok((await silenceAfter(meteredProfile(), nothing)) <= 2);
  t.equal(
    await silenceAfter(meteredProfile(), ({ event }) => event({ type: 'DELETED' })),
    10,
    'it has stalled',
  );
  const reported = new Set();
  t.equal(await silenceAfter(meteredProfile(), fails, (task) => reported.add(task)), 10, 'the check fails');
  t.strictSame([...reported], ['metering-watch-check']);
  t.equal(await silenceAfter(plainProfile(), nothing), 10, 'nothing is metered');
});
