// What a NodeReservation's conditions and Events say.
import t from 'tap';
import { noteJob } from '../../src/controllers/job-deadline-reader.ts';
import { grant, namespace, pod, range } from '../builders.ts';
import { merged } from '../in-memory-leader.ts';
import { trainJob, trainPod } from '../queue/training.ts';
import { nodeAt } from '../racked-nodes.ts';
import { disruptionBudget, sharingSpec } from '../sharing/builders.ts';
import { at, booking, HOUR, placingProfile, racks } from './booking-builders.ts';
import { cordoned, MAINTENANCE, running, setUp } from './booking-leader.ts';

t.test("Clear does not trust a Job's deadline, which can be raised", async (t) => {
  const { ownerReferences } = trainPod('t').metadata;
  const one = running('a', 't', 'r1-0', undefined, { metadata: { ownerReferences } });
  const { book, conditionOf, cluster, view } = setUp(...racks({ 'b1/r1': 1 }), booking(MAINTENANCE), one);
  noteJob(
    view,
    cluster.store({ ...trainJob(1, { spec: { activeDeadlineSeconds: 60 } }), status: { startTime: at(0) } }),
  );
  t.ok(view.usage.pod(one.metadata).demand.jobDeadline);
  await book();
  t.match(conditionOf('Clear'), 'a/t on r1-0 (no time limit)');
});

t.test('Clear names the pods in the way', async (t) => {
  const loan = running('b', 'loan', 'r1-0', undefined, {
    metadata: { annotations: { 'berth.dev/workload': '{"preemptible":true}' } },
  });
  const guest = merged(loan, {
    metadata: { annotations: { 'berth.dev/placement': '{"guestOf":["launch"]}' } },
  });
  const budget = [placingProfile(sharingSpec()), disruptionBudget('b', 'all', {})];
  const PROTECTED = '1 pod in the way: b/loan on r1-0 (protected by a PodDisruptionBudget)';
  const daemon = {
    ownerReferences: [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'd', uid: 'd', controller: true }],
  };
  const withoutDevices = [
    pod('b', 'web', { nodeName: 'r1-0' }),
    pod('b', 'daemon', { nodeName: 'r1-0', metadata: daemon }),
  ];
  const cases = [
    [
      'its own, a loan, a short one, and no devices',
      [running('a', 'own', 'r1-0'), loan, running('b', 'short', 'r1-0', 9), ...withoutDevices],
      {},
      'no pod is in the way',
    ],
    [
      'firm ones',
      [running('b', 'p', 'r1-0'), running('b', 'q', 'r1-0', 12)],
      {},
      '2 pods in the way: b/p on r1-0 (no time limit), b/q on r1-0 (until 2030-01-01T12:00:30Z)',
    ],
    [
      'one whose end is too late to be written',
      [running('b', 'p', 'r1-0', 1, { terminationGracePeriodSeconds: 9_999_999_999_999 })],
      {},
      '1 pod in the way: b/p on r1-0 (no time limit)',
    ],
    [
      'an ungoverned one',
      [running('other', 'p', 'r1-0')],
      {},
      '1 pod in the way: other/p on r1-0 (not placed by Berth)',
    ],
    [
      'a loan that Berth may not evict',
      [loan],
      { rights: { isGranted: false } },
      '1 pod in the way: b/loan on r1-0 (no time limit)',
    ],
    ['a loan that a budget protects', [loan, ...budget], {}, PROTECTED],
    ['one whose budget came later', [guest, ...budget], {}, 'no pod is in the way'],
    ['the same, if Berth may not delete', [guest, ...budget], { rights: { mayDelete: false } }, PROTECTED],
    [
      'pods without devices, long before maintenance',
      withoutDevices,
      { spec: MAINTENANCE },
      'no pod is in the way',
    ],
    [
      'a loan that outlasts the start',
      [loan],
      { hours: 10 },
      '1 pod in the way: b/loan on r1-0 (no time limit)',
    ],
    [
      'one that overruns',
      [running('b', 'p', 'r1-0', 9)],
      { hours: 10 },
      '1 pod in the way: b/p on r1-0 (until 2030-01-01T09:00:30Z)',
    ],
    [
      'maintenance',
      [running('a', 'own', 'r1-0'), ...withoutDevices],
      { spec: MAINTENANCE, hours: 9.75 },
      '2 pods in the way: a/own on r1-0 (no time limit), b/web on r1-0 (not placed by Berth)',
    ],
    [
      'many',
      range(12).map((i) => running('b', `p${i}`, 'r1-0')),
      {},
      `12 pods in the way: ${range(10)
        .map((i) => `b/p${i} on r1-0 (no time limit)`)
        .join(', ')} and 2 more`,
    ],
  ];
  for (const [what, pods, { spec, rights, hours = 0 }, expected] of cases) {
    const { book, conditionOf, clock } = setUp(...racks({ 'b1/r1': 1 }), booking(spec), ...pods);
    await clock.advance(hours * HOUR);
    await book(rights);
    t.equal(conditionOf('Clear').replace(/^(True Clear|False PodsInTheWay): /, ''), expected, what);
  }
});

t.test("Booked says if the consumer's limit will be too low at any time of it", async (t) => {
  const extra = (notBefore, notAfter) => grant('a', { gpu: 8 }, { name: 'extra', notBefore, notAfter });
  const low =
    ', but the nodes have 16 gpu, and the limit of Team a is as low as 8 in that time; add a ResourceGrant with notBefore and notAfter';
  for (const [grants, expected] of [
    [[], low],
    [[extra(at(10), at(20))], ''],
    [[extra(at(0), at(19))], low],
    [[extra(at(11), at(30))], low],
  ]) {
    const { book, conditionOf } = setUp(
      ...racks({ 'b1/r1': 2 }),
      grant('a', { gpu: 8 }),
      ...grants,
      booking(),
    );
    await book();
    t.equal(conditionOf('Booked'), `True Booked: 2 nodes for Team a${expected}`);
  }
});

t.test('Booked names the consumer that was probably meant', async (t) => {
  const misspelt = booking({ for: { kind: 'Team', name: 'vison' } });
  const { book, conditionOf } = setUp(...racks({ 'b1/r1': 1 }), namespace('vision'), misspelt);
  await book();
  t.match(conditionOf('Booked'), /, but no grant or namespace has Team vison; did you mean "vision"\?$/);
});

t.test('each change of its nodes, of Booked and of its phase gets one Event', async (t) => {
  const { nodesAfter, newEvents, clock, cluster, statusOf } = setUp(...racks({ 'b1/r1': 2 }));
  const toldAfter = async (...changed) => {
    await nodesAfter(...changed);
    await clock.advance(60_000);
    return newEvents().map((event) => event.replace(' NodeReservation launch', ''));
  };
  t.strictSame(await toldAfter(booking({ nodes: 1 })), [
    'Normal NodesChanged: booked r1-0',
    'Normal Booked: 1 node for Team a',
    `Normal Draining: its nodes take only what will have gone by ${at(10)}`,
  ]);
  t.strictSame(await toldAfter(), []);
  t.strictSame(await toldAfter(cordoned('r1-0', 'b1/r1')), [
    'Normal NodesChanged: gave up r1-0 (out of service); booked r1-1',
  ]);
  t.match(await toldAfter(cordoned('r1-1', 'b1/r1')), [/^Warning NodesFailed: .*r1-1$/]);
  cluster.remove(nodeAt('r1-1', 'b1/r1'));
  t.strictSame(await toldAfter(), ['Normal NodesChanged: gave up r1-1 (deleted); booked r1-0']);
  await clock.advance(20 * HOUR);
  t.strictSame([await toldAfter(), statusOf().for], [[`Normal Ended: it ended at ${at(20)}`], 'a']);
});
