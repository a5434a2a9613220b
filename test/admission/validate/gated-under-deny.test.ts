// `nodePool: Fixed` under `whenExhausted: Deny`.
import t from 'tap';
import { QUOTA_GATE } from '../../../src/api/keys.ts';
import { gatesOf } from '../../../src/api/pod.ts';
import { grantOffline } from '../../../src/offline/check/queue.ts';
import { simulatedNode } from '../../../src/sandbox/fleet.ts';
import {
  claimPolicy,
  draClaim,
  draTemplate,
  GPU,
  gpuProfile,
  gpus,
  grant,
  ON_H100,
  plainProfile,
  pod,
  registration,
  reservation,
} from '../../builders.ts';
import { clusterWith, fleet, verdictOf } from '../../cluster.ts';
import { claimFor } from '../../locality/generated-claims.ts';
import { queueWith, single } from '../../queue/in-memory-queue.ts';

const FIXED = { nodePool: 'Fixed' };
function setUp(limits, ...objects) {
  const cluster = clusterWith(gpuProfile(FIXED), grant('a', limits), ...fleet(), ...objects);
  return Object.assign(cluster, { create: async (object) => verdictOf(await cluster.apply(object)) });
}

t.test('only a stated Fixed gates a pod, and only one whose node Berth would choose', async (t) => {
  const cases = [
    ['Fixed', FIXED, {}, true],
    ['the stock scheduler by name', FIXED, { schedulerName: 'default-scheduler' }, true],
    ['unset, with no autoscaler', {}, {}, false],
    ['Autoscaled', { nodePool: 'Autoscaled' }, {}, false],
    ['Warn', { ...FIXED, whenExhausted: 'Warn' }, {}, false],
    ['another scheduler', FIXED, { schedulerName: 'other' }, false],
    ["Kueue's topology gate", FIXED, { gates: ['kueue.x-k8s.io/topology'] }, false],
    ['nodeName', FIXED, { nodeName: 'n' }, false],
  ];
  for (const [what, spec, podSpec, expected] of cases) {
    const cluster = clusterWith(plainProfile(spec), grant('a', { gpu: 1 }));
    cluster.view.inventory.showsNoAutoscaler = true;
    const result = await cluster.apply(single('p', 1, podSpec));
    t.strictSame([verdictOf(result), gatesOf(result.object).includes(QUOTA_GATE)], ['ok', expected], what);
  }
});

t.test('a pod that waits for a node counts against every later create, until it goes', async (t) => {
  const { add, settle, waiting, cluster, get } = queueWith(
    plainProfile(FIXED),
    grant('a', { gpu: 6 }),
    simulatedNode('n', {}, { [GPU]: 4 }),
  );
  await add(single('runs', 3));
  await settle();
  await add(single('waits', 2));
  await settle();
  t.strictSame([waiting(), cluster.used()], [['waits'], 3]);
  const later = [
    single('gated', 2),
    single('pinned', 2, { nodeName: 'n' }),
    single('other', 2, { schedulerName: 'other' }),
    draClaim('a', 'direct', [gpus(2)]),
  ];
  const verdicts = () =>
    Promise.all(later.map(async (one) => verdictOf(await cluster.apply(one, { dryRun: true }))));
  for (const verdict of await verdicts())
    t.match(
      verdict,
      /^403 .*requested 2, used 5, limited 6; 2 of that is for pods that wait in the queue, such as \w/,
    );
  cluster.remove(get('waits'));
  t.strictSame(await verdicts(), ['ok', 'ok', 'ok', 'ok']);
  t.ok(cluster.view.waitingUnderDeny.isEmpty);
});

t.test('it counts against a model only if it cannot do without that model', async (t) => {
  const { create } = setUp({ gpu: 8, 'gpu/h100': 2 });
  t.equal(await create(single('any', 2)), 'ok');
  t.equal(await create(single('first', 2, ON_H100)), 'ok');
  t.match(await create(single('second', 1, ON_H100)), /^403 .*gpu\/h100: requested 1, used 2, limited 2/);
  t.equal(await create(single('steerable', 1)), 'ok');
});

t.test('its DRA claims count, and so does what a creation policy will charge', async (t) => {
  const cpu = claimPolicy('cpu', 'v1 Pod', { cpu: "{{ podRequests[?'cpu'].orValue(0) }}" });
  const limits = { gpu: 4, 'gpu/h100': 4, cpu: 1 };
  const cluster = setUp(limits, draTemplate('a', 't', [gpus(2)]), registration('cpu'), cpu);
  const { object } = await cluster.apply(pod('a', 'dra', { templates: ['t'], requests: { cpu: '1' } }));
  t.match(
    await cluster.create(single('p', 1, { requests: { cpu: '1' } })),
    /^403 .*cpu: requested 1, used 1/,
  );
  t.equal(await cluster.create(claimFor(object, 't', [gpus(2)])), 'ok');
  t.match(await cluster.create(single('p', 3)), /^403 .*gpu: requested 3, used 2, limited 4/);
});

t.test('a reservation counts once, and its pod is never refused for those that wait', async (t) => {
  const cluster = setUp({ gpu: 4 });
  const reserve = async (name, gpu) =>
    grantOffline(cluster, (await cluster.apply(reservation('a', name, { gpu }, name))).object);
  await cluster.create(single('early', 2));
  t.match(await cluster.create(single('late', 3)), /^403 /);
  await reserve('early', 2);
  t.equal(await cluster.create(single('late', 2)), 'ok');
  await reserve('prepaid', 2);
  t.equal(await cluster.create(single('prepaid', 2)), 'ok');
});

t.test('a pod that missed the mutation, as during an upgrade, is charged at once', async (t) => {
  const cluster = clusterWith(plainProfile(FIXED), grant('a', { gpu: 2 }));
  const validate = async (object) => verdictOf(await cluster.apply(object, { object, dryRun: true }));
  t.equal(await validate(single('p', 2)), 'ok');
  t.match(await validate(single('p', 3)), /^403 /);
  t.match(
    await validate(single('p', 3, { gates: [QUOTA_GATE] })),
    /^429 /,
    'the gate alone would escape Deny',
  );
});
