import t from 'tap';
import { probeWarning } from '../../src/admission/admit.ts';
import { DEVICE_PROFILES } from '../../src/api/device-profile.ts';
import { MUTATING_CONFIGURATIONS, typeMetaOf, VALIDATING_CONFIGURATIONS } from '../../src/api/resource.ts';
import { JobRecorder } from '../../src/controllers/history/recorder.ts';
import { lead } from '../../src/controllers/leader.ts';
import { JobWatch } from '../../src/state/job-watch.ts';
import { grant, plainProfile, pod } from '../builders.ts';
import { leaderWith } from '../in-memory-leader.ts';

const KINDS = [MUTATING_CONFIGURATIONS, VALIDATING_CONFIGURATIONS];
const FROM_CHART = KINDS.map((kind) => ({
  ...typeMetaOf(kind),
  metadata: { name: 'berth', uid: kind.plural },
  webhooks: [{ name: 'fixed.berth.dev', clientConfig: { url: 'https://berth.invalid/x' } }],
}));
const NOTHING_METERED = { isCurrent: true, meteredSince: new Map(), journal: { listeners: new Set() } };

t.test('a leader with nothing to do holds no timer, and a pod sets it to work again', async (t) => {
  const leader = leaderWith(...FROM_CHART, plainProfile({ nodePool: 'Autoscaled' }), grant('a', { gpu: 2 }));
  const { client, clock, cluster, view, stored, warnings } = leader;
  Object.assign(client, {
    warnings: KINDS.map(({ plural }) => probeWarning(plural)),
    forEach: async () => '1',
    watch: () => new Promise(() => {}),
  });
  void lead(leader, NOTHING_METERED, 25, new JobRecorder(leader, new JobWatch(view), 35), () => {});
  await clock.advance(2000);
  t.match(stored(DEVICE_PROFILES, 'gpu').status.conditions, [{ type: 'Ready', status: 'True' }]);
  await clock.advance(30_000);
  t.equal(clock.timers.size, 0);

  const only = pod('a', 'p', { gpus: 1 });
  cluster.store(only);
  await clock.advance(1000);
  t.equal([...view.quotaClaims.all()].length, 1);
  cluster.remove(only);
  await clock.advance(30_000);
  t.strictSame([[...view.quotaClaims.all()].length, warnings], [0, []]);
  t.strictSame(
    [...clock.timers].map(({ at }) => at > 86_400_000),
    [true],
    "only tomorrow's look at whether the pod's row has expired",
  );
});
