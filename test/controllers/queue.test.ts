// Only what reconcile() writes and records, so that these tests outlast a change to how it decides.
import t from 'tap';
import { DRA_CLAIMS, PODS } from '../../src/api/resource.ts';
import { QueueController } from '../../src/controllers/queue/controller.ts';
import { draTemplate, gpuProfile, gpus, grant, MODEL_LABEL, ON_H100, pod } from '../builders.ts';
import { fleet } from '../cluster.ts';
import { apiError, leaderWith } from '../in-memory-leader.ts';
import { claimFor } from '../locality/generated-claims.ts';

const queued = (name, spec) => pod('a', name, { gates: ['berth.dev/quota'], ...spec });
/** A release with no other beside it is tried first. */
const released = (name) => [`patch pods ${name} (dry run)`, `patch pods ${name}`];
const NO_LIMIT = '; no start estimate: it depends on a pod with no time limit';
const told = (name, cause) => `Normal QuotaQueued Pod ${name}: ${cause}`;

function setUp(...objects) {
  const profile = gpuProfile({ whenExhausted: 'Queue' });
  const leader = leaderWith(profile, grant('a', { gpu: 4, 'gpu/h100': 0 }), ...fleet(), ...objects);
  const controller = new QueueController(leader, {});
  /** Reconciles a while after the last time, and gives the writes and the Events. */
  const reconcile = async () => {
    await leader.clock.advance(120_000);
    return [await leader.reconcile(controller), leader.newEvents()];
  };
  return { ...leader, controller, reconcile, planNow: () => leader.reconcile(controller) };
}

t.test('a pod that fits loses its gate, and is steered off a model that has no room', async (t) => {
  const { reconcile, stored } = setUp(queued('p', { gpus: 4 }));
  t.match(await reconcile(), [released('p'), [/^Normal QuotaSteered Pod p: .*h100/]]);
  const { schedulingGates, affinity } = stored(PODS, 'p', 'a').spec;
  const matchExpressions = [
    { key: MODEL_LABEL, operator: 'NotIn', values: [ON_H100.nodeSelector[MODEL_LABEL]] },
    { key: MODEL_LABEL, operator: 'Exists' },
  ];
  t.strictSame(
    [schedulingGates, affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution],
    [[], { nodeSelectorTerms: [{ matchExpressions }] }],
  );
});

t.test('pods go by priority and then by age, and each that waits is told why once', async (t) => {
  const { reconcile, cluster } = setUp(
    queued('huge', { gpus: 5 }),
    queued('large', { gpus: 3 }),
    queued('a-small', { gpus: 1 }),
    queued('urgent', { gpus: 2, priority: 10 }),
  );
  const [writes, first] = await reconcile();
  const [, later] = await reconcile();
  const events = [...first, ...later].filter((event) => event.includes('QuotaQueued'));
  t.strictSame(writes, released('urgent'));
  t.strictSame(events.sort(), [
    told('a-small', 'waiting behind an earlier or higher-priority pod for Team a, gpu' + NO_LIMIT),
    told(
      'huge',
      'needs more than its limit, and holds up no other pod: Team a, gpu: requested 5, used 0, limited 4',
    ),
    told('large', 'waiting for room: Team a, gpu: requested 3, used 2, limited 4' + NO_LIMIT),
  ]);
  t.strictSame(await reconcile(), [[], []]);
  cluster.remove(pod('a', 'urgent'));
  const [next] = await reconcile();
  t.strictSame(next.sort(), ['patch pods a-small', ...released('large')].sort());
});

t.test("a pod with another tool's gate keeps both", async (t) => {
  const { reconcile } = setUp(queued('p', { gpus: 1, gates: ['other', 'berth.dev/quota'] }));
  t.strictSame(await reconcile(), [[], [told('p', 'waiting for other scheduling gates first: other')]]);
});

t.test(
  'a DRA claim stays deferred while its pod is refused, and is charged before the gate lifts',
  async (t) => {
    const leader = setUp(draTemplate('a', 't', [gpus(2)]));
    const { reconcile, cluster, client, stored } = leader;
    const { object } = await cluster.apply(pod('a', 'p', { templates: ['t'] }));
    t.strictSame(await reconcile(), [[], []], 'it has yet to be made');
    const { name } = (await cluster.apply(claimFor(object, 't', [gpus(2)]))).object.metadata;
    const deferral = () => [
      stored(DRA_CLAIMS, name, 'a').metadata.annotations['berth.dev/deferred'],
      cluster.used(),
    ];

    client.fault = (line) => line.startsWith('patch pods') && apiError(403, 'not today');
    t.strictSame(await reconcile(), [['patch pods p (dry run)'], []]);
    await leader.planNow();
    t.strictSame(leader.newEvents(), [
      told('p', 'its release was refused, and will be tried again: not today'),
    ]);
    t.strictSame(deferral(), ['true', 0]);
    client.fault = () => undefined;
    t.strictSame(await reconcile(), [
      ['patch pods p (dry run)', `patch resourceclaims ${name}`, 'patch pods p'],
      [],
    ]);
    t.strictSame(deferral(), [undefined, 2]);
  },
);

t.test('no pod is released from a partial view', async (t) => {
  const { reconcile, breakWatch } = setUp(queued('p', { gpus: 1 }));
  const mend = breakWatch('Pod');
  t.strictSame(await reconcile(), [[], []]);
  mend();
  t.strictSame((await reconcile())[0], released('p'));
});

t.test('what waits is replaced when only an estimate moves, and not when only the clock does', async (t) => {
  const holder = (activeDeadlineSeconds) => ({
    ...pod('a', 'holder', { gpus: 4, nodeName: 'n', activeDeadlineSeconds }),
    status: { startTime: '2030-01-01T00:00:00Z' },
  });
  const { reconcile, cluster, controller } = setUp(holder(7200), queued('p', { gpus: 1 }));
  await reconcile();
  const first = controller.waiting;
  await reconcile();
  t.equal(controller.waiting, first);
  cluster.store(holder(3600));
  const [, events] = await reconcile();
  t.strictSame(
    [first[0].start, controller.waiting[0].start],
    ['2030-01-01T02:00:30Z', '2030-01-01T01:00:30Z'].map((time) => ({ at: Date.parse(time) })),
  );
  t.match(events, [/; it is expected to start at 2030-01-01T01:00:30Z$/]);
});
